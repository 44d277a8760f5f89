package openwire

import (
	"bytes"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

const (
	// messageCharge is what a client takes from a producer's window for each message, besides its content and properties.
	messageCharge  = 1024
	maxPriority    = 9
	maxProducerIDs = 1024
)

type producer struct {
	id       ref
	flow     uint64 // its number for flow control
	windowed bool
}

// newFlow returns a number that flow control holds back apart from all others. Unannounced producers share 0.
func (k *client) newFlow() uint64 {
	k.lastFlow++
	return k.lastFlow
}

func (k *client) addProducer(info *producerInfo) {
	switch {
	case info.producer.kind != codeProducerID:
		k.answer(info.header, link.Errorf(link.Invalid, "a producer needs an id"))
	case k.producers.get(info.producer) != nil: // repeated by failover
		k.session.Sync(replyTo(info.header))
	default:
		undo := k.producers.add(info.producer, &producer{id: info.producer, flow: k.newFlow(), windowed: info.window > 0})
		k.session.AddProducer(info.producer.numberedID(), info.destination.destination(), &reply{header: info.header, undo: undo})
	}
}

func (k *client) send(sent *message, frameSize int) {
	var flow uint64
	var credit *producerCredit
	if p := k.producers.get(sent.producer); p != nil {
		if flow = p.flow; p.windowed && !sent.wantsResponse {
			credit = &producerCredit{p, int32(messageCharge + len(sent.content) + len(sent.properties))}
		}
	}
	k.sentAsync = k.sentAsync || !sent.wantsResponse && credit == nil && sent.transaction.kind == 0
	m, err := k.stored(sent, frameSize)
	switch {
	case sent.transaction.kind != 0:
		k.sendInTransaction(sent, m, err)
	case err != nil:
		k.answer(sent.header, err)
	case credit != nil:
		k.session.Send(m, flow, credit)
		return
	default:
		k.session.Send(m, flow, replyTo(sent.header))
	}
	if credit != nil {
		k.session.Emit(credit)
	}
}

func (k *client) sendInTransaction(sent *message, m *segment.Message, malformed error) {
	tx, err := k.transaction(sent.transaction)
	switch {
	case err != nil:
		k.answer(sent.header, err)
	case malformed != nil:
		if !sent.wantsResponse { // the client may commit before it hears of this
			tx.Doom(malformed.Error())
		}
		k.answer(sent.header, malformed)
	default:
		k.session.SendIn(tx, m, replyTo(sent.header))
	}
}

func (k *client) stored(sent *message, frameSize int) (*segment.Message, error) {
	m, err := storedMessage(sent, frameSize, k.producerIDs)
	switch {
	case err != nil:
		return nil, err
	case k.authenticated && (sent.messageID.producer.text != k.id.text || sent.messageID.producer.value == unnumbered):
		// With another's id, it could have that one's later messages dropped as repeats.
		return nil, link.Errorf(link.Forbidden, "the message's id belongs to another connection")
	}
	m.Properties = m.Properties.Without(segment.OwnIDProperty) // a message that is sent on has a new id
	return m, nil
}

// storedMessage returns a sent message as the broker keeps it.
func storedMessage(sent *message, frameSize int, ids producerIDs) (*segment.Message, error) {
	properties, err := jmsbody.DecodeProperties(sent.properties)
	switch {
	case err != nil:
		return nil, link.Errorf(link.Invalid, "the message's properties cannot be read: %v", err)
	case sent.destination.destination().IsZero():
		return nil, errNoDestination
	case sent.messageID.producer.kind != codeProducerID:
		return nil, link.Errorf(link.Invalid, "a message needs an id")
	case len(sent.messageID.producer.text) > session.MaxNameLength:
		return nil, link.Errorf(link.OverLimit, "over the limit of %d bytes in a producer id", session.MaxNameLength)
	}
	m := &segment.Message{
		ID:          ids.stored(&sent.messageID),
		Destination: sent.destination.destination(), Original: sent.original.destination(), ReplyTo: sent.replyTo.destination(),
		CorrelationID: sent.correlationID, Type: sent.jmsType, GroupID: sent.groupID, GroupSequence: sent.groupSequence,
		Properties: properties,

		Timestamp: sent.timestamp, Expiration: sent.expiration,
		Priority: uint8(max(0, min(int8(sent.priority), maxPriority))), Persistent: sent.persistent,
		Encoding: encodings[sent.kind-codeEmptyMessage], Compressed: sent.compressed,
	}
	switch {
	case sent.kind == codeBlobMessage:
		var loose coder
		sent.blob.fields(&loose)
		m.Body = loose.buf
	case frameSize > maxBuffered && len(sent.content) > frameSize-frameSize/8:
		m.Body = sent.content // the frame has memory of its own, and little else is in it
	default:
		m.Body = bytes.Clone(sent.content)
	}
	return m, nil
}

// producerIDs saves making the same text for each message.
type producerIDs map[ref]string

func (ids producerIDs) stored(id *messageID) segment.MessageID {
	text, ok := ids[id.producer]
	if !ok {
		if len(ids) >= maxProducerIDs {
			clear(ids)
		}
		text = id.producer.numberedID()
		ids[id.producer] = text
	}
	return segment.MessageID{Producer: text, Sequence: id.sequence}
}
