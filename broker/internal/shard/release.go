package shard

import (
	"cmp"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// release makes messages that a consumer gives back wait again in their old places.
func (st *settler) release(c *consumer, settlement link.Settlement) {
	for refs := settlement.Refs; len(refs) > 0; {
		var from *holder
		var slots []cursors.Slot
		for id := refs[0].Holder; len(refs) > 0 && refs[0].Holder == id; refs = refs[1:] {
			if h, slot, ok := c.land(refs[0], st.now); ok {
				from, slots = h, append(slots, slot)
			}
		}
		if from == nil {
			continue
		}
		slices.SortFunc(slots, func(a, b cursors.Slot) int { return cmp.Compare(a.Number, b.Number) })
		if settlement.Outcome == link.Failed {
			st.markSeen(from, slots, c.conn, "its consumer "+c.ID+" failed to process it")
		}
		if settlement.Amendment == "" {
			st.holdings.putBack(from, slots)
			continue
		}
		for _, slot := range slots {
			st.amend(from, slot, settlement.Amendment)
		}
	}
}

// amend replaces a message by one with more properties. What is stored never changes, so that one goes to the back.
func (st *settler) amend(h *holder, slot cursors.Slot, amendment segment.Properties) {
	st.pager.withBody(h, slot, func(m *segment.Message) {
		if !h.dropped {
			m = amended(m, amendment)
			st.holdings.countDeliveries(h, st.holdings.keep(m, 0, h), m, h.deliveries(slot.Number))
		}
		st.holdings.end(h, slot, m, fate{kind: state.Moved, reason: "its consumer gave it back with more properties"})
	})
}

// maxAmended keeps a consumer from growing a message without end. Past it, properties can only be replaced.
const maxAmended = 1 << 20

func amended(m *segment.Message, amendment segment.Properties) *segment.Message {
	if amendment == "" {
		return m
	}
	changed := *m
	for name, value := range amendment.All() {
		if _, has := changed.Properties.Get(name); has || len(changed.Properties) < maxAmended {
			changed.Properties = changed.Properties.With(name, value)
		}
	}
	return &changed
}
