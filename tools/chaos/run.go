//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
)

const (
	// clientPatience is below the longest faults, so that clients also leave instances that live on.
	clientPatience = 4 * time.Second
	// After most rounds the next begins while clients are still finding their way back.
	fullRecoveryEvery = 4
	calmBetweenRounds = 300 * time.Millisecond
	// clock matches the times in the brokers' logs.
	clock = "15:04:05.000"
)

type runCommand struct {
	Seed    uint64        `default:"1" help:"Decides the schedule of faults. Timing is up to the machine."`
	Faults  int           `default:"200" help:"How many faults to inject."`
	Longest time.Duration `default:"8s" help:"The longest time from a fault to the next, or to the healing."`
	Memory  string        `default:"64MiB" help:"Each instance's --memory."`
	Clients []string      `default:"${casts}" enum:"${casts}" help:"Whose clients take part: ${enum}. jms needs a JDK and Debian's activemq."`
	History bool          `help:"Keep a history, and audit its Parquet files too."`
	Bridge  bool          `help:"Also send both ways over a bridge to an ActiveMQ, which needs Debian's activemq."`
}

func (r *runCommand) Validate() error {
	if r.Faults < 1 || r.Longest < 0 {
		return errors.New("--faults must be at least 1, and --longest must not be negative")
	}
	return nil
}

func (r *runCommand) Run(ctx context.Context, s *setup) error {
	return s.inLab(ctx, func(l lab) error { return r.run(ctx, l, s.Rate, os.Stdout) })
}

func (r *runCommand) run(ctx context.Context, l lab, rate int, out io.Writer) error {
	flags := []string{"--memory", r.Memory}
	if r.History {
		flags = append(flags, "--history", "7d")
	}
	options := loadOptions{name: "chaos", dir: l.dir, rate: rate, patience: clientPatience, toEmpty: r.History}
	for _, name := range r.Clients {
		options.casts = append(options.casts, casts[name])
	}
	if r.Bridge {
		far, bridged, err := l.startFarBroker(ctx)
		if err != nil {
			return err
		}
		defer far.Kill()
		flags, options.casts = append(flags, bridged...), append(options.casts, far.cast)
	}
	c, err := l.startCluster(ctx, 3, r.Seed, flags...)
	defer c.close()
	if err != nil {
		return err
	}
	options.instances = c
	traffic, err := startLoad(ctx, options)
	defer traffic.stop()
	if err != nil {
		return err
	}
	rounds := schedule(r.Seed, r.Faults, r.Longest)
	if l.standby {
		isolate(rounds)
	}
	marks := []time.Time{time.Now()}
	for i, faults := range rounds {
		fmt.Fprintf(out, "%s round %d of %d: %v\n", marks[i].Format(clock), i+1, len(rounds), faults)
		if err := c.suffer(ctx, faults, l.standby); err != nil {
			return err
		}
		traffic.noteCrash()
		if (i+1)%fullRecoveryEvery == 0 || i+1 == len(rounds) {
			err = traffic.awaitProgress(ctx, 3)
		}
		if err := errors.Join(err, pause.For(ctx, calmBetweenRounds)); err != nil {
			return err
		}
		marks = append(marks, time.Now())
	}
	report, err := traffic.finish(ctx, stuckAfter/2)
	if err != nil {
		return err
	}
	_, epoch, err := c.byRole()
	if err != nil {
		return err
	}
	var pauses []time.Duration
	for i := range rounds {
		pauses = append(pauses, traffic.pause(marks[i], marks[i+1]))
	}
	slices.Sort(pauses)
	fmt.Fprintf(out, "\nSeed %d: %d faults in %v, %d changes of owner, %d disconnects.\n",
		r.Seed, r.Faults, time.Since(marks[0]).Round(time.Second), epoch-1, traffic.disconnects())
	fmt.Fprintf(out, "A round's longest pause of any client, the faults' own time included: median %v, worst %v.\n",
		pauses[len(pauses)/2], pauses[len(pauses)-1])
	if worst := traffic.longestWait(marks[0], marks[len(rounds)]); worst.client != nil {
		fmt.Fprintf(out, "It was %v that waited so long, from %s.\n", worst.client, worst.from.Format(clock))
	}
	if r.History {
		if err := c.auditHistory(ctx, &traffic.history, report, out); err != nil {
			return err
		}
	}
	return printVerdict(out, report)
}

// suffer injects a round's faults, and heals them. With a standby, the cluster has one before and after.
func (c cluster) suffer(ctx context.Context, faults round, standby bool) (err error) {
	var ranked cluster
	for i, f := range faults {
		if !standby {
			ranked, _, err = c.byRole()
		} else if i == 0 {
			ranked, err = c.recovered(ctx)
		}
		if err != nil {
			return err
		}
		for _, in := range f.target.among(ranked) {
			f.inject(in)
		}
		if err := pause.For(ctx, f.then); err != nil {
			return err
		}
	}
	if err = c.heal(ctx); err == nil && standby {
		_, err = c.recovered(ctx)
	}
	return err
}

func printVerdict(out io.Writer, r audit.Report) error {
	fmt.Fprintf(out, "%d messages confirmed and %d left in doubt; %d sends or commits refused.\n", r.Confirmed, r.InDoubt, r.Refused)
	fmt.Fprintf(out, "%d deliveries, %d of them repeats; %d non-persistent messages went with a crash.\n", r.Deliveries, r.Repeats, r.VolatileLost)
	fmt.Fprintf(out, "%d dead letters.\n", r.DeadLetters)
	if err := r.Err(); err != nil {
		return fmt.Errorf("the audit failed:\n%w", err)
	}
	fmt.Fprintln(out, "The audit is clean.")
	return nil
}
