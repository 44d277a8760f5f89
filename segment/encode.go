package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
)

var errMalformedMessage = errors.New("malformed message")

const (
	flagPersistent = 1 << iota
	flagCompressed
	flagTraced
)

const (
	headerFixed = 6 // the one-byte fields at the start of a header
	traceSize   = 24
	textFields  = 9
)

// texts lists the strings of a message in the order in which they are stored.
func (m *Message) texts() [textFields]*string {
	return [...]*string{
		&m.ID.Producer, &m.Destination.Name, &m.Original.Name, &m.ReplyTo.Name,
		&m.CorrelationID, &m.Type, &m.GroupID, &m.UserID, (*string)(&m.Properties),
	}
}

// AppendMessage appends the stored form of a message: its header, then its body.
func AppendMessage(b []byte, m *Message) []byte {
	return append(appendHeader(b, m), m.Body...)
}

// ReadMessage reads what [AppendMessage] wrote. The message shares no memory with b.
func ReadMessage(b []byte) (m *Message, rest []byte, err error) {
	m = new(Message)
	bodySize, rest, err := readHeader(b, m, true)
	if err != nil || bodySize > uint64(len(rest)) {
		return nil, nil, errMalformedMessage
	}
	if bodySize > 0 {
		m.Body = bytes.Clone(rest[:bodySize])
	}
	return m, rest[bodySize:], nil
}

func appendHeader(b []byte, m *Message) []byte {
	var flags byte
	if m.Persistent {
		flags |= flagPersistent
	}
	if m.Compressed {
		flags |= flagCompressed
	}
	if m.Trace != (Trace{}) {
		flags |= flagTraced
	}
	b = append(b, flags, byte(m.Encoding), m.Priority, byte(m.Destination.Kind), byte(m.Original.Kind), byte(m.ReplyTo.Kind))
	if flags&flagTraced != 0 {
		b = append(append(b, m.Trace.TraceID[:]...), m.Trace.SpanID[:]...)
	}
	for _, n := range [...]int64{m.ID.Sequence, m.Timestamp, m.Expiration, int64(m.GroupSequence), int64(len(m.Body))} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	texts := m.texts()
	for _, text := range texts {
		b = binary.AppendUvarint(b, uint64(len(*text)))
	}
	for _, text := range texts {
		b = append(b, *text...)
	}
	return b
}

// readHeader fills in all of m but its body, with one allocation for all its strings.
// A caller that only steps over the header can do without them.
func readHeader(b []byte, m *Message, withTexts bool) (bodySize uint64, rest []byte, err error) {
	if len(b) < headerFixed || b[0] >= flagTraced<<1 {
		return 0, nil, errMalformedMessage
	}
	flags := b[0]
	m.Persistent, m.Compressed = flags&flagPersistent != 0, flags&flagCompressed != 0
	m.Encoding, m.Priority = Encoding(b[1]), b[2]
	m.Destination.Kind, m.Original.Kind, m.ReplyTo.Kind = Kind(b[3]), Kind(b[4]), Kind(b[5])
	if b = b[headerFixed:]; flags&flagTraced != 0 {
		if len(b) < traceSize {
			return 0, nil, errMalformedMessage
		}
		m.Trace, b = Trace{[16]byte(b), [8]byte(b[16:])}, b[traceSize:]
	}
	var numbers [5 + textFields]uint64
	for i := range numbers {
		n, width := binary.Uvarint(b)
		if width <= 0 {
			return 0, nil, errMalformedMessage
		}
		numbers[i], b = n, b[width:]
	}
	m.ID.Sequence, m.Timestamp, m.Expiration = int64(numbers[0]), int64(numbers[1]), int64(numbers[2])
	m.GroupSequence, bodySize = int32(numbers[3]), numbers[4]

	lengths := numbers[5:]
	var total uint64
	for _, n := range lengths {
		if n > uint64(len(b))-total {
			return 0, nil, errMalformedMessage
		}
		total += n
	}
	if withTexts {
		all := string(b[:total])
		for i, text := range m.texts() {
			*text, all = all[:lengths[i]], all[lengths[i]:]
		}
	}
	return bodySize, b[total:], nil
}
