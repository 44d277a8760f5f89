// Package convert turns a body from the encoding of its sender's protocol into
// that of a consumer's. What it returns may share memory with the message, and must not be changed.
package convert

import (
	"fmt"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/segment"
)

// ErrorProperty says why a consumer gets a body as it is stored.
const ErrorProperty = "transformation-error"

// Plain returns a body as text in UTF-8, or as bytes. A map, stream, object or blob shows as empty text.
func Plain(m *segment.Message) (body []byte, text bool, err error) {
	if m, err = toJMS(m); err != nil {
		return nil, false, err
	}
	return jmsbody.Plain(m)
}

// ToJMS returns the message in an encoding that JMS has a type for, which is mostly
// the message itself. A body that cannot be read comes as bytes, with an ErrorProperty.
func ToJMS(m *segment.Message) *segment.Message {
	converted, err := toJMS(m)
	if err != nil {
		return unreadable(m, err)
	}
	return converted
}

func toJMS(m *segment.Message) (*segment.Message, error) {
	switch {
	case m.Encoding <= segment.JMSBlob:
		return m, nil
	case m.Encoding == segment.AMQP:
		return fromAMQP(m)
	}
	return nil, fmt.Errorf("the body has encoding %d, which only a newer release can read", m.Encoding)
}

// unreadable is for a message that is already on its way out of its queue, so the consumer gets what there is.
func unreadable(m *segment.Message, err error) *segment.Message {
	raw := *m
	raw.Encoding, raw.Compressed = segment.Bytes, false
	raw.Properties = m.Properties.With(ErrorProperty, segment.StringValue(err.Error()))
	return &raw
}
