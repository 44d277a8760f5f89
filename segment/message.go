package segment

import "strconv"

// DefaultPriority is the priority of a message whose sender chose none.
const DefaultPriority = 4

// Message is what a producer sent, in a form that is neutral between
// protocols. Once the broker has accepted it, it is shared between goroutines
// and never changes: whoever needs a variant makes a shallow copy.
type Message struct {
	ID          MessageID
	Destination Destination
	// Original is where a forwarded or dead-lettered message was first sent.
	Original Destination
	ReplyTo  Destination

	CorrelationID string
	Type          string
	GroupID       string
	UserID        string // set by the broker alone
	Properties    Properties
	Body          []byte

	Timestamp     int64 // milliseconds since 1970
	Expiration    int64 // likewise; 0 for never
	GroupSequence int32
	Priority      uint8 // 0 to 9
	Persistent    bool
	Encoding      Encoding
	Compressed    bool // Body is compressed as an OpenWire client does it
	Trace         Trace
}

// MessageID is unique for every message. Producer has the form
// "connection:session:producer", the last two being numbers, because OpenWire
// clients take it apart that way.
type MessageID struct {
	Producer string
	Sequence int64
}

// AppendTo appends the JMS form of the id.
func (id MessageID) AppendTo(b []byte) []byte {
	return strconv.AppendInt(append(append(b, id.Producer...), ':'), id.Sequence, 10)
}

// String returns the JMS form of the id.
func (id MessageID) String() string { return string(id.AppendTo(nil)) }

// OwnIDProperty has the id that a sender chose, where its protocol lets it choose any.
const OwnIDProperty = "JMS_AMQP_MessageID"

// JMSMessageID returns the id that applications see: the sender's own if it chose one, which need not be unique.
func (m *Message) JMSMessageID() string {
	if own, _ := m.Properties.Get(OwnIDProperty); own.Text != "" {
		return own.Text
	}
	return m.ID.String()
}

// Encoding says how to read a body. Bodies are kept as they came and are
// converted only for a consumer of another protocol.
type Encoding uint8

// The encodings. Their numbers are part of the storage format.
const (
	Text     Encoding = iota // UTF-8
	Bytes                    // anything
	Advisory                 // JSON that describes an event in the broker

	// The content field of the OpenWire message of that type.
	JMSEmpty
	JMSText
	JMSBytes
	JMSMap
	JMSStream
	JMSObject
	JMSBlob

	// AMQP is a whole AMQP 1.0 message, from its header to its footer.
	AMQP
)

// Trace is the span under which the broker reports on a message. It is zero
// for a message that was not sampled.
type Trace struct {
	TraceID [16]byte
	SpanID  [8]byte
}

// Sampled reports whether the message is traced.
func (t *Trace) Sampled() bool { return t.SpanID != [8]byte{} }

// messageOverhead covers the struct, its id and the broker's bookkeeping.
const messageOverhead = 448

// usualNames is how many bytes of names go uncounted, since messages mostly share them.
const usualNames = 512

// Size estimates the memory that the message occupies.
func (m *Message) Size() int {
	names := len(m.ID.Producer) + len(m.Destination.Name) + len(m.Original.Name) + len(m.ReplyTo.Name)
	return messageOverhead + max(0, names-usualNames) + len(m.Body) + len(m.Properties) + len(m.CorrelationID) + len(m.Type) + len(m.GroupID)
}

// Expired reports whether the message is stale at a time in milliseconds since 1970.
func (m *Message) Expired(now int64) bool { return m.Expiration > 0 && m.Expiration <= now }

// Entry is a message with the number that its shard gave it.
type Entry struct {
	Number  uint64
	Message *Message
}
