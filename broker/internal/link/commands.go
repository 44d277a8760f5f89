package link

import (
	"time"

	"github.com/weirmq/weirmq/segment"
)

// Command is a pointer to one of the structs that embed Header.
type Command interface{ Head() *Header }

// Header says which command this is and on whose behalf.
type Header struct {
	Seq  uint64 // 0 for a command that is neither answered nor sent again
	Conn uint64 // unique in its instance
}

// Head implements Command.
func (h *Header) Head() *Header { return h }

// Connect admits a connection that its instance has authenticated.
type Connect struct {
	Header
	// ID is unique in the cluster. A second connection of the same user with this id replaces the first.
	ID       string
	ClientID string
	User     string
	Groups   []string
	Protocol string
	Remote   string
	// A fault-tolerant client may repeat sends after it has reconnected.
	FaultTolerant, Reconnected bool
	// Peer is the id of the other broker, for a bridge. It needs Format2.
	Peer string
	// Quiet connections, such as those behind HTTP requests, cause no advisory.
	Quiet  bool
	Device *Device // of an MQTT client
}

// Disconnect ends a connection. It is confirmed once all that the connection sent has taken effect.
type Disconnect struct {
	Header
	Abandon bool // drop the sends that flow control still holds
}

// Sync is confirmed once the connection's earlier commands are durable, held sends apart.
type Sync struct {
	Header
	// Rejoined is an open XA branch that a failover client has started again, and of which it would repeat only the rest.
	Rejoined string
	// Replayed is a branch that such a client is repeating. The command fails if that was Rejoined.
	Replayed string
}

// Send publishes a message.
type Send struct {
	Header
	// Producer is unique in its connection. Flow control holds each back on its own, in order.
	Producer uint64
	Message  *segment.Message
	// Once, if set, is a QoS 2 packet identifier. It is noted in the session together
	// with the message, and a send whose identifier is noted already does nothing.
	Once uint16
	// Crossing is set on a connection that has a Peer.
	Crossing *Crossing
}

// Announce tells of a producer, for advisories and an early check of its rights.
type Announce struct {
	Header
	ID          string
	Destination segment.Destination
	Gone        bool
	// Strict refuses a temporary destination that has gone, which is otherwise only refused at a send.
	Strict bool
}

// Subscribe adds a consumer. It gets no delivery before this is confirmed.
type Subscribe struct {
	Header
	Consumer    uint64 // unique in its instance
	ID          string // what advisories and operators call it: "connection:session:consumer"
	Destination segment.Destination
	Selector    string
	Durable     string // the subscription's name
	Prefetch    int    // 0 to deliver only on Pull
	// DefaultPrefetch says that the client did not choose Prefetch, so a policy may.
	DefaultPrefetch bool
	PendingLimit    int
	// Path lists the brokers that lie behind a bridge's consumer, the farthest first. It needs Format2.
	Path     []string
	Priority int

	Exclusive, NoLocal, Retroactive, Browser bool

	// Shared names a subscription whose messages each go to one of its consumers. With Durable,
	// which is then the same name, it outlasts them. Global leaves the client id out of its key.
	Shared string
	Global bool
	// Sifts says that the protocol drops the messages of topics that the user may not read. It needs Format2.
	Sifts bool
}

// GlobalClientID stands for the client id of a global subscription.
const GlobalClientID = "(global)"

// Unsubscribe stops a consumer and takes its messages back, except those to
// Keep, for which a later Unsubscribe will come.
type Unsubscribe struct {
	Header
	Consumer uint64
	Seen     []Ref // these reached the application, so their next delivery is a repeat
	Keep     []Ref
}

// Outcome is what a consumer made of a message.
type Outcome uint8

// The outcomes.
const (
	Consumed Outcome = iota
	Rejected
	Expired
	Released // it is to come again, as if it had not been delivered
	Failed   // it is to come again, and this delivery counts
)

// GivesBack reports whether the message is to come again.
func (o Outcome) GivesBack() bool { return o == Released || o == Failed }

// Settlement is a consumer's verdict on some of its messages.
type Settlement struct {
	Consumer uint64
	Refs     []Ref
	Outcome  Outcome
	Cause    string // of a rejection
	// Amendment is properties that a message gains if it is given back or rejected.
	Amendment segment.Properties
}

// Ack settles messages.
type Ack struct {
	Header
	Settlement
	Awaited bool // the client waits for the confirmation
}

// Commit makes a transaction's sends and settlements take effect together.
// With an XID it only prepares them, and a Decide follows.
type Commit struct {
	Header
	Producer    uint64
	XID         string
	Messages    []*segment.Message
	Settlements []Settlement
}

// Decide commits or rolls back a prepared branch.
type Decide struct {
	Header
	XID    string
	Commit bool
}

// Recover asks for the XIDs of the prepared branches, as a JSON array.
type Recover struct{ Header }

// Create adds a destination. A temporary one belongs to the connection.
type Create struct {
	Header
	Destination segment.Destination
}

// Delete removes a destination that has no consumers, with its messages.
type Delete struct {
	Header
	Destination segment.Destination
}

// RemoveDurable deletes an idle durable subscription of the connection's client id.
type RemoveDurable struct {
	Header
	Name   string
	Global bool
}

// FindDurable asks what a durable subscription takes. The answer is a FoundDurable in JSON.
type FindDurable struct {
	Header
	Name   string
	Global bool
}

// FoundDurable describes a durable subscription.
type FoundDurable struct {
	Destination segment.Destination
	Selector    string
	NoLocal     bool
}

// Operate is an operator's question or order, in JSON, and so is its answer.
type Operate struct {
	Header
	Request []byte
}

// Credit frees places in a consumer's prefetch window, or takes them back. It has no Seq.
type Credit struct {
	Header
	Consumer uint64
	Count    int
}

// Resize changes a consumer's prefetch. It has no Seq.
type Resize struct {
	Header
	Consumer uint64
	Prefetch int
}

// Pull asks for one delivery. It waits for ever if Timeout is 0, and not at all if it is negative. It has no Seq.
type Pull struct {
	Header
	Consumer uint64
	Timeout  time.Duration
}

// Drain asks for a delivery without a message, whose number is Serial, once the consumer
// has had all that waits for it or has no credit left. It has no Seq.
type Drain struct {
	Header
	Consumer, Serial uint64
}

// Flushed frees bytes of a connection's Window. It has no Seq.
type Flushed struct {
	Header
	Bytes int
}

// Forget says that the failure of a command has been heard, so it will not come again. It has no Seq.
type Forget struct {
	Header
	Failed uint64
}
