package codec

import (
	"encoding/binary"
	"math"
	"slices"
)

var bigEndian = binary.BigEndian

// AppendNull appends null. Like the other Append functions, it uses the shortest encoding.
func AppendNull(b []byte) []byte { return append(b, codeNull) }

// AppendBool appends a boolean.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, codeTrue)
	}
	return append(b, codeFalse)
}

// AppendUint appends a number as a Ubyte, Ushort, Uint, Ulong or Char.
func AppendUint(b []byte, t Type, n uint64) []byte {
	switch {
	case t == Ubyte:
		return append(b, codeUbyte, byte(n))
	case t == Ushort:
		return bigEndian.AppendUint16(append(b, codeUshort), uint16(n))
	case t == Char:
		return bigEndian.AppendUint32(append(b, codeChar), uint32(n))
	case t == Uint && n == 0:
		return append(b, codeUint0)
	case t == Uint && n <= math.MaxUint8:
		return append(b, codeUint8, byte(n))
	case t == Uint:
		return bigEndian.AppendUint32(append(b, codeUint), uint32(n))
	case n <= math.MaxUint8:
		return append(b, codeUlong8, byte(n))
	}
	return bigEndian.AppendUint64(append(b, codeUlong), n)
}

// AppendInt appends a number as a Byte, Short, Int, Long or Timestamp.
func AppendInt(b []byte, t Type, n int64) []byte {
	switch small := n == int64(int8(n)); {
	case t == Byte:
		return append(b, codeByte, byte(n))
	case t == Short:
		return bigEndian.AppendUint16(append(b, codeShort), uint16(n))
	case t == Int && small:
		return append(b, codeInt8, byte(n))
	case t == Int:
		return bigEndian.AppendUint32(append(b, codeInt), uint32(n))
	case t == Timestamp:
		return bigEndian.AppendUint64(append(b, codeTimestamp), uint64(n))
	case small:
		return append(b, codeLong8, byte(n))
	}
	return bigEndian.AppendUint64(append(b, codeLong), uint64(n))
}

// AppendFloat appends a number as a Float or Double.
func AppendFloat(b []byte, t Type, f float64) []byte {
	if t == Float {
		return bigEndian.AppendUint32(append(b, codeFloat), math.Float32bits(float32(f)))
	}
	return bigEndian.AppendUint64(append(b, codeDouble), math.Float64bits(f))
}

// AppendUUID appends a UUID.
func AppendUUID(b []byte, id [16]byte) []byte { return append(append(b, codeUUID), id[:]...) }

// AppendText appends data as a Binary, String or Symbol.
func AppendText[T string | []byte](b []byte, t Type, data T) []byte {
	return append(AppendSize(b, t, len(data)), data...)
}

// AppendSize appends a Binary, String or Symbol up to its data.
func AppendSize(b []byte, t Type, size int) []byte {
	code := byte(codeBinary)
	switch t {
	case String:
		code = codeString
	case Symbol:
		code = codeSymbol
	}
	if size <= math.MaxUint8 {
		return append(b, code, byte(size))
	}
	return bigEndian.AppendUint32(append(b, code|wide), uint32(size))
}

// AppendDescriptor makes the next value a described one.
func AppendDescriptor(b []byte, d Descriptor) []byte {
	return AppendUint(append(b, codeDescribed), Ulong, uint64(d))
}

// Enclose makes a List or Map of the values that have been appended since b had the length start.
func Enclose(b []byte, t Type, start int) []byte {
	count := 0
	for rest := b[start:]; len(rest) > 0; count++ {
		_, rest = next(rest)
	}
	if t == Map {
		return enclose(b, codeMap, start, count)
	}
	return enclose(b, codeList, start, count)
}

func enclose(b []byte, code byte, start, count int) []byte {
	size := len(b) - start
	switch {
	case count == 0 && code == codeList:
		return append(b, codeEmptyList)
	case size < math.MaxUint8:
		return slices.Insert(b, start, code, byte(1+size), byte(count))
	}
	head := [9]byte{code | wide}
	bigEndian.PutUint32(head[1:], uint32(4+size))
	bigEndian.PutUint32(head[5:], uint32(count))
	return slices.Insert(b, start, head[:]...)
}

func appendSymbols(b []byte, names []string) []byte {
	start := len(b)
	b = append(b, codeSymbol|wide)
	for _, name := range names {
		b = append(bigEndian.AppendUint32(b, uint32(len(name))), name...)
	}
	return enclose(b, codeArray, start, len(names))
}
