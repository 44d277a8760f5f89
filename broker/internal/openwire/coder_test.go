package openwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

var (
	connectionID = ref{kind: codeConnectionID, text: "ID:host-1"}
	producerID   = ref{kind: codeProducerID, text: "ID:host-1", session: 1, value: 2}
	consumerID   = ref{kind: codeConsumerID, text: "ID:host-1", session: 1, value: 3}
	localTx      = ref{kind: codeLocalTx, text: "ID:host-1", value: 9}
	xid          = ref{kind: codeXID, text: "-7:00ff:"}
	orders       = ref{kind: codeQueue, text: "orders"}

	formats = []format{
		{version: newestVersion}, {version: newestVersion, tight: true},
		{version: newestVersion, cacheSize: 3}, {version: newestVersion, tight: true, cacheSize: cacheSize},
	}
)

func textMessage(sequence int64) *message {
	return &message{
		kind: codeTextMessage, producer: producerID, destination: orders, priority: 4, persistent: true,
		messageID: messageID{producer: producerID, sequence: sequence}, content: []byte("\x00\x00\x00\x02hi"),
	}
}

func samples() []object {
	h := header{id: -5, wantsResponse: true}
	id := messageID{text: "shown", producer: producerID, sequence: math.MaxUint16 + 1, tag: math.MaxUint32 + 1}
	full := &message{
		header: h, kind: codeBlobMessage, producer: producerID, transaction: xid, messageID: id,
		destination: orders, original: ref{kind: codeTempTopic, text: "t"}, replyTo: orders,
		groupID: "g", correlationID: "\x00\U0001F41F", jmsType: strings.Repeat("t", 40000), userID: "u",
		groupSequence: -1, redeliveries: 2, expiration: -1, timestamp: math.MaxUint16, leftBroker: math.MaxUint32,
		priority: 9, persistent: true, compressed: true, firstOfGroupHere: true,
		content: bytes.Repeat([]byte("c"), largeField), properties: bytes.Repeat([]byte("p"), largeField),
		subject: &removeInfo{target: consumerID}, blob: blob{"file:/x", "text/plain", true},
	}
	return []object{
		&brokerInfo{h, ref{kind: codeBrokerID, text: "b"}, "name", true, true, "a=b"},
		&connectionInfo{h, connectionID, "client", "secret", "user", "remote", true, true},
		&sessionInfo{h, ref{kind: codeSessionID, text: "ID:host-1", session: -1}},
		&consumerInfo{h, consumerID, orders, 1000, 5, "a = 1", "client", "durable", true, true, true, true, true, 200, brokerRefs([]string{"a", "b"})},
		&producerInfo{h, producerID, orders, 1024},
		&transactionInfo{h, connectionID, localTx, txRollback},
		&destinationInfo{h, connectionID, orders, brokerRefs([]string{"a"}), destinationRemove},
		&removeSubscriptionInfo{h, connectionID, "durable", "client"},
		&keepAliveInfo{h}, &shutdownInfo{h}, &connectionControl{h},
		&removeInfo{h, consumerID, -1},
		&connectionError{h, exception{"class", "text"}, connectionID},
		&consumerControl{h, consumerID, orders, 7, true},
		&producerAck{h, producerID, 1030},
		&messagePull{h, consumerID, orders, -1},
		&messageAck{h, orders, localTx, consumerID, ackPoison, messageID{}, id, 3, exception{"class", "text"}},
		&response{header: h, kind: codeIntegerResponse, to: 4, number: voteReadOnly},
		&messageDispatch{h, consumerID, orders, nil, 0},
		&errand{h, []byte("{}")}, &errandAnswer{h, 4, []byte("[]")},
		&placement{h, link.Place{ClientID: "client", Subscription: "durable", Due: 1 << 41, Repeats: -1}, textMessage(2)},
		textMessage(1),
		&messageDispatch{h, consumerID, orders, full, 2},
	}
}

// frameOf returns a whole frame, with its size.
func frameOf(encoder *coder, o object) []byte {
	encoder.buf, encoder.large = nil, nil
	if encoder.encode(o); encoder.large != nil {
		return slices.Insert(encoder.buf, encoder.largeAt, encoder.large...)
	}
	return encoder.buf
}

func TestCommandsSurviveEveryFormat(t *testing.T) {
	for _, f := range formats {
		encoder, decoder := &coder{format: f}, &coder{format: f, reading: true}
		for _, want := range append(samples(), samples()...) {
			frame := frameOf(encoder, want)
			got := newObject(frame[4])
			if err := decoder.decode(frame[5:], got); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%+v: %T came back changed: %v", f, want, err)
			}
			if size := binary.BigEndian.Uint32(frame); int(size) != len(frame)-4 {
				t.Errorf("%+v: %T claims %d of its %d bytes", f, want, size, len(frame)-4)
			}
		}
	}
}

func TestBytesOnTheWire(t *testing.T) {
	ack := &producerAck{header{id: 1}, ref{kind: codeProducerID, text: "c", session: 2, value: 3}, 4}
	for f, want := range map[format]string{
		{version: 12}: "00000020 13 00000001 00 01 7b 01 0001 63 0000000000000003 0000000000000002 00000004",
		// The flags, lowest first: no response, present, present, ASCII, 16 bits, 16 bits.
		{version: 12, tight: true}: "00000013 13 01 ae 00000001 7b 0001 63 0003 0002 00000004",
		{version: 2}:               "00000006 13 00000001 00",
	} {
		if got := fmt.Sprintf("%x", frameOf(&coder{format: f}, ack)); got != strings.ReplaceAll(want, " ", "") {
			t.Errorf("%+v: got %s, want %s", f, got, want)
		}
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for _, f := range formats {
		all := samples()
		for _, o := range all[:len(all)-1] {
			frame := frameOf(&coder{format: f}, o)[5:]
			for size := range frame {
				if err := (&coder{format: f, reading: true}).decode(frame[:size], newObject(o.code())); !errors.Is(err, errTruncated) {
					t.Fatalf("%+v: %d of the %d bytes of %T give %v", f, size, len(frame), o, err)
				}
			}
		}
	}
}

func TestDecodingLimits(t *testing.T) {
	deep := textMessage(1)
	for range maxNesting + 1 {
		deep = &message{kind: codeEmptyMessage, subject: deep}
	}
	loose := format{version: newestVersion}
	for want, o := range map[string]object{
		"levels of nesting": deep,
		"bytes in an id":    &sessionInfo{session: ref{kind: codeSessionID, text: strings.Repeat("x", 1025)}},
	} {
		err := (&coder{format: loose, reading: true}).decode(frameOf(&coder{format: loose}, o)[5:], newObject(o.code()))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want the limit of %s", err, want)
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	put := func(slot int, name string) []byte {
		b := binary.BigEndian.AppendUint16([]byte("\x00\x00\x00\x00\x00\x01"), uint16(slot))
		return append(binary.BigEndian.AppendUint16(append(b, 1, codeQueue, 1), uint16(len(name))), name...)
	}
	decoder := func() *coder { return &coder{format: format{version: newestVersion, cacheSize: 100}, reading: true} }
	for _, frame := range [][]byte{put(100, "past the end"), []byte("\x00\x00\x00\x00\x00\x00\x00\x05")} {
		if err := decoder().decode(frame, &sessionInfo{}); err == nil || !strings.Contains(err.Error(), "no slot") {
			t.Errorf("%q gives %v", frame, err)
		}
	}
	d, name := decoder(), strings.Repeat("n", maxCacheBytes/32)
	for i := range 64 {
		if err := d.decode(put(i%32, name), &sessionInfo{}); err != nil {
			t.Fatal(err)
		}
	}
	if err := d.decode(put(32, "x"), &sessionInfo{}); err == nil || !strings.Contains(err.Error(), "names in the cache") {
		t.Errorf("a full cache gives %v", err)
	}
}

func TestProducerIDsRoundTrip(t *testing.T) {
	if got := parseNumberedID(codeProducerID, "ID:host-1:1:2"); got != producerID {
		t.Errorf("got %+v", got)
	}
	for _, id := range []string{"ID:a:-1:7", "c:01:2", "c:+1:2", ":1:2", "1:2", "plain", "", "c:1:-9223372036854775808"} {
		if got := parseNumberedID(codeProducerID, id).numberedID(); got != id {
			t.Errorf("%q comes back as %q", id, got)
		}
	}
}

// messagePath returns the codec's share of the way of one message, in and out.
func messagePath(tb testing.TB) func() {
	f := formats[3]
	client, decoder, encoder := &coder{format: f}, &coder{format: f, reading: true}, &coder{format: f}
	sent := textMessage(1)
	sent.content, sent.properties = make([]byte, 1024), []byte("\x00\x00\x00\x01\x00\x01n\x02\x07")
	frame := frameOf(client, sent)
	k, in, out, dispatch := newClient(nil, &connectionInfo{}), &message{}, &outgoing{}, &messageDispatch{consumer: consumerID}
	pass := func() {
		*in = message{kind: codeTextMessage}
		decodeErr := decoder.decode(frame[5:], in)
		m, err := k.stored(in, len(frame))
		if err != nil || decodeErr != nil || m.Encoding != segment.JMSText {
			tb.Fatal(decodeErr, err)
		}
		encoder.buf, dispatch.message = encoder.buf[:0], out.from(m)
		encoder.encode(dispatch)
	}
	pass()
	frame = frameOf(client, sent) // now that the cache knows its names
	return pass
}

func TestMessageCostsItsStructBodyAndProperties(t *testing.T) {
	if allocations := testing.AllocsPerRun(100, messagePath(t)); allocations > 3 {
		t.Errorf("%v allocations, want 3", allocations)
	}
}

func BenchmarkMessagePath(b *testing.B) {
	b.ReportAllocs()
	for pass := messagePath(b); b.Loop(); {
		pass()
	}
}

func FuzzDecode(f *testing.F) {
	all := samples()
	for i, format := range formats {
		for _, o := range all[:len(all)-1] {
			f.Add(frameOf(&coder{format: format}, o)[4:], uint8(i), uint8(newestVersion-1))
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte, encoding, version uint8) {
		format := formats[int(encoding)%len(formats)]
		format.version = 1 + int32(version)%newestVersion
		if len(frame) == 0 || len(frame) > math.MaxInt16 || newObject(frame[0]) == nil {
			return
		}
		first, second := newObject(frame[0]), newObject(frame[0])
		if (&coder{format: format, reading: true}).decode(frame[1:], first) != nil {
			return
		}
		written := frameOf(&coder{format: format}, first)
		if err := (&coder{format: format, reading: true}).decode(written[5:], second); err != nil {
			t.Fatal(err)
		}
		if again := frameOf(&coder{format: format}, second); !bytes.Equal(again, written) {
			t.Errorf("%x comes back as %x", written, again)
		}
	})
}
