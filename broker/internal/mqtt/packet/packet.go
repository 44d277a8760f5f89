// Package packet reads what an MQTT client sends and writes what a broker
// answers, in versions 3.1, 3.1.1 and 5. A packet is
//
//	type (4 bits) | flags (4 bits) | size of the body (1 to 4 bytes) | body
//
// Whatever the specifications call malformed or a protocol error, and a packet
// shows by itself, is refused here. Decoded byte slices are parts of the input.
package packet

import "fmt"

// Version is the protocol level that a client names.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// Type is the kind of a packet.
type Type uint8

// The types, in the order of their numbers.
const (
	CONNECT Type = iota + 1
	CONNACK
	PUBLISH
	PUBACK
	PUBREC
	PUBREL
	PUBCOMP
	SUBSCRIBE
	SUBACK
	UNSUBSCRIBE
	UNSUBACK
	PINGREQ
	PINGRESP
	DISCONNECT
	AUTH
)

// Reason is an MQTT 5 reason code. Those from Failed on are failures.
type Reason uint8

// The reasons that the broker gives or acts on.
const (
	Success            Reason = 0x00
	NoSuchSubscription Reason = 0x11
	Failed             Reason = 0x80
	Malformed          Reason = 0x81
	ProtocolError      Reason = 0x82
	UnsupportedVersion Reason = 0x84
	BadClientID        Reason = 0x85
	BadCredentials     Reason = 0x86
	NotAuthorized      Reason = 0x87
	Unavailable        Reason = 0x88
	ShuttingDown       Reason = 0x8B
	BadAuthMethod      Reason = 0x8C
	KeepAliveTimeout   Reason = 0x8D
	TakenOver          Reason = 0x8E
	BadFilter          Reason = 0x8F
	BadTopic           Reason = 0x90
	NoSuchID           Reason = 0x92
	BadAlias           Reason = 0x94
	TooLarge           Reason = 0x95
	OverQuota          Reason = 0x97
)

// Error is a fault of the client's, with the reason that it is given.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf makes an Error.
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

// MaxSize is the size of the largest body that the format can announce.
const MaxSize = 1<<28 - 1

// Header is the start of a packet.
type Header struct {
	Type   Type
	Flags  uint8
	Length int // of the header itself
	Size   int // of the body
}

// ParseHeader reads the header at the start of b. Its Length is 0 if more bytes are needed.
func ParseHeader(b []byte) (Header, error) {
	size := 0
	for i := 1; i < len(b); i++ {
		size |= int(b[i]&0x7f) << (7 * (i - 1))
		switch {
		case b[i] < 0x80:
			return Header{Type(b[0] >> 4), b[0] & 0xf, i + 1, size}, nil
		case i == 4:
			return Header{}, Errorf(Malformed, "a packet's length has more than four bytes")
		}
	}
	return Header{}, nil
}

// Connect is a CONNECT.
type Connect struct {
	Version        Version
	ClientID       string
	User, Password string
	Clean          bool
	KeepAlive      uint16 // seconds
	Properties     Properties
	Will           *Publish
}

// Publish is a PUBLISH, or a will.
type Publish struct {
	Topic       []byte
	ID          uint16
	QoS         uint8
	Retain, Dup bool
	Properties  Properties
	Payload     []byte
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type   Type
	ID     uint16
	Reason Reason
}

// Subscribe is a SUBSCRIBE.
type Subscribe struct {
	ID             uint16
	SubscriptionID uint32 // 0 for none
	Filters        []Filter
}

// Filter is one entry of a SUBSCRIBE.
type Filter struct {
	Name    string
	Options Options
}

// Options is what a client asks of a subscription.
type Options uint8

// The options besides the QoS.
const (
	NoLocal Options = 4 << iota
	RetainAsPublished
	RetainedIfNew
	NoRetained
)

// QoS returns the highest QoS to deliver at.
func (o Options) QoS() uint8 { return uint8(o & 3) }

// Unsubscribe is an UNSUBSCRIBE.
type Unsubscribe struct {
	ID      uint16
	Filters []string
}

// Disconnect is a DISCONNECT.
type Disconnect struct {
	Reason     Reason
	Properties Properties
}
