package telemetry

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// How many spans an instance keeps.
const (
	messageSpans = 8192
	workSpans    = 2048
)

// Span is a finished span, as the HTTP API shows it.
type Span struct {
	TraceID    string         `json:"traceId"`
	SpanID     string         `json:"spanId"`
	ParentID   string         `json:"parentSpanId,omitempty"`
	Instance   string         `json:"instance"`
	Name       string         `json:"name"`
	Kind       string         `json:"kind"`
	Start      time.Time      `json:"start"`
	End        time.Time      `json:"end"`
	Attributes map[string]any `json:"attributes"`
	Links      []Link         `json:"links,omitempty"`
	Error      string         `json:"error,omitempty"`
}

// Link names a span of another trace.
type Link struct {
	TraceID string `json:"traceId"`
	SpanID  string `json:"spanId"`
}

// Find returns, by start, this instance's spans of the trace with that id, or
// of the traces of the messages with that message or correlation id.
func (t *Telemetry) Find(id string) []Span {
	t.makeSpans()
	messages, work := t.recent.snapshot()
	traces := map[trace.TraceID]bool{}
	if traceID, err := trace.TraceIDFromHex(strings.ToLower(id)); err == nil {
		traces[traceID] = true
	}
	id = clip(id)
	named := func(a attribute.KeyValue) bool {
		return (a.Key == messageIDKey || a.Key == correlationKey) && a.Value.AsString() == id
	}
	for _, s := range messages {
		if slices.ContainsFunc(s.Attributes(), named) {
			traces[s.SpanContext().TraceID()] = true
		}
	}
	found := []Span{}
	for _, s := range slices.Concat(messages, work) {
		if traces[s.SpanContext().TraceID()] {
			found = append(found, t.recent.describe(s))
		}
	}
	slices.SortStableFunc(found, func(a, b Span) int { return a.Start.Compare(b.Start) })
	return found
}

// RecentMessages returns the spans in which this instance accepted its latest sampled messages, newest first.
func (t *Telemetry) RecentMessages(limit int) []Span {
	messages, _ := t.recent.snapshot()
	return t.recent.newest(messages, limit, func(s sdktrace.ReadOnlySpan) bool { return s.SpanKind() == trace.SpanKindConsumer })
}

// RecentSteps returns all the spans of messages that this instance has, oldest first.
func (t *Telemetry) RecentSteps() []Span {
	t.makeSpans()
	messages, _ := t.recent.snapshot()
	steps := make([]Span, len(messages))
	for i, s := range messages {
		steps[i] = t.recent.describe(s)
	}
	return steps
}

// RecentWork returns the latest root spans of the instance's own work, such as checkpoints, newest first.
func (t *Telemetry) RecentWork(limit int) []Span {
	_, work := t.recent.snapshot()
	return t.recent.newest(work, limit, func(s sdktrace.ReadOnlySpan) bool { return !s.Parent().IsValid() })
}

// recent is a span processor that keeps the latest spans. Those of messages
// have a ring of their own, so that housekeeping never pushes them out.
type recent struct {
	instance       string
	mu             sync.Mutex
	messages, work ring
}

func newRecent(instance string) *recent {
	return &recent{instance: instance, messages: ring{size: messageSpans}, work: ring{size: workSpans}}
}

func (r *recent) OnEnd(s sdktrace.ReadOnlySpan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.InstrumentationScope().Name == messageScope {
		r.messages.add(s)
	} else {
		r.work.add(s)
	}
}

func (*recent) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (*recent) ForceFlush(context.Context) error                { return nil }
func (*recent) Shutdown(context.Context) error                  { return nil }

func (r *recent) snapshot() (messages, work []sdktrace.ReadOnlySpan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.messages.oldestFirst(), r.work.oldestFirst()
}

func (r *recent) newest(spans []sdktrace.ReadOnlySpan, limit int, wanted func(sdktrace.ReadOnlySpan) bool) []Span {
	found := []Span{}
	for _, s := range slices.Backward(spans) {
		if len(found) < limit && wanted(s) {
			found = append(found, r.describe(s))
		}
	}
	return found
}

func (r *recent) describe(s sdktrace.ReadOnlySpan) Span {
	span := Span{
		TraceID: s.SpanContext().TraceID().String(), SpanID: s.SpanContext().SpanID().String(),
		Instance: r.instance, Name: s.Name(), Kind: s.SpanKind().String(),
		Start: s.StartTime(), End: s.EndTime(), Attributes: map[string]any{},
	}
	if s.Parent().IsValid() {
		span.ParentID = s.Parent().SpanID().String()
	}
	for _, a := range s.Attributes() {
		span.Attributes[string(a.Key)] = a.Value.AsInterface()
	}
	for _, link := range s.Links() {
		span.Links = append(span.Links, Link{link.SpanContext.TraceID().String(), link.SpanContext.SpanID().String()})
	}
	if s.Status().Code == codes.Error {
		span.Error = clip(s.Status().Description)
	}
	return span
}

type ring struct {
	size   int
	spans  []sdktrace.ReadOnlySpan
	oldest int
}

func (r *ring) add(s sdktrace.ReadOnlySpan) {
	if len(r.spans) < r.size {
		r.spans = append(r.spans, s)
		return
	}
	r.spans[r.oldest] = s
	r.oldest = (r.oldest + 1) % r.size
}

func (r *ring) oldestFirst() []sdktrace.ReadOnlySpan {
	return slices.Concat(r.spans[r.oldest:], r.spans[:r.oldest])
}
