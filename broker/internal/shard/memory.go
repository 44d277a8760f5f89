package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// Shares of the memory limit. Above highPercent, messages leave memory until
// lowPercent is reached. Producers for vm cursors stop at pinnedPercent, so
// they cannot take the room that other destinations need.
const (
	lowPercent    = 55
	highPercent   = 70
	pinnedPercent = 80
)

// memory is the account of the messages that the shard holds.
type memory struct {
	cursors.Memory
	arrivingBytes int64 // of Used, what waits for a commit
	pagingBytes   int64 // beside Used, what waits to be paged out
	readingBytes  int64 // the most that the reads under way may bring
	historyBytes  int64
	pagedBytes    int64 // in the store only to save memory

	reclaimAbove int64 // after a reclaim that fell short, what makes another worth trying
	stuck        bool  // what fills the memory cannot leave it

	pageOut    map[uint64]*segment.Message // for the batch being gathered
	pagingOut  []pageOut
	reads      map[uint64]read
	lastRead   uint64
	wantToRead []*holder
}

type pageOut struct {
	ticket uint64
	bytes  int64
}

func (m *memory) cached() int64 { return m.Used() - m.arrivingBytes + m.historyBytes }

func (s *Shard) memoryLimit() int64 {
	limit, usage := s.options.Memory, &s.config.Usage
	if usage.MemoryLimit > 0 {
		return min(limit, usage.MemoryLimit)
	}
	if usage.MemoryPercent > 0 {
		return limit * int64(min(usage.MemoryPercent, 100)) / 100
	}
	return limit
}

// reclaim takes messages out of memory when it runs short: from the largest
// backlogs first, and only then those that consumers already have.
func (s *Shard) reclaim() {
	m, limit := &s.memory, s.memoryLimit()
	low := limit * lowPercent / 100
	if m.cached() <= limit*highPercent/100 {
		m.reclaimAbove, m.stuck = 0, false
		return
	}
	if m.reclaimAbove = min(m.reclaimAbove, m.cached()+limit/32); m.cached() < m.reclaimAbove && m.cached() < limit {
		return
	}
	var largest []*holder
	for _, h := range s.holders {
		if h.cursor.Bytes() > 0 && !h.pinned {
			largest = append(largest, h)
		}
	}
	slices.SortFunc(largest, func(a, b *holder) int {
		return cmp.Or(cmp.Compare(b.cursor.PendingBytes(), a.cursor.PendingBytes()), cmp.Compare(a.Holder, b.Holder))
	})
	for _, shed := range []func(*holder){
		func(h *holder) { s.shed(h, m.cached()-low) },
		func(h *holder) { s.shedFlights(h, false) },
		func(h *holder) { s.shedFlights(h, true) },
	} {
		for _, h := range largest {
			if m.cached() > low {
				shed(h)
			}
		}
	}
	m.reclaimAbove, m.stuck = m.cached()+limit/32, m.cached() >= limit*highPercent/100
}

// shedOverLimit keeps a store or file cursor within its destination's memoryLimit.
func (s *Shard) shedOverLimit(h *holder) {
	if limit := h.policy.MemoryLimit; limit > 0 && !h.pinned && !h.isVM() && h.cursor.PendingBytes() > limit {
		s.shed(h, h.cursor.PendingBytes()-limit*lowPercent/100)
	}
}

func (s *Shard) shed(h *holder, bytes int64) {
	h.cursor.Shed(bytes, func(slot cursors.Slot) { s.pageOut(h, slot) })
}

// shedFlights lets go of the messages that consumers have, if they are stored or pageOut is set.
func (s *Shard) shedFlights(h *holder, pageOut bool) {
	for _, a := range h.attachments() {
		for _, slot := range a.flights.All() {
			if slot.Item != nil && (slot.Stored || pageOut) {
				s.letGo(h, slot)
			}
		}
	}
}

// letGo takes a message that is out of the cursor out of memory as well.
func (s *Shard) letGo(h *holder, slot *cursors.Slot) {
	if slot.Item == nil {
		return
	}
	if !slot.Stored {
		s.pageOut(h, *slot)
		slot.Stored = true
	}
	if m := slot.Item.Message; m.Trace.Sampled() || h.policy.Advise.Consumed {
		if h.hollow == nil {
			h.hollow = map[uint64]*segment.Message{}
		}
		h.hollow[slot.Number] = withoutBody(m)
	}
	h.cursor.Release(slot)
}

func withoutBody(m *segment.Message) *segment.Message {
	hollow := *m
	hollow.Body, hollow.Compressed = nil, false
	return &hollow
}

// pageOut has the store keep a message for a holder until the next crash.
func (s *Shard) pageOut(h *holder, slot cursors.Slot) {
	m := slot.Item.Message
	s.log.gain(h, slot.Number, slot.Lane, true)
	s.log.await(s.log.ticket)
	if count := h.counts[slot.Number]; count > 0 {
		s.log.record(state.Redelivered{Holder: h.Holder, Count: count, Numbers: []uint64{slot.Number}})
	}
	if h.paged == nil {
		h.paged = roaring64.New()
	}
	size := int64(m.Size())
	h.paged.Add(slot.Number)
	h.pagedCount++
	h.pagedBytes += size
	s.memory.pagedBytes += size
	if s.memory.pageOut == nil {
		s.memory.pageOut = map[uint64]*segment.Message{}
	}
	if s.memory.pageOut[slot.Number] == nil {
		s.memory.pageOut[slot.Number] = m
		s.memory.pagingBytes += size
	}
	if m.Trace.Sampled() {
		s.trace(telemetry.PageOut, m, h.source(m), time.Time{})
	}
}

// unpage follows the end of a message that may have been paged out. Sizes are not kept, so it frees the average.
func (s *Shard) unpage(h *holder, number uint64) {
	if h.paged == nil || !h.paged.CheckedRemove(number) {
		return
	}
	share := h.pagedBytes / max(h.pagedCount, 1)
	h.pagedCount, h.pagedBytes = max(h.pagedCount-1, 0), h.pagedBytes-share
	s.memory.pagedBytes -= share
	if h.paged.IsEmpty() {
		s.memory.pagedBytes -= h.pagedBytes
		h.paged, h.pagedCount, h.pagedBytes = nil, 0, 0
	}
}

func (m *memory) takePageOut(ticket uint64) []segment.Entry {
	if len(m.pageOut) == 0 {
		return nil
	}
	out, entries := pageOut{ticket: ticket}, make([]segment.Entry, 0, len(m.pageOut))
	for number, message := range m.pageOut {
		entries = append(entries, segment.Entry{Number: number, Message: message})
		out.bytes += int64(message.Size())
	}
	slices.SortFunc(entries, func(a, b segment.Entry) int { return cmp.Compare(a.Number, b.Number) })
	m.pageOut, m.pagingOut = nil, append(m.pagingOut, out)
	return entries
}

// PagedOut says that the page-outs of the batches up to a ticket are in the store.
func (s *Shard) PagedOut(ticket uint64) {
	m := &s.memory
	for len(m.pagingOut) > 0 && m.pagingOut[0].ticket <= ticket {
		m.pagingBytes -= m.pagingOut[0].bytes
		m.pagingOut = m.pagingOut[1:]
	}
}
