package segment

import (
	"encoding/binary"
	"iter"
	"math"
	"strconv"
)

// Type is the type of a property's value.
type Type uint8

// The property types. Their numbers are part of the storage format.
const (
	Null Type = iota
	Bool
	Byte
	Char
	Short
	Int
	Long
	Float
	Double
	String
	Binary
	Nested // a map or list, as OpenWire's tagged value
)

// Value is a typed property value. String, Binary and Nested use Text. The
// others use Number, which for Float and Double holds the bits of a float64.
type Value struct {
	Type     Type
	spelling spelling
	Number   int64
	Text     string
}

// StringValue returns text as a property value.
func StringValue(text string) Value { return Value{Type: String, Text: text} }

// Float returns the value of a Float or Double.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.Number)) }

// String returns the value as text, as a STOMP header shows it.
func (v Value) String() string {
	switch v.Type {
	case Bool:
		return strconv.FormatBool(v.Number != 0)
	case Char:
		return string(rune(v.Number))
	case Byte, Short, Int, Long:
		return strconv.FormatInt(v.Number, 10)
	case Float:
		return javaFloat(v.Float(), 32)
	case Double:
		return javaFloat(v.Float(), 64)
	}
	return v.Text
}

// javaFloat keeps the ".0" by which a reader tells a whole float from an integer.
func javaFloat(f float64, bits int) string {
	if f == math.Trunc(f) && math.Abs(f) < 1e21 {
		return strconv.FormatFloat(f, 'f', 1, bits)
	}
	return strconv.FormatFloat(f, 'g', -1, bits)
}

// Properties is a message's application headers, packed so that they cost one
// allocation and are read with none. Each is
//
//	name length (uvarint) | name | type (1) | uvarint | text
//
// where the second uvarint is the length of the text, or for a type without
// text the number itself. Reading stops at anything malformed.
type Properties string

// AppendProperty adds one property to a buffer that will become Properties.
func AppendProperty(b []byte, name string, v Value) []byte {
	if tagged, ok := v.Verbatim(); ok {
		v = Value{Type: Nested, Text: tagged}
	}
	b = append(binary.AppendUvarint(b, uint64(len(name))), name...)
	b = append(b, byte(v.Type))
	if v.Type < String {
		return binary.AppendUvarint(b, uint64(v.Number))
	}
	return append(binary.AppendUvarint(b, uint64(len(v.Text))), v.Text...)
}

// All yields the properties in the order in which they were added.
func (p Properties) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for rest := string(p); rest != ""; {
			name, value, tail, ok := cutProperty(rest)
			if !ok || !yield(name, value) {
				return
			}
			rest = tail
		}
	}
}

// Get returns the first property of that name.
func (p Properties) Get(name string) (Value, bool) {
	for n, v := range p.All() {
		if n == name {
			return v, true
		}
	}
	return Value{}, false
}

// With returns the properties with one added or replaced.
func (p Properties) With(name string, v Value) Properties {
	return Properties(AppendProperty([]byte(p.Without(name)), name, v))
}

// Without returns the properties less the named one.
func (p Properties) Without(name string) Properties {
	if _, ok := p.Get(name); !ok {
		return p
	}
	var b []byte
	for n, v := range p.All() {
		if n != name {
			b = AppendProperty(b, n, v)
		}
	}
	return Properties(b)
}

func cutProperty(s string) (name string, v Value, rest string, ok bool) {
	n, s, ok := cutUvarint(s)
	if !ok || n >= uint64(len(s)) {
		return "", v, "", false
	}
	name, v.Type, s = s[:n], Type(s[n]), s[n+1:]
	if n, s, ok = cutUvarint(s); !ok || v.Type > Nested {
		return "", v, "", false
	}
	if v.Type < String {
		v.Number = int64(n)
		return name, v, s, true
	}
	if n > uint64(len(s)) {
		return "", v, "", false
	}
	if v.Text = s[:n]; v.Type == Nested {
		v = nestedValue(v.Text)
	}
	return name, v, s[n:], true
}

func cutUvarint(s string) (n uint64, rest string, ok bool) {
	for i := 0; i < len(s) && i < binary.MaxVarintLen64; i++ {
		n |= uint64(s[i]&0x7f) << (7 * i)
		if s[i] < 0x80 {
			return n, s[i+1:], true
		}
	}
	return 0, "", false
}
