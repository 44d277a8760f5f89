package link

import "github.com/weirmq/weirmq/segment"

// AdvisoryPrefix starts the name of every advisory topic.
const AdvisoryPrefix = "ActiveMQ.Advisory."

// Advisory is the JSON body of a message with the Advisory encoding. One field is set.
type Advisory struct {
	Connection  *ConnectionAdvisory  `json:"ConnectionInfo,omitempty"`
	Consumer    *ConsumerAdvisory    `json:"ConsumerInfo,omitempty"`
	Producer    *ProducerAdvisory    `json:"ProducerInfo,omitempty"`
	Destination *DestinationAdvisory `json:"DestinationInfo,omitempty"`
	Remove      *RemoveAdvisory      `json:"RemoveInfo,omitempty"`
	Message     *MessageAdvisory     `json:"Message,omitempty"`
	// Subscription tells of a durable subscription. Only bridges get it.
	Subscription *ConsumerAdvisory    `json:"SubscriptionInfo,omitempty"`
	Unsubscribed *UnsubscribeAdvisory `json:"RemoveSubscriptionInfo,omitempty"`
}

// ConnectionAdvisory tells of a new connection.
type ConnectionAdvisory struct {
	ID       string `json:"connectionId"`
	ClientID string `json:"clientId,omitempty"`
	User     string `json:"userName,omitempty"`
	Remote   string `json:"clientIp,omitempty"`
}

// ConsumerAdvisory tells of a new or slow consumer.
type ConsumerAdvisory struct {
	ID          string              `json:"consumerId"`
	Destination segment.Destination `json:"destination"`
	ClientID    string              `json:"clientId,omitempty"`
	Selector    string              `json:"selector,omitempty"`
	Durable     string              `json:"subscriptionName,omitempty"`
	Prefetch    int                 `json:"prefetchSize"`
	Browser     bool                `json:"browser"`
	Exclusive   bool                `json:"exclusive"`
	Path        []string            `json:"brokerPath,omitempty"` // as in Subscribe
}

// UnsubscribeAdvisory tells of the end of a durable subscription.
type UnsubscribeAdvisory struct {
	ClientID string `json:"clientId"`
	Name     string `json:"subscriptionName"`
}

// ProducerAdvisory tells of a new producer.
type ProducerAdvisory struct {
	ID          string              `json:"producerId"` // "connection:session:producer"
	Destination segment.Destination `json:"destination"`
}

// DestinationAdvisory tells of a destination that came or went.
type DestinationAdvisory struct {
	ConnectionID string              `json:"connectionId,omitempty"`
	Destination  segment.Destination `json:"destination"`
	Removed      bool                `json:"removed"`
	Path         []string            `json:"brokerPath,omitempty"` // the broker that a bridge's temporary destination is from
}

// RemoveAdvisory tells of the end of a connection, consumer or producer.
type RemoveAdvisory struct {
	Kind string `json:"kind"` // connection, consumer or producer
	ID   string `json:"objectId"`
}

// MessageAdvisory carries the message that an advisory is about, without its
// body unless the policy includes it.
type MessageAdvisory struct {
	ID          string              `json:"messageId"`
	Destination segment.Destination `json:"destination"`
	// Encoded is the message as segment.AppendMessage writes it.
	Encoded []byte `json:"encoded"`
}
