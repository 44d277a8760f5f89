package config

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

const (
	defaultGroupBuckets = 1024
	maxGroupBuckets     = 1 << 20
)

// entryMap is the rule for a map from patterns to entries, which takes them with or without their wrapper.
func (r *reader) entryMap(wrapper, element string, read func(n *node, isDefault bool), more rules) rule {
	entries := rules{element: func(n *node) { read(n, false) }}
	return func(n *node) {
		r.read(n, rules{
			wrapper + " entries": r.many(entries),
			"defaultEntry":       r.one(rules{element: func(n *node) { read(n, true) }}),
		}.with(entries).with(more))
	}
}

// shadows remembers the latest entry for each pattern, to warn when another takes its place.
type shadows map[segment.Destination]*node

func (s shadows) add(r *reader, n *node, pattern segment.Destination) {
	if earlier := s[pattern]; earlier != nil && earlier != n {
		r.warn(earlier, "has no effect on %s: the entry on line %d has the same pattern, and entries are not merged", pattern, n.line)
	}
	s[pattern] = n
}

func (r *reader) policyMap(n *node) {
	seen := shadows{}
	r.entryMap("policyEntries", "policyEntry", func(n *node, isDefault bool) {
		p := defaultPolicy
		p.Line = n.line
		for _, p.Pattern = range r.entry(n, isDefault, r.policyRules(&p)) {
			seen.add(r, n, p.Pattern)
			r.config.Policies = append(r.config.Policies, new(p))
		}
		r.checkPolicy(n, &p)
		r.honour(n)
	}, nil)(n)
}

func (r *reader) checkPolicy(n *node, p *Policy) {
	if p.CollectInactive && r.config.PurgePeriod == 0 {
		r.warn(n.child("gcInactiveDestinations"), "has no effect unless <broker> sets schedulePeriodForDestinationPurge")
	}
	if own := n.child("sendFailIfNoSpace"); own != nil && !own.judged && !p.FailIfNoSpace && r.config.Usage.FailIfNoSpace {
		r.differs("an entry cannot turn off what systemUsage turns on")(own)
	}
}

// set returns an action that stores a value.
func set[T any](field *T, value T) func() { return func() { *field = value } }

func (r *reader) policyRules(p *Policy) rules {
	cursor := func(vm *bool, vmNames, pagingNames string) rule {
		return r.one(rules{
			vmNames:     r.element(nil, set(vm, true)),
			pagingNames: r.element(rules{"useCache immediatePriorityDispatch": r.ignored(tuning)}),
		})
	}
	eviction := func(strategy Eviction, table rules) rule {
		return r.element(table.with(rules{"evictExpiredMessagesHighWatermark expiryCheckEnabled": r.ignored(tuning)}), set(&p.Eviction, strategy))
	}
	const everyGroup = "every group is remembered"
	return rules{
		"producerFlowControl":           r.flag(&p.ProducerFlowControl),
		"memoryLimit":                   r.size(&p.MemoryLimit),
		"sendFailIfNoSpace":             r.flag(&p.FailIfNoSpace),
		"sendFailIfNoSpaceAfterTimeout": r.millis(&p.FailAfter),

		"pendingQueuePolicy":             cursor(&p.VMQueueCursor, "vmQueueCursor", "storeCursor fileQueueCursor"),
		"pendingSubscriberPolicy":        cursor(&p.VMSubscriberCursor, "vmCursor", "fileCursor"),
		"pendingDurableSubscriberPolicy": cursor(&p.VMDurableCursor, "vmDurableCursor", "storeDurableSubscriberCursor fileDurableSubscriberCursor"),

		"queuePrefetch": r.prefetch(&p.QueuePrefetch), "queueBrowserPrefetch": r.prefetch(&p.BrowserPrefetch),
		"topicPrefetch": r.prefetch(&p.TopicPrefetch), "durableTopicPrefetch": r.prefetch(&p.DurablePrefetch),

		"strictOrderDispatch":            r.flag(&p.StrictOrderDispatch),
		"prioritizedMessages":            r.flag(&p.Prioritized),
		"useConsumerPriority":            r.flag(&p.UseConsumerPriority),
		"allConsumersExclusiveByDefault": r.flag(&p.AllExclusive),
		"alwaysRetroactive":              r.flag(&p.AlwaysRetroactive),
		"consumersBeforeDispatchStarts":  r.count(&p.ConsumersBeforeDispatch),
		"timeBeforeDispatchStarts":       r.millis(&p.TimeBeforeDispatch),

		"messageGroupMapFactory": r.one(rules{
			"messageGroupHashBucketFactory": r.element(rules{
				"bucketCount": r.integer(&p.GroupBuckets, 1, maxGroupBuckets), "cacheSize": r.ignored(tuning),
			}, set(&p.GroupBuckets, defaultGroupBuckets)),
			"simpleMessageGroupMapFactory cachedMessageGroupMapFactory": r.element(rules{"cacheSize": r.ignored(everyGroup)}, set(&p.GroupBuckets, 0)),
		}),
		"messageGroupMapFactoryType": r.groupMapType(p),

		"dispatchPolicy":             r.dispatchPolicy(p),
		"subscriptionRecoveryPolicy": r.recovery(&p.Recovery, true),
		"deadLetterStrategy":         r.deadLetterStrategy(&p.DeadLetters),
		"pendingMessageLimitStrategy": r.one(rules{
			"constantPendingMessageLimitStrategy": func(n *node) {
				limit := -1
				r.element(rules{"limit": r.integer(&limit, -1, math.MaxInt32)})(n)
				p.PendingLimit, p.LimitsPending = max(limit, 0), limit >= 0
			},
			"prefetchRatePendingMessageLimitStrategy": r.element(rules{"multiplier": r.factor(&p.PendingRate)}, set(&p.PendingRate, 0.5), set(&p.LimitsPending, true)),
		}),
		"messageEvictionStrategy": r.one(rules{
			"oldestMessageEvictionStrategy":                   eviction(EvictOldest, rules{}),
			"oldestMessageWithLowestPriorityEvictionStrategy": eviction(EvictLowestPriority, rules{}),
			"uniquePropertyMessageEvictionStrategy": func(n *node) {
				if n.child("propertyName") == nil {
					r.refuse(n, "needs propertyName")
					return
				}
				eviction(EvictSuperseded, rules{"propertyName": r.text(&p.EvictionProperty)})(n)
			},
		}),

		"expireMessagesPeriod":                           r.millis(&p.ExpiryPeriod),
		"gcInactiveDestinations":                         r.flag(&p.CollectInactive),
		"inactiveTimeoutBeforeGC inactiveTimoutBeforeGC": r.millis(&p.InactiveTimeout),

		"advisoryForConsumed":           r.flag(&p.Advise.Consumed),
		"advisoryForDelivery":           r.flag(&p.Advise.Delivered),
		"advisoryForDispatched":         r.flag(&p.Advise.Dispatched),
		"advisoryForDiscardingMessages": r.flag(&p.Advise.Discarded),
		"advisoryForSlowConsumers":      r.flag(&p.Advise.SlowConsumers),
		"advisoryForFastProducers":      r.flag(&p.Advise.FastProducers),
		"advisoryWhenFull":              r.flag(&p.Advise.Full),
		"sendAdvisoryIfNoConsumers":     r.flag(&p.Advise.NoConsumers),
		"includeBodyForAdvisory":        r.flag(&p.Advise.IncludeBody),

		"slowConsumerStrategy":         r.slowConsumerStrategy(&p.Abort),
		"usePrefetchExtension":         r.inverse(&p.StrictPrefetch),
		"allowTempDestinationStealing": r.flag(&p.SharedTemporary),
		"messageInterceptorStrategy":   r.interceptorStrategy(&p.Interceptors),

		"advancedMessageStatisticsEnabled advancedNetworkStatisticsEnabled": r.ignored(noJMX),
		"maxDestinations":       r.only("-1", r.refused("the number of destinations cannot be limited by pattern")),
		"persistJMSRedelivered": r.only("true", r.differs("a repeat is always marked as redelivered, also after a crash")),

		"maxPageSize maxBrowsePageSize maxExpirePageSize lazyDispatch": r.ignored("selectors, browsers and expiry see the whole backlog"),
		"maxQueueAuditDepth sendDuplicateFromStoreToDLQ " + auditNames: r.ignored(noAudit),
		"gcWithNetworkConsumers":     r.only("false", r.ignored("a bridge keeps a destination as any consumer does")),
		"networkBridgeFilterFactory": r.bridgeFilter(p),
		"blockedProducerWarningInterval cursorMemoryHighWaterMark storeUsageHighWaterMark doOptimzeMessageStorage minimumMessageSize " +
			"optimizeMessageStoreInFlightLimit optimizedDispatch reduceMemoryFootprint useCache useTopicSubscriptionInflightStats": r.ignored(tuning),
	}
}

func (r *reader) groupMapType(p *Policy) rule {
	return r.value(func(n *node, text string) {
		// Options may follow, as in cached?cacheSize=2048.
		kind, options, _ := strings.Cut(text, "?")
		if kind = strings.ToLower(kind); !slices.Contains([]string{"simple", "cached", "bucket"}, kind) {
			r.refuse(n, "%s is not simple, cached or bucket", n.shown())
			return
		}
		if kind == "bucket" {
			p.GroupBuckets = defaultGroupBuckets
		}
		r.options(n, options, rules{"bucketCount": r.integer(&p.GroupBuckets, 1, maxGroupBuckets), "cacheSize": r.ignored(tuning)})
	})
}

func (r *reader) dispatchPolicy(p *Policy) rule {
	use := func(policy dispatch.Policy) rule { return r.element(nil, set(&p.Dispatch, policy)) }
	builtIn := rules{
		"simpleDispatchPolicy strictOrderDispatchPolicy priorityNetworkDispatchPolicy": use(dispatch.Simple{}),

		"roundRobinDispatchPolicy":     use(dispatch.RoundRobin{}),
		"priorityDispatchPolicy":       use(dispatch.Priority{}),
		"clientIdFilterDispatchPolicy": r.refused("messages meant for one client would reach every subscriber; use selectors"),
	}
	return func(n *node) {
		// A program's own policy comes first, so that it can stand in for a built-in one.
		if members := r.members(n); len(members) == 1 {
			for _, name := range []string{members[0].name, members[0].shortName()} {
				if own := r.DispatchPolicies[name]; own != nil {
					use(own)(members[0])
					return
				}
			}
		}
		r.one(builtIn)(n)
	}
}

func (r *reader) recovery(into *dispatch.Recovery, mayWrap bool) rule {
	// With no bound at all a Recovery replays nothing, which is also what a bound of 0 asks for.
	table := rules{
		"noSubscriptionRecoveryPolicy":        r.element(nil),
		"lastImageSubscriptionRecoveryPolicy": r.element(nil, set(&into.Count, 1)),
		"fixedCountSubscriptionRecoveryPolicy": r.element(rules{
			"maximumSize": r.integer(&into.Count, 0, math.MaxInt32),
		}, set(&into.Count, 100)),
		"fixedSizedSubscriptionRecoveryPolicy": r.element(rules{
			"maximumSize": r.size(&into.Bytes), "useSharedBuffer": r.ignored("each topic has its own buffer"),
		}, set(&into.Bytes, 64<<10)),
		"timedSubscriptionRecoveryPolicy":      r.element(rules{"recoverDuration": r.millis(&into.Age)}, set(&into.Age, time.Minute)),
		"queryBasedSubscriptionRecoveryPolicy": r.refused("its query is a Java class, which cannot run here"),
	}
	if mayWrap {
		wrapped := r.recovery(into, false)
		table["retainedMessageSubscriptionRecoveryPolicy"] = r.element(rules{"wrapped": wrapped})
	}
	return r.one(table)
}
