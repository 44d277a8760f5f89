package packet

import (
	"strings"
	"unicode/utf8"
)

// MaxText is how many bytes a text or a binary field can have.
const MaxText = 1<<16 - 1

// IsText reports whether a packet can carry a string as text.
func IsText(s string) bool {
	return len(s) <= MaxText && utf8.ValidString(s) && strings.IndexByte(s, 0) < 0
}

// IsTopic reports whether a message can be published under a name.
func IsTopic(name string) bool { return name != "" && IsText(name) && !strings.ContainsAny(name, "+#") }

const sharedPrefix = "$share/"

// SplitShared takes $share/GROUP/FILTER apart. Any other filter has no group.
func SplitShared(filter string) (group, rest string) {
	if shared, ok := strings.CutPrefix(filter, sharedPrefix); ok {
		group, rest, _ = strings.Cut(shared, "/")
		return group, rest
	}
	return "", filter
}

// IsFilter reports whether a filter is well formed: its wildcards are whole levels, and # is the last.
func IsFilter(filter string) bool {
	group, rest := SplitShared(filter)
	if rest == "" || rest != filter && !IsTopic(group) {
		return false
	}
	for more := true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if level == "#" && more || len(level) > 1 && strings.ContainsAny(level, "+#") {
			return false
		}
	}
	return true
}
