package selector

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"
)

// A pattern is a regular expression in Java's syntax, run by Go's engine, which
// never backtracks without bound.
type pattern struct {
	source string
	err    error // why it cannot be used
	re     *regexp.Regexp
	size   int  // about how many instructions it compiles to
	loops  bool // it has *, + or a count, so a search may read far past its match

	emptyAnywhere, emptyAtEnd bool // where it can match the empty string
}

// A patternCache keeps the last pattern of one call. A literal is therefore
// compiled once, and a pattern from a property once for each change.
type patternCache struct {
	searchOnly bool // the call asks whether there is a match, not where
	last       atomic.Pointer[pattern]
}

func (c *patternCache) cached(source string) *pattern {
	if p := c.last.Load(); p != nil && p.source == source {
		return p
	}
	return nil
}

func (c *patternCache) compile(source string) *pattern {
	if len(source) > maxPatternBytes {
		return &pattern{err: fmt.Errorf("the pattern passes the regular-expression length limit of %d bytes", maxPatternBytes)}
	}
	// The copy keeps the cache from holding on to a message's memory.
	p := &pattern{source: strings.Clone(source)}
	p.err = p.compile(c.searchOnly)
	c.last.Store(p)
	return p
}

var errPatternSize = fmt.Errorf("the pattern passes the regular-expression cost limit of %d instructions", maxPatternSize)

func (p *pattern) compile(searchOnly bool) error {
	translated, surcharge, err := fromJava(p.source, searchOnly)
	if err != nil {
		return err
	}
	if surcharge > maxPatternSize {
		return errPatternSize
	}
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return explainPatternError(err)
	}
	if p.size = surcharge + p.measure(tree); p.size > maxPatternSize {
		return errPatternSize
	}
	p.emptyAnywhere, p.emptyAtEnd = matchesEmpty(tree, false), matchesEmpty(tree, true)
	p.re, err = regexp.Compile(translated)
	return err
}

func explainPatternError(err error) error {
	problem, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	switch problem.Code {
	case syntax.ErrInvalidRepeatSize:
		return fmt.Errorf("the count %.40q is out of order or passes the regular-expression repeat limit of 1000", problem.Expr)
	case syntax.ErrLarge, syntax.ErrNestingDepth:
		return errPatternSize
	case syntax.ErrInvalidPerlOp, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidEscape, syntax.ErrInvalidRepeatOp:
		return fmt.Errorf("bad regular expression at %.40q; lookaround, backreferences and possessive repeats are not supported", problem.Expr)
	}
	return fmt.Errorf("bad regular expression: %s", problem.Code)
}

// measure sizes a pattern without expanding its counts, and notes any loop.
func (p *pattern) measure(re *syntax.Regexp) int {
	size := 1
	for _, sub := range re.Sub {
		size += p.measure(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		size = max(len(re.Rune), 1)
	case syntax.OpCharClass:
		size += len(re.Rune) / 128
	case syntax.OpStar, syntax.OpPlus:
		p.loops = true
	case syntax.OpRepeat:
		p.loops = true
		size *= max(re.Min, re.Max, 1)
	}
	return size
}

func matchesEmpty(re *syntax.Regexp, atEnd bool) bool {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpStar, syntax.OpQuest:
		return true
	case syntax.OpEndText, syntax.OpEndLine:
		return atEnd
	case syntax.OpRepeat:
		return re.Min == 0 || matchesEmpty(re.Sub[0], atEnd)
	case syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return matchesEmpty(sub, atEnd) })
	case syntax.OpConcat:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !matchesEmpty(sub, atEnd) })
	}
	return false
}

const (
	lineBreaks = `\n\r\x{85}\x{2028}\x{2029}`
	// Go folds the case of a range one character at a time, which takes
	// milliseconds for a range that reaches far outside ASCII.
	foldedRangeSize = 500
)

var (
	flagGroup  = regexp.MustCompile(`\(\?([a-zA-Z]+)`)
	javaEscape = regexp.MustCompile(`^(?s:\\Q.*?(?:\\E|$)|\\u[0-9a-fA-F]{4}|\\[pP]\{\w+\}|\\.?)`)

	// What Java's escapes stand for, where Go lacks them or differs.
	javaClasses = map[string]string{
		`\s`: `[:space:]`, `\S`: `[:^space:]`, `\e`: `\x1b`, `\v`: lineBreaks + `\v\f`, `\h`: `\t\p{Zs}\x{180e}`,
	}
	posixClasses = strings.Fields("Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space")
)

// fromJava rewrites what Go would refuse or read differently. The surcharge
// stands for work of the parser that does not show in the compiled size.
func fromJava(source string, searchOnly bool) (translated string, surcharge int, err error) {
	var flags string
	for _, group := range flagGroup.FindAllStringSubmatch(source, -1) {
		flags += group[1]
	}
	var out strings.Builder
	classBody := -1 // where the members of the open [class] start
	for i := 0; i < len(source); {
		rest, inClass := source[i:], classBody >= 0
		item := rest[:1]
		if item == `\` {
			item = javaEscape.FindString(rest)
		}
		i += len(item)
		switch {
		case item[0] == '\\':
			item = fromJavaEscape(item, inClass)
		case inClass && (item == "[" || strings.HasPrefix(rest, "&&")):
			return "", 0, errors.New(`bad regular expression: [ and && inside a character class are not supported; write \[ for a bracket`)
		case inClass && item == "]" && i-1 > classBody:
			classBody = -1
		case inClass:
			if item == "-" && strings.Contains(flags, "i") && len(rest) > 1 &&
				(rest[1] >= utf8.RuneSelf || strings.HasPrefix(rest, `-\x`) || strings.HasPrefix(rest, `-\u`)) {
				surcharge += foldedRangeSize
			}
		case item == "[":
			classBody = len(source) - len(strings.TrimPrefix(rest[1:], "^"))
		case item == "." && !strings.Contains(flags, "s"):
			item = "[^" + lineBreaks + "]"
		case item == "$" && searchOnly && !strings.Contains(flags, "m"):
			item = `(?:(?:\r\n|[` + lineBreaks + `])?\z)`
		}
		out.WriteString(item)
	}
	return out.String(), surcharge, nil
}

func fromJavaEscape(escape string, inClass bool) string {
	members, ok := javaClasses[escape]
	switch {
	case ok:
	case len(escape) == len(`\u0000`) && escape[1] == 'u':
		return `\x{` + escape[2:] + `}`
	case len(escape) > len(`\p{}`) && escape[1] != 'Q':
		name := escape[3 : len(escape)-1]
		if !slices.Contains(posixClasses, name) {
			return escape[:3] + strings.TrimPrefix(name, "Is") + "}"
		}
		if escape[1] == 'P' {
			name = "^" + name
		}
		members = "[:" + strings.ToLower(name) + ":]"
	default:
		return escape
	}
	if inClass {
		return members
	}
	return "[" + members + "]"
}
