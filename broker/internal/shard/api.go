// Package shard is the state machine that owns all destinations. Commands,
// store results and time go in, and effects come out. It never blocks, does no
// I/O and reads no clock, so a seeded test can replay it.
//
// Its caller works in turns, from one goroutine: Tick, then any inputs, then Effects.
package shard

import (
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
)

// Options is what a shard is told when its instance takes it over.
type Options struct {
	Epoch    uint64
	Instance string // the owner's own
	// Replaced is the former owner, if it was found dead or silent. The shard does not wait for it.
	Replaced string
	Config   *config.Config
	// Memory is how many bytes the shard's messages may occupy.
	Memory int64
}

// Effects is what the caller must do after a turn.
type Effects struct {
	Batch   *state.Batch           // for the journal, before the reads
	Reads   []state.Read           // for the journal
	Events  map[string]link.Events // by instance, for its latest link
	Facts   []telemetry.Fact
	Notices []Notice
	// Wake is when the next turn is due even without input. Zero means never,
	// and a time that is not after the last Tick means at once.
	Wake time.Time
	// Exhausted asks for a hand-over, because the epoch is running out of numbers.
	Exhausted bool
	// Stopped says that a HandOver is complete and committed, and head can be released.
	Stopped bool
	// Broken says that a bug has left the shard in a state that must not be logged. The
	// caller passes the events on, so that the cause is not sent again, and recovers the shard afresh.
	Broken error
}

// Voucher is what has confirmed a batch: a standby, or else a segment.
type Voucher struct {
	Standby  string
	Key      string
	Span     trace.SpanContext // of the segment's PUT
	Fallback string            // why the standby did not, in that mode
}

func (v Voucher) attributes() []attribute.KeyValue {
	switch {
	case v.Standby != "":
		return []attribute.KeyValue{telemetry.StandbyKey.String(v.Standby)}
	case v.Fallback != "":
		return []attribute.KeyValue{telemetry.SegmentKey.String(v.Key), telemetry.FallbackKey.String(v.Fallback)}
	}
	return []attribute.KeyValue{telemetry.SegmentKey.String(v.Key)}
}

// Notice is a line for the log.
type Notice struct {
	Level   slog.Level
	Text    string
	Args    []any
	TraceID [16]byte // of the message concerned, if it is sampled
}
