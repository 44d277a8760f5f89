package segment

import (
	"fmt"
	"strings"
)

// Kind tells queues from topics, and temporary destinations from lasting ones.
type Kind uint8

// The kinds of destination. Their numbers are part of the storage format.
const (
	Queue Kind = iota + 1
	Topic
	TempQueue
	TempTopic
)

var kindNames = [...]string{Queue: "queue", Topic: "topic", TempQueue: "temp-queue", TempTopic: "temp-topic"}

// String returns the kind as it is written before "://".
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return ""
	}
	return kindNames[k]
}

// IsQueue reports whether each message goes to one consumer only.
func (k Kind) IsQueue() bool { return k == Queue || k == TempQueue }

// IsTemporary reports whether the destination ends with the connection that made it.
func (k Kind) IsTemporary() bool { return k == TempQueue || k == TempTopic }

// Destination names a queue or topic, a wildcard pattern of them, or a list
// of those separated by commas. The zero value means none.
type Destination struct {
	Kind Kind
	Name string
}

// ParseDestination reads "queue://name", "topic://name" and their temporary
// forms. A bare name has the fallback kind.
func ParseDestination(text string, fallback Kind) Destination {
	if scheme, name, ok := strings.Cut(text, "://"); ok {
		for kind := Queue; kind <= TempTopic; kind++ {
			if scheme == kind.String() {
				return Destination{kind, name}
			}
		}
	}
	return Destination{fallback, text}
}

// IsZero reports whether d is no destination at all.
func (d Destination) IsZero() bool { return d.Kind == 0 }

// String returns the form that ParseDestination reads.
func (d Destination) String() string {
	if d.IsZero() {
		return ""
	}
	return d.Kind.String() + "://" + d.Name
}

// Parts splits a comma-separated list. A part has the kind of the whole unless it names its own.
func (d Destination) Parts() []Destination {
	var parts []Destination
	for part := range strings.SplitSeq(d.Name, ",") {
		if part = strings.TrimSpace(part); part != "" {
			parts = append(parts, ParseDestination(part, d.Kind))
		}
	}
	return parts
}

// MarshalText implements encoding.TextMarshaler.
func (d Destination) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Destination) UnmarshalText(text []byte) error {
	if *d = ParseDestination(string(text), 0); d.IsZero() && len(text) > 0 {
		return fmt.Errorf("destination %q must start with queue:// or topic://", text)
	}
	return nil
}
