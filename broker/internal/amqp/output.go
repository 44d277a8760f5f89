package amqp

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// maxBatch is about how much is written at once, and so the largest frame that is.
const maxBatch = 256 << 10

// outbox is the frames that wait to be written.
type outbox struct {
	frames []byte
	closed bool // nothing may follow

	// Deliveries that are accepted in a row share a disposition.
	run        codec.Disposition
	runChannel *channel

	// These save each delivery an allocation.
	transfer codec.Transfer
	tag      [4]byte
}

func (o *outbox) post(ch *channel, p codec.Composite) { o.postWith(ch, p, 0) }

// postWith adds a frame up to its payload, and reports whether that is to follow.
func (o *outbox) postWith(ch *channel, p codec.Composite, payload int) bool {
	if o.endRun(); o.closed || ch.ended {
		return false
	}
	o.frames = codec.AppendFrame(o.frames, ch.number, p, payload)
	return true
}

func (o *outbox) accept(ch *channel, id uint32) {
	if o.runChannel != ch || o.run.Last.N+1 != id || id == 0 {
		o.endRun()
		o.runChannel, o.run = ch, codec.Disposition{Receiver: true, First: id, Settled: true, State: codec.Accepted}
	}
	o.run.Last = codec.Some(id)
}

func (o *outbox) endRun() {
	if ch := o.runChannel; ch != nil {
		o.runChannel = nil
		o.post(ch, &o.run)
	}
}

func (o *outbox) close(fault *codec.Error) {
	o.post(&channel{}, &codec.Close{Error: encodeFault(fault)})
	o.closed = true
}

// nudge wakes the writing goroutine. Its size is that of the frames which wait, so that a client that does not read is slowed.
type nudge int

func (n nudge) Size() int { return int(n) }

// answered is a reply that the writing goroutine acts on, under the lock.
type answered interface {
	answer(o *session.Output)
}

// then is a reply that is a function.
type then func(o *session.Output)

func (f then) answer(o *session.Output) { f(o) }

// turn is the answer to a begin, attach, detach or end. These go out in the order of their requests, whenever each is ready.
type turn struct {
	c     *connection
	size  int // of the client's bytes that it keeps
	ready bool
	err   error
	speak func(error)
}

func (t *turn) Size() int { return t.size }

func (t *turn) answer(o *session.Output) {
	t.ready, t.err = true, o.Err
	for c := t.c; len(c.turns) > 0 && c.turns[0].ready; {
		next := c.turns[0]
		c.turns[0], c.turns = nil, c.turns[1:]
		next.speak(next.err)
	}
}

func (c *connection) newTurn(size int, speak func(error)) *turn {
	t := &turn{c: c, size: size, speak: speak}
	c.turns = append(c.turns, t)
	return t
}

// inTurn is for an answer that needs nothing of the shard.
func (c *connection) inTurn(size int, speak func()) {
	if len(c.turns) == 0 {
		speak()
	} else {
		c.session.Sync(c.newTurn(size, func(error) { speak() }))
	}
}

func (c *connection) write(batch []session.Output) {
	for more := true; more && c.Context().Err() == nil; batch = nil {
		c.writeLocked(func() {
			for i := range batch {
				c.take(&batch[i])
			}
			c.replenish()
			more = c.transmit()
			c.session.Withhold(c.backlog)
		})
	}
}

// writeLocked writes the frames that wait, and those that fill adds.
func (c *connection) writeLocked(fill func()) {
	c.Write(func(b []byte) []byte {
		c.locked(func() {
			c.out.frames = append(b, c.out.frames...)
			defer func() { b, c.out.frames = c.out.frames, nil }()
			fill()
			c.out.endRun()
		})
		return b
	})
}

func (c *connection) take(o *session.Output) {
	if reply, ok := o.Reply.(answered); ok {
		reply.answer(o)
	} else if o.Consumer != nil {
		o.Consumer.Owner.(*outbound).enqueue(waiting{tag: o.Tag, message: o.Message, from: o.Destination, deliveries: o.Deliveries})
	} else if o.Fatal {
		c.out.close(faultf(forced, "%v", o.Err))
	}
}

// transmit adds the deliveries that credit and windows allow, and reports whether the batch was too small for them.
func (c *connection) transmit() bool {
	for _, l := range c.receivers {
		l.transmit()
	}
	c.receivers = slices.DeleteFunc(c.receivers, func(l *outbound) bool {
		l.listed = l.backlog.Len() > 0
		return !l.listed
	})
	return len(c.receivers) > 0 && (c.out.full() || slices.ContainsFunc(c.receivers, (*outbound).mayTransmit))
}

func (o *outbox) full() bool { return len(o.frames) >= maxBatch }
