package shard

import (
	"cmp"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// deadLetters ends the messages that were rejected, evicted or too late.
type deadLetters struct {
	*turn
	advisor   *advisor
	directory *directory
	holdings  *holdings
	letters   *letters
	pager     *pager
	router    *router
	schedule  *schedule
}

// Properties that dead letters and redeliveries gain, by ActiveMQ's names. Selectors match its words for the causes too.
const (
	causeProperty      = "dlqDeliveryFailureCause"
	expirationProperty = "originalExpiration"
	modeProperty       = "originalDeliveryMode"
	delayProperty      = "redeliveryDelay"
)

func withoutSubscription(p segment.Properties) segment.Properties {
	return p.Without(operate.ClientIDProperty).Without(operate.SubscriptionProperty)
}

func longValue(n int64) segment.Value { return segment.Value{Type: segment.Long, Number: n} }

// reject ends a message that its consumer has refused.
func (dl *deadLetters) reject(h *holder, slot cursors.Slot, by *connection, cause string, amendment segment.Properties) {
	dl.pager.withBody(h, slot, func(m *segment.Message) {
		m = amended(m, amendment)
		cause := cmp.Or(cause, "the consumer rejected it")
		f := fate{state.DeadLettered, dl.actor(by), cause}
		if h.Kind == state.Subscriber {
			dl.discard(h, m, cause+", and its subscription is not durable")
		} else if again, deadLetter := dl.redeliverLater(h, slot.Number, m); !again && deadLetter {
			f.reason = dl.send(h, slot.Number, m, cause, false)
		} else if !again {
			f.reason += ", and the redelivery plugin keeps no dead letter"
			dl.discard(h, m, f.reason)
		} else {
			f.kind, f.reason = state.Moved, cause+", and the redelivery plugin will offer it again"
		}
		dl.holdings.end(h, slot, m, f)
	})
}

// expire ends a message whose time is up.
func (dl *deadLetters) expire(h *holder, slot cursors.Slot) {
	dl.pager.withBody(h, slot, func(m *segment.Message) {
		dl.directory.countersFor(h, m).Expired++
		if m.Trace.Sampled() {
			dl.trace(telemetry.Expire, m, h.source(m), time.Time{})
		}
		dl.advisor.message("Expired", h, m)
		reason := dl.send(h, slot.Number, m, "java.lang.Throwable: Message Expired. Expiration:"+strconv.FormatInt(m.Expiration, 10), true)
		dl.holdings.end(h, slot, m, fate{kind: state.Expired, reason: strings.TrimPrefix(reason, "java.lang.Throwable: ")})
	})
}

// send makes a dead letter of a message if the policy has it so. It returns the cause, with why there is no letter.
func (dl *deadLetters) send(h *holder, number uint64, m *segment.Message, cause string, expired bool) string {
	from := h.source(m)
	rule := dl.config.PolicyFor(from).DeadLetters
	var to segment.Destination
	switch {
	case rule.Discard || dl.config.Discard != nil && dl.config.Discard(from):
		cause += ", and the policy discards dead letters"
	case expired && !rule.ProcessExpired:
		cause += ", and processExpired is off"
	case !m.Persistent && !rule.ProcessNonPersistent:
		cause += ", and processNonPersistent is off"
	case expired && isDeadLetter(m):
		cause += " as a dead letter"
	default:
		to = rule.Target(from, h.ClientID, h.Name)
	}
	if to.IsZero() || to == from {
		dl.discard(h, m, cause)
		return cause
	}
	// A letter is one subscription's own if that has rejected the message, or has a dead letter queue to itself.
	own := h.Kind == state.Durable && (!expired || to != rule.Target(from, "", ""))
	if h.Kind != state.Destination && !own && !dl.letters.isFirst(number, m.ID, letterRoute{from, to}) {
		return cause
	}
	dl.directory.countersFor(h, m).DeadLettered++
	if m.Trace.Sampled() {
		dl.trace(telemetry.DeadLetter, m, from, time.Time{}, telemetry.ReasonKey.String(cause), telemetry.TargetKey.String(to.String()))
	}
	dl.advisor.message("MessageDLQd", h, m)
	dead := dl.asDeadLetter(m, from, to, cause, rule)
	if own {
		dead.Properties = dead.Properties.With(operate.ClientIDProperty, segment.StringValue(h.ClientID)).With(operate.SubscriptionProperty, segment.StringValue(h.Name))
	}
	dl.router.publish(dead, 0)
	return cause
}

func isDeadLetter(m *segment.Message) bool {
	_, hasCause := m.Properties.Get(causeProperty)
	return hasCause && !m.Original.IsZero()
}

func (dl *deadLetters) asDeadLetter(m *segment.Message, from, to segment.Destination, cause string, rule config.DeadLetters) *segment.Message {
	dead := *dl.arrivingAgain(m)
	dead.Destination, dead.Original, dead.Expiration, dead.Persistent = to, from, 0, true
	dead.Properties = withoutSubscription(dead.Properties).With(causeProperty, segment.StringValue(cause)).With(expirationProperty, longValue(m.Expiration))
	if !m.Persistent {
		dead.Properties = dead.Properties.With(modeProperty, segment.StringValue("NON_PERSISTENT"))
	}
	if rule.Expiration > 0 {
		dead.Expiration = dl.now.Add(rule.Expiration).UnixMilli()
	}
	return &dead
}

func (dl *deadLetters) discard(h *holder, m *segment.Message, reason string) {
	dl.directory.countersFor(h, m).Discarded++
	if m.Trace.Sampled() {
		dl.trace(telemetry.DeadLetter, m, h.source(m), time.Time{}, telemetry.ReasonKey.String("discarded: "+reason))
	}
}

// redeliverLater applies the redelivery plugin. It reports whether the message
// will be offered again, and if not, whether it is to be a dead letter.
func (dl *deadLetters) redeliverLater(h *holder, number uint64, m *segment.Message) (again, deadLetter bool) {
	plugin := dl.config.Redelivery
	if plugin == nil || h.Kind != state.Destination {
		return false, true
	}
	policy, count := plugin.Policy(h.Destination), h.counts.Get(number)
	if policy == nil {
		return false, plugin.FallbackToDeadLetter
	}
	if policy.Maximum >= 0 && int64(count) >= int64(policy.Maximum) {
		return false, plugin.DeadLetterWhenExceeded
	}
	delay := redeliveryDelay(policy, count, m.ID)
	later := *forwarded(m, h.Destination)
	later.Properties = m.Properties.With(delayProperty, longValue(delay.Milliseconds()))
	dl.directory.countersFor(h, m).Redelivered++
	dl.schedule.add(&later, state.Job{Due: dl.now.Add(delay).UnixMilli()}, count+1)
	return true, false
}

// longestDelay keeps exponential back-off from overflowing.
const longestDelay = 365 * 24 * time.Hour

func redeliveryDelay(policy *config.RedeliveryPolicy, count uint32, id segment.MessageID) time.Duration {
	delay := float64(policy.InitialDelay)
	if count > 0 && policy.Multiplier > 1 && policy.InitialDelay > 0 {
		delay *= math.Pow(policy.Multiplier, float64(count))
	} else if count > 0 {
		delay = float64(policy.NextDelay) * math.Pow(max(policy.Multiplier, 1), float64(count-1))
	}
	delay = min(delay, float64(cmp.Or(policy.MaximumDelay, longestDelay)))
	// The id stands in for a random number, so that a replay gives the same delay.
	hash := fnv.New32a()
	_, _ = hash.Write(append(id.AppendTo(nil), byte(count)))
	return time.Duration(delay * (1 + policy.Jitter*(float64(hash.Sum32())/math.MaxInt32-1)))
}
