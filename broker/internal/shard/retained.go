package shard

import (
	"log/slog"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// retainer keeps a topic's retained message in the topic's own holder, as storage format 1 allows,
// so it is stored, paged and handed over like any other. One without a body clears it.
type retainer struct {
	*turn
	holdings *holdings
	ledger   *ledger.Ledger
	pager    *pager
}

// retain makes a message the topic's retained one. The one before it ends once that is confirmed.
func (rn *retainer) retain(d *destination, m *segment.Message, notBefore uint64) {
	rn.holdings.keep(m, notBefore, d.holder)
	d.retaining = m
	if m.Persistent {
		notBefore = rn.ledger.Ticket()
	}
	rn.ledger.WhenConfirmed(max(notBefore, d.holder.arriving), func() {
		if d.retaining == m {
			d.retaining = nil
		}
		rn.tidy(d.holder)
	})
}

// tidy ends all that a topic's holder has but its retained message, and returns that.
func (rn *retainer) tidy(h *holder) (cursors.Slot, bool) {
	for {
		slot, ok := h.cursor.Next(0, 0)
		if !ok || h.cursor.Len() == 1 && (slot.Item == nil || rn.isLive(slot.Item.Message)) {
			return slot, ok
		}
		rn.end(h, slot.Number)
	}
}

func (rn *retainer) isLive(m *segment.Message) bool {
	return len(m.Body) > 0 && !m.Expired(rn.now.UnixMilli())
}

func (rn *retainer) end(h *holder, number uint64) {
	slot, _ := h.cursor.Take(number)
	rn.holdings.forget(h, slot)
}

// replay gives a receiver the retained messages of topics, and then
// calls done. Those that are only in the store come in a later turn.
func (rn *retainer) replay(to receiver, topics []*destination, done func()) {
	cold, topicOf := roaring64.New(), map[uint64]*destination{}
	for _, d := range topics {
		switch slot, ok := rn.tidy(d.holder); {
		case d.retaining != nil:
			rn.give(to, d, d.retaining, d.holder.arriving)
		case ok && slot.Item != nil:
			rn.give(to, d, slot.Item.Message, 0)
		case ok:
			cold.Add(slot.Number)
			topicOf[slot.Number] = d
		}
	}
	rn.replayCold(to, cold, topicOf, done)
}

func (rn *retainer) replayCold(to receiver, cold *roaring64.Bitmap, topicOf map[uint64]*destination, done func()) {
	if cold.IsEmpty() {
		done()
		return
	}
	rn.pager.read(state.Read{Numbers: cold.Clone(), MaxBytes: fetchBytes}, func(page state.Page) {
		if page.Err != nil {
			rn.notice(slog.LevelError, "a retained message cannot be read from the store; see weirmq inspect", "error", page.Err)
			page.Through = cold.Minimum()
		}
		for _, e := range page.Entries {
			// If it has been replaced meanwhile, the subscription has had its successor.
			d := topicOf[e.Number]
			if _, current := d.holder.cursor.Get(e.Number); current && d.retaining == nil {
				rn.give(to, d, e.Message, 0)
			}
		}
		cold.RemoveRange(0, page.Through+1)
		rn.ledger.WhenConfirmed(rn.ledger.Latest(), func() { rn.replayCold(to, cold, topicOf, done) })
	})
}

func (rn *retainer) give(to receiver, d *destination, m *segment.Message, notBefore uint64) {
	if rn.isLive(m) {
		to.give(rn.holdings, d.name, m, notBefore)
	}
}

// receiver is whoever is to get the retained messages of some topics.
type receiver struct {
	topics    []segment.Destination
	holderFor func(topic segment.Destination) *holder // nil if there is none
}

func (c *consumer) asReceiver() receiver {
	h := c.subscription
	return receiver{c.parts, func(segment.Destination) *holder { return h }}
}

// give reports whether the receiver is still there.
func (r receiver) give(hs *holdings, topic segment.Destination, m *segment.Message, notBefore uint64) bool {
	h := r.holderFor(topic)
	if h == nil || h.dropped {
		return false
	}
	if h.wants(m, topic) {
		hs.keep(forwarded(m, topic), notBefore, h)
	}
	return true
}
