package shard

import (
	"strings"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// evictionOrder is what a subscriber's eviction strategy has noted of the
// messages that were in memory, so that it looks at each only once. Messages
// that have left are dropped as they come up.
type evictionOrder struct {
	policy *config.Policy
	noted  [state.Lanes]uint64 // the number to go on from
	count  int

	// ranks has the messages to evict before others, in order: by priority, or all that are superseded in the first.
	ranks  [state.Lanes][]uint64
	newest map[string]uint64
}

// takeVictims takes out the messages to evict: at least so many, the oldest first unless the strategy knows better.
func (h *holder) takeVictims(count int) (victims []cursors.Slot) {
	superseding := h.policy.Eviction == config.EvictSuperseded
	if superseding || h.policy.Eviction == config.EvictLowestPriority {
		order := h.noteForEviction(superseding)
		for i := range order.ranks {
			for rank := &order.ranks[i]; len(*rank) > 0 && (superseding || len(victims) < count); *rank = (*rank)[1:] {
				if slot, waits := h.cursor.Take((*rank)[0]); waits {
					victims = append(victims, slot)
				}
			}
		}
	}
	for lane := range uint8(h.cursor.Lanes()) {
		for slot, ok := h.cursor.Next(lane, 0); ok && len(victims) < count; slot, ok = h.cursor.Next(lane, slot.Number) {
			h.cursor.Take(slot.Number)
			victims = append(victims, slot)
		}
	}
	return victims
}

func (h *holder) noteForEviction(superseding bool) *evictionOrder {
	order := h.evictionOrder
	if order == nil || order.policy != h.policy || order.count > 2*h.cursor.Len()+64 {
		order = &evictionOrder{policy: h.policy, newest: map[string]uint64{}}
		h.evictionOrder = order
	}
	for lane := range uint8(h.cursor.Lanes()) {
		for slot, ok := h.cursor.NextHot(lane, order.noted[lane]); ok; slot, ok = h.cursor.NextHot(lane, order.noted[lane]) {
			m := slot.Item.Message
			order.noted[lane], order.count = slot.Number+1, order.count+1
			if !superseding {
				rank := &order.ranks[min(m.Priority, state.Lanes-1)]
				*rank = append(*rank, slot.Number)
			} else if value, ok := m.Properties.Get(h.policy.EvictionProperty); ok {
				key := strings.Clone(value.String())
				if other, known := order.newest[key]; known {
					order.ranks[0] = append(order.ranks[0], min(other, slot.Number))
				}
				order.newest[key] = max(order.newest[key], slot.Number)
			}
		}
	}
	return order
}
