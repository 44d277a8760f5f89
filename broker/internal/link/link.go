// Package link is the conversation between an instance's sessions and the
// shard: batches of commands one way and of events the other. It is a function
// call at home and a TCP connection to a peer, and neither end can tell which.
//
// An instance numbers its commands and keeps each until it is confirmed. On a
// new link it describes its connections in a Resume and sends the unconfirmed
// commands again; the shard's memory of the numbers makes them take effect once.
package link

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// Uplink carries commands to the shard. It never blocks, and owns what it is given.
type Uplink func(Commands)

// Downlink carries events to an instance's sessions. It never waits for a client.
type Downlink func(Events)

// Commands is one batch from an instance.
type Commands struct {
	Resume *Resume // in the first batch of a link, and only there
	List   []Command
	// Overdraft is the bytes that open transactions hold beyond the sessions' share of
	// the memory. It is for a shard in the same process, and does not cross the wire.
	Overdraft int64
}

// Resume is what the shard has confirmed to an instance so far, on any link.
type Resume struct {
	// High is the last number used. Those up to it that the batch does not list are finished.
	High uint64
	// GivenToCrashed is the last command that an owner was given which then crashed. What that
	// owner made of those up to it without logging anything, such as a delivery, cannot be known.
	GivenToCrashed uint64
	Connections    []ResumedConnection
}

// ResumedConnection is a connection with what it has.
type ResumedConnection struct {
	Connect   *Connect
	Age       time.Duration // 0 if its instance does not say
	Unflushed int           // bytes of deliveries not yet written to the client
	Temporary []segment.Destination
	Producers []*Announce
	Consumers []ResumedConsumer
}

// ResumedConsumer is a consumer with what it has.
type ResumedConsumer struct {
	Subscribe *Subscribe
	Charged   int           // how much of its prefetch is used up
	Unsettled []Ref         // for a browser, only that of its last delivery
	Silence   time.Duration // for how long it has had messages and settled none
	Groups    []Group
	Active    bool // it has had messages, so if it is exclusive the queue is its own
	Stopped   bool // it takes no more, and only keeps what an open transaction has consumed
}

// Group is a message group of one queue.
type Group struct {
	Holder state.HolderID
	ID     string
}

// Ref names a delivered message.
type Ref struct {
	Holder state.HolderID
	Number uint64
	// Volatile messages do not survive an owner's crash, so a transaction does not miss them.
	Volatile bool
}

// Events is one batch from the shard. Its fields take effect in this order.
type Events struct {
	Epoch      uint64
	Forfeits   []Forfeit
	Results    []Result // in the order in which their clients are to hear
	Deliveries []Delivery
	Evictions  []Eviction
	// HandedOver ends the link: the owner has answered every command that it
	// acted on, so even non-persistent sends can safely be sent again.
	HandedOver bool
}

// Len returns how many events there are, the hand-over aside.
func (e *Events) Len() int {
	return len(e.Forfeits) + len(e.Results) + len(e.Deliveries) + len(e.Evictions)
}

// Forfeit names messages that a resumed consumer says it has, and that have gone to others meanwhile.
// Its instance must not name them again, or a later owner might believe it and not the others.
type Forfeit struct {
	Consumer uint64
	Refs     []Ref
}

// Result ends a command.
type Result struct {
	Seq    uint64
	Err    *Error
	Answer []byte // JSON, for Recover, Operate and the Send of a quiet connection
}

// Delivery gives a message to a consumer. Without a message it ends a browse, a pull or a drain.
type Delivery struct {
	Consumer uint64
	Ref
	Message     *segment.Message
	Destination segment.Destination // where the consumer takes it from
	Deliveries  uint32              // how many times it has been delivered before
	GroupFirst  bool
}

// Eviction closes a connection.
type Eviction struct {
	// Consumer, if set, is all that need be closed. An instance without ConsumerEviction closes its connection.
	Consumer uint64
	Conn     uint64
	Err      *Error
}

// Window is how many bytes of deliveries, by Message.Size, may be on their way
// to one client. A client that stops reading costs no more than this.
const Window = 2 << 20

// Grace is how long the shard keeps an instance's connections, with their
// messages and client ids, after losing its link.
const Grace = 5 * time.Second
