package config

import (
	"time"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// Default returns the settings of a broker with no file. They are those of an
// empty broker element, except that the scheduler is on.
func Default() *Config {
	c := emptyBroker()
	c.Scheduler = true
	c.Routes.VirtualTopics = []dispatch.VirtualTopic{defaultVirtualTopic}
	return c
}

func emptyBroker() *Config {
	return &Config{BrokerName: "localhost", Advisories: true, OfflineDurablePeriod: 5 * time.Minute}
}

var (
	defaultVirtualTopic = dispatch.VirtualTopic{Topic: "VirtualTopic.>", Prefix: "Consumer.*."}
	defaultDeadLetters  = segment.Destination{Kind: segment.Queue, Name: "ActiveMQ.DLQ"}

	defaultPolicy = Policy{
		ProducerFlowControl: true,
		UseConsumerPriority: true,
		Dispatch:            dispatch.Simple{},
		ExpiryPeriod:        30 * time.Second,
		InactiveTimeout:     time.Minute,
		DeadLetters: DeadLetters{
			ProcessExpired: true,
			Target:         func(segment.Destination, string, string) segment.Destination { return defaultDeadLetters },
		},
	}
)

// PolicyFor returns the one policy that governs a destination, which callers must not change.
func (c *Config) PolicyFor(d segment.Destination) *Policy {
	if i := choose(len(c.Policies), func(i int) segment.Destination { return c.Policies[i].Pattern }, d); i >= 0 {
		return c.Policies[i]
	}
	return &defaultPolicy
}

// choose returns which of n entries governs d, or -1. A zero pattern is the default entry.
func choose(n int, pattern func(int) segment.Destination, d segment.Destination) int {
	best := -1
	for i := range n {
		switch p := pattern(i); {
		case p.IsZero() && best < 0:
			best = i
		case dispatch.Matches(p, d) && (best < 0 || pattern(best).IsZero() || dispatch.CompareSpecificity(p.Name, pattern(best).Name) >= 0):
			best = i
		}
	}
	return best
}
