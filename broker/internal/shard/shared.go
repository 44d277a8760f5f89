package shard

import (
	"fmt"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// A shared subscription is one holder with several consumers, among which it is dealt out like a queue.

// subscriptionKey names a subscription of this connection's, or a global one.
func (conn *connection) subscriptionKey(name string, global bool) durableKey {
	if global {
		return durableKey{link.GlobalClientID, name}
	}
	return conn.durableKey(name)
}

// matches reports whether a subscription takes what a consumer asks for.
func (h *holder) matches(asked state.Declare) bool {
	return h.Destination == asked.Destination && sameSelector(h.Selector, asked.Selector) && h.NoLocal == asked.NoLocal
}

// admits reports whether a consumer may join a durable subscription as it is, whoever made it.
func (h *holder) admits(c *consumer, asked state.Declare) bool {
	if other := h.consumer(); other != nil {
		return c.Shared != "" && other.Shared != "" && h.matches(asked)
	}
	return c.Global && h.matches(asked)
}

// openShared finds or makes a shared subscription that lasts while it has a consumer.
func (ss *subscriptions) openShared(c *consumer, declare state.Declare) (*holder, *link.Error) {
	key := c.conn.subscriptionKey(c.Shared, c.Global)
	declare.Kind, declare.Owner = state.Subscriber, fmt.Sprintf("shared %q %q", key.clientID, key.name)
	h := ss.shared[declare.Owner]
	if orphan := ss.orphans[declare.Owner]; orphan != nil {
		delete(ss.orphans, declare.Owner)
		h = orphan
	}
	switch {
	case h == nil:
		h = ss.create(declare, c.selector)
	case h.matches(declare):
	case h.consumer() != nil:
		return nil, link.Errorf(link.Invalid, "shared subscription %q is in use with another topic or selector", c.Shared)
	default:
		ss.drop(h)
		h = ss.create(declare, c.selector)
	}
	ss.shared[declare.Owner] = h
	return h, nil
}

// describeDurable answers a link.FindDurable.
func (ss *subscriptions) describeDurable(conn *connection, find *link.FindDurable) (link.FoundDurable, *link.Error) {
	h, err := ss.findDurable(conn, find.Name, find.Global)
	if err == nil {
		err = ss.checkOwn(conn, h)
	}
	if err != nil {
		return link.FoundDurable{}, err
	}
	return link.FoundDurable{Destination: h.Destination, Selector: asTyped(h.Selector), NoLocal: h.NoLocal}, nil
}
