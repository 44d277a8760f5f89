package amqp

import (
	"bytes"
	"encoding/hex"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// The properties that stand for the fields which JMS lacks, by ActiveMQ's names.
const (
	vendorPrefix     = "JMS_AMQP_"
	annotationPrefix = vendorPrefix + "MA_"
	footerPrefix     = vendorPrefix + "FT_"
	// amendedPrefix is for the encoded value of an annotation that a consumer has set.
	amendedPrefix = vendorPrefix + "MODIFIED_"

	contentTypeProperty     = vendorPrefix + "ContentType"
	contentEncodingProperty = vendorPrefix + "ContentEncoding"
	replyGroupProperty      = vendorPrefix + "ReplyToGroupID"
	firstAcquirerProperty   = vendorPrefix + "FirstAcquirer"
)

const (
	// maxGrowth is how much larger than a message its mapped properties may be.
	maxGrowth = 1 << 20
	// maxAmendments is how many annotations of a modified outcome are kept.
	maxAmendments = 64
	// keptScratch is the most memory that a mapper keeps between messages.
	keptScratch = 8 << 10
)

const delayProperty = "AMQ_SCHEDULED_DELAY"

var scheduleProperties = map[string]string{
	"x-opt-delivery-delay": delayProperty, "x-opt-delivery-period": "AMQ_SCHEDULED_PERIOD",
	"x-opt-delivery-repeat": "AMQ_SCHEDULED_REPEAT", "x-opt-delivery-cron": "AMQ_SCHEDULED_CRON",
}

// mapper translates between AMQP's messages and the broker's, in memory that it uses over and over.
type mapper struct {
	message codec.Message
	scratch []byte
}

func (p *mapper) reset() {
	if p.message, p.scratch = (codec.Message{}), p.scratch[:0]; cap(p.scratch) > keptScratch {
		p.scratch = nil
	}
}

// fromClient fills in a message whose Body is what a client sent. The user is the sender, if that is known for sure.
func (p *mapper) fromClient(m *segment.Message, transformer, user string) error {
	defer p.reset()
	sent := &p.message
	if err := sent.Read(m.Body); err != nil {
		return faultf(decodeError, "the message cannot be read: %v", err)
	}
	if claimed := sent.Properties.UserID; user != "" && len(claimed) > 0 && string(claimed) != user {
		return faultf(unauthorized, "the message's user-id is not %q, who has logged in", user)
	}
	if m.Destination.IsZero() {
		if m.Destination, _ = parseAddress(string(sent.Properties.To)); m.Destination.IsZero() {
			return faultf(invalidField, "a message on a link without an address needs the field \"to\"")
		}
	}
	m.Encoding, m.Persistent, m.Priority, m.Timestamp = segment.AMQP, true, segment.DefaultPriority, time.Now().UnixMilli()
	p.scratch = p.scratch[:0]
	if transformer != "raw" {
		p.mapFields(m)
	}
	if transformer == "raw" || transformer == "native" {
		m.Encoding = segment.Bytes
		p.add(convert.NativeProperty, convert.True)
	}
	if len(p.scratch) > len(m.Body)+maxGrowth {
		return faultf(resourceLimit, "the message has too many annotations")
	}
	m.Properties = segment.Properties(p.scratch)
	return nil
}

func (p *mapper) add(name string, value segment.Value) {
	p.scratch = segment.AppendProperty(p.scratch, name, value)
}

func (p *mapper) addText(name string, text []byte) {
	if text != nil {
		p.add(name, segment.StringValue(string(text)))
	}
}

func (p *mapper) mapFields(m *segment.Message) {
	sent, now := &p.message, m.Timestamp
	header, fields := &sent.Header, &sent.Properties
	m.Persistent, m.Priority = header.Durable, uint8(min(header.Priority.Or(segment.DefaultPriority), 9))
	if m.Expiration = fields.Expiry; m.Expiration == 0 && header.TTL.N > 0 {
		m.Expiration = now + int64(header.TTL.N)
	}
	if fields.Creation != 0 {
		m.Timestamp = fields.Creation
	}
	m.Type, m.GroupID, m.GroupSequence = string(fields.Subject), string(fields.GroupID), int32(fields.GroupSequence.N)
	m.CorrelationID = idText(fields.CorrelationID)
	m.ReplyTo, _ = parseAddress(string(fields.ReplyTo))
	if id := idText(fields.MessageID); strings.HasPrefix(id, "ID:") {
		p.add(segment.OwnIDProperty, segment.StringValue(id))
	} else if id != "" {
		p.add(segment.OwnIDProperty, segment.StringValue("ID:"+id))
	}
	p.addText(contentTypeProperty, fields.ContentType)
	p.addText(contentEncodingProperty, fields.ContentEncoding)
	p.addText(replyGroupProperty, fields.ReplyToGroupID)
	if header.FirstAcquirer {
		p.add(firstAcquirerProperty, convert.True)
	}
	most := len(m.Body) + maxGrowth
	for key, value := range sent.Annotations.Entries() {
		if len(p.scratch) <= most {
			p.mapAnnotation(key, value, now)
		}
	}
	for key, value := range sent.Footer.Entries() {
		if v, ok := propertyValue(value); ok && key.IsText() && len(p.scratch) <= most {
			p.add(footerPrefix+string(key.Bytes()), v)
		}
	}
	for key, value := range sent.ApplicationProperties.Entries() {
		if v, ok := propertyValue(value); ok && key.IsText() {
			p.mapProperty(m, key.Bytes(), v)
		}
	}
}

func (p *mapper) mapAnnotation(key, value codec.Value, now int64) {
	name := key.Bytes()
	v, ok := propertyValue(value)
	if !ok || !key.IsText() {
		return
	}
	if property := scheduleProperties[string(name)]; property != "" {
		p.add(property, v)
	} else if string(name) == "x-opt-delivery-time" && v.Type == segment.Long && v.Number > now {
		p.add(delayProperty, segment.Value{Type: segment.Long, Number: v.Number - now})
	}
	p.add(annotationPrefix+string(name), v)
}

func (p *mapper) mapProperty(m *segment.Message, name []byte, v segment.Value) {
	switch {
	case string(name) == "JMSXGroupID" && m.GroupID == "":
		m.GroupID = v.String()
	case string(name) == "JMSXGroupSeq" && m.GroupSequence == 0:
		m.GroupSequence = int32(v.Number)
	case !bytes.HasPrefix(name, []byte(vendorPrefix)): // only the broker may say those
		p.add(string(name), v)
	}
}

// propertyValue is convert.JMSValue, except that bytes become text, which is all that JMS allows a property.
func propertyValue(v codec.Value) (segment.Value, bool) {
	if v.Type() != codec.Binary {
		return convert.JMSValue(v)
	}
	var text []byte
	for _, c := range v.Bytes() {
		if c >= ' ' && c <= '~' && c != '\\' {
			text = append(text, c)
		} else {
			text = hex.AppendEncode(append(text, `\x`...), []byte{c})
		}
	}
	return segment.StringValue(string(text)), true
}

// amendment returns the properties that stand for the annotations of a modified outcome.
func amendment(annotations codec.Value) segment.Properties {
	var b []byte
	count := 0
	for key, value := range annotations.Entries() {
		if count++; count > maxAmendments || !key.IsText() {
			continue
		}
		b = segment.AppendProperty(b, amendedPrefix+string(key.Bytes()), segment.Value{Type: segment.Binary, Text: string(value)})
		if v, ok := propertyValue(value); ok {
			b = segment.AppendProperty(b, annotationPrefix+string(key.Bytes()), v)
		}
	}
	return segment.Properties(b)
}
