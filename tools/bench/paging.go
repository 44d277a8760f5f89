package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

type pagingCheck struct {
	Only   []string `placeholder:"NAME" help:"Run only these loads."`
	Scales []int    `default:"1,10" help:"Run each load at these multiples of its size."`
	Memory string   `default:"64MiB" help:"WeirMQ's --memory."`
}

// pagingLoad is a way to make a broker page.
type pagingLoad struct {
	name   string
	broker weirMQ
	run    func(p *pagingRun, scale int) error
}

func (check pagingCheck) Run(ctx context.Context, c *capacityCommand) error {
	loads := pagingLoads
	for _, name := range check.Only {
		if !slices.ContainsFunc(loads, func(l pagingLoad) bool { return l.name == name }) {
			return fmt.Errorf("there is no load %q; docs/performance.md names them", name)
		}
	}
	l, err := openLab(c.Lab)
	if err != nil {
		return err
	}
	defer l.close()
	fmt.Print(tableHead("Load", "Scale", "Messages", "Peak RSS, MB", "Bodies, MB", "Read per byte", "GETs", "Seconds"))
	var failures error
	for _, load := range loads {
		for _, scale := range check.Scales {
			if len(check.Only) > 0 && !slices.Contains(check.Only, load.name) || ctx.Err() != nil {
				continue
			}
			if err := check.measure(ctx, l, load, scale); err != nil {
				fmt.Fprintln(os.Stderr, load.name, "failed")
				failures = errors.Join(failures, fmt.Errorf("%s at scale %d: %w", load.name, scale, err))
			}
		}
	}
	return errors.Join(failures, ctx.Err())
}

func (check pagingCheck) measure(ctx context.Context, l *lab, load pagingLoad, scale int) error {
	w := load.broker
	w.store, w.flags = onS3, []string{"--memory", check.Memory, "--commit-interval", "10ms"}
	t, err := l.start(ctx, w)
	if err != nil {
		return err
	}
	defer t.close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	p := &pagingRun{ctx: ctx, target: t, began: time.Now()}
	if err := errors.Join(load.run(p, scale), p.notePeak()); err != nil {
		return t.explain(err)
	}
	gets := t.proxy.Counts().Since(p.before)["GET"]
	fmt.Print(tableRow(load.name, fmt.Sprint(scale), number(float64(p.sent)), number(megabytes(p.peak)), number(megabytes(p.stored)),
		fmt.Sprintf("%.2f", float64(gets.Down)/float64(p.stored)), number(float64(gets.Requests)), fmt.Sprintf("%.0f", time.Since(p.began).Seconds())))
	return nil
}

// pagingRun is one load on one broker.
type pagingRun struct {
	ctx context.Context
	*target

	sent   int
	peak   int64 // of any instance, before or after a restart
	stored int64 // in bodies, which is less than the bucket has for them
	began  time.Time
	before storeproxy.Counts // requests that are left out
}

func (p *pagingRun) notePeak() error {
	for _, b := range p.brokers {
		usage, err := b.Usage()
		if err != nil {
			return err
		}
		p.peak = max(p.peak, usage.PeakRSS)
	}
	return nil
}

// restart leaves everything cold. Time counts from here, but reads go on counting, since compaction may have begun.
func (p *pagingRun) restart() error {
	if err := errors.Join(p.notePeak(), p.front().Stop()); err != nil {
		return err
	}
	p.began = time.Now()
	return p.front().Start(p.ctx)
}
