package convert

import (
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// The properties by which ActiveMQ tells JMS consumers what an AMQP message was like.
const (
	// NativeProperty marks bytes that are a whole encoded AMQP message.
	NativeProperty     = "JMS_AMQP_NATIVE"
	HeaderProperty     = "JMS_AMQP_HEADER"
	PropertiesProperty = "JMS_AMQP_PROPERTIES"
	FormProperty       = "JMS_AMQP_ORIGINAL_ENCODING"
)

// The values of FormProperty.
const (
	formNone = 1 + iota
	formData
	formSequence
	formNull
	formString
	formBinary
	formMap
	formList
)

// What Qpid JMS says of a message's type.
const (
	TypeAnnotation = "x-opt-jms-msg-type"
	serializedType = "application/x-java-serialized-object"
)

// The values of TypeAnnotation.
const (
	typePlain = iota
	typeObject
	typeMap
	typeBytes
	typeStream
	typeText
)

// True is the value of a property that is a mark.
var True = segment.Value{Type: segment.Bool, Number: 1}

func fromAMQP(m *segment.Message) (*segment.Message, error) {
	var sent codec.Message
	if err := sent.Read(m.Body); err != nil {
		return nil, fmt.Errorf("the body is no AMQP message: %w", err)
	}
	converted, properties := *m, []byte(m.Properties)
	if sent.HasHeader {
		properties = segment.AppendProperty(properties, HeaderProperty, True)
	}
	if sent.HasProperties {
		properties = segment.AppendProperty(properties, PropertiesProperty, True)
	}
	var form int64
	if converted.Encoding, converted.Body, form = jmsBody(&sent); form == 0 {
		converted.Encoding, converted.Body = segment.Bytes, m.Body
		properties = segment.AppendProperty(properties, NativeProperty, True)
	} else {
		properties = segment.AppendProperty(properties, FormProperty, segment.Value{Type: segment.Short, Number: form})
	}
	converted.Properties = segment.Properties(properties)
	return &converted, nil
}

// jmsBody returns a form of 0 for a body that JMS has no type for.
func jmsBody(sent *codec.Message) (encoding segment.Encoding, body []byte, form int64) {
	contentType := string(sent.Properties.ContentType)
	first := sent.Content()
	switch t := first.Type(); {
	case sent.BodyKind == 0:
		hint := sent.Annotations.Get(TypeAnnotation)
		if encoding = dataEncoding(contentType, nil); encoding == segment.Bytes && (contentType != "" || hint != nil) && hint.Int() == typePlain {
			encoding = segment.JMSEmpty
		}
		return encoding, nil, formNone
	case sent.BodyKind == codec.IsData:
		for section := range sent.Body() {
			if data := section.Bytes(); body == nil {
				body = data[:len(data):len(data)]
			} else {
				body = append(body, data...)
			}
		}
		return dataEncoding(contentType, body), body, formData
	case sent.BodyKind == codec.IsSequence:
		return streamBody(sent, formSequence)
	case t == codec.List:
		return streamBody(sent, formList)
	case t == codec.Null:
		return segment.JMSText, nil, formNull
	case first.IsText():
		return segment.Text, first.Bytes(), formString
	case t == codec.Binary && contentType == serializedType:
		return segment.JMSObject, first.Bytes(), formBinary
	case t == codec.Binary:
		return segment.Bytes, first.Bytes(), formBinary
	case t == codec.Map:
		if tagged, ok := appendTagged(nil, first, -1); ok {
			return segment.JMSMap, tagged[1:], formMap
		}
	}
	return 0, nil, 0
}

func streamBody(sent *codec.Message, form int64) (segment.Encoding, []byte, int64) {
	var body []byte
	for section := range sent.Body() {
		for item := range section.Items() {
			value, ok := JMSValue(item)
			if !ok {
				return 0, nil, 0
			}
			body = jmsbody.AppendValue(body, value)
		}
	}
	return segment.JMSStream, body, form
}

func dataEncoding(contentType string, data []byte) segment.Encoding {
	if contentType == "" {
		return segment.Bytes
	}
	name, parameters, _ := mime.ParseMediaType(contentType) // what cannot be read names no text
	kind, subtype, _ := strings.Cut(name, "/")
	isText := kind == "text"
	switch subtype[strings.LastIndexByte(subtype, '+')+1:] {
	case "json", "xml", "xml-dtd", "javascript", "ecmascript":
		isText = isText || kind == "application"
	}
	switch charset := strings.ToLower(parameters["charset"]); {
	case name == serializedType:
		return segment.JMSObject
	case isText && (charset == "" || charset == "utf-8" || charset == "us-ascii") && utf8.Valid(data):
		return segment.Text
	}
	return segment.Bytes
}
