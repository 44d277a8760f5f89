package ledger_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

const queue state.HolderID = 7

// books is a ledger, and the durable state that its batches add up to.
type books struct {
	*testing.T
	*ledger.Ledger
	durable *state.State
}

func open(t *testing.T) *books { return &books{t, ledger.New(state.New()), state.New()} }

func (b *books) seal() *state.Batch {
	batch := b.Seal()
	if batch != nil {
		for _, record := range batch.Records {
			b.durable.Apply(record)
		}
	}
	return batch
}

func (b *books) confirm(through uint64) []uint64 { return slices.Collect(b.Confirm(through)) }

// crash returns the next owner's books. What was not sealed is lost.
func (b *books) crash() *books { return &books{b.T, ledger.New(b.durable.Clone()), b.durable} }

func (b *books) want(what string, got, want any) {
	b.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		b.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func kinds(batch *state.Batch) (names []string) {
	for _, record := range batch.Records {
		names = append(names, fmt.Sprintf("%T", record)[len("state."):])
	}
	return names
}

func TestABatchIsInAnOrderThatCanBeApplied(t *testing.T) {
	b := open(t)
	b.Introduce(&state.Declare{Holder: queue, Kind: state.Destination})
	b.Lose(queue, 1)
	b.Record(state.Dispatched{Holder: queue, Through: 3})
	b.Gain(queue, 1, 0)
	b.Gain(queue, 2, 9)
	b.Gain(queue, 3, 0)
	b.want("records", kinds(b.seal()), "[Declare Gain Gain Dispatched Lose]")
	kept := b.durable.Holders[queue].Kept
	b.want("lanes 0 and 9", [][]uint64{kept[0].ToArray(), kept[9].ToArray()}, "[[3] [2]]")
}

func TestAnIdleTurnUsesNoTicket(t *testing.T) {
	b := open(t)
	b.want("batch", b.seal() == nil, true)
	b.want("latest", b.Latest(), 0)
	b.Lose(queue, 1)
	b.want("latest, with an outcome", b.Latest(), 1)
	b.want("ticket", b.seal().Ticket, 1)
	b.want("latest, after the seal", b.Latest(), 1)
}

func TestAHolderIsLoggedOnlyOnceItMatters(t *testing.T) {
	b := open(t)
	for id := range state.HolderID(3) {
		b.Introduce(&state.Declare{Holder: 1 + id, Kind: state.Destination})
	}
	b.Drop(1)
	b.DeclareLazily(2)
	b.want("batch", b.seal() == nil, true)

	b.Gain(3, 1, 0)
	b.want("records", kinds(b.seal()), "[Declare Declare Gain]")
	b.Drop(2)
	b.want("records of a drop", kinds(b.seal()), "[Drop]")
}

func TestABodyIsPagedOutOnceForAllItsHolders(t *testing.T) {
	b, m := open(t), new(segment.Message)
	b.want("added", []bool{b.PageOut(1, 9, 0, m), b.PageOut(2, 9, 0, m), b.PageOut(2, 4, 0, m)}, "[true false true]")
	batch := b.seal()
	b.want("bodies", batch.PageOut, []segment.Entry{{Number: 4, Message: m}, {Number: 9, Message: m}})
	b.want("pressing", batch.Pressing, true)
}

func TestTheJournalIsHurriedOnceForEachKindOfWait(t *testing.T) {
	b := open(t)
	b.Lose(queue, 1)
	b.want("urgent, with nobody waiting", b.seal().Urgent, false)

	b.Await(1)
	hurry := b.seal()
	b.want("urgent, pressing and records", []any{hurry.Urgent, hurry.Pressing, len(hurry.Records)}, "[true false 0]")
	b.Await(1)
	b.want("a second batch for the same wait", b.seal() != nil, false)

	b.confirm(2)
	b.AwaitStored(1)
	b.want("pressing", b.seal().Pressing, true)
	b.AwaitStored(1)
	b.want("a second batch for the same wait", b.seal() != nil, false)
}

func TestWaitersRunInOrderOfTicket(t *testing.T) {
	b := open(t)
	var ran []string
	note := func(what string) func() { return func() { ran = append(ran, what) } }
	for n := range uint64(3) {
		b.Lose(queue, n)
		b.seal()
	}
	b.WhenConfirmed(3, note("confirmed 3"))
	b.WhenStored(3, note("stored 3"))
	b.WhenStored(1, note("stored 1"))
	b.WhenConfirmed(1, note("confirmed 1"))
	b.WhenConfirmed(0, note("at once"))
	for ticket := range b.Confirm(2) {
		note(fmt.Sprint("yielded ", ticket))()
	}
	b.Store(3)
	b.want("with 3 not confirmed", ran, "[at once yielded 1 confirmed 1 yielded 2 stored 1]")
	b.want("stored", []bool{b.IsStored(2), b.IsStored(3)}, "[true false]")

	ran = nil
	b.want("confirmed again", b.confirm(1), "[]")
	b.confirm(3)
	b.Store(3)
	b.want("afterwards", ran, "[confirmed 3 stored 3]")
}

func TestAProducersHighestSequenceOutlivesTheOwner(t *testing.T) {
	b := open(t)
	id := func(sequence int64) segment.MessageID { return segment.MessageID{Producer: "p", Sequence: sequence} }
	b.NoteAccepted(id(5))
	b.NoteAccepted(id(3))
	b.want("a batch for that alone", b.seal() != nil, false)
	b.Gain(queue, 1, 0)
	b.seal()
	b.NoteAccepted(id(6))

	b = b.crash()
	b.want("accepted", []bool{b.HasAccepted(id(4)), b.HasAccepted(id(5)), b.HasAccepted(id(6))}, "[true true false]")
	b.want("another producer", b.HasAccepted(segment.MessageID{Producer: "q", Sequence: 1}), false)
}

func TestOnlyTheLatestProducersAreRemembered(t *testing.T) {
	b := open(t)
	id := func(producer int) segment.MessageID {
		return segment.MessageID{Producer: fmt.Sprint(producer), Sequence: 1}
	}
	for producer := range state.MaxProducers {
		b.NoteAccepted(id(producer))
	}
	b.NoteAccepted(id(0))
	b.NoteAccepted(id(state.MaxProducers))
	b.want("the oldest, which sent again, and the next", []bool{b.HasAccepted(id(0)), b.HasAccepted(id(1))}, "[true false]")
}
