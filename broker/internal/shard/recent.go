package shard

import (
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

// recents keeps the latest messages that topics replay to retroactive subscribers.
type recents struct {
	*turn
	directory *directory
	holdings  *holdings
	memory    *memory
	pager     *pager
	retained  *retainedIndex
	retainer  *retainer

	trimmedAt time.Time
	restoring int // topics whose recent messages a new owner is reading back
	restored  func()
}

// remember adds a message to a topic's recent ones. All topics together get a quarter
// of the memory for those; past that, a topic gives up an old one for each new one.
func (rc *recents) remember(d *destination, m *segment.Message, notBefore uint64) {
	if retain.IsRequested(m) {
		if rc.retain(d, retain.Marked(m), notBefore); len(m.Body) == 0 {
			return
		}
	}
	policy := d.holder.policy.Recovery
	if policy == (dispatch.Recovery{}) {
		return
	}
	fits := rc.makeRoom(int64(m.Size()))
	before := d.recent.Size()
	if !fits {
		if before == 0 {
			return
		}
		if policy.Bytes == 0 || policy.Bytes > before {
			policy.Bytes = before
		}
	}
	d.recent.AddRecent(m, policy, rc.now)
	d.remembered = max(d.remembered, notBefore)
	rc.memory.recentBytes += d.recent.Size() - before
}

// retain keeps a topic's retained message in one of the two places for it, and clears the other.
func (rc *recents) retain(d *destination, m *segment.Message, notBefore uint64) {
	if d.name.Kind != segment.Topic || !rc.retained.takes(m) {
		rc.retained.set(d.name, 0)
		rc.retainer.retain(d, m, notBefore)
		return
	}
	if rc.retained.retain(d.name, m, notBefore); d.retaining != nil || d.holder.depth() > 0 {
		clearing := withoutBody(m)
		clearing.Persistent = true
		rc.retainer.retain(d, clearing, notBefore)
	}
}

// makeRoom reports whether so many bytes fit, if need be once quiet topics have forgotten what is too old.
func (rc *recents) makeRoom(bytes int64) bool {
	m, limit := rc.memory, rc.memory.limit()/4
	if m.recentBytes+bytes > limit && rc.now.Sub(rc.trimmedAt) >= time.Second {
		rc.trimmedAt = rc.now
		for _, d := range rc.directory.byName {
			m.recentBytes -= d.recent.Size()
			d.recent.Trim(d.holder.policy.Recovery, rc.now)
			m.recentBytes += d.recent.Size()
		}
	}
	return m.recentBytes+bytes <= limit
}

// replay gives a new subscription what happened before it, and then calls done.
func (rc *recents) replay(c *consumer, done func()) {
	h, to := c.subscription, c.asReceiver()
	if !c.Retroactive {
		to.topics = slices.DeleteFunc(slices.Clone(to.topics), func(d segment.Destination) bool { return !rc.config.PolicyFor(d).AlwaysRetroactive })
	}
	topics := slices.DeleteFunc(slices.Clone(rc.directory.matching(c.parts)), func(d *destination) bool {
		return !d.holder.isTopic() || !c.Retroactive && !d.holder.policy.AlwaysRetroactive
	})
	finish := afterAll(3, done)
	rc.retainer.replay(to, topics, finish)
	rc.retained.replay(to, finish)
	for _, d := range topics {
		before := d.recent.Size()
		recent := d.recent.Replay(d.holder.policy.Recovery, rc.now)
		rc.memory.recentBytes += d.recent.Size() - before
		for _, m := range withoutRetained(recent) {
			if h.wants(m, d.name) {
				rc.holdings.keep(forwarded(m, d.name), d.remembered, h)
			}
		}
	}
	finish()
}

// replayRetained gives a receiver the retained messages alone, and then calls done.
func (rc *recents) replayRetained(to receiver, done func()) {
	finish := afterAll(2, done)
	rc.retainer.replay(to, slices.DeleteFunc(rc.directory.matching(to.topics), func(d *destination) bool { return !d.holder.isTopic() }), finish)
	rc.retained.replay(to, finish)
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
		if retain.IsRequested(m) {
			return slices.Delete(recent, i, i+1)
		}
	}
	return recent
}

// save puts a topic's recent messages into its holder, to be paged out for the next owner.
func (rc *recents) save(h *holder) {
	if d := h.destination; d != nil {
		for _, m := range d.recent.Replay(h.policy.Recovery, rc.now) {
			h.cursor.Add(cursors.Slot{Number: rc.holdings.newNumber(), Item: cursors.NewItem(m, rc.now)})
		}
	}
}

// restore undoes save. The retained message stays in the holder.
func (rc *recents) restore(d *destination) {
	h := d.holder
	if !h.isTopic() || h.paged == nil {
		return
	}
	rc.restoring++
	rc.pager.fetchAll(h, h.paged.Clone(), func(entries []segment.Entry, _ *link.Error) {
		var recent []*segment.Message
		for _, e := range entries {
			if !retain.IsMarked(e.Message) {
				recent = append(recent, e.Message)
				rc.retainer.end(h, e.Number)
			}
		}
		d.recent.Restore(recent, rc.waitingSince)
		rc.memory.recentBytes += d.recent.Size()
		if rc.restoring--; rc.restoring == 0 && rc.restored != nil {
			rc.restored()
		}
	})
}

// whenRestored calls then once every topic has its recent messages back. Only the last then counts.
func (rc *recents) whenRestored(then func()) {
	if rc.restored = then; rc.restoring == 0 {
		then()
	}
}
