// Package telemetry turns what happens to messages into OpenTelemetry spans,
// keeps the recent ones for searching, and exports spans and metrics. It uses
// none of OpenTelemetry's global state, so several brokers can share a process.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	brokerScope  = "github.com/weirmq/weirmq/broker"
	messageScope = brokerScope + "/messages"

	// flushLimit is all that a dead collector can add to a shutdown.
	flushLimit = time.Second
)

// Options describes the instance. The rest comes from the OTEL_* variables.
type Options struct {
	Instance, Version string
	Logger            *slog.Logger
}

// Telemetry is one instance's tracing and metrics.
type Telemetry struct {
	traces   *sdktrace.TracerProvider
	meters   *sdkmetric.MeterProvider
	registry *prometheus.Registry

	messages trace.Tracer
	sampler  *sampler
	facts    backlog
	recent   *recent
	dropped  atomic.Int64 // facts that found the backlog full

	stop   context.CancelFunc
	worker sync.WaitGroup
}

// New starts tracing and metrics. It does not wait for any collector.
func New(ctx context.Context, o Options) (*Telemetry, error) {
	disabled := setting("OTEL_SDK_DISABLED") == "true"
	t := &Telemetry{registry: prometheus.NewRegistry(), recent: newRecent(o.Instance), sampler: newSampler(disabled, o.Logger)}
	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	self, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "weirmq"),
		attribute.String("service.version", o.Version),
		attribute.String("service.instance.id", o.Instance),
	), resource.WithFromEnv())
	if err != nil {
		o.Logger.Warn("part of OTEL_RESOURCE_ATTRIBUTES is ignored", "error", err)
	}
	tracing := []sdktrace.TracerProviderOption{sdktrace.WithResource(self), sdktrace.WithSampler(t.sampler), sdktrace.WithSpanProcessor(t.recent)}
	metering := []sdkmetric.Option{sdkmetric.WithResource(self), sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter)}
	if !disabled {
		scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(t.registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return nil, fmt.Errorf("setting up metrics: %w", err)
		}
		metering = append(metering, sdkmetric.WithReader(scraped))
		if exporter := exportSpans(ctx, o.Logger); exporter != nil {
			tracing = append(tracing, sdktrace.WithBatcher(exporter))
		}
		if exporter := exportMetrics(ctx, o.Logger); exporter != nil {
			metering = append(metering, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
		}
	}
	t.traces, t.meters = sdktrace.NewTracerProvider(tracing...), sdkmetric.NewMeterProvider(metering...)
	t.messages = t.traces.Tracer(messageScope)

	t.facts.wake = make(chan struct{}, 1)
	ctx, t.stop = context.WithCancel(context.Background())
	t.worker.Go(func() { t.makeSpansUntil(ctx) })

	_, err = t.Meter().Int64ObservableCounter("weirmq.trace.dropped", metric.WithUnit("{span}"),
		metric.WithDescription("Spans of sampled messages that were not made because too many were waiting."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(t.dropped.Load())
			return nil
		}))
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// Tracer is for the broker's own work, such as a takeover or a checkpoint.
// Spans without a parent are sampled at a bounded rate for each name, so names must be constants.
func (t *Telemetry) Tracer() trace.Tracer { return t.traces.Tracer(brokerScope) }

// Meter makes instruments that appear in Metrics and are exported.
func (t *Telemetry) Meter() metric.Meter { return t.meters.Meter(brokerScope) }

// Metrics serves all metrics as Prometheus text.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8})
}

// Close exports what it can within a moment, and stops.
func (t *Telemetry) Close() error {
	t.stop()
	t.worker.Wait()
	t.makeSpans()
	ctx, cancel := context.WithTimeout(context.Background(), flushLimit)
	defer cancel()
	metered := make(chan error, 1)
	go func() { metered <- t.meters.Shutdown(ctx) }()
	return errors.Join(t.traces.Shutdown(ctx), <-metered)
}

// setting returns the first of the variables that is set, in lower case.
func setting(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return strings.ToLower(value)
		}
	}
	return ""
}
