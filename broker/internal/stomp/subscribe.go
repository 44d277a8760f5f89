package stomp

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// ActiveMQ's default prefetches.
const (
	queuePrefetch   = 1000
	durablePrefetch = 100
	topicPrefetch   = math.MaxInt16
)

type ackMode uint8

const (
	ackAuto ackMode = iota
	ackCumulative
	ackIndividual
)

// subscription is fixed once the session knows of it, but for consumer, which only the reading goroutine uses.
type subscription struct {
	number         uint64
	id             string
	destination    segment.Destination
	mode           ackMode
	transformation string
	consumer       *session.Consumer
}

// Aborted implements session.Abortable. STOMP has no way to tell the client.
func (*subscription) Aborted() session.Reply { return nil }

// subscribing is the reply to a SUBSCRIBE.
type subscribing struct {
	subscription *subscription
	receipt      session.Reply
}

func (s subscribing) Size() int {
	return session.SizeOf(s.receipt) + len(s.subscription.id) + len(s.subscription.destination.Name) + len(s.subscription.transformation)
}

// subscriptions is a connection's subscriptions. The writing goroutine removes those that are refused.
type subscriptions struct {
	mu       sync.Mutex
	last     uint64
	byNumber map[uint64]*subscription
	byID     map[string][]*subscription // oldest first: ActiveMQ lets an id be used twice
}

func (t *subscriptions) add(s *subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last++; t.last == 1 {
		t.byNumber, t.byID = map[uint64]*subscription{}, map[string][]*subscription{}
	}
	s.number = t.last
	t.byNumber[s.number], t.byID[s.id] = s, append(t.byID[s.id], s)
}

func (t *subscriptions) remove(s *subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byNumber, s.number)
	t.byID[s.id] = slices.DeleteFunc(t.byID[s.id], func(other *subscription) bool { return other == s })
	if len(t.byID[s.id]) == 0 {
		delete(t.byID, s.id)
	}
}

func (t *subscriptions) numbered(number uint64) *subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byNumber[number]
}

// named returns the newest subscription with that id which match accepts.
func (t *subscriptions) named(id []byte, match func(*subscription) bool) *subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range slices.Backward(t.byID[string(id)]) {
		if match(s) {
			return s
		}
	}
	return nil
}

// oldest returns the oldest subscription that match accepts.
func (t *subscriptions) oldest(match func(*subscription) bool) (found *subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.byNumber {
		if (found == nil || s.number < found.number) && match(s) {
			found = s
		}
	}
	return found
}

func (c *connection) subscribe(f *frame) error {
	f.dropRepeats()
	id, hasID := f.get("id")
	header, hasDestination := f.get("destination")
	switch {
	case !hasID && c.parser.version > v10:
		return errors.New("SUBSCRIBE needs an id header")
	case !hasDestination:
		return errors.New("SUBSCRIBE needs a destination header")
	case len(id) > session.MaxNameLength:
		return overLimit("bytes in a subscription id", session.MaxNameLength)
	}
	d, options, err := c.destination(string(header))
	if err != nil {
		return err
	}
	request, err := c.subscribeRequest(f, d, options)
	if err != nil {
		return err
	}
	s := &subscription{id: string(id), destination: d, transformation: clip(f.text("transformation"))}
	switch mode := strings.TrimSpace(f.text("ack")); mode {
	case "client":
		s.mode = ackCumulative
	case "client-individual":
		s.mode = ackIndividual
	case "auto", "":
	default:
		c.ignore("ack", mode)
	}
	c.subscriptions.add(s)
	s.consumer = c.session.Subscribe(request, s.mode == ackAuto, s, subscribing{s, receiptFor(f)})
	return nil
}

func (c *connection) subscribeRequest(f *frame, d segment.Destination, options string) (link.Subscribe, error) {
	r := link.Subscribe{Destination: d, DefaultPrefetch: true, Browser: f.text("browser") == "true"}
	if c.hasClientID && !d.Kind.IsQueue() {
		r.Durable = durableAlias(f)
	}
	for _, h := range f.headers {
		if name, ok := strings.CutPrefix(string(h.name), "activemq."); ok && !setOption(&r, name, string(h.value)) {
			c.ignore(string(h.name), string(h.value))
		}
	}
	if text, ok := f.get("selector"); ok {
		r.Selector = selector.ConvertStrings + string(text)
	}
	values, err := url.ParseQuery(options)
	if err != nil {
		return r, fmt.Errorf("the options after \"?\" in the destination are malformed: %w", err)
	}
	for option := range values {
		if name, ok := strings.CutPrefix(option, "consumer."); !ok || !setOption(&r, name, values.Get(option)) {
			c.ignore(option, values.Get(option))
		}
	}
	switch {
	case r.Browser && c.parser.version == v10:
		return r, errors.New("browsing needs STOMP 1.1 or later")
	case r.Browser && !d.Kind.IsQueue():
		return r, errors.New("only a queue can be browsed")
	case r.Durable != "" && d.Kind.IsQueue():
		return r, errors.New("only a subscription to a topic can be durable")
	case !r.DefaultPrefetch:
	case d.Kind.IsQueue():
		r.Prefetch = queuePrefetch
	case r.Durable != "":
		r.Prefetch = durablePrefetch
	default:
		r.Prefetch = topicPrefetch
	}
	return r, nil
}

// durableAlias returns a durable subscription's name as older ActiveMQ and Artemis clients give it.
func durableAlias(f *frame) string {
	for _, name := range []string{"activemq.subcriptionName", "durable-subscription-name", "durable-subscriber-name"} {
		if value, ok := f.get(name); ok {
			return string(value)
		}
	}
	return ""
}

// setOption applies an activemq.NAME header or a consumer.NAME option, and reports whether it made sense.
func setOption(r *link.Subscribe, name, value string) bool {
	switch name {
	case "subscriptionName":
		r.Durable = value
	case "subcriptionName": // durableAlias has read it
		return r.Durable != ""
	case "selector":
		if strings.TrimSpace(value) != "" {
			r.Selector = selector.ConvertStrings + value
		}
	default:
		return wire.SetConsumerOption(r, name, value)
	}
	return true
}

func (c *connection) unsubscribe(f *frame) error {
	id, hasID := f.get("id")
	header, hasDestination := f.get("destination")
	if !hasID && (c.parser.version > v10 || !hasDestination) {
		return errors.New("UNSUBSCRIBE needs an id header, or in STOMP 1.0 a destination")
	}
	if name, ok := f.get("activemq.subscriptionName"); ok {
		c.session.RemoveDurable(string(name), receiptFor(f))
		return nil
	}
	var s *subscription
	if hasID {
		s = c.subscriptions.named(id, func(*subscription) bool { return true })
	} else {
		d, _, err := c.destination(string(header))
		if err != nil {
			return err
		}
		id, s = header, c.subscriptions.oldest(func(s *subscription) bool { return s.destination == d })
	}
	switch {
	case s != nil:
		c.subscriptions.remove(s)
		s.consumer.Close(session.AllSeen, receiptFor(f))
	case durableAlias(f) != "":
		c.session.RemoveDurable(durableAlias(f), receiptFor(f))
	default:
		return fmt.Errorf("no subscription matches %q", clip(id))
	}
	return nil
}
