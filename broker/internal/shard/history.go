package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// remember adds a message to a topic's history. All histories together get a
// quarter of the memory; past that, a topic's history slides but does not grow.
func (s *Shard) remember(d *destination, m *segment.Message) {
	policy := d.holder.policy.Recovery
	if policy == (dispatch.Recovery{}) && m.Properties == "" {
		return
	}
	fits := s.makeRoomInHistories(int64(m.Size()))
	before := d.history.Size()
	if !fits {
		if before == 0 {
			return
		}
		if policy != (dispatch.Recovery{}) && (policy.Bytes == 0 || policy.Bytes > before) {
			policy.Bytes = before
		}
	}
	d.history.Add(m, policy, s.now)
	s.memory.historyBytes += d.history.Size() - before
}

// makeRoomInHistories reports whether so many bytes fit, if need be once quiet topics have forgotten what is too old.
func (s *Shard) makeRoomInHistories(bytes int64) bool {
	m, limit := &s.memory, s.memoryLimit()/4
	if m.historyBytes+bytes > limit && s.now.Sub(s.cleanUp.trimmedAt) >= time.Second {
		s.cleanUp.trimmedAt = s.now
		for _, d := range s.destinations {
			m.historyBytes -= d.history.Size()
			d.history.Trim(d.holder.policy.Recovery, s.now)
			m.historyBytes += d.history.Size()
		}
	}
	return m.historyBytes+bytes <= limit
}

// replay gives a new subscription what happened before it.
func (s *Shard) replay(c *consumer) {
	h := c.subscription
	if h == nil || !h.fresh {
		return
	}
	h.fresh = false
	s.replayAdvisories(h, c.parts)
	for _, d := range s.matching(c.parts) {
		if !c.Retroactive && !d.holder.policy.AlwaysRetroactive {
			continue
		}
		before := d.history.Size()
		for _, m := range d.history.Replay(d.holder.policy.Recovery, s.now) {
			if h.wants(m, d.name) {
				s.keep(forwarded(m, d.name), 0, h)
			}
		}
		s.memory.historyBytes += d.history.Size() - before
	}
}

// saveHistory puts a topic's history into its holder, to be paged out for the next owner.
func (s *Shard) saveHistory(h *holder) {
	if d := h.destination; d != nil {
		for _, m := range d.history.Replay(h.policy.Recovery, s.now) {
			h.cursor.Add(cursors.Slot{Number: s.newNumber(), Item: cursors.NewItem(m, s.now)})
		}
	}
}

// restoreHistory undoes saveHistory.
func (s *Shard) restoreHistory(d *destination) {
	h := d.holder
	if d.name.Kind.IsQueue() || h.cursor.Len() == 0 {
		return
	}
	s.timers.stop(&h.expiry.timer)
	s.fetchAll(h, h.numbers(false)[0], func(entries []segment.Entry, _ *link.Error) {
		before := d.history.Size()
		var messages []*segment.Message
		for _, e := range entries {
			messages = append(messages, e.Message)
		}
		d.history.Restore(messages, s.waitingSince)
		s.memory.historyBytes += d.history.Size() - before
		s.purge(h)
	})
}
