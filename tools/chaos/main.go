//go:build unix

// Chaos runs a cluster of real processes on MinIO, harms it, and audits what its clients saw.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/weirmq/weirmq/objstore/storetest"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

const description = `Run three WeirMQ instances on MinIO under load, harm them, and audit every message. Needs minio on PATH. Everything stays on loopback.

The exit status is 1 if the audit finds anything, an instance crashes, or the healed cluster leaves a client waiting. The logs and the bucket are then kept.

Examples:

  go run ./tools/chaos run --seed 7 --faults 200
  go run ./tools/chaos run --confirm standby --faults 300 --history
  go run ./tools/chaos measure`

type cli struct {
	Setup   setup          `embed:""`
	Run     runCommand     `cmd:"" help:"Inject a seeded schedule of kills, stops, freezes, cut links and store faults."`
	Measure measureCommand `cmd:"" help:"Measure the pause at a kill, a freeze and a rolling restart, and an idle cluster's requests."`
}

type setup struct {
	Binary  string `type:"existingfile" placeholder:"FILE" help:"The weirmq to run (default: built from this clone)."`
	Rate    int    `default:"50" help:"Sends or transactions a second, for each client."`
	Keep    bool   `help:"Keep the logs and the bucket even if all goes well."`
	Confirm string `default:"store" enum:"store,standby" help:"The instances' --confirm: ${enum}. With standby, a round of faults harms one instance, and the next waits for a new standby."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var c cli
	command := kong.Parse(&c, kong.Name("chaos"), kong.Description(description), kong.BindFor(ctx),
		kong.Vars{"casts": strings.Join(slices.Sorted(maps.Keys(casts)), ",")})
	command.FatalIfErrorf(command.Run(&c.Setup))
}

// inLab runs an experiment in a temporary folder, which it keeps after a failure.
func (s *setup) inLab(ctx context.Context, experiment func(lab) error) (err error) {
	if s.Rate < 1 || s.Rate > 1000 {
		return errors.New("--rate must be from 1 to 1000")
	}
	l := lab{binary: s.Binary, standby: s.Confirm == "standby"}
	if l.dir, err = os.MkdirTemp("", "weirmq-chaos-"); err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w\nthe logs and the bucket are in %s", err, l.dir)
		} else if s.Keep {
			fmt.Println("The logs and the bucket are in", l.dir)
		} else {
			err = errors.Join(err, os.RemoveAll(l.dir))
		}
	}()
	if l.minio, err = storetest.StartMinIO(ctx, filepath.Join(l.dir, "minio")); err != nil {
		return err
	}
	defer l.minio.Stop()
	if l.binary == "" {
		if l.binary, err = rig.BuildWeirMQ(ctx, l.dir); err != nil {
			return err
		}
	}
	return experiment(l)
}
