// Package ledger keeps a shard's books: what has been logged, and who may be told when.
//
// The outcomes of one turn gather in the open batch, so they take effect
// together. Each batch has a ticket. A ticket is confirmed once its batch, and
// every one before it, survives a crash of the owner, and stored once they are
// in the bucket. Answers and deliveries wait for the first, and reads for the second.
//
// The ledger does no I/O, reads no clock and knows holders by id alone.
package ledger

import (
	"iter"

	"github.com/weirmq/weirmq/broker/internal/state"
)

// Ledger is the books of one epoch.
//
// Invariant: stored <= confirmed < ticket.
type Ledger struct {
	ticket            uint64 // of the open batch
	confirmed, stored uint64
	// The latest tickets that the journal has been asked to confirm, and to store, without delay.
	urgent, pressing uint64

	open   batch
	writes uint64 // grows with every outcome, so a call can tell whether it caused any
	sealed uint64 // writes as of the last batch

	undeclared map[state.HolderID]*state.Declare // holders that the log does not know yet
	riders     map[state.HolderID]bool           // of those, the ones that the next batch takes along

	unconfirmed []waiters  // for the tickets after confirmed, in order
	unstored    [][]func() // likewise after stored

	absent    []state.Progress // of instances that are not linked to this owner, oldest first
	producers producers
}

// waiters is what waits for a ticket to be confirmed.
type waiters struct {
	answers []answer
	then    []func()
}

// New returns the ledger that continues a recovered state.
func New(recovered *state.State) *Ledger {
	l := &Ledger{ticket: 1, undeclared: map[state.HolderID]*state.Declare{}, riders: map[state.HolderID]bool{}}
	l.open.changes = map[state.HolderID]*change{}
	for progress := range recovered.InstancesByAge() {
		l.absent = append(l.absent, progress)
	}
	l.producers.restore(recovered)
	return l
}

// Ticket returns the ticket of the open batch.
func (l *Ledger) Ticket() uint64 { return l.ticket }

// Latest returns the ticket that covers every outcome so far.
func (l *Ledger) Latest() uint64 {
	if l.writes > l.sealed {
		return l.ticket
	}
	return l.ticket - 1
}

// IsConfirmed reports whether a ticket's outcomes may be made known.
func (l *Ledger) IsConfirmed(ticket uint64) bool { return ticket <= l.confirmed }

// IsStored reports whether a ticket's outcomes are in the bucket.
func (l *Ledger) IsStored(ticket uint64) bool { return ticket <= l.stored }

// Await tells the journal that somebody waits for a ticket to be confirmed.
func (l *Ledger) Await(ticket uint64) {
	l.open.urgent = l.open.urgent || ticket > max(l.urgent, l.confirmed)
}

// AwaitStored tells the journal that somebody waits for a ticket to be stored.
func (l *Ledger) AwaitStored(ticket uint64) {
	if ticket > max(l.pressing, l.stored) {
		l.open.urgent, l.open.pressing = true, true
	}
}

// WhenConfirmed runs a function once a ticket is confirmed, which may be at once.
func (l *Ledger) WhenConfirmed(ticket uint64, run func()) {
	if l.IsConfirmed(ticket) {
		run()
		return
	}
	l.Await(ticket)
	waiting := place(&l.unconfirmed, ticket-l.confirmed)
	waiting.then = append(waiting.then, run)
}

// WhenStored runs a function once a ticket is stored, which may be at once.
func (l *Ledger) WhenStored(ticket uint64, run func()) {
	if l.IsStored(ticket) {
		run()
		return
	}
	l.AwaitStored(ticket)
	waiting := place(&l.unstored, ticket-l.stored)
	*waiting = append(*waiting, run)
}

// Confirm confirms the tickets up to one. It yields each before anybody who waits for it hears.
func (l *Ledger) Confirm(through uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for more := true; more && l.confirmed < through; {
			l.confirmed++
			waiting := shift(&l.unconfirmed)
			more = yield(l.confirmed)
			for _, a := range waiting.answers {
				a.give()
			}
			for _, run := range waiting.then {
				run()
			}
		}
	}
}

// Store notes that the confirmed tickets up to one are in the bucket.
func (l *Ledger) Store(through uint64) {
	for l.stored < min(through, l.confirmed) {
		l.stored++
		for _, run := range shift(&l.unstored) {
			run()
		}
	}
}

// place returns the nth of a queue, from 1, which it lengthens if need be.
func place[T any](queue *[]T, n uint64) *T {
	for uint64(len(*queue)) < n {
		*queue = append(*queue, *new(T))
	}
	return &(*queue)[n-1]
}

func shift[T any](queue *[]T) (first T) {
	if len(*queue) > 0 {
		first, (*queue)[0] = (*queue)[0], first
		*queue = (*queue)[1:]
	}
	return first
}
