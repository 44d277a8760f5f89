package dispatch

import (
	"cmp"
	"slices"

	"github.com/weirmq/weirmq/segment"
)

// Subscriber is a subscription of a topic, as a Policy sees it.
type Subscriber interface {
	ClientID() string
	// Priority is the consumer's priority; higher is preferred.
	Priority() int
}

// Policy chooses which subscribers of a topic get a message, and in what
// order they are served. An embedding program can supply its own.
//
// Choose receives the subscribers whose selectors match, oldest first, and how
// many messages the topic has had before. It may reorder the slice and returns
// it or a part of it. It runs on the broker's one ordering goroutine, so it
// must not block, and must neither change the message nor keep the slice.
type Policy interface {
	Choose(m *segment.Message, turn uint64, matching []Subscriber) []Subscriber
}

// Simple copies every message to every subscriber. Since a shard handles one
// message at a time, all subscribers see one total order, which makes this
// ActiveMQ's strict order policy as well. It also stands
// in for the priority network policy.
type Simple struct{}

// Choose implements Policy.
func (Simple) Choose(_ *segment.Message, _ uint64, matching []Subscriber) []Subscriber {
	return matching
}

// RoundRobin copies every message to every subscriber, and each is served first in turn.
type RoundRobin struct{}

// Choose implements Policy.
func (RoundRobin) Choose(_ *segment.Message, turn uint64, matching []Subscriber) []Subscriber {
	if len(matching) > 1 {
		first := turn % uint64(len(matching))
		slices.Reverse(matching[:first])
		slices.Reverse(matching[first:])
		slices.Reverse(matching)
	}
	return matching
}

// Priority copies every message to every subscriber, in order of priority.
type Priority struct{}

// Choose implements Policy.
func (Priority) Choose(_ *segment.Message, _ uint64, matching []Subscriber) []Subscriber {
	slices.SortStableFunc(matching, func(a, b Subscriber) int { return cmp.Compare(b.Priority(), a.Priority()) })
	return matching
}
