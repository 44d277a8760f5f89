package openwire

import (
	"fmt"

	"github.com/weirmq/weirmq/segment"
)

// The types of message, and of its id.
const (
	codeEmptyMessage = 23
	codeBytesMessage = 24
	codeTextMessage  = 28
	codeBlobMessage  = 29
	codeMessageID    = 110
)

// encodings lists the types of message from codeEmptyMessage on.
var encodings = []segment.Encoding{
	segment.JMSEmpty, segment.JMSBytes, segment.JMSMap, segment.JMSObject, segment.JMSStream, segment.JMSText, segment.JMSBlob,
}

func isMessage(code byte) bool { return code >= codeEmptyMessage && code <= codeBlobMessage }

// messageID is null without a producer.
type messageID struct {
	text     string // shown in place of the rest, if set
	producer ref
	sequence int64
	tag      int64 // the brokerSequenceId
}

func (c *coder) messageID(id *messageID) {
	var code byte
	if id.producer.kind != 0 {
		code = codeMessageID
	}
	switch code = c.begin(code); code {
	case 0:
	case codeMessageID:
		if c.version >= 10 {
			c.str(&id.text)
		}
		c.cached(&id.producer)
		c.long(&id.sequence)
		c.long(&id.tag)
	default:
		c.fail(fmt.Errorf("an object of type %d stands where a message id belongs", code))
	}
}

type message struct {
	header
	kind                                     byte
	producer, transaction                    ref
	destination, original, replyTo           ref
	messageID                                messageID
	groupID, correlationID, jmsType, userID  string
	groupSequence, redeliveries              int32
	expiration, timestamp                    int64
	enteredBroker, leftBroker                int64
	priority                                 byte
	persistent, compressed, firstOfGroupHere bool
	content, properties                      []byte
	subject                                  object // of an advisory
	blob                                     blob
	path                                     []ref // the brokers that it has come through
	// arrival is when this broker got a message that it passes on. ActiveMQ keeps it and has no use for it.
	arrival int64
}

func (m *message) code() byte { return m.kind }
func (m *message) fields(c *coder) {
	m.header.fields(c)
	c.cached(&m.producer)
	c.cached(&m.destination)
	c.cached(&m.transaction)
	c.cached(&m.original)
	c.messageID(&m.messageID)
	c.skipCached() // original transaction
	c.str(&m.groupID)
	c.i32(&m.groupSequence)
	c.str(&m.correlationID)
	c.bool(&m.persistent)
	c.long(&m.expiration)
	c.i8(&m.priority)
	c.ref(&m.replyTo)
	c.long(&m.timestamp)
	c.str(&m.jmsType)
	c.bytes(&m.content)
	c.bytes(&m.properties)
	c.object(&m.subject)
	c.skipCached() // target consumer
	c.bool(&m.compressed)
	c.i32(&m.redeliveries)
	c.refs(&m.path)
	c.long(&m.arrival)
	c.str(&m.userID)
	c.skipFlags(1) // came over a bridge
	if c.version >= 2 {
		c.skipFlags(1) // droppable
	}
	if c.version >= 3 {
		c.skipRefs() // cluster
		c.long(&m.enteredBroker)
		c.long(&m.leftBroker)
	}
	if c.version >= 10 {
		c.bool(&m.firstOfGroupHere)
	}
	if m.kind == codeBlobMessage && c.version >= 3 {
		m.blob.fields(c)
	}
}

// size is about the bytes of the message's frame, and as a rule no less.
func (m *message) size() int {
	return messageCharge + len(m.content) + len(m.properties) + len(m.correlationID) + len(m.jmsType) + len(m.groupID)
}

// blob points to a body that is kept elsewhere. In loose encoding, it is the stored body of its message.
type blob struct {
	url, mimeType   string
	deletedByBroker bool
}

func (b *blob) fields(c *coder) {
	c.str(&b.url)
	c.str(&b.mimeType)
	c.bool(&b.deletedByBroker)
}

type messageDispatch struct {
	header
	consumer, destination ref
	message               object // null ends a browse or a pull
	redeliveries          int32
}

func (*messageDispatch) code() byte { return codeMessageDispatch }
func (d *messageDispatch) fields(c *coder) {
	d.header.fields(c)
	c.cached(&d.consumer)
	c.cached(&d.destination)
	c.object(&d.message)
	c.i32(&d.redeliveries)
}

type messageAck struct {
	header
	destination, transaction, consumer ref
	ackType                            byte
	first, last                        messageID
	count                              int32
	cause                              exception
}

func (*messageAck) code() byte { return codeMessageAck }
func (a *messageAck) fields(c *coder) {
	a.header.fields(c)
	c.cached(&a.destination)
	c.cached(&a.transaction)
	c.cached(&a.consumer)
	c.i8(&a.ackType)
	c.messageID(&a.first)
	c.messageID(&a.last)
	c.i32(&a.count)
	if c.version >= 7 {
		c.exception(&a.cause)
	}
}

type messagePull struct {
	header
	consumer, destination ref
	timeout               int64 // in milliseconds; 0 waits for ever, and -1 not at all
}

func (*messagePull) code() byte { return codeMessagePull }
func (p *messagePull) fields(c *coder) {
	p.header.fields(c)
	if c.version >= 2 {
		c.cached(&p.consumer)
		c.cached(&p.destination)
		c.long(&p.timeout)
	}
	if c.version >= 3 {
		c.skipStr() // correlation id
		c.messageID(&messageID{})
	}
}

// producerAck gives bytes of its window back to a producer.
type producerAck struct {
	header
	producer ref
	size     int32
}

func (*producerAck) code() byte { return codeProducerAck }
func (a *producerAck) fields(c *coder) {
	a.header.fields(c)
	if c.version >= 3 {
		c.ref(&a.producer)
		c.i32(&a.size)
	}
}
