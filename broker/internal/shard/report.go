package shard

import (
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// trace notes a step of a sampled message that ends now, and began at start if that is set.
func (t *turn) trace(step telemetry.Step, m *segment.Message, at segment.Destination, start time.Time, attributes ...attribute.KeyValue) {
	if start.IsZero() {
		start = t.now
	}
	t.effects.Facts = append(t.effects.Facts, telemetry.Fact{Step: step, Message: withoutBody(m), Destination: at, Start: start, End: t.now, Attributes: attributes})
}

func (t *turn) traceHop(m *segment.Message, hop dispatch.Hop) {
	attributes := []attribute.KeyValue{telemetry.RuleKey.String(hop.Rule), telemetry.FromKey.String(hop.From.String()), telemetry.MatchedKey.Bool(hop.Refusal == "")}
	if hop.Selector != "" {
		attributes = append(attributes, telemetry.SelectorKey.String(asTyped(hop.Selector)))
	}
	if hop.Refusal != "" {
		attributes = append(attributes, telemetry.ReasonKey.String(hop.Refusal))
	}
	t.trace(telemetry.Route, m, hop.To, time.Time{}, attributes...)
}

// asTyped returns a selector without the prefix that STOMP adds.
func asTyped(text string) string { return strings.TrimPrefix(text, selector.ConvertStrings) }

func (t *turn) traceDrop(m *segment.Message, reason string) {
	t.trace(telemetry.Drop, m, m.Destination, time.Time{}, telemetry.ReasonKey.String(reason))
}

func (t *turn) traceDelivery(c *consumer, d link.Delivery, since time.Time) {
	attributes := append(consumerAttributes(c.ID, c.conn, c.subscription), telemetry.DeliveriesKey.Int(int(d.Deliveries)+1))
	t.trace(telemetry.Deliver, d.Message, d.Destination, since, attributes...)
}

// consumerAttributes says who takes a message, and from which durable subscription if the holder is one.
func consumerAttributes(id string, conn *connection, from *holder) []attribute.KeyValue {
	attributes := []attribute.KeyValue{telemetry.ConsumerKey.String(id), telemetry.InstanceKey.String(conn.instance.name)}
	if conn.ClientID != "" {
		attributes = append(attributes, telemetry.ClientKey.String(conn.ClientID))
	}
	if from != nil && from.Kind == state.Durable {
		attributes = append(attributes, telemetry.SubscriptionKey.String(from.Name))
	}
	return attributes
}

func (t *turn) notice(level slog.Level, text string, args ...any) {
	t.effects.Notices = append(t.effects.Notices, Notice{Level: level, Text: text, Args: args})
}

// A notice that traffic can cause is logged once in quietPeriod for each key, and for at most maxQuiet keys.
const (
	quietPeriod = 10 * time.Second
	maxQuiet    = 100
)

func (t *turn) noticeRarely(key string, level slog.Level, text string, args ...any) bool {
	if !t.now.Before(t.quietUntil) {
		clear(t.quiet)
		t.quietUntil = t.now.Add(quietPeriod)
	}
	if t.quiet[key] || len(t.quiet) >= maxQuiet {
		return false
	}
	t.quiet[key] = true
	t.notice(level, text, args...)
	return true
}

// noticeAbout is noticeRarely for something that happened to a message.
func (t *turn) noticeAbout(m *segment.Message, level slog.Level, text string, args ...any) {
	if t.noticeRarely(text+m.Destination.Name, level, text, append(args, "message", m.ID)...) {
		t.effects.Notices[len(t.effects.Notices)-1].TraceID = m.Trace.TraceID
	}
}
