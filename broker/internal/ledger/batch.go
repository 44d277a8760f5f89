package ledger

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// batch gathers a turn's outcomes. They are logged as declarations, gains, other records and losses, in that order.
type batch struct {
	declares   []state.Record
	changes    map[state.HolderID]*change
	changed    []*change // the same, in order
	records    []state.Record
	messages   []segment.Entry
	pageOut    map[uint64]*segment.Message
	progressed []*Instance

	urgent, pressing bool
}

// change is what one holder gains and loses in a batch.
type change struct {
	holder state.HolderID
	gains  []state.Gain
	losses []uint64
}

// Introduce makes a new holder known. It is declared, as it then reads, before its first outcome.
func (l *Ledger) Introduce(d *state.Declare) { l.undeclared[d.Holder] = d }

// DeclareLazily has the next batch declare a new holder, and does not cause one.
func (l *Ledger) DeclareLazily(id state.HolderID) { l.riders[id] = true }

// DeclareRiders does now what DeclareLazily has put off.
func (l *Ledger) DeclareRiders() {
	if len(l.riders) > 0 {
		for _, id := range slices.Sorted(maps.Keys(l.riders)) {
			l.Declare(*l.undeclared[id])
		}
	}
}

// IsDeclared reports whether the log knows a holder.
func (l *Ledger) IsDeclared(id state.HolderID) bool { return l.undeclared[id] == nil }

// Declare logs a holder's description.
func (l *Ledger) Declare(d state.Declare) {
	delete(l.undeclared, d.Holder)
	delete(l.riders, d.Holder)
	l.open.declares = append(l.open.declares, d)
	l.writes++
}

// Redeclare logs a change to a declared holder that nobody waits for. It goes out as acknowledgements do, and is no call's outcome.
func (l *Ledger) Redeclare(d state.Declare) { l.open.declares = append(l.open.declares, d) }

// Drop logs the end of a holder, unless the log never knew it.
func (l *Ledger) Drop(id state.HolderID) {
	if l.IsDeclared(id) {
		l.Record(state.Drop{Holder: id})
	}
	delete(l.undeclared, id)
	delete(l.riders, id)
}

// Record logs an outcome that has no method of its own.
func (l *Ledger) Record(r state.Record) {
	l.open.records = append(l.open.records, r)
	l.writes++
}

// Mention logs a record that changes no state. It rides along with the next commit, and is no call's outcome.
func (l *Ledger) Mention(r state.Record) { l.open.records = append(l.open.records, r) }

// Write logs the body of a message that a holder gains, or that is mentioned. Numbers must ascend.
func (l *Ledger) Write(number uint64, m *segment.Message) {
	l.open.messages = append(l.open.messages, segment.Entry{Number: number, Message: m})
}

// Gain logs that a holder keeps a message, whatever happens to the owner.
func (l *Ledger) Gain(id state.HolderID, number uint64, lane uint8) {
	l.change(id).gain(number, lane, false)
}

// PageOut logs that the store keeps a message for a holder until the next
// crash. It reports whether the open batch did not have the body yet.
func (l *Ledger) PageOut(id state.HolderID, number uint64, lane uint8, m *segment.Message) (added bool) {
	l.change(id).gain(number, lane, true)
	l.AwaitStored(l.ticket)
	if l.open.pageOut == nil {
		l.open.pageOut = map[uint64]*segment.Message{}
	}
	added = l.open.pageOut[number] == nil
	l.open.pageOut[number] = m
	return added
}

// Lose logs that a holder no longer keeps a message.
func (l *Ledger) Lose(id state.HolderID, number uint64) {
	c := l.change(id)
	c.losses = append(c.losses, number)
}

func (l *Ledger) change(id state.HolderID) *change {
	l.writes++
	b := &l.open
	if n := len(b.changed); n > 0 && b.changed[n-1].holder == id {
		return b.changed[n-1]
	}
	c := b.changes[id]
	if c == nil {
		if d := l.undeclared[id]; d != nil {
			l.Declare(*d)
		}
		c = &change{holder: id}
		b.changes[id], b.changed = c, append(b.changed, c)
	}
	return c
}

func (c *change) gain(number uint64, lane uint8, paged bool) {
	for i := range c.gains {
		if g := &c.gains[i]; g.Lane == lane && g.Paged == paged {
			g.Numbers = append(g.Numbers, number)
			return
		}
	}
	c.gains = append(c.gains, state.Gain{Holder: c.holder, Lane: lane, Paged: paged, Numbers: []uint64{number}})
}

// Gains yields each holder that gains messages in the open batch, with those gains.
func (l *Ledger) Gains() iter.Seq2[state.HolderID, []state.Gain] {
	return func(yield func(state.HolderID, []state.Gain) bool) {
		for _, c := range l.open.changed {
			if len(c.gains) > 0 && !yield(c.holder, c.gains) {
				return
			}
		}
	}
}

// Seal ends the open batch and returns it, or nil if there is nothing to tell the journal.
func (l *Ledger) Seal() *state.Batch {
	b := &l.open
	if l.writes > l.sealed {
		l.DeclareRiders()
		l.logProgress()
		l.producers.log(l)
	} else if !b.urgent && len(b.records)+len(b.declares) == 0 {
		return nil
	}
	sealed := &state.Batch{Ticket: l.ticket, Messages: b.messages, Records: b.allRecords(), PageOut: b.pageOutEntries(),
		Urgent: b.urgent, Pressing: b.pressing}
	if b.urgent {
		l.urgent = l.ticket
	}
	if b.pressing {
		l.pressing = l.ticket
	}
	for _, c := range b.changed {
		delete(b.changes, c.holder)
	}
	clear(b.changed)
	*b = batch{changes: b.changes, changed: b.changed[:0], progressed: b.progressed[:0]}
	l.ticket, l.sealed = l.ticket+1, l.writes
	return sealed
}

func (b *batch) allRecords() []state.Record {
	records := b.declares
	for _, c := range b.changed {
		for _, gain := range c.gains {
			records = append(records, gain)
		}
	}
	records = append(records, b.records...)
	for _, c := range b.changed {
		if len(c.losses) > 0 {
			records = append(records, state.Lose{Holder: c.holder, Numbers: c.losses})
		}
	}
	return records
}

func (b *batch) pageOutEntries() []segment.Entry {
	var entries []segment.Entry
	for number, m := range b.pageOut {
		entries = append(entries, segment.Entry{Number: number, Message: m})
	}
	slices.SortFunc(entries, func(a, b segment.Entry) int { return cmp.Compare(a.Number, b.Number) })
	return entries
}
