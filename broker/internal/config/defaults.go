package config

import (
	"slices"
	"strings"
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
	c.Digest = c.digest(nil)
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

// choose returns which of n entries governs d, or -1. A zero pattern is the
// default entry. As in ActiveMQ, a pattern beats a broader one, and otherwise
// the first in byte order wins. Of equal patterns, where ActiveMQ picks at
// random, the last wins.
func choose(n int, pattern func(int) segment.Destination, d segment.Destination) int {
	best, matches := -1, make([]int, 0, 16)
	for i := range n {
		if pattern(i).IsZero() {
			best = i
		} else if dispatch.Matches(pattern(i), d) {
			matches = append(matches, i)
		}
	}
	for _, i := range matches {
		p := pattern(i)
		beaten := slices.ContainsFunc(matches, func(j int) bool { return broader(p, pattern(j)) })
		if !beaten && (best < 0 || pattern(best).IsZero() || p.Name <= pattern(best).Name) {
			best = i
		}
	}
	return best
}

// broader reports whether a covers b, or is the only one of them that ends in ">".
func broader(a, b segment.Destination) bool {
	return a != b && dispatch.Matches(a, b) || strings.HasSuffix(a.Name, ".>") && !strings.HasSuffix(b.Name, ">")
}
