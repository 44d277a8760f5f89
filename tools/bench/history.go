package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

var keepHistory = []string{"--history", "7d"}

// awaitHistory returns once the history has all that has happened. Each question waits a while for that.
func (t *target) awaitHistory(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for {
		var page struct{ Incomplete []string }
		if err := t.front().Ask(ctx, http.MethodGet, "history?until=2000-01-01", &page); err != nil || len(page.Incomplete) == 0 {
			return err
		}
	}
}

// untilChronicled also counts the time that the history takes to catch up, so that falling behind does not flatter it.
func untilChronicled(drive driver) driver {
	return func(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
		figures, err := drive(ctx, t, d)
		if err != nil {
			return nil, err
		}
		ended := time.Now()
		err = t.awaitHistory(ctx)
		behind, rate := time.Since(ended), figures[slices.IndexFunc(figures, func(f figure) bool { return f.name == deliveryRate })].value
		return append(figures, figure{"history caught up after, ms", millis(behind)},
			figure{"deliveries/s, counting that time", rate * d.Seconds() / (d + behind).Seconds()}), err
	}
}

type historyPutsCheck struct {
	Duration time.Duration `default:"10m" help:"How long both brokers are loaded."`
}

func (h historyPutsCheck) Run(ctx context.Context, c *capacityCommand) error {
	l, err := openLab(c.Lab)
	if err != nil {
		return err
	}
	defer l.close()
	var targets []*target
	for _, flags := range [][]string{keepHistory, nil} {
		t, err := l.start(ctx, weirMQ{store: onS3, flags: flags})
		if err != nil {
			return err
		}
		defer t.close()
		targets = append(targets, t)
	}
	var loads errgroup.Group
	var counts [2]storeproxy.Counts
	for i, t := range targets {
		loads.Go(func() error {
			before := t.proxy.Counts()
			_, err := runLoad(ctx, t.front().STOMP, persistent(func(s *load.Spec) { s.Producers, s.Window, s.Rate, s.Duration = 1, 10_000, 100, h.Duration }))
			counts[i] = t.proxy.Counts().Since(before)
			return t.explain(err)
		})
	}
	if err := loads.Wait(); err != nil {
		return err
	}
	rate := func(side int, kind string) float64 {
		return float64(counts[side][kind].Requests) / h.Duration.Minutes()
	}
	printFigures([]figure{
		{"PUTs of the history, a minute", rate(0, storeproxy.HistoryPut)},
		{"all PUTs with history, a minute", rate(0, "PUT")}, {"all PUTs without, a minute", rate(1, "PUT")},
		{"GETs with history, a minute", rate(0, "GET")}, {"GETs without, a minute", rate(1, "GET")},
		{"LISTs with history, a minute", rate(0, "LIST")}, {"LISTs without, a minute", rate(1, "LIST")},
	})
	return nil
}

type lookupCheck struct {
	Files int `default:"1000" help:"Files of the history. A graceful stop ends each."`
	Each  int `default:"10000" help:"Messages in each file, sent and acknowledged."`
	Size  int `default:"100" help:"Bytes in a body."`
}

func (l lookupCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{store: onS3, flags: keepHistory}, l.drive, 0)
}

func (l lookupCheck) drive(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
	for file := range l.Files {
		if err := l.writeFile(ctx, t, file); err != nil {
			return nil, err
		}
	}
	if _, err := t.settledRSS(ctx); err != nil { // for the last indexes to be merged
		return nil, err
	}
	var usage struct {
		History struct{ Files, StoredBytes int64 }
	}
	if err := t.front().Ask(ctx, http.MethodGet, "usage", &usage); err != nil {
		return nil, err
	}
	figures := []figure{{"messages", float64(l.Files * l.Each)}, {"files", float64(usage.History.Files)}, {"stored, MB", megabytes(usage.History.StoredBytes)}}
	t.proxy.SetFaults(storeproxy.Faults{Latency: 50 * time.Millisecond})
	for _, file := range slices.Compact([]int{0, l.Files / 2, l.Files - 1}) {
		id := fmt.Sprint("order-", file)
		for _, kind := range []string{"correlation", "message"} {
			var trace struct{ Events []struct{ MessageID string } }
			began, before := time.Now(), t.proxy.Counts()
			if err := t.front().Ask(ctx, http.MethodGet, "traces/"+url.PathEscape(id), &trace); err != nil {
				return figures, err
			}
			took, requests := time.Since(began), t.proxy.Counts().Since(before)
			if len(trace.Events) != 1 {
				return figures, fmt.Errorf("the trace of %s has %d events, and must have one", id, len(trace.Events))
			}
			name := fmt.Sprintf("by %s id, in file %d: ", kind, file+1)
			figures = append(figures, figure{name + "ms", millis(took)}, figure{name + "GETs and LISTs", float64(requests["GET"].Requests + requests["LIST"].Requests)})
			id = trace.Events[0].MessageID
		}
	}
	return figures, nil
}

// writeFile passes a file's messages, among which is one to look for.
func (l lookupCheck) writeFile(ctx context.Context, t *target, file int) error {
	b := t.front()
	conn, err := stompclient.Dial(ctx, b.STOMP)
	if err != nil {
		return err
	}
	err = conn.Call(nil, "SEND", "destination:/queue/sought", "persistent:true", fmt.Sprint("correlation-id:order-", file))
	if conn.Close(); err == nil {
		_, err = runLoad(ctx, b.STOMP, persistent(func(s *load.Spec) { s.Producers, s.Window, s.Count, s.Size = 4, 2500, l.Each, l.Size }))
	}
	if err == nil {
		err = b.Stop()
	}
	if err != nil {
		return err
	}
	return b.Start(ctx)
}

type replayCheck struct {
	Count int `default:"1000000" help:"Messages of 1 KiB."`
}

func (r replayCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{flags: keepHistory}, func(ctx context.Context, t *target, _ time.Duration) (figures []figure, _ error) {
		for _, event := range []string{"accepted", "purged"} {
			took, err := r.undoPurge(ctx, t, event)
			if err != nil {
				return figures, err
			}
			figures = append(figures, figure{"replayed by their " + event + " event, a second", float64(r.Count) / took.Seconds()})
		}
		usage, err := t.front().Usage()
		return append(figures, figure{"peak RSS, MB", megabytes(usage.PeakRSS)}), err
	}, 0)
}

// undoPurge returns how long the replay took. The drain audits that every message is back, once and in order.
func (r replayCheck) undoPurge(ctx context.Context, t *target, event string) (time.Duration, error) {
	b := t.front()
	l, err := load.New(persistent(func(s *load.Spec) { s.Name, s.Producers, s.Window, s.Consumers, s.Count = event, 1, 10_000, 1, r.Count }))
	if err != nil {
		return 0, err
	}
	if _, err := l.Fill(ctx, b.STOMP); err != nil {
		return 0, err
	}
	var tally struct{ Error string }
	if err := errors.Join(b.Ask(ctx, http.MethodPost, "messages/purge?destination="+event, &tally), t.awaitHistory(ctx)); err != nil {
		return 0, err
	}
	began := time.Now()
	err = b.Ask(ctx, http.MethodPost, "history/replay?destination="+event+"&event="+event, &tally)
	took := time.Since(began)
	if err == nil && tally.Error != "" {
		err = errors.New(tally.Error)
	}
	if err == nil {
		_, err = l.Drain(ctx, b.STOMP)
	}
	return took, err
}
