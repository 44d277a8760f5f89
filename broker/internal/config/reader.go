package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A reader walks a document with tables of rules, filling a Config and a
// Report. Whatever no rule names is refused, so nothing is dropped in silence.
type reader struct {
	Options
	config       *Config
	findings     []Finding
	folder       string   // of the file
	files        []string // that it leads to
	placeholders placeholders

	byID       map[string]*node
	referenced map[*node]bool
	waived     map[string]bool // the names in Waive that were needed
	visits     int
	// behindFuncs is what Config's functions close over, for the digest.
	behindFuncs []any
}

// uses notes that the settings depend on a file, and returns its path.
func (r *reader) uses(path string) string {
	r.files = append(r.files, path)
	return path
}

// A rule reads one element or attribute.
type rule func(*node)

// rules are keyed by one name, or by several with spaces between.
type rules map[string]rule

func (t rules) with(more rules) rules {
	maps.Copy(t, more)
	return t
}

func (r *reader) report(n *node, verdict Verdict, format string, args ...any) {
	r.findings = append(r.findings, Finding{n.line, verdict, n.name, fmt.Sprintf(format, args...)})
}

func (r *reader) warn(n *node, format string, args ...any) { r.report(n, Warning, format, args...) }

func (r *reader) ignore(n *node, format string, args ...any) {
	n.judged = true
	r.report(n, Ignored, format, args...)
}

func (r *reader) refuse(n *node, format string, args ...any) {
	verdict := Refused
	for _, name := range r.Waive {
		if n.is(name) || strings.EqualFold(name, n.name) || strings.EqualFold(name, n.shortName()) || n.class && strings.EqualFold(name, "bean") {
			verdict, r.waived[name] = Ignored, true
		}
	}
	if verdict == Ignored {
		format = "waived; " + format
	}
	n.judged = true
	r.report(n, verdict, format, args...)
}

// ignored is the rule for what is safe to leave out, with all that it contains.
func (r *reader) ignored(reason string) rule { return func(n *node) { r.ignore(n, "%s", reason) } }

// differs is the rule for what is left out although that changes how the broker behaves.
func (r *reader) differs(reason string) rule {
	return func(n *node) {
		n.judged = true
		r.report(n, Differs, "%s", reason)
	}
}

// refused is the rule for what we lack and must not leave out.
func (r *reader) refused(reason string) rule { return func(n *node) { r.refuse(n, "%s", reason) } }

// only is the rule for a setting of which one value describes what the broker does anyway.
func (r *reader) only(value string, otherwise rule) rule {
	return r.value(func(n *node, text string) {
		if !strings.EqualFold(text, value) {
			otherwise(n)
		}
	})
}

// apply runs the rule that names a node.
func (r *reader) apply(n *node, table rules) {
	if r.visits++; r.visits > 2*maxNodes {
		return // Load reports it
	}
	for names, read := range table {
		if n.is(names) {
			read(n)
			return
		}
	}
	where := "<" + n.parent.name + ">"
	switch suggestion := closest(n.name, table); {
	case n.class:
		r.refuse(n, "a Java class cannot run here")
	case suggestion != "":
		r.refuse(n, "unknown in %s; did you mean %s?", where, suggestion)
	default:
		r.refuse(n, "unknown in %s", where)
	}
}

func closest(name string, table rules) (best string) {
	if len(name) > 100 {
		return ""
	}
	within := max(2, len(name)/4)
	for _, candidate := range slices.Sorted(strings.FieldsSeq(strings.Join(slices.Collect(maps.Keys(table)), " "))) {
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance <= within {
			best, within = candidate, distance-1
		}
	}
	return best
}

// repeatable names what may stand several times in an element, without a wrapper.
const repeatable = "policyEntry authorizationEntry authenticationUser redeliveryPolicy"

// read applies rules to an element's settings.
func (r *reader) read(n *node, table rules) {
	if n.text != "" {
		r.warn(n, "the text in this element means nothing")
	}
	lines := map[string]int{}
	for _, c := range n.children {
		name := strings.ToLower(c.name)
		if first, twice := lines[name]; twice && !c.is(repeatable) {
			r.refuse(c, "already given on line %d", first)
			continue
		}
		lines[name] = c.line
		r.apply(c, table)
	}
}

// honour reports an element that has been read, with the values that were used, unless it has another verdict.
func (r *reader) honour(n *node) {
	var settings []string
	for _, c := range n.children {
		if c.accepted && !c.judged {
			settings = append(settings, c.name+"="+c.shown())
		}
	}
	if !n.judged {
		r.report(n, Honoured, "%s", strings.Join(settings, " "))
	}
}

// element is the rule for an element that needs no more than reading, and perhaps something done before.
func (r *reader) element(table rules, first ...func()) rule {
	return func(n *node) {
		for _, do := range first {
			do()
		}
		r.read(n, table)
		r.honour(n)
	}
}

// many is the rule for a wrapper around a list of elements.
func (r *reader) many(table rules) rule {
	return func(n *node) {
		for _, member := range r.members(n) {
			r.apply(member, table)
		}
	}
}

// one is the rule for a wrapper around a choice of one element.
func (r *reader) one(table rules) rule {
	return func(n *node) {
		for i, member := range r.members(n) {
			if i == 0 {
				r.apply(member, table)
			} else {
				r.refuse(member, "<%s> takes only one element", n.name)
			}
		}
	}
}

// members returns what a wrapper contains or, as "#id", refers to.
func (r *reader) members(wrapper *node) []*node {
	var members []*node
	candidates := wrapper.children
	if wrapper.text != "" {
		candidates = append([]*node{wrapper}, candidates...)
	}
	for _, n := range candidates {
		if n != wrapper && !n.is("ref") {
			members = append(members, n)
			continue
		}
		target := r.byID[strings.TrimPrefix(strings.TrimSpace(n.text), "#")]
		if target == nil {
			r.refuse(n, "needs an element inside it, or the #id of one that stands directly in <beans>")
			continue
		}
		r.referenced[target] = true
		if target.is("list") {
			members = append(members, target.children...)
		} else {
			members = append(members, target)
		}
	}
	return members
}

// require refuses an element that lacks a setting, and reports whether all of them could be used.
func (r *reader) require(n *node, names ...string) bool {
	for _, name := range names {
		if c := n.child(name); c == nil {
			r.refuse(n, "needs %s", name)
		} else if c.judged {
			n.judged = true // the setting's own verdict says why
		}
	}
	return !n.judged
}
