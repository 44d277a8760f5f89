package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/bench/internal/load"
)

// settleTime lets a broker finish what it started before its memory is read.
const settleTime = 2 * time.Second

type capacityCommand struct {
	Broker string   `default:"weirmq" enum:"weirmq,activemq" help:"weirmq, or activemq for reference."`
	Lab    labFlags `embed:""`

	Idle      idleCheck      `cmd:"" help:"Time until ready, and memory when idle. Target: under 300 ms and 45 MB."`
	Backlog   backlogCheck   `cmd:"" help:"Store a backlog, kill -9, restart, and drain it in order. Target: a million within 256 MB and a restart under 3 s; ten million within twice that."`
	Paging    pagingCheck    `cmd:"" help:"Loads that make the broker page, each at its size and at ten times that. Target: within twice --memory plus 64 MiB and two of the largest message; reads of at most twice what is stored, or three times for 200 queues; a GET for ten messages."`
	Shrink    shrinkCheck    `cmd:"" help:"Mix a few unread messages into consumed traffic, and watch the bucket. Target: under a twentieth of what was written within 30 s."`
	Crowd     crowdCheck     `cmd:"" help:"Memory of idle connections, each subscribed to its own queue. Target: 10,000 within 500 MB, and 1,000 in about a tenth of the extra."`
	Fleet     fleetCheck     `cmd:"" help:"Connect MQTT devices with lasting sessions, and kill their instance. Target: 10,000 under 300 MB, all back within 10 s."`
	Retained  retainedCheck  `cmd:"" help:"Retain a message on each of many MQTT topics, kill -9, and look some up. Target: a million within twice --memory plus 64 MiB, two GETs for one."`
	Large     largeCheck     `cmd:"" help:"Pass one large message. Target: 50 MB."`
	Oversized oversizedCheck `cmd:"" help:"Send a burst of oversized frames. Target: all refused, under 128 MB, still serving."`
	Backup    backupCheck    `cmd:"" help:"Take backups under the persistent load, restore the last, and audit it. Target: nothing lost, doubled or damaged."`
	Soak      soakCheck      `cmd:"" help:"Churn connections, temporary queues and scheduled messages beside a light load. Target: level memory, goroutines and bucket size."`

	HistoryPuts historyPutsCheck `cmd:"" help:"Count the PUTs at 100 messages a second, with --history and without. Target: at most 3 more a minute."`
	Lookup      lookupCheck      `cmd:"" help:"Trace single messages in a large history, with the store 50 ms away. Target: under 2 s and 100 GETs among ten million in 1,000 files."`
	Replay      replayCheck      `cmd:"" help:"Purge a backlog, replay it, and drain it in order. Target: 20,000 messages a second."`
}

// check runs a driver once on a new broker, and prints its figures.
func (c *capacityCommand) check(ctx context.Context, w weirMQ, drive driver, d time.Duration) error {
	l, err := openLab(c.Lab)
	if err != nil {
		return err
	}
	defer l.close()
	var p product = w
	if c.Broker == "activemq" {
		p = activeMQ{}
	}
	t, err := l.start(ctx, p)
	if err != nil {
		return err
	}
	defer t.close()
	figures, err := drive(ctx, t, d)
	if len(figures) > 0 {
		printFigures(figures)
	}
	return t.explain(err)
}

// settledRSS returns the broker's memory in MB after a pause.
func (t *target) settledRSS(ctx context.Context) (float64, error) {
	if err := pause.For(ctx, settleTime); err != nil {
		return 0, err
	}
	usage, err := t.front().Usage()
	return megabytes(usage.RSS), err
}

type idleCheck struct{}

func (idleCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{}, func(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
		b := t.front()
		first := b.StartedIn
		rss, err := t.settledRSS(ctx)
		if err != nil {
			return nil, err
		}
		if err := b.Stop(); err != nil {
			return nil, err
		}
		if err := b.Start(ctx); err != nil {
			return nil, err
		}
		return []figure{{"ready on an empty store, ms", millis(first)}, {"idle RSS, MB", rss}, {"ready after SIGTERM, ms", millis(b.StartedIn)}}, nil
	}, 0)
}

type backlogCheck struct {
	Count  int    `default:"1000000" help:"Messages of 1 KiB."`
	Memory string `default:"64MiB" help:"WeirMQ's --memory."`
}

func (b backlogCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{flags: []string{"--memory", b.Memory}}, backlog(b.Count, 1), 0)
}

type shrinkCheck struct {
	Duration time.Duration `default:"10s" help:"How long the traffic lasts."`
}

func (s shrinkCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{store: onS3}, shrink, s.Duration)
}

func shrink(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
	const allowed = 30 * time.Second
	if _, err := t.storedBytes(ctx); err != nil {
		return nil, err
	}
	// At this rate an unread message lands in nearly every segment.
	unread, err := load.New(persistent(func(s *load.Spec) { s.Name, s.Producers, s.Rate, s.Duration = "unread", 1, 20, d }))
	if err != nil {
		return nil, err
	}
	addr := t.front().STOMP
	group, traffic := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := unread.Fill(traffic, addr)
		return err
	})
	group.Go(func() error {
		_, err := runLoad(traffic, addr, persistent(func(s *load.Spec) { s.Duration = d }))
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	ended, written := time.Now(), t.proxy.Counts()["PUT"].Up
	stored, err := t.storedBytes(ctx)
	for err == nil && stored >= written/20 && time.Since(ended) < allowed {
		if err = pause.For(ctx, 500*time.Millisecond); err == nil {
			stored, err = t.storedBytes(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	waited := time.Since(ended)
	kept, err := unread.Drain(ctx, addr)
	return []figure{
		{"written, MB", megabytes(written)},
		{"seconds waited for a twentieth, 30 at most", waited.Seconds()},
		{"stored then, MB", megabytes(stored)},
		{"stored then, % of written", 100 * float64(stored) / float64(written)},
		{"unread messages delivered afterwards", float64(kept.Delivered)},
	}, err
}

type crowdCheck struct {
	Sizes []int `default:"1000,10000" help:"How many connections and queues to measure at, in rising order."`
}

func (crowd crowdCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{}, crowd.drive, 0)
}

func (crowd crowdCheck) drive(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
	ctx, hangUp := context.WithTimeout(ctx, 10*time.Minute)
	defer hangUp()
	idle, err := t.settledRSS(ctx)
	if err != nil {
		return nil, err
	}
	figures := []figure{{"idle RSS, MB", idle}}
	connected := 0
	for _, size := range crowd.Sizes {
		if size <= connected {
			return figures, errors.New("--sizes must rise from above 0")
		}
		var group errgroup.Group
		group.SetLimit(32)
		for i := connected; i < size; i++ {
			group.Go(func() error {
				conn, err := stompclient.Dial(ctx, t.front().STOMP)
				if err != nil {
					return err
				}
				context.AfterFunc(ctx, func() { conn.Close() })
				return conn.Call(nil, "SUBSCRIBE", "id:0", fmt.Sprintf("destination:/queue/crowd.%d", i))
			})
		}
		if err := group.Wait(); err != nil {
			return figures, err
		}
		connected = size
		rss, err := t.settledRSS(ctx)
		if err != nil {
			return figures, err
		}
		figures = append(figures, figure{fmt.Sprintf("RSS with %d, MB", size), rss},
			figure{fmt.Sprintf("extra for each of %d, kB", size), 1000 * (rss - idle) / float64(size)})
	}
	return figures, t.stillServes(ctx)
}

func (t *target) stillServes(ctx context.Context) error {
	if _, err := runLoad(ctx, t.front().STOMP, persistent(func(s *load.Spec) { s.Producers, s.Count = 1, 100 })); err != nil {
		return fmt.Errorf("the broker no longer serves: %w", err)
	}
	return nil
}

type largeCheck struct {
	Size int `default:"50000000" help:"Bytes in the body."`
}

func (large largeCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{}, func(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
		result, err := runLoad(ctx, t.front().STOMP, persistent(func(s *load.Spec) { s.Producers, s.Consumers, s.Count, s.Size = 1, 1, 1, large.Size }))
		if err != nil {
			return nil, err
		}
		usage, err := t.front().Usage()
		return []figure{
			{"confirmed after, ms", millis(result.Receipt.Percentile(100))},
			{"delivered intact after, ms", millis(result.Delivery.Percentile(100))},
			{"peak RSS, MB", megabytes(usage.PeakRSS)},
		}, err
	}, 0)
}
