//go:build unix

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/payload"
)

const (
	prefetch     = 50
	abortEvery   = 7 // transactions
	groupLength  = 8 // messages
	loginTimeout = 2 * time.Second
)

var bodies = sync.OnceValue(func() *payload.Pool { return payload.NewPool(1024) })

// role is what a client does. One that both consumes and sends is a forwarder.
type role struct {
	from *audit.Holder
	to   []*audit.Holder // it sends one message to each, in a transaction if there are several

	durable bool // its subscription is made before anything is published
	late    bool // it comes only at the end, so its backlog lives through every fault
	idle    bool // it may get nothing at all
}

func (r role) transacted() bool { return len(r.to) > 1 || r.from != nil && r.from.Transacted }

// player plays a client's role over one connection, which it makes to the first of the instances.
// It returns when the connection or the context ends.
type player func(ctx context.Context, c *client, instances cluster) error

// client plays a role over one connection after another, and writes the history as it goes.
type client struct {
	role
	play    player
	load    *load
	number  uint32
	checker *payload.Checker

	connection *audit.Connection // the current one
	ready      func()            // for the player to call once it has logged in and subscribed
	seq        uint32            // of its last message
	serial     uint64            // of its last piece of work

	// The load's lock guards these.
	progress    []time.Time
	disconnects int
	lastErr     error
}

func (c *client) String() string {
	if c.from != nil {
		return fmt.Sprintf("client %d, a consumer of %s,", c.number, c.from.Name)
	}
	return fmt.Sprintf("client %d, a producer to %s,", c.number, c.to[0].Destination)
}

func (c *client) run(ctx context.Context) {
	for turn := int(c.number); ; turn++ {
		wasReady := false
		err := c.connect(ctx, turn, func() { wasReady = true })
		if ctx.Err() != nil {
			return
		}
		c.load.record(func() {
			if c.lastErr = err; wasReady {
				c.disconnects++
			}
		})
		_ = pause.For(ctx, pollInterval) // the next connection notices the end
	}
}

// register makes the client's durable subscription, and leaves. Like any client, it calls again after a slow login.
func (c *client) register(ctx context.Context) error {
	ctx, leave := context.WithTimeout(ctx, stuckAfter)
	defer leave()
	for subscribed := false; ; {
		err := c.connect(ctx, 0, func() { subscribed = true; leave() })
		if subscribed {
			return nil
		}
		if pause.For(ctx, pollInterval) != nil {
			return fmt.Errorf("%v cannot subscribe: %w", c, err)
		}
	}
}

func (c *client) connect(ctx context.Context, turn int, ready func()) error {
	c.connection, c.ready = &audit.Connection{Opened: time.Now()}, ready
	return c.play(ctx, c, c.load.instances.from(turn))
}

// interval is the time from one piece of work to the next.
func (c *client) interval() time.Duration { return time.Second / time.Duration(c.load.rate) }

// patience is how long the client waits for an answer before it moves on; 0 is for ever.
func (c *client) patience() time.Duration { return c.load.patience * time.Duration(c.number%2) }

// begin records the next piece of work, which consumes what is held, and is in doubt until it is settled.
// Work that comes back as aborted is to be done and rolled back. It returns nil if there is nothing to do.
func (c *client) begin(held []audit.Copy) *audit.Work {
	var finishing bool
	c.load.record(func() { finishing = c.load.finishing })
	if c.from == nil && finishing || c.from != nil && len(held) == 0 {
		return nil
	}
	c.serial++
	w := &audit.Work{Connection: c.connection, Began: time.Now(), Consumes: held}
	for _, h := range c.to {
		c.seq++
		s := audit.Send{ID: audit.ID{Producer: c.number, Seq: c.seq}, Destination: h.Destination}
		if h.Grouped {
			s.Group = fmt.Sprint(c.number, "-", c.seq/groupLength)
		}
		w.Sends = append(w.Sends, s)
	}
	if c.transacted() && c.serial%abortEvery == 0 {
		w.Outcome = audit.Aborted
	}
	c.load.record(func() { c.load.history.Work = append(c.load.history.Work, w) })
	return w
}

func bodyOf(s audit.Send) []byte {
	return bodies().Append(nil, payload.ID{Producer: s.ID.Producer, Seq: s.ID.Seq})
}

// settle records what has become of a piece of work.
func (c *client) settle(w *audit.Work, outcome audit.Outcome) {
	c.load.record(func() {
		if w.Outcome, w.Settled = outcome, time.Now(); outcome == audit.Confirmed {
			c.progress = append(c.progress, w.Settled)
		}
	})
}

// see records that the application got a message.
func (c *client) see(body []byte, redelivered bool) audit.Copy {
	id, intact := c.identify(body)
	d := audit.Delivery{Copy: audit.Copy{Holder: c.from, ID: id}, Connection: c.connection, Redelivered: redelivered, Damaged: !intact}
	c.load.record(func() {
		d.At = time.Now()
		c.load.history.Deliveries = append(c.load.history.Deliveries, d)
		c.progress = append(c.progress, d.At)
	})
	return d.Copy
}

func (c *client) identify(body []byte) (_ audit.ID, intact bool) {
	id, intact := c.checker.Check(body)
	return audit.ID{Producer: id.Producer, Seq: id.Seq}, intact
}
