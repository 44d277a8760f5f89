package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/payload"
)

const (
	soakSamples  = 40
	soakVisitors = 4
)

type soakCheck struct {
	Duration time.Duration `default:"20m" help:"How long to run."`
	Rate     int           `default:"100" help:"Persistent sends a second beside the churn."`
}

func (s soakCheck) Validate() error {
	if s.Duration < time.Second || s.Rate < 1 {
		return errors.New("--duration must be at least 1s, and --rate at least 1")
	}
	return nil
}

func (s soakCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{}, s.drive, s.Duration)
}

func (s soakCheck) drive(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
	addr, began := t.front().STOMP, time.Now()
	group, ctx := errgroup.WithContext(ctx)
	var steady load.Result
	group.Go(func() (err error) {
		steady, err = runLoad(ctx, addr, persistent(func(spec *load.Spec) { spec.Producers, spec.Rate, spec.Duration = 1, s.Rate, d }))
		return err
	})
	var visits atomic.Int64
	for visitor := range uint32(soakVisitors) {
		group.Go(func() error {
			for seq := uint32(0); time.Since(began) < d; seq++ {
				if err := visit(ctx, addr, payload.ID{Producer: visitor, Seq: seq}); err != nil {
					return fmt.Errorf("visit %d of visitor %d: %w", seq, visitor, err)
				}
				visits.Add(1)
			}
			return nil
		})
	}
	var samples [][]figure
	group.Go(func() (err error) {
		samples, err = t.sampleOver(ctx, d)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	figures := []figure{{"steady messages audited", float64(steady.Delivered)}, {"connections churned", float64(visits.Load())}}
	// The first quarter is left out, as the time in which buffers fill.
	early, late := column{runs: samples[soakSamples/4 : soakSamples/2]}, column{runs: samples[soakSamples*3/4:]}
	for _, f := range samples[0][1:] {
		figures = append(figures, figure{f.name + ", median of the second quarter", median(early.values(f.name))},
			figure{f.name + ", median of the last quarter", median(late.values(f.name))})
	}
	return figures, nil
}

// sampleOver prints a table of samples as it takes them.
func (t *target) sampleOver(ctx context.Context, d time.Duration) ([][]figure, error) {
	var samples [][]figure
	for began := time.Now(); len(samples) < soakSamples; {
		if err := pause.For(ctx, d/soakSamples*time.Duration(len(samples)+1)-time.Since(began)); err != nil {
			return nil, err
		}
		usage, err := t.front().Usage()
		if err != nil {
			return nil, err
		}
		sample := []figure{{"seconds", time.Since(began).Seconds()}, {"RSS in MB", megabytes(usage.RSS)}}
		if t.bucket != nil {
			goroutines, metricErr := t.front().Metric(ctx, "go_goroutines")
			stored, err := t.bucket.Size(ctx)
			if err := errors.Join(metricErr, err); err != nil {
				return nil, err
			}
			sample = append(sample, figure{"goroutines", goroutines}, figure{"bucket in kB", float64(stored) / 1000})
		}
		var names, values []string
		for _, f := range sample {
			names, values = append(names, f.name), append(values, number(f.value))
		}
		if len(samples) == 0 {
			fmt.Print(tableHead(names...))
		}
		fmt.Print(tableRow(values...))
		samples = append(samples, sample)
	}
	fmt.Println()
	return samples, nil
}

// visit connects, gets one message back through a temporary queue and one through the schedule, and leaves.
func visit(ctx context.Context, addr string, id payload.ID) error {
	conn, err := stompclient.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	body := load.Pool(1024).Append(nil, id)
	for i, headers := range [][]string{
		{"destination:/temp-queue/reply"},
		{fmt.Sprintf("destination:/queue/scheduled.%d", id.Producer), "persistent:true", "AMQ_SCHEDULED_DELAY:250"},
	} {
		conn.Write("SUBSCRIBE", headers[0], fmt.Sprintf("id:%d", i), "ack:client-individual")
		conn.Send(body, 0, headers...)
		f, err := conn.Read()
		if err != nil {
			return fmt.Errorf("%s: %w", headers[0], err)
		}
		if !slices.Equal(f.Body, body) {
			return fmt.Errorf("%s delivered another message than was sent", headers[0])
		}
		conn.Ack(f.Header("ack"))
	}
	return conn.Call(nil, "DISCONNECT")
}
