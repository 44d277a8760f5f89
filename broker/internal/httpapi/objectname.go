package httpapi

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// objectName is the name of an MBean, or a pattern of such names.
type objectName struct {
	domain   string
	keys     map[string]string
	moreKeys bool // it ends in ",*"
}

// maxObjectName leaves room for the longest destination name with every character escaped.
const maxObjectName = 8 << 10

// jmxSpelling is how a destination's name appears in its MBean's.
var jmxSpelling = strings.NewReplacer(":", "_", ",", "_", "'", "_", `"`, "_", "?", "&qe;", "=", "&amp;", "*", "&ast;")

func parseObjectName(text string) (objectName, error) {
	domain, list, found := strings.Cut(text, ":")
	name := objectName{domain: domain, keys: map[string]string{}}
	for pair := range strings.SplitSeq(list, ",") {
		key, value, isPair := strings.Cut(pair, "=")
		switch {
		case pair == "*":
			name.moreKeys = true
		case !found || !isPair || len(text) > maxObjectName:
			return name, invalid("%.200q is not the name of an MBean", text)
		default:
			name.keys[strings.TrimSpace(key)] = strings.Trim(value, `"`)
		}
	}
	return name, nil
}

// String returns the canonical form.
func (n objectName) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(n.keys)) {
		pairs = append(pairs, key+"="+n.keys[key])
	}
	return n.domain + ":" + strings.Join(pairs, ",")
}

func (n objectName) with(pairs ...string) objectName {
	n.keys = maps.Clone(n.keys)
	for pair := range slices.Chunk(pairs, 2) {
		n.keys[pair[0]] = pair[1]
	}
	return n
}

func hasWildcard(text string) bool { return strings.ContainsAny(text, "*?") }

func (n objectName) isPattern() bool { return n.moreKeys || hasWildcard(n.String()) }

// matcher returns the function that tells which names the pattern matches.
func (n objectName) matcher() func(objectName) bool {
	compile := func(glob string) *regexp.Regexp {
		quoted := regexp.QuoteMeta(string([]rune(glob)))
		return regexp.MustCompile("(?s)^" + strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".").Replace(quoted) + "$")
	}
	domain, values := compile(n.domain), map[string]*regexp.Regexp{}
	for key, value := range n.keys {
		values[key] = compile(value)
	}
	return func(other objectName) bool {
		for key, value := range values {
			if given, has := other.keys[key]; !has || !value.MatchString(given) {
				return false
			}
		}
		return domain.MatchString(other.domain) && (n.moreKeys || len(other.keys) == len(values))
	}
}
