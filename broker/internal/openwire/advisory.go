package openwire

import (
	"encoding/json"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// advisorySubject turns the body of an advisory into the command that JMS
// clients expect in it. It is nil for an event that has none.
func advisorySubject(body []byte) object {
	var a link.Advisory
	switch err := json.Unmarshal(body, &a); {
	case err != nil:
	case a.Destination != nil:
		info := &destinationInfo{destination: destinationRef(a.Destination.Destination)}
		if a.Destination.ConnectionID != "" {
			info.connection = ref{kind: codeConnectionID, text: a.Destination.ConnectionID}
		}
		if a.Destination.Removed {
			info.operation = destinationRemove
		}
		return info
	case a.Connection != nil:
		return &connectionInfo{
			connection: ref{kind: codeConnectionID, text: a.Connection.ID},
			clientID:   a.Connection.ClientID, user: a.Connection.User, remote: a.Connection.Remote,
		}
	case a.Consumer != nil:
		return &consumerInfo{
			consumer: parseNumberedID(codeConsumerID, a.Consumer.ID), destination: destinationRef(a.Consumer.Destination),
			clientID: a.Consumer.ClientID, selector: a.Consumer.Selector, durable: a.Consumer.Durable,
			prefetch: int32(a.Consumer.Prefetch), browser: a.Consumer.Browser, exclusive: a.Consumer.Exclusive,
		}
	case a.Producer != nil:
		return &producerInfo{producer: parseNumberedID(codeProducerID, a.Producer.ID), destination: destinationRef(a.Producer.Destination)}
	case a.Remove != nil:
		return &removeInfo{target: removedID(a.Remove)}
	case a.Message != nil:
		if m, _, err := segment.ReadMessage(a.Message.Encoded); err == nil {
			return new(outgoing).from(m)
		}
	}
	return nil
}

func removedID(a *link.RemoveAdvisory) ref {
	switch a.Kind {
	case "consumer":
		return parseNumberedID(codeConsumerID, a.ID)
	case "producer":
		return parseNumberedID(codeProducerID, a.ID)
	}
	return ref{kind: codeConnectionID, text: a.ID}
}
