package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

const (
	auditNames = "enableAudit maxAuditDepth maxProducersToAudit"
	noAudit    = "the detection of duplicates needs no tuning"
)

func (r *reader) deadLetterStrategy(into *DeadLetters) rule {
	strategy := func(table rules, first ...func()) rule {
		return r.element(table.with(rules{
			"processExpired":       r.flag(&into.ProcessExpired),
			"processNonPersistent": r.flag(&into.ProcessNonPersistent),
			"expiration":           r.millis(&into.Expiration),
			auditNames:             r.ignored(noAudit),
		}), first...)
	}
	own := &individual{queuePrefix: "ActiveMQ.DLQ.Queue.", topicPrefix: "ActiveMQ.DLQ.Topic.", queueForQueues: true, queueForTopics: true}
	return r.one(rules{
		"discarding discardingDeadLetterStrategy": strategy(rules{"deadLetterQueue": r.ignored("nothing is kept")}, set(&into.Discard, true)),
		"sharedDeadLetterStrategy":                strategy(rules{"deadLetterQueue": r.deadLetterQueue(into)}),
		"individualDeadLetterStrategy": strategy(rules{
			"queuePrefix": r.text(&own.queuePrefix), "queueSuffix": r.text(&own.queueSuffix),
			"topicPrefix": r.text(&own.topicPrefix), "topicSuffix": r.text(&own.topicSuffix),

			"useQueueForQueueMessages":        r.flag(&own.queueForQueues),
			"useQueueForTopicMessages":        r.flag(&own.queueForTopics),
			"destinationPerDurableSubscriber": r.flag(&own.perSubscriber),
		}, set(&into.Target, own.target)),
	})
}

// deadLetterQueue takes a <queue> or <topic> inside it, or a name as its text.
func (r *reader) deadLetterQueue(into *DeadLetters) rule {
	return func(n *node) {
		var named []segment.Destination
		if len(n.children) == 0 && !strings.HasPrefix(n.text, "#") {
			r.names(segment.Queue, &named)(n)
		} else {
			r.one(r.destinations(func(_ *node, d segment.Destination) { named = append(named, d) }))(n)
		}
		if len(named) > 1 || len(named) == 1 && (dispatch.IsPattern(named[0].Name) || named[0].Kind.IsTemporary()) {
			r.refuse(n, "must be one queue or topic, not a list or a pattern")
		} else if len(named) == 1 {
			into.Target = func(segment.Destination, string, string) segment.Destination { return named[0] }
		}
	}
}

// individual gives each destination its own dead letter queue.
type individual struct {
	queuePrefix, queueSuffix, topicPrefix, topicSuffix string
	queueForQueues, queueForTopics, perSubscriber      bool
}

func (s *individual) target(from segment.Destination, clientID, subscription string) segment.Destination {
	prefix, suffix, toQueue := s.topicPrefix, s.topicSuffix, s.queueForTopics
	if from.Kind.IsQueue() {
		prefix, suffix, toQueue = s.queuePrefix, s.queueSuffix, s.queueForQueues
	}
	if s.perSubscriber && subscription != "" {
		suffix = "." + clientID + ":" + subscription + suffix
	}
	target := segment.Destination{Kind: segment.Topic, Name: prefix + from.Name + suffix}
	if toQueue {
		target.Kind = segment.Queue
	}
	return target
}

func (r *reader) discardingPlugin(n *node) {
	all, temporaryQueues, temporaryTopics := true, true, true
	var only []*regexp.Regexp
	r.element(rules{
		"dropAll": r.flag(&all), "dropTemporaryQueues": r.flag(&temporaryQueues), "dropTemporaryTopics": r.flag(&temporaryTopics),
		"dropOnly": r.value(func(n *node, text string) {
			for expression := range strings.FieldsSeq(text) {
				if pattern, err := regexp.Compile("^(?:" + expression + ")$"); err != nil {
					r.refuse(n, "%s is not a list of regular expressions with spaces between", n.shown())
				} else {
					only = append(only, pattern)
				}
			}
		}),
		"reportInterval": r.ignored("the metrics count what is dropped"),
	})(n)
	if all && len(only) > 0 {
		r.warn(n.child("dropOnly"), `all dead letters are dropped, not only these, unless dropAll="false"`)
	}
	r.behindFuncs = append(r.behindFuncs, all, temporaryQueues, temporaryTopics, only)
	r.config.Discard = func(d segment.Destination) bool {
		return all || d.Kind == segment.TempQueue && temporaryQueues || d.Kind == segment.TempTopic && temporaryTopics ||
			slices.ContainsFunc(only, func(pattern *regexp.Regexp) bool { return pattern.MatchString(d.Name) })
	}
}

func (r *reader) redeliveryPlugin(n *node) {
	if !r.config.Scheduler {
		r.refuse(n, `needs schedulerSupport="true" on <broker>`)
		return
	}
	var patterns []segment.Destination
	var policies []RedeliveryPolicy
	seen := shadows{}
	plugin := &Redelivery{FallbackToDeadLetter: true, DeadLetterWhenExceeded: true, Policy: func(d segment.Destination) *RedeliveryPolicy {
		if i := choose(len(patterns), func(i int) segment.Destination { return patterns[i] }, d); i >= 0 {
			return &policies[i]
		}
		return nil
	}}
	entries := r.entryMap("redeliveryPolicyEntries", "redeliveryPolicy", func(n *node, isDefault bool) {
		policy, matched := r.redeliveryPolicy(n, isDefault)
		for _, pattern := range matched {
			seen.add(r, n, pattern)
			patterns, policies = append(patterns, pattern), append(policies, policy)
		}
	}, nil)
	r.element(rules{
		"fallbackToDeadLetter":          r.flag(&plugin.FallbackToDeadLetter),
		"sendToDlqIfMaxRetriesExceeded": r.flag(&plugin.DeadLetterWhenExceeded),
		"redeliveryPolicyMap":           r.one(rules{"redeliveryPolicyMap": entries}),
	})(n)
	r.behindFuncs = append(r.behindFuncs, plugin.FallbackToDeadLetter, plugin.DeadLetterWhenExceeded, patterns, policies)
	r.config.Redelivery = plugin
}

func (r *reader) redeliveryPolicy(n *node, isDefault bool) (RedeliveryPolicy, []segment.Destination) {
	p := RedeliveryPolicy{Maximum: 6, InitialDelay: time.Second, NextDelay: time.Second, Multiplier: 5}
	exponential, avoidCollisions, percent := false, false, 15
	patterns := r.entry(n, isDefault, rules{
		"maximumRedeliveries":       r.integer(&p.Maximum, -1, 1<<31-1),
		"initialRedeliveryDelay":    r.millis(&p.InitialDelay),
		"redeliveryDelay":           r.millis(&p.NextDelay),
		"maximumRedeliveryDelay":    r.millis(&p.MaximumDelay),
		"useExponentialBackOff":     r.flag(&exponential),
		"backOffMultiplier":         r.factor(&p.Multiplier),
		"useCollisionAvoidance":     r.flag(&avoidCollisions),
		"collisionAvoidancePercent": r.integer(&percent, 0, 100),
		"preDispatchCheck":          r.ignored("it applies to a client's policy only"),
	})
	if !exponential || p.Multiplier <= 1 {
		p.Multiplier, p.MaximumDelay = 1, 0
		for _, c := range n.children {
			if c.is("backOffMultiplier maximumRedeliveryDelay") && !c.judged {
				r.ignore(c, "it counts only with useExponentialBackOff and a multiplier above 1")
			}
		}
	}
	if avoidCollisions {
		p.Jitter = float64(percent) / 100
	}
	r.honour(n)
	return p, patterns
}
