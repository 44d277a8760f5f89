package config

import (
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/segment"
)

// shown returns a value for the report: as written, since a placeholder may stand for a secret.
func (n *node) shown() string {
	if strings.Contains(strings.ToLower(n.name), "password") || n.is("uri") {
		return "(hidden)"
	}
	return strconv.Quote(n.text)
}

// verbatim is the rule for text with placeholders.
func (r *reader) verbatim(use func(*node, string)) rule {
	return func(n *node) {
		if len(n.children) > 0 {
			r.refuse(n, "needs a plain value")
		} else if text, err := r.placeholders.expand(n.text); err != nil {
			r.refuse(n, "%v", err)
		} else {
			n.accepted = true
			use(n, text)
		}
	}
}

// value is the rule for text in which the space at either end means nothing.
func (r *reader) value(use func(*node, string)) rule {
	return r.verbatim(func(n *node, text string) { use(n, strings.TrimSpace(text)) })
}

func (r *reader) text(into *string) rule {
	return r.value(func(_ *node, text string) { *into = text })
}

func (r *reader) password(into *string) rule {
	return r.verbatim(func(_ *node, text string) { *into = text })
}

func (r *reader) groups(into *[]string) rule {
	return r.value(func(_ *node, text string) { *into = auth.SplitNames(text, ",") })
}

// parsed is the rule for a value of some type.
func parsed[T any](r *reader, into *T, expected string, parse func(string) (T, bool)) rule {
	return r.value(func(n *node, text string) {
		if value, ok := parse(text); ok {
			*into = value
		} else if strings.ContainsAny(text, typographicQuotes) {
			r.refuse(n, "%s contains a typographic quote, perhaps pasted from a web page", n.shown())
		} else {
			r.refuse(n, "%s is not %s", n.shown(), expected)
		}
	})
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

func (r *reader) flag(into *bool) rule {
	return parsed(r, into, "true or false", func(text string) (bool, bool) {
		value, ok := booleans[strings.ToLower(text)]
		return value, ok
	})
}

// inverse is the rule for a flag whose field says the opposite.
func (r *reader) inverse(into *bool) rule {
	return func(n *node) {
		given := !*into
		r.flag(&given)(n)
		*into = !given
	}
}

func (r *reader) integer(into *int, least, most int) rule {
	expected := "a whole number from " + strconv.Itoa(least) + " to " + strconv.Itoa(most)
	return parsed(r, into, expected, func(text string) (int, bool) {
		value, err := strconv.Atoi(text)
		return value, err == nil && least <= value && value <= most
	})
}

func (r *reader) count(into *int) rule { return r.integer(into, 0, math.MaxInt32) }

func (r *reader) factor(into *float64) rule {
	return parsed(r, into, "a positive number such as 1.5", func(text string) (float64, bool) {
		value, err := strconv.ParseFloat(text, 64)
		return value, err == nil && value > 0 && value <= math.MaxInt32
	})
}

const century = 100 * 365 * 24 * time.Hour // for ever, yet safe to add to a time

// millis is the rule for a duration. ActiveMQ's -1 for none becomes 0.
func (r *reader) millis(into *time.Duration) rule {
	return parsed(r, into, "a whole number of milliseconds", parseMillis)
}

func parseMillis(text string) (time.Duration, bool) {
	value, err := strconv.ParseInt(text, 10, 64)
	return time.Duration(min(max(value, 0), century.Milliseconds())) * time.Millisecond, err == nil
}

var (
	sizeText   = regexp.MustCompile(`^(\d+)[\s\p{Zs}]*([kmg]?)b?$`)
	unitShifts = map[string]int{"k": 10, "m": 20, "g": 30}
)

func (r *reader) size(into *int64) rule {
	return parsed(r, into, "a size: write a whole number and b, kb, mb or gb", func(text string) (int64, bool) {
		match := sizeText.FindStringSubmatch(strings.ToLower(text))
		if match == nil {
			return 0, false
		}
		value, err := strconv.ParseInt(match[1], 10, 64)
		shift := unitShifts[match[2]]
		return value << shift, err == nil && value <= math.MaxInt64>>shift
	})
}

// resolve turns a Spring resource into a path. The file's folder stands for the class path and the working directory.
func (r *reader) resolve(resource string) (path string, local bool) {
	path = resource
	for _, scheme := range []string{"file://", "file:", "classpath*:", "classpath:"} {
		if rest, ok := strings.CutPrefix(resource, scheme); ok {
			if path = rest; scheme[0] == 'c' {
				path = strings.TrimLeft(rest, "/")
			}
			break
		}
	}
	local = path != "" && !strings.Contains(path, "://")
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.folder, path)
	}
	return filepath.Clean(path), local
}

func (r *reader) path(into *string) rule {
	return r.value(func(n *node, text string) {
		if path, local := r.resolve(text); local {
			*into = path
		} else {
			r.refuse(n, "must name a local file")
		}
	})
}

// names is the rule for a destination's name or pattern, or a list of them with commas between.
func (r *reader) names(kind segment.Kind, into *[]segment.Destination) rule {
	return r.value(func(n *node, text string) {
		text, _, hasOptions := strings.Cut(text, "?")
		parts := segment.Destination{Kind: kind, Name: text}.Parts()
		switch {
		case len(parts) == 0:
			r.refuse(n, "names no destination")
			return
		case strings.ContainsAny(text, typographicQuotes):
			r.warn(n, "%s contains a typographic quote, perhaps pasted from a web page, which counts as part of the name", n.shown())
		case hasOptions:
			r.warn(n, "the options after ? have no effect in this file")
		}
		for _, part := range parts {
			*into = append(*into, segment.Destination{Kind: part.Kind, Name: r.pattern(n, part.Name)})
		}
	})
}

// pattern drops what follows ">", and warns of wildcards that do not do what they seem to.
func (r *reader) pattern(n *node, name string) string {
	words := strings.Split(name, ".")
	for i, word := range words {
		if word == ">" {
			if strings.Join(words[i+1:], "") != "" {
				r.warn(n, "what follows > in %s has no effect", n.shown())
			}
			return strings.Join(words[:i+1], ".")
		}
		if len(word) > 1 && strings.ContainsAny(word, "*>") {
			r.warn(n, "* and > are wildcards only as whole words between dots, so in %s one is an ordinary character", n.shown())
		}
	}
	return name
}

// destinations are the rules for <queue> and <topic>.
func (r *reader) destinations(use func(*node, segment.Destination)) rules {
	kind := func(kind segment.Kind) rule {
		return func(n *node) {
			var named []segment.Destination
			r.read(n, rules{
				"physicalName":          r.names(kind, &named),
				"name DLQ":              r.ignored("physicalName names a destination"),
				"compositeDestinations": r.refused("list the names in physicalName, with commas between"),
			})
			if r.require(n, "physicalName") {
				for _, d := range named {
					use(n, d)
				}
				r.honour(n)
			}
		}
	}
	return rules{"queue ActiveMQQueue": kind(segment.Queue), "topic ActiveMQTopic": kind(segment.Topic)}
}

// entry reads an element that says which destinations it is for, and returns those.
// A default entry is for the zero destination.
func (r *reader) entry(n *node, isDefault bool, table rules) []segment.Destination {
	const keys = "queue topic tempQueue tempTopic destination"
	if isDefault {
		r.read(n, table.with(rules{keys: r.ignored("this entry is not tied to a destination")}))
		return []segment.Destination{{}}
	}
	var patterns []segment.Destination
	temporary := func(kind segment.Kind) rule {
		return func(n *node) {
			var set bool
			if r.flag(&set)(n); set {
				patterns = append(patterns, segment.Destination{Kind: kind, Name: ">"})
			}
		}
	}
	r.read(n, table.with(rules{
		"queue": r.names(segment.Queue, &patterns), "tempQueue": temporary(segment.TempQueue),
		"topic": r.names(segment.Topic, &patterns), "tempTopic": temporary(segment.TempTopic),
		"destination": r.one(r.destinations(func(_ *node, d segment.Destination) { patterns = append(patterns, d) })),
	}))
	given := 0
	for _, c := range n.children {
		if c.is(keys) {
			given, n.judged = given+1, n.judged || c.judged
		}
	}
	if given > 1 || len(patterns) == 0 && !n.judged {
		r.refuse(n, "needs exactly one of queue, topic, tempQueue and tempTopic")
	}
	if n.judged {
		return nil
	}
	return patterns
}
