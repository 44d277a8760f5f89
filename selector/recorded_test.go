package selector

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
)

type fields map[string]Value

func (f fields) Field(name string) Value { return f[name] }

// A recordedCase is a line of testdata/selectors.jsonl.
type recordedCase struct {
	Selector   string
	Properties map[string][2]json.RawMessage
	Headers    map[string]json.RawMessage
	Want       string
	Quirk      string
}

func decode[T any](t testing.TB, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func recordedCases(t testing.TB) (cases []recordedCase) {
	t.Helper()
	data, err := os.ReadFile("testdata/selectors.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		cases = append(cases, decode[recordedCase](t, line))
	}
	return cases
}

// message returns the case's message, as newly sent to a topic.
func (c recordedCase) message(t testing.TB) fields {
	m := fields{
		"JMSMessageID": String("ID:test-1:1:1:1"), "JMSTimestamp": Long(1_700_000_000_000), "JMSExpiration": Long(0),
		"JMSDestination": String("topic://selector.case"), "JMSDeliveryMode": String("NON_PERSISTENT"),
		"JMSPriority": Int(4), "JMSRedelivered": Bool(false), "JMSXDeliveryCount": Int(1), "JMSXGroupSeq": Int(0),
	}
	for name, raw := range c.Headers {
		if raw[0] == '"' {
			m[name] = String(decode[string](t, raw))
		} else {
			m[name] = Int(decode[int32](t, raw))
		}
	}
	for name, property := range c.Properties {
		switch kind, raw := decode[string](t, property[0]), property[1]; kind {
		case "boolean":
			m[name] = Bool(decode[bool](t, raw))
		case "byte":
			m[name] = Byte(decode[int8](t, raw))
		case "short":
			m[name] = Short(decode[int16](t, raw))
		case "int":
			m[name] = Int(decode[int32](t, raw))
		case "long":
			m[name] = Long(decode[int64](t, raw))
		case "float":
			m[name] = Float(decode[float32](t, raw))
		case "double":
			m[name] = Double(decode[float64](t, raw))
		case "string":
			m[name] = String(decode[string](t, raw))
		default:
			t.Fatalf("%s: unknown type %q", c.Selector, kind)
		}
	}
	return m
}

func verdict(text string, m Message) string {
	s, err := Compile(text)
	switch {
	case err != nil:
		return "invalid"
	case s.Match(m):
		return "match"
	}
	return "nomatch"
}

// departures are the quirks where WeirMQ follows JMS and SQL to another verdict
// than ActiveMQ's. Every other quirk keeps the recorded one.
var departures = map[string][]string{
	"match": {
		"größe = 1", "é IS NULL", "цена > 1",
		"zero = 0L", "n = 0xFFL", "f = 2.5f", "d = 2.5D", "f7 = 7F",
		"7 = b", "i = sh", "8 > sh", "l = b", "d = f", "d7 > f", "-b = -7", "f24 + 1 = 16777216",
		"imax + 1L > 0", "imax * 2L = 4294967294", ConvertStrings + "ms > 5L", ConvertStrings + "TRUE = word",
		"NOT i = 1", "NOT s = 'fig'", "NOT i > 9", "NOT s IN ('fig')", "NOT i BETWEEN 1 AND 2",
		"v LIKE '5€€' ESCAPE '€'", "v LIKE '_€€' ESCAPE '€'",
		"i = 7 -- seven", "i = 7 --", "", " ",
	},
	"nomatch": {"i <> b", "d0 * -1 < 0", "gone = lost", "gone = gone", "yes > no"},
	"invalid": {
		"i = 18446744073709551623", "lmax < 9223372036854775808",
		"REGEX('p(?=e)', s)", "REGEX('(', s)", "REGEX('[a', s)",
	},
}

func TestRecordedCases(t *testing.T) {
	unseen := map[string]string{}
	for want, selectors := range departures {
		for _, text := range selectors {
			unseen[text] = want
		}
	}
	for i, c := range recordedCases(t) {
		if want, ok := unseen[c.Selector]; ok && c.Quirk != "" && want != c.Want {
			c.Want = want
			delete(unseen, c.Selector)
		}
		if got := verdict(c.Selector, c.message(t)); got != c.Want {
			t.Errorf("line %d: %q on %s: got %s, want %s %s", i+1, c.Selector, c.Properties, got, c.Want, c.Quirk)
		}
	}
	for text := range unseen {
		t.Errorf("%q is listed as a departure, but departs from no recorded quirk", text)
	}
}
