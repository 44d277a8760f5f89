package amqp

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// The annotations that the broker writes.
const (
	destinationAnnotation = "x-opt-jms-dest"
	replyAnnotation       = "x-opt-jms-reply-to"
	originAnnotation      = "x-opt-original-destination"
	causeAnnotation       = "x-opt-failure-cause"
)

// toClient returns an encoded message in parts. The first is only valid until the mapper's next use.
func (p *mapper) toClient(w *waiting) (parts [3][]byte) {
	p.reset()
	defer func() { p.message = codec.Message{} }()
	m, sent := w.message, &p.message
	if m.Encoding == segment.AMQP && sent.ReadHead(m.Body) == nil || isNative(m) && sent.Read(m.Body) == nil {
		p.appendHeader(w, sent.Header, sent.HasHeader)
		p.appendAnnotations(w, sent.Annotations)
		return [3][]byte{p.scratch, sent.Bare}
	}
	m, body := convert.ToAMQP(m)
	_, shown := m.Properties.Stamps()
	header := codec.Header{TTL: codec.Some(0)}
	if m.Priority != segment.DefaultPriority {
		header.Priority = codec.Some(uint32(m.Priority))
	}
	_, header.FirstAcquirer = m.Properties.Get(firstAcquirerProperty)
	p.appendHeader(w, header, false)
	p.appendAnnotations(w, annotationsFor(m, w.from, body.Type))
	p.appendProperties(m, w.from, body.ContentType)
	p.scratch = appendSection(p.scratch, codec.IsApplicationProperties, appendEntries(nil, shown, ""))
	p.scratch = append(p.scratch, body.Head...)
	return [3][]byte{p.scratch, body.Data, appendSection(nil, codec.IsFooter, appendEntries(nil, m.Properties, footerPrefix))}
}

func isNative(m *segment.Message) bool {
	if m.Encoding != segment.Bytes && m.Encoding != segment.JMSBytes || m.Compressed {
		return false
	}
	mark, _ := m.Properties.Get(convert.NativeProperty)
	return mark == convert.True
}

// appendHeader brings a header up to date. One that says nothing is left out, unless it is to be kept.
func (p *mapper) appendHeader(w *waiting, header codec.Header, keep bool) {
	m := w.message
	header.Durable, header.FirstAcquirer = m.Persistent, header.FirstAcquirer && w.deliveries == 0
	if w.deliveries > 0 {
		header.DeliveryCount = codec.Some(header.DeliveryCount.N + w.deliveries)
	}
	if m.Expiration == 0 {
		header.TTL = codec.Optional{}
	} else if header.TTL.Set {
		header.TTL.N = uint32(min(max(1, m.Expiration-time.Now().UnixMilli()), math.MaxUint32))
	}
	if p.message.Header = header; keep || header != (codec.Header{}) {
		p.scratch = codec.Append(p.scratch, &p.message.Header)
	}
}

// appendAnnotations adds to a message's own annotations those that consumers have set, and where it came from.
func (p *mapper) appendAnnotations(w *waiting, own codec.Value) {
	m := w.message
	if m.Original.IsZero() && !strings.Contains(string(m.Properties), amendedPrefix) {
		if own.Type() == codec.Map {
			p.scratch = append(codec.AppendDescriptor(p.scratch, codec.IsMessageAnnotations), own...)
		}
		return
	}
	var entries []byte
	taken := map[string]bool{}
	set := func(name string, value []byte) {
		if !taken[name] {
			entries, taken[name] = append(symbol(entries, name), value...), true
		}
	}
	if !m.Original.IsZero() {
		set(originAnnotation, convert.AppendAMQPText(nil, m.Original.String()))
	}
	for name, value := range m.Properties.All() {
		if name == "dlqDeliveryFailureCause" {
			set(causeAnnotation, convert.AppendAMQPValue(nil, value))
		} else if key, ok := strings.CutPrefix(name, amendedPrefix); ok {
			if checked, _, err := codec.Cut([]byte(value.Text)); err == nil {
				set(key, checked)
			}
		}
	}
	for key, value := range own.Entries() {
		if !key.IsText() || !taken[string(key.Bytes())] {
			entries = append(append(entries, key...), value...)
		}
	}
	p.scratch = appendSection(p.scratch, codec.IsMessageAnnotations, entries)
}

// annotationsFor returns what Qpid JMS needs to know of a message from another protocol.
func annotationsFor(m *segment.Message, from segment.Destination, jmsType int64) codec.Value {
	kindOf := func(d segment.Destination) int64 { return int64(d.Kind - segment.Queue) }
	b := codec.AppendInt(symbol(make([]byte, 0, 96), convert.TypeAnnotation), codec.Byte, jmsType)
	b = codec.AppendInt(symbol(b, destinationAnnotation), codec.Byte, kindOf(from))
	if !m.ReplyTo.IsZero() {
		b = codec.AppendInt(symbol(b, replyAnnotation), codec.Byte, kindOf(m.ReplyTo))
	}
	return codec.Enclose(appendEntries(b, m.Properties, annotationPrefix), codec.Map, 0)
}

func (p *mapper) appendProperties(m *segment.Message, from segment.Destination, contentType string) {
	text := func(s string) []byte {
		if s == "" {
			return nil
		}
		return []byte(strings.ToValidUTF8(s, "\uFFFD"))
	}
	property := func(name string) string {
		value, _ := m.Properties.Get(name)
		return value.Text
	}
	fields := &p.message.Properties
	*fields = codec.Properties{
		MessageID: convert.AppendAMQPText(nil, m.JMSMessageID()), CorrelationID: encodeID(m.CorrelationID),
		UserID: text(m.UserID), To: text(from.String()), Subject: text(m.Type), ReplyTo: text(m.ReplyTo.String()),
		ContentType: text(cmp.Or(contentType, property(contentTypeProperty))), ContentEncoding: text(property(contentEncodingProperty)),
		GroupID: text(m.GroupID), ReplyToGroupID: text(property(replyGroupProperty)), Expiry: m.Expiration, Creation: m.Timestamp,
	}
	if m.GroupSequence != 0 {
		fields.GroupSequence = codec.Some(uint32(m.GroupSequence))
	}
	p.scratch = codec.Append(p.scratch, fields)
}

// appendEntries appends the properties that have a prefix under symbols. Without a prefix, it appends the application's own.
func appendEntries(b []byte, properties segment.Properties, prefix string) []byte {
	for name, value := range properties.All() {
		switch key, ok := strings.CutPrefix(name, prefix); {
		case prefix == "":
			if value.Type != segment.Nested && !strings.HasPrefix(name, vendorPrefix) {
				b = convert.AppendAMQPValue(convert.AppendAMQPText(b, name), value)
			}
		case ok && key != convert.TypeAnnotation && key != destinationAnnotation && key != replyAnnotation:
			b = convert.AppendAMQPValue(symbol(b, key), value)
		}
	}
	return b
}

// appendSection appends a map with these entries, unless there are none.
func appendSection(b []byte, kind codec.Descriptor, entries []byte) []byte {
	if len(entries) == 0 {
		return b
	}
	b = codec.AppendDescriptor(b, kind)
	return codec.Enclose(append(b, entries...), codec.Map, len(b))
}
