package session

import (
	"fmt"
	"math"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Tag names a delivery. Tags are above zero and grow in the order of dispatch, across consumers.
type Tag uint64

// delivery is a message that a consumer has and has not settled.
type delivery struct {
	tag Tag
	ref link.Ref
	id  segment.MessageID
	tx  *Tx // that has acknowledged it

	repeat    bool // it came marked as redelivered
	forfeited bool // an owner has given the message to another consumer since
}

// AllSeen, given to Consumer.Close, says that any message that was handed out may have been seen.
const AllSeen Tag = math.MaxInt64

// Consumer is one subscription of a session.
type Consumer struct {
	// Owner is the protocol's own record of the consumer.
	Owner any

	session    *Session
	id         uint64
	subscribe  *link.Subscribe
	text       int // what it counts for against MaxRegisteredBytes
	auto       bool
	admitted   bool // the shard has confirmed subscribe
	closed     bool
	active     bool
	browsed    link.Ref // how far a browser has come
	browsedAll bool
	resize     *link.Resize
	pull       *link.Pull
	groups     map[link.Group]bool
	// hasPrepared says that an XA branch has been prepared with messages of this consumer.
	hasPrepared bool
	// hasForfeited says that some of its deliveries may be forfeited.
	hasForfeited bool

	unsettled unsettled
	openAck   *link.Ack // its latest, which more acknowledgements may be able to join
	busySince time.Time // when it last settled a message, or got one while it had none
	seen      Tag       // the last delivery that may have reached the application
	enlisted  Tag       // the last that a transaction has acknowledged
	// The prefetch window holds the unsettled messages less the extension,
	// which stands for those that the client has taken out of its buffer.
	extension int
	strict    bool // its policy allows no extension
	charged   int  // how full the shard believes the window to be
	owing     bool
	allowance allowance
}

// Subscribe adds a consumer, whose Header and Consumer fields the session
// fills in. With auto set, messages are acknowledged as Next hands them out.
// If the outcome is a failure, the consumer is closed. The outcome comes
// before any delivery.
func (s *Session) Subscribe(subscribe link.Subscribe, auto bool, owner any, reply Reply) *Consumer {
	h := s.hub
	strict := h.policyOf(&subscribe).StrictPrefetch && !subscribe.Browser
	name := subscribe.Durable
	if _, filter, ok := link.SplitQoSName(name); ok {
		name = filter // which may be as long as any topic's name
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &Consumer{Owner: owner, session: s, id: h.newID(), subscribe: &subscribe, text: textOf(&subscribe), auto: auto, strict: strict, closed: true}
	switch {
	case !s.admit(reply):
	case len(s.consumers) >= MaxConsumers:
		s.refuse(reply, overLimit("subscriptions on a connection", MaxConsumers))
	case max(len(name), len(subscribe.Shared), len(subscribe.ID)) > MaxNameLength:
		s.refuse(reply, overLimit("bytes in a subscription name", MaxNameLength))
	case s.registered+c.text > MaxRegisteredBytes:
		s.refuse(reply, errRegistered)
	default:
		s.registered += c.text
		subscribe.Consumer, c.closed = c.id, false
		if subscribe.ID == "" {
			subscribe.ID = fmt.Sprintf("%s:-1:%d", s.connect.ID, c.id)
		}
		s.consumers[c.id], h.consumers[c.id] = c, c
		h.submit(request{command: c.subscribe, session: s, reply: reply, then: func(failed bool) {
			if c.admitted = !failed; failed {
				c.forget()
			} else if c.allowance.inForce {
				c.owe()
			}
		}})
	}
	return c
}

// Closed reports whether the consumer was closed or refused.
func (c *Consumer) Closed() bool {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	return c.closed
}

func (c *Consumer) forget() {
	c.session.registered -= c.text
	c.closed, c.text = true, 0
	delete(c.session.consumers, c.id)
	delete(c.session.hub.consumers, c.id)
}

func (c *Consumer) receive(d *link.Delivery) {
	s := c.session
	s.unflushed += sizeOf(d.Message)
	if c.closed {
		s.release(sizeOf(d.Message))
		return
	}
	c.pull = nil
	c.allowance.receive(d)
	o := Output{Consumer: c, Tag: Tag(d.Number), Ref: d.Ref, Message: d.Message, Destination: d.Destination, Deliveries: d.Deliveries, GroupFirst: d.GroupFirst}
	if d.Message != nil {
		if c.unsettled.Len() == 0 {
			c.busySince = s.hub.heard
		}
		s.hub.lastTag++
		o.Tag = s.hub.lastTag
		c.unsettled.Add(uint64(o.Tag), delivery{tag: o.Tag, ref: d.Ref, id: d.Message.ID, repeat: d.Deliveries > 0})
		c.charged++
		c.active = true
		c.noteGroup(d)
	}
	if c.subscribe.Browser {
		c.browsed, c.browsedAll = d.Ref, d.Message == nil
	}
	s.output(o)
}

func (c *Consumer) noteGroup(d *link.Delivery) {
	group := link.Group{Holder: d.Holder, ID: d.Message.GroupID}
	if d.Message.GroupSequence < 0 {
		delete(c.groups, group)
	} else if d.GroupFirst && len(c.groups) < maxGroups {
		if c.groups == nil {
			c.groups = map[link.Group]bool{}
		}
		c.groups[group] = true
	}
}

func (c *Consumer) handedOut(tag Tag) {
	c.seen = tag
	if c.auto {
		c.settle(Ack{First: tag, Last: tag}, nil)
	}
}

// Delivered widens the prefetch window by messages that the client has taken but not yet settled.
func (c *Consumer) Delivered(count int) {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	c.extend(count)
}

func (c *Consumer) extend(by int) {
	if !c.strict {
		c.extension = max(0, min(c.extension+by, c.unsettled.Len()))
	}
	c.owe()
}

// Resize changes the prefetch.
func (c *Consumer) Resize(prefetch int) {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	c.resize = &link.Resize{Header: link.Header{Conn: c.session.id}, Consumer: c.id, Prefetch: prefetch}
	c.session.hub.post(c.resize)
}

// Pull asks for one delivery, on behalf of a consumer with a prefetch of 0.
// The timeout is as in link.Pull.
func (c *Consumer) Pull(timeout time.Duration) {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	c.pull = &link.Pull{Header: link.Header{Conn: c.session.id}, Consumer: c.id, Timeout: timeout}
	c.session.hub.post(c.pull)
}

// Close ends the consumer and gives its messages back. Those up to the tag
// were seen by the application, and count as delivered once more. What an open
// transaction has acknowledged stays until that ends.
func (c *Consumer) Close(seen Tag, reply Reply) { c.end(seen, seen, reply) }

// CloseUnsure is Close where the messages up to the tag may or may not have been seen.
// They will be marked as redelivered, but one that already was does not count again.
func (c *Consumer) CloseUnsure(seen Tag, reply Reply) { c.end(0, seen, reply) }

func (c *Consumer) end(surely, maybe Tag, reply Reply) {
	s := c.session
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	switch {
	case !s.admit(reply):
	case c.closed:
		s.answer(reply, nil, nil)
	default:
		c.close(surely, maybe, reply)
	}
}

// close takes the last delivery that was surely seen, and the last that may have been. If the client has not
// said, the oldest is the one that it was working on. That counts, or a message that crashes it would come for ever.
func (c *Consumer) close(surely, maybe Tag, reply Reply) {
	taken := c.extension
	if surely == AllSeen {
		surely, taken = 0, max(taken, 1)
	}
	surely = max(surely, c.enlisted)
	c.closed, c.pull, c.resize, c.allowance.drain = true, nil, nil, nil
	unsubscribe := &link.Unsubscribe{Consumer: c.id}
	for tag, d := range c.unsettled.All() {
		if d.tx == nil {
			taken--
		}
		counts := d.tag <= c.seen && (d.tag <= surely || taken >= 0)
		unsure := d.tag <= min(c.seen, maybe) && !counts
		// The Disconnect marks what is kept, and only the shard knows whether a fault has done so already.
		if d.tx != nil || unsure && c.session.closed {
			unsubscribe.Keep = append(unsubscribe.Keep, d.ref)
			continue
		}
		if counts || unsure && !d.repeat {
			unsubscribe.Seen = append(unsubscribe.Seen, d.ref)
		}
		c.unsettled.Remove(tag)
	}
	c.session.hub.submit(request{command: unsubscribe, session: c.session, reply: reply, then: func(bool) {
		if len(unsubscribe.Keep) == 0 {
			c.forget()
		}
	}})
}
