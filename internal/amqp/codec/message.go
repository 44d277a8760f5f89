package codec

import (
	"fmt"
	"iter"
)

// Header is how a message is to be delivered. Each hop may change it.
type Header struct {
	Durable, FirstAcquirer  bool
	Priority, DeliveryCount Optional
	TTL                     Optional // in milliseconds
}

// Descriptor implements Composite.
func (*Header) Descriptor() Descriptor { return IsHeader }

func (v *Header) fields(c *coder) {
	c.bool(&v.Durable)
	c.optional(Ubyte, &v.Priority)
	c.optional(Uint, &v.TTL)
	c.bool(&v.FirstAcquirer)
	c.optional(Uint, &v.DeliveryCount)
}

// Properties is the standard fields of a message.
type Properties struct {
	MessageID, CorrelationID                              Value
	UserID, To, Subject, ReplyTo                          []byte
	ContentType, ContentEncoding, GroupID, ReplyToGroupID []byte
	Expiry, Creation                                      int64 // in milliseconds since 1970
	GroupSequence                                         Optional
}

// Descriptor implements Composite.
func (*Properties) Descriptor() Descriptor { return IsProperties }

func (v *Properties) fields(c *coder) {
	c.value(Null, Described, &v.MessageID)
	c.bytes(Binary, &v.UserID)
	c.bytes(String, &v.To)
	c.bytes(String, &v.Subject)
	c.bytes(String, &v.ReplyTo)
	c.value(Null, Described, &v.CorrelationID)
	c.bytes(Symbol, &v.ContentType)
	c.bytes(Symbol, &v.ContentEncoding)
	c.timestamp(&v.Expiry)
	c.timestamp(&v.Creation)
	c.bytes(String, &v.GroupID)
	c.optional(Uint, &v.GroupSequence)
	c.bytes(String, &v.ReplyToGroupID)
}

// Message is the sections of an encoded message.
type Message struct {
	Header      Header
	HasHeader   bool
	Annotations Value
	// Bare is what no hop may change: all that follows the annotations, the footer included.
	Bare []byte

	Properties            Properties
	HasProperties         bool
	ApplicationProperties Value
	// BodyKind is IsData, IsSequence or IsValue, or 0 without a body.
	BodyKind Descriptor
	Footer   Value
}

// ReadHead reads only up to the bare message.
func (m *Message) ReadHead(b []byte) error {
	*m = Message{Bare: b}
	for last := Descriptor(0); len(m.Bare) > 0; {
		if len(m.Bare) > 2 && m.Bare[0] == codeDescribed && m.Bare[1] == codeUlong8 && Descriptor(m.Bare[2]) > IsMessageAnnotations {
			break // without a look at a large body
		}
		section, rest, err := Cut(m.Bare)
		kind, _ := section.Described()
		if err != nil || kind <= last || kind < IsHeader || kind > IsMessageAnnotations {
			return err
		}
		if err := m.take(section); err != nil {
			return err
		}
		m.Bare, last = rest, kind
	}
	return nil
}

// Read reads and checks a whole message.
func (m *Message) Read(b []byte) error {
	if err := m.ReadHead(b); err != nil {
		return err
	}
	var seen [IsFooter + 1]bool
	for rest := m.Bare; len(rest) > 0; {
		section, tail, err := Cut(rest)
		if err != nil {
			return err
		}
		switch kind, _ := section.Described(); {
		case kind < IsHeader || kind > IsFooter:
			return fmt.Errorf("a message cannot have %v", kind)
		case kind < IsProperties, seen[kind] && kind != IsData && kind != IsSequence, isBody(kind) && m.BodyKind != 0 && m.BodyKind != kind:
			return fmt.Errorf("a message has %v out of place", kind)
		default:
			seen[kind], rest = true, tail
		}
		if err := m.take(section); err != nil {
			return err
		}
	}
	return nil
}

func isBody(kind Descriptor) bool { return kind >= IsData && kind <= IsValue }

func (m *Message) take(section Value) error {
	kind, content := section.Described()
	want := Map
	switch kind {
	case IsHeader:
		m.HasHeader = true
		return section.Decode(&m.Header)
	case IsProperties:
		m.HasProperties = true
		return section.Decode(&m.Properties)
	case IsMessageAnnotations:
		m.Annotations = content
	case IsApplicationProperties:
		m.ApplicationProperties = content
	case IsFooter:
		m.Footer = content
	case IsData:
		m.BodyKind, want = kind, Binary
	case IsSequence:
		m.BodyKind, want = kind, List
	case IsValue:
		m.BodyKind, want = kind, content.Type()
	}
	if t := content.Type(); t != want && t != Null {
		return fmt.Errorf("%v holds a value of another type", kind)
	}
	return nil
}

// Content returns what the first section of the body holds, in a message that has been read.
func (m *Message) Content() Value {
	for content := range m.Body() {
		return content
	}
	return nil
}

// Body yields the content of each section of the body of a message that has been read.
func (m *Message) Body() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := m.Bare; len(rest) > 0; {
			var section Value
			section, rest = next(rest)
			if kind, content := section.Described(); isBody(kind) && !yield(content) {
				return
			}
		}
	}
}
