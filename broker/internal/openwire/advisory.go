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
	if json.Unmarshal(body, &a) != nil {
		return nil
	}
	return subjectOf(&a)
}

func subjectOf(a *link.Advisory) object {
	switch {
	case a.Unsubscribed != nil:
		return &removeSubscriptionInfo{clientID: a.Unsubscribed.ClientID, name: a.Unsubscribed.Name}
	case a.Destination != nil:
		info := &destinationInfo{destination: destinationRef(a.Destination.Destination), path: brokerRefs(a.Destination.Path)}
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
			path: brokerRefs(a.Consumer.Path),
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

// newsOf undoes subjectOf for what bridges heed. For anything else it is empty.
func newsOf(subject object) (a link.Advisory) {
	switch s := subject.(type) {
	case *consumerInfo:
		a.Consumer = &link.ConsumerAdvisory{ID: s.consumer.numberedID(), Destination: s.destination.destination(),
			ClientID: s.clientID, Selector: s.selector, Durable: s.durable, Browser: s.browser, Path: brokerIDs(s.path)}
	case *removeInfo:
		a.Remove = &link.RemoveAdvisory{Kind: "consumer", ID: s.target.numberedID()}
	case *removeSubscriptionInfo:
		a.Unsubscribed = &link.UnsubscribeAdvisory{ClientID: s.clientID, Name: s.name}
	case *destinationInfo:
		a.Destination = &link.DestinationAdvisory{Destination: s.destination.destination(), Removed: s.operation == destinationRemove, Path: brokerIDs(s.path)}
	}
	return a
}
