package telemetry

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/objstore"
)

// Store is an object store that counts its calls, and traces those that are part of a traced piece of work.
type Store struct {
	inner  objstore.Store
	tracer trace.Tracer
	counts [objstore.OpList + 1]struct{ requests, failures, bytes atomic.Int64 }

	batching batching
}

// StoreUse is the calls of one kind so far.
type StoreUse struct {
	Operation string `json:"operation"`
	Requests  int64  `json:"requests"`
	// Failures leaves out the answers that are part of the protocol: not found, exists and changed.
	Failures int64 `json:"failures"`
	Bytes    int64 `json:"bytes"`
	// Mergeable is the requests that the usual pace of commits on S3 would have saved.
	Mergeable int64 `json:"mergeable,omitempty"`
}

// Watch wraps a store.
func (t *Telemetry) Watch(inner objstore.Store) (*Store, error) {
	s := &Store{inner: inner, tracer: t.Tracer()}
	counter := func(name, unit, description string, value func(StoreUse) int64) error {
		_, err := t.Meter().Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description),
			metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
				for _, use := range s.Use() {
					o.Observe(value(use), metric.WithAttributes(attribute.String("operation", use.Operation)))
				}
				return nil
			}))
		return err
	}
	return s, errors.Join(
		counter("weirmq.store.requests", "{request}", "Calls to the object store.", func(u StoreUse) int64 { return u.Requests }),
		counter("weirmq.store.failures", "{request}", "Calls to the object store that failed.", func(u StoreUse) int64 { return u.Failures }),
		counter("weirmq.store.transferred", "By", "Bytes of objects read and written.", func(u StoreUse) int64 { return u.Bytes }),
	)
}

// Use returns the counts of every kind of call.
func (s *Store) Use() []StoreUse {
	use := make([]StoreUse, len(s.counts))
	for kind := range s.counts {
		c := &s.counts[kind]
		use[kind] = StoreUse{Operation: objstore.OpKind(kind).String(), Requests: c.requests.Load(), Failures: c.failures.Load(), Bytes: c.bytes.Load()}
	}
	use[objstore.OpCreate].Mergeable = s.batching.count()
	return use
}

// begin counts a call, and returns what to call with its outcome.
func (s *Store) begin(ctx context.Context, kind objstore.OpKind, key string) func(bytes int, err error) {
	counts := &s.counts[kind]
	counts.requests.Add(1)
	var span trace.Span
	if trace.SpanContextFromContext(ctx).IsSampled() {
		_, span = s.tracer.Start(ctx, "store "+kind.String(), trace.WithSpanKind(trace.SpanKindClient),
			trace.WithAttributes(attribute.String("weirmq.store.key", key)))
	}
	return func(bytes int, err error) {
		answered := errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrExists) || errors.Is(err, objstore.ErrChanged)
		failed := err != nil && !answered && !errors.Is(err, context.Canceled)
		counts.bytes.Add(int64(bytes))
		if failed {
			counts.failures.Add(1)
		}
		if span == nil {
			return
		}
		span.SetAttributes(attribute.Int("weirmq.store.bytes", bytes))
		if failed {
			Fail(span, "", err.Error())
		} else if err != nil {
			span.SetAttributes(ReasonKey.String(clip(err.Error())))
		}
		span.End()
	}
}

// Get implements objstore.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, string, error) {
	end := s.begin(ctx, objstore.OpGet, key)
	data, version, err := s.inner.Get(ctx, key)
	end(len(data), err)
	return data, version, err
}

// GetRange implements objstore.Store.
func (s *Store) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	end := s.begin(ctx, objstore.OpGetRange, key)
	data, err := s.inner.GetRange(ctx, key, offset, length)
	end(len(data), err)
	return data, err
}

// Create implements objstore.Store.
func (s *Store) Create(ctx context.Context, key string, data []byte) (string, error) {
	end := s.begin(ctx, objstore.OpCreate, key)
	s.batching.note(key, len(data), time.Now())
	version, err := s.inner.Create(ctx, key, data)
	end(len(data), err)
	return version, err
}

// Swap implements objstore.Store.
func (s *Store) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	end := s.begin(ctx, objstore.OpSwap, key)
	version, err := s.inner.Swap(ctx, key, data, version)
	end(len(data), err)
	return version, err
}

// Delete implements objstore.Store.
func (s *Store) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	end := s.begin(ctx, objstore.OpDelete, keys[0])
	err := s.inner.Delete(ctx, keys...)
	end(0, err)
	return err
}

// List implements objstore.Store. A listing counts once, however many pages it has.
func (s *Store) List(ctx context.Context, prefix string) iter.Seq2[objstore.Object, error] {
	return func(yield func(objstore.Object, error) bool) {
		end := s.begin(ctx, objstore.OpList, prefix)
		var last error
		s.inner.List(ctx, prefix)(func(object objstore.Object, err error) bool {
			last = err
			return yield(object, err)
		})
		end(0, last)
	}
}
