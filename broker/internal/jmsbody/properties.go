package jmsbody

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/weirmq/weirmq/segment"
)

// MaxNesting is how deep maps and lists may lie inside a property map.
const MaxNesting = 32

// A property map is a 32-bit count (-1 for null) and then, for each entry, a
// short text and a value that starts with one of these tags.
const (
	tagNull = iota
	tagBool
	tagByte
	tagChar
	tagShort
	tagInt
	tagLong
	tagDouble
	tagFloat
	tagShortText
	tagBinary
	tagMap
	tagList
	tagLongText
)

// longTextFrom is the length from which Java clients use tagLongText.
const longTextFrom = 8191

var (
	errTruncated = errors.New("a length or count reaches past the end of the data")
	errTooDeep   = fmt.Errorf("over the limit of %d levels of nesting in a property map", MaxNesting)
)

// DecodeProperties reads a property map, keeping its order and types. Maps and lists inside it stay as they came.
func DecodeProperties(b []byte) (segment.Properties, error) {
	if len(b) == 0 {
		return "", nil
	}
	var small [512]byte
	packed := small[:0]
	r := reader{rest: b}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		name := r.text(2)
		value, text := r.value(0)
		if text != nil {
			value.Text = string(text)
		}
		packed = segment.AppendProperty(packed, string(name), value)
	}
	if r.err != nil {
		return "", r.err
	}
	return segment.Properties(packed), nil
}

// reader keeps its first error, and reads zeroes from then on.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) take(n uint64) (b []byte) {
	if n > uint64(len(r.rest)) {
		r.fail(errTruncated)
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}

func (r *reader) number(width uint64) (n uint64) {
	for _, c := range r.take(width) {
		n = n<<8 | uint64(c)
	}
	return n
}

func (r *reader) count() int32 { return int32(r.number(4)) }

func (r *reader) text(lengthWidth uint64) []byte {
	text, err := DecodeText(r.take(r.number(lengthWidth)))
	if err != nil {
		r.fail(err)
	}
	return text
}

// value returns a value's Text apart, so that nothing is copied for one that is only skipped.
func (r *reader) value(depth int) (v segment.Value, text []byte) {
	start := r.rest
	switch tag := r.number(1); tag {
	case tagNull:
	case tagBool:
		v.Type, v.Number = segment.Bool, int64(min(r.number(1), 1))
	case tagByte:
		v.Type, v.Number = segment.Byte, int64(int8(r.number(1)))
	case tagChar:
		v.Type, v.Number = segment.Char, int64(r.number(2))
	case tagShort:
		v.Type, v.Number = segment.Short, int64(int16(r.number(2)))
	case tagInt:
		v.Type, v.Number = segment.Int, int64(int32(r.number(4)))
	case tagLong:
		v.Type, v.Number = segment.Long, int64(r.number(8))
	case tagDouble:
		v.Type, v.Number = segment.Double, int64(r.number(8))
	case tagFloat:
		v.Type, v.Number = segment.Float, int64(math.Float64bits(float64(math.Float32frombits(uint32(r.number(4))))))
	case tagShortText:
		return stringValue(r.take(r.number(2)))
	case tagLongText:
		return stringValue(r.take(r.number(4)))
	case tagBinary:
		v.Type, text = segment.Binary, r.take(r.number(4))
	case tagMap, tagList:
		r.skipNested(tag == tagMap, depth+1)
		v.Type, text = segment.Nested, start[:len(start)-len(r.rest)]
	default:
		r.fail(fmt.Errorf("unknown type %d in a property map", tag))
	}
	return v, text
}

// stringValue keeps the bytes as they are unless they are exactly what Java would have written.
func stringValue(sent []byte) (segment.Value, []byte) {
	if plainPrefix(sent) == len(sent) {
		return segment.Value{Type: segment.String}, sent
	}
	if text, err := DecodeText(sent); err == nil && bytes.Equal(appendModified(nil, text), sent) {
		return segment.Value{Type: segment.String}, text
	}
	return segment.VerbatimString(string(sent)), nil
}

func (r *reader) skipNested(named bool, depth int) {
	if depth > MaxNesting {
		r.fail(errTooDeep)
	}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		if named {
			r.text(2)
		}
		r.value(depth)
	}
}

// AppendProperties appends the properties as a property map.
func AppendProperties(b []byte, p segment.Properties) []byte {
	start, count := len(b), uint32(0)
	b = append(b, 0, 0, 0, 0)
	for name, v := range p.All() {
		b = AppendValue(AppendShortText(b, name), v)
		count++
	}
	binary.BigEndian.PutUint32(b[start:], count)
	return b
}

// AppendValue appends a value after the tag of its type.
func AppendValue(b []byte, v segment.Value) []byte {
	be := binary.BigEndian
	switch v.Type {
	case segment.Bool:
		return append(b, tagBool, byte(v.Number))
	case segment.Byte:
		return append(b, tagByte, byte(v.Number))
	case segment.Char:
		return be.AppendUint16(append(b, tagChar), uint16(v.Number))
	case segment.Short:
		return be.AppendUint16(append(b, tagShort), uint16(v.Number))
	case segment.Int:
		return be.AppendUint32(append(b, tagInt), uint32(v.Number))
	case segment.Long:
		return be.AppendUint64(append(b, tagLong), uint64(v.Number))
	case segment.Double:
		return be.AppendUint64(append(b, tagDouble), uint64(v.Number))
	case segment.Float:
		return be.AppendUint32(append(b, tagFloat), math.Float32bits(float32(v.Float())))
	case segment.String:
		if tagged, ok := v.Verbatim(); ok {
			return append(b, tagged...)
		}
		if len(v.Text) >= longTextFrom {
			return AppendLongText(append(b, tagLongText), v.Text)
		}
		return AppendShortText(append(b, tagShortText), v.Text)
	case segment.Binary:
		return append(be.AppendUint32(append(b, tagBinary), uint32(len(v.Text))), v.Text...)
	case segment.Nested:
		return append(b, v.Text...)
	}
	return append(b, tagNull)
}
