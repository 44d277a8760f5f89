package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

func (c *connection) send(f *frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	m, producer, err := c.message(f)
	switch {
	case err != nil:
		if _, awaited := f.get("receipt"); t != nil && !awaited {
			t.tx.Doom(err.Error()) // the client may commit before it hears of this
		}
		return err
	case t == nil:
		c.session.Send(m, producer, receiptFor(f))
		return nil
	case t.producer == 0:
		t.producer = producer
	}
	return c.enlist(f, func(reply session.Reply) { c.session.SendIn(t.tx, m, reply) })
}

// message turns a SEND into a message, and also returns its producer for flow control.
func (c *connection) message(f *frame) (*segment.Message, uint64, error) {
	header, ok := f.get("destination")
	if !ok {
		return nil, 0, errors.New("SEND needs a destination header")
	}
	to, err := c.target(header)
	if err != nil {
		return nil, 0, err
	}
	c.lastID.Sequence++
	m := &segment.Message{ID: c.lastID, Destination: to.destination, Body: f.body, Priority: segment.DefaultPriority}

	f.dropRepeats()
	c.properties = c.properties[:0]
	for _, h := range f.headers {
		if err := c.setHeader(m, f, h); err != nil {
			return nil, 0, err
		}
	}
	if m.Properties = segment.Properties(c.properties); cap(c.properties) > keptBytes {
		c.properties = nil
	}
	if m.Timestamp == 0 {
		m.Timestamp = time.Now().UnixMilli()
	}
	if name, ok := f.get("transformation"); ok && m.Encoding == segment.Text {
		transformSent(m, string(name))
	}
	return m, to.producer, nil
}

// setHeader puts a header into its field of the message, or among the properties.
func (c *connection) setHeader(m *segment.Message, f *frame, h header) (err error) {
	var n int64
	switch string(h.name) {
	case "":
		return errors.New("a header has no name")
	case "destination", "receipt", "transaction":
	case "message-id", "subscription", "redelivered", "ack", "original-destination",
		"JMSMessageID", "JMSDestination", "JMSRedelivered", "JMSXDeliveryCount", "JMSXUserID", segment.OwnIDProperty:
		// Only the broker may say these.
	case "persistent", "JMSDeliveryMode":
		value := strings.TrimSpace(view(h.value))
		m.Persistent = strings.EqualFold(value, "true") || strings.EqualFold(value, "persistent") || value == "2"
	case "priority", "JMSPriority":
		n, err = h.number(32)
		m.Priority = uint8(min(max(n, 0), 9))
	case "expires", "JMSExpiration":
		m.Expiration, err = h.number(64)
	case "timestamp", "JMSTimestamp":
		m.Timestamp, err = h.number(64)
	case "JMSXGroupID":
		m.GroupID = string(h.value)
	case "JMSXGroupSeq":
		n, err = h.number(32)
		m.GroupSequence = int32(n)
	case "correlation-id", "JMSCorrelationID":
		m.CorrelationID = c.field(h)
	case "type", "JMSType":
		m.Type = c.field(h)
	case "JMSReplyTo":
		m.ReplyTo, _, err = c.destination(string(h.value))
	case "reply-to":
		if isAddress(strings.TrimSpace(view(h.value))) {
			m.ReplyTo, _, err = c.destination(string(h.value))
		} else {
			c.addProperty(h)
		}
	case "content-length":
		if strings.EqualFold(f.text("amq-msg-type"), "text") {
			c.addProperty(h) // so that consumers get it too
		} else {
			m.Encoding = segment.Bytes
		}
	case "amq-msg-type":
		if c.addProperty(h); bytes.EqualFold(h.value, []byte("bytes")) {
			m.Encoding = segment.Bytes
		} else if !bytes.EqualFold(h.value, []byte("text")) {
			err = fmt.Errorf("amq-msg-type must be text or bytes, not %q", clip(h.value))
		}
	case "AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD":
		n, err = h.number(64)
		c.properties = segment.AppendProperty(c.properties, view(h.name), segment.Value{Type: segment.Long, Number: n})
	case "AMQ_SCHEDULED_REPEAT":
		n, err = h.number(32)
		c.properties = segment.AppendProperty(c.properties, view(h.name), segment.Value{Type: segment.Int, Number: n})
	default:
		c.addProperty(h)
	}
	return err
}

// field returns a header's value. A message's fields cannot tell empty from absent, so a property does.
func (c *connection) field(h header) string {
	if len(h.value) == 0 {
		c.addProperty(h)
	}
	return string(h.value)
}

func (c *connection) addProperty(h header) {
	c.properties = segment.AppendProperty(c.properties, view(h.name), segment.StringValue(view(h.value)))
}

// view saves a copy where a string is used up at once. It must not be kept.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (h header) number(bits int) (int64, error) {
	n, err := strconv.ParseInt(string(bytes.TrimSpace(h.value)), 10, bits)
	if err != nil {
		return 0, fmt.Errorf("header %s must be a whole number up to %d, not %q", h.name, int64(math.MaxInt64)>>(64-bits), clip(h.value))
	}
	return n, nil
}
