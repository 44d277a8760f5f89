package dispatch

import (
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
	switch name {
	case "JMSMessageID":
		return selector.String(v.ID.String())
	case "JMSDestination":
		return optional(v.at.String())
	case "JMSReplyTo":
		return optional(v.ReplyTo.String())
	case "JMSType":
		return optional(v.Type)
	case "JMSCorrelationID":
		return optional(v.CorrelationID)
	case "JMSPriority":
		return selector.Int(int32(v.Priority))
	case "JMSTimestamp", "JMSActiveMQBrokerInTime":
		return selector.Long(v.Timestamp)
	case "JMSExpiration":
		return selector.Long(v.Expiration)
	case "JMSRedelivered":
		return selector.Bool(v.deliveries > 0)
	case "JMSDeliveryMode":
		if v.Persistent {
			return selector.String("PERSISTENT")
		}
		return selector.String("NON_PERSISTENT")
	case "JMSXDeliveryCount":
		return selector.Int(int32(v.deliveries) + 1)
	case "JMSXGroupID":
		return optional(v.GroupID)
	case "JMSXGroupSeq":
		return selector.Int(v.GroupSequence)
	case "JMSXUserID":
		return optional(v.UserID)
	}
	value, _ := v.Properties.Get(name)
	return selectorValue(value)
}

func optional(text string) selector.Value {
	if text == "" {
		return selector.Value{}
	}
	return selector.String(text)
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
