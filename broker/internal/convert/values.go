package convert

import (
	"fmt"
	"math"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// amqpTypes has the AMQP type of each JMS type but Nested.
var amqpTypes = [...]codec.Type{
	segment.Null: codec.Null, segment.Bool: codec.Bool, segment.Byte: codec.Byte, segment.Char: codec.Char, segment.Short: codec.Short,
	segment.Int: codec.Int, segment.Long: codec.Long, segment.Float: codec.Float, segment.Double: codec.Double,
	segment.String: codec.String, segment.Binary: codec.Binary,
}

// JMSValue returns an AMQP value in the nearest type that JMS has, if there is one.
func JMSValue(v codec.Value) (segment.Value, bool) {
	// An unsigned number takes the signed type of its size, or the next if it is too large.
	unsigned := func(own, next segment.Type, most uint64) (segment.Value, bool) {
		if v.Uint() > most {
			own = next
		}
		return segment.Value{Type: own, Number: int64(v.Uint())}, true
	}
	switch v.Type() {
	case codec.Null:
		return segment.Value{}, true
	case codec.Bool:
		return segment.Value{Type: segment.Bool, Number: int64(min(v.Uint(), 1))}, true
	case codec.Ubyte:
		return unsigned(segment.Byte, segment.Short, math.MaxInt8)
	case codec.Ushort:
		return unsigned(segment.Short, segment.Int, math.MaxInt16)
	case codec.Uint:
		return unsigned(segment.Int, segment.Long, math.MaxInt32)
	case codec.Ulong:
		return unsigned(segment.Long, segment.Long, math.MaxInt64)
	case codec.Byte:
		return segment.Value{Type: segment.Byte, Number: v.Int()}, true
	case codec.Short:
		return segment.Value{Type: segment.Short, Number: v.Int()}, true
	case codec.Int:
		return segment.Value{Type: segment.Int, Number: v.Int()}, true
	case codec.Long, codec.Timestamp:
		return segment.Value{Type: segment.Long, Number: v.Int()}, true
	case codec.Float:
		return segment.Value{Type: segment.Float, Number: int64(math.Float64bits(v.Float()))}, true
	case codec.Double:
		return segment.Value{Type: segment.Double, Number: int64(math.Float64bits(v.Float()))}, true
	case codec.Char:
		if v.Uint() > math.MaxUint16 {
			return segment.StringValue(string(rune(v.Uint()))), true
		}
		return segment.Value{Type: segment.Char, Number: int64(v.Uint())}, true
	case codec.UUID:
		id := v.Bytes()
		return segment.StringValue(fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])), true
	case codec.String, codec.Symbol:
		return segment.StringValue(string(v.Bytes())), true
	case codec.Binary:
		return segment.Value{Type: segment.Binary, Text: string(v.Bytes())}, true
	case codec.List, codec.Map:
		tagged, ok := appendTagged(nil, v, 0)
		return segment.Value{Type: segment.Nested, Text: string(tagged)}, ok
	}
	return segment.Value{}, false
}

// appendTagged appends a value as a Java client reads it. It lies inside depth maps and lists.
func appendTagged(b []byte, v codec.Value, depth int) (_ []byte, ok bool) {
	t := v.Type()
	if t != codec.List && t != codec.Map {
		value, ok := JMSValue(v)
		return jmsbody.AppendValue(b, value), ok
	}
	if depth >= jmsbody.MaxNesting {
		return nil, false
	}
	count := 0
	for range v.Items() {
		count++
	}
	for range v.Entries() {
		count++
	}
	b = jmsbody.AppendNestedHead(b, t == codec.Map, count)
	for item := range v.Items() {
		if b, ok = appendTagged(b, item, depth+1); !ok {
			return nil, false
		}
	}
	for key, item := range v.Entries() {
		if !key.IsText() {
			return nil, false
		}
		if b, ok = appendTagged(jmsbody.AppendShortText(b, string(key.Bytes())), item, depth+1); !ok {
			return nil, false
		}
	}
	return b, true
}

// AppendAMQPValue appends a JMS value in the AMQP type that stands for it.
func AppendAMQPValue(b []byte, v segment.Value) []byte {
	switch v.Type {
	case segment.Null:
		return codec.AppendNull(b)
	case segment.Bool:
		return codec.AppendBool(b, v.Number != 0)
	case segment.Char:
		return codec.AppendUint(b, codec.Char, uint64(v.Number))
	case segment.Float, segment.Double:
		return codec.AppendFloat(b, amqpTypes[v.Type], v.Float())
	case segment.String:
		return AppendAMQPText(b, v.Text)
	case segment.Binary:
		return codec.AppendText(b, codec.Binary, v.Text)
	case segment.Nested:
		start := len(b)
		items, isMap := jmsbody.Nested(v)
		for name, item := range items {
			if isMap {
				b = AppendAMQPText(b, name)
			}
			b = AppendAMQPValue(b, item)
		}
		if isMap {
			return codec.Enclose(b, codec.Map, start)
		}
		return codec.Enclose(b, codec.List, start)
	}
	return codec.AppendInt(b, amqpTypes[v.Type], v.Number)
}

// AppendAMQPText appends a string. AMQP clients fail at one that is not UTF-8, so its stray bytes are replaced.
func AppendAMQPText(b []byte, text string) []byte {
	return codec.AppendText(b, codec.String, strings.ToValidUTF8(text, "\uFFFD"))
}
