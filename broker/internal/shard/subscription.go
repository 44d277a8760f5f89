package shard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// Limits on a store's durable subscriptions, which every checkpoint carries.
const (
	MaxDurables     = 100_000
	MaxDurableBytes = 64 << 20 // in their topics' names and their selectors
)

func durableBytes(d state.Declare) int { return len(d.Destination.Name) + len(d.Selector) }

// subscription is the part of a holder that takes a share of topics.
type subscription struct {
	selector  *selector.Selector
	topics    map[*destination]bool
	lastTopic *destination // saves a look-up for each acknowledgement
	wide      bool         // it has a wildcard or a list, so each message must name its own topic
	fresh     bool         // no consumer has had it before
	slow      bool         // it has been advised as such
	evicted   int          // messages lost to the pending limit
	local     *connection  // with NoLocal, the one that had it last
}

type durableKey struct{ clientID, name string }

// durableKey names a connection's subscription. Without a client id, it can only be found again by this same connection.
func (conn *connection) durableKey(name string) durableKey {
	return durableKey{cmp.Or(conn.ClientID, conn.ID), name}
}

// subscriber shows a subscription to a dispatch policy.
type subscriber struct{ *holder }

func (s subscriber) ClientID() string {
	if c := s.consumer(); c != nil {
		return c.conn.ClientID
	}
	return s.Declare.ClientID
}

func (s subscriber) Priority() int {
	if c := s.consumer(); c != nil {
		return c.Priority
	}
	return 0
}

// consumer returns a subscription's consumer, or nil while it is offline.
func (h *holder) consumer() *consumer {
	if members := h.consumers.Members(); len(members) > 0 {
		return members[0].consumer
	}
	return nil
}

// wants reports whether a subscription takes a message of a topic.
func (h *holder) wants(m *segment.Message, topic segment.Destination) bool {
	return (h.local == nil || !h.local.sent(m)) && dispatch.Selects(h.selector, m, topic, 0)
}

func (s *Shard) openSubscription(c *consumer, topics []segment.Destination) (*holder, *link.Error) {
	declare := state.Declare{Destination: joinList(topics), Selector: c.Selector, NoLocal: c.NoLocal}
	if c.Durable != "" {
		return s.openDurable(c, declare)
	}
	declare.Kind, declare.Owner = state.Subscriber, fmt.Sprintf("%s/%d", c.conn.instance.name, c.Consumer)
	if h := s.orphans[declare.Owner]; h != nil {
		delete(s.orphans, declare.Owner)
		return h, nil
	}
	return s.newSubscription(declare, c.selector), nil
}

func joinList(parts []segment.Destination) segment.Destination {
	names := []string{parts[0].Name}
	for _, part := range parts[1:] {
		names = append(names, part.String())
	}
	return segment.Destination{Kind: parts[0].Kind, Name: strings.Join(names, ",")}
}

func (s *Shard) newSubscription(declare state.Declare, compiled *selector.Selector) *holder {
	h := s.newHolder(declare)
	h.selector, h.fresh = compiled, true
	s.listen(h)
	return h
}

func (s *Shard) openDurable(c *consumer, declare state.Declare) (*holder, *link.Error) {
	if c.conn.ID == "" {
		return nil, link.Errorf(link.Unavailable, "the connection is closed")
	}
	key := c.conn.durableKey(c.Durable)
	h := s.durables[key]
	if h != nil {
		if err := s.checkIdleAndOwn(c.conn, h); err != nil {
			return nil, err
		}
		if h.Destination != declare.Destination || !sameSelector(h.Selector, declare.Selector) || h.NoLocal != declare.NoLocal {
			s.dropSubscription(h)
			h = nil
		}
	}
	if h == nil {
		if len(s.durables) >= MaxDurables {
			return nil, link.Errorf(link.OverLimit, "over the limit of %d durable subscriptions", MaxDurables)
		}
		if s.durableBytes+durableBytes(declare) > MaxDurableBytes {
			return nil, link.Errorf(link.OverLimit, "over the limit of %d bytes in the topics and selectors of durable subscriptions", MaxDurableBytes)
		}
		declare.Kind, declare.ClientID, declare.Name, declare.User = state.Durable, key.clientID, key.name, c.conn.User
		h = s.newSubscription(declare, c.selector)
		s.durables[key] = h
	}
	if h.OfflineSince = 0; !h.declared || s.config.OfflineDurableTimeout > 0 {
		s.log.declare(h)
	}
	return h, nil
}

// sameSelector lets a subscription keep its backlog when its client changes protocol.
func sameSelector(a, b string) bool {
	return strings.TrimPrefix(a, selector.ConvertStrings) == strings.TrimPrefix(b, selector.ConvertStrings)
}

func (s *Shard) checkIdleAndOwn(conn *connection, h *holder) *link.Error {
	if s.config.Users != nil && h.User != "" && h.User != conn.User {
		return link.Errorf(link.Forbidden, "durable subscription %q of client %q belongs to another user", h.Name, h.ClientID)
	}
	if h.consumer() != nil {
		return link.Errorf(link.Invalid, "durable subscription %q of client %q is in use", h.Name, h.ClientID)
	}
	return nil
}

func (s *Shard) removeDurable(conn *connection, name string) *link.Error {
	h := s.durables[conn.durableKey(name)]
	if h == nil {
		return link.Errorf(link.BadDestination, "client %q has no durable subscription %q", conn.ClientID, name)
	}
	if err := s.checkIdleAndOwn(conn, h); err != nil {
		return err
	}
	s.dropSubscription(h)
	return nil
}

// listen makes a subscription receive from the topics that it matches, now and later.
func (s *Shard) listen(h *holder) {
	if h.Kind == state.Durable {
		s.durableBytes += durableBytes(h.Declare)
	}
	parts := h.Destination.Parts()
	h.wide = len(parts) > 1 || dispatch.IsPattern(h.Destination.Name)
	for _, part := range parts {
		s.topicPatterns.Add(part, h)
		for _, d := range s.directory.Find(part) {
			h.join(d)
		}
	}
}

func (h *holder) join(d *destination) {
	if h.topics == nil {
		h.topics = map[*destination]bool{}
	}
	if !h.topics[d] {
		h.topics[d] = true
		d.subscribers.Add(h, h.selector)
	}
}

// closeSubscription follows the end of a subscription's consumer.
func (s *Shard) closeSubscription(h *holder) {
	if h.Kind == state.Subscriber {
		s.dropSubscription(h)
	} else if h.OfflineSince = s.now.UnixMilli(); s.config.OfflineDurableTimeout > 0 {
		s.log.declare(h)
	}
}

func (s *Shard) dropSubscription(h *holder) {
	for _, part := range h.Destination.Parts() {
		s.topicPatterns.Remove(part, h)
	}
	for d := range h.topics {
		d.subscribers.Remove(h)
		d.lastUsed = s.now
	}
	if h.Kind == state.Durable {
		s.durableBytes -= durableBytes(h.Declare)
		delete(s.durables, durableKey{h.ClientID, h.Name})
	}
	s.dropHolder(h)
}

// maxRemembered bounds a queue's selector cache.
const maxRemembered = 256

// rememberSelector lets a selector-aware virtual topic's queue go on collecting when its consumer has left.
func (s *Shard) rememberSelector(d *destination, compiled *selector.Selector) {
	h, text := d.holder, compiled.String()
	if !s.config.SelectorCache || slices.Contains(h.Selectors, text) {
		return
	}
	if _, rule, ok := s.config.Routes.Source(d.name); !ok || !rule.SelectorAware {
		return
	}
	drop := max(0, len(h.Selectors)+1-maxRemembered)
	if s.config.SingleSelectorCache {
		drop = len(h.Selectors)
	}
	h.Selectors, h.remembered = append(slices.Clone(h.Selectors[drop:]), text), append(h.remembered[drop:], compiled)
	s.log.declare(h)
}
