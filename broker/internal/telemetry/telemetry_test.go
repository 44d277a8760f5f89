package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

const (
	parentTrace = "0af7651916cd43dd8448eb211c80319c"
	parentSpan  = "b7ad6b7169203331"
	sampled     = "00-" + parentTrace + "-" + parentSpan + "-01"
	unsampled   = "00-" + parentTrace + "-" + parentSpan + "-00"
)

// TestMain keeps a developer's own collector and sampler out of the tests.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	m.Run()
}

func start(t testing.TB) *Telemetry {
	t.Helper()
	tel, err := New(t.Context(), Options{Instance: "one", Version: "test", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tel.Close() })
	return tel
}

func message(sequence int, traceparent string) *segment.Message {
	m := &segment.Message{
		ID:          segment.MessageID{Producer: "ID:a:1:1", Sequence: int64(sequence)},
		Destination: segment.Destination{Kind: segment.Queue, Name: "orders"},
		Body:        []byte("confidential"),
	}
	m.Properties = m.Properties.With("region", segment.StringValue("eu"))
	if traceparent != "" {
		m.Properties = m.Properties.With("traceparent", segment.StringValue(traceparent))
	}
	return m
}

// traced returns how many of n messages are sampled.
func traced(tel *Telemetry, n int, traceparent string) (count int) {
	for i := range n {
		if span := tel.Accept(message(i, traceparent), "stomp", ""); span != nil {
			span.End()
			count++
		}
	}
	return count
}

func TestAMessagesStoryJoinsItsProducersTrace(t *testing.T) {
	tel := start(t)
	m := message(7, sampled)
	m.CorrelationID = "order-17"
	sent := m.Properties
	tel.Accept(m, "stomp", "shop").End()
	if m.Properties != sent {
		t.Error("the properties were changed")
	}
	_, put := tel.Tracer().Start(t.Context(), "journal.commit")
	put.End()
	at := time.Now()
	tel.Report([]Fact{
		{Step: Commit, Message: m, Start: at, End: at.Add(time.Millisecond), Link: put.SpanContext()},
		{Step: Deliver, Message: m, Destination: segment.Destination{Kind: segment.Queue, Name: "billing"}, Start: at.Add(time.Second), End: at.Add(3 * time.Second)},
		{Step: Settle, Message: m, End: at.Add(4 * time.Second)},
		{Step: Settle, Message: message(8, ""), End: at}, // not sampled
	})
	traced(tel, 3, "")

	for _, id := range []string{parentTrace, strings.ToUpper(parentTrace), "ID:a:1:1:7", "order-17"} {
		spans := tel.Find(id)
		var story []string
		for _, s := range spans {
			story = append(story, s.Name+"/"+s.Kind)
		}
		if got, want := fmt.Sprint(story), "[accept orders/consumer commit orders/internal deliver billing/producer settle orders/client]"; got != want {
			t.Fatalf("by %s: %s, want %s", id, got, want)
		}
		if spans[0].ParentID != parentSpan || spans[0].Attributes["messaging.client.id"] != "shop" {
			t.Errorf("accept is %+v", spans[0])
		}
		for _, s := range spans[1:] {
			if s.TraceID != parentTrace || s.ParentID != spans[0].SpanID || s.Instance != "one" || s.Attributes["messaging.message.id"] != "ID:a:1:1:7" {
				t.Errorf("%+v is not a child of accept", s)
			}
		}
		if links := spans[1].Links; len(links) != 1 || len(tel.Find(links[0].TraceID)) != 1 {
			t.Errorf("commit links to %v", links)
		}
		if waited := spans[2].End.Sub(spans[2].Start); waited != 2*time.Second {
			t.Errorf("the delivery waited %v", waited)
		}
		if strings.Contains(fmt.Sprint(spans), "confidential") {
			t.Error("a span holds the body")
		}
	}
	if found := tel.Find("nothing"); len(found) != 0 {
		t.Errorf("found %v", found)
	}
}

func TestSamplingIsBoundedByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tel := start(t)
		expect := func(what string, got, want int) {
			if got != want {
				t.Errorf("%s: %d traced, want %d", what, got, want)
			}
		}
		expect("a burst", traced(tel, 1000, ""), startedBurst)
		expect("a burst with sampled parents", traced(tel, joinedBurst+100, sampled), joinedBurst)
		time.Sleep(time.Second)
		expect("parents that are not sampled", traced(tel, 10, unsampled), 0)
		expect("a second later", traced(tel, 1000, ""), startedRate)
		expect("a second later with parents", traced(tel, 1000, sampled), joinedRate)
	})
}

func TestSamplerVariables(t *testing.T) {
	const n = 400 // above the default burst
	for _, tc := range []struct {
		variables                    string
		plain, sampled, notSampledBy int
	}{
		{"OTEL_TRACES_SAMPLER=always_on", n, n, n},
		{"OTEL_TRACES_SAMPLER=always_off", 0, 0, 0},
		{"OTEL_TRACES_SAMPLER=ParentBased_Always_On", n, n, 0},
		{"OTEL_TRACES_SAMPLER=parentbased_always_off", 0, n, 0},
		{"OTEL_TRACES_SAMPLER=traceidratio", n, n, n},
		{"OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=1e-15", 0, 0, 0},
		{"OTEL_TRACES_SAMPLER=parentbased_traceidratio OTEL_TRACES_SAMPLER_ARG=0", 0, n, 0},
		{"OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=half", startedBurst, n, 0},
		{"OTEL_TRACES_SAMPLER=xray", startedBurst, n, 0},
		{"OTEL_TRACES_SAMPLER=always_on OTEL_SDK_DISABLED=TRUE", 0, 0, 0},
	} {
		t.Run(tc.variables, func(t *testing.T) {
			for variable := range strings.FieldsSeq(tc.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			synctest.Test(t, func(t *testing.T) {
				tel := start(t)
				got := [...]int{traced(tel, n, ""), traced(tel, n, sampled), traced(tel, n, unsampled)}
				if want := [...]int{tc.plain, tc.sampled, tc.notSampledBy}; got != want {
					t.Errorf("traced %v, want %v", got, want)
				}
			})
		})
	}
}

func TestUsersTextIsClipped(t *testing.T) {
	tel := start(t)
	m := message(1, "")
	m.CorrelationID = "\xff" + strings.Repeat("é", 5000)
	m.Destination = segment.Destination{Kind: segment.TempQueue, Name: "ID:a:9"}
	tel.Accept(m, "stomp", m.CorrelationID).End()
	tel.Report([]Fact{{Step: Route, Message: m, End: time.Now(), Attributes: []attribute.KeyValue{SelectorKey.String(m.CorrelationID)}}})
	spans := tel.Find(m.CorrelationID)
	if len(spans) != 2 || spans[0].Name != "accept" {
		t.Fatalf("found %v", spans)
	}
	for _, s := range spans {
		for key, value := range s.Attributes {
			if text := fmt.Sprint(value); len(text) > maxText+16 || !utf8.ValidString(text) {
				t.Errorf("%s is %q", key, text)
			}
		}
	}
}

func TestAFailureIsFitForExportAndTraceStateIsKept(t *testing.T) {
	m, vendors := message(1, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"), "a="+strings.Repeat("x", 200)+",b="+strings.Repeat("y", 200)
	m.Properties = m.Properties.With("tracestate", segment.StringValue(vendors))
	span := start(t).Accept(m, "stomp", "").(sdktrace.ReadWriteSpan)
	Fail(span, "forbidden", strings.Repeat("\xffname", 1000))
	if reason := span.Status().Description; len(reason) > 2*maxText || !utf8.ValidString(reason) || !slices.Contains(span.Attributes(), errorTypeKey.String("forbidden")) {
		t.Errorf("the reason is %q, and the attributes are %v", reason, span.Attributes())
	}
	if got := span.SpanContext().TraceState().String(); got != vendors {
		t.Errorf("the trace state is %q", got)
	}
}

func TestHousekeepingCrowdsNothingOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tel := start(t)
		traced(tel, 3, "")
		work := func(name string) {
			_, span := tel.Tracer().Start(t.Context(), name)
			span.End()
		}
		for range messageSpans {
			time.Sleep(time.Second)
			work("journal.commit")
		}
		for range 2 * startedBurst {
			work("journal.commit")
		}
		work("journal.takeover")
		if got := tel.RecentWork(2 * workSpans); len(got) != workSpans || got[0].Name != "journal.takeover" {
			t.Errorf("%d spans of work, the newest %s", len(got), got[0].Name)
		}
		if got := tel.RecentMessages(2); len(got) != 2 || got[0].Attributes["messaging.message.id"] != "ID:a:1:1:2" {
			t.Errorf("recent messages: %v", got)
		}
		time.Sleep(time.Second)
	})
}

func scrape(t *testing.T, tel *Telemetry, wanted ...string) {
	t.Helper()
	response := httptest.NewRecorder()
	tel.Metrics().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range wanted {
		if !strings.Contains(response.Body.String(), "\n"+line) {
			t.Errorf("no %q in:\n%s", line, response.Body)
		}
	}
}

func TestReportDropsRatherThanWaits(t *testing.T) {
	tel := start(t)
	m := message(1, "")
	tel.Accept(m, "stomp", "").End()
	tel.facts.making.Lock()
	for range maxBacklog + 5 {
		tel.Report([]Fact{{Step: Route, Message: m}})
	}
	tel.facts.making.Unlock()
	scrape(t, tel, "weirmq_trace_dropped_total 5\n", "go_goroutines ", "go_memstats_heap_inuse_bytes ")
	if kept := len(tel.Find(m.ID.String())); kept != messageSpans {
		t.Errorf("%d spans are kept", kept)
	}
}

func TestStoreCallsAreCountedAndTracedUnderAParent(t *testing.T) {
	tel := start(t)
	store, err := tel.Watch(objstore.WithFaults(objstore.NewMemory(), func(op objstore.Op) objstore.Fault {
		if op.Kind == objstore.OpDelete {
			return objstore.Fault{FailBefore: errors.New("slow down")}
		}
		return objstore.Fault{}
	}))
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := store.Get(t.Context(), "head"); !errors.Is(err, objstore.ErrNotFound) || len(tel.RecentWork(1)) != 0 {
		t.Errorf("a read without a parent gave %v and the spans %v", err, tel.RecentWork(1))
	}
	ctx, parent := tel.Tracer().Start(t.Context(), "journal.checkpoint")
	if _, err := store.Create(ctx, "a/b", []byte("12345")); err != nil {
		t.Fatal(err)
	}
	for range store.List(ctx, "a/") {
		break
	}
	if store.Delete(ctx, "a/b") == nil {
		t.Error("the failure was hidden")
	}
	parent.End()

	outcomes := map[string]string{}
	for _, s := range tel.Find(parent.SpanContext().TraceID().String()) {
		outcomes[s.Name] = s.Error
	}
	if len(outcomes) != 4 || outcomes["store create"] != "" || !strings.Contains(outcomes["store delete"], "slow down") {
		t.Errorf("spans: %v", outcomes)
	}
	if got, want := store.Use()[objstore.OpCreate], (StoreUse{"create", 1, 0, 5, 0}); got != want {
		t.Errorf("use is %v, want %v", got, want)
	}
	scrape(t, tel, `weirmq_store_requests_total{operation="list"} 1`, `weirmq_store_transferred_bytes_total{operation="create"} 5`,
		`weirmq_store_failures_total{operation="get"} 0`, `weirmq_store_failures_total{operation="delete"} 1`)
}

func TestLogsCarryTraceIDs(t *testing.T) {
	var out bytes.Buffer
	log := WithTraceIDs(slog.New(slog.NewTextHandler(&out, nil))).With("a", 1)
	ctx, span := start(t).Tracer().Start(t.Context(), "work")
	log.InfoContext(ctx, "inside")
	log.InfoContext(context.Background(), "outside")
	inside, outside, _ := strings.Cut(out.String(), "\n")
	if !strings.Contains(inside, "trace_id="+span.SpanContext().TraceID().String()) || strings.Contains(outside, "trace_id") {
		t.Error(out.String())
	}
}

func FuzzTraceparent(f *testing.F) {
	for _, seed := range []string{sampled, unsampled, "", "00-" + strings.Repeat("0", 32) + "-" + parentSpan + "-01", sampled + "-more"} {
		f.Add(seed)
	}
	f.Setenv("OTEL_TRACES_SAMPLER", "traceidratio")
	tel := start(f)
	f.Fuzz(func(t *testing.T, traceparent string) {
		m := message(1, traceparent)
		if span := tel.Accept(m, "stomp", ""); span == nil || !m.Trace.Sampled() || m.Trace.TraceID == [16]byte{} {
			t.Errorf("%q gave the trace %v", traceparent, m.Trace)
		}
	})
}

func BenchmarkAcceptUnderLoad(b *testing.B) {
	for name, traceparent := range map[string]string{"plain": "", "sampled parent": sampled} {
		b.Run(name, func(b *testing.B) {
			tel, m := start(b), message(1, traceparent)
			b.ReportAllocs()
			for b.Loop() {
				if span := tel.Accept(m, "stomp", ""); span != nil {
					span.End()
				}
			}
		})
	}
}
