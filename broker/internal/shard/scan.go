package shard

import (
	"cmp"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// span is some of a holder's messages: those numbered above after, up to through.
type span struct {
	holder         *holder
	after, through uint64
	flights        bool // what consumers have counts too
}

// sieve picks the messages that an operation is about.
type sieve struct {
	selector *selector.Selector
	// headers, if set, must accept the message too. It may be called outside the shard loop.
	headers func(*segment.Message) bool
}

// sieveCount is how many messages one step looks at when it may not want them all.
const sieveCount = 4 * fetchCount

// first returns the lowest numbers of the span.
func (sp span) first(count int) *roaring64.Bitmap {
	h, numbers := sp.holder, roaring64.New()
	collect := func(next func(from uint64) (cursors.Slot, bool)) {
		for from, n := sp.after+1, 0; n < count; n++ {
			slot, ok := next(from)
			if !ok || slot.Number > sp.through {
				break
			}
			numbers.Add(slot.Number)
			from = slot.Number + 1
		}
		if past, err := numbers.Select(uint64(count)); err == nil {
			numbers.RemoveRange(past, numbers.Maximum()+1)
			sp.through = past
		}
	}
	for lane := range uint8(h.cursor.Lanes()) {
		collect(func(from uint64) (cursors.Slot, bool) { return h.cursor.Next(lane, from) })
	}
	if sp.flights {
		for _, a := range h.attachments() {
			collect(func(from uint64) (cursors.Slot, bool) {
				number, slot := a.flights.Next(from)
				return cursors.Slot{Number: number}, slot != nil
			})
		}
	}
	return numbers
}

func (sp span) isEmpty() bool { return sp.first(1).IsEmpty() }

func (v sieve) takesAll() bool { return v.selector == nil && v.headers == nil }

func (v sieve) takes(m *segment.Message, at segment.Destination, deliveries uint32) bool {
	return (v.headers == nil || v.headers(m)) && dispatch.Selects(v.selector, m, cmp.Or(at, m.Destination), deliveries)
}

// scan calls then, now or in a later turn, with what a sieve takes of the start
// of a span, and with the rest of the span. The messages stay where they are.
func (pg *pager) scan(sp span, count int, v sieve, then func([]segment.Entry, span, *link.Error)) {
	h := sp.holder
	at := h.source(&segment.Message{})
	numbers := sp.first(count)
	if numbers.IsEmpty() {
		then(nil, sp, nil)
		return
	}
	last := numbers.Maximum()
	sift := func(entries []segment.Entry, err *link.Error) {
		var taken []segment.Entry
		for _, e := range entries {
			if v.takes(e.Message, at, h.deliveries(e.Number)) {
				taken = append(taken, e)
			}
		}
		if sp.after = last; !numbers.IsEmpty() {
			sp.after = numbers.Minimum() - 1
		}
		then(taken, sp, err)
	}
	cold := roaring64.New()
	if !v.takesAll() && !countsDeliveries(v.selector) { // the store can judge headers without reading bodies
		for number := range roaring64.Values(numbers) {
			if slot, _ := h.find(number); slot.Item != nil {
				break
			}
			cold.Add(number)
		}
	}
	if cold.IsEmpty() {
		pg.fetch(h, numbers, sift)
		return
	}
	pg.read(state.Read{Numbers: cold, MaxBytes: fetchBytes, Filter: func(m *segment.Message) bool { return v.takes(m, at, 0) }}, func(page state.Page) {
		if page.Err != nil {
			sift(nil, link.Errorf(link.Damaged, "%v", page.Err))
			return
		}
		numbers.RemoveRange(0, page.Through+1)
		sift(page.Entries, nil)
	})
}
