package stomp

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// frameEnd has the newline that ActiveMQ adds, and that line-reading clients rely on.
const frameEnd = "\x00\n"

// escaping holds, for each byte that needs an escape, what follows the backslash.
// No version has an escape for NUL, so that is replaced outright.
type escaping [256]byte

// STOMP 1.0 has no escapes, but without these a text could start a new header or frame.
var (
	escapes = [...]*escaping{
		v10: {0: '?', '\n': 'n', '\r': 'r'},
		v11: {0: '?', '\n': 'n', ':': 'c', '\\': '\\'},
		v12: {0: '?', '\n': 'n', ':': 'c', '\\': '\\', '\r': 'r'},
	}
	nameEscapes10 = &escaping{0: '?', '\n': 'n', '\r': 'r', ':': 'c'}
)

// encoder appends the broker's frames to a buffer.
type encoder struct {
	version     version
	temporaries *temporaries

	// Messages come in runs that share these lines, so each is kept from the last message.
	opening memo[origin]
	numbers memo[[3]int64]
}

type origin struct {
	destination segment.Destination
	producer    string
}

// memo is some text and what it was made from.
type memo[K comparable] struct {
	key  K
	text []byte
}

// stale reports whether the text must be made again, and if so empties it.
func (m *memo[K]) stale(key K) bool {
	if len(m.text) > 0 && m.key == key {
		return false
	}
	m.key, m.text = key, m.text[:0]
	return true
}

func appendEscaped(b []byte, text string, table *escaping) []byte {
	n := len(b)
	b = slices.Grow(b, 2*len(text))[:n+2*len(text)]
	for i := range len(text) {
		c := text[i]
		if escape := table[c]; escape != 0 {
			if c != 0 {
				b[n] = '\\'
				n++
			}
			c = escape
		}
		b[n] = c
		n++
	}
	return b[:n]
}

// appendHeader takes a name that ends in its colon.
func (e *encoder) appendHeader(b []byte, name, value string) []byte {
	return append(appendEscaped(append(b, name...), value, escapes[e.version]), '\n')
}

func (e *encoder) appendIfSet(b []byte, name, value string) []byte {
	if value == "" {
		return b
	}
	return e.appendHeader(b, name, value)
}

func appendNumber(b []byte, name string, n int64) []byte {
	return append(strconv.AppendInt(append(b, name...), n, 10), '\n')
}

func (e *encoder) appendDestination(b []byte, name string, d segment.Destination) []byte {
	if d.IsZero() {
		return b
	}
	if d.Kind.IsTemporary() {
		if own, ok := e.temporaries.nameOf(d); ok {
			return e.appendHeader(b, name, own)
		}
	}
	return e.appendHeader(append(b, name...), prefixes[d.Kind], d.Name)
}

func (e *encoder) appendReceipt(b []byte, r *receipt) []byte {
	return append(e.appendHeader(b, "RECEIPT\nreceipt-id:", view(r.id)), "\n"+frameEnd...)
}

func (e *encoder) appendRefusal(b []byte, r *refusal) []byte {
	text := r.err.Error()
	b = e.appendHeader(b, "ERROR\nmessage:", text)
	if asked, ok := r.receipt.(*receipt); ok {
		b = e.appendHeader(b, "receipt-id:", view(asked.id))
	}
	if errors.Is(r.err, errNoCommonVersion) {
		b = append(b, "version:1.0,1.1,1.2\n"...)
	}
	b = append(b, "content-type:text/plain\n\n"...)
	return append(appendEscaped(b, text, escapes[v10]), frameEnd...)
}

func (e *encoder) appendBrowseEnd(b []byte, s *subscription) []byte {
	b = e.appendDestination(b, "MESSAGE\ndestination:", s.destination)
	b = e.appendHeader(b, "subscription:", s.id)
	return append(b, "message-id:0\nbrowser:end\n\n"+frameEnd...)
}

// appendMessageHead appends a MESSAGE up to its body, which it returns.
func (e *encoder) appendMessageHead(b []byte, s *subscription, o *session.Output) (head, body []byte) {
	m := convert.ToJMS(o.Message)
	if e.opening.stale(origin{o.Destination, m.ID.Producer}) {
		text := e.appendDestination(append(e.opening.text, "MESSAGE\n"...), "destination:", o.Destination)
		text = appendEscaped(append(text, "message-id:"...), m.ID.Producer, escapes[e.version])
		e.opening.text = appendEscaped(text, ":", escapes[e.version])
	}
	// Before 1.2 a client acknowledges by this header, so there it must be unique.
	if own, _ := m.Properties.Get(segment.OwnIDProperty); own.Text != "" && (s.mode == ackAuto || e.version == v12) {
		b = e.appendHeader(e.appendDestination(b, "MESSAGE\ndestination:", o.Destination), "message-id:", own.Text)
	} else {
		b = appendNumber(append(b, e.opening.text...), "", m.ID.Sequence)
	}
	b = e.appendIfSet(b, "subscription:", s.id)
	if s.mode != ackAuto && e.version == v12 {
		b = append(appendAckID(append(b, "ack:"...), s, o.Tag), '\n')
	}
	if e.numbers.stale([3]int64{m.Expiration, int64(m.Priority), m.Timestamp}) {
		text := appendNumber(e.numbers.text, "expires:", m.Expiration)
		text = appendNumber(text, "priority:", int64(m.Priority))
		e.numbers.text = appendNumber(text, "timestamp:", m.Timestamp)
	}
	b = append(b, e.numbers.text...)
	if m.Persistent {
		b = append(b, "persistent:true\n"...)
	}
	if o.Deliveries > 0 {
		b = append(b, "redelivered:true\n"...)
	}
	b = e.appendDestination(b, "original-destination:", o.Original())
	b = e.appendDestination(b, "reply-to:", m.ReplyTo)
	b = e.appendIfSet(b, "correlation-id:", m.CorrelationID)
	b = e.appendIfSet(b, "type:", m.Type)
	b = e.appendIfSet(b, "JMSXUserID:", m.UserID)
	b = e.appendIfSet(b, "JMSXGroupID:", m.GroupID)
	if m.GroupSequence != 0 {
		b = appendNumber(b, "JMSXGroupSeq:", int64(m.GroupSequence))
	}
	transformation := transformationOf(m, s)
	b = e.appendIfSet(b, "transformation:", transformation)

	body, text, err := bodyFor(m, transformation)
	if err != nil {
		// The message is already on its way out of the queue, so the consumer gets what there is.
		body, text = m.Body, false
		b = e.appendHeader(b, convert.ErrorProperty+":", err.Error())
	}
	_, properties := m.Properties.Stamps()
	for name, value := range properties.All() {
		if name == "content-length" {
			text = false
		} else if !isTaken(name, value, m, transformation) {
			b = e.appendProperty(b, name, value)
		}
	}
	if !text || bytes.IndexByte(body, 0) >= 0 {
		b = appendNumber(b, "content-length:", int64(len(body)))
	}
	return append(b, '\n'), body
}

func bodyFor(m *segment.Message, transformation string) (body []byte, text bool, err error) {
	if m.Encoding == segment.JMSMap {
		return mapBody(m, transformation)
	}
	return jmsbody.Plain(m)
}

// isTaken reports whether a property would pass for a header that the broker sets.
func isTaken(name string, value segment.Value, m *segment.Message, transformation string) bool {
	switch name {
	case "", "destination", "message-id", "subscription", "ack", "expires", "priority", "timestamp",
		"persistent", "redelivered", "original-destination", "JMSXUserID", "JMSXGroupID", "JMSXGroupSeq":
		return true
	case "reply-to":
		return !m.ReplyTo.IsZero()
	case "correlation-id":
		return m.CorrelationID != ""
	case "type":
		return m.Type != ""
	case "transformation":
		return transformation != ""
	case "browser":
		return value.Text == "end"
	}
	return false
}

func (e *encoder) appendProperty(b []byte, name string, value segment.Value) []byte {
	names := escapes[e.version]
	if e.version == v10 {
		names = nameEscapes10
	}
	switch value.Type {
	case segment.Null, segment.Binary, segment.Nested:
		return b // they have no form as text
	case segment.Byte, segment.Short, segment.Int, segment.Long:
		return appendNumber(appendEscaped(b, name, names), ":", value.Number)
	}
	return e.appendHeader(appendEscaped(b, name, names), ":", value.String())
}
