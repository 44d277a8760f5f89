package shard

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// pager reads messages back from the store.
type pager struct {
	*turn
	agenda   *agenda
	holdings *holdings
	ledger   *ledger.Ledger
	memory   *memory

	reads      map[uint64]read
	lastRead   uint64
	wantToRead []*holder
	moves      []*move
}

// A holder's pages start small, so that its first message comes soon, and double while consumers keep up.
const (
	leastPage   = 512 << 10
	mostPage    = 16 << 20
	leastSize   = 512      // of a message, to turn a page's bytes into a count
	scanCount   = 32 << 10 // messages whose headers one filtered read looks at
	damageRetry = 30 * time.Second
)

// paging is a holder's dealings with the store.
type paging struct {
	reading   bool // a page is on its way, or the holder waits for its turn to read
	pageBytes int64
	damage    error // why its cold messages cannot be read
	retry     timer

	paged                  *roaring64.Bitmap // stored only to save memory; nil if none are
	pagedCount, pagedBytes int64
	// headersOnly has the headers of messages in flight whose bodies were let go, where they will be needed.
	headersOnly map[uint64]*segment.Message
}

type read struct {
	bytes int64
	then  func(state.Page)
}

func (pg *pager) read(r state.Read, then func(state.Page)) {
	pg.lastRead++
	r.ID = pg.lastRead
	pg.reads[r.ID] = read{int64(r.MaxBytes), then}
	pg.memory.readingBytes += int64(r.MaxBytes)
	var ticket uint64
	if !r.Numbers.IsEmpty() {
		ticket = pg.holdings.storedBy(r.Numbers.Maximum())
	}
	pg.ledger.WhenStored(ticket, func() { pg.effects.Reads = append(pg.effects.Reads, r) })
}

// loaded takes the answer to a read.
func (pg *pager) loaded(page state.Page) {
	r, ok := pg.reads[page.ID]
	if !ok {
		return
	}
	delete(pg.reads, page.ID)
	pg.memory.readingBytes -= r.bytes
	r.then(page)
	// As many as could have fitted in the room that this read frees.
	for n := max(1, r.bytes/leastPage); len(pg.wantToRead) > 0 && (n > 0 || len(pg.reads) == 0); n-- {
		h := pg.wantToRead[0]
		pg.wantToRead, h.reading = pg.wantToRead[1:], false
		pg.agenda.wake(h)
	}
}

func (pg *pager) mayRead() bool { return pg.memory.readingBytes < pg.memory.limit()/4 }

func (pg *pager) largestPage(h *holder) int64 {
	page := min(mostPage, pg.memory.limit()/8)
	if limit := h.policy.MemoryLimit; limit > 0 {
		page = min(page, limit/2)
	}
	return page
}

// pageIn reads a holder's cold messages from a number on, for these consumers.
// If all have selectors, the store scans headers and returns only what one of them wants.
func (pg *pager) pageIn(h *holder, lane uint8, from uint64, readers []*attachment) {
	if h.reading || h.damage != nil {
		return
	}
	if h.reading = true; !pg.mayRead() {
		pg.wantToRead = append(pg.wantToRead, h)
		return
	}
	h.pageBytes = min(max(2*h.pageBytes, leastPage), pg.largestPage(h))
	request, count := state.Read{MaxBytes: int(h.pageBytes), Filter: filterFor(h, readers)}, int(h.pageBytes/leastSize)+1
	if request.Filter != nil {
		count = max(count, scanCount)
	}
	asked := h.cursor.Cold(lane, from, count)
	request.Numbers, readers = asked.Clone(), slices.Clone(readers)
	began := pg.now
	pg.read(request, func(page state.Page) {
		if h.reading = false; h.dropped {
			return
		}
		pg.agenda.wake(h)
		if page.Err != nil {
			pg.noteDamage(h, page.Err)
			return
		}
		h.cursor.Load(lane, page.Entries, pg.waitingSince)
		pg.tally.pagedIn += uint64(len(page.Entries))
		for _, e := range page.Entries {
			if m := e.Message; m.Trace.Sampled() {
				pg.trace(telemetry.PageIn, m, h.source(m), began)
			}
		}
		if request.Filter != nil {
			ruleOut(readers, lane, asked, page)
		} else if slot, ok := h.cursor.Get(from); ok && slot.Item == nil {
			pg.noteDamage(h, errNotStored(from))
		}
	})
}

func filterFor(h *holder, readers []*attachment) func(*segment.Message) bool {
	var selectors []*selector.Selector
	for _, a := range readers {
		s := a.consumer.selector
		// The store does not know how often a message has been delivered.
		if h.Kind != state.Destination || s == nil || strings.Contains(s.String(), "JMSRedelivered") || strings.Contains(s.String(), "JMSXDeliveryCount") {
			return nil
		}
		selectors = append(selectors, s)
	}
	at := h.Destination
	return func(m *segment.Message) bool {
		return slices.ContainsFunc(selectors, func(s *selector.Selector) bool { return dispatch.Selects(s, m, at, 0) })
	}
}

// ruleOut tells consumers which of the numbers that a filtered read looked at they need not wait for.
func ruleOut(readers []*attachment, lane uint8, asked *roaring64.Bitmap, page state.Page) {
	asked.RemoveRange(page.Through+1, max(page.Through, asked.Maximum())+1)
	for _, e := range page.Entries {
		asked.Remove(e.Number)
	}
	for _, a := range readers {
		if a.unwanted == nil {
			a.unwanted = roaring64.New()
		}
		a.unwanted.RemoveRange(0, a.positions[lane])
		a.unwanted.Or(asked)
	}
}

// readAhead asks for the next page while the consumers still have the last to work on.
func (pg *pager) readAhead(h *holder) {
	readers := h.eligible()
	if h.cursor.ColdLen() == 0 || h.reading || len(readers) == 0 {
		return
	}
	if m := pg.memory; m.cached()+m.readingBytes+2*h.pageBytes > pg.memory.limit()*highPercent/100 && h.cursor.PendingBytes() < 2*h.pageBytes {
		h.pageBytes /= 2 // others need the memory, and a page read now would only be shed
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
			if runway < h.pageBytes {
				pg.pageIn(h, lane-1, cold, readers)
			}
			return
		}
	}
}

// noteDamage stops a holder at a message that cannot be read. Nothing is skipped, and it tries again later.
func (pg *pager) noteDamage(h *holder, err error) {
	h.damage = err
	pg.notice(slog.LevelError, "messages cannot be read from the store, so their destination stops at them; see weirmq inspect",
		"destination", h.Destination, "subscription", h.Name, "error", err)
	pg.timers.set(&h.retry, pg.now.Add(damageRetry), func() {
		h.damage = nil
		pg.agenda.wake(h)
	})
}
