package telemetry

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metricsapi "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceapi "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// collector is an OTLP receiver that notes the names of what it gets.
type collector struct {
	mu    sync.Mutex
	names []string
}

func (c *collector) note(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names = append(c.names, name)
}

func (c *collector) has(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.names, name)
}

type traceService struct {
	traceapi.UnimplementedTraceServiceServer
	*collector
}

func (s traceService) Export(_ context.Context, r *traceapi.ExportTraceServiceRequest) (*traceapi.ExportTraceServiceResponse, error) {
	for _, resource := range r.ResourceSpans {
		for _, a := range resource.Resource.Attributes {
			s.note(a.Key + "=" + a.Value.GetStringValue())
		}
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				s.note(span.Name)
			}
		}
	}
	return &traceapi.ExportTraceServiceResponse{}, nil
}

type metricsService struct {
	metricsapi.UnimplementedMetricsServiceServer
	*collector
}

func (s metricsService) Export(_ context.Context, r *metricsapi.ExportMetricsServiceRequest) (*metricsapi.ExportMetricsServiceResponse, error) {
	for _, resource := range r.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, m := range scope.Metrics {
				s.note(m.Name)
			}
		}
	}
	return &metricsapi.ExportMetricsServiceResponse{}, nil
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (c *collector) serveGRPC(t *testing.T) (url string) {
	listener, server := listen(t), grpc.NewServer()
	traceapi.RegisterTraceServiceServer(server, traceService{collector: c})
	metricsapi.RegisterMetricsServiceServer(server, metricsService{collector: c})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func exportHandler[Request proto.Message, Response any](t *testing.T, request Request, export func(context.Context, Request) (Response, error)) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = proto.Unmarshal(body, request)
		}
		if err == nil {
			_, err = export(r.Context(), request)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func (c *collector) serveHTTP(t *testing.T) (url string) {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/traces", exportHandler(t, &traceapi.ExportTraceServiceRequest{}, traceService{collector: c}.Export))
	mux.Handle("POST /v1/metrics", exportHandler(t, &metricsapi.ExportMetricsServiceRequest{}, metricsService{collector: c}.Export))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestExport(t *testing.T) {
	for protocol, serve := range map[string]func(*collector, *testing.T) string{overGRPC: (*collector).serveGRPC, "": (*collector).serveHTTP} {
		t.Run(protocol, func(t *testing.T) {
			c := &collector{}
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", serve(c, t))
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_SERVICE_NAME", "orders-broker")
			tel, m := start(t), message(1, sampled)
			m.CorrelationID = "not UTF-8: \xff"
			tel.Accept(m, "stomp", "").End()
			tel.Report([]Fact{{Step: DeadLetter, Message: m, End: time.Now()}})
			// Close would do this too, but gives up after a second, which a busy machine may need.
			tel.makeSpans()
			if tel.traces.ForceFlush(t.Context()) != nil || tel.meters.ForceFlush(t.Context()) != nil {
				t.Error("cannot flush")
			}
			for _, name := range []string{"accept orders", "dead-letter orders", "service.name=orders-broker", "service.instance.id=one", "weirmq.trace.dropped"} {
				if !c.has(name) {
					t.Errorf("the collector did not get %q", name)
				}
			}
		})
	}
}

func TestExportIsOffUnlessAnEndpointIsNamed(t *testing.T) {
	var out bytes.Buffer
	log := slog.New(slog.NewTextHandler(&out, nil))
	expect := func(traces, metrics string) {
		t.Helper()
		if gotTraces, gotMetrics := protocol("TRACES", log), protocol("METRICS", log); gotTraces != traces || gotMetrics != metrics {
			t.Errorf("traces go over %q and metrics over %q", gotTraces, gotMetrics)
		}
	}
	expect("", "")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:1/v1/traces")
	expect(overHTTP, "")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "grpc")
	expect(overHTTP, overGRPC)
	t.Setenv("OTEL_METRICS_EXPORTER", "none")
	t.Setenv("OTEL_TRACES_EXPORTER", "zipkin")
	expect("", "")
	if !strings.Contains(out.String(), "exporter=zipkin") {
		t.Errorf("the log does not name the ignored exporter:\n%s", &out)
	}
}

// The collector never answers, and the exporter would wait an hour for it: waiting fails the test by its timeout.
func TestADeadCollectorHoldsNothingUp(t *testing.T) {
	for _, protocol := range []string{overGRPC, overHTTP} {
		t.Run(protocol, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listen(t).Addr().String())
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			for _, name := range []string{"OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_METRIC_EXPORT_TIMEOUT"} {
				t.Setenv(name, "3600000")
			}
			tel := start(t)
			if got := traced(tel, joinedBurst, sampled); got != joinedBurst {
				t.Errorf("%d messages were traced", got)
			}
			tel.Close()
			if got := len(tel.Find(parentTrace)); got != joinedBurst {
				t.Errorf("%d spans are kept", got)
			}
		})
	}
}
