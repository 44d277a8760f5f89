package convert

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

func section(kind codec.Descriptor, content []byte) []byte {
	return append(codec.AppendDescriptor(nil, kind), content...)
}

func data(text string) []byte {
	return section(codec.IsData, codec.AppendText(nil, codec.Binary, text))
}

func sent(contentType string, body []byte) *segment.Message {
	if contentType != "" {
		body = append(codec.Encode(&codec.Properties{ContentType: []byte(contentType)}), body...)
	}
	return &segment.Message{Encoding: segment.AMQP, Body: body}
}

var (
	list    = codec.Enclose(codec.AppendText(codec.AppendInt(nil, codec.Int, 7), codec.Binary, "\xff"), codec.List, 0)
	entries = codec.Enclose(append(codec.AppendText(nil, codec.String, "k"), list...), codec.Map, 0)
)

// javaList is the items of list as a Java client writes them.
const javaList = "\x05\x00\x00\x00\x07" + "\x0a\x00\x00\x00\x01\xff"

var bodies = []struct {
	contentType string
	section     []byte
	encoding    segment.Encoding
	body        string
}{
	{"", section(codec.IsValue, codec.AppendText(nil, codec.String, "é")), segment.Text, "é"},
	{"", section(codec.IsValue, codec.AppendNull(nil)), segment.JMSText, ""},
	{"", section(codec.IsValue, codec.AppendText(nil, codec.Binary, "b")), segment.Bytes, "b"},
	{"", section(codec.IsValue, list), segment.JMSStream, javaList},
	{"", section(codec.IsSequence, list), segment.JMSStream, javaList},
	{"", section(codec.IsValue, entries), segment.JMSMap, "\x00\x00\x00\x01\x00\x01k\x0c\x00\x00\x00\x02" + javaList},
	{"", data("é"), segment.Bytes, "é"},
	{"Text/Plain; charset=UTF-8", data("é"), segment.Text, "é"},
	{"application/cloudevents+json", data("{}"), segment.Text, "{}"},
	{"text/plain; charset=utf-16", data("ab"), segment.Bytes, "ab"},
	{"text/plain", data("\xff"), segment.Bytes, "\xff"},
	{serializedType, data("o"), segment.JMSObject, "o"},
	{"", nil, segment.Bytes, ""},
	{"image/png", nil, segment.JMSEmpty, ""},
}

func TestAnAMQPBodyGoesToJMSAndComesBackInItsOwnForm(t *testing.T) {
	for _, tc := range bodies {
		m := ToJMS(sent(tc.contentType, tc.section))
		if m.Encoding != tc.encoding || string(m.Body) != tc.body {
			t.Errorf("%q typed %q becomes %q in encoding %d", tc.section, tc.contentType, m.Body, m.Encoding)
		}
		if _, back := ToAMQP(m); !bytes.Equal(slices.Concat(back.Head, back.Data), tc.section) {
			t.Errorf("%q typed %q comes back as %q%q", tc.section, tc.contentType, back.Head, back.Data)
		}
	}
}

func TestEverySectionOfABodyIsConverted(t *testing.T) {
	m := sent("", slices.Concat(data("one "), data("two")))
	stored := bytes.Clone(m.Body)
	if body, _, err := Plain(m); err != nil || string(body) != "one two" || !bytes.Equal(m.Body, stored) {
		t.Errorf("got %q, %v, and the message has %q", body, err, m.Body)
	}
	if m := ToJMS(sent("", slices.Concat(section(codec.IsSequence, list), section(codec.IsSequence, list)))); string(m.Body) != javaList+javaList {
		t.Errorf("got %q", m.Body)
	}
}

func TestWhatJMSHasNoTypeForStaysWhole(t *testing.T) {
	numberKeys := codec.Enclose(codec.AppendNull(codec.AppendInt(nil, codec.Int, 1)), codec.Map, 0)
	for _, value := range [][]byte{codec.AppendInt(nil, codec.Int, 42), numberKeys} {
		original := sent("", section(codec.IsValue, value))
		m := ToJMS(original)
		if mark, _ := m.Properties.Get(NativeProperty); mark != True || m.Encoding != segment.Bytes || !bytes.Equal(m.Body, original.Body) {
			t.Errorf("%q becomes %+v", value, m)
		}
	}
}

func TestAnUnknownEncodingIsAnErrorAndNeverAnEmptyBody(t *testing.T) {
	m := &segment.Message{Encoding: 200, Body: []byte("precious")}
	if _, _, err := Plain(m); err == nil || !strings.Contains(err.Error(), "encoding 200") {
		t.Errorf("got %v", err)
	}
	forAMQP, body := ToAMQP(m)
	for _, got := range []*segment.Message{ToJMS(m), forAMQP} {
		if _, said := got.Properties.Get(ErrorProperty); !said || string(got.Body) != "precious" || string(body.Data) != "precious" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestUnsignedNumbersTakeTheSmallestSignedTypeOfTheirSize(t *testing.T) {
	for _, tc := range []struct {
		from codec.Type
		n    uint64
		want segment.Type
	}{
		{codec.Ubyte, 127, segment.Byte}, {codec.Ubyte, 128, segment.Short}, {codec.Ushort, 40000, segment.Int},
		{codec.Uint, 1, segment.Int}, {codec.Uint, 1 << 31, segment.Long}, {codec.Ulong, 1, segment.Long},
	} {
		if got, _ := JMSValue(codec.AppendUint(nil, tc.from, tc.n)); got != (segment.Value{Type: tc.want, Number: int64(tc.n)}) {
			t.Errorf("%+v gives %+v", tc, got)
		}
	}
}

// FuzzBodies checks that any body in any encoding becomes a well-formed AMQP one.
func FuzzBodies(f *testing.F) {
	for _, tc := range bodies {
		f.Add(sent(tc.contentType, tc.section).Body, uint8(segment.AMQP))
		f.Add([]byte(tc.body), uint8(tc.encoding))
	}
	f.Fuzz(func(t *testing.T, b []byte, encoding uint8) {
		_, body := ToAMQP(&segment.Message{Encoding: segment.Encoding(encoding), Body: b})
		if err := new(codec.Message).Read(slices.Concat(body.Head, body.Data)); err != nil {
			t.Errorf("%q in encoding %d: %v", b, encoding, err)
		}
	})
}
