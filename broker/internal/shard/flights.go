package shard

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/cursors"
)

// flights is the messages that a consumer has of one holder. One that is not in memory costs a bit.
type flights struct {
	hot       cursors.List[cursors.Slot]
	cold      []*roaring64.Bitmap // by lane
	coldCount int
}

// Len returns how many there are.
func (f *flights) Len() int { return f.hot.Len() + f.coldCount }

// Add takes in a slot that has left its cursor.
func (f *flights) Add(number uint64, slot cursors.Slot) {
	if slot.Item != nil {
		f.hot.Add(number, slot)
		return
	}
	for len(f.cold) <= int(slot.Lane) {
		f.cold = append(f.cold, roaring64.New())
	}
	f.cold[slot.Lane].Add(number)
	f.coldCount++
}

// Get returns the message of that number, or nil.
func (f *flights) Get(number uint64) *cursors.Slot {
	if slot := f.hot.Get(number); slot != nil {
		return slot
	}
	for lane, cold := range f.cold {
		if cold.Contains(number) {
			return &cursors.Slot{Number: number, Lane: uint8(lane), Stored: true}
		}
	}
	return nil
}

// Remove takes out the message of that number.
func (f *flights) Remove(number uint64) (cursors.Slot, bool) {
	if slot, ok := f.hot.Remove(number); ok {
		return slot, true
	}
	for lane, cold := range f.cold {
		if cold.CheckedRemove(number) {
			f.coldCount--
			return cursors.Slot{Number: number, Lane: uint8(lane), Stored: true}, true
		}
	}
	return cursors.Slot{}, false
}

// Next returns the first message whose number is at least from, or nil.
func (f *flights) Next(from uint64) (uint64, *cursors.Slot) {
	number, slot := f.hot.Next(from)
	for lane, cold := range f.cold {
		it := cold.Iterator()
		if it.AdvanceIfNeeded(from); it.HasNext() && (slot == nil || it.PeekNext() < number) {
			number = it.PeekNext()
			slot = &cursors.Slot{Number: number, Lane: uint8(lane), Stored: true}
		}
	}
	return number, slot
}

// All yields every message in order. The loop may remove the one that it is given.
func (f *flights) All() iter.Seq2[uint64, *cursors.Slot] {
	if f.coldCount == 0 {
		return f.hot.All()
	}
	return func(yield func(uint64, *cursors.Slot) bool) {
		numbers := roaring64.New()
		for _, cold := range f.cold {
			numbers.Or(cold)
		}
		for number := range f.hot.All() {
			numbers.Add(number)
		}
		for number := range roaring64.Values(numbers) {
			if !yield(number, f.Get(number)) {
				return
			}
		}
	}
}
