package link

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/standby"
	"github.com/weirmq/weirmq/segment"
)

func message(sequence, size int) *segment.Message {
	return &segment.Message{
		ID:          segment.MessageID{Producer: "c:1:1", Sequence: int64(sequence)},
		Destination: segment.Destination{Kind: segment.Topic, Name: "prices"},
		Body:        bytes.Repeat([]byte{byte(sequence)}, size),
	}
}

// randomize sets every field that can be reached, so that one which the codec forgets shows.
func randomize(r *rand.Rand, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[*segment.Message]():
		v.Set(reflect.ValueOf(message(r.IntN(1000), 1+r.IntN(20))))
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(64))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(64))
	case v.Kind() == reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("é\x00", r.IntN(3)))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		randomize(r, v.Elem())
	case v.Kind() == reflect.Slice:
		for range r.IntN(3) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			randomize(r, v.Index(v.Len()-1))
		}
	default:
		for i := range v.NumField() {
			randomize(r, v.Field(i))
		}
	}
}

func randomFrames(seed uint64) []Frame {
	r := rand.New(rand.NewPCG(seed, 0))
	first, later, events := &Commands{Resume: new(Resume)}, new(Commands), new(Events)
	randomize(r, reflect.ValueOf(first.Resume).Elem())
	randomize(r, reflect.ValueOf(events).Elem())
	for _, batch := range []*Commands{first, later} {
		for _, create := range commandTypes {
			command := create()
			randomize(r, reflect.ValueOf(command).Elem())
			batch.List = append(batch.List, command)
		}
	}
	sparse := &Events{Results: []Result{{Seq: 1}}, Deliveries: []Delivery{{Consumer: 1}, {Consumer: 2}}}
	return []Frame{{Commands: first}, {Commands: later}, {Note: []byte("{}")}, {Events: events}, {Events: sparse},
		{Shipment: &standby.Shipment{Stored: 1, First: 2, Last: 3, Packed: []byte("batches")}}, {Mirrored: 3}}
}

func encode(t testing.TB, frames ...Frame) []byte {
	t.Helper()
	var wire bytes.Buffer
	w := NewWriter(&wire)
	w.Agree(AllFeatures)
	for _, f := range frames {
		w.Write(f)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return wire.Bytes()
}

func decode(wire []byte) (frames []Frame, err error) {
	r := NewReader(bytes.NewReader(wire))
	for r.Agree(AllFeatures); ; {
		f, err := r.Read()
		if err != nil {
			return frames, err
		}
		f.Bytes = 0
		frames = append(frames, f)
	}
}

func mustDecode(t *testing.T, wire []byte) []Frame {
	t.Helper()
	frames, err := decode(wire)
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return frames
}

func TestEveryFieldCrosses(t *testing.T) {
	for seed := range uint64(100) {
		if got := mustDecode(t, encode(t, randomFrames(seed)...)); !reflect.DeepEqual(got, randomFrames(seed)) {
			t.Fatalf("seed %d: the frames changed on the way", seed)
		}
	}
}

func TestEveryCommandHasATag(t *testing.T) {
	names, _ := filepath.Glob("*.go") // the pattern is valid
	declared := 0
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.Field); ok && field.Names == nil && fmt.Sprint(field.Type) == "Header" {
				declared++
			}
		}
	}
	if declared != len(commandTags) {
		t.Errorf("%d structs embed Header, but %d have a tag", declared, len(commandTags))
	}
}

func TestLargeBatchesAreCutButAResumeIsNot(t *testing.T) {
	var sends []Command
	events := &Events{Epoch: 7, Results: []Result{{Seq: 1}}, Evictions: []Eviction{{Conn: 1}}, HandedOver: true}
	for i := range 40 {
		m := message(i, 10<<10+i/39*3<<20)
		sends = append(sends, &Send{Header: Header{Seq: uint64(i)}, Message: m})
		events.Deliveries = append(events.Deliveries, Delivery{Message: m})
	}

	first := Frame{Commands: &Commands{Resume: &Resume{High: 40}, List: sends}}
	if got := mustDecode(t, encode(t, first)); !reflect.DeepEqual(got, []Frame{first}) {
		t.Errorf("a batch with a Resume came as %d frames, or changed", len(got))
	}

	var joined []Command
	parts := mustDecode(t, encode(t, Frame{Commands: &Commands{List: sends}}))
	for _, part := range parts {
		joined = append(joined, part.Commands.List...)
	}
	if len(parts) < 3 || !reflect.DeepEqual(joined, sends) {
		t.Errorf("commands came as %d frames, or changed", len(parts))
	}

	var deliveries []Delivery
	parts = mustDecode(t, encode(t, Frame{Events: events}))
	for i, part := range parts {
		e, last := part.Events, i == len(parts)-1
		deliveries = append(deliveries, e.Deliveries...)
		if e.Epoch != 7 || len(e.Results) > 0 != (i == 0) || len(e.Evictions) > 0 != last || e.HandedOver != last {
			t.Errorf("part %d of the events is out of order", i)
		}
	}
	if len(parts) < 3 || !reflect.DeepEqual(deliveries, events.Deliveries) {
		t.Errorf("events came as %d frames, or changed", len(parts))
	}
}

func TestNoResultOvertakesARefusalInItsFrame(t *testing.T) {
	results := []Result{{Seq: 1}, {Seq: 2, Err: Errorf(Forbidden, "no")}, {Seq: 3}}
	parts := mustDecode(t, encode(t, Frame{Events: &Events{Results: results}}))
	if len(parts) != 2 || !reflect.DeepEqual(parts[0].Events.Results, results[:2]) || !reflect.DeepEqual(parts[1].Events.Results, results[2:]) {
		t.Errorf("the results came as %+v", parts)
	}
}

func TestAMessageCrossesOnce(t *testing.T) {
	for _, tc := range []struct{ messages, size, lag int }{
		{messages: 600, size: 10 << 10, lag: Window / (11 << 10)},
		{messages: 2, size: 2 * recentBytes},
	} {
		var sent []*segment.Message
		var frames []Frame
		for i := range tc.messages + tc.lag {
			if i < tc.messages {
				sent = append(sent, message(i, tc.size))
				frames = append(frames, Frame{Events: &Events{Deliveries: []Delivery{{Message: sent[i]}, {Message: sent[i]}}}})
			}
			if i >= tc.lag {
				frames = append(frames, Frame{Events: &Events{Deliveries: []Delivery{{Consumer: 1, Message: sent[i-tc.lag]}}}})
			}
		}
		wire := encode(t, frames...)
		if bodies := tc.messages * tc.size; len(wire) > bodies*21/20 {
			t.Errorf("%+v: %d bytes crossed for %d of bodies", tc, len(wire), bodies)
		}
		var got, want []Delivery
		for _, f := range mustDecode(t, wire) {
			got = append(got, f.Events.Deliveries...)
		}
		for _, f := range frames {
			want = append(want, f.Events.Deliveries...)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: the deliveries changed on the way", tc)
		}
	}
}

func TestAnIdleLinkHoldsNoMessage(t *testing.T) {
	var wire bytes.Buffer
	w, r := NewWriter(&wire), NewReader(&wire)
	delivery := Frame{Events: &Events{Deliveries: []Delivery{{Message: message(1, 100)}}}}
	for range 2 {
		w.Write(delivery)
		w.HeartBeat()
		w.Write(Frame{Note: []byte("{}")})
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		if f, err := r.Read(); err != nil || !reflect.DeepEqual(f.Events, delivery.Events) {
			t.Fatalf("read %+v, %v", f, err)
		}
		if _, err := r.Read(); err != nil || len(w.coder.recent.messages)+len(r.coder.recent.messages) > 0 {
			t.Fatalf("messages are still held after a heart-beat; error %v", err)
		}
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for _, tc := range []struct{ name, wire, want string }{
		{"too large", "\x01\xff\xff\xff\xff", "limit of 1073741824"},
		{"cut short", "\x01\x00\x00\x00\x09abc", "unexpected EOF"},
		{"unknown kind", "\x63\x00\x00\x00\x00", "malformed"},
		{"unknown command", "\x02\x00\x00\x00\x03\x63\x00\x00", "malformed"},
		{"list longer than its frame", "\x04\x00\x00\x00\x04\x00\x00\xff\x7f", "malformed"},
		{"note within a resume", "\x04\x00\x00\x00\x03\x00\x00\x00\x01\x00\x00\x00\x00", "malformed"},
		{"message that never crossed", "\x03\x00\x00\x00\x09\x01\x02\x03\x00\x00\x00\x00\x00\x01", "malformed"},
	} {
		if frames, err := decode([]byte(tc.wire)); len(frames) > 0 || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %d frames and %q, want %q", tc.name, len(frames), err, tc.want)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, frame := range randomFrames(1) {
		f.Add(encode(f, frame))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		frames, _ := decode(wire)
		for _, frame := range frames {
			once := encode(t, frame)
			if len(once) >= frameTarget {
				continue // it may have been cut
			}
			if twice := encode(t, mustDecode(t, once)...); !bytes.Equal(once, twice) {
				t.Errorf("%x was written again as %x", once, twice)
			}
		}
	})
}

func BenchmarkDeliveries(b *testing.B) {
	batches := make([]Events, 100)
	for i := range batches {
		for j := range 100 {
			batches[i].Deliveries = append(batches[i].Deliveries, Delivery{Message: message(j, 1024)})
		}
	}
	var wire bytes.Buffer
	w, r := NewWriter(&wire), NewReader(&wire)
	for i := 0; b.Loop(); i++ {
		w.Write(Frame{Events: &batches[i%len(batches)]})
		if err := w.Flush(); err != nil {
			b.Fatal(err)
		}
		if _, err := r.Read(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(100*float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}
