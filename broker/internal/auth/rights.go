package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// Right is something that a user may do with a destination.
type Right uint8

// The rights. None implies another.
const (
	Read  Right = iota // consume and browse
	Write              // send
	Admin              // create and remove
)

// String returns the right's name in an authorizationEntry.
func (r Right) String() string { return [...]string{"read", "write", "admin"}[r] }

// everybody is the group that contains all users.
const everybody = "*"

// Rights says which groups may do what. The zero value allows only the use of
// temporary destinations, and nil everything. Once filled, it is safe for concurrent use.
type Rights struct {
	patterns         [Admin + 1]map[string][]segment.Destination // by group
	guardedTemporary bool
}

// Grant gives groups a right on whatever a name or pattern matches.
func (r *Rights) Grant(right Right, pattern segment.Destination, groups ...string) {
	if r.patterns[right] == nil {
		r.patterns[right] = map[string][]segment.Destination{}
	}
	for _, group := range groups {
		r.patterns[right][group] = append(r.patterns[right][group], pattern)
	}
}

// GuardTemporary makes temporary destinations need a grant, as all others do.
func (r *Rights) GuardTemporary() { r.guardedTemporary = true }

// Allows reports whether a user has a right on d. For a list, that means on
// every part, and for a pattern, that one grant covers all that it can match.
func (r *Rights) Allows(id Identity, right Right, d segment.Destination) bool {
	if r == nil {
		return true
	}
	allowed := false
	// This splits as Destination.Parts does, without its allocation.
	for name := range strings.SplitSeq(d.Name, ",") {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		if allowed = r.allowsOne(id, right, segment.ParseDestination(name, d.Kind)); !allowed {
			break
		}
	}
	return allowed
}

// AllowsSomewhere reports whether a user has a right on any destination but the advisory topics, which every client needs.
func (r *Rights) AllowsSomewhere(id Identity, right Right) bool {
	ordinary := func(pattern segment.Destination) bool { return !strings.HasPrefix(pattern.Name, "ActiveMQ.Advisory.") }
	granted := func(group string) bool { return slices.ContainsFunc(r.patterns[right][group], ordinary) }
	return r == nil || granted(everybody) || slices.ContainsFunc(id.Groups, granted)
}

// AllowsPartOf reports whether a user has a right on a pattern once each * in it stands for a word of one grant.
// As in ActiveMQ, a > must still be covered whole.
func (r *Rights) AllowsPartOf(id Identity, right Right, pattern segment.Destination) bool {
	if r == nil {
		return true
	}
	for _, group := range slices.Concat(id.Groups, []string{everybody}) {
		for _, granted := range r.patterns[right][group] {
			words, given := strings.Split(pattern.Name, "."), strings.Split(granted.Name, ".")
			for i := range min(len(words), len(given)) {
				if words[i] == "*" && !dispatch.IsPattern(given[i]) {
					words[i] = given[i]
				}
			}
			if dispatch.Matches(granted, segment.Destination{Kind: pattern.Kind, Name: strings.Join(words, ".")}) {
				return true
			}
		}
	}
	return false
}

func (r *Rights) allowsOne(id Identity, right Right, d segment.Destination) bool {
	if d.Kind.IsTemporary() && !r.guardedTemporary {
		return true
	}
	for _, group := range id.Groups {
		if r.granted(group, right, d) {
			return true
		}
	}
	return r.granted(everybody, right, d)
}

func (r *Rights) granted(group string, right Right, d segment.Destination) bool {
	for _, pattern := range r.patterns[right][group] {
		if dispatch.Matches(pattern, d) {
			return true
		}
	}
	return false
}

// String describes the grants in a fixed order.
func (r *Rights) String() string {
	if r == nil {
		return "everything"
	}
	return fmt.Sprint(r.patterns, r.guardedTemporary)
}
