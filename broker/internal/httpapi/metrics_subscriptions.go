package httpapi

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weirmq/weirmq/broker/internal/operate"
)

// namedSubscriptions is how many durable subscriptions, the oldest, have series of their own.
const namedSubscriptions = 1000

// ofSubscription is one durable subscription, or the sum of those beyond the limit.
type ofSubscription struct {
	clientID, name, destination       string
	waiting, inFlight, active, stored float64
	oldestAge, held, offline          float64
	drops                             operate.Drops
}

var (
	subscriptionMeasures = []measure[*ofSubscription]{
		{"subscription.waiting", messages, "Messages that wait for a durable subscriber.", false, func(s *ofSubscription) float64 { return s.waiting }},
		{"subscription.in_flight", messages, "Messages that it has and has not acknowledged.", false, func(s *ofSubscription) float64 { return s.inFlight }},
		{"subscription.active", "", "1 while it has a consumer.", false, func(s *ofSubscription) float64 { return s.active }},
		{"subscription.offline", "s", "How long it has had no consumer.", false, func(s *ofSubscription) float64 { return s.offline }},
		{"subscription.oldest_age", "s", "How long ago its first unacknowledged message came.", false, func(s *ofSubscription) float64 { return s.oldestAge }},
		{"subscription.held", "s", "How long its consumer has been at one message.", false, func(s *ofSubscription) float64 { return s.held }},
		{"subscription.stored", "By", "Its messages in the bucket.", false, func(s *ofSubscription) float64 { return s.stored }},
	}
	dropMeasures = []measure[uint64]{
		{"subscription.dropped", messages, "Messages that a durable subscription has lost unconsumed.", true, func(n uint64) float64 { return float64(n) }},
	}
)

func measureSubscriptions(r *registry) func(metric.Observer, []operate.Subscription) {
	observe, observeDrops := register(r, subscriptionMeasures), register(r, dropMeasures)
	return func(o metric.Observer, all []operate.Subscription) {
		for _, s := range subscriptionSeries(all, time.Now()) {
			labels := []attribute.KeyValue{attribute.String("client_id", s.clientID), attribute.String("subscription", s.name), attribute.String("destination", s.destination)}
			observe(o, s, labels...)
			for reason, count := range map[string]uint64{"expired": s.drops.Expired, "rejected": s.drops.Rejected, "deleted": s.drops.Deleted} {
				observeDrops(o, count, append(labels, attribute.String("reason", reason))...)
			}
		}
	}
}

// subscriptionSeries bounds the label values: the subscriptions beyond the limit are summed under the name ">".
func subscriptionSeries(all []operate.Subscription, now time.Time) []*ofSubscription {
	var named []*ofSubscription
	for i, s := range all {
		if i < namedSubscriptions {
			named = append(named, &ofSubscription{clientID: s.ClientID, name: s.Name, destination: s.Destination.Name})
		} else if i == namedSubscriptions {
			named = append(named, &ofSubscription{clientID: ">", name: ">", destination: ">"})
		}
		sum := named[len(named)-1]
		sum.waiting, sum.inFlight = sum.waiting+float64(s.Waiting), sum.inFlight+float64(s.InFlight)
		sum.active, sum.stored = sum.active+oneIf(s.Active), sum.stored+float64(s.StoredBytes)
		sum.oldestAge, sum.held = max(sum.oldestAge, s.OldestAge), max(sum.held, s.Held)
		if !s.OfflineSince.IsZero() {
			sum.offline = max(sum.offline, now.Sub(s.OfflineSince).Seconds())
		}
		sum.drops.Expired += s.Dropped.Expired
		sum.drops.Rejected += s.Dropped.Rejected
		sum.drops.Deleted += s.Dropped.Deleted
	}
	return named
}
