package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/standby"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/segment"
)

// rescueBytes is about how much of a tail that was passed over goes to the owner at a time.
const rescueBytes = 1 << 20

// custody is what this instance keeps as a standby.
//
// Invariant: only the link to the owner adds to the tail, and that has ended
// before this instance claims head. So all that it acknowledged is adopted.
type custody struct {
	// The bytes that shipments have taken on the wire, and those from what may be another zone.
	received, acrossZones atomic.Int64

	mu       sync.Mutex
	tail     *standby.Tail // nil if head cannot name us
	rescuing int
}

// Shipped returns how many bytes this instance has been sent as a standby, and how many of them from another zone.
// Without --zone, an instance counts as being in another.
func (n *Node) Shipped() (all, acrossZones int64) {
	return n.custody.received.Load(), n.custody.acrossZones.Load()
}

// keep takes a shipment from the owner, and acknowledges what can be.
func (n *Node) keep(owner *peer, epoch uint64, frame link.Frame) {
	c := &n.custody
	if c.received.Add(frame.Bytes); n.opts.Zone == "" || n.opts.Zone != owner.about.Load().Zone {
		c.acrossZones.Add(frame.Bytes)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tail == nil {
		c.tail = &standby.Tail{Epoch: epoch}
	}
	if mirrored := c.tail.Take(frame.Shipment); mirrored > 0 {
		owner.send(link.Frame{Mirrored: mirrored}, 1)
	}
}

// drop follows the owner's word that all it has confirmed is stored, and that head does not name us.
func (c *custody) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tail = nil
}

// after is the tail for our own takeover. Without one, we have acknowledged nothing.
func (c *custody) after(epoch, logged uint64) ([]*state.Batch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tail == nil || c.tail.Epoch != epoch {
		return nil, nil
	}
	return c.tail.After(logged)
}

func (c *custody) isEmpty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tail == nil && c.rescuing == 0
}

// settleTail follows the news that an epoch serves. A tail of an earlier one is then in the log, or was passed over.
func (n *Node) settleTail(serving uint64, lost []state.LostTail) {
	c := &n.custody
	c.mu.Lock()
	defer c.mu.Unlock()
	tail := c.tail
	if tail == nil || tail.Epoch >= serving {
		return
	}
	c.tail = nil
	i := slices.IndexFunc(lost, func(l state.LostTail) bool { return l.Epoch == tail.Epoch && l.Standby == n.opts.Instance })
	if i < 0 {
		return
	}
	c.rescuing++
	n.tasks.Go(func() {
		if err := n.rescue(tail, lost[i].LastBatch); err != nil {
			n.log.Error("the tail that was passed over is lost", "epoch", tail.Epoch, "error", err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.rescuing--
	})
}

// rescue sends the messages that a tail has beyond the log to whoever owns the shard.
func (n *Node) rescue(tail *standby.Tail, logged uint64) error {
	batches, err := tail.After(logged)
	var entries []segment.Entry
	for _, batch := range batches {
		entries = append(entries, batch.Gained()...)
	}
	for rest := entries; len(rest) > 0 && err == nil; {
		count, bytes := 0, 0
		for ; count < len(rest) && bytes < rescueBytes; count++ {
			bytes += rest[count].Message.Size()
		}
		packed := new(standby.Packer).Pack(&standby.Shipment{Batches: []*state.Batch{{Messages: rest[:count]}}})
		if _, refusal := n.askOwner(n.life, request{Kind: rescueTail, Epoch: tail.Epoch, Question: packed}); refusal == nil {
			rest = rest[count:]
		} else {
			err = pause.For(n.life, answerPoll)
		}
	}
	if err == nil {
		n.log.Warn("this instance was passed over as the standby, and has sent its tail to the queue "+state.LostAndFound,
			"epoch", tail.Epoch, "messages", len(entries))
	}
	return err
}

// takeRescued is the owner's part in a rescue.
func (o *owner) takeRescued(ctx context.Context, r request) error {
	batches, err := (&standby.Shipment{Packed: r.Question}).Unpack()
	if err != nil {
		return err
	}
	outcome := make(chan error, 1)
	o.inbox.call(func() {
		if err := o.shard.Rescue(r.Epoch, batches[0].Messages, func() { outcome <- nil }); err != nil {
			outcome <- err
		}
	})
	select {
	case err = <-outcome:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// resign returns once this instance can stop without taking a tail with it. If the owner dies meanwhile, we take over first.
func (n *Node) resign(ctx context.Context) {
	for n.stopping.Err() == nil && ctx.Err() == nil {
		_, upstream := n.role()
		mayBeNamed := upstream != nil && upstream.about.Load().Confirm == ByStandby
		if mayBeNamed {
			_, err := n.askOwner(ctx, request{Kind: resignStandby, From: n.opts.Instance})
			mayBeNamed = err != nil
		}
		if !mayBeNamed && n.custody.isEmpty() {
			return
		}
		_ = pause.For(ctx, successorPoll)
	}
}

// acceptResignation is the owner's part in that.
func (o *owner) acceptResignation(ctx context.Context, instance string) error {
	done := make(chan struct{})
	o.inbox.call(func() { o.backing.resign(instance, done) })
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
