package journal

import (
	"context"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

// spied notes the spans under which a store is called.
type spied struct {
	objstore.Store
	spans *sync.Map
}

func (s spied) note(ctx context.Context) {
	if span, is := trace.SpanFromContext(ctx).(sdktrace.ReadOnlySpan); is {
		s.spans.Store(span.Name(), span.SpanContext())
	}
}

func (s spied) Create(ctx context.Context, key string, data []byte) (string, error) {
	s.note(ctx)
	return s.Store.Create(ctx, key, data)
}

func (s spied) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	s.note(ctx)
	return s.Store.GetRange(ctx, key, offset, length)
}

func (s spied) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	s.note(ctx)
	return s.Store.Swap(ctx, key, data, version)
}

func (s spied) Delete(ctx context.Context, keys ...string) error {
	s.note(ctx)
	return s.Store.Delete(ctx, keys...)
}

func TestStoreCallsHappenUnderSpansAndCommitsAreTimed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.first().Abandon()
		v, spans, reader := w.view(), new(sync.Map), metric.NewManualReader()
		j, _, err := Takeover(w.Context(), spied{v, spans}, w.head(), Options{
			Tracer: sdktrace.NewTracerProvider().Tracer("test"), Meter: metric.NewMeterProvider(metric.WithReader(reader)).Meter("test"),
		})
		o := &owner{Journal: must(j, err), w: w}
		defer o.Abandon()

		v.on(objstore.OpCreate, logPrefix, 1, objstore.Fault{DelayBefore: latency})
		b := o.batch(1, 100, 1000)
		o.add(b)
		for event := range o.Events() {
			if committed, is := event.(Committed); is {
				if put, _ := spans.Load("journal.commit"); !committed.Span.Equal(put.(trace.SpanContext)) {
					w.Errorf("Committed names the span %v", committed.Span)
				}
				break
			}
		}
		o.ack(1, numbersOf(b.Messages)[1:])
		o.commit(paged(2, o.batch(2, 1, 16).Messages))
		o.page(state.Read{}, numbersOf(b.Messages))
		o.idle(15 * time.Second)
		for _, name := range []string{"takeover", "recover", "page_out", "read", "checkpoint", "compact", "collect"} {
			if _, seen := spans.Load("journal." + name); !seen {
				w.Errorf("no request was made under journal.%s", name)
			}
		}

		var collected metricdata.ResourceMetrics
		must(0, reader.Collect(w.Context(), &collected))
		histogram, _ := collected.ScopeMetrics[0].Metrics[0].Data.(metricdata.Histogram[float64])
		if slowest, _ := histogram.DataPoints[0].Max.Value(); slowest != latency.Seconds() {
			w.Errorf("the slowest commit took %v s", slowest)
		}
	})
}
