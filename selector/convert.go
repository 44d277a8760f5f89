package selector

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// parseAs reads text as the valueOf method of a Java type does, and returns
// NULL if it is no such value. It checks the syntax itself, because strconv
// accepts other spellings and allocates its errors.
func parseAs(text string, to kind) Value {
	switch to {
	case kindBool:
		return Bool(strings.EqualFold(text, "true"))
	case kindByte, kindShort, kindInt, kindLong:
		return parseInteger(text, to)
	case kindFloat, kindDouble:
		return parseFloating(text, to)
	}
	return Value{}
}

// spellsOtherType reports whether text is a way to write a number or a boolean.
func spellsOtherType(text string) bool {
	return strings.EqualFold(text, "true") || strings.EqualFold(text, "false") ||
		parseFloating(text, kindDouble).kind != kindNull
}

func cutSign(text string) (unsigned string, negative bool) {
	if text != "" && (text[0] == '+' || text[0] == '-') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func skipDigits(text string) string {
	for text != "" && isDigit(text[0]) {
		text = text[1:]
	}
	return text
}

func parseInteger(text string, to kind) Value {
	digits, negative := cutSign(text)
	if digits == "" || skipDigits(digits) != "" {
		return Value{}
	}
	limit := uint64(1) << (8<<(to-kindByte) - 1)
	if !negative {
		limit--
	}
	var n uint64
	for i := range len(digits) {
		digit := uint64(digits[i] - '0')
		if n > (limit-digit)/10 {
			return Value{}
		}
		n = n*10 + digit
	}
	if negative {
		n = -n
	}
	return Value{kind: to, bits: int64(n)}
}

var hexFloatSyntax = regexp.MustCompile(`^(?i:0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)p[+-]?\d+)$`)

func parseFloating(text string, to kind) Value {
	text, negative := cutSign(strings.TrimFunc(text, func(r rune) bool { return r <= ' ' }))
	if text != "NaN" && text != "Infinity" {
		if last := len(text) - 1; last > 0 && strings.IndexByte("fFdD", text[last]) >= 0 {
			text = text[:last]
		}
		if !isDecimal(text) && (!strings.HasPrefix(text, "0") || !hexFloatSyntax.MatchString(text)) {
			return Value{}
		}
	}
	// The only error left is overflow, where the infinity returned is right.
	f, _ := strconv.ParseFloat(text, floatBits(to))
	if negative {
		f = -f
	}
	return Value{kind: to, bits: int64(math.Float64bits(f))}
}

func isDecimal(text string) bool {
	rest := skipDigits(strings.TrimPrefix(skipDigits(text), "."))
	if mantissa := text[:len(text)-len(rest)]; mantissa == "" || mantissa == "." {
		return false
	}
	if rest == "" {
		return true
	}
	exponent, _ := cutSign(rest[1:])
	return (rest[0] == 'e' || rest[0] == 'E') && exponent != "" && skipDigits(exponent) == ""
}

func floatBits(k kind) int {
	if k == kindFloat {
		return 32
	}
	return 64
}

// textOf returns v as Java prints it.
func (e *evaluation) textOf(v Value) string {
	switch v.kind {
	case kindString:
		return v.text
	case kindNull:
		return "null"
	case kindBool:
		return strconv.FormatBool(v.bits != 0)
	case kindByte, kindShort, kindInt, kindLong:
		return strconv.FormatInt(v.bits, 10)
	case kindFloat, kindDouble:
		return formatFloating(v.promoted(v.kind), floatBits(v.kind))
	case kindList:
		text := []byte{'['}
		for i, item := range *v.list {
			if i > 0 {
				text = append(text, ", "...)
			}
			text = e.appendText(text, item)
		}
		return string(text) + "]"
	}
	e.fail()
	return ""
}

func (e *evaluation) appendText(to []byte, v Value) []byte {
	if text := e.textOf(v); e.reserve(len(text)) {
		return append(to, text...)
	}
	return to
}

// formatFloating writes 7.0, 0.001, 1.0E-4 and 1.0E7.
func formatFloating(f float64, bits int) string {
	withPoint := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.FormatFloat(f, 'f', -1, bits))
	}
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'E', -1, bits), "E")
	return withPoint(mantissa) + "E" + strconv.FormatInt(parseInteger(exponent, kindInt).bits, 10)
}
