package selector

import (
	"cmp"
	"math"
)

func (e *evaluation) compare(o op, a, b Value, convert bool) truth {
	if a.kind == kindNull || b.kind == kindNull {
		// In ActiveMQ, <> is unknown only when its left side alone is NULL.
		if o == opNotEqual && b.kind == kindNull {
			return truthOf(a.kind != kindNull)
		}
		return unknown
	}
	if !e.spend(len(a.text)+len(b.text), 1) {
		return unknown
	}
	if convert && a.kind != b.kind {
		if a.kind == kindString {
			a = parseAs(a.text, b.kind)
		} else if b.kind == kindString {
			b = parseAs(b.text, a.kind)
		}
	}
	if o == opEqual || o == opNotEqual {
		return truthOf(equal(a, b) == (o == opEqual))
	}
	sign, ok := order(a, b)
	switch {
	case !ok:
		return no
	case sign < 0:
		return truthOf(o == opLess || o == opLessOrEqual)
	case sign > 0:
		return truthOf(o == opGreater || o == opGreaterOrEqual)
	}
	return truthOf(o == opLessOrEqual || o == opGreaterOrEqual)
}

func equal(a, b Value) bool {
	if !a.kind.numeric() {
		return identical(a, b)
	}
	sign, ok := order(a, b)
	return ok && sign == 0
}

// order compares two numbers or two strings; nothing else has an order.
func order(a, b Value) (sign int, ok bool) {
	to := max(a.kind, b.kind)
	switch {
	case a.kind == kindString && b.kind == kindString:
		return orderUTF16(a.text, b.text), true
	case !a.kind.numeric() || !b.kind.numeric():
		return 0, false
	case to <= kindLong:
		return cmp.Compare(a.bits, b.bits), true
	}
	x, y := a.promoted(to), b.promoted(to)
	if a.divided || b.divided {
		return cmp.Compare(rank(x), rank(y)), true
	}
	return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
}

// rank puts all doubles in one order: -0.0 below 0.0, and NaN last.
func rank(f float64) int64 {
	bits := int64(math.Float64bits(f))
	switch {
	case math.IsNaN(f):
		return math.MaxInt64
	case bits < 0:
		return bits ^ math.MaxInt64
	}
	return bits
}

// orderUTF16 orders strings as Java does, by UTF-16 code unit. That is byte
// order, except that characters above U+FFFF come before U+E000.
func orderUTF16(a, b string) int {
	for i := range min(len(a), len(b)) {
		x, y := a[i], b[i]
		if x == y {
			continue
		}
		const startsE000, startsAboveFFFF = 0xEE, 0xF0
		if min(x, y) >= startsE000 && (x >= startsAboveFFFF) != (y >= startsAboveFFFF) {
			return cmp.Compare(y, x)
		}
		return cmp.Compare(x, y)
	}
	return cmp.Compare(len(a), len(b))
}
