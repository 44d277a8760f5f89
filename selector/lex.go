package selector

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const whitespace = " \t\n\r\f"

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenSymbol
	tokenName
	tokenNumber
	tokenString
)

type token struct {
	kind   tokenKind
	offset int
	text   string // a keyword in upper case, a string without its quoting, anything else as written
}

func (t token) is(symbol string) bool { return t.kind == tokenSymbol && t.text == symbol }

func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end of the selector"
	case tokenString:
		return fmt.Sprintf("the string %.40q", t.text)
	}
	return fmt.Sprintf("%.40q", t.text)
}

var (
	keywords = []string{"AND", "OR", "NOT", "BETWEEN", "LIKE", "ESCAPE", "IN", "IS", "TRUE", "FALSE", "NULL", "XPATH", "XQUERY"}
	symbols  = []string{"<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","}

	// Operators of other languages, and what to write instead.
	foreignOperators = map[string]string{"!=": "<>", "==": "=", "&&": "AND", "||": "OR, or + to join strings"}

	numberSyntax = regexp.MustCompile(`^(?i:0x[0-9a-f]+l?|\d+l|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?[fd]?)`)
)

type lexer struct {
	source    string
	next      int // offset of the first byte not yet read
	lastBreak int // offset of the last line break, or -1
}

// fail abandons the compilation; parse recovers the error.
func (l *lexer) fail(offset int, format string, args ...any) {
	panic(errorAt(l.source, offset, format, args...))
}

func (l *lexer) scan() token {
	l.skipBlanks()
	start, rest := l.next, l.source[l.next:]
	r, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return token{tokenEnd, start, ""}
	case r == '\'':
		return l.scanString()
	case startsName(r):
		return l.scanWord()
	case r == '.' || isDigit(rest[0]):
		if number := numberSyntax.FindString(rest); number != "" {
			l.next += len(number)
			return token{tokenNumber, start, number}
		}
	}
	pair := rest[:min(2, len(rest))]
	if instead, ok := foreignOperators[pair]; ok {
		l.fail(start, "%s is not an operator; write %s", pair, instead)
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			l.next += len(symbol)
			return token{tokenSymbol, start, symbol}
		}
	}
	panic(errorAt(l.source, start, "%s", strayCharacter(l.source[:start], r)))
}

func (l *lexer) skipBlanks() {
	for {
		rest := strings.TrimLeft(l.source[l.next:], whitespace)
		l.next = len(l.source) - len(rest)
		switch {
		case strings.HasPrefix(rest, "/*"):
			length := strings.Index(rest[2:], "*/")
			if length < 0 {
				l.fail(l.next, "the comment has no closing */")
			}
			l.next += length + len("/**/")
		case !strings.HasPrefix(rest, "--"):
			return
		case l.next < l.lastBreak:
			l.next += strings.IndexAny(rest, "\r\n")
		case len(rest) == 2 || strings.IndexByte(whitespace, rest[2]) >= 0:
			l.next = len(l.source)
		default:
			return // on the last line, a--1 is a subtraction
		}
	}
}

func (l *lexer) scanString() token {
	start := l.next
	for {
		length := strings.IndexByte(l.source[l.next+1:], '\'')
		if length < 0 {
			if i := strings.IndexFunc(l.source[start:], isTypographicQuote); i >= 0 {
				l.fail(start+i, "a typographic quote does not close a string; use a straight quote (')")
			}
			l.fail(start, "the string has no closing quote; a quote inside a string is written ''")
		}
		l.next += length + len("''")
		if !strings.HasPrefix(l.source[l.next:], "'") {
			break
		}
	}
	text := l.source[start+1 : l.next-1]
	if !utf8.ValidString(text) {
		l.fail(start, "the string is not valid UTF-8")
	}
	return token{tokenString, start, strings.ReplaceAll(text, "''", "'")}
}

func (l *lexer) scanWord() token {
	start, word := l.next, l.source[l.next:]
	if end := strings.IndexFunc(word, endsName); end >= 0 {
		word = word[:end]
	}
	l.next += len(word)
	for _, keyword := range keywords {
		// Equal lengths keep letters outside ASCII from folding into a keyword.
		if len(word) == len(keyword) && strings.EqualFold(word, keyword) {
			return token{tokenSymbol, start, keyword}
		}
	}
	return token{tokenName, start, word}
}

// number gives a numeric literal its value and type. After a minus sign, the
// range reaches one further.
func (l *lexer) number(t token, negated bool) Value {
	text := strings.ToLower(t.text)
	digits, hex := strings.CutPrefix(text, "0x")
	if !hex && strings.ContainsAny(text, ".efd") {
		to := kindDouble
		if strings.HasSuffix(text, "f") {
			to = kindFloat
		}
		return parseFloating(text, to)
	}
	digits, long := strings.CutSuffix(digits, "l")
	base := 10
	switch {
	case hex:
		base = 16
	case digits[0] == '0':
		base = 8
		if strings.ContainsAny(digits, "89") {
			l.fail(t.offset, "%v starts with 0, so it is octal and cannot hold an 8 or a 9", t)
		}
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil || n > 1<<63 || n == 1<<63 && !negated {
		l.fail(t.offset, "%v is outside the range of a 64-bit integer", t)
	}
	if long || n > math.MaxInt32 {
		return Long(int64(n))
	}
	return Int(int32(n))
}

func strayCharacter(before string, r rune) string {
	switch {
	case isTypographicQuote(r):
		return fmt.Sprintf("%c is a typographic quote; put strings in straight single quotes (')", r)
	case r == '"' || r == '`':
		return fmt.Sprintf("unexpected %c; put strings in single quotes (') and leave names unquoted", r)
	case r == ':' && strings.HasSuffix(strings.ToLower(before)+":", ConvertStrings):
		return ConvertStrings + " may come only once, in lower case, at the very start; over STOMP it is implied"
	case r == utf8.RuneError:
		return "the text is not valid UTF-8"
	}
	return fmt.Sprintf("unexpected character %q (%U)", r, r)
}

func isTypographicQuote(r rune) bool {
	return strings.ContainsRune("‘’‚‛“”„‟«»‹›′″´＇＂", r)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func startsName(r rune) bool { return unicode.In(r, unicode.L, unicode.Pc, unicode.Sc, unicode.Nl) }

func endsName(r rune) bool {
	return !startsName(r) && !unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}
