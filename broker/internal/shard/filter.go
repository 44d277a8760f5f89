package shard

import (
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// filterFor returns what lets the store leave out the messages that none of some consumers wants, or nil if it cannot tell.
func filterFor(h *holder, readers []*attachment) func(*segment.Message) bool {
	var selectors []*selector.Selector
	for _, a := range readers {
		s := a.consumer.selector
		if h.Kind != state.Destination || s == nil || countsDeliveries(s) {
			return nil
		}
		selectors = append(selectors, s)
	}
	at := h.Destination
	return func(m *segment.Message) bool {
		return slices.ContainsFunc(selectors, func(s *selector.Selector) bool { return dispatch.Selects(s, m, at, 0) })
	}
}

// countsDeliveries reports whether a selector may ask how often a message has been delivered, which the store does not know.
func countsDeliveries(s *selector.Selector) bool {
	return strings.Contains(s.String(), "JMSRedelivered") || strings.Contains(s.String(), "JMSXDeliveryCount")
}

// unjudged returns the first cold numbers of a lane, from a number on, that are not ruled out for all of some consumers.
func unjudged(readers []*attachment, lane uint8, from uint64) *roaring64.Bitmap {
	cursor := readers[0].holder.cursor
	numbers := cursor.Cold(lane, from, cursor.ColdLen())
	if !slices.ContainsFunc(readers, func(a *attachment) bool { return a.unwanted == nil }) {
		ruledOut := readers[0].unwanted
		for _, a := range readers[1:] {
			ruledOut = roaring64.And(ruledOut, a.unwanted)
		}
		numbers.AndNot(ruledOut)
	}
	if past, err := numbers.Select(scanCount); err == nil {
		numbers.RemoveRange(past, numbers.Maximum()+1)
	}
	return numbers
}

// ruleOut tells consumers which of the numbers that a filtered read has seen they need not wait for.
func ruleOut(readers []*attachment, seen *roaring64.Bitmap, wanted []segment.Entry) {
	for _, e := range wanted {
		seen.Remove(e.Number)
	}
	for _, a := range readers {
		a.ruleOut(seen)
	}
}

func (a *attachment) ruleOut(numbers *roaring64.Bitmap) {
	if a.unwanted == nil {
		a.unwanted = roaring64.New()
	}
	if a.holder.cursor.Lanes() == 1 {
		a.unwanted.RemoveRange(0, a.positions[0])
	}
	a.unwanted.Or(numbers)
}

// longSkip is the distance from which bitmaps pass over unwanted messages quicker than a walk.
const longSkip = 256

// skipUnwanted moves a consumer past the stretch of cold messages, starting with a slot, that it does not want.
func (a *attachment) skipUnwanted(slot cursors.Slot) {
	cursor, to := a.holder.cursor, uint64(nowhere)
	if hot, ok := cursor.NextHot(slot.Lane, slot.Number); ok {
		to = hot.Number
	}
	if to-slot.Number < longSkip {
		return
	}
	cold := cursor.Cold(slot.Lane, slot.Number, cursor.ColdLen())
	to = min(to, cold.Maximum()+1)
	if cold.AndNot(a.unwanted); !cold.IsEmpty() {
		to = min(to, cold.Minimum())
	}
	a.positions[slot.Lane] = to
}

// indexes remembers what scans have seen of the fields that selectors compare
// with a text, so that the next consumer with another text does not scan again.
type indexes struct {
	*turn
	memory *memory

	lastPart uint64
}

// fieldIndex is a digest of one field for some of a queue's cold messages.
type fieldIndex struct {
	parts  []indexPart
	covers roaring64.Bitmap
	unused timer
}

type indexPart struct {
	serial  uint64
	numbers *roaring64.Bitmap
	digests []uint32 // one for each of those
}

// indexLife is how long an index outlives its last use.
const indexLife = 10 * time.Minute

func (p indexPart) size() int64 { return 6*int64(len(p.digests)) + 256 }

func digestOf(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

// digestFor returns the field that a scan of some numbers should index, with its digest, or nothing.
func (ix *indexes) digestFor(readers []*attachment, numbers *roaring64.Bitmap) (string, func(*segment.Message) uint32) {
	if ix.memory.indexBytes >= ix.memory.limit()/8 {
		return "", nil
	}
	for _, a := range readers {
		field, _, ok := a.consumer.selector.Equality()
		if known := a.holder.indexes[field]; !ok || known != nil && known.covers.AndCardinality(numbers) == numbers.GetCardinality() {
			continue
		}
		at := a.holder.Destination
		return field, func(m *segment.Message) uint32 {
			text, _ := dispatch.TextField(m, at, field)
			return digestOf(text)
		}
	}
	return "", nil
}

// extend adds what a scan has found.
func (ix *indexes) extend(h *holder, field string, numbers *roaring64.Bitmap, digests []uint32) {
	if len(digests) == 0 {
		return
	}
	if h.indexes == nil {
		h.indexes = map[string]*fieldIndex{}
	}
	if h.indexes[field] == nil {
		h.indexes[field] = new(fieldIndex)
	}
	ix.lastPart++
	index, part := h.indexes[field], indexPart{ix.lastPart, numbers.Clone(), slices.Clone(digests)}
	index.parts = append(index.parts, part)
	index.covers.Or(numbers)
	ix.memory.indexBytes += part.size()
	ix.keep(h, field)
}

// keep renews an index, less the parts whose messages have all gone.
func (ix *indexes) keep(h *holder, field string) {
	index := h.indexes[field]
	ix.drop(index, func(p indexPart) bool {
		for lane := range uint8(h.cursor.Lanes()) {
			if first, waits := h.cursor.Next(lane, p.numbers.Minimum()); waits && first.Number <= p.numbers.Maximum() {
				return false
			}
		}
		return true
	})
	ix.timers.set(&index.unused, ix.now.Add(indexLife), func() {
		ix.drop(index, func(indexPart) bool { return true })
		delete(h.indexes, field)
	})
}

func (ix *indexes) drop(index *fieldIndex, useless func(indexPart) bool) {
	index.parts = slices.DeleteFunc(index.parts, func(p indexPart) bool {
		if !useless(p) {
			return false
		}
		index.covers.AndNot(p.numbers)
		ix.memory.indexBytes -= p.size()
		return true
	})
}

// consult rules out for a consumer the cold messages whose field is known to differ from its selector's text.
func (ix *indexes) consult(a *attachment) {
	if len(a.holder.indexes) == 0 || a.consulted == ix.lastPart {
		return
	}
	field, text, ok := a.consumer.selector.Equality()
	if index := a.holder.indexes[field]; ok && index != nil {
		ix.keep(a.holder, field)
		for _, p := range index.parts {
			if p.serial > a.consulted {
				a.ruleOut(p.without(digestOf(text)))
			}
		}
	}
	a.consulted = ix.lastPart
}

func (p indexPart) without(digest uint32) *roaring64.Bitmap {
	others := p.numbers.Clone()
	for i, d := range p.digests {
		if d == digest {
			number, _ := p.numbers.Select(uint64(i)) // there is one for each digest
			others.Remove(number)
		}
	}
	return others
}
