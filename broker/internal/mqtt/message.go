package mqtt

import (
	"bytes"
	"encoding/base64"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/internal/retain"
	"github.com/weirmq/weirmq/segment"
)

const (
	contentTypeProperty = "content-type"
	// originalProperty has the MQTT 5 properties as they were sent, in Base64, where JMS's headers lose something of them.
	originalProperty = "ActiveMQ.MQTT.Properties"
	// binaryPrefix begins a correlation id that stands for bytes, in Base64.
	binaryPrefix = "base64:"
)

// plainProperties is the properties of a message that has only a QoS, and perhaps the retain flag.
var plainProperties = func() (byQoS [3]map[bool]segment.Properties) {
	for qos := range byQoS {
		p := segment.Properties("").With(link.QoSProperty, segment.Value{Type: segment.Int, Number: int64(qos)})
		byQoS[qos] = map[bool]segment.Properties{false: p, true: p.With(retain.RequestProperty, segment.Value{Type: segment.Bool, Number: 1})}
	}
	return byQoS
}()

// signature ends the producer id of a client's messages, so that No Local knows them on any connection.
func signature(clientID string) string {
	hash := fnv.New64a()
	hash.Write([]byte(clientID))
	return ":" + strconv.FormatUint(hash.Sum64()>>1, 10) + ":1"
}

// isReserved reports whether a property steers the broker or another protocol, and so is no user property.
func isReserved(name string) bool {
	return strings.HasPrefix(name, "JMS") || strings.HasPrefix(name, "AMQ_") || strings.HasPrefix(name, "ActiveMQ.") ||
		name == contentTypeProperty || name == "content-length" || name == "amq-msg-type" || name == ""
}

// maxUserProperties bounds the user properties that other protocols are shown.
const maxUserProperties = 256

// message turns a PUBLISH into a message. It keeps the payload only if it may.
func (n naming) message(p *packet.Publish, to segment.Destination, ownsPayload bool) *segment.Message {
	m := &segment.Message{Destination: to, Body: p.Payload, Encoding: segment.Bytes, Properties: plainProperties[p.QoS][p.Retain],
		Persistent: p.QoS > 0, Priority: segment.DefaultPriority, Timestamp: time.Now().UnixMilli()}
	if !ownsPayload {
		m.Body = bytes.Clone(m.Body)
	}
	var added, original []byte
	users, exact := 0, true
	for v := range p.Properties.All {
		if v.Property.TravelsWithMessage() {
			original = v.Append(original)
		}
		switch v.Property {
		case packet.MessageExpiry:
			m.Expiration = m.Timestamp + 1000*int64(max(v.Number, 1))
		case packet.PayloadFormat:
			if v.Number == 1 && utf8.Valid(m.Body) {
				m.Encoding = segment.Text
			}
			exact = exact && m.Encoding == segment.Text
		case packet.ResponseTopic:
			m.ReplyTo = n.destination(string(v.Bytes[:min(len(v.Bytes), maxNameLength)]))
			exact = exact && !n.virtual && n.replyName(m.ReplyTo) == string(v.Bytes)
		case packet.CorrelationData:
			m.CorrelationID = correlationID(v.Bytes)
		case packet.ContentType:
			added = segment.AppendProperty(added, contentTypeProperty, segment.StringValue(string(v.Bytes)))
		case packet.UserProperty:
			if users++; users > maxUserProperties || isReserved(string(v.Name)) || has(added, string(v.Name)) {
				exact = false
			} else {
				added = segment.AppendProperty(added, string(v.Name), segment.StringValue(string(v.Bytes)))
			}
		}
	}
	if !exact {
		added = segment.AppendProperty(added, originalProperty, segment.StringValue(base64.StdEncoding.EncodeToString(original)))
	}
	m.Properties += segment.Properties(added)
	return m
}

func has(properties []byte, name string) bool {
	_, found := segment.Properties(properties).Get(name)
	return found
}

func correlationID(data []byte) string {
	if len(data) > 0 && packet.IsText(string(data)) && !bytes.HasPrefix(data, []byte(binaryPrefix)) {
		return string(data)
	}
	return binaryPrefix + base64.StdEncoding.EncodeToString(data)
}

func correlationData(id string) []byte {
	if encoded, ok := strings.CutPrefix(id, binaryPrefix); ok {
		if data, err := base64.StdEncoding.DecodeString(encoded); err == nil && correlationID(data) == id {
			return data
		}
	}
	return []byte(id)
}

// marks is what a message's properties say to MQTT.
type marks struct {
	qos              uint8
	retain, retained bool
}

func marksOf(m *segment.Message) marks {
	found := marks{qos: 1} // for a message that names none: nobody gets less than its sender meant
	for name, v := range m.Properties.All() {
		switch name {
		case link.QoSProperty:
			if text := v.String(); len(text) == 1 && text[0]-'0' <= 2 {
				found.qos = text[0] - '0'
			}
		case retain.RequestProperty:
			found.retain = v.String() == "true"
		case retain.MarkProperty:
			found.retained = v.String() == "true"
		}
	}
	return found
}

// payloadOf returns a body as MQTT shows it. One that cannot be read comes as it is stored.
func payloadOf(m *segment.Message) (payload []byte, text bool) {
	var err error
	switch m = convert.ToJMS(m); m.Encoding {
	case segment.JMSMap:
		var entries segment.Properties
		entries, err = jmsbody.Map(m)
		var shown []string
		for name, v := range entries.All() {
			shown = append(shown, name+"="+v.String())
		}
		payload = []byte("{" + strings.Join(shown, ", ") + "}")
	case segment.JMSStream, segment.JMSObject:
		payload, err = jmsbody.Content(m)
	default:
		payload, text, err = convert.Plain(m)
	}
	if err != nil {
		return m.Body, false
	}
	return payload, text
}

// appendProperties appends a message's MQTT 5 properties.
func (n naming) appendProperties(b []byte, m *segment.Message, isText bool) []byte {
	if m.Expiration > 0 {
		left := (m.Expiration - time.Now().UnixMilli() + 999) / 1000
		b = packet.AppendNumber(b, packet.MessageExpiry, uint32(min(max(left, 1), math.MaxUint32)))
	}
	if v, ok := m.Properties.Get(originalProperty); ok { // which any sender can set
		if original, err := base64.StdEncoding.DecodeString(v.Text); err == nil && packet.AreOfMessage(original) {
			return append(b, original...)
		}
	}
	if isText {
		b = packet.AppendNumber(b, packet.PayloadFormat, 1)
	}
	if !m.ReplyTo.IsZero() {
		if name := n.replyName(m.ReplyTo); packet.IsTopic(name) {
			b = packet.AppendText(b, packet.ResponseTopic, name)
		}
	}
	if m.CorrelationID != "" {
		if data := correlationData(m.CorrelationID); len(data) <= packet.MaxText {
			b = packet.AppendText(b, packet.CorrelationData, data)
		}
	}
	if v, ok := m.Properties.Get(contentTypeProperty); ok && packet.IsText(v.String()) {
		b = packet.AppendText(b, packet.ContentType, v.String())
	}
	_, shown := m.Properties.Stamps()
	for name, v := range shown.All() {
		if !isReserved(name) && v.Type <= segment.String && packet.IsText(name) && packet.IsText(v.String()) {
			b = packet.AppendUser(b, name, v.String())
		}
	}
	return b
}
