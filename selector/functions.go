package selector

import (
	"math"
	"strings"
)

const (
	noPattern = -1
	// itemBytes is the memory charged for one list item or one group of a match.
	itemBytes = 40
	// compileSteps is the work charged for each byte and instruction of a
	// pattern that is not a literal. It is charged even when the pattern is
	// cached, so that a verdict never depends on the messages that came before.
	compileSteps = 1000
)

var functions = map[string]struct {
	op               op
	minArgs, maxArgs int
	patternArg       int
	usage            string
}{
	"INLIST":   {opInList, 2, 2, noPattern, "INLIST(list, value)"},
	"MAKELIST": {opMakeList, 1, math.MaxInt, noPattern, "MAKELIST(value, ...)"},
	"REGEX":    {opRegex, 2, 2, 0, "REGEX(pattern, value)"},
	"REPLACE":  {opReplace, 3, 3, 1, "REPLACE(text, pattern, replacement)"},
	"SPLIT":    {opSplit, 2, 3, 1, "SPLIT(text, pattern) or SPLIT(text, pattern, limit)"},
}

// pattern returns the regular expression that arg evaluated to, or nil if the
// evaluation has failed.
func (e *evaluation) pattern(call, arg *node, source string) *pattern {
	if e.failed {
		return nil
	}
	p := call.pattern.cached(source)
	if p == nil {
		p = call.pattern.compile(source)
	}
	if p.err != nil || !arg.isLiteral(kindString) && !e.spend(len(source)+p.size, compileSteps) {
		e.fail()
		return nil
	}
	return p
}

func (e *evaluation) regex(n *node) truth {
	source := e.value(n.args[0])
	if source.kind == kindNull {
		return no
	}
	subject := e.value(n.args[1])
	if subject.kind == kindNull {
		return no
	}
	text := e.textOf(subject)
	p := e.pattern(n, n.args[0], e.textOf(source))
	return truthOf(p != nil && e.spend(len(text), p.size) && p.re.MatchString(text))
}

func (e *evaluation) makeList(n *node) Value {
	if !e.reserve(len(n.args) * itemBytes) {
		return Value{}
	}
	items := make([]Value, len(n.args))
	for i, arg := range n.args {
		items[i] = e.value(arg)
		e.spend(len(items[i].text), 1)
	}
	return listOf(items)
}

func (e *evaluation) inList(n *node) truth {
	wanted := e.value(n.args[1])
	if n.args[0].op == opMakeList { // the usual form needs no list to be built
		for _, arg := range n.args[0].args {
			if item := e.value(arg); e.spend(len(item.text), 1) && identical(item, wanted) {
				return yes
			}
		}
		return no
	}
	list := e.value(n.args[0])
	if !e.has(kindList, list) {
		return unknown
	}
	for _, item := range *list.list {
		if identical(item, wanted) {
			return yes
		}
	}
	return no
}

// has reports whether an argument is of the kind its function needs. NULL
// makes the result NULL; any other kind fails the evaluation.
func (e *evaluation) has(k kind, arg Value) bool {
	if arg.kind != k && arg.kind != kindNull {
		e.fail()
	}
	return arg.kind == k
}

// findAll returns the offsets of each match and its groups, as Java finds them.
func (e *evaluation) findAll(p *pattern, text string) [][]int {
	groups := p.re.NumSubexp() + 1
	instructions := p.size * (1 + groups/16) // a step may copy every group's offsets
	if !e.spend(len(text), instructions) {
		return nil
	}
	// Each search may read past its match. With a loop that can be the rest
	// of the text, which on average is half of it.
	reread := len(text)/2 + 1
	if !p.loops {
		reread = min(reread, p.size)
	}
	affordable := min(
		int64((maxBuiltBytes-e.built)/(groups*itemBytes)),
		(maxSteps-e.steps)/(int64(reread)*int64(instructions)),
	)
	found := p.re.FindAllStringSubmatchIndex(text, int(affordable)+1)
	if !e.reserve(len(found)*groups*itemBytes) || !e.spend(reread, len(found)*instructions) {
		return nil
	}
	if !p.emptyAtEnd {
		return found
	}
	// Go passes over an empty match that touches the match before it.
	all := make([][]int, 0, len(found))
	for i, match := range found {
		all = append(all, match)
		end := match[1]
		touchesNext := i+1 < len(found) && found[i+1][0] == end
		if match[0] < end && !touchesNext && (p.emptyAnywhere || end == len(text)) {
			empty := make([]int, len(match))
			empty[0], empty[1] = end, end
			all = append(all, empty)
		}
	}
	return all
}

func (e *evaluation) replace(n *node) Value {
	subject, source, template := e.value(n.args[0]), e.value(n.args[1]), e.value(n.args[2])
	if !e.has(kindString, subject) || !e.has(kindString, source) || !e.has(kindString, template) {
		return Value{}
	}
	p := e.pattern(n, n.args[1], source.text)
	if p == nil {
		return Value{}
	}
	matches := e.findAll(p, subject.text)
	if len(matches) == 0 || !e.spend(len(template.text), len(matches)) {
		return subject
	}
	var out []byte
	copied := 0
	for _, match := range matches {
		out = e.appendText(out, String(subject.text[copied:match[0]]))
		out = e.expand(out, template.text, p, subject.text, match)
		copied = match[1]
	}
	return String(string(e.appendText(out, String(subject.text[copied:]))))
}

// expand appends a replacement, in which $1 and ${name} stand for groups and a
// backslash quotes the next character.
func (e *evaluation) expand(out []byte, template string, p *pattern, text string, match []int) []byte {
	for !e.failed {
		i := strings.IndexAny(template, `\$`)
		if i < 0 {
			return e.appendText(out, String(template))
		}
		out = e.appendText(out, String(template[:i]))
		if template[i] == '\\' && i+1 < len(template) {
			out = e.appendText(out, String(template[i+1:i+2]))
			template = template[i+2:]
			continue
		}
		var group int
		if group, template = p.cutGroup(template[i+1:]); group < 0 {
			e.fail()
		} else if start := match[2*group]; start >= 0 {
			out = e.appendText(out, String(text[start:match[2*group+1]]))
		}
	}
	return out
}

// cutGroup reads the reference after a $, taking as many digits as still name a
// group. The group is negative if there is none such.
func (p *pattern) cutGroup(reference string) (group int, rest string) {
	if braced, ok := strings.CutPrefix(reference, "{"); ok {
		if name, rest, closed := strings.Cut(braced, "}"); closed {
			return p.re.SubexpIndex(name), rest
		}
	}
	group = -1
	for reference != "" && isDigit(reference[0]) {
		longer := max(group, 0)*10 + int(reference[0]-'0')
		if longer > p.re.NumSubexp() {
			break
		}
		group, reference = longer, reference[1:]
	}
	return group, reference
}

func (e *evaluation) split(n *node) Value {
	subject, source, limit := e.value(n.args[0]), e.value(n.args[1]), Int(0)
	if len(n.args) == 3 {
		limit = e.value(n.args[2])
	}
	if limit.kind.numeric() && limit.kind <= kindLong {
		limit.kind = kindInt
	}
	if !e.has(kindString, subject) || !e.has(kindString, source) || !e.has(kindInt, limit) {
		return Value{}
	}
	p := e.pattern(n, n.args[1], source.text)
	if p == nil {
		return Value{}
	}
	var parts []Value
	start := 0
	for _, match := range e.findAll(p, subject.text) {
		if int64(len(parts))+1 == limit.bits {
			break
		}
		if match[1] > 0 { // an empty match at the very start cuts nothing off
			parts = append(parts, String(subject.text[start:match[0]]))
			start = match[1]
		}
	}
	parts = append(parts, String(subject.text[start:]))
	for limit.bits == 0 && start > 0 && len(parts) > 0 && parts[len(parts)-1].text == "" {
		parts = parts[:len(parts)-1]
	}
	return listOf(parts)
}
