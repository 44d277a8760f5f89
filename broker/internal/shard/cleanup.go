package shard

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// cleanUp holds the timers that remove what nobody uses.
type cleanUp struct {
	destinations, durables, orphans timer
	crowdedAt, trimmedAt            time.Time
}

func (s *Shard) planCleanUp() {
	s.every(&s.cleanUp.destinations, s.config.PurgePeriod, s.removeInactiveDestinations)
	var period time.Duration
	if s.config.OfflineDurableTimeout > 0 {
		period = cmp.Or(s.config.OfflineDurablePeriod, s.config.OfflineDurableTimeout)
	}
	s.every(&s.cleanUp.durables, period, s.removeOfflineDurables)
}

func (s *Shard) every(t *timer, period time.Duration, run func()) {
	s.timers.stop(t)
	if period > 0 {
		s.timers.set(t, s.now.Add(period), func() {
			if s.gathering == nil {
				run()
			}
			s.every(t, period, run)
		})
	}
}

func (s *Shard) isIdle(d *destination) bool {
	return d.holder.depth() == 0 && d.holder.arrivingBytes == 0 && d.producers == 0 && !d.name.Kind.IsTemporary() &&
		!d.hasOwnConsumers() && !slices.ContainsFunc(d.subscribers.Members(), func(h *holder) bool { return !h.wide })
}

func (s *Shard) removeInactiveDestinations() {
	for _, h := range inOrder(s.holders) {
		d := h.destination
		if d == nil || !h.policy.CollectInactive {
			continue
		}
		if !s.isIdle(d) {
			d.lastUsed = s.now
		} else if s.now.Sub(d.lastUsed) >= h.policy.InactiveTimeout {
			s.notice(slog.LevelInfo, "removed an inactive destination", "destination", d.name)
			s.removeDestination(d)
		}
	}
}

func (s *Shard) removeOfflineDurables() {
	for _, h := range inOrder(s.holders) {
		if h.Kind == state.Durable && h.OfflineSince > 0 && s.now.Sub(time.UnixMilli(h.OfflineSince)) >= s.config.OfflineDurableTimeout {
			s.notice(slog.LevelInfo, "removed an offline durable subscription", "client", h.ClientID, "name", h.Name, "messages", h.depth())
			s.dropSubscription(h)
		}
	}
}

// makeRoomForDestination enforces the limit, after removing the topics that have nothing to lose.
func (s *Shard) makeRoomForDestination() *link.Error {
	if len(s.destinations) >= MaxDestinations && s.now.Sub(s.cleanUp.crowdedAt) >= time.Second {
		s.cleanUp.crowdedAt = s.now
		for _, h := range inOrder(s.holders) {
			if d := h.destination; d != nil && d.name.Kind == segment.Topic && d.lastUsed.Before(s.now) && d.history.Size() == 0 && s.isIdle(d) {
				s.removeDestination(d)
			}
		}
	}
	if len(s.destinations) >= MaxDestinations {
		return link.Errorf(link.OverLimit, "over the limit of %d destinations", MaxDestinations)
	}
	return nil
}

// dropOrphansLater gives the owners of temporary destinations and subscribers' messages time to come back for them.
func (s *Shard) dropOrphansLater() {
	s.timers.set(&s.cleanUp.orphans, s.now.Add(link.Grace), func() {
		for _, h := range inOrder(s.holders) {
			if s.orphans[h.Owner] == h {
				delete(s.orphans, h.Owner)
				s.dropSubscription(h)
			} else if d := h.destination; d != nil && d.name.Kind.IsTemporary() && d.owner == nil {
				s.removeDestination(d)
			}
		}
	})
}
