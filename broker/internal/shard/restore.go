package shard

import (
	"log/slog"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/selector"
)

// restorer builds the destinations and subscriptions of a recovered state, with every message cold.
type restorer struct {
	*turn
	branches      *branches
	destinations  *destinations
	devices       *devices
	directory     *directory
	recents       *recents
	holdings      *holdings
	retained      *retainedIndex
	schedule      *schedule
	subscriptions *subscriptions
}

func (rs *restorer) restore(recovered *state.State) {
	holders := inOrder(recovered.Holders)
	for _, stored := range holders {
		h := rs.holdings.restore(stored)
		switch h.Kind {
		case state.Destination:
			rs.recents.restore(rs.destinations.add(h))
		case state.Durable:
			rs.directory.durables[durableKey{h.ClientID, h.Name}] = h
			rs.subscriptions.listen(h)
			if h.OfflineSince == 0 {
				h.OfflineSince = rs.now.UnixMilli()
			}
		case state.Subscriber:
			rs.subscriptions.orphans[h.Owner] = h
			rs.subscriptions.listen(h)
		case state.Schedule:
			rs.schedule.restore(h, stored.Jobs)
		case state.Retained:
			rs.retained.restore(h, recovered.Retained)
		}
	}
	rs.devices.restore(recovered)
	for _, stored := range holders {
		if stored.Kind == state.Branch {
			rs.branches.restore(rs.holdings.byID[stored.Holder])
		}
	}
}

func (hs *holdings) restore(stored *state.Holder) *holder {
	h := hs.add(stored.Declare)
	h.counts = stored.Counts
	h.marking = marking{inherited: stored.Dispatched, logged: stored.Dispatched, confirmed: stored.Dispatched, halfway: stored.Dispatched}
	for lane := range uint8(state.Lanes) {
		if kept := stored.Kept[lane]; kept != nil {
			h.cursor.AddCold(lane, kept)
		}
		if paged := stored.Paged[lane]; paged != nil {
			h.cursor.AddCold(lane, paged)
			if h.paged == nil {
				h.paged = roaring64.New()
			}
			h.paged.Or(paged)
		}
	}
	if h.cursor.Len() > 0 {
		h.oldest = hs.now.UnixMilli()
		hs.agenda.watchExpiry(h, hs.now.Add(firstExpiryScan).UnixMilli())
	}
	h.selector = hs.mustCompile(h.Selector)
	for _, text := range h.Selectors {
		h.remembered = append(h.remembered, hs.mustCompile(text))
	}
	return h
}

// mustCompile compiles a selector that has compiled before. Should it fail, keeping every message loses none.
func (t *turn) mustCompile(text string) *selector.Selector {
	compiled, err := selector.Compile(text)
	if err != nil {
		t.notice(slog.LevelError, "a stored selector no longer compiles, so it lets everything through", "selector", text, "error", err)
	}
	return compiled
}
