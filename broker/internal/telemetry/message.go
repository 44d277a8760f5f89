package telemetry

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/segment"
)

// Attributes from OpenTelemetry's messaging conventions.
const (
	systemKey        = attribute.Key("messaging.system")
	operationKey     = attribute.Key("messaging.operation.name")
	operationTypeKey = attribute.Key("messaging.operation.type")
	destinationKey   = attribute.Key("messaging.destination.name")
	temporaryKey     = attribute.Key("messaging.destination.temporary")
	messageIDKey     = attribute.Key("messaging.message.id")
	correlationKey   = attribute.Key("messaging.message.conversation_id")
	bodySizeKey      = attribute.Key("messaging.message.body.size")
	errorTypeKey     = attribute.Key("error.type")
	protocolKey      = attribute.Key("network.protocol.name")

	kindKey       = attribute.Key("weirmq.destination.kind")
	persistentKey = attribute.Key("weirmq.message.persistent")
)

const (
	accept Step = "accept"

	maxText       = 256   // bytes of a user's text in an attribute
	maxTraceState = 512   // what W3C Trace Context asks to be passed on
	maxBacklog    = 16384 // facts that wait to become spans
)

// Accept decides whether a message is traced. If so, it sets the message's
// Trace and returns the span of its acceptance, and otherwise nil.
func (t *Telemetry) Accept(m *segment.Message, protocol, clientID string) trace.Span {
	traceparent, _ := m.Properties.Get("traceparent")
	if !t.sampler.message(traceparent.Text) {
		return nil
	}
	tracestate, _ := m.Properties.Get("tracestate")
	if len(tracestate.Text) > maxTraceState {
		tracestate.Text = ""
	}
	ctx := propagation.TraceContext{}.Extract(context.WithValue(context.Background(), chosen{}, true),
		propagation.MapCarrier{"traceparent": traceparent.Text, "tracestate": strings.Clone(tracestate.Text)})

	attributes := []attribute.KeyValue{protocolKey.String(protocol), bodySizeKey.Int(len(m.Body)), persistentKey.Bool(m.Persistent)}
	if clientID != "" {
		attributes = append(attributes, ClientKey.String(clientID))
	}
	span := t.startSpan(ctx, Fact{Step: accept, Message: m, Attributes: attributes})
	m.Trace = segment.Trace{TraceID: span.SpanContext().TraceID(), SpanID: span.SpanContext().SpanID()}
	return span
}

// Fail marks a span as failed. The reason may quote a client, and a single
// string that is not UTF-8 would have the exporter drop its whole batch.
func Fail(span trace.Span, errorType, reason string) {
	span.SetAttributes(errorTypeKey.String(cmp.Or(errorType, "_OTHER")))
	span.SetStatus(codes.Error, clip(reason))
}

// backlog holds facts on their way from the shard loop.
type backlog struct {
	mu      sync.Mutex
	waiting []Fact
	wake    chan struct{}
	making  sync.Mutex // held while facts are neither here nor spans yet
}

// Report has spans made of facts. It never blocks: what does not fit is counted and dropped.
func (t *Telemetry) Report(facts []Fact) {
	if len(facts) == 0 || t.sampler.off() {
		return
	}
	b := &t.facts
	b.mu.Lock()
	fitting := min(len(facts), maxBacklog-len(b.waiting))
	for _, f := range facts[:fitting] {
		if m := f.Message; m != nil && m.Trace.Sampled() {
			// A waiting fact must not keep a body in memory.
			f.Message = &segment.Message{ID: m.ID, Destination: m.Destination, CorrelationID: m.CorrelationID, Trace: m.Trace}
			b.waiting = append(b.waiting, f)
		}
	}
	b.mu.Unlock()
	t.dropped.Add(int64(len(facts) - fitting))
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (t *Telemetry) makeSpansUntil(ctx context.Context) {
	for {
		select {
		case <-t.facts.wake:
			t.makeSpans()
		case <-ctx.Done():
			return
		}
	}
}

// makeSpans returns once every fact reported so far is a span.
func (t *Telemetry) makeSpans() {
	b := &t.facts
	b.making.Lock()
	defer b.making.Unlock()
	b.mu.Lock()
	facts := b.waiting
	b.waiting = nil
	b.mu.Unlock()
	for _, f := range facts {
		ctx := trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: f.Message.Trace.TraceID, SpanID: f.Message.Trace.SpanID, TraceFlags: trace.FlagsSampled,
		}))
		if f.Start.IsZero() {
			f.Start = f.End
		}
		if f.End.Before(f.Start) {
			f.End = f.Start
		}
		t.startSpan(ctx, f).End(trace.WithTimestamp(f.End))
	}
}

func (t *Telemetry) startSpan(ctx context.Context, f Fact) trace.Span {
	m, d := f.Message, f.Destination
	if d.IsZero() {
		d = m.Destination
	}
	name, destination := string(f.Step), clip(d.Name)
	attributes := append(make([]attribute.KeyValue, 0, 8+len(f.Attributes)),
		systemKey.String("weirmq"), operationKey.String(name), messageIDKey.String(clip(m.ID.String())),
		destinationKey.String(destination), kindKey.String(d.Kind.String()))
	if d.Kind.IsTemporary() { // its name would make every span's unique
		attributes = append(attributes, temporaryKey.Bool(true))
	} else {
		name += " " + destination
	}
	if m.CorrelationID != "" {
		attributes = append(attributes, correlationKey.String(clip(m.CorrelationID)))
	}
	kind, operationType := conventionOf(f.Step)
	if operationType != "" {
		attributes = append(attributes, operationTypeKey.String(operationType))
	}
	for _, a := range f.Attributes {
		if a.Value.Type() == attribute.STRING {
			a = a.Key.String(clip(a.Value.AsString()))
		}
		attributes = append(attributes, a)
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithTimestamp(f.Start), trace.WithAttributes(attributes...)}
	if f.Link.IsSampled() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: f.Link}))
	}
	_, span := t.messages.Start(ctx, name, options...)
	return span
}

// conventionOf returns a step's kind of span, and its type of operation if the conventions have one.
func conventionOf(step Step) (trace.SpanKind, string) {
	switch step {
	case accept:
		return trace.SpanKindConsumer, "process"
	case Deliver:
		return trace.SpanKindProducer, "send"
	case Settle:
		return trace.SpanKindClient, "settle"
	}
	return trace.SpanKindInternal, ""
}

// clip makes a user's text fit for a span: short, valid UTF-8 as OTLP demands, and no part of a larger string.
func clip(text string) string {
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "\uFFFD") + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, "\uFFFD"))
}
