package shard

import (
	"cmp"
	"maps"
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

// freeMemory takes messages out of memory when it runs short, those first that
// are least likely to be read back, and within each kind from the largest backlogs.
func (sh *shedder) freeMemory() {
	m, limit := sh.memory, sh.memory.limit()
	low := limit * lowPercent / 100
	lent := min(m.lent(), low)
	if m.stuck = m.stuck && m.isShort(); m.cached()+lent <= limit*highPercent/100 {
		sh.tryAbove = 0
		return
	}
	if sh.tryAbove = min(sh.tryAbove, m.cached()+lent+limit/32); m.cached()+lent < sh.tryAbove && m.cached() < limit {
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
	spared := false
	for step, shed := range []func(*holder){
		func(h *holder) { sh.shedFlights(h, false) },
		sh.tailsBeyond(low-lent, func(h *holder) int64 { return h.runway(max(2*h.pageBytes, m.briskBacklog())) }),
		sh.tailsBeyond(low, func(h *holder) int64 { return h.runway(2 * h.pageBytes) }),
		func(h *holder) { sh.shedFlights(h, true) },
		sh.tailsBeyond(low, func(h *holder) int64 {
			if h.awaitsMark() {
				spared = true
				return h.runway(h.cursor.PendingBytes())
			}
			return 0
		}),
	} {
		for _, h := range largest {
			if m.cached() > low || step < 2 && m.cached() > low-lent {
				shed(h)
			}
		}
	}
	if sh.tryAbove, m.stuck = m.cached()+lent+limit/32, m.isShort(); spared {
		sh.tryAbove, m.stuck = 0, false
	}
}

// awaitsMark reports whether a consumer waits for a commit. Without its next message, it would then wait for the same page again.
func (h *holder) awaitsMark() bool { return h.marking.stalled && h.marking.renewing }

// runway returns how much of what waits, up to a limit, consumers will take before they need the store.
func (h *holder) runway(limit int64) int64 {
	if len(h.consumers.Members()) == 0 {
		return 0
	}
	for lane := uint8(0); h.awaitsMark() && int(lane) < h.cursor.Lanes(); lane++ {
		if next, hot := h.cursor.NextHot(lane, 0); hot {
			limit = max(limit, next.Item.Size())
		}
	}
	if h.cursor.Lanes() == 1 && h.takesAll() {
		if bytes, _, cold := h.cursor.Runway(0, 0); cold {
			return min(bytes, limit)
		}
	}
	return limit
}

// tailsBeyond returns what sheds from a holder all but its runway, until memory is low. The other subscribers
// of its topics shed as much with it: a message leaves memory only when all let go, and is then paged out once.
func (sh *shedder) tailsBeyond(low int64, runway func(*holder) int64) func(*holder) {
	seen := map[*destination]bool{}
	return func(h *holder) {
		spare := func(h *holder) int64 { return h.cursor.PendingBytes() - runway(h) }
		bytes := min(sh.memory.cached()-low, spare(h))
		if bytes <= 0 {
			return
		}
		sh.shed(h, bytes)
		for _, topic := range slices.SortedFunc(maps.Keys(h.topics), func(a, b *destination) int { return cmp.Compare(a.holder.Holder, b.holder.Holder) }) {
			for _, other := range topic.subscribers.Members() {
				if !seen[topic] && other != h && !other.pinned {
					sh.shed(other, min(bytes, spare(other)))
				}
			}
			seen[topic] = true
		}
	}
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
		for number, flight := range a.flights.hot.All() {
			if flight.Stored || pageOut {
				slot, _ := a.flights.Remove(number)
				sh.letGo(h, &slot)
				a.flights.Add(number, slot)
			}
		}
		a.flights.hot.Clip()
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
			h.headersOnly = map[uint64]*cursors.Item{}
		}
		h.headersOnly[slot.Number] = cursors.NewItem(withoutBody(m), slot.Item.Since)
		sh.memory.Hold(h.headersOnly[slot.Number])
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
	if count := h.counts.Get(slot.Number); count > 0 {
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
