package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/payload"
	"github.com/weirmq/weirmq/tools/internal/port"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

const natsHint = "go install github.com/nats-io/natscli/nats@v0.5.0 && go install github.com/nats-io/nats-server/v2@v2.15.3"

var natsRate = regexp.MustCompile(`aggregated stats: ([\d,]+) msgs/sec`)

type jetStream struct{ syncAlways bool }

func (jetStream) name() string { return "NATS" }

func (j jetStream) start(ctx context.Context, t *target) error {
	for _, program := range []string{"nats", "nats-server"} {
		if err := rig.Find(program, natsHint); err != nil {
			return err
		}
	}
	var addr string
	if err := port.Reserve(&addr); err != nil {
		return err
	}
	sync := ""
	if j.syncAlways {
		sync = "sync_interval: always"
	}
	config := fmt.Appendf(nil, "listen: %q\njetstream {\nstore_dir: data\n%s\n}\n", addr, sync)
	if err := os.WriteFile(filepath.Join(t.dir, "nats.conf"), config, 0o644); err != nil {
		return err
	}
	server, err := rig.Start(t.dir, nil, "nats-server", "--config", "nats.conf")
	if err != nil {
		return err
	}
	t.brokers, t.natsURL = append(t.brokers, &rig.Broker{Process: server}), "nats://"+addr
	err = server.Await(ctx, func(context.Context) bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
	if err != nil {
		return fmt.Errorf("%w\nsyncing every write needs nats-server 2.10 or later: %s", err, natsHint)
	}
	return nil
}

// natsBench is the persistent load in the terms of NATS's own tool. That takes a
// count and no duration, so each run is sized from the rate of the one before.
func natsBench() driver {
	spec := persistent()
	rate := 2000.0
	return func(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute+10*d)
		defer cancel()
		body := filepath.Join(t.dir, "body.json")
		if err := os.WriteFile(body, load.Pool(spec.Size).Append(nil, payload.ID{}), 0o644); err != nil {
			return nil, err
		}
		publish := []string{"pub", "async", "bench", "--payload", body, "--batch", strconv.Itoa(spec.Window)}
		// The stream is made, emptied and given one message before the consumers come.
		if _, err := t.nats(ctx, 1, 1, append(publish, "--create", "--purge", "--maxbytes", "4GB")...); err != nil {
			return nil, err
		}

		count := max(spec.Producers*spec.Window, int(rate*d.Seconds()))
		var published, consumed string
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			consumed, err = t.nats(ctx, spec.Consumers, count, "consume", "--acks", "explicit")
			return err
		})
		group.Go(func() (err error) {
			published, err = t.nats(ctx, spec.Producers, count-1, publish...)
			return err
		})
		if err := group.Wait(); err != nil {
			return nil, err
		}
		// A message has moved when it is both confirmed and consumed.
		var rates []float64
		for _, output := range []string{published, consumed} {
			match := natsRate.FindStringSubmatch(output)
			if match == nil {
				return nil, fmt.Errorf("nats bench printed no rate as v0.5.0 does:\n%s", output)
			}
			r, err := strconv.ParseFloat(strings.ReplaceAll(match[1], ",", ""), 64)
			if err != nil {
				return nil, err
			}
			rates = append(rates, r)
		}
		rate = min(rates[0], rates[1])
		return []figure{{deliveryRate, rate}}, nil
	}
}

func (t *target) nats(ctx context.Context, clients, count int, args ...string) (string, error) {
	common := []string{"--no-context", "--server", t.natsURL, "bench", "js", "--no-progress", "--size", "1KiB",
		"--clients", strconv.Itoa(clients), "--msgs", strconv.Itoa(count)}
	output, err := exec.CommandContext(ctx, "nats", append(common, args...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("nats bench js %s: %w\n%s", args[0], err, output)
	}
	return string(output), nil
}
