package selector

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestLikeAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(alphabet ...string) string {
		var text strings.Builder
		for range random.IntN(8) {
			text.WriteString(alphabet[random.IntN(len(alphabet))])
		}
		return text.String()
	}
	toRegexp := strings.NewReplacer("%", ".*", "_", ".")
	for range 500 {
		pattern := draw("a", "é", "%", "%", "_")
		s, re := mustCompile(t, "v LIKE '"+pattern+"'"), regexp.MustCompile("(?s)^"+toRegexp.Replace(pattern)+"$")
		for range 20 {
			text := draw("a", "a", "é", "😀", "\n")
			if got := s.Match(fields{"v": String(text)}); got != re.MatchString(text) {
				t.Fatalf("%q LIKE %q = %v", text, pattern, got)
			}
		}
	}
}

// A matcher that backtracks would not finish these.
func TestLikeOnLongText(t *testing.T) {
	checkMatches(t, fields{"v": String(strings.Repeat("a", 100_000) + "b")}, map[string]bool{
		"v LIKE '" + strings.Repeat("%a", 1000) + "%c%'": false,
		"v LIKE '" + strings.Repeat("%a_", 1000) + "%b'": true,
		"v LIKE '%" + strings.Repeat("a_", 127) + "b%'":  true,
		"v LIKE '%" + strings.Repeat("a_", 127) + "c%'":  false,
	})
}
