package telemetry

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/segment"
)

// Step is a stage in a message's story.
type Step string

// The steps that the shard reports. A session reports the first, "accept", itself.
const (
	Hold       Step = "hold"        // flow control kept it waiting
	Route      Step = "route"       // one target or filter, with the verdict
	Drop       Step = "drop"        // it reached no target, or was a duplicate
	Schedule   Step = "schedule"    // it waits for its time
	Commit     Step = "commit"      // its segment is in the store, or the standby has it
	PageOut    Step = "page out"    // it left memory for the store
	PageIn     Step = "page in"     // it was read back
	Deliver    Step = "deliver"     // a consumer got it; the span covers the wait
	Settle     Step = "settle"      // the consumer acknowledged it
	Redeliver  Step = "redeliver"   // it came back from a consumer
	Expire     Step = "expire"      // its time to live ran out
	Evict      Step = "evict"       // a slow subscriber lost it
	DeadLetter Step = "dead-letter" // it went to a dead letter queue, or was discarded instead
	Move       Step = "move"        // an operator moved or purged it
)

// Attributes of facts, beside those of OpenTelemetry's messaging conventions.
const (
	LimitKey      = attribute.Key("weirmq.limit")
	RuleKey       = attribute.Key("weirmq.route.rule")
	FromKey       = attribute.Key("weirmq.route.from")
	SelectorKey   = attribute.Key("weirmq.selector")
	MatchedKey    = attribute.Key("weirmq.route.matched")
	ReasonKey     = attribute.Key("weirmq.reason")
	SegmentKey    = attribute.Key("weirmq.segment")
	StandbyKey    = attribute.Key("weirmq.standby")
	FallbackKey   = attribute.Key("weirmq.standby.fallback")
	ConsumerKey   = attribute.Key("weirmq.consumer.id")
	InstanceKey   = attribute.Key("weirmq.consumer.instance")
	DeliveriesKey = attribute.Key("weirmq.delivery.count")
	TargetKey     = attribute.Key("weirmq.target")
	DueKey        = attribute.Key("weirmq.due")

	ClientKey       = attribute.Key("messaging.client.id")
	SubscriptionKey = attribute.Key("messaging.destination.subscription.name")
)

// Fact is something that happened to a sampled message. The shard loop only
// notes it; the span is made elsewhere, as a child of the message's Trace.
type Fact struct {
	Step        Step
	Message     *segment.Message // may lack its body
	Destination segment.Destination
	Start, End  time.Time
	Attributes  []attribute.KeyValue
	Link        trace.SpanContext // of a commit, the span of its segment's PUT
}
