package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/tools/internal/rig"
)

// nativeWarmup is enough for a broker with no JIT to create its destinations and buffers.
const nativeWarmup = 2 * time.Second

type compareCommand struct {
	List     bool          `help:"List the loads and run nothing."`
	Only     []string      `placeholder:"NAME" help:"Run only these loads. Repeat the flag or use commas; * matches anything."`
	Brokers  []string      `default:"weirmq,activemq,nats,mosquitto" enum:"weirmq,activemq,nats,mosquitto" help:"Run only these brokers."`
	Runs     int           `default:"3" help:"Runs of each load on each broker."`
	Duration time.Duration `default:"10s" help:"How long each run sends."`
	Warmup   time.Duration `default:"15s" help:"How long ActiveMQ runs a load before it is measured. Other brokers get at most 2s."`
	Lab      labFlags      `embed:""`
}

func (c *compareCommand) Validate() error {
	if c.Runs < 1 || c.Duration <= 0 {
		return errors.New("--runs and --duration must be above 0")
	}
	return nil
}

func (c *compareCommand) Run(ctx context.Context) error {
	chosen, err := c.choose()
	if err != nil {
		return err
	}
	if c.List {
		fmt.Print(tableHead("Name", "Load", "Target"))
		for _, s := range chosen {
			fmt.Print(tableRow(s.name, s.about, s.goal))
		}
		return nil
	}
	l, err := openLab(c.Lab)
	if err != nil {
		return err
	}
	defer l.close()

	fmt.Printf("Runs: %d of %v each, on %d cores (%s/%s) that broker, store and load share. Ratios are to the last column.\n",
		c.Runs, c.Duration, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	summary := tableHead("Load", "Figure", "Median", "Target")
	var failed []string
	for _, s := range chosen {
		columns := c.measure(ctx, l, s)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		fmt.Printf("\n### %s\n\n%s. Target: %s.\n\n%s", s.name, s.about, cmp.Or(s.goal, "none"), comparison(columns, s.headline, !s.noRatios))
		medians := cells(columns, s.headline, !s.noRatios)
		for i, column := range columns {
			if errors.Is(column.err, rig.ErrNotInstalled) {
				medians[i] = "skipped"
				fmt.Printf("\nSkipped %s, because %v\n", column.label, column.err)
			} else if column.err != nil {
				medians[i] = "failed"
				fmt.Printf("\n%s failed:\n\n```\n%v\n```\n", column.label, column.err)
				failed = append(failed, s.name+" on "+column.label)
			}
			medians[i] = column.label + ": " + medians[i]
		}
		summary += tableRow(s.name, s.headline, strings.Join(medians, "; "), s.goal)
	}
	fmt.Printf("\n### Summary\n\n%s", summary)
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(failed, "; "))
	}
	return nil
}

// choose applies --only and --brokers.
func (c *compareCommand) choose() ([]scenario, error) {
	all, picked := append(scenarios(), mqttScenarios()...), map[string]bool{}
	for _, pattern := range c.Only {
		found := false
		for _, s := range all {
			if ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(s.name)); ok {
				picked[s.name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no load is called %q; see bench compare --list", pattern)
		}
	}
	var chosen []scenario
	for _, s := range all {
		s.sides = slices.DeleteFunc(s.sides, func(side side) bool {
			return !slices.Contains(c.Brokers, strings.ToLower(side.product.name()))
		})
		if len(s.sides) > 0 && (len(c.Only) == 0 || picked[s.name]) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("none of these loads runs on these brokers")
	}
	return chosen, nil
}

// measure lets the sides take turns, so that a change in the machine's speed falls on all alike.
func (c *compareCommand) measure(ctx context.Context, l *lab, s scenario) []column {
	columns := make([]column, len(s.sides))
	for i, side := range s.sides {
		columns[i].label = side.label
	}
	targets := make([]*target, len(s.sides))
	for run := 1; run <= c.Runs; run++ {
		for i, side := range s.sides {
			column := &columns[i]
			if column.err == nil && targets[i] == nil {
				targets[i], column.err = c.prepare(ctx, l, s, side)
			}
			if column.err != nil {
				continue
			}
			figures, err := side.drive(ctx, targets[i], c.Duration)
			if column.err = targets[i].explain(err); err == nil {
				column.runs = append(column.runs, figures)
				fmt.Fprintf(os.Stderr, "%s, %s, run %d: %s %s\n", s.name, side.label, run, number(column.values(s.headline)[run-1]), s.headline)
			}
			if err != nil || s.cold || run == c.Runs {
				targets[i].close()
				targets[i] = nil
			}
		}
	}
	return columns
}

// prepare starts a side's product and warms it with the side's own load.
func (c *compareCommand) prepare(ctx context.Context, l *lab, s scenario, side side) (*target, error) {
	t, err := l.start(ctx, side.product)
	if err != nil || s.cold || c.Warmup <= 0 {
		return t, err
	}
	warmup := c.Warmup
	if _, jvm := side.product.(activeMQ); !jvm {
		warmup = min(warmup, nativeWarmup)
	}
	if _, err := side.drive(ctx, t, warmup); err != nil {
		defer t.close()
		return nil, t.explain(err)
	}
	return t, nil
}
