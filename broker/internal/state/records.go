package state

import "github.com/weirmq/weirmq/segment"

// Record is one outcome in the log. Records say what happened, never what was
// asked for, so replay does not depend on the configuration. Applying a record
// about a holder or number that does not exist does nothing.
type Record interface{ record() }

// HolderID names a holder. It is never used twice in a store.
type HolderID uint64

// HolderKind says what keeps the messages.
type HolderKind uint8

// The kinds of holder. Their numbers are part of the storage format.
const (
	// Destination is a queue, or a topic, which only records that it exists.
	Destination HolderKind = iota + 1
	// Durable is a durable topic subscription.
	Durable
	// Subscriber is a live consumer of a topic. It only ever has Paged messages.
	Subscriber
	// Schedule keeps the messages that wait for their time.
	Schedule
	// Branch keeps the sends of a prepared XA transaction.
	Branch
	// Retained keeps the messages that State.Retained names.
	Retained
)

// Lanes is the number of priorities. A holder without priorities uses lane 0 alone.
const Lanes = 10

// Declare creates a holder, or rewrites its description and keeps its messages.
type Declare struct {
	Holder      HolderID
	Kind        HolderKind
	Destination segment.Destination // for a subscription, its topic or pattern

	ClientID, Name, Selector, User string // of a durable subscription; Name is also a branch's XID
	NoLocal                        bool
	OfflineSince                   int64 // milliseconds since 1970; 0 while a consumer is attached

	PausedSince int64 // likewise, of a queue that dispatches nothing; it needs format 2

	Owner     string   // the connection or consumer that a temporary holder belongs to
	Selectors []string // the selector cache of a virtual topic's queue
	Locked    []Ref    // what a prepared branch has consumed; still pending in those holders
}

// Ref names one message in one holder.
type Ref struct {
	Holder HolderID
	Number uint64
}

// Drop removes a holder with all its messages.
type Drop struct{ Holder HolderID }

// Gain adds messages to a holder. Their bodies are in the same batch, or, if
// Paged is set, are handed to the journal to page out along with that batch.
type Gain struct {
	Holder  HolderID
	Lane    uint8
	Paged   bool // kept to save memory or for a hand-over, and gone after a crash
	Numbers []uint64
}

// Lose removes messages from a holder, whatever their lane, with their counts and jobs.
type Lose struct {
	Holder  HolderID
	Numbers []uint64
}

// Redelivered sets how often these messages of a holder have been delivered before.
type Redelivered struct {
	Holder  HolderID
	Count   uint32
	Numbers []uint64
}

// Dispatched sets the highest number that a holder may have given to a consumer.
type Dispatched struct {
	Holder  HolderID
	Through uint64
}

// Job sets when a message of the schedule is next due.
type Job struct {
	Holder  HolderID
	Number  uint64
	Due     int64 // milliseconds since 1970
	Repeats int64 // deliveries left after the next; negative for ever
}

// Progress says which of an instance's commands have taken effect: all up to
// High but the Holes, which ascend. The latest record replaces the one before.
type Progress struct {
	Instance string
	High     uint64
	Holes    []uint64
	Present  bool // it has sessions that a new owner should wait for
}

// Produced raises the highest stored sequence of a JMS producer.
type Produced struct {
	Producer string
	Sequence int64
}

// HandOver says that the owner stopped with everything paged out. Paged
// messages outlive their epoch only if it contains this record.
type HandOver struct{}

func (Declare) record()     {}
func (Drop) record()        {}
func (Gain) record()        {}
func (Lose) record()        {}
func (Redelivered) record() {}
func (Dispatched) record()  {}
func (Job) record()         {}
func (Progress) record()    {}
func (Produced) record()    {}
func (HandOver) record()    {}
