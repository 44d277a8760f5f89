package dispatch

import (
	"cmp"
	"sync"

	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// Selects reports whether a selector matches a message that waits at a
// destination and has been delivered so many times before.
func Selects(s *selector.Selector, m *segment.Message, at segment.Destination, deliveries uint32) bool {
	if s == nil {
		return true
	}
	view := views.Get().(*messageView)
	*view = messageView{m, at, deliveries}
	matched := s.Match(view)
	view.Message = nil
	views.Put(view)
	return matched
}

// A view escapes into an interface, and matching must not allocate.
var views = sync.Pool{New: func() any { return new(messageView) }}

type messageView struct {
	*segment.Message
	at         segment.Destination
	deliveries uint32
}

func (v *messageView) Field(name string) selector.Value {
	return selectorValue(field(v.Message, v.at, v.deliveries, name))
}

// field returns a JMS header or a property.
func field(m *segment.Message, at segment.Destination, deliveries uint32, name string) segment.Value {
	switch name {
	case "JMSMessageID":
		return optional(m.JMSMessageID())
	case "JMSDestination":
		return optional(at.String())
	case "JMSReplyTo":
		return optional(m.ReplyTo.String())
	case "JMSType":
		return optional(m.Type)
	case "JMSCorrelationID":
		return optional(m.CorrelationID)
	case "JMSPriority":
		return segment.Value{Type: segment.Int, Number: int64(m.Priority)}
	case "JMSTimestamp":
		return segment.Value{Type: segment.Long, Number: m.Timestamp}
	case "JMSExpiration":
		return segment.Value{Type: segment.Long, Number: m.Expiration}
	case "JMSRedelivered":
		return segment.Value{Type: segment.Bool, Number: int64(deliveries)}
	case "JMSDeliveryMode":
		if m.Persistent {
			return optional("PERSISTENT")
		}
		return optional("NON_PERSISTENT")
	case "JMSXDeliveryCount":
		return segment.Value{Type: segment.Int, Number: int64(deliveries) + 1}
	case "JMSXGroupID":
		return optional(m.GroupID)
	case "JMSXGroupSeq":
		return segment.Value{Type: segment.Int, Number: int64(m.GroupSequence)}
	case segment.ArrivalStamp:
		stamps, _ := m.Properties.Stamps()
		return segment.Value{Type: segment.Long, Number: cmp.Or(stamps.Arrived, m.Timestamp)}
	case segment.TransactionStamp:
		return optional(m.TransactionID())
	case "JMS_WeirMQ_OriginalDestination":
		if m.Original.IsZero() && !at.IsZero() && at != m.Destination {
			return optional(m.Destination.String())
		}
		return optional(m.Original.String())
	case "JMSXUserID":
		return optional(m.UserID)
	}
	value, _ := m.Properties.Get(name)
	return value
}

// TextField returns a JMS header or a property if it is a text, as [selector.Selector.Equality] means it.
func TextField(m *segment.Message, at segment.Destination, name string) (string, bool) {
	value := field(m, at, 0, name)
	return value.Text, value.Type == segment.String
}

func optional(text string) segment.Value {
	if text == "" {
		return segment.Value{}
	}
	return segment.StringValue(text)
}

func selectorValue(v segment.Value) selector.Value {
	switch v.Type {
	case segment.Null:
		return selector.Value{}
	case segment.Bool:
		return selector.Bool(v.Number != 0)
	case segment.Byte:
		return selector.Byte(int8(v.Number))
	case segment.Short:
		return selector.Short(int16(v.Number))
	case segment.Int:
		return selector.Int(int32(v.Number))
	case segment.Long:
		return selector.Long(v.Number)
	case segment.Float:
		return selector.Float(float32(v.Float()))
	case segment.Double:
		return selector.Double(v.Float())
	case segment.String:
		return selector.String(v.Text)
	}
	return selector.Opaque()
}
