package stomp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/segment"
)

// The transformation header turns a map message into text and back, in
// XStream's layout. An entry is two items, key and value, each named for its type:
//
//	<map><entry><string>n</string><int>1</int></entry></map>
//	{"map":{"entry":[{"string":"n","int":1},{"string":["city","Oslo"]}]}}

// maxMapText bounds the text that is turned into a map, which takes many times its size.
const maxMapText = 1 << 20

var typeNames = [...]string{
	segment.Null: "null", segment.Bool: "boolean", segment.Byte: "byte", segment.Char: "char",
	segment.Short: "short", segment.Int: "int", segment.Long: "long", segment.Float: "float",
	segment.Double: "double", segment.String: "string", segment.Binary: "byte-array",
}

type mapText struct {
	XMLName xml.Name   `xml:"map"`
	Entries []mapEntry `xml:"entry"`
}

type mapEntry struct {
	Items []mapItem `xml:",any"`
}

type mapItem struct {
	XMLName xml.Name
	Text    string `xml:",chardata"`
}

func item(kind, text string) mapItem { return mapItem{xml.Name{Local: kind}, text} }

// transformationOf returns how a message is shown: as the subscription asks or, for a map, else as its sender did.
// The general names become those for the kind of message.
func transformationOf(m *segment.Message, s *subscription) string {
	asked := s.transformation
	if asked == "" && m.Encoding == segment.JMSMap {
		own, _ := m.Properties.Get("transformation")
		asked = own.Text
	}
	switch {
	case m.Encoding == segment.JMSMap && strings.EqualFold(asked, "jms-xml"):
		return "jms-map-xml"
	case m.Encoding == segment.JMSMap && strings.EqualFold(asked, "jms-json"):
		return "jms-map-json"
	case m.Encoding == segment.Advisory && strings.EqualFold(asked, "jms-json"):
		return "jms-advisory-json"
	}
	return asked
}

func mapBody(m *segment.Message, transformation string) (body []byte, text bool, err error) {
	var render func(mapText) ([]byte, error)
	switch strings.ToLower(transformation) {
	case "jms-map-xml":
		render = func(t mapText) ([]byte, error) { return xml.MarshalIndent(t, "", "  ") }
	case "jms-map-json":
		render = renderJSON
	default:
		return jmsbody.Plain(m)
	}
	entries, err := jmsbody.Map(m)
	if err != nil {
		return nil, false, err
	}
	var t mapText
	for name, value := range entries.All() {
		shown := value.String()
		switch value.Type {
		case segment.Nested:
			return nil, false, fmt.Errorf("entry %q is a map or list, which has no form as text", clip(name))
		case segment.Binary:
			shown = base64.StdEncoding.EncodeToString([]byte(shown))
		}
		t.Entries = append(t.Entries, mapEntry{[]mapItem{item("string", name), item(typeNames[value.Type], shown)}})
	}
	body, err = render(t)
	return body, true, err
}

// renderJSON writes by hand because XStream needs the key ahead of the value.
func renderJSON(t mapText) ([]byte, error) {
	entries := make([]string, len(t.Entries))
	for i, entry := range t.Entries {
		key, kind, value := quote(entry.Items[0].Text), entry.Items[1].XMLName.Local, entry.Items[1].Text
		switch {
		case kind == "string":
			entries[i] = fmt.Sprintf(`{"string":[%s,%s]}`, key, quote(value))
			continue
		case kind == "char" || kind == "byte-array" || !json.Valid([]byte(value)):
			value = quote(value)
		}
		entries[i] = fmt.Sprintf(`{"string":%s,"%s":%s}`, key, kind, value)
	}
	return fmt.Appendf(nil, `{"map":{"entry":[%s]}}`, strings.Join(entries, ",")), nil
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

// transformSent makes a map message of a text message that asks for it. One
// that cannot be read stays text, and says why.
func transformSent(m *segment.Message, transformation string) {
	var t mapText
	var parse func() error
	switch strings.ToLower(transformation) {
	case "jms-map-xml":
		parse = func() error { return xml.Unmarshal(m.Body, &t) }
	case "jms-map-json":
		parse = func() error { return t.parseJSON(m.Body) }
	default:
		return
	}
	var err error = overLimit("bytes in a map's text", maxMapText)
	if len(m.Body) <= maxMapText {
		err = parse()
	}
	var entries segment.Properties
	if err == nil {
		entries, err = t.properties()
	}
	if err != nil {
		m.Properties = m.Properties.With("transformation-error", segment.StringValue(clip(err.Error())))
		return
	}
	m.Encoding, m.Body = segment.JMSMap, jmsbody.AppendProperties(nil, entries)
}

// oneOrMany is a JSON array, or its only element without the brackets, as XStream writes either.
type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(list))
}

func (t *mapText) parseJSON(data []byte) error {
	var document struct {
		Map oneOrMany[struct {
			Entry oneOrMany[map[string]oneOrMany[json.RawMessage]]
		}]
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	if len(document.Map) != 1 {
		return errors.New(`the text must have the form {"map":{"entry":[...]}}`)
	}
	for _, fields := range document.Map[0].Entry {
		var entry mapEntry
		for kind, values := range fields {
			var items []mapItem
			for _, raw := range values {
				text := string(raw)
				if bytes.HasPrefix(raw, []byte(`"`)) {
					_ = json.Unmarshal(raw, &text) // it has been parsed once already
				}
				items = append(items, item(kind, text))
			}
			if kind == "string" {
				entry.Items = append(items, entry.Items...)
			} else {
				entry.Items = append(entry.Items, items...)
			}
		}
		t.Entries = append(t.Entries, entry)
	}
	return nil
}

func (t *mapText) properties() (segment.Properties, error) {
	var b []byte
	for i, entry := range t.Entries {
		if len(entry.Items) != 2 || entry.Items[0].XMLName.Local != "string" {
			return "", fmt.Errorf("entry %d must be a string and a value", i+1)
		}
		value, err := entry.Items[1].value()
		if err != nil {
			return "", fmt.Errorf("entry %d: %w", i+1, err)
		}
		b = segment.AppendProperty(b, entry.Items[0].Text, value)
	}
	return segment.Properties(b), nil
}

var integerBits = map[segment.Type]int{segment.Byte: 8, segment.Short: 16, segment.Int: 32, segment.Long: 64}

func (i mapItem) value() (v segment.Value, err error) {
	kind := slices.Index(typeNames[:], i.XMLName.Local)
	if kind < 0 {
		return v, fmt.Errorf("unknown type %q", i.XMLName.Local)
	}
	text := strings.TrimSpace(i.Text)
	switch v.Type = segment.Type(kind); v.Type {
	case segment.String:
		v.Text = i.Text
	case segment.Bool:
		var on bool
		if on, err = strconv.ParseBool(text); on {
			v.Number = 1
		}
	case segment.Char:
		r, _ := utf8.DecodeRuneInString(i.Text)
		v.Number = int64(r)
	case segment.Byte, segment.Short, segment.Int, segment.Long:
		v.Number, err = strconv.ParseInt(text, 10, integerBits[v.Type])
	case segment.Float, segment.Double:
		var f float64
		f, err = strconv.ParseFloat(text, 64)
		v.Number = int64(math.Float64bits(f))
	case segment.Binary:
		var b []byte
		b, err = base64.StdEncoding.DecodeString(text)
		v.Text = string(b)
	}
	return v, err
}
