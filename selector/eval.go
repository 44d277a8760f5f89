package selector

import "math"

// truth is three-valued logic, ordered so that AND is min and OR is max.
type truth int8

const (
	no      truth = -1
	unknown truth = 0
	yes     truth = 1
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// evaluation is the state of one Match. Once failed is set, the results that
// follow mean nothing and the message does not match.
type evaluation struct {
	message Message
	steps   int64
	built   int
	failed  bool
}

func (e *evaluation) fail() Value {
	e.failed = true
	return Value{}
}

// spend charges for work that is about to be done, and reports whether to do it.
func (e *evaluation) spend(bytes, instructions int) bool {
	e.steps += int64(bytes) * int64(instructions)
	e.failed = e.failed || e.steps > maxSteps
	return !e.failed
}

// reserve charges for memory that is about to be used, and reports whether to use it.
func (e *evaluation) reserve(bytes int) bool {
	e.built += bytes
	e.failed = e.failed || e.built > maxBuiltBytes
	return !e.failed
}

func (e *evaluation) value(n *node) Value {
	switch n.op {
	case opLiteral:
		return n.value
	case opField:
		return e.message.Field(n.name)
	case opNegate:
		return negate(e.value(n.args[0]))
	case opArithmetic:
		return e.arithmetic(n)
	case opMakeList:
		return e.makeList(n)
	case opReplace:
		return e.replace(n)
	case opSplit:
		return e.split(n)
	}
	if t := e.test(n); t != unknown {
		return Bool(t == yes)
	}
	return Value{}
}

func (e *evaluation) test(n *node) truth {
	switch n.op {
	case opAnd:
		result := yes
		for _, arg := range n.args {
			result = min(result, e.test(arg))
			if result == no || result == unknown && n.decisive || e.failed {
				break
			}
		}
		return result
	case opOr:
		result := no
		for _, arg := range n.args {
			result = max(result, e.test(arg))
			if result == yes || e.failed {
				break
			}
		}
		return result
	case opNot:
		return -e.test(n.args[0])
	case opEqual, opNotEqual, opLess, opLessOrEqual, opGreater, opGreaterOrEqual:
		return e.compare(n.op, e.value(n.args[0]), e.value(n.args[1]), n.convert)
	case opBetween, opNotBetween:
		return e.between(n)
	case opIsNull:
		return truthOf(e.value(n.args[0]).kind == kindNull)
	case opIn:
		v := e.value(n.args[0])
		if v.kind != kindString || !e.spend(len(v.text), 1) {
			return unknown
		}
		_, found := n.set[v.text]
		return truthOf(found)
	case opLike:
		v := e.value(n.args[0])
		if v.kind == kindNull {
			return unknown
		}
		return truthOf(v.kind == kindString && e.spend(len(v.text), 1) && n.like.match(v.text))
	case opRegex:
		return e.regex(n)
	case opInList:
		return e.inList(n)
	}
	v := e.value(n)
	if v.kind == kindNull {
		return unknown
	}
	return truthOf(v == Bool(true))
}

func (e *evaluation) between(n *node) truth {
	v, low := e.value(n.args[0]), e.value(n.args[1])
	// The two are not opposites: both are false of a value of another type.
	if n.op == opBetween {
		above := e.compare(opGreaterOrEqual, v, low, n.convert)
		if above == no {
			return no
		}
		return min(above, e.compare(opLessOrEqual, v, e.value(n.args[2]), n.convert))
	}
	below := e.compare(opLess, v, low, n.convert)
	if below == yes {
		return yes
	}
	return max(below, e.compare(opGreater, v, e.value(n.args[2]), n.convert))
}

func (e *evaluation) arithmetic(n *node) Value {
	left := e.value(n.args[0])
	for i, sign := range n.signs {
		if left.kind == kindNull {
			break
		}
		switch right := e.value(n.args[i+1]); {
		case right.kind == kindNull:
			return right
		case left.kind.numeric() && right.kind.numeric():
			left = calculate(sign, left, right)
		case left.kind == kindString && sign == '+':
			return e.concatenate(n, i+1, left, right)
		default:
			return e.fail()
		}
	}
	return left
}

// concatenate finishes a sum that starts with a string; next is the value of
// the argument at position.
func (e *evaluation) concatenate(n *node, position int, first, next Value) Value {
	joined := e.appendText(e.appendText(nil, first), next)
	for i := position; i < len(n.signs) && !e.failed; i++ {
		if next = e.value(n.args[i+1]); next.kind == kindNull {
			return next
		}
		if n.signs[i] != '+' {
			return e.fail()
		}
		joined = e.appendText(joined, next)
	}
	return String(string(joined))
}

func calculate(sign byte, a, b Value) Value {
	var result Value
	switch to := max(a.kind, b.kind); {
	case sign == '/':
		result = Double(a.promoted(kindDouble) / b.promoted(kindDouble))
	case sign == '%':
		result = Double(math.Mod(a.promoted(kindDouble), b.promoted(kindDouble)))
	case to == kindDouble:
		result = Double(apply(sign, a.promoted(to), b.promoted(to)))
	case to == kindFloat:
		result = Float(float32(apply(sign, a.promoted(to), b.promoted(to))))
	case to == kindLong:
		result = Long(apply(sign, a.bits, b.bits))
	default:
		result = Int(int32(apply(sign, a.bits, b.bits)))
	}
	result.divided = sign == '/' || sign == '%' || a.divided || b.divided
	return result
}

func apply[T int64 | float64](sign byte, a, b T) T {
	switch sign {
	case '+':
		return a + b
	case '-':
		return a - b
	}
	return a * b
}

func negate(v Value) Value {
	switch v.kind {
	case kindByte, kindShort, kindInt:
		return Int(int32(-v.bits))
	case kindLong:
		return Long(-v.bits)
	case kindFloat, kindDouble:
		v.bits ^= math.MinInt64 // the sign bit
		return v
	}
	return Value{}
}
