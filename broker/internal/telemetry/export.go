package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

const (
	overGRPC = "grpc"
	overHTTP = "http/protobuf"
)

// protocol returns how a signal, TRACES or METRICS, is to be exported, or "" if it is not.
func protocol(signal string, log *slog.Logger) string {
	variable := "OTEL_" + signal + "_EXPORTER"
	exporters := strings.FieldsFunc(cmp.Or(setting(variable), "otlp"), func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range exporters {
		if name != "otlp" && name != "none" {
			log.Warn(variable+" names an exporter that is ignored; the choices are otlp and none", "exporter", name)
		}
	}
	if !slices.Contains(exporters, "otlp") || setting("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT") == "" {
		return ""
	}
	chosen := cmp.Or(setting("OTEL_EXPORTER_OTLP_"+signal+"_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"), overHTTP)
	if chosen != overGRPC && chosen != overHTTP {
		log.Warn("the OTLP protocol is ignored; the choices are "+overGRPC+" and "+overHTTP, "protocol", chosen)
		chosen = overHTTP
	}
	log.Info("exporting "+strings.ToLower(signal)+" over OTLP", "protocol", chosen)
	return chosen
}

// exportSpans returns nil if spans are not exported.
func exportSpans(ctx context.Context, log *slog.Logger) sdktrace.SpanExporter {
	e := spanExporter{failures: newFailures("spans", log)}
	var err error
	switch protocol("TRACES", log) {
	case overGRPC:
		e.SpanExporter, err = otlptracegrpc.New(ctx)
	case overHTTP:
		e.SpanExporter, err = otlptracehttp.New(ctx)
	default:
		return nil
	}
	if e.note(err); err != nil {
		return nil
	}
	return e
}

// exportMetrics returns nil if metrics are not exported.
func exportMetrics(ctx context.Context, log *slog.Logger) sdkmetric.Exporter {
	e := metricExporter{failures: newFailures("metrics", log)}
	var err error
	switch protocol("METRICS", log) {
	case overGRPC:
		e.Exporter, err = otlpmetricgrpc.New(ctx)
	case overHTTP:
		e.Exporter, err = otlpmetrichttp.New(ctx)
	default:
		return nil
	}
	if e.note(err); err != nil {
		return nil
	}
	return e
}

// failures logs an exporter's errors, which the SDK would give to a global handler.
type failures struct {
	what      string
	log       *slog.Logger
	sometimes *rate.Sometimes
}

func newFailures(what string, log *slog.Logger) failures {
	return failures{what, log, &rate.Sometimes{Interval: 5 * time.Minute}}
}

func (f failures) note(err error) {
	if err != nil {
		f.sometimes.Do(func() { f.log.Warn("cannot export "+f.what+"; messages are not affected", "error", err) })
	}
}

type spanExporter struct {
	sdktrace.SpanExporter
	failures
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.note(e.SpanExporter.ExportSpans(ctx, spans))
	return nil
}

func (e spanExporter) Shutdown(ctx context.Context) error {
	e.note(e.SpanExporter.Shutdown(ctx))
	return nil
}

type metricExporter struct {
	sdkmetric.Exporter
	failures
}

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	e.note(e.Exporter.Export(ctx, metrics))
	return nil
}
