package jmsbody

import (
	"bytes"
	"compress/zlib"
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weirmq/weirmq/segment"
)

func TestModifiedUTF8(t *testing.T) {
	for _, tc := range []struct{ text, modified string }{
		{"", ""},
		{"more than eight letters", "more than eight letters"},
		{"1234567\x00 nul", "1234567\xC0\x80 nul"},
		{"ß€\uFFFD", "ß€\uFFFD"},
		{"\U0001F41F", "\xED\xA0\xBD\xED\xB0\x9F"},
		{"lone \xED\xA0\xBD", "lone \xED\xA0\xBD"},
		{"\xED\xB0\x9F\xED\xA0\xBD swapped", "\xED\xB0\x9F\xED\xA0\xBD swapped"},
	} {
		if got := appendModified(nil, tc.text); string(got) != tc.modified {
			t.Errorf("%q encodes as %q, want %q", tc.text, got, tc.modified)
		}
		if got, err := DecodeText([]byte(tc.modified)); err != nil || string(got) != tc.text {
			t.Errorf("%q decodes as %q, %v, want %q", tc.modified, got, err, tc.text)
		}
	}
	if got := appendModified(nil, "a\xFFb"); string(got) != "a\uFFFDb" {
		t.Errorf("a stray byte encodes as %q", got)
	}
	for _, bad := range []string{"\xC0", "\x80", "\xE2\x82", "\xED\xA0"} {
		if _, err := DecodeText([]byte(bad)); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestShortTextIsCutBetweenCharacters(t *testing.T) {
	got := AppendShortText(nil, "a"+strings.Repeat("€", 30000))
	if size := int(got[0])<<8 | int(got[1]); size != 65533 || size != len(got)-2 || !utf8.Valid(got[2:]) {
		t.Errorf("%d bytes claim to be %d", len(got)-2, size)
	}
}

var values = []struct {
	tagged string
	value  segment.Value
}{
	{"\x00", segment.Value{}},
	{"\x01\x01", segment.Value{Type: segment.Bool, Number: 1}},
	{"\x02\xFF", segment.Value{Type: segment.Byte, Number: -1}},
	{"\x03\xD8\x00", segment.Value{Type: segment.Char, Number: 0xD800}},
	{"\x04\xFF\xFE", segment.Value{Type: segment.Short, Number: -2}},
	{"\x05\xFF\xFF\xFF\xFD", segment.Value{Type: segment.Int, Number: -3}},
	{"\x06\x80\x00\x00\x00\x00\x00\x00\x00", segment.Value{Type: segment.Long, Number: math.MinInt64}},
	{"\x07\x3F\xF8\x00\x00\x00\x00\x00\x00", segment.Value{Type: segment.Double, Number: int64(math.Float64bits(1.5))}},
	{"\x08\x3F\xC0\x00\x00", segment.Value{Type: segment.Float, Number: int64(math.Float64bits(1.5))}},
	{"\x09\x00\x02\xC0\x80", segment.StringValue("\x00")},
	{"\x0A\x00\x00\x00\x01\xFF", segment.Value{Type: segment.Binary, Text: "\xFF"}},
	{"\x0B\x00\x00\x00\x01\x00\x01k\x00", segment.Value{Type: segment.Nested, Text: "\x0B\x00\x00\x00\x01\x00\x01k\x00"}},
	{nestedLists(MaxNesting), segment.Value{Type: segment.Nested, Text: nestedLists(MaxNesting)}},
	{"\x0D\x00\x00\x20\x00" + strings.Repeat("x", 8192), segment.StringValue(strings.Repeat("x", 8192))},
}

func nestedLists(depth int) string { return strings.Repeat("\x0C\x00\x00\x00\x01", depth) + "\x00" }

// mapOf puts a value between two others, whose names are out of order.
func mapOf(tagged string) []byte {
	return []byte("\x00\x00\x00\x03\x00\x01z\x00\x00\x01v" + tagged + "\x00\x01a\x00")
}

func TestPropertiesKeepOrderAndTypes(t *testing.T) {
	for _, tc := range values {
		p, err := DecodeProperties(mapOf(tc.tagged))
		if got, ok := p.Get("v"); err != nil || !ok || got != tc.value {
			t.Errorf("%.20q decodes as %.20v, %v", tc.tagged, got, err)
		}
		if again := AppendProperties(nil, p); !bytes.Equal(again, mapOf(tc.tagged)) {
			t.Errorf("%.20q comes back in %.40q", tc.tagged, again)
		}
	}
}

func TestBadProperties(t *testing.T) {
	for input, want := range map[string]error{
		"\x7F\xFF\xFF\xFF":                         errTruncated,
		string(mapOf("\x0A\xFF\xFF\xFF\xFF")):      errTruncated,
		"\x00\x00\x00\x01\x00\x01\xFF\x00":         errMalformedText,
		string(mapOf(nestedLists(MaxNesting + 1))): errTooDeep,
		"\xFF\xFF\xFF\xFF":                         nil, // a null map
	} {
		if p, err := DecodeProperties([]byte(input)); !errors.Is(err, want) || p != "" {
			t.Errorf("%.30q gives %q, %v, want %v", input, p, err, want)
		}
	}
}

func deflate(content []byte) string {
	var b bytes.Buffer
	w, _ := zlib.NewWriterLevel(&b, zlib.BestSpeed) // the level is valid, and a buffer cannot fail
	_, _ = w.Write(content)
	w.Close()
	return b.String()
}

func TestPlain(t *testing.T) {
	content := AppendLongText(nil, "\U0001F41F")
	for _, tc := range []struct {
		encoding   segment.Encoding
		compressed bool
		body, want string
		text       bool
	}{
		{segment.Text, false, "as \xFF is", "as \xFF is", true},
		{segment.Advisory, false, "{}", "{}", true},
		{segment.Bytes, false, "\x00", "\x00", false},
		{segment.JMSBytes, false, "\x00", "\x00", false},
		{segment.JMSBytes, true, "\x00\x00\x00\x02" + deflate([]byte("ab")), "ab", false},
		{segment.JMSBytes, true, "\x00\x00\x00\x02" + deflate([]byte("ab\x00\x00")), "ab", false},
		{segment.JMSBytes, true, "\xFF\xFF\xFF\xFF" + deflate([]byte("ab")), "ab", false},
		{segment.JMSText, false, string(content), "\U0001F41F", true},
		{segment.JMSText, true, deflate(content), "\U0001F41F", true},
		{segment.JMSText, true, "", "", true},
		{segment.JMSText, false, "\xFF\xFF\xFF\xFF", "", true},
		{segment.JMSText, false, "\x00\x00\x00\x04a\xED\xA0\xBD", "a?", true},
		{segment.JMSObject, true, "never looked at", "", true},
	} {
		body, text, err := Plain(&segment.Message{Encoding: tc.encoding, Compressed: tc.compressed, Body: []byte(tc.body)})
		if err != nil || string(body) != tc.want || text != tc.text {
			t.Errorf("encoding %d, %q: got %q, %v, %v", tc.encoding, tc.body, body, text, err)
		}
	}
}

func TestMap(t *testing.T) {
	p, err := Map(&segment.Message{Encoding: segment.JMSMap, Compressed: true, Body: []byte(deflate(mapOf("\x02\x07")))})
	if v, _ := p.Get("v"); err != nil || v.Number != 7 {
		t.Errorf("got %q, %v", p, err)
	}
}

func TestDecompressionHasALimit(t *testing.T) {
	// Repeating a block is quicker than compressing it all, and the limit comes before the missing checksum.
	var block bytes.Buffer
	w := zlib.NewWriter(&block)
	if _, err := w.Write(make([]byte, 1<<20)); err != nil || w.Flush() != nil {
		t.Fatal(err)
	}
	const headerSize = 2
	stream := append(block.Bytes(), bytes.Repeat(block.Bytes()[headerSize:], MaxDecompressed>>20+1)...)
	bomb := &segment.Message{Encoding: segment.JMSText, Compressed: true, Body: stream}
	if _, _, err := Plain(bomb); err == nil || !strings.Contains(err.Error(), "bytes in a decompressed body") {
		t.Errorf("got %v", err)
	}
}

func FuzzProperties(f *testing.F) {
	for _, tc := range values[:len(values)-1] {
		f.Add(mapOf(tc.tagged))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := DecodeProperties(b)
		if err != nil || len(b) > math.MaxUint16/2 { // a name may grow past what its length can say
			return
		}
		if again, err := DecodeProperties(AppendProperties(nil, p)); err != nil || again != p {
			t.Errorf("%q comes back as %q, %v", p, again, err)
		}
	})
}

func FuzzBody(f *testing.F) {
	f.Add(AppendLongText(nil, "a\x00\U0001F41F"), false)
	f.Add([]byte(deflate(AppendLongText(nil, "€"))), true)
	f.Fuzz(func(t *testing.T, b []byte, compressed bool) {
		if text, _, err := Plain(&segment.Message{Encoding: segment.JMSText, Compressed: compressed, Body: b}); err == nil && !utf8.Valid(text) {
			t.Errorf("%q is not UTF-8", text)
		}
		text, _, err := Plain(&segment.Message{Encoding: segment.JMSText, Body: AppendLongText(nil, b)})
		if err != nil || utf8.Valid(b) && !bytes.Equal(text, b) {
			t.Errorf("%q comes back as %q, %v", b, text, err)
		}
	})
}
