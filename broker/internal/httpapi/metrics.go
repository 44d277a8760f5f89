package httpapi

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/segment"
)

// namedDestinations is how many destinations, the oldest, have series of their own.
const namedDestinations = 1000

const figuresTime = 5 * time.Second

// measure describes a number that is taken from figures of some type.
type measure[T any] struct {
	name, unit, description string
	counts                  bool // it only grows
	value                   func(T) float64
}

type (
	ofDestination = *shard.DestinationFigures
	ofShard       = *shard.Figures
	ofLimit       struct{ blocked, blocks float64 }
)

const messages = "{message}"

var (
	destinationMeasures = []measure[ofDestination]{
		{"destination.waiting", messages, "Messages that wait for a consumer.", false, func(f ofDestination) float64 { return float64(f.Waiting) }},
		{"destination.in_flight", messages, "Messages that consumers have and have not acknowledged.", false, func(f ofDestination) float64 { return float64(f.InFlight) }},
		{"destination.oldest_age", "s", "How long ago its first unacknowledged message came.", false, func(f ofDestination) float64 { return f.OldestAge }},
		{"destination.held", "s", "The longest that a consumer has been at one message.", false, func(f ofDestination) float64 { return f.Held }},
		{"destination.paused", "", "1 while an operator has paused it.", false, func(f ofDestination) float64 { return oneIf(f.Paused) }},
		{"destination.consumers", "{consumer}", "Consumers.", false, func(f ofDestination) float64 { return float64(f.Consumers) }},
		{"destination.memory", "By", "Memory of its messages.", false, func(f ofDestination) float64 { return float64(f.MemoryBytes) }},
		{"destination.stored", "By", "Its messages in the bucket.", false, func(f ofDestination) float64 { return float64(f.StoredBytes) }},
		{"destination.enqueued", messages, "Messages that it has taken in.", true, func(f ofDestination) float64 { return float64(f.Enqueued) }},
		{"destination.dequeued", messages, "Messages acknowledged.", true, func(f ofDestination) float64 { return float64(f.Dequeued) }},
		{"destination.redelivered", messages, "Messages that came back from a consumer.", true, func(f ofDestination) float64 { return float64(f.Redelivered) }},
		{"destination.expired", messages, "Messages whose time to live ran out.", true, func(f ofDestination) float64 { return float64(f.Expired) }},
		{"destination.evicted", messages, "Messages that a slow subscriber lost.", true, func(f ofDestination) float64 { return float64(f.Evicted) }},
		{"destination.dead_lettered", messages, "Messages that went to a dead letter queue.", true, func(f ofDestination) float64 { return float64(f.DeadLettered) }},
		{"destination.discarded", messages, "Messages dropped in place of a dead letter.", true, func(f ofDestination) float64 { return float64(f.Discarded) }},
	}
	shardMeasures = []measure[ofShard]{
		{"shard.epoch", "", "How often an owner has taken over.", false, func(f ofShard) float64 { return float64(f.Epoch) }},
		{"shard.destinations", "{destination}", "Queues and topics.", false, func(f ofShard) float64 { return float64(len(f.Destinations)) }},
		{"shard.memory.used", "By", "Memory of the messages.", false, func(f ofShard) float64 { return float64(f.MemoryUsed) }},
		{"shard.memory.limit", "By", "Memory that the messages may occupy.", false, func(f ofShard) float64 { return float64(f.MemoryLimit) }},
		{"shard.stored", "By", "Objects in the bucket.", false, func(f ofShard) float64 { return float64(f.StoredBytes) }},
		{"shard.paged", "By", "Non-persistent messages that are in the bucket to save memory.", false, func(f ofShard) float64 { return float64(f.PagedBytes) }},
		{"shard.scheduled", messages, "Messages that wait for their time.", false, func(f ofShard) float64 { return float64(f.Scheduled) }},
		{"shard.prepared", "{transaction}", "Prepared XA transactions.", false, func(f ofShard) float64 { return float64(f.Prepared) }},
		{"mqtt.clients", "{client}", "MQTT connections, on all instances.", false, func(f ofShard) float64 { return float64(f.MQTT.Clients) }},
		{"mqtt.sessions", "{session}", "MQTT sessions that outlive their connection.", false, func(f ofShard) float64 { return float64(f.MQTT.Sessions) }},
		{"mqtt.sessions.away", "{session}", "MQTT sessions without a connection.", false, func(f ofShard) float64 { return float64(f.MQTT.Away) }},
		{"mqtt.retained", messages, "Retained messages of MQTT clients.", false, func(f ofShard) float64 { return float64(f.MQTT.Retained) }},
		{"mqtt.wills", messages, "Wills published.", true, func(f ofShard) float64 { return float64(f.MQTT.Wills) }},
		{"shard.delivered", messages, "Deliveries to consumers.", true, func(f ofShard) float64 { return float64(f.Delivered) }},
		{"shard.unrouted", messages, "Messages that reached no target and were dropped.", true, func(f ofShard) float64 { return float64(f.Unrouted) }},
		{"shard.paged_in", messages, "Messages read back from the bucket.", true, func(f ofShard) float64 { return float64(f.PagedIn) }},
	}
	limitMeasures = []measure[ofLimit]{
		{"producers.blocked", "{producer}", "Producers that flow control holds back now.", false, func(l ofLimit) float64 { return l.blocked }},
		{"producers.blocks", "{block}", "Times that flow control has held a producer back.", true, func(l ofLimit) float64 { return l.blocks }},
	}
	hubMeasures = []measure[session.Figures]{
		{"instance.sessions", "{session}", "Clients that have logged in.", false, func(f session.Figures) float64 { return float64(f.Sessions) }},
		{"instance.consumers", "{consumer}", "Consumers of those clients.", false, func(f session.Figures) float64 { return float64(f.Consumers) }},
		{"instance.unconfirmed", "By", "Sends that the owner has not confirmed.", false, func(f session.Figures) float64 { return float64(f.UnconfirmedBytes) }},
		{"instance.transactions", "By", "Sends in open transactions.", false, func(f session.Figures) float64 { return float64(f.TransactionBytes) }},
	}
	roleMeasures = []measure[role]{
		{"instance.owner", "", "1 on the instance that owns the shard.", false, func(r role) float64 { return oneIf(r.owner) }},
		{"instance.ready", "", "1 if the instance can serve clients.", false, func(r role) float64 { return oneIf(r.ready) }},
	}
	limits = []shard.Limit{shard.DestinationMemory, shard.BrokerMemory, shard.StoreSpace, shard.TempSpace, shard.StoreFull, shard.StoreOutage, shard.StoreBacklog}
)

type role struct{ owner, ready bool }

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// registry collects the instruments of one callback.
type registry struct {
	meter       metric.Meter
	instruments []metric.Observable
	err         error
}

// register returns the function that observes all the measures of some figures.
func register[T any](r *registry, measures []measure[T]) func(metric.Observer, T, ...attribute.KeyValue) {
	instruments := make([]metric.Float64Observable, len(measures))
	for i, m := range measures {
		var err error
		if name, unit, description := "weirmq."+m.name, metric.WithUnit(m.unit), metric.WithDescription(m.description); m.counts {
			instruments[i], err = r.meter.Float64ObservableCounter(name, unit, description)
		} else {
			instruments[i], err = r.meter.Float64ObservableGauge(name, unit, description)
		}
		r.instruments, r.err = append(r.instruments, instruments[i]), errors.Join(r.err, err)
	}
	return func(o metric.Observer, figures T, labels ...attribute.KeyValue) {
		labelled := metric.WithAttributes(labels...)
		for i, m := range measures {
			o.ObserveFloat64(instruments[i], m.value(figures), labelled)
		}
	}
}

// measure registers the metrics. Only the owner reports the shard's, so a sum over the instances counts each message once.
func (a *API) measure() error {
	r := &registry{meter: a.Telemetry.Meter()}
	observeDestination, observeShard, observeLimit := register(r, destinationMeasures), register(r, shardMeasures), register(r, limitMeasures)
	observeHub, observeRole := register(r, hubMeasures), register(r, roleMeasures)
	observeStandby, observeHistory := a.measureStandby(r), a.measureHistory(r)
	observeSubscriptions := measureSubscriptions(r)
	if r.err != nil {
		return r.err
	}
	_, err := r.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, figuresTime)
		defer cancel()
		a.Node.Survey(ctx)
		figures, owner := a.Node.Figures(ctx)
		observeHub(o, a.Hub.Figures())
		observeStandby(ctx, o)
		observeHistory(o)
		if observeRole(o, role{owner, a.Ready() == nil}); !owner {
			return nil
		}
		observeShard(o, &figures)
		observeSubscriptions(o, figures.Subscriptions)
		for _, limit := range limits {
			l := ofLimit{blocks: float64(figures.Blocks[limit])}
			for i := range figures.Destinations {
				l.blocked += float64(figures.Destinations[i].Blocked[limit])
			}
			observeLimit(o, l, attribute.String("limit", string(limit)))
		}
		for name, f := range series(append(figures.Destinations, figures.Patterns...)) {
			observeDestination(o, f, attribute.String("kind", name.Kind.String()), attribute.String("destination", name.Name))
		}
		return nil
	}, r.instruments...)
	return err
}

// series bounds the label values: temporary destinations, and those beyond the limit, are summed under the name ">".
func series(all []shard.DestinationFigures) map[segment.Destination]ofDestination {
	named := map[segment.Destination]ofDestination{}
	lasting := 0
	for i := range all {
		f := &all[i]
		name := f.Destination
		if name.Kind.IsTemporary() || lasting >= namedDestinations {
			name.Name = ">"
		} else {
			lasting++
		}
		sum := named[name]
		if sum == nil {
			named[name] = f
			continue
		}
		sum.Waiting, sum.InFlight, sum.Consumers = sum.Waiting+f.Waiting, sum.InFlight+f.InFlight, sum.Consumers+f.Consumers
		sum.MemoryBytes, sum.StoredBytes, sum.OldestAge = sum.MemoryBytes+f.MemoryBytes, sum.StoredBytes+f.StoredBytes, max(sum.OldestAge, f.OldestAge)
		sum.Held, sum.Paused = max(sum.Held, f.Held), sum.Paused || f.Paused
		sum.Add(f.Counters)
	}
	return named
}
