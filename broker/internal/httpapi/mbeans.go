package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/segment"
)

// monitor shows the broker as ActiveMQ's MBeans do. It asks the shard each thing once for a whole HTTP request.
type monitor struct {
	*request
	err error // the first failure to ask, after which it asks no more

	knownTotals       *shard.Totals
	knownDestinations []shard.DestinationFigures
	examined          int
}

// maxExamined bounds the beans that the patterns of one HTTP request are matched against.
const maxExamined = 10 * shard.MaxDestinations

// bean is an MBean. An attribute that takes a question to the shard is a func() any.
type bean struct {
	name       objectName
	attributes func() map[string]any
}

// read returns those of the attributes that the bean has, or with none all.
func (b bean) read(names []string) map[string]any {
	values := b.attributes()
	maps.DeleteFunc(values, func(name string, _ any) bool { return len(names) > 0 && !slices.Contains(names, name) })
	for name, value := range values {
		if compute, lazy := value.(func() any); lazy {
			values[name] = compute()
		}
	}
	return values
}

var destinationTypes = map[segment.Kind]string{
	segment.Queue: "Queue", segment.Topic: "Topic", segment.TempQueue: "TempQueue", segment.TempTopic: "TempTopic",
}

// everything pages through a listing.
func everything[T any](r *request, q operate.Request) ([]T, error) {
	all := []T{}
	for q.Limit = 10 * maxPage; ; q.Offset += q.Limit {
		var page operate.Page[T]
		err := r.ask(q, &page)
		if all = append(all, page.Items...); err != nil || q.Offset+q.Limit >= page.Total {
			return all, err
		}
	}
}

func (m *monitor) destinations() []shard.DestinationFigures {
	if m.knownDestinations == nil && m.err == nil {
		m.knownDestinations, m.err = everything[shard.DestinationFigures](m.request, operate.Request{Op: operate.Destinations})
	}
	return m.knownDestinations
}

func (m *monitor) totals() shard.Totals {
	if m.knownTotals == nil {
		if m.knownTotals = new(shard.Totals); m.err == nil {
			m.err = m.ask(operate.Request{Op: operate.Totals}, m.knownTotals)
		}
	}
	return *m.knownTotals
}

// brokerName takes any name that was asked for, since a store has one broker.
func (m *monitor) brokerName(asked objectName) objectName {
	name := asked.keys["brokerName"]
	if name == "" || hasWildcard(name) {
		name = jmxSpelling.Replace(m.access.Config.BrokerName)
	}
	return objectName{domain: "org.apache.activemq", keys: map[string]string{"type": "Broker", "brokerName": name}}
}

func (m *monitor) matching(pattern objectName) []bean {
	broker := m.brokerName(pattern)
	all := []bean{m.brokerBean(broker), m.healthBean(broker)}
	if pattern.moreKeys || pattern.keys["destinationName"] != "" {
		if m.examined += len(m.destinations()); m.examined > maxExamined {
			m.err = failure(http.StatusRequestEntityTooLarge, "over the limit of %d MBeans that one request's patterns may examine", maxExamined)
			return nil
		}
		for _, f := range m.destinations() {
			all = append(all, m.destinationBean(broker, f))
		}
	}
	matches := pattern.matcher()
	return slices.DeleteFunc(all, func(b bean) bool { return !matches(b.name) })
}

func (m *monitor) named(name objectName) (bean, error) {
	broker := m.brokerName(name)
	for kind, word := range destinationTypes {
		if spelt := name.keys["destinationName"]; word == name.keys["destinationType"] && spelt != "" && name.keys["endpoint"] == "" {
			f, err := m.destination(segment.Destination{Kind: kind, Name: spelt})
			return m.destinationBean(broker, f), err
		}
	}
	for _, b := range []bean{m.brokerBean(broker), m.healthBean(broker)} {
		if b.name.String() == name.String() {
			return b, nil
		}
	}
	return bean{}, failure(http.StatusNotFound, "only the MBeans of the broker, its Health service and destinations can be read")
}

// destination finds one by its own name or by JMX's spelling of that. One that
// does not exist yet is empty, so that a scaler can start from nothing.
func (m *monitor) destination(d segment.Destination) (shard.DestinationFigures, error) {
	if isSingle(d) && m.err == nil {
		var f shard.DestinationFigures
		var exists bool
		if f, exists, m.err = m.figures(d); exists {
			return f, nil
		}
	}
	if strings.ContainsAny(d.Name, "_&>") {
		for _, f := range m.destinations() {
			if f.Destination.Kind == d.Kind && jmxSpelling.Replace(f.Destination.Name) == d.Name {
				return f, nil
			}
		}
	}
	if !m.access.Reads(d) {
		return shard.DestinationFigures{}, failure(http.StatusForbidden, "user %q lacks the read right on %s", m.access.User, d)
	}
	return shard.DestinationFigures{Destination: d}, nil
}

func nameOf(broker objectName, d segment.Destination) objectName {
	return broker.with("destinationType", destinationTypes[d.Kind], "destinationName", jmxSpelling.Replace(d.Name))
}

func (m *monitor) destinationBean(broker objectName, f shard.DestinationFigures) bean {
	return bean{nameOf(broker, f.Destination), func() map[string]any {
		policy := m.access.Config.PolicyFor(f.Destination)
		limit := func() int64 { return cmp.Or(policy.MemoryLimit, m.totals().MemoryLimit) }
		return map[string]any{
			"Name": f.Destination.Name, "QueueSize": f.Waiting + f.InFlight, "InFlightCount": f.InFlight,
			"ConsumerCount": f.Consumers, "ProducerCount": f.Producers,
			"EnqueueCount": f.Enqueued, "DequeueCount": f.Dequeued, "ExpiredCount": f.Expired,
			"DispatchCount":    f.Dequeued + f.Redelivered + uint64(f.InFlight),
			"StoreMessageSize": f.StoredBytes, "MemoryUsageByteCount": f.MemoryBytes,
			"MemoryLimit":         func() any { return limit() },
			"MemoryPercentUsage":  func() any { return operate.Percent(f.MemoryBytes, limit()) },
			"ProducerFlowControl": policy.ProducerFlowControl, "PrioritizedMessages": policy.Prioritized, "Paused": f.Paused,
		}
	}}
}

func (m *monitor) brokerBean(name objectName) bean {
	listed := func(kind segment.Kind) func() any {
		return func() any {
			names := []map[string]string{}
			for _, f := range m.destinations() {
				if f.Destination.Kind == kind {
					names = append(names, map[string]string{"objectName": nameOf(name, f.Destination).String()})
				}
			}
			return names
		}
	}
	return bean{name, func() map[string]any {
		t, settings, uptime := m.totals(), m.access.Config, time.Since(m.api.started)
		return map[string]any{
			"BrokerName": settings.BrokerName, "BrokerId": m.api.Hub.Instance(), "BrokerVersion": m.api.Version,
			"Uptime": uptime.Round(time.Second).String(), "UptimeMillis": uptime.Milliseconds(),
			"Slave": false, "Persistent": !settings.NonPersistent, "TransportConnectors": settings.URLs,

			"CurrentConnectionsCount": t.Connections, "TotalConsumerCount": t.Consumers, "TotalMessageCount": t.Waiting + t.InFlight,
			"TotalEnqueueCount": t.Enqueued, "TotalDequeueCount": t.Dequeued,
			"TotalProducerCount": func() any {
				producers := 0
				for _, f := range m.destinations() {
					producers += f.Producers
				}
				return producers
			},
			"MemoryLimit": t.MemoryLimit, "MemoryPercentUsage": operate.Percent(t.MemoryUsed, t.MemoryLimit),
			"StoreLimit": settings.Usage.StoreLimit, "StorePercentUsage": operate.Percent(t.StoredBytes, settings.Usage.StoreLimit),
			"TempLimit": settings.Usage.TempLimit, "TempPercentUsage": operate.Percent(t.PagedBytes, settings.Usage.TempLimit),

			"Queues": listed(segment.Queue), "Topics": listed(segment.Topic),
			"TemporaryQueues": listed(segment.TempQueue), "TemporaryTopics": listed(segment.TempTopic),
		}
	}}
}

func (m *monitor) healthBean(broker objectName) bean {
	return bean{broker.with("service", "Health"), func() map[string]any { return map[string]any{"CurrentStatus": m.health()} }}
}

// health has the words that probes look for.
func (m *monitor) health() string {
	trouble := textOf(m.api.Ready())
	if trouble == "" {
		trouble = m.totals().StoreTrouble
	}
	if trouble == "" {
		return "Good"
	}
	return "Getting Worried {" + trouble + "}"
}
