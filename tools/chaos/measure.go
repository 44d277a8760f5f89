//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

const (
	// warmUp is in confirmations or deliveries of each client.
	warmUp = 40
	// cleanUpTime lets the checkpoint and the collection that follow traffic finish.
	cleanUpTime = 35 * time.Second
	idleTime    = 30 * time.Second
)

type measureCommand struct {
	Only   []string      `enum:"kill,freeze,replace,idle" default:"kill,freeze,replace,idle" help:"What to measure: ${enum}."`
	Runs   int           `default:"3" help:"How often to repeat each fault."`
	Freeze time.Duration `default:"15s" help:"How long the owner stays frozen."`
}

func (m *measureCommand) Validate() error {
	if m.Runs < 1 || m.Freeze < 0 {
		return errors.New("--runs must be at least 1, and --freeze must not be negative")
	}
	return nil
}

func (m *measureCommand) Run(ctx context.Context, s *setup) error {
	return s.inLab(ctx, func(l lab) error {
		c, err := l.startCluster(ctx, 3, 1)
		defer c.close()
		if err != nil {
			return err
		}
		fmt.Println("| Event | Longest pause | Disconnects | Refused | Repeats | Lost | Confirmed |\n|---|---|---|---|---|---|---|")
		for i, what := range m.Only {
			if what == "idle" {
				err = c.measureIdle(ctx)
			}
			for run := 0; what != "idle" && run < m.Runs && err == nil; run++ {
				if l.standby {
					if _, err := c.recovered(ctx); err != nil {
						return err
					}
				}
				options := loadOptions{name: fmt.Sprintf("%s-%d-%d", what, i, run), casts: []cast{castSTOMP}, rate: s.Rate}
				switch what {
				case "kill":
					err = c.measureOwnerFault(ctx, options, "kill -9 of the owner", (*instance).kill, 0)
				case "freeze":
					err = c.measureOwnerFault(ctx, options, fmt.Sprintf("Owner frozen for %v", m.Freeze), (*instance).freeze, m.Freeze)
				case "replace":
					err = c.measureReplacement(ctx, options, run)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// measureOwnerFault runs one load on the other instances, and one that starts on the owner.
// The owner stays away at least until the others' clients have carried on.
func (c cluster) measureOwnerFault(ctx context.Context, o loadOptions, event string, inject func(*instance), away time.Duration) error {
	ranked, _, err := c.byRole()
	if err != nil {
		return err
	}
	o.instances = ranked[1:]
	others, err := startLoad(ctx, o)
	defer others.stop()
	if err != nil {
		return err
	}
	o.name, o.instances = o.name+"-owner", ranked[:1]
	own, err := startLoad(ctx, o)
	defer own.stop()
	if err := errors.Join(err, others.awaitProgress(ctx, warmUp)); err != nil {
		return err
	}
	began := time.Now()
	inject(ranked[0])
	if err := errors.Join(pause.For(ctx, away), others.awaitProgress(ctx, warmUp), c.heal(ctx), own.awaitProgress(ctx, warmUp)); err != nil {
		return err
	}
	others.noteCrash()
	own.noteCrash()
	return errors.Join(
		printRow(ctx, event+": the others' clients", others, others.pause(began, time.Now()).String()),
		printRow(ctx, event+": its own clients", own, "until it is back"))
}

// measureReplacement stops and starts every instance, beginning at a role that depends on the run.
func (c cluster) measureReplacement(ctx context.Context, o loadOptions, run int) error {
	ranked, _, err := c.byRole()
	if err != nil {
		return err
	}
	o.instances = c
	traffic, err := startLoad(ctx, o)
	defer traffic.stop()
	if err := errors.Join(err, traffic.awaitProgress(ctx, warmUp)); err != nil {
		return err
	}
	var pauses []time.Duration
	for i := range ranked {
		began := time.Now()
		if err := ranked[(run+i)%len(ranked)].replace(ctx); err != nil {
			return err
		}
		if err := traffic.awaitProgress(ctx, warmUp); err != nil {
			return err
		}
		pauses = append(pauses, traffic.pause(began, time.Now()))
	}
	return printRow(ctx, "Each instance replaced in turn: all clients", traffic, fmt.Sprint(pauses))
}

func (in *instance) replace(ctx context.Context) error {
	if err := in.Stop(); err != nil {
		return err
	}
	return in.Start(ctx)
}

func printRow(ctx context.Context, event string, l *load, pause string) error {
	r, err := l.finish(ctx, stuckAfter/2)
	if err != nil {
		return err
	}
	fmt.Printf("| %s | %s | %d | %d | %d | %d, and %d non-persistent | %d |\n",
		event, pause, l.disconnects(), r.Refused, r.Repeats, len(r.Findings[audit.Lost]), r.VolatileLost, r.Confirmed)
	return r.Err()
}

func (c cluster) measureIdle(ctx context.Context) error {
	if err := pause.For(ctx, cleanUpTime); err != nil {
		return err
	}
	var before []storeproxy.Counts
	for _, in := range c {
		before = append(before, in.store.Counts())
	}
	if err := pause.For(ctx, idleTime); err != nil {
		return err
	}
	total := map[string]int64{}
	for i, in := range c {
		for kind, traffic := range in.store.Counts().Since(before[i]) {
			total[kind] += traffic.Requests
		}
	}
	fmt.Printf("\nIdle for %v: %d PUT, %d LIST, %d DELETE, and %.2f GET a second.\n",
		idleTime, total["PUT"], total["LIST"], total["DELETE"], float64(total["GET"]+total["HEAD"])/idleTime.Seconds())
	return nil
}
