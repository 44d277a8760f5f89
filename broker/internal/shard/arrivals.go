package shard

import (
	"iter"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// arrival is a message that enters a holder when a batch is confirmed.
type arrival struct {
	holder  *holder
	slot    cursors.Slot
	first   bool // of those that share its item, whose memory it accounts for
	written bool // first, and the batch has its body
}

func (a arrival) size() int64 {
	if a.first {
		return a.slot.Item.Size()
	}
	return entrySize
}

// arrivals is the messages that wait for a batch to be confirmed, and those whose body the bucket does not have yet.
type arrivals struct {
	unconfirmed map[uint64]*[]arrival // by ticket
	unstored    []unstored            // in order
}

// unstored is the messages that a confirmed batch writes. They stay in memory until it is stored.
type unstored struct {
	ticket  uint64
	written []arrival
}

// keep numbers a message and puts it into holders. It waits for its own commit
// if it needs one, and for any earlier message on its way to one of the same
// holders, which keeps every holder in order of number.
func (hs *holdings) keep(m *segment.Message, notBefore uint64, holders ...*holder) uint64 {
	number, item := hs.newNumber(), cursors.NewItem(m, hs.now)
	ticket, written := notBefore, false
	for _, h := range holders {
		ticket = max(ticket, h.arriving)
		if h.keepsDurably(m) {
			hs.ledger.Gain(h.Holder, number, h.laneFor(m))
			written = true
		}
	}
	if written {
		hs.ledger.Write(number, m)
		hs.chronicler.taken(m, number, holders)
		ticket = hs.ledger.Ticket()
	}
	hs.ledger.Await(ticket)
	for i, h := range holders {
		slot := cursors.Slot{Number: number, Item: item, Lane: h.laneFor(m), Stored: h.keepsDurably(m)}
		if hs.ledger.IsConfirmed(ticket) {
			hs.arrive(h, slot)
			continue
		}
		hs.arriveLater(ticket, arrival{holder: h, slot: slot, first: i == 0, written: i == 0 && written})
	}
	return number
}

func (hs *holdings) arriveLater(ticket uint64, a arrival) {
	size := a.slot.Item.Size()
	a.holder.arriving, a.holder.arrivingBytes = ticket, a.holder.arrivingBytes+size
	a.holder.arrivingCount++
	hs.memory.Hold(a.slot.Item)
	hs.memory.arrivingBytes += a.size()
	waiting := hs.arrivals.unconfirmed[ticket]
	if waiting == nil {
		waiting = new([]arrival)
		hs.arrivals.unconfirmed[ticket] = waiting
	}
	*waiting = append(*waiting, a)
}

// arriving yields the messages that wait for a ticket, each with its holder.
func (hs *holdings) arriving(ticket uint64) iter.Seq2[*holder, cursors.Slot] {
	return func(yield func(*holder, cursors.Slot) bool) {
		if waiting := hs.arrivals.unconfirmed[ticket]; waiting != nil {
			for _, a := range *waiting {
				if !yield(a.holder, a.slot) {
					return
				}
			}
		}
	}
}

// confirmed lets a batch's messages into their holders.
func (hs *holdings) confirmed(ticket uint64, by Voucher) {
	waiting := hs.arrivals.unconfirmed[ticket]
	if waiting == nil {
		return
	}
	delete(hs.arrivals.unconfirmed, ticket)
	written := (*waiting)[:0]
	for _, a := range *waiting {
		m := a.slot.Item.Message
		if a.written && m.Trace.Sampled() {
			hs.trace(telemetry.Commit, m, m.Destination, a.slot.Item.Since, by.attributes()...)
			hs.effects.Facts[len(hs.effects.Facts)-1].Link = by.Span
		}
		a.holder.arrivingCount--
		if a.holder.arrivingBytes -= a.slot.Item.Size(); !a.holder.dropped {
			hs.arrive(a.holder, a.slot)
		}
		if a.written {
			written = append(written, a)
		} else {
			hs.releaseArrival(a)
		}
	}
	if len(written) > 0 {
		hs.arrivals.unstored = append(hs.arrivals.unstored, unstored{ticket, written})
	}
}

// stored lets the bodies of the batches up to a ticket leave memory.
func (hs *holdings) stored(ticket uint64) {
	for queue := &hs.arrivals.unstored; len(*queue) > 0 && (*queue)[0].ticket <= ticket; *queue = (*queue)[1:] {
		for _, a := range (*queue)[0].written {
			hs.releaseArrival(a)
		}
		(*queue)[0] = unstored{}
	}
}

func (hs *holdings) releaseArrival(a arrival) {
	hs.memory.arrivingBytes -= a.size()
	hs.memory.Release(a.slot.Item)
}

// storedBy returns the ticket that must be stored before the messages up to a number can be read.
func (hs *holdings) storedBy(number uint64) (ticket uint64) {
	for _, batch := range hs.arrivals.unstored {
		if batch.written[0].slot.Number > number {
			break
		}
		ticket = batch.ticket
	}
	return ticket
}

func (hs *holdings) arrive(h *holder, slot cursors.Slot) {
	if h.cursor.Len() == 0 {
		h.oldest = hs.now.UnixMilli()
	}
	if slot.Stored && h.Kind == state.Durable && !h.pinned && h.cursor.ColdLen() > 0 && h.consumer() == nil {
		h.cursor.PutBack(cursors.Slot{Number: slot.Number, Lane: slot.Lane, Stored: true}) // it would only be shed
	} else {
		h.cursor.Add(slot)
	}
	hs.agenda.watchExpiry(h, slot.Item.Message.Expiration)
	hs.agenda.wake(h)
}
