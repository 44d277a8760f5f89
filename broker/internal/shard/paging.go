package shard

import (
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// A holder's pages start small, so that its first message comes soon. They
// double while consumers use one up in briskPage, within its share of the memory.
const (
	tightPage   = 32 << 10
	leastPage   = 512 << 10
	mostPage    = 16 << 20
	briskPage   = time.Second
	leastSize   = 512      // of a message, to turn a page's bytes into a count
	scanCount   = 32 << 10 // messages whose headers one filtered read looks at
	damageRetry = 30 * time.Second
)

// paging is a holder's dealings with the store.
type paging struct {
	reading   bool // a page is on its way
	pageBytes int64
	pagedAt   time.Time // when the last page was asked for
	pageEnd   uint64    // its last message
	hugeNext  uint64    // a cold message that is too large to be read ahead
	damage    error     // why its cold messages cannot be read
	retry     timer
	indexes   map[string]*fieldIndex

	paged                  *roaring64.Bitmap // stored only to save memory; nil if none are
	pagedCount, pagedBytes int64
	// headersOnly has the headers of messages in flight whose bodies were let go, where they will be needed.
	headersOnly map[uint64]*cursors.Item
}

func (h *holder) isCold(number uint64) bool {
	slot, waits := h.cursor.Get(number)
	return waits && slot.Item == nil
}

// pageSize returns how much a holder reads next.
func (pg *pager) pageSize(h *holder, readers []*attachment) int64 {
	size, most := h.pageBytes, min(mostPage, pg.memory.limit()/8)
	switch took := pg.now.Sub(h.pagedAt); {
	case took < briskPage:
		size *= 2
	case took > 4*briskPage:
		size /= 2
	}
	if len(readers[0].consumer.pages.waiting) > 0 {
		most = min(most, leastPage)
	} else {
		most = min(most, max(pg.shareOf(h), tightPage))
	}
	if limit := h.policy.MemoryLimit; limit > 0 {
		most = min(most, limit/2)
	}
	return min(max(size, leastPage), most)
}

// pageIn reads a holder's cold messages from a number on, for these consumers.
// If all have selectors, the store scans headers and returns only what one of them wants.
func (pg *pager) pageIn(h *holder, lane uint8, from uint64, readers []*attachment, ahead bool) {
	if h.reading || h.damage != nil || !slices.ContainsFunc(readers, pg.mayOpen) {
		return
	}
	h.pageBytes = pg.pageSize(h, readers)
	h.reading, h.pagedAt, readers = true, pg.now, slices.Clone(readers)
	request := state.Read{MaxBytes: int(h.pageBytes), Filter: filterFor(h, readers)}
	var field string
	if request.Filter == nil {
		request.Numbers = h.cursor.Cold(lane, from, int(h.pageBytes/leastSize)+1)
	} else {
		request.Numbers = unjudged(readers, lane, from)
		field, request.Digest = pg.indexes.digestFor(readers, request.Numbers)
	}
	pg.submit(&read{Read: request, holder: h, from: from, ahead: ahead, then: func(page state.Page) {
		if h.reading = false; h.dropped {
			return
		}
		pg.agenda.wake(h)
		switch {
		case page.Err != nil:
			pg.noteDamage(h, page.Err)
		case page.Needs > 0:
			h.hugeNext = from
		case page.Through == 0: // it was not needed after all
		case request.Filter != nil:
			pg.load(h, lane, page.Entries)
			seen := request.Numbers.Clone()
			seen.RemoveRange(page.Through+1, max(page.Through, seen.Maximum())+1)
			pg.indexes.extend(h, field, seen, page.Digests)
			ruleOut(readers, seen, page.Entries)
		case len(page.Entries) == 0 || page.Entries[0].Number != from:
			if pg.load(h, lane, page.Entries); h.isCold(from) {
				pg.noteDamage(h, errNotStored(from))
			}
		default:
			pg.load(h, lane, page.Entries)
		}
	}})
}

// load gives a page to its holder, and to the others whose consumers are about to need the same messages.
func (pg *pager) load(h *holder, lane uint8, entries []segment.Entry) {
	if len(entries) == 0 {
		return
	}
	page, last := cursors.Slots(entries, pg.waitingSince), entries[len(entries)-1].Number
	h.cursor.Share(lane, page)
	h.pageEnd = last
	pg.tally.pagedIn += uint64(len(entries))
	for _, e := range entries {
		if m := e.Message; m.Trace.Sampled() {
			pg.trace(telemetry.PageIn, m, h.source(m), h.pagedAt)
		}
	}
	offer := func(other *holder) {
		if other == h || other.cursor.ColdLen() == 0 || int(lane) >= other.cursor.Lanes() || len(other.eligible()) == 0 {
			return
		}
		if runway, cold, ok := other.cursor.Runway(lane, 0); ok && cold >= entries[0].Number && cold <= last && runway <= h.pageBytes {
			other.cursor.Share(lane, page)
			other.pageBytes = max(other.pageBytes, h.pageBytes)
			pg.agenda.wake(other)
		}
	}
	if topic := pg.directory.byName[h.source(entries[0].Message)]; topic != nil {
		for _, other := range topic.subscribers.Members() {
			offer(other)
		}
	}
	for _, r := range pg.huge.waiting {
		if r.holder != nil {
			offer(r.holder)
		}
	}
}

// readAhead asks for the next page while the consumers still have the last to work on.
func (pg *pager) readAhead(h *holder) {
	readers := h.eligible()
	if h.cursor.ColdLen() == 0 || h.reading || len(readers) == 0 || pg.memory.stuck {
		return
	}
	for lane := uint8(h.cursor.Lanes()); lane > 0; lane-- {
		from := uint64(nowhere)
		for _, a := range readers {
			if a.unwanted != nil {
				return // a scan goes at the pace of its consumer
			}
			from = min(from, a.positions[lane-1])
		}
		if runway, cold, ok := h.cursor.Runway(lane-1, from); ok {
			if runway < h.pageBytes && cold != h.hugeNext {
				pg.pageIn(h, lane-1, cold, readers, true)
			}
			return
		}
	}
}
