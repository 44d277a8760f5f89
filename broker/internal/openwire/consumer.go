package openwire

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// The types of acknowledgement.
const (
	ackDelivered = iota
	ackPoison
	ackStandard
	ackRedelivered
	ackIndividual
	ackUnmatched
	ackExpired
)

type consumer struct {
	*session.Consumer
	id      ref
	browser bool
	// returns says that what it does not settle goes to another consumer, or to itself after a reconnect.
	returns bool
}

func (k *client) addConsumer(info *consumerInfo) {
	d := info.destination.destination()
	switch {
	case info.consumer.kind != codeConsumerID:
		k.answer(info.header, link.Errorf(link.Invalid, "a consumer needs an id"))
	case d.IsZero():
		k.answer(info.header, errNoDestination)
	case info.prefetch < 0:
		k.answer(info.header, link.Errorf(link.Invalid, "the prefetch size must not be negative"))
	case k.consumers.get(info.consumer) != nil: // repeated by failover
		k.session.Sync(replyTo(info.header))
	default:
		subscribe := link.Subscribe{
			ID: info.consumer.numberedID(), Destination: d, Selector: info.selector,
			Prefetch: int(info.prefetch), PendingLimit: int(max(0, info.pendingLimit)), Priority: int(int8(info.priority)),
			Exclusive: info.exclusive, NoLocal: info.noLocal, Retroactive: info.retroactive, Browser: info.browser,
		}
		if k.migrates {
			subscribe.Path = brokerIDs(info.path[:min(len(info.path), 1)])
		}
		if !d.Kind.IsQueue() {
			subscribe.Durable = info.durable
		}
		subscribe.DefaultPrefetch = hasDefaultPrefetch(&subscribe)
		c := &consumer{id: info.consumer, browser: info.browser, returns: d.Kind.IsQueue() || subscribe.Durable != ""}
		r := &reply{header: info.header, undo: k.consumers.add(c.id, c)}
		if k.session.MustPull(&subscribe) {
			subscribe.Prefetch, subscribe.DefaultPrefetch, r.then = 0, false, &consumerControl{consumer: c.id}
		}
		c.Consumer = k.session.Subscribe(subscribe, false, c, r)
	}
}

// Aborted implements session.Abortable.
func (c *consumer) Aborted() session.Reply {
	return &reply{then: &consumerControl{consumer: c.id, close: true}}
}

// hasDefaultPrefetch reports whether the prefetch is what the client picks by itself for such a consumer.
func hasDefaultPrefetch(s *link.Subscribe) bool {
	switch {
	case s.Browser:
		return s.Prefetch == 500
	case s.Destination.Kind.IsQueue():
		return s.Prefetch == 1000
	case s.Durable != "":
		return s.Prefetch == 100 || s.Prefetch == 1000 // the latter with optimizedMessageDispatch
	}
	return s.Prefetch == math.MaxInt16
}

// closeConsumers ends a consumer, or those of a session or connection, for which the client names only
// the latest delivery that any of them has seen. It says something of the others only
// if the application evidently keeps messages unacknowledged.
func (k *client) closeConsumers(scope ref, lastDelivered int64) {
	closing, seen := k.consumers.takeWithin(scope), session.Tag(max(0, lastDelivered))
	holdsLatest := func(c *consumer) bool { return c.Count(seen, seen) > 0 }
	keepsMessages := len(k.transactions) > 0 || slices.ContainsFunc(closing, holdsLatest)
	for _, c := range closing {
		switch {
		case lastDelivered == deliveredUnknown:
			c.Close(session.AllSeen, nil)
		case scope == c.id || holdsLatest(c):
			c.Close(seen, nil)
		case keepsMessages:
			c.CloseUnsure(seen, nil)
		default:
			c.Close(0, nil)
		}
	}
}

func (k *client) resize(control *consumerControl) {
	if c := k.consumers.get(control.consumer); c != nil {
		c.Resize(int(max(0, control.prefetch)))
	}
	k.answer(control.header, nil)
}

func (k *client) pull(pull *messagePull) {
	if c := k.consumers.get(pull.consumer); c != nil {
		const longest = int64(100 * 365 * 24 * time.Hour / time.Millisecond) // callers pass Long.MAX_VALUE
		c.Pull(time.Duration(max(-1, min(pull.timeout, longest))) * time.Millisecond)
	}
	k.answer(pull.header, nil)
}

func (k *client) removeDurable(info *removeSubscriptionInfo) {
	if info.clientID != "" && info.clientID != k.clientID {
		k.answer(info.header, link.Errorf(link.Forbidden, "subscription %q belongs to another client id", info.name))
		return
	}
	k.session.RemoveDurable(info.name, replyTo(info.header))
}

func (k *client) acknowledge(sent *messageAck) {
	c := k.consumers.get(sent.consumer)
	if sent.first.producer.kind == 0 && (sent.ackType == ackExpired || sent.ackType == ackPoison && sent.count == 1) {
		sent.first, sent.count = sent.last, 1 // the .NET client's way to name one message
	}
	switch sent.ackType {
	case ackDelivered:
		if c != nil {
			c.Delivered(int(max(0, sent.count)))
		}
		k.answer(sent.header, nil)
	case ackRedelivered:
		k.answer(sent.header, nil)
	case ackStandard, ackUnmatched:
		k.settle(c, sent, session.Ack{})
	case ackIndividual:
		sent.first, sent.count = sent.last, 1
		k.settle(c, sent, session.Ack{Extend: true})
	case ackExpired:
		k.settle(c, sent, session.Ack{Outcome: link.Expired})
	case ackPoison:
		ack := session.Ack{Outcome: link.Rejected, Cause: sent.cause.class}
		if sent.cause.text != "" {
			ack.Cause += ": " + sent.cause.text
		}
		// These are the words of a consumer and of an application server's session.
		ack.Duplicate = strings.HasPrefix(sent.cause.text, "Suppressing duplicate delivery") || strings.HasPrefix(sent.cause.text, "Duplicate delivery to")
		k.settle(c, sent, ack)
	default:
		k.answer(sent.header, link.Errorf(link.Invalid, "unknown type %d of acknowledgement", sent.ackType))
	}
}

// settle applies an acknowledgement. The consumer is nil if it has been closed.
func (k *client) settle(c *consumer, sent *messageAck, ack session.Ack) {
	if sent.transaction.kind != 0 && (c == nil || !c.browser) {
		var err error
		if ack.Tx, err = k.transaction(sent.transaction); err != nil {
			k.answer(sent.header, err)
			return
		}
	}
	whole := c != nil && k.locate(c, sent, &ack)
	if !whole && ack.Tx != nil && (c == nil || c.returns) {
		// To commit would have the work done twice: here, and by whoever has the message now.
		ack.Tx.Doom("it acknowledged a message that its consumer no longer holds")
	}
	if ack.Last == 0 {
		k.answer(sent.header, nil)
		return
	}
	c.Ack(ack, replyTo(sent.header))
}

// locate sets the range of deliveries that an acknowledgement may settle, and reports whether that is all it names.
func (k *client) locate(c *consumer, sent *messageAck, ack *session.Ack) (whole bool) {
	find := func(id *messageID) (tag session.Tag, current bool) {
		tag, found := c.Find(session.Tag(id.tag), k.producerIDs.stored(id))
		return tag, found && tag == session.Tag(id.tag)
	}
	if sent.last.producer.kind == 0 {
		return false
	}
	last, lastCurrent := find(&sent.last)
	if last == 0 {
		return false
	}
	first, firstCurrent := session.Tag(0), true
	if sent.first == sent.last {
		first = last
	} else if sent.first.producer.kind != 0 {
		first, firstCurrent = find(&sent.first)
	}
	ack.First, ack.Last = min(first, last), max(first, last)
	if first == last || firstCurrent && lastCurrent && first < last {
		return true
	}
	// The ids are from before a reconnect, or the client has changed their order.
	// Messages that it never saw may lie between them, which the count reveals.
	unsettled := c.Count(ack.First, ack.Last)
	firstMissing := first == 0 && !firstCurrent
	if unsettled == int(sent.count) && !firstMissing {
		return true
	}
	if unsettled > int(sent.count) || !lastCurrent {
		ack.First, ack.Last = last, last
	}
	return false
}
