//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
)

const (
	pollInterval = 20 * time.Millisecond
	// quietPeriod without a delivery lets stray repeats show up before the audit.
	quietPeriod = time.Second
	// stuckAfter is how long a healthy cluster may leave a client waiting.
	stuckAfter = time.Minute
)

// A cast adds clients to a load.
type cast func(context.Context, *load) error

// casts are the clients of each protocol, by their name in --clients.
var casts = map[string]cast{
	"stomp": castSTOMP,
	"amqp":  castAMQP,
	"jms":   castJMS,
	"mqtt":  castMQTT,
}

// loadOptions describes a load.
type loadOptions struct {
	name      string // starts the names of its destinations
	dir       string // for the files of clients that are processes
	casts     []cast
	instances cluster // clients are spread over these, and move on when they lose a connection
	rate      int     // sends or transactions a second, for each client
	// patience, if set, is how long every second client waits for an answer before it moves on.
	patience time.Duration
	// toEmpty keeps the consumers at the end until the cluster has had all their acknowledgements.
	toEmpty bool
}

// load is clients that keep a history.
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
	for _, cast := range o.casts {
		if err := cast(ctx, l); err != nil {
			return l, err
		}
	}
	l.add(readDeadLetters, role{from: &audit.Holder{Name: "dead letters", Destination: "/queue/ActiveMQ.DLQ"}, idle: true})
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

// queue adds a queue to the audit.
func (l *load) queue(name string, h audit.Holder) *audit.Holder {
	h.Name = l.name + "." + name
	h.Destination = "/queue/" + h.Name
	l.history.Holders = append(l.history.Holders, &h)
	return &h
}

// subscription adds a durable subscription to the audit.
func (l *load) subscription(topic, name string, h audit.Holder) *audit.Holder {
	h.Name = l.name + "." + topic + "." + name
	h.Destination = "/topic/" + l.name + "." + topic
	l.history.Holders = append(l.history.Holders, &h)
	return &h
}

func each(holders ...*audit.Holder) []*audit.Holder { return holders }

// add makes a client for each role.
func (l *load) add(play player, roles ...role) {
	for _, r := range roles {
		l.clients = append(l.clients, &client{role: r, play: play, load: l, number: uint32(len(l.clients)), checker: bodies().Checker()})
	}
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
		for reached := c.late || c.idle; !reached; {
			var lastErr error
			l.record(func() { reached, lastErr = len(c.progress) >= goals[c], c.lastErr })
			if !reached && pause.For(ctx, pollInterval) != nil {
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
		if err := pause.For(ctx, quietPeriod); err != nil {
			return report, err
		}
		report = l.audit()
		missing := len(report.Findings[audit.Lost])+len(report.Findings[audit.NotAtomic]) > 0
		if arrived := report.Deliveries + report.DeadLetters; arrived != deliveries {
			deliveries, since = arrived, time.Now()
		} else if !missing && (!l.toEmpty || l.instances.isEmpty(ctx)) || time.Since(since) >= giveUp {
			return report, nil
		}
	}
}

// wait is a time that a client went without a confirmation or a delivery.
type wait struct {
	client *client
	from   time.Time
	length time.Duration
}

// longestWait looks at the waits that overlap a period.
func (l *load) longestWait(from, to time.Time) (longest wait) {
	l.record(func() {
		for _, c := range l.clients {
			first, _ := slices.BinarySearchFunc(c.progress, from, time.Time.Compare)
			for i := max(first, 1); i < len(c.progress) && c.progress[i-1].Before(to); i++ {
				if length := c.progress[i].Sub(c.progress[i-1]).Round(time.Millisecond); length > longest.length && !c.idle {
					longest = wait{c, c.progress[i-1], length}
				}
			}
		}
	})
	return longest
}

func (l *load) pause(from, to time.Time) time.Duration { return l.longestWait(from, to).length }

// disconnects returns how many connections ended after their login.
func (l *load) disconnects() (total int) {
	l.record(func() {
		for _, c := range l.clients {
			total += c.disconnects
		}
	})
	return total
}
