package shard

import (
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// deviceShare is the part of a holder that MQTT sessions have in it.
type deviceShare struct {
	sessions int               // how many have it as a subscription
	reserved map[uint64]string // a group's messages that only the member with this client id may get
}

// isDeviceGroup reports whether a holder is an MQTT shared subscription, which ends with the last of its members.
func (h *holder) isDeviceGroup() bool {
	return h.Kind == state.Durable && h.ClientID == link.GlobalClientID && strings.HasPrefix(h.Name, "$share/")
}

// isOfDevice reports whether a holder is a durable subscription that is named as an MQTT session's are.
func (h *holder) isOfDevice() bool {
	_, _, ok := link.SplitQoSName(h.Name)
	return ok && h.Kind == state.Durable
}

// servesDevice reports whether a subscription is an MQTT client's, of whatever kind.
func (h *holder) servesDevice() bool {
	c := h.consumer()
	return c != nil && c.conn.Device != nil || h.sessions > 0
}

// spurns reports whether a session's subscription has no use for a message: at QoS 0
// nothing collects while the client is away, and a leading wildcard brings no advisories.
func (h *holder) spurns(topic segment.Destination) bool {
	if h.sessions == 0 {
		return false
	}
	return len(h.consumers.Members()) == 0 && strings.HasPrefix(h.Name, link.QoSNames[0]) || isAdvisory(topic) && !isAdvisory(h.Destination)
}

// adopt gives a device's subscription the name for another QoS, so that it keeps its backlog.
func (ss *subscriptions) adopt(key durableKey) *holder {
	_, filter, ok := link.SplitQoSName(key.name)
	for _, prefix := range link.QoSNames {
		former := durableKey{clientID: key.clientID, name: prefix + filter}
		if h := ss.directory.durables[former]; ok && h != nil && ss.directory.durables[key] == nil {
			delete(ss.directory.durables, former)
			h.Name, ss.directory.durables[key] = key.name, h
			ss.ledger.Declare(h.Declare)
		}
	}
	return ss.directory.durables[key]
}

// keeperOf returns the subscription or the queue that a consumer takes from, or nil.
func (dir *directory) keeperOf(c *consumer) *holder {
	switch {
	case c == nil:
		return nil
	case c.subscription != nil:
		return c.subscription
	case dir.byName[c.Destination] != nil:
		return dir.byName[c.Destination].holder
	}
	return nil
}

// resubscribe serves an MQTT client that subscribes to a filter that it has already.
func (co *consumers) resubscribe(call call, command *link.Resubscribe) {
	c := call.conn.consumers[command.Consumer]
	if c == nil || c.stopped {
		co.calls.finish(call, link.Errorf(link.Invalid, "the subscription has ended"))
		return
	}
	if command.Durable != "" {
		if co.subscriptions.adopt(c.conn.durableKey(command.Durable)) != c.subscription {
			co.calls.finish(call, link.Errorf(link.Invalid, "the client has another durable subscription called %q", command.Durable))
			return
		}
		renamed := *c.Subscribe // its session may be reading the original
		renamed.Durable, c.Subscribe = command.Durable, &renamed
	}
	if !command.Replay {
		co.calls.finish(call, nil)
		return
	}
	call.Postpone()
	co.recents.replayRetained(co.receiverFor(c), func() { co.calls.finishDurably(co.calls.resume(call)) })
}

// receiverFor returns where a consumer's retained messages go: to its subscription, or to its queues of a virtual topic.
func (co *consumers) receiverFor(c *consumer) receiver {
	topics, _, virtual := co.config.Routes.Source(c.Destination)
	if c.subscription != nil || !virtual {
		return c.asReceiver()
	}
	prefix := strings.TrimSuffix(c.Destination.Name, topics.Name)
	return receiver{topics: []segment.Destination{topics}, holderFor: func(topic segment.Destination) *holder {
		if c.stopped || co.authorizeSource(c.conn, segment.Destination{Kind: segment.Queue, Name: prefix + topic.Name}) != nil {
			return nil
		}
		if d, err := co.destinations.ensure(segment.Destination{Kind: segment.Queue, Name: prefix + topic.Name}); err == nil {
			return d.holder
		}
		return nil
	}}
}
