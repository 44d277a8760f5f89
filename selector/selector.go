// Package selector implements the JMS message selector language, with
// ActiveMQ's functions and its string conversion for STOMP.
//
// A selector is compiled once and may then be matched from any number of
// goroutines. Matching allocates only where an expression builds a string or a
// list, or reads a new regular expression from the message. docs/selectors.md
// describes the language.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// ConvertStrings, at the very start of a selector, makes each comparison parse
// a string as the type of its other operand.
const ConvertStrings = "convert_string_expressions:"

// Compile refuses a selector that passes one of these limits.
const (
	maxLength       = 256 << 10 // bytes of text
	maxDepth        = 256       // parentheses or operators inside one another
	maxLikeRun      = 256       // characters between two % when a _ is among them
	maxPatternBytes = 1024      // text of one regular expression
	maxPatternSize  = 5000      // instructions in one regular expression
	maxPatternTotal = 50_000    // instructions in all those of one selector
)

// A message that takes Match past one of these limits does not match.
const (
	maxSteps      = 1 << 25 // bytes scanned, times the instructions run on each
	maxBuiltBytes = 1 << 20 // all the strings and lists built
)

// Message is what a selector reads.
type Message interface {
	// Field returns a JMS header or a property, or the zero Value if the
	// message has none of that name.
	Field(name string) Value
}

// Error says where a selector is wrong and why.
type Error struct {
	// Column counts characters from 1, from the start of the text after any
	// ConvertStrings prefix. A line break counts as a character.
	Column int
	Cause  string
}

func (e *Error) Error() string {
	return fmt.Sprintf("invalid selector at column %d: %s", e.Column, e.Cause)
}

func errorAt(source string, offset int, format string, args ...any) *Error {
	return &Error{Column: utf8.RuneCountInString(source[:offset]) + 1, Cause: fmt.Sprintf(format, args...)}
}

// Selector is a compiled selector. A nil *Selector matches every message.
type Selector struct {
	text string
	root *node
}

// Compile parses a selector; its error is always an *Error. Blank text means no
// selector, as in JMS, and gives nil. ConvertStrings with nothing after it is
// an error.
func Compile(text string) (*Selector, error) {
	source, convert := strings.CutPrefix(text, ConvertStrings)
	if len(source) > maxLength {
		return nil, errorAt(source, maxLength, "the text passes the selector length limit of %d bytes", maxLength)
	}
	if strings.Trim(text, whitespace) == "" {
		return nil, nil
	}
	root, err := parse(source, convert)
	if err != nil {
		return nil, err
	}
	root.markDecisive()
	return &Selector{text: text, root: root}, nil
}

// Match reports whether the selector is true of m. A selector that cannot be
// evaluated on m, as when it multiplies a string, does not match.
func (s *Selector) Match(m Message) bool {
	if s == nil {
		return true
	}
	e := evaluation{message: m}
	return e.test(s.root) == yes && !e.failed
}

// String returns the text given to Compile, or "" for nil.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// Equality reports whether the selector can match only messages in which field
// is exactly the string text, so that callers can index selectors by that pair.
// The condition is necessary, not sufficient: Match still decides.
func (s *Selector) Equality() (field, text string, ok bool) {
	if s == nil {
		return "", "", false
	}
	return s.root.equality()
}
