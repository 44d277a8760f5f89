package selector

import (
	"strings"
	"unicode/utf8"
)

// parser reads this grammar, loosest binding first:
//
//	or         = and {OR and}
//	and        = not {AND not}
//	not        = NOT not | equality
//	equality   = comparison {("=" | "<>") comparison | IS [NOT] NULL}
//	comparison = sum {("<" | "<=" | ">" | ">=") sum | [NOT] (between | in | like)}
//	sum        = product {("+" | "-") product}
//	product    = unary {("*" | "/" | "%") unary}
//	unary      = ("+" | "-" | NOT) unary | literal | name | call | "(" or ")"
//	call       = name "(" unary {"," unary} ")"
type parser struct {
	lexer
	token        token
	convert      bool
	depth        int
	patternTotal int
}

var orderings = map[string]op{"<": opLess, "<=": opLessOrEqual, ">": opGreater, ">=": opGreaterOrEqual}

func parse(source string, convert bool) (root *node, err *Error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *Error:
			err = failure
		default:
			panic(failure)
		}
	}()
	p := parser{lexer: lexer{source: source, lastBreak: strings.LastIndexAny(source, "\r\n")}, convert: convert}
	p.advance()
	root = p.or()
	if p.token.kind != tokenEnd {
		p.expected("an operator or the end of the selector")
	}
	return p.condition(root), nil
}

// advance moves on by one token and returns the one it passed.
func (p *parser) advance() token {
	passed := p.token
	p.token = p.scan()
	return passed
}

func (p *parser) accept(symbol string) bool {
	found := p.token.is(symbol)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(symbol, description string) {
	if !p.accept(symbol) {
		p.expected(description)
	}
}

func (p *parser) expectString(description string) token {
	if p.token.kind != tokenString {
		p.expected(description)
	}
	return p.advance()
}

func (p *parser) expected(description string) {
	p.fail(p.token.offset, "expected %s but found %v", description, p.token)
}

// nested runs a rule one level deeper, and so bounds the parser's stack.
func (p *parser) nested(offset int, rule func() *node) *node {
	p.depth++
	p.checkDepth(offset, p.depth)
	n := rule()
	p.depth--
	return n
}

// build makes a node, and so bounds the evaluator's stack.
func (p *parser) build(o op, offset int, args ...*node) *node {
	n := &node{op: o, offset: offset, args: args, convert: p.convert}
	for _, arg := range args {
		n.height = max(n.height, arg.height+1)
	}
	p.checkDepth(offset, n.height)
	return n
}

func (p *parser) checkDepth(offset, depth int) {
	if depth > maxDepth {
		p.fail(offset, "the nesting passes the selector depth limit of %d", maxDepth)
	}
}

// condition checks that n can be true or false.
func (p *parser) condition(n *node) *node {
	if !n.isCondition() && n.op != opField && !n.isLiteral(kindBool) && !n.isLiteral(kindNull) {
		p.fail(n.offset, "expected a condition, but this is never true or false")
	}
	return n
}

// orderable checks that n can be an operand of < or BETWEEN.
func (p *parser) orderable(n *node) *node {
	switch {
	case n.isCondition():
		p.fail(n.offset, "the result of a condition has no order; join comparisons with AND")
	case n.op == opLiteral && !n.value.kind.numeric():
		p.fail(n.offset, "a literal beside <, <=, >, >= or BETWEEN must be a number")
	}
	return n
}

func (p *parser) or() *node { return p.logic(opOr, "OR", p.and) }

func (p *parser) and() *node { return p.logic(opAnd, "AND", p.not) }

func (p *parser) logic(o op, keyword string, operand func() *node) *node {
	first := operand()
	if !p.token.is(keyword) {
		return first
	}
	args := []*node{p.condition(first)}
	for p.accept(keyword) {
		args = append(args, p.condition(operand()))
	}
	return p.build(o, first.offset, args...)
}

func (p *parser) not() *node {
	if offset := p.token.offset; p.accept("NOT") {
		return p.build(opNot, offset, p.condition(p.nested(offset, p.not)))
	}
	return p.equality()
}

func (p *parser) negatedIf(negated bool, n *node) *node {
	if negated {
		return p.build(opNot, n.offset, n)
	}
	return n
}

func (p *parser) equality() *node {
	n := p.comparison()
	for {
		switch {
		case p.accept("="):
			n = p.equate(opEqual, n, p.comparison())
		case p.accept("<>"):
			n = p.equate(opNotEqual, n, p.comparison())
		case p.accept("IS"):
			negated := p.accept("NOT")
			p.expect("NULL", "NULL")
			n = p.negatedIf(negated, p.build(opIsNull, n.offset, n))
		default:
			return n
		}
	}
}

func (p *parser) equate(o op, left, right *node) *node {
	n := p.build(o, left.offset, left, right)
	for _, arg := range n.args {
		if arg.isLiteral(kindNull) {
			p.fail(arg.offset, "nothing can be compared with NULL; write IS NULL or IS NOT NULL")
		}
	}
	if left.isLiteral(kindBool) && right.op == opLiteral && !right.isLiteral(kindBool) {
		p.fail(right.offset, "TRUE and FALSE cannot be compared with a number or a string")
	}
	// Conversion would let kind = 'joke' match a boolean false, which it does
	// not in ActiveMQ, and no STOMP selector could then be indexed.
	if right.isLiteral(kindString) && !spellsOtherType(right.value.text) {
		n.convert = false
	}
	return n
}

func (p *parser) comparison() *node {
	n := p.sum()
	for p.token.kind == tokenSymbol {
		if o, ok := orderings[p.token.text]; ok {
			p.advance()
			n = p.build(o, n.offset, p.orderable(n), p.orderable(p.sum()))
			continue
		}
		negated := p.accept("NOT")
		switch {
		case p.accept("BETWEEN"):
			n = p.between(n, negated)
		case p.accept("IN"):
			n = p.negatedIf(negated, p.in(n))
		case p.accept("LIKE"):
			n = p.negatedIf(negated, p.like(n))
		case negated:
			p.expected("BETWEEN, IN or LIKE after NOT")
		default:
			return n
		}
	}
	return n
}

func (p *parser) between(subject *node, negated bool) *node {
	p.orderable(subject)
	low := p.orderable(p.sum())
	p.expect("AND", "the AND of BETWEEN")
	o := opBetween
	if negated {
		o = opNotBetween
	}
	return p.build(o, subject.offset, subject, low, p.orderable(p.sum()))
}

func (p *parser) in(subject *node) *node {
	if subject.op != opField {
		p.fail(subject.offset, "IN needs the name of a header or property on its left")
	}
	n := p.build(opIn, subject.offset, subject)
	n.set = map[string]struct{}{}
	p.expect("(", "( after IN")
	for more := true; more; more = p.accept(",") {
		n.set[p.expectString("a string in the list of IN").text] = struct{}{}
	}
	p.expect(")", "a comma or )")
	return n
}

func (p *parser) like(subject *node) *node {
	pattern := p.expectString("a string after LIKE")
	escape := noEscape
	if p.accept("ESCAPE") {
		t := p.expectString("a string after ESCAPE")
		if utf8.RuneCountInString(t.text) != 1 {
			p.fail(t.offset, "ESCAPE takes exactly one character")
		}
		escape, _ = utf8.DecodeRuneInString(t.text)
	}
	like, err := compileLike(pattern.text, escape)
	if err != nil {
		p.fail(pattern.offset, "%v", err)
	}
	n := p.build(opLike, subject.offset, subject)
	n.like = like
	return n
}

func (p *parser) sum() *node { return p.arithmetic("+-", p.product) }

func (p *parser) product() *node { return p.arithmetic("*/%", p.unary) }

func (p *parser) arithmetic(operators string, operand func() *node) *node {
	first := operand()
	args := []*node{first}
	var signs []byte
	for p.token.kind == tokenSymbol && strings.ContainsAny(p.token.text, operators) {
		signs = append(signs, p.advance().text[0])
		args = append(args, operand())
	}
	if signs == nil {
		return first
	}
	n := p.build(opArithmetic, first.offset, args...)
	n.signs = signs
	return n
}

func (p *parser) unary() *node {
	t := p.token
	literal := func(v Value) *node { return &node{op: opLiteral, offset: t.offset, value: v} }
	switch {
	case t.kind == tokenName:
		p.advance()
		if p.token.is("(") {
			return p.call(t)
		}
		return &node{op: opField, offset: t.offset, name: t.text}
	case t.kind == tokenString:
		return literal(String(p.advance().text))
	case t.kind == tokenNumber:
		return literal(p.number(p.advance(), false))
	case p.accept("TRUE"), p.accept("FALSE"):
		return literal(Bool(t.is("TRUE")))
	case p.accept("NULL"):
		return literal(Value{})
	case p.accept("+"):
		return p.nested(t.offset, p.unary)
	case p.accept("-"):
		if p.token.kind == tokenNumber {
			return p.build(opNegate, t.offset, literal(p.number(p.advance(), true)))
		}
		return p.build(opNegate, t.offset, p.nested(t.offset, p.unary))
	case p.accept("NOT"):
		return p.build(opNot, t.offset, p.condition(p.nested(t.offset, p.unary)))
	case p.accept("("):
		n := p.nested(t.offset, p.or)
		p.expect(")", "an operator or )")
		return n
	case t.is("XPATH"), t.is("XQUERY"):
		p.fail(t.offset, "%s is not supported, because selectors do not read message bodies; select on a property", t.text)
	}
	p.expected("a name, a literal or (")
	return nil
}

func (p *parser) call(name token) *node {
	f, ok := functions[name.text]
	if !ok {
		p.fail(name.offset, "unknown function %v; the functions are INLIST, MAKELIST, REGEX, REPLACE and SPLIT, in upper case", name)
	}
	p.advance()
	var args []*node
	for more := true; more; more = p.accept(",") {
		args = append(args, p.nested(name.offset, p.unary))
	}
	p.expect(")", "a comma or ) (an argument with an operator needs its own parentheses)")
	if len(args) < f.minArgs || len(args) > f.maxArgs {
		p.fail(name.offset, "wrong number of arguments; write %s", f.usage)
	}
	n := p.build(f.op, name.offset, args...)
	if f.patternArg != noPattern {
		n.pattern = p.pattern(args[f.patternArg], f.op == opRegex)
	}
	return n
}

// pattern compiles a literal regular expression now, so that its author hears
// of a mistake.
func (p *parser) pattern(arg *node, searchOnly bool) *patternCache {
	cache := &patternCache{searchOnly: searchOnly}
	if !arg.isLiteral(kindString) {
		return cache
	}
	compiled := cache.compile(arg.value.text)
	if compiled.err != nil {
		p.fail(arg.offset, "%v", compiled.err)
	}
	if p.patternTotal += compiled.size; p.patternTotal > maxPatternTotal {
		p.fail(arg.offset, "the patterns together pass the regular-expression cost limit of %d instructions", maxPatternTotal)
	}
	return cache
}
