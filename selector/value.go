package selector

import (
	"math"
	"slices"
)

type kind uint8

// The numeric kinds are in order of promotion.
const (
	kindNull kind = iota
	kindBool
	kindByte
	kindShort
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindString
	kindList
	kindOpaque
)

// Value is the value of a header or property. The zero Value is NULL.
type Value struct {
	kind kind
	// divided marks a double that came through / or %. It compares as in
	// ActiveMQ, where -0.0 is below 0.0 and NaN is above everything else.
	divided bool
	bits    int64 // a boolean, an integer or the bits of a float64
	text    string
	list    *[]Value
}

// Bool returns a boolean Value.
func Bool(b bool) Value {
	if b {
		return Value{kind: kindBool, bits: 1}
	}
	return Value{kind: kindBool}
}

// Byte returns an 8-bit integer Value.
func Byte(n int8) Value { return Value{kind: kindByte, bits: int64(n)} }

// Short returns a 16-bit integer Value.
func Short(n int16) Value { return Value{kind: kindShort, bits: int64(n)} }

// Int returns a 32-bit integer Value.
func Int(n int32) Value { return Value{kind: kindInt, bits: int64(n)} }

// Long returns a 64-bit integer Value.
func Long(n int64) Value { return Value{kind: kindLong, bits: n} }

// Float returns a 32-bit floating-point Value.
func Float(f float32) Value {
	return Value{kind: kindFloat, bits: int64(math.Float64bits(float64(f)))}
}

// Double returns a 64-bit floating-point Value.
func Double(f float64) Value { return Value{kind: kindDouble, bits: int64(math.Float64bits(f))} }

// String returns a string Value.
func String(s string) Value { return Value{kind: kindString, text: s} }

// Opaque returns a Value that is present but equal to nothing, for byte arrays,
// maps and lists.
func Opaque() Value { return Value{kind: kindOpaque} }

func listOf(items []Value) Value { return Value{kind: kindList, list: &items} }

func (k kind) numeric() bool { return kindByte <= k && k <= kindDouble }

// promoted returns a number as the floating-point kind to.
func (v Value) promoted(to kind) float64 {
	switch {
	case v.kind >= kindFloat:
		return math.Float64frombits(uint64(v.bits))
	case to == kindFloat:
		return float64(float32(v.bits))
	}
	return float64(v.bits)
}

// identical is equality without promotion, by which lists compare their items.
func identical(a, b Value) bool {
	switch {
	case a.kind != b.kind || a.kind == kindNull || a.kind == kindOpaque:
		return false
	case a.kind == kindList:
		return slices.EqualFunc(*a.list, *b.list, identical)
	}
	return a.bits == b.bits && a.text == b.text
}
