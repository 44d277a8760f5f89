package mqtt

import (
	"cmp"
	"strings"
	"sync/atomic"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// How many messages of one subscription may be unacknowledged, as in ActiveMQ.
const (
	lastingPrefetch = 100
	passingPrefetch = 32767
)

// subscription is one filter of a client.
type subscription struct {
	consumer *session.Consumer
	wish     atomic.Uint64
	ended    atomic.Bool
	shared   bool
	durable  bool // it has a durable subscription of its own
	broad    bool // its filter starts with a wildcard
	sifts    bool // its filter also matches topics that the client may not read
	run      run  // the writing goroutine's
}

// wish is a subscription's options with its identifier above them. The session's notes keep it, so its layout is fixed.
type wish uint64

func newWish(options packet.Options, id uint32) wish { return wish(id)<<8 | wish(options) }
func (w wish) options() packet.Options               { return packet.Options(w) }
func (w wish) id() uint32                            { return uint32(w >> 8) }

// verdicts is a SUBACK or UNSUBACK. As a reply it is one of the outcomes that the packet waits for.
type verdicts struct {
	kind    packet.Type
	id      uint16
	reasons []packet.Reason
	awaited atomic.Int32
}

func (v *verdicts) Size() int { return len(v.reasons) }

// verdict is the reply to a request that one filter has caused.
type verdict struct {
	of    *verdicts
	place int
}

func newVerdicts(kind packet.Type, id uint16, filters int) *verdicts {
	v := &verdicts{kind: kind, id: id, reasons: make([]packet.Reason, filters)}
	v.awaited.Store(1)
	return v
}

func (v *verdicts) await(place int) session.Reply {
	v.awaited.Add(1)
	return verdict{v, place}
}

func (c *connection) subscribe(body []byte) error {
	request, err := packet.DecodeSubscribe(body, c.version)
	if err != nil {
		return err
	}
	v := newVerdicts(packet.SUBACK, request.ID, len(request.Filters))
	for i, f := range request.Filters {
		if v.reasons[i] = packet.Reason(f.Options.QoS()); len(f.Name) > maxNameLength {
			v.reasons[i] = packet.BadFilter
		} else {
			c.subscribeTo(f.Name, newWish(f.Options, request.SubscriptionID), func() session.Reply { return v.await(i) })
		}
	}
	c.session.Sync(v)
	return nil
}

func (c *connection) subscribeTo(filter string, w wish, reply func() session.Reply) {
	s, options := c.subscriptions[filter], w.options()
	group, topics := packet.SplitShared(filter)
	replay := group == "" && options&packet.NoRetained == 0
	if s != nil && !s.consumer.Closed() {
		s.wish.Store(uint64(w))
		s.consumer.Resubscribe(s.durableName(filter), replay && options&packet.RetainedIfNew == 0, reply())
	} else if from := c.names.topic(topics); c.names.virtual && c.kept && group == "" && options.QoS() > 0 {
		s = c.consume(filter, w, c.names.queue(c.clientID, options.QoS(), from), false, reply())
		s.consumer.Resubscribe("", replay, reply())
	} else {
		s = c.consume(filter, w, from, replay, reply())
	}
	if c.kept {
		c.session.Note(link.Note{Subject: state.Subject{Filter: filter}, Options: uint64(w)}, s.consumer, reply())
	}
}

// resumed is the reply to a subscription that the session had already.
type resumed struct{}

func (c *connection) resumeSubscription(note link.Recalled) {
	if c.subscriptions[note.Filter] != nil || !packet.IsFilter(note.Filter) {
		return
	}
	if s := c.consume(note.Filter, wish(note.Options), note.Destination, false, resumed{}); note.Unnoted {
		c.session.Note(link.Note{Subject: note.Subject, Options: note.Options}, s.consumer, resumed{})
	}
}

func (c *connection) consume(filter string, w wish, from segment.Destination, replay bool, reply session.Reply) *subscription {
	group, topics := packet.SplitShared(filter)
	s := &subscription{shared: group != "", broad: strings.ContainsAny(topics[:1], "+#")}
	s.durable = c.kept && !s.shared && from.Kind == segment.Topic
	s.sifts = !s.shared && from.Kind == segment.Topic && strings.Contains(topics, "+") && !c.session.MayRead(from)
	s.wish.Store(uint64(w))
	command := link.Subscribe{Destination: from, Durable: s.durableName(filter), Retroactive: replay, Sifts: s.sifts, Prefetch: passingPrefetch}
	lasting := s.shared || c.kept && w.options().QoS() > 0
	if lasting {
		command.Prefetch = lastingPrefetch
	}
	chosen := max(c.Connector.MQTT.Prefetch, 0)
	command.Prefetch, command.DefaultPrefetch = cmp.Or(chosen, command.Prefetch), chosen == 0
	if s.shared {
		command.Shared, command.Durable, command.Global = filter, filter, true
	}
	// More would be kept from a group's other members, and come back as repeats though they were never sent.
	if quota := c.exchanges.quota; lasting && quota < command.Prefetch {
		command.Prefetch, command.DefaultPrefetch = quota, false
	}
	s.consumer = c.session.Subscribe(command, false, s, reply)
	if c.subscriptions == nil {
		c.subscriptions = map[string]*subscription{}
	}
	c.forgetRefused()
	c.subscriptions[filter] = s
	return s
}

// forgetRefused keeps the filters that were refused from filling the table.
func (c *connection) forgetRefused() {
	if len(c.subscriptions) >= 2*session.MaxConsumers {
		for filter, s := range c.subscriptions {
			if s.consumer.Closed() {
				delete(c.subscriptions, filter)
			}
		}
	}
}

func (s *subscription) durableName(filter string) string {
	if !s.durable {
		return ""
	}
	return link.QoSNames[wish(s.wish.Load()).options().QoS()] + filter
}

func (c *connection) unsubscribe(body []byte) error {
	request, err := packet.DecodeUnsubscribe(body, c.version)
	if err != nil {
		return err
	}
	v := newVerdicts(packet.UNSUBACK, request.ID, len(request.Filters))
	for i, filter := range request.Filters {
		s := c.subscriptions[filter]
		if s == nil || s.consumer.Closed() {
			v.reasons[i] = packet.NoSuchSubscription
		}
		if s == nil {
			continue
		}
		delete(c.subscriptions, filter)
		if s.ended.Store(true); s.shared {
			c.exchanges.detain(s, c.session)
		}
		if s.consumer.Close(session.AllSeen, v.await(i)); c.kept {
			c.session.Note(link.Note{Subject: state.Subject{Filter: filter}, Erase: true}, nil, v.await(i))
		}
	}
	c.session.Sync(v)
	return nil
}

// appendVerdict takes the outcome for a filter, or with a negative place for the packet as a whole. The last brings the answer.
func (c *connection) appendVerdict(b []byte, v verdict, err error) []byte {
	if err != nil {
		fault := refusal(err)
		if v.place < 0 || v.of.kind == packet.UNSUBACK || fault.Reason == packet.Unavailable || fault.Reason == packet.TakenOver {
			return c.appendFarewell(b, fault)
		}
		if reason := &v.of.reasons[v.place]; *reason < packet.Failed {
			if *reason = fault.Reason; fault.Reason == packet.BadTopic {
				*reason = packet.BadFilter
			}
			c.warnOnce("refusing an MQTT subscription", fault)
		}
	}
	if v.of.awaited.Add(-1) > 0 {
		return b
	}
	return c.version.AppendVerdicts(b, v.of.kind, v.of.id, v.of.reasons)
}
