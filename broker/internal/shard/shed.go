package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// shedder takes messages out of memory, and pages out those that the store does not have.
type shedder struct {
	*turn
	holdings *holdings
	ledger   *ledger.Ledger
	memory   *memory

	tryAbove  int64 // after an attempt that fell short, what makes another worth it
	pagingOut []pageOut
}

type pageOut struct {
	ticket uint64
	bytes  int64
}

// freeMemory takes messages out of memory when it runs short: from the largest
// backlogs first, and only then those that consumers already have.
func (sh *shedder) freeMemory() {
	m, limit := sh.memory, sh.memory.limit()
	low := limit * lowPercent / 100
	if m.cached() <= limit*highPercent/100 {
		sh.tryAbove, m.stuck = 0, false
		return
	}
	if sh.tryAbove = min(sh.tryAbove, m.cached()+limit/32); m.cached() < sh.tryAbove && m.cached() < limit {
		return
	}
	var largest []*holder
	for _, h := range sh.holdings.byID {
		if h.cursor.Bytes() > 0 && !h.pinned {
			largest = append(largest, h)
		}
	}
	slices.SortFunc(largest, func(a, b *holder) int {
		return cmp.Or(cmp.Compare(b.cursor.PendingBytes(), a.cursor.PendingBytes()), cmp.Compare(a.Holder, b.Holder))
	})
	for _, shed := range []func(*holder){
		func(h *holder) { sh.shed(h, m.cached()-low) },
		func(h *holder) { sh.shedFlights(h, false) },
		func(h *holder) { sh.shedFlights(h, true) },
	} {
		for _, h := range largest {
			if m.cached() > low {
				shed(h)
			}
		}
	}
	sh.tryAbove, m.stuck = m.cached()+limit/32, m.cached() >= limit*highPercent/100
}

// shedOverLimit keeps a store or file cursor within its destination's memoryLimit.
func (sh *shedder) shedOverLimit(h *holder) {
	if limit := h.policy.MemoryLimit; limit > 0 && !h.pinned && !h.isVM() && h.cursor.PendingBytes() > limit {
		sh.shed(h, h.cursor.PendingBytes()-limit*lowPercent/100)
	}
}

func (sh *shedder) shed(h *holder, bytes int64) {
	h.cursor.Shed(bytes, func(slot cursors.Slot) { sh.pageOut(h, slot) })
}

// shedFlights lets go of the messages that consumers have, if they are stored or pageOut is set.
func (sh *shedder) shedFlights(h *holder, pageOut bool) {
	for _, a := range h.attachments() {
		for _, slot := range a.flights.All() {
			if slot.Item != nil && (slot.Stored || pageOut) {
				sh.letGo(h, slot)
			}
		}
	}
}

// letGo takes a message that is out of the cursor out of memory as well.
func (sh *shedder) letGo(h *holder, slot *cursors.Slot) {
	if slot.Item == nil {
		return
	}
	if !slot.Stored {
		sh.pageOut(h, *slot)
		slot.Stored = true
	}
	if m := slot.Item.Message; m.Trace.Sampled() || h.policy.Advise.Consumed {
		if h.headersOnly == nil {
			h.headersOnly = map[uint64]*segment.Message{}
		}
		h.headersOnly[slot.Number] = withoutBody(m)
	}
	h.cursor.Release(slot)
}

func withoutBody(m *segment.Message) *segment.Message {
	headers := *m
	headers.Body, headers.Compressed = nil, false
	return &headers
}

// pageOut has the store keep a message for a holder until the next crash.
func (sh *shedder) pageOut(h *holder, slot cursors.Slot) {
	m := slot.Item.Message
	if count := h.counts[slot.Number]; count > 0 {
		sh.ledger.Record(state.Redelivered{Holder: h.Holder, Count: count, Numbers: []uint64{slot.Number}})
	}
	if h.paged == nil {
		h.paged = roaring64.New()
	}
	size := int64(m.Size())
	h.paged.Add(slot.Number)
	h.pagedCount++
	h.pagedBytes += size
	sh.memory.pagedBytes += size
	if sh.ledger.PageOut(h.Holder, slot.Number, slot.Lane, m) {
		if n := len(sh.pagingOut); n == 0 || sh.pagingOut[n-1].ticket != sh.ledger.Ticket() {
			sh.pagingOut = append(sh.pagingOut, pageOut{ticket: sh.ledger.Ticket()})
		}
		sh.pagingOut[len(sh.pagingOut)-1].bytes += size
		sh.memory.pagingBytes += size
	}
	if m.Trace.Sampled() {
		sh.trace(telemetry.PageOut, m, h.source(m), time.Time{})
	}
}

// pagedOut frees the memory of the page-outs of the batches up to a ticket.
func (sh *shedder) pagedOut(ticket uint64) {
	for len(sh.pagingOut) > 0 && sh.pagingOut[0].ticket <= ticket {
		sh.memory.pagingBytes -= sh.pagingOut[0].bytes
		sh.pagingOut = sh.pagingOut[1:]
	}
}
