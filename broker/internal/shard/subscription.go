package shard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// subscriptions makes and ends the holders that take a share of topics.
type subscriptions struct {
	*turn
	advisor   *advisor
	directory *directory
	holdings  *holdings
	ledger    *ledger.Ledger

	durableBytes int
	orphans      map[string]*holder // subscribers' holders that wait for their consumer, by Owner
	shared       map[string]*holder // the shared ones that are not durable, likewise
}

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
	drops     operate.Drops
	// loggedOffline is the OfflineSince that the log has.
	loggedOffline int64
}

func (s *subscription) countDrop(kind state.EventKind) {
	switch kind {
	case state.Expired:
		s.drops.Expired++
	case state.DeadLettered:
		s.drops.Rejected++
	case state.Purged:
		s.drops.Deleted++
	}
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

// consumer returns a subscription's first consumer, or nil while it is offline.
func (h *holder) consumer() *consumer {
	if members := h.consumers.Members(); len(members) > 0 {
		return members[0].consumer
	}
	return nil
}

// covers reports whether a topic is among those that a subscription names.
func (h *holder) covers(topic segment.Destination) bool {
	return slices.ContainsFunc(h.Destination.Parts(), func(part segment.Destination) bool { return dispatch.Matches(part, topic) })
}

// wants reports whether a subscription takes a message of a topic.
func (h *holder) wants(m *segment.Message, topic segment.Destination) bool {
	return (h.local == nil || !h.local.sent(m)) && !h.spurns(topic) && dispatch.Selects(h.selector, m, topic, 0)
}

func (ss *subscriptions) open(c *consumer, topics []segment.Destination) (*holder, *link.Error) {
	declare := state.Declare{Destination: joinList(topics), Selector: c.Selector, NoLocal: c.NoLocal}
	if c.Durable != "" {
		return ss.openDurable(c, declare)
	}
	if c.Shared != "" {
		return ss.openShared(c, declare)
	}
	declare.Kind, declare.Owner = state.Subscriber, fmt.Sprintf("%s/%d", c.conn.instance.name, c.Consumer)
	if h := ss.orphans[declare.Owner]; h != nil {
		delete(ss.orphans, declare.Owner)
		return h, nil
	}
	return ss.create(declare, c.selector), nil
}

func joinList(parts []segment.Destination) segment.Destination {
	names := []string{parts[0].Name}
	for _, part := range parts[1:] {
		names = append(names, part.String())
	}
	return segment.Destination{Kind: parts[0].Kind, Name: strings.Join(names, ",")}
}

func (ss *subscriptions) create(declare state.Declare, compiled *selector.Selector) *holder {
	h := ss.holdings.create(declare)
	h.selector, h.fresh = compiled, true
	if ss.listen(h); h.Kind == state.Durable {
		ss.advisor.subscribed(h)
	}
	return h
}

func (ss *subscriptions) openDurable(c *consumer, declare state.Declare) (*holder, *link.Error) {
	if c.conn.ID == "" {
		return nil, link.Errorf(link.Unavailable, "the connection is closed")
	}
	key := c.conn.subscriptionKey(c.Durable, c.Global)
	h := ss.directory.durables[key]
	if h == nil && c.conn.Device != nil {
		h = ss.adopt(key)
	}
	if h != nil && !h.admits(c, declare) {
		if err := ss.checkIdleAndOwn(c.conn, h); err != nil {
			return nil, err
		}
		if !h.matches(declare) {
			ss.drop(h)
			h = nil
		}
	}
	if h == nil {
		var err *link.Error
		declare.User = c.conn.User
		if h, err = ss.createDurable(key, declare, c.selector); err != nil {
			return nil, err
		}
	}
	h.OfflineSince = 0
	ss.logPresence(h)
	return h, nil
}

func (ss *subscriptions) createDurable(key durableKey, declare state.Declare, compiled *selector.Selector) (*holder, *link.Error) {
	if len(ss.directory.durables) >= MaxDurables {
		return nil, link.Errorf(link.OverLimit, "over the limit of %d durable subscriptions", MaxDurables)
	}
	if ss.durableBytes+durableBytes(declare) > MaxDurableBytes {
		return nil, link.Errorf(link.OverLimit, "over the limit of %d bytes in the topics and selectors of durable subscriptions", MaxDurableBytes)
	}
	declare.Kind, declare.ClientID, declare.Name = state.Durable, key.clientID, key.name
	h := ss.create(declare, compiled)
	ss.directory.durables[key] = h
	return h, nil
}

// logPresence logs a durable subscription's OfflineSince. Its client waits for that only if the subscription's life depends on it.
func (ss *subscriptions) logPresence(h *holder) {
	if !ss.ledger.IsDeclared(h.Holder) || ss.config.OfflineDurableTimeout > 0 {
		ss.ledger.Declare(h.Declare)
	} else if h.OfflineSince != h.loggedOffline {
		ss.ledger.Redeclare(h.Declare)
	}
	h.loggedOffline = h.OfflineSince
}

// sameSelector lets a subscription keep its backlog when its client changes protocol.
func sameSelector(a, b string) bool {
	return strings.TrimPrefix(a, selector.ConvertStrings) == strings.TrimPrefix(b, selector.ConvertStrings)
}

func (ss *subscriptions) checkOwn(conn *connection, h *holder) *link.Error {
	if ss.config.Users != nil && h.User != "" && h.User != conn.User {
		return link.Errorf(link.Forbidden, "durable subscription %q of client %q belongs to another user", h.Name, h.ClientID)
	}
	return nil
}

func (ss *subscriptions) checkIdleAndOwn(conn *connection, h *holder) *link.Error {
	if err := ss.checkOwn(conn, h); err != nil {
		return err
	}
	if h.consumer() != nil {
		return link.Errorf(link.Invalid, "durable subscription %q of client %q is in use", h.Name, h.ClientID)
	}
	return nil
}

func (ss *subscriptions) findDurable(conn *connection, name string, global bool) (*holder, *link.Error) {
	key := conn.subscriptionKey(name, global)
	if h := ss.directory.durables[key]; h != nil {
		return h, nil
	}
	return nil, link.Errorf(link.BadDestination, "client %q has no durable subscription %q", key.clientID, name)
}

func (ss *subscriptions) removeDurable(conn *connection, remove *link.RemoveDurable) *link.Error {
	h, err := ss.findDurable(conn, remove.Name, remove.Global)
	if err == nil {
		err = ss.checkIdleAndOwn(conn, h)
	}
	if err == nil {
		ss.drop(h)
	}
	return err
}

// listen makes a subscription receive from the topics that it matches, now and later.
func (ss *subscriptions) listen(h *holder) {
	if h.Kind == state.Durable {
		ss.durableBytes += durableBytes(h.Declare)
		ss.directory.fileDurable(h)
	}
	parts := h.Destination.Parts()
	h.wide = len(parts) > 1 || dispatch.IsPattern(h.Destination.Name)
	for _, part := range parts {
		ss.directory.topicPatterns.Add(part, h)
		for _, d := range ss.directory.index.Find(part) {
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

// close follows the end of a subscription's consumer.
func (ss *subscriptions) close(h *holder) {
	if h.consumer() != nil {
		return
	}
	if h.Kind == state.Subscriber || h.isDeviceGroup() && h.sessions == 0 {
		ss.drop(h)
	} else {
		h.OfflineSince = ss.now.UnixMilli()
		ss.logPresence(h)
	}
}

func (ss *subscriptions) drop(h *holder) {
	for _, part := range h.Destination.Parts() {
		ss.directory.topicPatterns.Remove(part, h)
	}
	for d := range h.topics {
		d.subscribers.Remove(h)
		d.lastUsed = ss.now
	}
	if h.Kind == state.Durable {
		ss.advisor.unsubscribed(h)
		ss.durableBytes -= durableBytes(h.Declare)
		ss.directory.unfileDurable(h)
		delete(ss.directory.durables, durableKey{h.ClientID, h.Name})
	}
	delete(ss.shared, h.Owner)
	ss.holdings.drop(h)
}
