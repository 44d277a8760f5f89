// Package retain knows the properties by which a producer sets a topic's retained message, and a subscriber recognizes it.
package retain

import "github.com/weirmq/weirmq/segment"

// The properties, by ActiveMQ's names.
const (
	RequestProperty = "ActiveMQ.Retain"
	MarkProperty    = "ActiveMQ.Retained"
)

// IsRequested reports whether a message's producer wants it retained.
func IsRequested(m *segment.Message) bool {
	request, ok := m.Properties.Get(RequestProperty)
	return ok && request.String() == "true"
}

// Marked returns a message as later subscribers get it.
func Marked(m *segment.Message) *segment.Message {
	marked := *m
	marked.Properties = m.Properties.Without(RequestProperty).With(MarkProperty, segment.Value{Type: segment.Bool, Number: 1})
	return &marked
}

// IsMarked reports whether Marked made the message.
func IsMarked(m *segment.Message) bool {
	_, marked := m.Properties.Get(MarkProperty)
	return marked
}
