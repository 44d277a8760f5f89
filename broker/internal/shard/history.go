package shard

import (
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// histories keeps the recent messages that topics replay to retroactive subscribers.
type histories struct {
	*turn
	directory *directory
	holdings  *holdings
	memory    *memory
	pager     *pager
	retained  *retainedIndex
	retainer  *retainer

	trimmedAt time.Time
	restoring int // histories that a new owner is reading back
	restored  func()
}

// remember adds a message to a topic's history. All histories together get a
// quarter of the memory; past that, a topic's history slides but does not grow.
func (hi *histories) remember(d *destination, m *segment.Message, notBefore uint64) {
	if dispatch.AsksToBeRetained(m) {
		if hi.retain(d, dispatch.Retained(m), notBefore); len(m.Body) == 0 {
			return
		}
	}
	policy := d.holder.policy.Recovery
	if policy == (dispatch.Recovery{}) {
		return
	}
	fits := hi.makeRoom(int64(m.Size()))
	before := d.history.Size()
	if !fits {
		if before == 0 {
			return
		}
		if policy.Bytes == 0 || policy.Bytes > before {
			policy.Bytes = before
		}
	}
	d.history.AddRecent(m, policy, hi.now)
	d.remembered = max(d.remembered, notBefore)
	hi.memory.historyBytes += d.history.Size() - before
}

// retain keeps a topic's retained message in one of the two places for it, and clears the other.
func (hi *histories) retain(d *destination, m *segment.Message, notBefore uint64) {
	if d.name.Kind != segment.Topic || !hi.retained.takes(m) {
		hi.retained.set(d.name, 0)
		hi.retainer.retain(d, m, notBefore)
		return
	}
	if hi.retained.retain(d.name, m, notBefore); d.retaining != nil || d.holder.depth() > 0 {
		clearing := withoutBody(m)
		clearing.Persistent = true
		hi.retainer.retain(d, clearing, notBefore)
	}
}

// makeRoom reports whether so many bytes fit, if need be once quiet topics have forgotten what is too old.
func (hi *histories) makeRoom(bytes int64) bool {
	m, limit := hi.memory, hi.memory.limit()/4
	if m.historyBytes+bytes > limit && hi.now.Sub(hi.trimmedAt) >= time.Second {
		hi.trimmedAt = hi.now
		for _, d := range hi.directory.byName {
			m.historyBytes -= d.history.Size()
			d.history.Trim(d.holder.policy.Recovery, hi.now)
			m.historyBytes += d.history.Size()
		}
	}
	return m.historyBytes+bytes <= limit
}

// replay gives a new subscription what happened before it, and then calls done.
func (hi *histories) replay(c *consumer, done func()) {
	h, to := c.subscription, c.asReceiver()
	if !c.Retroactive {
		to.topics = slices.DeleteFunc(slices.Clone(to.topics), func(d segment.Destination) bool { return !hi.config.PolicyFor(d).AlwaysRetroactive })
	}
	topics := slices.DeleteFunc(slices.Clone(hi.directory.matching(c.parts)), func(d *destination) bool {
		return !d.holder.isTopic() || !c.Retroactive && !d.holder.policy.AlwaysRetroactive
	})
	finish := afterAll(3, done)
	hi.retainer.replay(to, topics, finish)
	hi.retained.replay(to, finish)
	for _, d := range topics {
		before := d.history.Size()
		recent := d.history.Replay(d.holder.policy.Recovery, hi.now)
		hi.memory.historyBytes += d.history.Size() - before
		for _, m := range withoutRetained(recent) {
			if h.wants(m, d.name) {
				hi.holdings.keep(forwarded(m, d.name), d.remembered, h)
			}
		}
	}
	finish()
}

// replayRetained gives a receiver the retained messages alone, and then calls done.
func (hi *histories) replayRetained(to receiver, done func()) {
	finish := afterAll(2, done)
	hi.retainer.replay(to, slices.DeleteFunc(hi.directory.matching(to.topics), func(d *destination) bool { return !d.holder.isTopic() }), finish)
	hi.retained.replay(to, finish)
}

// afterAll returns a function whose nth call calls done.
func afterAll(n int, done func()) func() {
	return func() {
		if n--; n == 0 {
			done()
		}
	}
}

// withoutRetained leaves out the latest message that asked to be retained, which has been replayed as that.
func withoutRetained(recent []*segment.Message) []*segment.Message {
	for i, m := range slices.Backward(recent) {
		if dispatch.AsksToBeRetained(m) {
			return slices.Delete(recent, i, i+1)
		}
	}
	return recent
}

// save puts a topic's history into its holder, to be paged out for the next owner.
func (hi *histories) save(h *holder) {
	if d := h.destination; d != nil {
		for _, m := range d.history.Replay(h.policy.Recovery, hi.now) {
			h.cursor.Add(cursors.Slot{Number: hi.holdings.newNumber(), Item: cursors.NewItem(m, hi.now)})
		}
	}
}

// restore undoes save. The retained message stays in the holder.
func (hi *histories) restore(d *destination) {
	h := d.holder
	if !h.isTopic() || h.paged == nil {
		return
	}
	hi.restoring++
	hi.pager.fetchAll(h, h.paged.Clone(), func(entries []segment.Entry, _ *link.Error) {
		var recent []*segment.Message
		for _, e := range entries {
			if !dispatch.IsRetained(e.Message) {
				recent = append(recent, e.Message)
				hi.retainer.end(h, e.Number)
			}
		}
		d.history.Restore(recent, hi.waitingSince)
		hi.memory.historyBytes += d.history.Size()
		if hi.restoring--; hi.restoring == 0 && hi.restored != nil {
			hi.restored()
		}
	})
}

// whenRestored calls then once every topic has its history back. Only the last then counts.
func (hi *histories) whenRestored(then func()) {
	if hi.restored = then; hi.restoring == 0 {
		then()
	}
}
