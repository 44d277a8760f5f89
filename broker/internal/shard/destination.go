package shard

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

// Limits on destinations.
const (
	MaxDestinations = 100_000
	MaxNameLength   = 1024 // bytes in one name
	MaxListLength   = 1024 // names in a comma-separated list
	MaxListPatterns = 64   // of those, with a wildcard: each may cost a walk over all destinations
)

// destination is a queue or topic that exists.
type destination struct {
	name segment.Destination
	// holder keeps a queue's messages. For a topic it keeps the retained one.
	holder      *holder
	subscribers dispatch.Audience[*holder]
	recent      dispatch.History
	remembered  uint64           // the ticket that the newest of those waits for
	retaining   *segment.Message // its next retained message, until that is confirmed
	direct      bool             // no route applies to it
	owner       *connection      // of a temporary one; nil while that is expected back
	producers   int
	lastUsed    time.Time
	counters    Counters
}

func (d *destination) consumerCount() int {
	count := len(d.holder.consumers.Members())
	for _, h := range d.subscribers.Members() {
		count += len(h.consumers.Members())
	}
	return count
}

// split returns the parts of a destination as a client gave it, if they are well formed.
func split(list segment.Destination) ([]segment.Destination, *link.Error) {
	if strings.Count(list.Name, ",") >= MaxListLength {
		return nil, link.Errorf(link.OverLimit, "over the limit of %d destinations in a list", MaxListLength)
	}
	parts := list.Parts()
	if len(parts) == 0 || list.Kind.String() == "" {
		return nil, link.Errorf(link.BadDestination, "the destination has no name")
	}
	patterns := 0
	for _, part := range parts {
		if dispatch.IsPattern(part.Name) {
			patterns++
		}
		switch {
		case patterns > MaxListPatterns:
			return nil, link.Errorf(link.OverLimit, "over the limit of %d wildcard destinations in a list", MaxListPatterns)
		case part.Name == "":
			return nil, link.Errorf(link.BadDestination, "a destination in the list has no name")
		case len(part.Name) > MaxNameLength:
			return nil, link.Errorf(link.OverLimit, "over the limit of %d bytes in a destination name", MaxNameLength)
		case !utf8.ValidString(part.Name) || strings.ContainsFunc(part.Name, unicode.IsControl):
			return nil, link.Errorf(link.BadDestination, "destination name %q has a control character or is not UTF-8", part.Name)
		case part.Kind.IsTemporary() && dispatch.IsPattern(part.Name):
			return nil, link.Errorf(link.BadDestination, "temporary destination %s cannot have a wildcard", part)
		}
	}
	return parts, nil
}

func isAdvisory(d segment.Destination) bool {
	return d.Kind == segment.Topic && strings.HasPrefix(d.Name, link.AdvisoryPrefix)
}

// hasOwnConsumers reports whether any consumer names the destination, rather than reaching it by a wildcard.
func (d *destination) hasOwnConsumers() bool {
	names := func(a *attachment) bool { return slices.Contains(a.consumer.parts, d.name) }
	return slices.ContainsFunc(d.holder.consumers.Members(), names) ||
		slices.ContainsFunc(d.subscribers.Members(), func(h *holder) bool { return slices.ContainsFunc(h.consumers.Members(), names) })
}

func (d *destination) isIdle() bool {
	return d.holder.depth() == 0 && !d.holder.isPaused() && d.holder.arrivingBytes == 0 && d.producers == 0 && !d.name.Kind.IsTemporary() &&
		!d.hasOwnConsumers() && !slices.ContainsFunc(d.subscribers.Members(), func(h *holder) bool { return !h.wide })
}

func (d *destination) retainsDurably(m *segment.Message) bool {
	return d.holder.isTopic() && d.holder.keepsDurably(m) && retain.IsRequested(m)
}
