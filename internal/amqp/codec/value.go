// Package codec reads and writes AMQP 1.0: its types, its frames and the
// sections of a message. An encoded value is
//
//	[0x00 descriptor]... | constructor (1) | [size] [count] | data
//
// where the constructor's high four bits give the width of what follows.
// Reading copies nothing but strings, so whatever it returns is a view of its input.
package codec

import (
	"errors"
	"fmt"
	"iter"
	"math"
)

// MaxNesting is how deep lists, maps, arrays and described values may lie in each other.
const MaxNesting = 100

// maxSymbols bounds a list of capabilities or the like, which takes many times its size once it is read.
const maxSymbols = 256

// Type is the type of a value, whichever of its encodings it has.
type Type uint8

// The types.
const (
	unknown Type = iota
	Null
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

// The constructors.
const (
	codeDescribed                                     = 0x00
	codeNull, codeTrue, codeFalse, codeBool           = 0x40, 0x41, 0x42, 0x56
	codeUbyte, codeUshort                             = 0x50, 0x60
	codeUint0, codeUint8, codeUint                    = 0x43, 0x52, 0x70
	codeUlong0, codeUlong8, codeUlong                 = 0x44, 0x53, 0x80
	codeByte, codeShort                               = 0x51, 0x61
	codeInt8, codeInt, codeLong8, codeLong            = 0x54, 0x71, 0x55, 0x81
	codeFloat, codeDouble                             = 0x72, 0x82
	codeDecimal32, codeDecimal64, codeDecimal128      = 0x74, 0x84, 0x94
	codeChar, codeTimestamp, codeUUID                 = 0x73, 0x83, 0x98
	codeBinary, codeString, codeSymbol                = 0xa0, 0xa1, 0xa3
	codeEmptyList, codeList, codeMap, codeArray       = 0x45, 0xc0, 0xc1, 0xe0
	wide                                         byte = 0x10 // turns a one-byte size into one of four
)

var types = [256]Type{
	codeDescribed: Described, codeNull: Null, codeTrue: Bool, codeFalse: Bool, codeBool: Bool,
	codeUbyte: Ubyte, codeUshort: Ushort, codeUint0: Uint, codeUint8: Uint, codeUint: Uint,
	codeUlong0: Ulong, codeUlong8: Ulong, codeUlong: Ulong,
	codeByte: Byte, codeShort: Short, codeInt8: Int, codeInt: Int, codeLong8: Long, codeLong: Long,
	codeFloat: Float, codeDouble: Double, codeDecimal32: Decimal, codeDecimal64: Decimal, codeDecimal128: Decimal,
	codeChar: Char, codeTimestamp: Timestamp, codeUUID: UUID,
	codeBinary: Binary, codeBinary | wide: Binary, codeString: String, codeString | wide: String, codeSymbol: Symbol, codeSymbol | wide: Symbol,
	codeEmptyList: List, codeList: List, codeList | wide: List, codeMap: Map, codeMap | wide: Map, codeArray: Array, codeArray | wide: Array,
}

// widths has, by a constructor's high bits, the bytes of a fixed value or of the size that any other starts with.
var widths = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

func isSized(code byte) bool { return code >= codeBinary }

var (
	errTruncated = errors.New("a size or count reaches past the end of the data")
	errLeftOver  = errors.New("a list, map or array is longer than its count says")
	errTooDeep   = fmt.Errorf("over the limit of %d levels of nesting", MaxNesting)
)

// Value is one encoded value, which [Cut] has checked or this package has written. Empty means null.
type Value []byte

// Cut checks the first value of b with all that it contains, and returns it and what follows.
func Cut(b []byte) (v Value, rest []byte, err error) {
	if rest, err = check(b, 0); err != nil {
		return nil, nil, err
	}
	return b[: len(b)-len(rest) : len(b)-len(rest)], rest, nil
}

func check(b []byte, depth int) (rest []byte, err error) {
	code, b, err := checkConstructor(b, depth)
	if err != nil {
		return nil, err
	}
	return checkData(code, b, depth)
}

// checkConstructor steps over any descriptors.
func checkConstructor(b []byte, depth int) (code byte, rest []byte, err error) {
	for ; depth <= MaxNesting; depth++ {
		switch {
		case len(b) == 0:
			return 0, nil, errTruncated
		case types[b[0]] == unknown:
			return 0, nil, fmt.Errorf("0x%02x is no AMQP type", b[0])
		case b[0] != codeDescribed:
			return b[0], b[1:], nil
		}
		if b, err = check(b[1:], depth+1); err != nil {
			return 0, nil, err
		}
	}
	return 0, nil, errTooDeep
}

func checkData(code byte, b []byte, depth int) (rest []byte, err error) {
	data, rest, ok := cutData(code, b)
	width := widths[code>>4]
	switch {
	case !ok || code >= codeList && len(data) < width:
		return nil, errTruncated
	case code < codeList:
		return rest, nil
	}
	count, data := number(data[:width]), data[width:]
	switch {
	case code >= codeArray:
		data, err = checkElements(count, data, depth+1)
	case types[code] == Map && count%2 == 1:
		err = errors.New("a map has a key without a value")
	default:
		for ; count > 0 && err == nil; count-- {
			data, err = check(data, depth+1)
		}
	}
	if err == nil && len(data) > 0 {
		err = errLeftOver
	}
	return rest, err
}

func checkElements(count uint64, b []byte, depth int) (rest []byte, err error) {
	if count == 0 && len(b) == 0 {
		return nil, nil // some writers give an empty array no constructor
	}
	code, b, err := checkConstructor(b, depth)
	if widths[code>>4] == 0 {
		return b, err // its elements take no bytes, however many they are
	}
	for ; count > 0 && err == nil; count-- {
		b, err = checkData(code, b, depth)
	}
	return b, err
}

// cutData splits what follows a constructor. The data is without its size.
func cutData(code byte, b []byte) (data, rest []byte, ok bool) {
	width := widths[code>>4]
	if len(b) < width {
		return nil, nil, false
	}
	if data, rest = b[:width], b[width:]; !isSized(code) {
		return data, rest, true
	}
	if size := number(data); size <= uint64(len(rest)) {
		return rest[:size], rest[size:], true
	}
	return nil, nil, false
}

func number(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

// next is Cut for bytes that have been checked.
func next(b []byte) (Value, []byte) {
	rest := b
	for values := 1; values > 0 && len(rest) > 0; values-- {
		if rest[0] == codeDescribed {
			rest, values = rest[1:], values+2
		} else {
			_, rest, _ = cutData(rest[0], rest[1:])
		}
	}
	return b[: len(b)-len(rest) : len(b)-len(rest)], rest
}

// Type returns the value's type.
func (v Value) Type() Type {
	if len(v) == 0 {
		return Null
	}
	return types[v[0]]
}

// Bytes returns the data of a Binary, String, Symbol or UUID.
func (v Value) Bytes() []byte {
	if len(v) == 0 {
		return nil
	}
	data, _, _ := cutData(v[0], v[1:])
	return data
}

// Uint returns a Bool, a Char or an unsigned number.
func (v Value) Uint() uint64 {
	if len(v) > 0 && v[0] == codeTrue {
		return 1
	}
	return number(v.Bytes())
}

// Int returns a Timestamp or a signed number.
func (v Value) Int() int64 {
	data := v.Bytes()
	spare := 64 - 8*min(len(data), 8)
	return int64(number(data)) << spare >> spare
}

// Float returns a Float or Double.
func (v Value) Float() float64 {
	if v.Type() == Float {
		return float64(math.Float32frombits(uint32(v.Uint())))
	}
	return math.Float64frombits(v.Uint())
}

// Described returns the descriptor of a described value, and the value itself. The descriptor is 0
// for any other value, and for a name that this package does not know.
func (v Value) Described() (Descriptor, Value) {
	if len(v) > 3 && v[0] == codeDescribed && v[1] == codeUlong8 {
		return Descriptor(v[2]), v[3:]
	}
	if v.Type() != Described {
		return 0, v
	}
	switch descriptor, inner := next(v[1:]); descriptor.Type() {
	case Ulong:
		return Descriptor(descriptor.Uint()), inner
	case Symbol:
		return descriptorsByName[string(descriptor.Bytes())], inner
	default:
		return 0, inner
	}
}

// contents returns the encoded items of a list, map or array.
func (v Value) contents() []byte {
	if t := v.Type(); t != List && t != Map && t != Array {
		return nil
	}
	return v.Bytes()[widths[v[0]>>4]:]
}

// Items yields the items of a List.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := v.contents(); len(rest) > 0 && v.Type() == List; {
			var item Value
			if item, rest = next(rest); !yield(item) {
				return
			}
		}
	}
}

// Entries yields the keys and values of a Map.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for rest := v.contents(); len(rest) > 0 && v.Type() == Map; {
			var key, value Value
			key, rest = next(rest)
			if value, rest = next(rest); !yield(key, value) {
				return
			}
		}
	}
}

// IsText reports whether the value is a String or a Symbol.
func (v Value) IsText() bool { return v.Type() == String || v.Type() == Symbol }

// Get returns what a Map has under a string or symbol.
func (v Value) Get(name string) Value {
	for key, value := range v.Entries() {
		if key.IsText() && string(key.Bytes()) == name {
			return value
		}
	}
	return nil
}

// symbols reads a field that may have one symbol or an array of them.
func (v Value) symbols() (names []string, ok bool) {
	if v.IsText() {
		return []string{string(v.Bytes())}, true
	}
	elements := v.contents()
	if len(elements) <= 1 || v.Type() != Array || !Value(elements).IsText() {
		return nil, len(elements) <= 1 && v.Type() >= List
	}
	for rest := elements[1:]; len(rest) > 0; {
		if len(names) == maxSymbols {
			return nil, false
		}
		var name []byte
		name, rest, _ = cutData(elements[0], rest)
		names = append(names, string(name))
	}
	return names, true
}
