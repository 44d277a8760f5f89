package shard

import (
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// The names of the statisticsBrokerPlugin.
const (
	aboutDestinations  = "ActiveMQ.Statistics.Destination"
	aboutBroker        = "ActiveMQ.Statistics.Broker"
	aboutSubscriptions = "ActiveMQ.Statistics.Subscription"

	endWithEmpty       = aboutDestinations + ".List.End.With.Null"
	withFirstTimestamp = aboutDestinations + ".Include.First.Message.Timestamp"
)

// statistics answers the messages that ask for figures, with a map message for each thing.
type statistics struct {
	*turn
	agenda    *agenda
	directory *directory
	gauges    *gauges
	listings  *listings
	roster    *roster
	router    *router
}

// inquiry is such a message, with what its sender may see.
type inquiry struct {
	*segment.Message
	operate.Access
}

func (t *turn) isInquiry(m *segment.Message) bool {
	name := m.Destination.Name
	return t.config.Statistics && !m.ReplyTo.IsZero() &&
		(strings.HasPrefix(name, aboutDestinations) || strings.HasPrefix(name, aboutBroker) || strings.HasPrefix(name, aboutSubscriptions))
}

func (it *intake) planInquiry(conn *connection, m *segment.Message) *link.Error {
	if err := it.authorize(conn, auth.Write, m.Destination); err != nil {
		return err
	}
	if err := it.destinations.openForSending(conn, m.ReplyTo); err != nil {
		return err
	}
	it.router.planInstead(m, func() { it.agenda.inquiries = append(it.agenda.inquiries, inquiry{m, it.accessOf(conn)}) })
	return nil
}

func (ss *statistics) answerAll() {
	inquiries := ss.agenda.inquiries
	ss.agenda.inquiries = nil
	for _, q := range inquiries {
		switch name := q.Destination.Name; {
		case strings.HasPrefix(name, aboutDestinations):
			ss.describeDestinations(q)
		case strings.HasPrefix(name, aboutBroker):
			ss.describeBroker(q)
		default:
			ss.describeSubscriptions(q)
		}
	}
}

func (ss *statistics) describeDestinations(q inquiry) {
	asked := strings.TrimPrefix(strings.TrimPrefix(q.Destination.Name, aboutDestinations), ".")
	pattern := segment.Destination{Kind: q.Destination.Kind, Name: strings.TrimSuffix(strings.ReplaceAll(asked, endWithEmpty, ""), ".")}
	_, wantsFirst := q.Properties.Get(withFirstTimestamp)
	for _, d := range ss.directory.matching(pattern.Parts()) {
		if !q.Reads(d.name) {
			continue
		}
		f := ss.gauges.destinationFigures(d)
		limit := d.holder.policy.MemoryLimit
		if limit == 0 {
			limit = ss.gauges.memory.limit()
		}
		entries := append(traffic(f.Waiting, f.InFlight, f.Consumers, f.Producers, f.Counters), usage("memory", f.MemoryBytes, limit)...)
		if wantsFirst && f.Waiting > 0 {
			entries = append(entries, longProperty("firstMessageTimestamp", ss.now.UnixMilli()-int64(f.OldestAge*1000)))
		}
		if !ss.reply(q, append(entries, textProperty("destinationName", d.name.String()))) {
			return
		}
	}
	if _, wantsEnd := q.Properties.Get(endWithEmpty); wantsEnd || strings.Contains(asked, endWithEmpty) {
		ss.reply(q, nil)
	}
}

func (ss *statistics) describeBroker(q inquiry) {
	t, producers := ss.listings.totals(&operation{Access: q.Access}), 0
	for _, conn := range ss.roster.connections {
		producers += len(conn.producers)
	}
	entries := traffic(t.Waiting, t.InFlight, t.Consumers, producers, t.Counters)
	entries = append(entries, usage("memory", t.MemoryUsed, t.MemoryLimit)...)
	entries = append(entries, usage("store", t.StoredBytes, ss.config.Usage.StoreLimit)...)
	entries = append(entries, usage("temp", t.PagedBytes, ss.config.Usage.TempLimit)...)
	urls := ss.config.URLs
	ss.reply(q, append(entries, textProperty("openwire", urls["tcp"]), textProperty("ssl", urls["ssl"]), textProperty("stomp", urls["stomp"]),
		textProperty("stomp+ssl", urls["stomp+ssl"]), textProperty("vm", ""), textProperty("dataDirectory", "")))
}

func (ss *statistics) describeSubscriptions(q inquiry) {
	all := &operation{Access: q.Access, Request: operate.Request{Limit: maxDescribed}}
	for _, c := range ss.listings.consumers(all).Items {
		if !ss.reply(q, []property{
			textProperty("destinationName", c.Destination.Name), textProperty("clientId", c.ClientID), textProperty("selector", c.Selector),
			textProperty("connectionId", segment.MessageID{Producer: c.ID}.ConnectionID()),
			longProperty("dispatchedQueueSize", int64(c.InFlight)), countProperty("prefetchSize", c.Prefetch),
			flagProperty("exclusive", c.Exclusive),
		}) {
			return
		}
	}
}

// maxDescribed bounds the consumers that one inquiry hears of.
const maxDescribed = 10_000

// traffic has zeroes for what ActiveMQ measures and this broker does not, since a client's getDouble fails on a missing entry.
func traffic(waiting, inFlight, consumers, producers int, c Counters) []property {
	entries := []property{
		longProperty("size", int64(waiting+inFlight)), longProperty("inflightCount", int64(inFlight)),
		longProperty("enqueueCount", int64(c.Enqueued)), longProperty("dequeueCount", int64(c.Dequeued)),
		longProperty("dispatchCount", int64(c.Dequeued+c.Redelivered)+int64(inFlight)), longProperty("expiredCount", int64(c.Expired)),
		longProperty("consumerCount", int64(consumers)), longProperty("producerCount", int64(producers)),
		longProperty("messagesCached", 0), longProperty("averageMessageSize", 0),
	}
	for _, name := range []string{"averageEnqueueTime", "minEnqueueTime", "maxEnqueueTime"} {
		entries = append(entries, property{name, segment.Value{Type: segment.Double}})
	}
	return entries
}

func usage(of string, used, limit int64) []property {
	return []property{longProperty(of+"Usage", used), longProperty(of+"Limit", limit), countProperty(of+"PercentUsage", operate.Percent(used, limit))}
}

// reply reports whether the answer could be sent. Flow control drops it, since nobody waits for it but by a timeout.
func (ss *statistics) reply(q inquiry, entries []property) bool {
	if entries != nil {
		entries = append(entries, textProperty("brokerName", ss.config.BrokerName), textProperty("brokerId", ss.options.Instance))
	}
	defer ss.router.plan.reset()
	ss.router.planRoute(&segment.Message{
		ID: ss.newMessageID(), Destination: q.ReplyTo, CorrelationID: q.CorrelationID, Type: "Advisory", Timestamp: ss.now.UnixMilli(),
		Priority: segment.DefaultPriority, Encoding: segment.JMSMap, Body: jmsbody.AppendProperties(nil, pack(entries)),
	})
	if ss.router.obstacleToPlan() != nil {
		return false
	}
	ss.router.enact(nil, 0)
	return true
}
