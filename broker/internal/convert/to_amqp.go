package convert

import (
	"errors"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// AMQPBody is the body section of a message from another protocol.
type AMQPBody struct {
	// The section is Head and then Data, which saves a large body a copy.
	Head, Data  []byte
	Type        int64  // for the TypeAnnotation
	ContentType string // set if the body cannot be understood without
}

// ToAMQP returns a body in the section that stands for its JMS type, or in the one that its
// FormProperty names. If it cannot be read, the message that is returned says so, as with ToJMS.
func ToAMQP(m *segment.Message) (*segment.Message, AMQPBody) {
	m = ToJMS(m)
	form, _ := m.Properties.Get(FormProperty)
	body, err := amqpBody(m, form.Number)
	if err != nil {
		return unreadable(m, err), dataBody(m.Body, typeBytes, formData)
	}
	return m, body
}

func amqpBody(m *segment.Message, form int64) (AMQPBody, error) {
	value := codec.AppendDescriptor(nil, codec.IsValue)
	switch m.Encoding {
	case segment.JMSEmpty:
		return AMQPBody{Type: typePlain}, nil
	case segment.JMSBlob:
		return AMQPBody{}, errors.New("a blob message has no form in AMQP")
	case segment.JMSObject:
		data, err := jmsbody.Content(m)
		body := dataBody(data, typeObject, form)
		body.ContentType = serializedType
		return body, err
	case segment.JMSMap:
		entries, err := jmsbody.Map(m)
		start := len(value)
		for name, entry := range entries.All() {
			value = AppendAMQPValue(AppendAMQPText(value, name), entry)
		}
		return AMQPBody{Head: codec.Enclose(value, codec.Map, start), Type: typeMap}, err
	case segment.JMSStream:
		if form == formSequence {
			value = codec.AppendDescriptor(nil, codec.IsSequence)
		}
		start := len(value)
		err := jmsbody.Stream(m, func(item segment.Value) { value = AppendAMQPValue(value, item) })
		return AMQPBody{Head: codec.Enclose(value, codec.List, start), Type: typeStream}, err
	}
	data, isText, err := jmsbody.Plain(m)
	switch {
	case !isText || !utf8.Valid(data):
		return dataBody(data, typeBytes, form), err
	case form == formData || form == formNone && len(data) == 0:
		return dataBody(data, typeText, form), err
	case m.Encoding == segment.JMSText && len(m.Body) == 0:
		return AMQPBody{Head: codec.AppendNull(value), Type: typeText}, err
	}
	return AMQPBody{Head: codec.AppendSize(value, codec.String, len(data)), Data: data, Type: typeText}, err
}

func dataBody(data []byte, jmsType, form int64) AMQPBody {
	section := codec.IsData
	if form == formNone && len(data) == 0 {
		return AMQPBody{Type: jmsType}
	} else if form == formBinary {
		section = codec.IsValue
	}
	return AMQPBody{Head: codec.AppendSize(codec.AppendDescriptor(nil, section), codec.Binary, len(data)), Data: data, Type: jmsType}
}
