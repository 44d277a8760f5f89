package openwire

import (
	"strconv"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// crossedMessage is storedMessage for a message from another broker, which keeps what its first broker gave it.
func crossedMessage(sent *message, frameSize int, ids producerIDs) (*segment.Message, error) {
	m, err := storedMessage(sent, frameSize, ids)
	if err != nil {
		return nil, err
	}
	if own := sent.messageID.text; own != "" && own != m.ID.String() {
		m.Properties = m.Properties.With(segment.OwnIDProperty, segment.StringValue(own))
	}
	m.UserID = sent.userID
	return m, nil
}

// crossingOf describes a message that has now crossed from broker to broker so many times.
// Its way is the same in a repeat, and another once the message has been here and gone back.
func crossingOf(sent *message, m *segment.Message, hops int) *link.Crossing {
	way := strconv.Itoa(hops) + " " + strconv.FormatInt(sent.arrival, 10)
	if _, dead := m.Properties.Get("dlqDeliveryFailureCause"); dead { // each copy of a message can die
		way += " " + strconv.FormatInt(sent.enteredBroker, 10) + " " + sent.original.text
	}
	return &link.Crossing{Way: way, Deliveries: uint32(max(0, sent.redeliveries))}
}

// passOn returns a delivery as a message that a producer of this broker's sends to another broker.
func (g *outgoing) passOn(o *session.Output, producer ref) *message {
	m := g.from(convert.ToJMS(o.Message))
	stamps, _ := o.Message.Properties.Stamps()
	m.destination, m.original = destinationRef(o.Destination), destinationRef(o.Original())
	m.producer, m.transaction, m.arrival, m.redeliveries = producer, ref{}, stamps.Arrived, int32(o.Deliveries)
	return m
}
