package operate

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weirmq/segment"
)

// Message is a message in JSON. It loses nothing but the broker's own trace context.
type Message struct {
	ID            string `json:"id,omitempty"`
	Destination   string `json:"destination"`
	Original      string `json:"originalDestination,omitempty"`
	ReplyTo       string `json:"replyTo,omitempty"`
	CorrelationID string `json:"correlationId,omitempty"`
	Type          string `json:"type,omitempty"`
	GroupID       string `json:"groupId,omitempty"`
	UserID        string `json:"userId,omitempty"`
	// Base64 says that the fields in texts are encoded, because one of them is not UTF-8.
	Base64 bool `json:"base64,omitempty"`

	GroupSequence int32      `json:"groupSequence,omitempty"`
	Priority      *int       `json:"priority,omitempty"`
	Persistent    *bool      `json:"persistent,omitempty"`
	Timestamp     int64      `json:"timestamp,omitempty"`
	Expiration    int64      `json:"expiration,omitempty"`
	Properties    []Property `json:"properties,omitempty"`

	Encoding   string `json:"encoding,omitempty"`
	Compressed bool   `json:"compressed,omitempty"`
	Body       string `json:"body,omitempty"`
	BodyBase64 []byte `json:"bodyBase64,omitempty"`
	// PayloadBase64 is the bytes that the producer wrote, where they are no text and are stored in another form.
	PayloadBase64 []byte `json:"payloadBase64,omitempty"`
	Size          int    `json:"size"`
	Truncated     bool   `json:"truncated,omitempty"`

	// Entry tells this copy from all others in its holder, as an id may not.
	Entry      uint64    `json:"entry,omitempty,string"`
	TraceID    string    `json:"traceId,omitempty"`
	Deliveries uint32    `json:"deliveries,omitempty"`
	HeldBy     string    `json:"heldBy,omitempty"`
	Due        time.Time `json:"due,omitzero"`
	Repeats    int64     `json:"repeats,omitempty"`
}

var encodingNames = []string{
	segment.Text: "text", segment.Bytes: "bytes", segment.Advisory: "advisory",
	segment.JMSEmpty: "jms-empty", segment.JMSText: "jms-text", segment.JMSBytes: "jms-bytes", segment.JMSMap: "jms-map",
	segment.JMSStream: "jms-stream", segment.JMSObject: "jms-object", segment.JMSBlob: "jms-blob", segment.AMQP: "amqp",
}

// Describe returns a message with its body as it is stored, which it shares.
func Describe(m *segment.Message) Message {
	d := Message{
		ID: m.ID.String(), Destination: m.Destination.String(), Original: m.Original.String(), ReplyTo: m.ReplyTo.String(),
		CorrelationID: m.CorrelationID, Type: m.Type, GroupID: m.GroupID, GroupSequence: m.GroupSequence, UserID: m.UserID,
		Priority: new(int(m.Priority)), Persistent: new(m.Persistent), Timestamp: m.Timestamp, Expiration: m.Expiration,
		Encoding: nameOf(encodingNames, m.Encoding), Compressed: m.Compressed, BodyBase64: m.Body, Size: len(m.Body),
	}
	d.Base64 = armour(d.texts()...)
	for name, value := range m.Properties.All() {
		d.Properties = append(d.Properties, describeProperty(name, value))
	}
	if m.Trace.Sampled() {
		d.TraceID = hex.EncodeToString(m.Trace.TraceID[:])
	}
	return d
}

func (d *Message) texts() []*string {
	return []*string{&d.ID, &d.ReplyTo, &d.CorrelationID, &d.Type, &d.GroupID, &d.UserID}
}

// Decode undoes Describe. A message without an id keeps the zero one.
func (d Message) Decode() (*segment.Message, error) {
	if d.Base64 {
		if err := unarmour(d.texts()...); err != nil {
			return nil, err
		}
	}
	m := &segment.Message{
		Destination: ParseDestination(d.Destination), Original: ParseDestination(d.Original), ReplyTo: ParseDestination(d.ReplyTo),
		CorrelationID: d.CorrelationID, Type: d.Type, GroupID: d.GroupID, GroupSequence: d.GroupSequence, UserID: d.UserID,
		Priority: segment.DefaultPriority, Persistent: d.Persistent == nil || *d.Persistent,
		Timestamp: d.Timestamp, Expiration: d.Expiration, Compressed: d.Compressed, Body: d.BodyBase64,
	}
	if m.Destination.IsZero() {
		return nil, errors.New("the message has no destination")
	}
	if d.Priority != nil {
		if *d.Priority < 0 || *d.Priority > 9 {
			return nil, fmt.Errorf("priority %d is not from 0 to 9", *d.Priority)
		}
		m.Priority = uint8(*d.Priority)
	}
	if d.ID != "" {
		cut := strings.LastIndex(d.ID, ":")
		sequence, err := strconv.ParseInt(d.ID[cut+1:], 10, 64)
		if cut < 0 || err != nil {
			return nil, fmt.Errorf("id %.100q does not end in a colon and a number; leave it out to get a new one", d.ID)
		}
		m.ID = segment.MessageID{Producer: d.ID[:cut], Sequence: sequence}
	}
	var properties []byte
	for _, p := range d.Properties {
		name, value, err := p.decode()
		if err != nil {
			return nil, fmt.Errorf("property %.100q: %w", p.Name, err)
		}
		properties = segment.AppendProperty(properties, name, value)
	}
	m.Properties = segment.Properties(properties)
	return m, d.decodeBody(m)
}

func (d *Message) decodeBody(m *segment.Message) (err error) {
	m.Encoding, err = named[segment.Encoding](encodingNames, "encoding", cmp.Or(d.Encoding, "text"))
	switch {
	case err != nil:
		return err
	case d.Truncated:
		return errors.New("the body is truncated; browse with maxBody=0, or export")
	case d.Encoding == "" && !utf8.Valid(d.BodyBase64):
		m.Encoding = segment.Bytes
	case len(d.BodyBase64) > 0 || d.Body == "":
	case m.Encoding > segment.Advisory:
		return fmt.Errorf("a body in the encoding %s must be given as bodyBase64", d.Encoding)
	default:
		m.Body = []byte(d.Body)
	}
	if m.Compressed && (m.Encoding <= segment.Advisory || m.Encoding == segment.AMQP) {
		return errors.New("only a body in a JMS encoding can be compressed")
	}
	return nil
}

// ParseDestination reads a destination as operators write it: with its scheme,
// in STOMP's way, or as a queue's bare name. Empty text gives the zero value.
func ParseDestination(text string) segment.Destination {
	if text == "" {
		return segment.Destination{}
	}
	for _, kind := range []segment.Kind{segment.Queue, segment.Topic} {
		if name, ok := strings.CutPrefix(text, "/"+kind.String()+"/"); ok {
			return segment.Destination{Kind: kind, Name: name}
		}
	}
	return segment.ParseDestination(text, segment.Queue)
}

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return strconv.Itoa(int(value))
	}
	return names[value]
}

func named[T ~uint8](names []string, what, name string) (T, error) {
	i := slices.Index(names, strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("%s %.100q is not one of %s", what, name, strings.Join(names, ", "))
	}
	return T(i), nil
}

// armour encodes all the texts if JSON could not carry one of them, and reports whether it did.
func armour(texts ...*string) bool {
	if !slices.ContainsFunc(texts, func(text *string) bool { return !utf8.ValidString(*text) }) {
		return false
	}
	for _, text := range texts {
		*text = base64.StdEncoding.EncodeToString([]byte(*text))
	}
	return true
}

func unarmour(texts ...*string) error {
	for _, text := range texts {
		plain, err := base64.StdEncoding.DecodeString(*text)
		if err != nil {
			return fmt.Errorf("%.100q is not base64", *text)
		}
		*text = string(plain)
	}
	return nil
}
