package operate

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/segment"
)

func throughJSON(t *testing.T, m *segment.Message) {
	t.Helper()
	text, err := json.Marshal(Describe(m))
	var described Message
	if err == nil {
		err = json.Unmarshal(text, &described)
	}
	if err != nil {
		t.Fatal(err)
	}
	got, err := described.Decode()
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	if bytes.Equal(got.Body, m.Body) {
		got.Body = m.Body
	}
	if !reflect.DeepEqual(got, m) {
		t.Errorf("%s\nbecame %+v\n  from %+v", text, got, m)
	}
}

func TestEveryTypeAndEncodingRoundTrips(t *testing.T) {
	float := func(kind segment.Type, f float64) segment.Value {
		return segment.Value{Type: kind, Number: int64(math.Float64bits(f))}
	}
	var properties []byte
	for _, v := range []segment.Value{
		{}, {Type: segment.Bool, Number: 1}, {Type: segment.Bool}, {Type: segment.Byte, Number: -128}, {Type: segment.Short, Number: -300},
		{Type: segment.Char, Number: 'é'}, {Type: segment.Char, Number: 0xD800}, {Type: segment.Char}, {Type: segment.Int, Number: math.MinInt32},
		{Type: segment.Long, Number: math.MaxInt64}, float(segment.Float, float64(float32(0.1))), float(segment.Double, 0.1),
		float(segment.Double, math.Inf(-1)), float(segment.Double, math.NaN()), float(segment.Double, math.Copysign(0, -1)),
		segment.StringValue(""), segment.StringValue("a\x00\n😀"), segment.StringValue("caf\xe9"),
		{Type: segment.Binary, Text: "\xff\x00"}, {Type: segment.Nested, Text: "\x0b\x00\x00\x00\x00"},
	} {
		properties = segment.AppendProperty(properties, "twice", v)
		properties = segment.AppendProperty(properties, "not\xffUTF-8", v)
	}
	for encoding := range segment.JMSBlob + 1 {
		throughJSON(t, &segment.Message{
			ID: segment.MessageID{Producer: "ID:host-1:1:1", Sequence: 7}, Destination: ParseDestination("topic://a.b"),
			Original: ParseDestination("/queue/c"), ReplyTo: ParseDestination("temp-queue://ID:x:1"),
			CorrelationID: "\xfe" + strings.Repeat("c", int(encoding)), Type: "t", GroupID: "g", GroupSequence: -1, UserID: "ann",
			Properties: segment.Properties(properties), Body: []byte("\xff\x00 body"), Timestamp: 1, Expiration: math.MaxInt64,
			Priority: uint8(encoding), Persistent: encoding%2 == 0, Encoding: encoding, Compressed: encoding == segment.JMSMap,
		})
	}
}

func TestBadMessagesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`"priority":10`:                    "from 0 to 9",
		`"id":"plain"`:                     "colon and a number",
		`"encoding":"xml"`:                 "one of text, bytes",
		`"encoding":"jms-map","body":"{}"`: "bodyBase64",
		`"truncated":true,"body":"cu"`:     "truncated",
		`"compressed":true`:                "JMS encoding",
		`"properties":[{"name":"n","type":"byte","value":"128"}]`: `property "n": "128" is not of the type byte`,
		`"properties":[{"value":"1"}]`:                            "no name",
	} {
		var m Message
		if err := json.Unmarshal([]byte(`{"destination":"q",`+text+`}`), &m); err != nil {
			t.Fatal(err)
		}
		if _, err := m.Decode(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func FuzzMessage(f *testing.F) {
	f.Add(`{"destination":"q","id":"a:1","body":"b","properties":[{"name":"n","type":"float","value":"1e3"},{"name":"c","type":"char","value":"U+D800"}]}`)
	f.Add(`{"destination":"topic://t","base64":true,"type":"/w==","encoding":"jms-map","bodyBase64":"AAAAAA=="}`)
	f.Fuzz(func(t *testing.T, text string) {
		var given Message
		if json.Unmarshal([]byte(text), &given) == nil {
			if m, err := given.Decode(); err == nil {
				throughJSON(t, m)
			}
		}
	})
}
