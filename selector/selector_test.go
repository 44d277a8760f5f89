package selector

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

var sample = fields{
	"i": Int(7), "l": Long(7), "b": Byte(7), "f": Float(0.1), "d": Double(2.5), "nan": Double(math.NaN()),
	"yes": Bool(true), "no": Bool(false), "blob": Opaque(),
	"s": String("pear"), "num": String("7"), "price": String("9.5"), "csv": String(",a,,b,,"),
	"line": String("end\n"), "emoji": String("😀"), "wide": String("Ａ"), "re": String("^p.a"), "broken": String("("),
}

func mustCompile(t testing.TB, text string) *Selector {
	t.Helper()
	s, err := Compile(text)
	if err != nil {
		t.Fatalf("%.80s: %v", text, err)
	}
	return s
}

func checkMatches(t *testing.T, m Message, cases map[string]bool) {
	t.Helper()
	for text, want := range cases {
		if got := mustCompile(t, text).Match(m); got != want {
			t.Errorf("%.100s: matched = %v, want %v", text, got, want)
		}
	}
}

func checkRefused(t *testing.T, text, cause string) (column int) {
	t.Helper()
	_, err := Compile(text)
	e, ok := errors.AsType[*Error](err)
	if !ok || !strings.Contains(e.Cause, cause) {
		t.Fatalf("%.80s: got error %v, want one with %q", text, err, cause)
	}
	return e.Column
}

func TestNoSelector(t *testing.T) {
	s := mustCompile(t, " \n")
	if _, _, ok := s.Equality(); s != nil || ok || !s.Match(sample) || s.String() != "" {
		t.Errorf("blank text gave %#v, want a nil selector that matches everything", s)
	}
}

func TestAsActiveMQ(t *testing.T) {
	checkMatches(t, sample, map[string]bool{
		"7 / 2 = 3.5": true, "1 / 0 > 1e308": true, "-7 % 7 = 0": false, "-7 % 7 < 0": true, "0 / 0 = 0 / 0": true,
		"i <> gone": true, "gone <> i": false, "NOT (gone <> i)": false, "NOT (gone <> lost)": true, "num <> 7": true,
		"num < price": true, "emoji < wide": true, "i--1 = 8": true,
		"s + d + 1.5e10 + 1e-4 + f + yes + l = 'pear2.51.5E101.0E-40.1true7'": true,
	})
}

func TestAsJMS(t *testing.T) {
	checkMatches(t, sample, map[string]bool{
		"NOT i = 1 AND NOT s LIKE 'x%'": true, "NOT i = 7 OR no": false, "NOT gone IS NULL": false,
		"NOT (i = gone)": false, "NOT (gone = lost)": false, "f = 0.1f": true, "0.0 = -0.0": true,
		"nan = nan": false, "nan > 0": false, "nan <> nan": true, "REPLACE(gone, 'a', 'b') IS NULL": true,
	})
}

func TestOpaqueIsPresentButEqualToNothing(t *testing.T) {
	checkMatches(t, sample, map[string]bool{
		"blob IS NOT NULL": true, "blob = blob": false, "blob > 0": false, "blob LIKE '%'": false,
		"blob NOT IN ('a')": false, "REGEX('', blob)": false, "s + blob IS NOT NULL": false,
	})
}

func TestFailureIsNoMatch(t *testing.T) {
	for _, failing := range []string{"s * 2 = 1", "i + s = 1", "s + 1 - 1 = 1", "REGEX(broken, s)", "INLIST(s, s)",
		"REPLACE(i, 'a', 'b') = 'a'", "REPLACE(s, 'a', '$1') = 'a'", "SPLIT(s, 'a', 'b') IS NULL"} {
		checkMatches(t, sample, map[string]bool{
			failing: false, "NOT (" + failing + ")": false, failing + " OR yes": false, "yes OR " + failing: true,
		})
	}
}

func TestFunctions(t *testing.T) {
	checkMatches(t, sample, map[string]bool{
		"REGEX(re, s)": true, `REGEX('^2\.5$', d)`: true, "NOT REGEX('a', gone)": true, "REGEX('d$', line)": true,
		`REGEX('^\p{Lower}[\p{Alpha}.]+\u0072$', s)`: true, `REGEX('\Q.\E', s)`: false, "REGEX('(?s)d.', line)": true,
		"INLIST(MAKELIST(gone, 7), i)": true, "INLIST(MAKELIST(7), l)": false, "INLIST(MAKELIST(7L), l)": true,
		"REPLACE(s, '(e)(?<x>a)', '${x}$10\\$') = 'pae0$r'": true,
		"REPLACE('baaac', 'a*', 'X') = 'XbXXcX'":            true,
		"SPLIT(csv, ',') = MAKELIST('', 'a', '', 'b')":      true,
		"SPLIT(csv, ',', 2) = MAKELIST('', 'a,,b,,')":       true,
		"'' + SPLIT(csv, ',', -1) = '[, a, , b, , ]'":       true,
		"SPLIT(s, '') = MAKELIST('p', 'e', 'a', 'r')":       true,
		"SPLIT('', ',') = MAKELIST('')":                     true,
	})
}

func TestStringConversion(t *testing.T) {
	for _, tc := range []struct {
		text, selector string
		want           bool
	}{
		{"2147483647", "v > 0", true}, {"2147483648", "v > 0", false}, {"2147483648", "v > 0L", true},
		{"-2147483648", "v < 0", true}, {"-9223372036854775808", "v < 0L", true}, {"9223372036854775808", "v > 0L", false},
		{"127", "v > b", true}, {"128", "v > b", false}, {"-", "v <= 0", false}, {"", "v <= 0.0", false},
		{"Infinity", "v > 0.0", true}, {"inf", "v > 0.0", false}, {"0x1p3", "v = 8.0", true}, {"1e", "v > 0.0", false},
		{"0.1", "v = f", true}, {"TRUE", "v = yes", true}, {"pear", "no = v", true}, {"", "yes = 'true'", true},
	} {
		m := fields{"v": String(tc.text), "b": Byte(7), "f": Float(0.1), "yes": Bool(true), "no": Bool(false)}
		if got := mustCompile(t, ConvertStrings+tc.selector).Match(m); got != tc.want {
			t.Errorf("%s with v = %q: matched = %v, want %v", tc.selector, tc.text, got, tc.want)
		}
	}
}

func TestErrorsNameColumnAndCause(t *testing.T) {
	for _, tc := range []struct {
		text   string
		column int
		cause  string
	}{
		{"colour = = 'red'", 10, `found "="`},
		{"größe = ‘a’", 9, "typographic quote"},
		{"s = “a”", 5, "typographic quote"},
		{"s = 'a’", 7, "typographic quote"},
		{"s = 'a", 5, "no closing quote"},
		{`s = "a"`, 5, "single quotes"},
		{"i\u00a0= 1", 2, "U+00A0"},
		{"i != 1", 3, "write <>"},
		{"i = NULL", 5, "IS NULL"},
		{"i = 09", 5, "octal"},
		{"i = 1 AND", 10, "the end of the selector"},
		{"i + 1", 1, "condition"},
		{"s > 'a'", 5, "must be a number"},
		{"UPPER(s) = 'A'", 1, `unknown function "UPPER"`},
		{"REGEX('(?!a)', s)", 7, "lookaround"},
		{"REGEX('[a-z&&b]', s)", 7, "character class"},
		{"XPATH '//a'", 1, "XPATH is not supported"},
		{"yes OR xquery '//a'", 8, "XQUERY is not supported"},
	} {
		for _, prefix := range []string{"", ConvertStrings} {
			if column := checkRefused(t, prefix+tc.text, tc.cause); column != tc.column {
				t.Errorf("%s%s: column = %d, want %d", prefix, tc.text, column, tc.column)
			}
		}
	}
	checkRefused(t, ConvertStrings+ConvertStrings+"i = 1", "only once")
	checkRefused(t, ConvertStrings, "the end of the selector")
}

func TestEquality(t *testing.T) {
	for text, want := range map[string]string{
		"k = 'x'": "k=x", "'x' = k": "k=x", "k = ''": "k=", "k = '7'": "k=7", "i > 1 AND (yes AND (k = 'it''s'))": "k=it's",
		"k = 'x' OR yes": "", "NOT k = 'x'": "", "k <> 'x'": "", "k = 7": "", "k = s": "", "k + 'a' = 'x'": "", "k = 'x' = no": "",
		ConvertStrings + "k = 'x'":             "k=x",
		ConvertStrings + "n = '7' AND k = 'x'": "k=x",
		ConvertStrings + "k = '7'":             "", // also matches the number 7
		ConvertStrings + "k = 'False'":         "",
		ConvertStrings + "'x' = k":             "", // also matches a boolean false
	} {
		var got string
		if field, value, ok := mustCompile(t, text).Equality(); ok {
			got = field + "=" + value
		}
		if got != want {
			t.Errorf("%s: equality = %q, want %q", text, got, want)
		}
	}
	checkMatches(t, sample, map[string]bool{ConvertStrings + "no = 'x'": false, ConvertStrings + "'x' = no": true})
}

func TestConcurrentMatch(t *testing.T) {
	s := mustCompile(t, "REGEX(re, s) AND s LIKE '%_1%'")
	var wg sync.WaitGroup
	for worker := range 4 {
		m := fields{"re": String(fmt.Sprintf("^%d", worker)), "s": String(fmt.Sprintf("%d1", worker))}
		wg.Go(func() {
			for range 200 {
				if !s.Match(m) {
					t.Errorf("%v did not match", m)
					return
				}
			}
		})
	}
	wg.Wait()
}

var typical = map[string]string{
	"equal":   "s = 'pear'",
	"logic":   "(i * 2 + l > 20 OR gone = 1) AND d BETWEEN 1 AND 3 AND s IN ('fig', 'pear') AND NOT no AND i % 2 = 1",
	"like":    "s LIKE 'p%e_%r' AND s NOT LIKE '%x%'",
	"convert": ConvertStrings + "num > 5 AND price < 10.0 AND NOT (s > 1 OR s > 1.0 OR price > 1)",
	"inlist":  "INLIST(MAKELIST('fig', 1, 'pear'), s)",
	"regex":   "REGEX('^p[a-e]+r$', s) AND REGEX(re, s)",
}

func TestMatchDoesNotAllocate(t *testing.T) {
	for name, text := range typical {
		if name == "regex" && raceDetector {
			continue // the detector makes regexp's pool drop items at random
		}
		s := mustCompile(t, text)
		if allocations := testing.AllocsPerRun(100, func() { s.Match(sample) }); allocations != 0 || !s.Match(sample) {
			t.Errorf("%s: matched = %v with %v allocations, want true with none", text, s.Match(sample), allocations)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for name, text := range typical {
		s := mustCompile(b, text)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s.Match(sample)
			}
		})
	}
}

func FuzzSelector(f *testing.F) {
	for _, text := range typical {
		f.Add(text, "pear")
	}
	f.Add(`INLIST(SPLIT(REPLACE(s, re, '$1'), '[\s,]*', 2), s + 1.5e3f) -- x`, `(?i)(\p{Alpha})$`)
	f.Add("s = 'a''b' AND /* c */ s NOT LIKE '%!%_%' ESCAPE '!' AND -0x1FL < 010", "a'b")
	f.Fuzz(func(t *testing.T, text, value string) {
		s, err := Compile(text)
		if err != nil {
			e, ok := errors.AsType[*Error](err)
			if !ok || e.Column < 1 || e.Column > utf8.RuneCountInString(text)+1 {
				t.Fatalf("error %v points outside the text", err)
			}
			return
		}
		if s != nil && s.String() != text {
			t.Fatalf("String() = %q", s)
		}
		m := fields{"s": String(value), "re": String(value), "i": Int(7), "no": Bool(false), "blob": Opaque()}
		matched := s.Match(m)
		if matched != s.Match(m) {
			t.Fatal("the second verdict differs from the first")
		}
		if field, want, ok := s.Equality(); ok && matched && m[field] != String(want) {
			t.Fatalf("matched although %s is not %q", field, want)
		}
	})
}
