// Package config reads an activemq.xml into the settings that the broker acts
// on, and reports what of the file is honoured, ignored and refused.
package config

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// Config is a broker's settings. It never changes: a reload makes a new one.
type Config struct {
	BrokerName string
	// Digest is equal for files that mean the same, so that instances can tell that theirs differ.
	Digest string

	Policies     []*Policy
	Routes       dispatch.Routes
	Destinations []segment.Destination // created at start
	Usage        Usage

	Advisories    bool // advisorySupport
	Scheduler     bool // schedulerSupport
	NonPersistent bool // persistent="false": every message is treated as non-persistent
	SelectorCache bool // virtualSelectorCacheBrokerPlugin
	// SingleSelectorCache keeps only a queue's latest selector.
	SingleSelectorCache bool
	PopulateUserID      bool // populateJMSXUserID
	// MaxUncommitted is how many messages a transaction may send; 0 for any number.
	MaxUncommitted int

	// PurgePeriod is how often inactive destinations are looked for; 0 for never.
	PurgePeriod time.Duration
	// OfflineDurableTimeout is how long an unused durable subscription lasts; 0 for ever.
	OfflineDurableTimeout time.Duration
	OfflineDurablePeriod  time.Duration

	Redelivery *Redelivery // redeliveryPlugin
	Timestamps *Timestamps // timeStampingBrokerPlugin
	Statistics bool        // statisticsBrokerPlugin
	// Discard is the discardingDLQBrokerPlugin: it reports whether dead letters from a destination are dropped.
	Discard func(segment.Destination) bool

	Users  *auth.Users  // nil lets anybody in
	Rights *auth.Rights // nil allows everything

	Connectors []Connector
	Bridges    []Bridge
	KeyStores  *KeyStores // sslContext
	// URLs is where clients reach this instance, by scheme. The broker fills it in.
	URLs map[string]string

	forcedMode Rewrite // forcePersistencyModeBrokerPlugin
	intercepts bool    // some policy has interceptors
}

// Connector is a transportConnector for a protocol that the broker speaks.
type Connector struct {
	Protocol string // the name of a client protocol, or "ws"
	Address  string // host:port
	// Auto lists, with commas, the protocols that an auto connector tells apart, or says "all".
	Auto string

	TLS, NeedClientAuth, WantClientAuth bool

	// These are 0 unless set.
	MaxConnections int
	MaxFrameSize   int64
	HeartBeatGrace float64 // times the agreed interval
	// MaxSilence is how long an OpenWire client may send nothing, and FirstCheck how much longer at first. Either may be Never.
	MaxSilence, FirstCheck time.Duration
	Unwatched              bool // useInactivityMonitor="false"

	AMQP AMQPOptions

	MQTT MQTT

	Line int
}

// KeyStores names Java key stores by paths that are ready to open.
type KeyStores struct {
	KeyStore, KeyStorePassword, KeyPassword string
	TrustStore, TrustStorePassword          string
}

// Usage is the systemUsage element. A limit of 0 is none.
type Usage struct {
	MemoryLimit, StoreLimit, TempLimit int64
	// MemoryPercent is percentOfJvmHeap, taken of the memory that the broker may use for messages.
	MemoryPercent int
	FailIfNoSpace bool
	FailAfter     time.Duration // sendFailIfNoSpaceAfterTimeout
}

// Policy is one policyEntry, with ActiveMQ's defaults where it is silent.
type Policy struct {
	Pattern segment.Destination // zero for the default entry
	Line    int                 // 0 for the built-in default

	ProducerFlowControl bool
	MemoryLimit         int64 // 0 for none
	// FailIfNoSpace and FailAfter are the entry's own; they add to those of Usage.
	FailIfNoSpace bool
	FailAfter     time.Duration

	// A vm cursor keeps its messages in memory, and holds producers back instead of paging.
	VMQueueCursor, VMSubscriberCursor, VMDurableCursor bool

	// Prefetches are 0 unless set, and may be PullOnly. They apply to consumers that use their protocol's default.
	QueuePrefetch, BrowserPrefetch, TopicPrefetch, DurablePrefetch int
	// With StrictPrefetch, a message counts against the prefetch until its acknowledgement has taken effect.
	StrictPrefetch bool
	Abort          Abort
	// SharedTemporary lets any connection consume from a temporary destination.
	SharedTemporary bool

	Interceptors []Rewrite // messageInterceptorStrategy

	// ReplayWhenNoConsumers lets a message go back to the broker that it came from, while its queue has no consumer here.
	ReplayWhenNoConsumers bool

	StrictOrderDispatch bool
	Prioritized         bool
	UseConsumerPriority bool
	AllExclusive        bool // allConsumersExclusiveByDefault
	AlwaysRetroactive   bool
	// Dispatch waits for so many consumers, or for so long after the first.
	ConsumersBeforeDispatch int
	TimeBeforeDispatch      time.Duration
	// GroupBuckets, if set, hashes message groups into so many buckets.
	GroupBuckets int

	Dispatch dispatch.Policy // never nil
	Recovery dispatch.Recovery

	// With LimitsPending, a non-durable subscriber keeps PendingLimit messages
	// beyond its prefetch, or PendingRate times its prefetch.
	LimitsPending    bool
	PendingLimit     int
	PendingRate      float64
	Eviction         Eviction
	EvictionProperty string

	ExpiryPeriod time.Duration // 0 for no scan
	DeadLetters  DeadLetters

	CollectInactive bool // gcInactiveDestinations
	InactiveTimeout time.Duration

	Advise Advise
}

// Eviction says which message a subscriber over its pending limit loses.
type Eviction uint8

// The eviction strategies.
const (
	EvictOldest         Eviction = iota
	EvictLowestPriority          // the oldest of the lowest priority
	EvictSuperseded              // all but the newest with each value of EvictionProperty
)

// DeadLetters is a deadLetterStrategy.
type DeadLetters struct {
	Discard                              bool
	ProcessExpired, ProcessNonPersistent bool
	Expiration                           time.Duration // of the dead letter; 0 for never
	// Target returns where a destination's dead letters go. The client id and
	// name are those of the durable subscription, if the message died in one.
	Target func(from segment.Destination, clientID, subscription string) segment.Destination
}

// Advise holds the advisoryFor… attributes.
type Advise struct {
	Consumed, Delivered, Dispatched, Discarded, SlowConsumers, FastProducers, Full, NoConsumers bool
	IncludeBody                                                                                 bool
}

// Redelivery is the redeliveryPlugin.
type Redelivery struct {
	FallbackToDeadLetter, DeadLetterWhenExceeded bool
	// Policy returns the policy of a destination, or nil.
	Policy func(segment.Destination) *RedeliveryPolicy
}

// RedeliveryPolicy says how often and how late the broker offers a rejected message again.
type RedeliveryPolicy struct {
	Maximum                 int // negative for no limit
	InitialDelay, NextDelay time.Duration
	MaximumDelay            time.Duration // 0 for none
	Multiplier              float64       // 1 without exponential back-off
	Jitter                  float64       // the fraction by which collision avoidance varies a delay
}
