package selector

type op uint8

const (
	opLiteral op = iota
	opField
	opNegate
	opArithmetic
	opMakeList
	opReplace
	opSplit

	// From here on, an operator yields true, false or unknown.
	opAnd
	opOr
	opNot
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opBetween
	opNotBetween
	opIsNull
	opIn
	opLike
	opRegex
	opInList
)

// A node is one operator of a compiled selector. It is a struct and not an
// interface so that the state of an evaluation can stay on the stack. A chain
// of AND, OR or arithmetic is a single node, however long it is.
type node struct {
	op       op
	convert  bool // comparisons: parse a string as the other operand's type
	decisive bool // opAnd: only true matters, so unknown may end it early
	offset   int  // where it starts in the source
	height   int
	args     []*node

	value   Value               // opLiteral
	name    string              // opField
	signs   []byte              // opArithmetic: the operator before each later argument
	set     map[string]struct{} // opIn
	like    *likePattern        // opLike
	pattern *patternCache       // opRegex, opReplace and opSplit
}

func (n *node) isCondition() bool { return n.op >= opAnd }

func (n *node) isLiteral(k kind) bool { return n.op == opLiteral && n.value.kind == k }

// markDecisive marks the conjunctions whose result reaches the root through
// AND and OR alone, where false and unknown come to the same.
func (n *node) markDecisive() {
	if n.op != opAnd && n.op != opOr {
		return
	}
	n.decisive = n.op == opAnd
	for _, arg := range n.args {
		arg.markDecisive()
	}
}

func (n *node) equality() (field, text string, ok bool) {
	switch {
	case n.op == opAnd:
		for _, arg := range n.args {
			if field, text, ok = arg.equality(); ok {
				return field, text, true
			}
		}
	case n.op == opEqual && !n.convert:
		left, right := n.args[0], n.args[1]
		if right.op == opField {
			left, right = right, left
		}
		if left.op == opField && right.isLiteral(kindString) {
			return left.name, right.value.text, true
		}
	}
	return "", "", false
}
