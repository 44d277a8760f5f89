package shard

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// cleanUp removes what nobody uses.
type cleanUp struct {
	*turn
	destinations  *destinations
	devices       *devices
	holdings      *holdings
	subscriptions *subscriptions

	inactiveTimer, offlineTimer, orphanTimer timer
}

func (cu *cleanUp) plan() {
	cu.every(&cu.inactiveTimer, cu.config.PurgePeriod, cu.removeInactiveDestinations)
	var period time.Duration
	if cu.config.OfflineDurableTimeout > 0 {
		period = cmp.Or(cu.config.OfflineDurablePeriod, cu.config.OfflineDurableTimeout)
	}
	cu.every(&cu.offlineTimer, period, cu.removeOfflineDurables)
}

func (cu *cleanUp) removeInactiveDestinations() {
	for _, h := range inOrder(cu.holdings.byID) {
		d := h.destination
		if d == nil || !h.policy.CollectInactive {
			continue
		}
		if !d.isIdle() {
			d.lastUsed = cu.now
		} else if cu.now.Sub(d.lastUsed) >= h.policy.InactiveTimeout {
			cu.notice(slog.LevelInfo, "removed an inactive destination", "destination", d.name)
			cu.destinations.remove(d)
		}
	}
}

func (cu *cleanUp) removeOfflineDurables() {
	for _, h := range inOrder(cu.holdings.byID) {
		if h.Kind == state.Durable && h.OfflineSince > 0 && cu.now.Sub(time.UnixMilli(h.OfflineSince)) >= cu.config.OfflineDurableTimeout {
			cu.notice(slog.LevelInfo, "removed an offline durable subscription", "client", h.ClientID, "name", h.Name, "messages", h.depth())
			cu.subscriptions.drop(h)
		}
	}
}

// dropOrphansLater gives the owners of temporary destinations, MQTT sessions and subscribers' messages time to come back for them.
func (cu *cleanUp) dropOrphansLater() {
	cu.timers.set(&cu.orphanTimer, cu.now.Add(link.Grace), func() {
		cu.devices.giveUpAbsent()
		for _, h := range inOrder(cu.holdings.byID) {
			if cu.subscriptions.orphans[h.Owner] == h {
				delete(cu.subscriptions.orphans, h.Owner)
				cu.subscriptions.drop(h)
			} else if d := h.destination; d != nil && d.name.Kind.IsTemporary() && d.owner == nil {
				cu.destinations.remove(d)
			} else if h.Kind == state.Durable && h.OfflineSince != h.loggedOffline {
				cu.subscriptions.logPresence(h) // its client went with the last owner
			}
		}
	})
}
