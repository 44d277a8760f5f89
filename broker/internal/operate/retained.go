package operate

import (
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// The requests for retained messages, with their answers.
const (
	Retaining      Op = "retaining"        // []segment.Destination, the topics that keep one themselves
	Retained       Op = "retained"         // Step, through such a topic
	RetainedByMQTT Op = "retained-by-mqtt" // Step, through those that MQTT clients have published
)

// Concerns reports whether a destination, or a part of a list, is among those that were asked about.
func (r *Request) Concerns(d segment.Destination) bool {
	if r.Destination.IsZero() || r.Destination == d {
		return true
	}
	for _, part := range d.Parts() {
		if dispatch.Matches(r.Destination, part) || dispatch.Matches(part, r.Destination) {
			return true
		}
	}
	return false
}
