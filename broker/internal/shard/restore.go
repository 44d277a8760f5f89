package shard

import (
	"log/slog"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/selector"
)

// restore builds the destinations and subscriptions of a recovered state, with every message cold.
func (s *Shard) restore(recovered *state.State) {
	s.gathering = &gathering{missing: map[string]bool{s.options.Instance: true}}
	s.timers.set(&s.gathering.deadline, s.now.Add(gatherPatience), s.endGathering)
	for _, p := range inOrder(recovered.Instances) {
		s.absent = append(s.absent, p)
		if p.Present && p.Instance != s.options.Replaced {
			s.gathering.missing[p.Instance] = true
		}
	}
	s.producers.stored = recovered.Producers

	holders := inOrder(recovered.Holders)
	for _, stored := range holders {
		h := s.restoreHolder(stored)
		switch h.Kind {
		case state.Destination:
			s.restoreHistory(s.addDestination(h))
		case state.Durable:
			s.durables[durableKey{h.ClientID, h.Name}] = h
			s.listen(h)
			if h.OfflineSince == 0 {
				h.OfflineSince = s.now.UnixMilli()
			}
		case state.Subscriber:
			s.orphans[h.Owner] = h
			s.listen(h)
		case state.Schedule:
			s.schedule.restore(h, stored.Jobs)
		}
	}
	for _, stored := range holders {
		if stored.Kind == state.Branch {
			s.restoreBranch(s.holders[stored.Holder])
		}
	}
}

func (s *Shard) restoreHolder(stored *state.Holder) *holder {
	h := s.addHolder(stored.Declare)
	h.declared, h.counts = true, stored.Counts
	h.horizon = horizon{doubt: stored.Dispatched, committed: stored.Dispatched, promised: stored.Dispatched}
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
		h.oldest = s.now.UnixMilli()
		s.watchExpiry(h, s.now.Add(firstExpiryScan).UnixMilli())
	}
	h.selector = s.mustCompile(h.Selector)
	for _, text := range h.Selectors {
		h.remembered = append(h.remembered, s.mustCompile(text))
	}
	return h
}

// mustCompile compiles a selector that has compiled before. Should it fail, keeping every message loses none.
func (s *Shard) mustCompile(text string) *selector.Selector {
	compiled, err := selector.Compile(text)
	if err != nil {
		s.notice(slog.LevelError, "a stored selector no longer compiles, so it lets everything through", "selector", text, "error", err)
	}
	return compiled
}
