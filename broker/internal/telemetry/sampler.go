package telemetry

import (
	"cmp"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// Traces a second, and in a burst, unless OTEL_TRACES_SAMPLER says otherwise.
const (
	startedRate, startedBurst = 20, 300   // that the broker starts
	joinedRate, joinedBurst   = 500, 5000 // that a producer has started and sampled
)

// allowance is a rate limit that reads no clock while it is used up.
type allowance struct {
	limiter *rate.Limiter
	spent   atomic.Bool
}

func newAllowance(perSecond rate.Limit, burst int) *allowance {
	return &allowance{limiter: rate.NewLimiter(perSecond, burst)}
}

func (a *allowance) take() bool {
	if a.spent.Load() {
		return false
	}
	if a.limiter.Allow() {
		return true
	}
	if !a.spent.Swap(true) {
		time.AfterFunc(50*time.Millisecond, func() { a.spent.Store(false) })
	}
	return false
}

// sampler decides what is traced. Messages are judged before the SDK is
// asked for a span, since even a span that it drops costs an allocation.
type sampler struct {
	bounded      bool    // by rate; otherwise ratio applies
	ratio        float64 // of traces
	followParent bool

	started, joined *allowance
	work            sync.Map // an allowance by span name, so that commits do not crowd out a takeover
}

func newSampler(disabled bool, log *slog.Logger) *sampler {
	s := &sampler{started: newAllowance(startedRate, startedBurst), joined: newAllowance(joinedRate, joinedBurst)}
	if disabled {
		return s
	}
	name := setting("OTEL_TRACES_SAMPLER")
	root, parentBased := strings.CutPrefix(name, "parentbased_")
	s.followParent = parentBased
	switch root {
	case "always_off":
	case "always_on":
		s.ratio = 1
	case "traceidratio":
		text := cmp.Or(setting("OTEL_TRACES_SAMPLER_ARG"), "1")
		if ratio, err := strconv.ParseFloat(text, 64); err == nil && ratio >= 0 && ratio <= 1 {
			s.ratio = ratio
			break
		}
		log.Warn("OTEL_TRACES_SAMPLER_ARG is not a number from 0 to 1, so traces are sampled at a bounded rate", "value", text)
		s.bounded = true
	default:
		if name != "" {
			log.Warn("OTEL_TRACES_SAMPLER is unknown, so traces are sampled at a bounded rate", "value", name)
		}
		s.bounded = true
	}
	return s
}

// message decides on a message by its traceparent, "00-TRACE-SPAN-FLAGS", which may be empty.
func (s *sampler) message(traceparent string) bool {
	if len(traceparent) < 55 || traceparent[35] != '-' || traceparent[52] != '-' {
		return s.root(s.started)
	}
	sampled := strings.IndexByte("13579bdf", traceparent[54]) >= 0
	switch {
	case s.bounded:
		return sampled && s.joined.take()
	case s.followParent:
		return sampled
	case s.ratio == 0:
		return false
	}
	// The SDKs judge by these bits, so that all services keep the same traces.
	id, _ := trace.TraceIDFromHex(traceparent[3:35])
	return binary.BigEndian.Uint64(id[8:])>>1 < uint64(s.ratio*(1<<63))
}

func (s *sampler) root(a *allowance) bool {
	if s.bounded {
		return a.take()
	}
	return rand.Float64() < s.ratio
}

// chosen marks the context of a span that is sampled already.
type chosen struct{}

// ShouldSample implements the SDK's Sampler.
func (s *sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	parent := trace.SpanContextFromContext(p.ParentContext)
	var sample bool
	switch {
	case p.ParentContext.Value(chosen{}) != nil:
		sample = true
	case parent.IsValid():
		sample = parent.IsSampled() && !s.off()
	default:
		a, ok := s.work.Load(p.Name)
		if !ok {
			a, _ = s.work.LoadOrStore(p.Name, newAllowance(startedRate, startedBurst))
		}
		sample = s.root(a.(*allowance))
	}
	result := sdktrace.SamplingResult{Tracestate: parent.TraceState()}
	if sample {
		result.Decision = sdktrace.RecordAndSample
	}
	return result
}

// Description implements the SDK's Sampler.
func (s *sampler) Description() string { return "WeirMQ" }

func (s *sampler) off() bool { return !s.bounded && !s.followParent && s.ratio == 0 }
