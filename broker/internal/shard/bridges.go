package shard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// isBridge reports whether the connection stands for another broker.
func (conn *connection) isBridge() bool { return conn.Peer != "" }

// mayName reports whether a connection may give a temporary destination this name. A bridge stands in for connections elsewhere.
func (conn *connection) mayName(name string) bool {
	if conn.isBridge() {
		return true
	}
	// With a further colon allowed, a connection named "ID" could take the names of all others.
	own, named := strings.CutPrefix(name, conn.ID+":")
	return named && !strings.Contains(own, ":")
}

func (h *holder) isBridged() bool { return h.consumer() != nil && h.consumer().conn.isBridge() }

// subscribed tells bridges of a durable subscription, which wants messages whether it is in use or not.
func (adv *advisor) subscribed(h *holder) {
	if !adv.config.Advisories {
		return
	}
	// A bridge hears of its own only in a replay, and so knows which are left of an earlier time.
	unconcerned := func(l *holder) bool { return !l.isBridged() || l.consumer().conn.ClientID == h.ClientID }
	for _, topic := range topicsAbout(h) {
		if bridges := slices.DeleteFunc(adv.directory.topicPatterns.Find(topic), unconcerned); len(bridges) > 0 {
			adv.tell(bridges, topic, subscriptionAdvisory(h))
		}
	}
}

func (adv *advisor) replaySubscriptions(bridge *holder, wanted func(topic segment.Destination) bool) {
	for _, h := range slices.SortedFunc(maps.Values(adv.directory.durables), func(a, b *holder) int { return cmp.Compare(a.Holder, b.Holder) }) {
		for _, topic := range topicsAbout(h) {
			if wanted(topic) {
				adv.tell([]*holder{bridge}, topic, subscriptionAdvisory(h))
			}
		}
	}
}

// topicsAbout returns the advisory topics for a subscription's coming and going.
func topicsAbout(h *holder) (topics []segment.Destination) {
	for _, part := range h.Destination.Parts() {
		if !isAdvisory(part) {
			topics = append(topics, topicAbout("Consumer", part))
		}
	}
	return topics
}

func subscriptionAdvisory(h *holder) advisory {
	return advisory{body: link.Advisory{Subscription: &link.ConsumerAdvisory{
		ID: fmt.Sprintf("subscription:1:%d", h.Holder), Destination: h.Destination, ClientID: h.ClientID, Durable: h.Name, Selector: h.Selector,
	}}}
}

func (adv *advisor) unsubscribed(h *holder) {
	for _, topic := range topicsAbout(h) {
		adv.advise(topic, func() advisory {
			return advisory{body: link.Advisory{Unsubscribed: &link.UnsubscribeAdvisory{ClientID: h.ClientID, Name: h.Name}}}
		})
	}
}
