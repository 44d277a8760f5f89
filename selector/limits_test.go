package selector

import (
	"strings"
	"testing"
)

func TestLongChainsAreNotDeep(t *testing.T) {
	const terms = 10_000
	checkMatches(t, sample, map[string]bool{
		strings.Repeat("(i = 1) OR ", terms) + "i = 7":          true,
		strings.Repeat("NOT no AND ", terms) + "i = 7":          true,
		strings.Repeat("1 + ", terms) + "i = 10007":             true,
		strings.Repeat("1 * ", terms) + "i = 7":                 true,
		strings.Repeat("s + ", terms) + "'!' LIKE 'pear%pear!'": true,
		"s IN (" + strings.Repeat("'a', ", terms) + "'pear')":   true,
	})
}

func TestCompileLimits(t *testing.T) {
	nest := func(open, inner, closing string, depth int) string {
		return strings.Repeat(open, depth) + inner + strings.Repeat(closing, depth)
	}
	checkMatches(t, sample, map[string]bool{
		nest("(", "yes", ")", maxDepth):                       true,
		"yes" + strings.Repeat(" ", maxLength-3):              true,
		"s LIKE '%" + strings.Repeat("_", maxLikeRun) + "%'":  false,
		"REGEX('" + strings.Repeat("a?", 512) + "', s) = yes": true,
	})
	for text, limit := range map[string]string{
		"yes" + strings.Repeat(" ", maxLength-2):                      "selector length limit",
		nest("(", "yes", ")", maxDepth+1):                             "selector depth limit",
		nest("(", "", "", 100_000):                                    "selector depth limit",
		nest("NOT ", "yes", "", 10_000):                               "selector depth limit",
		nest("+", "i = 1", "", 10_000):                                "selector depth limit",
		nest("- ", "i = 1", "", 10_000):                               "selector depth limit",
		nest("MAKELIST(", "1", ")", 10_000):                           "selector depth limit",
		nest("", "yes", " = yes", 10_000):                             "selector depth limit",
		"s LIKE '%" + strings.Repeat("_", maxLikeRun+1) + "%'":        "LIKE run limit",
		"REGEX('" + strings.Repeat("a", maxPatternBytes+1) + "', s)":  "regular-expression length limit",
		"REGEX('(abcdefgh){1000}', s)":                                "regular-expression cost limit",
		"REGEX('(?i)" + strings.Repeat(`[B-\x{1e942}]`, 20) + "', s)": "regular-expression cost limit",
		"REGEX('(a{1000}){1000}', s)":                                 "regular-expression repeat limit",
		strings.Repeat("REGEX('a{1000}', s) OR ", 100) + "no":         "regular-expression cost limit",
	} {
		checkRefused(t, text, limit)
	}
}

// Each selector that does not match here would, but for a limit.
func TestMatchLimits(t *testing.T) {
	m := fields{
		"short": String("aaaa"), "kilo": String(strings.Repeat("a", 2000)), "big": String(strings.Repeat("a", 600_000)),
		"costly": String("(abcdefgh){1000}|a"),
	}
	checkMatches(t, m, map[string]bool{
		"REGEX(kilo, kilo)":                             false,
		"REGEX(costly, short)":                          false,
		"REGEX('a{100}', kilo)":                         true,
		"REGEX('a{100}', big)":                          false,
		"big + short IS NOT NULL":                       true,
		"big + big IS NOT NULL":                         false,
		"REPLACE(short, 'a', kilo) IS NOT NULL":         true,
		"REPLACE(kilo, 'a', kilo) IS NOT NULL":          false,
		"SPLIT(kilo, 'a') IS NOT NULL":                  true,
		"SPLIT(big, 'a') IS NOT NULL":                   false,
		"SPLIT(big, 'a+') IS NOT NULL":                  true,
		strings.Repeat("big = big AND ", 100) + "1 = 1": false,
	})
}
