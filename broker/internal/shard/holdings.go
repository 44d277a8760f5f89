package shard

import (
	"cmp"
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// holdings is all holders, and the only way for a message into or out of one.
type holdings struct {
	*turn
	agenda      *agenda
	attachments *attachments
	chronicler  *chronicler
	ledger      *ledger.Ledger
	memory      *memory

	byID       map[state.HolderID]*holder
	lastNumber uint64 // for messages and holders alike
	arrivals   arrivals
}

func (hs *holdings) create(declare state.Declare) *holder {
	declare.Holder = state.HolderID(hs.newNumber())
	h := hs.add(declare)
	hs.ledger.Introduce(&h.Declare)
	return h
}

func (hs *holdings) add(declare state.Declare) *holder {
	h := &holder{Declare: declare, cursor: cursors.New(&hs.memory.Memory)}
	h.loggedOffline = h.OfflineSince
	hs.byID[h.Holder] = h
	hs.configure(h)
	return h
}

func (hs *holdings) configure(h *holder) {
	p := hs.config.PolicyFor(h.Destination)
	h.policy, h.groups.Buckets, h.lastRoute = p, p.GroupBuckets, lastRoute{}
	h.pinned, h.storeless = p.ProducerFlowControl && h.isVM(), hs.config.NonPersistent || h.Kind == state.Destination && h.Destination.Kind.IsTemporary()
	hs.attachments.rank(h)
}

// drop ends a holder that has no consumers, with all its messages.
func (hs *holdings) drop(h *holder) {
	for _, a := range h.leavers {
		for _, slot := range a.flights.All() {
			h.cursor.Release(slot)
		}
		delete(a.consumer.attachments, h.Holder)
	}
	h.dropped, h.leavers = true, nil
	h.cursor.Clear()
	for number := range h.headersOnly {
		hs.dropHeaders(h, number)
	}
	hs.memory.pagedBytes -= h.pagedBytes
	h.paged, h.pagedBytes = nil, 0
	h.expiry.timer.stop()
	h.startTimer.stop()
	h.marking.review.stop()
	delete(hs.byID, h.Holder)
	hs.chronicler.dropped(h)
	hs.ledger.Drop(h.Holder)
}

// forget is end for a message that has outlived its use.
func (hs *holdings) forget(h *holder, slot cursors.Slot) { hs.end(h, slot, h.headers(slot), replaced) }

// end ends a message that was taken out of the cursor. Its headers are nil if they are not at hand.
func (hs *holdings) end(h *holder, slot cursors.Slot, headers *segment.Message, f fate) {
	if !h.dropped {
		hs.befall(h, slot, headers, f)
	}
	h.cursor.Release(&slot)
	if h.dropped {
		return
	}
	h.counts.Set(slot.Number, 0)
	h.countDrop(f.kind)
	if slot.Stored {
		hs.dropHeaders(h, slot.Number)
		h.marking.singles.forget(slot.Number)
		hs.ledger.Lose(h.Holder, slot.Number)
		hs.unpage(h, slot.Number)
	}
}

func (hs *holdings) dropHeaders(h *holder, number uint64) {
	if item := h.headersOnly[number]; item != nil {
		hs.memory.Release(item)
		delete(h.headersOnly, number)
	}
}

// unpage follows the end of a message that may have been paged out. Sizes are not kept, so it frees the average.
func (hs *holdings) unpage(h *holder, number uint64) {
	if h.paged == nil || !h.paged.CheckedRemove(number) {
		return
	}
	share := h.pagedBytes / max(h.pagedCount, 1)
	h.pagedCount, h.pagedBytes = max(h.pagedCount-1, 0), h.pagedBytes-share
	hs.memory.pagedBytes -= share
	if h.paged.IsEmpty() {
		hs.memory.pagedBytes -= h.pagedBytes
		h.paged, h.pagedCount, h.pagedBytes = nil, 0, 0
	}
}

// remove ends a waiting message on a user's order. Its headers are nil if they are not at hand.
func (hs *holdings) remove(h *holder, number uint64, headers *segment.Message, user, actor string) {
	if headers != nil && headers.Trace.Sampled() {
		hs.trace(telemetry.Move, headers, h.source(headers), time.Time{}, telemetry.ReasonKey.String(byUser("deleted", user)))
	}
	slot, _ := h.cursor.Take(number)
	hs.end(h, slot, headers, fate{kind: state.Purged, actor: actor})
	hs.agenda.wake(h) // a consumer may have stood at it
}

func byUser(done, user string) string { return done + " by " + cmp.Or(user, "an operator") }

func (hs *holdings) countDeliveries(h *holder, number uint64, m *segment.Message, count uint32) {
	if count > 0 {
		if h.counts.Set(number, count); h.keepsDurably(m) {
			hs.ledger.Record(state.Redelivered{Holder: h.Holder, Count: count, Numbers: []uint64{number}})
		}
	}
}

// putBack makes messages, which must ascend, wait again in their old places.
func (hs *holdings) putBack(h *holder, slots []cursors.Slot) {
	if len(slots) == 0 {
		return
	}
	h.cursor.PutBack(slots...)
	for _, slot := range slots {
		if slot.Item != nil {
			hs.agenda.watchExpiry(h, slot.Item.Message.Expiration)
			h.oldest = min(h.oldest, slot.Item.Since.UnixMilli())
		} else {
			hs.dropHeaders(h, slot.Number)
			hs.agenda.watchExpiry(h, hs.now.Add(firstExpiryScan).UnixMilli())
		}
	}
	// Only a consumer that wants one of them has to go back, and see the backlog behind it again.
	for _, a := range h.consumers.Members() {
		for _, slot := range slots {
			if position := &a.positions[slot.Lane]; *position > slot.Number && (slot.Item == nil || a.wants(slot)) {
				*position = slot.Number
			}
		}
	}
	hs.agenda.wake(h)
}

func (hs *holdings) newNumber() uint64 {
	hs.lastNumber++
	return hs.lastNumber
}
