package shard

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// advisor publishes the advisories.
type advisor struct {
	*turn
	agenda    *agenda
	directory *directory
	holdings  *holdings
	roster    *roster
}

// advisory is an event for an ActiveMQ.Advisory topic. It is only built if somebody listens.
type advisory struct {
	body       link.Advisory
	properties []property
}

var kindWords = map[segment.Kind]string{
	segment.Queue: "Queue", segment.Topic: "Topic", segment.TempQueue: "TempQueue", segment.TempTopic: "TempTopic",
}

func advisoryTopic(name string) segment.Destination {
	return segment.Destination{Kind: segment.Topic, Name: link.AdvisoryPrefix + name}
}

// topicAbout returns the advisory topic for an event at a destination, where the JMS client looks for it.
func topicAbout(event string, d segment.Destination) segment.Destination {
	kind := kindWords[d.Kind]
	switch event {
	case "Consumer", "Producer", "Expired", "NoConsumer":
		kind = strings.TrimPrefix(kind, "Temp")
	}
	return advisoryTopic(event + "." + kind + "." + d.Name)
}

func (adv *advisor) advise(topic segment.Destination, build func() advisory) {
	if adv.config.Advisories && !adv.gathering {
		if listeners := adv.directory.topicPatterns.Find(topic); len(listeners) > 0 {
			adv.tell(listeners, topic, build())
		}
	}
}

func (adv *advisor) tell(listeners []*holder, topic segment.Destination, a advisory) {
	body, _ := json.Marshal(a.body) // it has only plain fields
	urls := adv.config.URLs
	properties := append(a.properties, textProperty("originBrokerName", adv.config.BrokerName), textProperty("originBrokerId", adv.options.Instance),
		textProperty("originBrokerURL", cmp.Or(urls["tcp"], urls["ssl"], urls["stomp"], urls["stomp+ssl"], "vm://"+adv.config.BrokerName)))
	m := &segment.Message{ID: adv.newMessageID(), Destination: topic, Type: "Advisory", Timestamp: adv.now.UnixMilli(),
		Encoding: segment.Advisory, Body: body, Properties: pack(properties)}
	adv.offer(listeners, m, 0)
}

func (adv *advisor) offer(listeners []*holder, m *segment.Message, notBefore uint64) {
	var wanting []*holder
	for _, h := range listeners {
		if h.wants(m, m.Destination) {
			wanting = append(wanting, h)
		}
	}
	adv.holdings.keep(m, notBefore, wanting...)
	adv.agenda.advised = append(adv.agenda.advised, wanting...)
}

func removal(kind, id string) link.Advisory {
	return link.Advisory{Remove: &link.RemoveAdvisory{Kind: kind, ID: id}}
}

func (adv *advisor) connection(conn *connection, gone bool) {
	if !conn.Quiet && conn.ID != "" {
		adv.advise(advisoryTopic("Connection"), func() advisory { return connectionAdvisory(conn, gone) })
	}
}

func connectionAdvisory(conn *connection, gone bool) advisory {
	if gone {
		return advisory{body: removal("connection", conn.ID)}
	}
	return advisory{body: link.Advisory{Connection: &link.ConnectionAdvisory{ID: conn.ID, ClientID: conn.ClientID, User: conn.User, Remote: conn.Remote}}}
}

func (adv *advisor) destination(d *destination, gone bool) {
	if !isAdvisory(d.name) {
		adv.advise(advisoryTopic(kindWords[d.name.Kind]), func() advisory { return destinationAdvisory(d, gone) })
	}
}

func destinationAdvisory(d *destination, gone bool) advisory {
	about := &link.DestinationAdvisory{ConnectionID: d.holder.Owner, Destination: d.name, Removed: gone}
	if d.holder.bridgedFrom != "" {
		about.Path = []string{d.holder.bridgedFrom}
	}
	return advisory{body: link.Advisory{Destination: about}}
}

func (adv *advisor) consumer(c *consumer, gone bool) {
	for _, part := range c.parts {
		if !isAdvisory(part) {
			adv.advise(topicAbout("Consumer", part), func() advisory { return adv.consumerAdvisory(c, part, gone) })
		}
	}
}

// consumersReplaced tells how an instance's consumers on a new link differ from those that were known. Bridges depend on it.
func (adv *advisor) consumersReplaced(before, after map[uint64]*consumer) {
	for _, c := range inOrder(before) {
		if after[c.Consumer] == nil {
			adv.consumer(c, true)
		}
	}
	for _, c := range inOrder(after) {
		if before[c.Consumer] == nil {
			adv.consumer(c, false)
		}
	}
}

func (adv *advisor) consumerAdvisory(c *consumer, part segment.Destination, gone bool) advisory {
	count := 0
	if d := adv.directory.byName[part]; d != nil {
		count = d.consumerCount()
	}
	a := advisory{body: removal("consumer", c.ID), properties: []property{countProperty("consumerCount", count)}}
	if !gone {
		a.body = link.Advisory{Consumer: &link.ConsumerAdvisory{ID: c.ID, Destination: c.Destination, ClientID: c.conn.ClientID,
			Selector: c.Selector, Durable: c.Durable, Prefetch: c.prefetch, Browser: c.Browser, Exclusive: c.Exclusive, Path: c.Path}}
	}
	return a
}

func (adv *advisor) producer(p *link.Announce, gone bool) {
	for _, part := range p.Destination.Parts() {
		if !isAdvisory(part) {
			adv.advise(topicAbout("Producer", part), func() advisory { return adv.producerAdvisory(p, part, gone) })
		}
	}
}

func (adv *advisor) producerAdvisory(p *link.Announce, part segment.Destination, gone bool) advisory {
	count := 0
	if d := adv.directory.byName[part]; d != nil {
		count = d.producers
	}
	a := advisory{body: removal("producer", p.ID), properties: []property{countProperty("producerCount", count)}}
	if !gone {
		a.body = link.Advisory{Producer: &link.ProducerAdvisory{ID: p.ID, Destination: p.Destination}}
	}
	return a
}

// message tells of something that happened to a message in a holder.
func (adv *advisor) message(event string, h *holder, m *segment.Message, more ...property) {
	from := h.source(m)
	if isAdvisory(from) {
		return
	}
	adv.advise(topicAbout(event, from), func() advisory {
		shown := forwarded(m, from)
		if !h.policy.Advise.IncludeBody {
			shown = withoutBody(shown)
		}
		id := m.ID.String()
		return advisory{
			body: link.Advisory{Message: &link.MessageAdvisory{ID: id, Destination: from, Encoded: segment.AppendMessage(nil, shown)}},
			// These are ActiveMQ's spellings.
			properties: append(more, textProperty("orignalMessageId", id), textProperty("orignalDestination", from.String())),
		}
	})
}

// arrival tells of a message that a destination has accepted. One that nobody is there for is itself the advisory.
func (adv *advisor) arrival(d *destination, m *segment.Message, notBefore uint64) {
	advise := &d.holder.policy.Advise
	if advise.Delivered {
		adv.message("MessageDelivered", d.holder, m)
	}
	if advise.NoConsumers && adv.config.Advisories && !m.Persistent && !isAdvisory(d.name) && d.consumerCount() == 0 && len(d.subscribers.Members()) == 0 {
		unheard := *m
		unheard.Destination = topicAbout("NoConsumer", d.name)
		adv.offer(adv.directory.topicPatterns.Find(unheard.Destination), &unheard, notBefore)
	}
}

func (adv *advisor) full(p *heldProducer, command link.Command) {
	o := p.obstacle
	advise := adv.config.PolicyFor(o.destination).Advise
	if advise.Full {
		adv.advise(topicAbout("FULL", o.destination), func() advisory {
			name, used := "Main:memory", adv.holdings.memory.held()
			switch o.limit {
			case DestinationMemory:
				name, used = "Main:memory:"+o.destination.String()+":memory", o.holder.cursor.Bytes()+o.holder.arrivingBytes
			case TempSpace:
				name, used = "Main:temp", adv.holdings.memory.pagedBytes
			case BrokerMemory:
			default:
				name, used = "Main:store", adv.usage.StoredBytes
			}
			return advisory{properties: []property{textProperty("usageName", name), longProperty("usageCount", used)}}
		})
	}
	if advise.FastProducers {
		adv.advise(topicAbout("FastProducer", o.destination), func() advisory {
			id := messagesOf(command)[0].ID.Producer
			return advisory{
				body:       link.Advisory{Producer: &link.ProducerAdvisory{ID: id, Destination: o.destination}},
				properties: []property{textProperty("producerId", id)},
			}
		})
	}
}

// notePending tells of a subscriber once each time that it falls behind: a durable one
// by anything beyond its prefetch, and any other by a second prefetch.
func (adv *advisor) notePending(h *holder, c *consumer, pending int) {
	slow := pending > c.prefetch || pending > 0 && (h.slow || h.Kind == state.Durable)
	if slow && !h.slow && h.policy.Advise.SlowConsumers {
		adv.slowConsumer(c)
	}
	h.slow = slow
}

// noteBacklog tells of a queue's consumers once each time that messages come to wait for their full prefetch.
func (adv *advisor) noteBacklog(h *holder) {
	for _, a := range h.consumers.Members() {
		c := a.consumer
		slow := h.cursor.Len() > 0 && c.prefetch > 0 && c.charged >= c.prefetch
		if slow && !c.advised {
			adv.slowConsumer(c)
		}
		c.advised = slow
	}
}

func (adv *advisor) slowConsumer(c *consumer) {
	if part := c.parts[0]; !isAdvisory(part) {
		adv.advise(topicAbout("SlowConsumer", part), func() advisory {
			a := adv.consumerAdvisory(c, part, false)
			a.properties = []property{textProperty("consumerId", c.ID)}
			return a
		})
	}
}

// replay tells a new listener of the destinations, connections, consumers and producers that exist.
func (adv *advisor) replay(h *holder, parts []segment.Destination) {
	if !adv.config.Advisories || !slices.ContainsFunc(parts, isAdvisory) {
		return
	}
	var patterns dispatch.Index[bool]
	others := map[segment.Destination]bool{} // than the topics that tell of destinations
	for _, part := range parts {
		if isAdvisory(part) {
			patterns.Add(part, true)
			others[part] = true
		}
	}
	wanted := func(topic segment.Destination) bool { return len(patterns.Find(topic)) > 0 }
	replay := func(topic segment.Destination, build func() advisory) {
		if wanted(topic) {
			adv.tell([]*holder{h}, topic, build())
		}
	}
	for kind := segment.Queue; kind <= segment.TempTopic; kind++ {
		topic := advisoryTopic(kindWords[kind])
		if delete(others, topic); !wanted(topic) {
			continue
		}
		for _, d := range adv.directory.index.Find(segment.Destination{Kind: kind, Name: ">"}) {
			if !isAdvisory(d.name) {
				replay(topic, func() advisory { return destinationAdvisory(d, false) })
			}
		}
	}
	if len(others) == 0 { // as every JMS connection asks, so it must not cost a walk over all the others
		return
	}
	replay(advisoryTopic("MasterBroker"), func() advisory { return advisory{} })
	if h.isBridged() {
		adv.replaySubscriptions(h, wanted)
	}
	for _, conn := range inOrder(adv.roster.connections) {
		if !conn.Quiet {
			replay(advisoryTopic("Connection"), func() advisory { return connectionAdvisory(conn, false) })
		}
		for _, c := range inOrder(conn.consumers) {
			for _, part := range c.parts {
				if !c.stopped && !isAdvisory(part) {
					replay(topicAbout("Consumer", part), func() advisory { return adv.consumerAdvisory(c, part, false) })
				}
			}
		}
		for _, p := range inOrder(conn.producers) {
			for _, part := range p.Destination.Parts() {
				replay(topicAbout("Producer", part), func() advisory { return adv.producerAdvisory(p, part, false) })
			}
		}
	}
}
