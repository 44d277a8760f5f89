package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// histories keeps what topics replay to retroactive subscribers.
type histories struct {
	*turn
	directory *directory
	holdings  *holdings
	memory    *memory
	pager     *pager

	trimmedAt time.Time
}

// remember adds a message to a topic's history. All histories together get a
// quarter of the memory; past that, a topic's history slides but does not grow.
func (hi *histories) remember(d *destination, m *segment.Message) {
	policy := d.holder.policy.Recovery
	if policy == (dispatch.Recovery{}) && m.Properties == "" {
		return
	}
	fits := hi.makeRoom(int64(m.Size()))
	before := d.history.Size()
	if !fits {
		if before == 0 {
			return
		}
		if policy != (dispatch.Recovery{}) && (policy.Bytes == 0 || policy.Bytes > before) {
			policy.Bytes = before
		}
	}
	d.history.Add(m, policy, hi.now)
	hi.memory.historyBytes += d.history.Size() - before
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

// replay gives a new subscription what happened before it.
func (hi *histories) replay(c *consumer) {
	h := c.subscription
	for _, d := range hi.directory.matching(c.parts) {
		if !c.Retroactive && !d.holder.policy.AlwaysRetroactive {
			continue
		}
		before := d.history.Size()
		for _, m := range d.history.Replay(d.holder.policy.Recovery, hi.now) {
			if h.wants(m, d.name) {
				hi.holdings.keep(forwarded(m, d.name), 0, h)
			}
		}
		hi.memory.historyBytes += d.history.Size() - before
	}
}

// save puts a topic's history into its holder, to be paged out for the next owner.
func (hi *histories) save(h *holder) {
	if d := h.destination; d != nil {
		for _, m := range d.history.Replay(h.policy.Recovery, hi.now) {
			h.cursor.Add(cursors.Slot{Number: hi.holdings.newNumber(), Item: cursors.NewItem(m, hi.now)})
		}
	}
}

// restore undoes save.
func (hi *histories) restore(d *destination) {
	h := d.holder
	if d.name.Kind.IsQueue() || h.cursor.Len() == 0 {
		return
	}
	h.expiry.timer.stop()
	hi.pager.fetchAll(h, h.numbers(false)[0], func(entries []segment.Entry, _ *link.Error) {
		before := d.history.Size()
		var messages []*segment.Message
		for _, e := range entries {
			messages = append(messages, e.Message)
		}
		d.history.Restore(messages, hi.waitingSince)
		hi.memory.historyBytes += d.history.Size() - before
		hi.holdings.purge(h)
	})
}
