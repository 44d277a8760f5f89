package history

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// The values of the event column.
const (
	Accepted     = "accepted"
	Unrouted     = "unrouted"
	Acknowledged = "acknowledged"
	Redelivered  = "redelivered"
	Expired      = "expired"
	DeadLettered = "dead-lettered"
	Moved        = "moved"
	Purged       = "purged"
	Replayed     = "replayed"
)

// Events lists the values of the event column, in the order of state.EventKind.
var Events = []string{Accepted, Unrouted, Acknowledged, Redelivered, Expired, DeadLettered, Moved, Purged, Replayed}

func eventName(kind state.EventKind) string { return Events[min(int(kind-1), len(Events)-1)] }

// The columns lie in the order of these structs, so that each depth of reading is one range of a row group.
type (
	// brief is a row without its body.
	brief struct {
		Time          int64    `parquet:"time,timestamp(microsecond),delta"`
		Event         string   `parquet:"event,dict"`
		MessageID     string   `parquet:"message_id,optional"`
		CorrelationID string   `parquet:"correlation_id,optional"`
		TraceID       string   `parquet:"trace_id,optional"`
		OwnID         string   `parquet:"own_id,optional"`
		ReplayOf      string   `parquet:"replay_of,optional"`
		Destination   string   `parquet:"destination,dict"`
		Subscription  string   `parquet:"subscription,optional,dict"`
		Actor         string   `parquet:"actor,optional,dict"`
		Reason        string   `parquet:"reason,optional,dict"`
		Holders       []holder `parquet:"holders,list"`
		Number        int64    `parquet:"number,delta"`
		Copies        []int64  `parquet:"copies,list"`
		Size          int64    `parquet:"size,optional"`
		BodyKept      bool     `parquet:"body_kept"`
		Headers       []byte   `parquet:"headers,optional"`
	}
	// row has the body as a person would read it. The stored body is Wrapping with
	// Body put in at BodyAt or, if that is negative, Wrapping alone.
	row struct {
		brief
		BodyAt   int32  `parquet:"body_at,optional"`
		Wrapping []byte `parquet:"wrapping,optional"`
		Body     []byte `parquet:"body,optional"`
	}
	// fullRow also has what is written for query engines alone.
	fullRow struct {
		row
		Properties map[string]string `parquet:"properties,optional"`
	}
	holder struct {
		Destination  string `parquet:"destination,dict"`
		Subscription string `parquet:"subscription,optional,dict"`
	}
)

func (r *brief) at() time.Time { return time.UnixMicro(r.Time).UTC() }

// isArrival reports whether the row brings its message into the history.
func (r *brief) isArrival() bool { return r.Event == Accepted || r.Event == Unrouted }

// isLoss reports whether a holder lost the message.
func (r *brief) isLoss() bool { return !r.isArrival() && r.Event != Redelivered && r.Event != Replayed }

func (r *brief) holder() holder { return holder{r.Destination, r.Subscription} }

func (h holder) named() operate.Keeper {
	return operate.Keeper{Destination: segment.ParseDestination(h.Destination, 0), Subscription: h.Subscription}
}

// text makes a Parquet string, which query engines refuse unless it is UTF-8. The headers column keeps the bytes.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func (r *brief) setHeaders(m *segment.Message) {
	headers := *m
	headers.Body = nil
	r.Headers = segment.AppendMessage(make([]byte, 0, 128+len(m.Properties)), &headers)
	r.CorrelationID, r.TraceID = text(m.CorrelationID), traceID(m)
}

func traceID(m *segment.Message) string {
	if m.Trace.Sampled() {
		return hex.EncodeToString(m.Trace.TraceID[:])
	}
	parent, _ := m.Properties.Get("traceparent")
	if fields := strings.SplitN(parent.Text, "-", 3); len(fields) == 3 && len(fields[1]) == 32 {
		return text(strings.ToLower(fields[1]))
	}
	return ""
}

func (r *fullRow) setMessage(m *segment.Message, withBody bool) {
	r.setHeaders(m)
	_, shown := m.Properties.Stamps()
	for name, value := range shown.All() {
		if r.Properties == nil {
			r.Properties = map[string]string{}
		}
		switch name {
		case segment.OwnIDProperty:
			r.OwnID = text(value.Text)
		case operate.ReplayOfProperty:
			r.ReplayOf = text(value.Text)
		}
		r.Properties[text(name)] = text(operate.Text(value))
	}
	if r.Size, r.BodyKept = int64(len(m.Body)), withBody; !withBody {
		return
	}
	// What does not read as text or bytes stays as it is stored.
	if r.Body = m.Body; m.Encoding <= segment.Advisory {
		return
	}
	plain, _, err := convert.Plain(m)
	if err != nil || len(plain) == 0 || len(plain) > maxInflated*len(m.Body)+64<<10 {
		return
	}
	r.Body, r.Wrapping, r.BodyAt = plain, m.Body, -1
	if at := bytes.Index(m.Body, plain); at >= 0 {
		r.Wrapping, r.BodyAt = slices.Concat(m.Body[:at], m.Body[at+len(plain):]), int32(at)
	}
}

// maxInflated is how many times its size a compressed body may take in readable form.
const maxInflated = 16

// headers returns the row's message without its body, or nil if the row has none.
func (r *brief) headers() *segment.Message {
	m, _, err := segment.ReadMessage(r.Headers)
	if err != nil {
		return nil
	}
	return m
}

func (r *row) storedBody() []byte {
	switch {
	case len(r.Wrapping) == 0:
		return r.Body
	case r.BodyAt < 0 || int(r.BodyAt) > len(r.Wrapping):
		return r.Wrapping
	}
	return slices.Concat(r.Wrapping[:r.BodyAt], r.Body, r.Wrapping[r.BodyAt:])
}

// weight is about the memory that a row takes.
func (r *fullRow) weight() int {
	const fixed, perHolder, perProperty = 400, 64, 96
	return fixed + 2*len(r.Headers) + len(r.Wrapping) + len(r.Body) + len(r.Reason) + perHolder*len(r.Holders) + perProperty*len(r.Properties)
}
