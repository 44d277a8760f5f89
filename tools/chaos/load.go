//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/stompclient"
)

const (
	pollInterval = 20 * time.Millisecond
	// quietPeriod without a delivery lets stray repeats show up before the audit.
	quietPeriod = time.Second
	// stuckAfter is how long a healthy cluster may leave a client waiting.
	stuckAfter = time.Minute
)

// loadOptions describes a load.
type loadOptions struct {
	name  string   // starts the names of its destinations
	addrs []string // clients are spread over these, and move on when they lose a connection
	rate  int      // sends or transactions a second, for each client
	// patience, if set, is how long every second client waits for an answer before it moves on.
	patience time.Duration
}

// load is clients that keep a history:
//
//	2 producers ─▶ plain ─▶ an exclusive consumer
//	a transacted producer ─▶ in ─▶ 2 transacted forwarders ─▶ out and events
//	out ─▶ an exclusive, transacted consumer
//	a producer ─▶ the topic events ─▶ durable subscribers: plain, transacted and late
//	2 non-persistent producers ─▶ volatile and parked ─▶ a consumer, and a late one
//
// Late consumers come only at the end, so their backlog lives through every fault.
type load struct {
	loadOptions
	clients []*client
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	history   audit.History
	finishing bool
}

// startLoad returns once every client is at work. The load must be stopped, even after an error.
func startLoad(ctx context.Context, o loadOptions) (*load, error) {
	l := &load{loadOptions: o}
	l.life, l.end = context.WithCancel(ctx)
	l.cast()
	for _, c := range l.clients {
		if c.durable {
			if err := c.register(ctx); err != nil {
				return l, err
			}
		}
	}
	l.launch(false)
	return l, l.awaitProgress(ctx, 1)
}

func (l *load) cast() {
	holder := func(kind, name, subscription string, h audit.Holder) *audit.Holder {
		h.Destination = "/" + kind + "/" + l.name + "." + name
		h.Name = l.name + "." + name + subscription
		l.history.Holders = append(l.history.Holders, &h)
		return &h
	}
	plain := holder("queue", "plain", "", audit.Holder{Ordered: true})
	in := holder("queue", "in", "", audit.Holder{Transacted: true})
	out := holder("queue", "out", "", audit.Holder{Ordered: true, Transacted: true})
	events := holder("topic", "events", ".plain", audit.Holder{Ordered: true})
	volatile := holder("queue", "volatile", "", audit.Holder{Ordered: true, Volatile: true})
	parked := holder("queue", "parked", "", audit.Holder{Ordered: true, Volatile: true})
	for i, r := range []role{
		{to: []*audit.Holder{plain}},
		{to: []*audit.Holder{plain}},
		{from: plain},
		{to: []*audit.Holder{in, in}},
		{from: in, to: []*audit.Holder{out, events}},
		{from: in, to: []*audit.Holder{out, events}},
		{from: out},
		{to: []*audit.Holder{events}},
		{from: events, durable: true},
		{from: holder("topic", "events", ".transacted", audit.Holder{Ordered: true, Transacted: true}), durable: true},
		{from: holder("topic", "events", ".late", audit.Holder{Ordered: true}), durable: true, late: true},
		{to: []*audit.Holder{volatile}},
		{from: volatile},
		{to: []*audit.Holder{parked}},
		{from: parked, late: true},
	} {
		l.clients = append(l.clients, &client{role: r, load: l, number: uint32(i)})
	}
}

// register makes the client's durable subscription, before anything is published.
func (c *client) register(ctx context.Context) error {
	conn, err := stompclient.Dial(ctx, c.load.addrs[0], c.login()...)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Call(nil, "SUBSCRIBE", c.subscription()...); err != nil {
		return err
	}
	return conn.Call(nil, "DISCONNECT")
}

func (l *load) launch(late bool) {
	for _, c := range l.clients {
		if c.late == late {
			l.running.Go(func() { c.run(l.life) })
		}
	}
}

func (l *load) stop() {
	l.end()
	l.running.Wait()
}

// record runs a function that reads or changes the history, or a client's part of it.
func (l *load) record(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

// awaitProgress waits until every client has had so many more confirmations or deliveries.
func (l *load) awaitProgress(ctx context.Context, steps int) error {
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	goals := map[*client]int{}
	l.record(func() {
		for _, c := range l.clients {
			goals[c] = len(c.progress) + steps
		}
	})
	for _, c := range l.clients {
		for reached := c.late; !reached; {
			var lastErr error
			l.record(func() { reached, lastErr = len(c.progress) >= goals[c], c.lastErr })
			if !reached && sleep(ctx, pollInterval) != nil {
				return errors.Join(fmt.Errorf("%v is stuck: %w", c, ctx.Err()), lastErr)
			}
		}
	}
	return nil
}

// noteCrash excuses the loss of the non-persistent messages sent so far.
func (l *load) noteCrash() { l.record(func() { l.history.CalmSince = time.Now() }) }

func (l *load) audit() (report audit.Report) {
	l.record(func() { report = audit.Check(&l.history) })
	return report
}

// finish stops the producers, lets the consumers take everything, and audits.
// It gives up on missing messages once nothing has arrived for the time given.
func (l *load) finish(ctx context.Context, giveUp time.Duration) (report audit.Report, err error) {
	defer l.stop()
	l.record(func() { l.finishing = true })
	l.launch(true)
	for deliveries, since := -1, time.Now(); ; {
		if err := sleep(ctx, quietPeriod); err != nil {
			return report, err
		}
		report = l.audit()
		missing := len(report.Findings[audit.Lost])+len(report.Findings[audit.NotAtomic]) > 0
		if report.Deliveries != deliveries {
			deliveries, since = report.Deliveries, time.Now()
		} else if !missing || time.Since(since) >= giveUp {
			return report, nil
		}
	}
}

// pause returns the longest time that any client went without a confirmation or
// a delivery, among the waits that overlap a period.
func (l *load) pause(from, to time.Time) (longest time.Duration) {
	l.record(func() {
		for _, c := range l.clients {
			first, _ := slices.BinarySearchFunc(c.progress, from, time.Time.Compare)
			for i := max(first, 1); i < len(c.progress) && c.progress[i-1].Before(to); i++ {
				longest = max(longest, c.progress[i].Sub(c.progress[i-1]))
			}
		}
	})
	return longest.Round(time.Millisecond)
}

// disconnects returns how many connections ended after their login.
func (l *load) disconnects() (total int) {
	l.record(func() {
		for _, c := range l.clients {
			total += c.disconnects
		}
	})
	return total
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
