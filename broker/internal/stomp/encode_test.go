package stomp

import (
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

func encode(b []byte, e *encoder, s *subscription, m *segment.Message) []byte {
	b, body := e.appendMessageHead(b, s, &session.Output{Tag: 1 << 54, Message: m, Destination: m.Destination})
	return append(append(b, body...), frameEnd...)
}

func order() *segment.Message {
	return &segment.Message{
		ID:          segment.MessageID{Producer: "ID:host-1234abcd-17:-1:1", Sequence: 123456},
		Destination: segment.Destination{Kind: segment.Queue, Name: "orders"},
		Properties:  segment.Properties("").With("content-type", segment.StringValue("application/json")),
		Timestamp:   1_700_000_000_000, Priority: 4, Persistent: true,
		Body: []byte(strings.Repeat("x", 1024)),
	}
}

// FuzzUserTextStaysText checks that no text adds a header or a frame, in any version.
func FuzzUserTextStaysText(f *testing.F) {
	f.Add("a\nforged:1\n\n\x00ERROR\n\n\x00", "v\r\nforged:1\x00")
	f.Add("redelivered:true", `\`)
	f.Add("redelivered", "true")
	f.Add("content-length", "1")
	f.Add("browser", "end")
	f.Fuzz(func(t *testing.T, name, value string) {
		if len(name)+len(value) > maxHeaderLine/4 {
			t.Skip()
		}
		m := order()
		m.ID.Producer, m.Destination.Name, m.Type, m.Body = value, value, "t"+value, []byte(value)
		m.Properties = segment.Properties("").With(name, segment.StringValue(value))
		for v := v10; v <= v12; v++ {
			data := encode(nil, &encoder{version: v}, &subscription{id: "s" + value}, m)
			p := newParser(&script{data: data, piece: len(data)}, v)
			got, err := p.next(t.Context())
			if err != nil || string(got.body) != value || p.consumed != len(data)-1 {
				t.Fatalf("%q is read as %q, %v", data, got.body, err)
			}
			_, redelivered := got.get("redelivered")
			headers := len(got.headers)
			if got.dropRepeats(); redelivered || headers > 10 || len(got.headers) < headers || name == "browser" && value == "end" && headers > 8 {
				t.Errorf("forged headers in %q", data)
			}
		}
	})
}

func TestMapTransformations(t *testing.T) {
	const asJSON = `{"map":{"entry":[{"string":["city","Ås"]},{"string":"n","int":7},{"string":"ok","boolean":true},` +
		`{"string":"f","double":2.0},{"string":"raw","byte-array":"AAE="},{"string":"c","char":"7"}]}}`
	m := &segment.Message{Body: []byte(asJSON)}
	transformSent(m, "jms-map-json")
	asXML, _, err := bodyFor(m, "jms-map-xml")
	if want := "<entry>\n    <string>n</string>\n    <int>7</int>\n  </entry>"; err != nil || !strings.Contains(string(asXML), want) {
		t.Fatalf("got %s, %v", asXML, err)
	}
	m = &segment.Message{Body: asXML}
	transformSent(m, "jms-map-xml")
	if got, _, err := bodyFor(m, "jms-map-json"); string(got) != asJSON {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzMapText(f *testing.F) {
	f.Add(`{"map":[{"entry":{"int":1,"string":"n"}}]}`, true)
	f.Add(`{"map":{"entry":[{"string":"n","int":"x"}]}}`, true)
	f.Add(`<map><entry><string>a</string><null/></entry></map>`, false)
	f.Add(`<map><entry><string>a</string></entry></map>`, false)
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		name := map[bool]string{true: "jms-map-json", false: "jms-map-xml"}[isJSON]
		m := &segment.Message{Body: []byte(text)}
		transformSent(m, name)
		_, explained := m.Properties.Get("transformation-error")
		body, _, err := bodyFor(m, name)
		if err != nil || explained != (m.Encoding == segment.Text) || explained && string(body) != text {
			t.Errorf("got %q, %v, with %q", body, err, m.Properties)
		}
	})
}

func TestEncodingAllocatesNothing(t *testing.T) {
	b, s, m := make([]byte, 0, 4096), &subscription{id: "s", mode: ackIndividual}, order()
	e := &encoder{version: v12}
	if n := testing.AllocsPerRun(100, func() { m.Timestamp++; encode(b, e, s, m) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkEncodeMessage(b *testing.B) {
	buffer, s, m := make([]byte, 0, 4096), &subscription{id: "s", mode: ackIndividual}, order()
	e := &encoder{version: v12}
	b.ReportAllocs()
	for b.Loop() {
		encode(buffer, e, s, m)
	}
}

func TestGeneralTransformationsGetTheirSpecificName(t *testing.T) {
	for encoding, want := range map[segment.Encoding]string{segment.JMSMap: "jms-map-json", segment.Advisory: "jms-advisory-json", segment.Text: "jms-json"} {
		if got := transformationOf(&segment.Message{Encoding: encoding}, &subscription{transformation: "jms-json"}); got != want {
			t.Errorf("encoding %d is labelled %s, want %s", encoding, got, want)
		}
	}
}
