// Package audit judges what clients did and saw against the broker's promises.
// It knows nothing of the faults, and takes nothing on the broker's word.
package audit

import (
	"fmt"
	"time"
)

// ID names a message. No client sends the same one twice, not even after a doubt.
type ID struct{ Producer, Seq uint32 }

func (id ID) String() string { return fmt.Sprintf("message %d of client %d", id.Seq, id.Producer) }

// Holder is a queue or a durable subscription.
type Holder struct {
	Name        string
	Destination string
	Ordered     bool          // it has one consumer at a time
	Transacted  bool          // its consumers acknowledge in transactions
	Volatile    bool          // its messages are non-persistent
	Grouped     bool          // its messages are in groups, each of which has one consumer at a time
	Delay       time.Duration // its messages are scheduled for so much later
}

// Connection is one login of a client.
type Connection struct{ Opened time.Time }

// Outcome is what a client knows of its work.
type Outcome int

// Work that is in doubt may take effect or not, but never in part.
const (
	InDoubt Outcome = iota
	Confirmed
	Aborted // by the client
	Refused // by the broker
)

// Work is a plain send or a transaction.
type Work struct {
	Connection *Connection
	Began      time.Time
	Sends      []Send
	Consumes   []Copy
	Outcome    Outcome
	Settled    time.Time // when the client learnt that
}

// Send is a message on its way to a destination.
type Send struct {
	ID          ID
	Destination string
	Group       string
}

// Copy is a message in a holder.
type Copy struct {
	Holder *Holder
	ID     ID
}

// Delivery is a message as a consumer got it.
type Delivery struct {
	Copy
	Connection  *Connection
	At          time.Time
	Redelivered bool
	Damaged     bool
}

// DeadLetter is a message as it was found in the dead letter queue.
type DeadLetter struct {
	ID      ID
	At      time.Time
	Cause   string
	WornOut bool // a client gave up on it, for having been redelivered too often
}

// History is all that happened. Work and deliveries are in the order of their recording.
type History struct {
	Holders     []*Holder
	Work        []*Work
	Deliveries  []Delivery
	DeadLetters []DeadLetter
	// CalmSince is when the last fault that may cost non-persistent messages was over.
	CalmSince time.Time
}
