package segment

import (
	"strconv"
	"strings"
)

// The names of the stamps.
const (
	ArrivalStamp     = "JMSActiveMQBrokerInTime"
	TransactionStamp = "JMSXProducerTXID"
	PathStamp        = "JMSActiveMQBrokerPath"
)

// Stamps is what the broker notes on a message that it accepts. They are stored as its first
// properties, and only where they say something, so most messages pay nothing for them.
type Stamps struct {
	// Arrived is in milliseconds since 1970. It is 0 if the message's own timestamp is close enough.
	Arrived int64
	// Transaction tells a connection's transactions apart. It is 0 outside of one.
	Transaction int64
	// Path lists the other brokers that it has come through, as "[first][second]".
	Path string
}

// WithStamps returns the properties with these stamps and no others.
func (p Properties) WithStamps(s Stamps) Properties {
	if strings.Contains(string(p), "JMS") {
		p = p.Without(ArrivalStamp).Without(TransactionStamp).Without(PathStamp)
	}
	if s == (Stamps{}) {
		return p
	}
	b := make([]byte, 0, 64)
	if s.Arrived != 0 {
		b = AppendProperty(b, ArrivalStamp, Value{Type: Long, Number: s.Arrived})
	}
	if s.Transaction != 0 {
		b = AppendProperty(b, TransactionStamp, Value{Type: Long, Number: s.Transaction})
	}
	if s.Path != "" {
		b = AppendProperty(b, PathStamp, StringValue(s.Path))
	}
	return Properties(string(b) + string(p))
}

// Stamps splits the stamps from the properties that a consumer is shown.
func (p Properties) Stamps() (s Stamps, shown Properties) {
	for {
		name, v, rest, _ := cutProperty(string(p))
		switch {
		case name == ArrivalStamp && v.Type == Long:
			s.Arrived = v.Number
		case name == TransactionStamp && v.Type == Long:
			s.Transaction = v.Number
		case name == PathStamp && v.Type == String:
			s.Path = v.Text
		default:
			return s, p
		}
		p = Properties(rest)
	}
}

// ConnectionID returns the id of the connection that sent the message.
func (id MessageID) ConnectionID() string {
	connection := id.Producer
	for range 2 {
		connection = connection[:max(0, strings.LastIndexByte(connection, ':'))]
	}
	return connection
}

// TransactionID returns the JMS form of the id of the transaction that sent the message, or nothing.
func (m *Message) TransactionID() string {
	if stamps, _ := m.Properties.Stamps(); stamps.Transaction != 0 {
		return "TX:" + m.ID.ConnectionID() + ":" + strconv.FormatInt(stamps.Transaction, 10)
	}
	return ""
}
