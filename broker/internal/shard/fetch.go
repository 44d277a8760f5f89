package shard

import (
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// What one fetch brings at most.
const (
	fetchBytes = 1 << 20
	fetchCount = 2048
)

func errNotStored(number uint64) error {
	return fmt.Errorf("no object in the store has message %d", number)
}

// fetch gets the first few of a holder's messages with these numbers, from
// memory or the store, and leaves them where they are. It removes the numbers
// that it has dealt with, and skips those that have left the holder. It calls
// then at once or in a later turn.
func (pg *pager) fetch(h *holder, numbers *roaring64.Bitmap, then func([]segment.Entry, *link.Error)) {
	var entries []segment.Entry
	cold, bytes, through := roaring64.New(), 0, uint64(0)
	for it, count := numbers.Iterator(), 0; it.HasNext() && bytes < fetchBytes && count < fetchCount; count++ {
		number := it.Next()
		if slot, ok := h.find(number); ok && slot.Item == nil {
			if len(entries) > 0 {
				break
			}
			cold.Add(number)
		} else if ok {
			if !cold.IsEmpty() {
				break
			}
			entries = append(entries, segment.Entry{Number: number, Message: slot.Item.Message})
			bytes += slot.Item.Message.Size()
		}
		through = number
	}
	if cold.IsEmpty() {
		numbers.RemoveRange(0, through+1)
		then(entries, nil)
		return
	}
	pg.read(state.Read{Numbers: cold, MaxBytes: fetchBytes}, func(page state.Page) {
		if page.Err != nil {
			then(nil, link.Errorf(link.Damaged, "%v", page.Err))
			return
		}
		numbers.RemoveRange(0, page.Through+1)
		then(page.Entries, nil)
	})
}

// fetchEach calls each with one fetch after another until the numbers run out,
// it returns false or a fetch fails, and then calls done.
func (pg *pager) fetchEach(h *holder, numbers *roaring64.Bitmap, each func([]segment.Entry) bool, done func(*link.Error)) {
	for !numbers.IsEmpty() {
		waiting, answered, proceed := false, false, false
		pg.fetch(h, numbers, func(entries []segment.Entry, err *link.Error) {
			answered, proceed = true, err == nil && each(entries)
			if !proceed {
				done(err)
			} else if waiting {
				pg.fetchEach(h, numbers, each, done)
			}
		})
		if waiting = !answered; waiting || !proceed {
			return
		}
	}
	done(nil)
}

// fetchAll is fetchEach for messages that are known to fit in memory together.
func (pg *pager) fetchAll(h *holder, numbers *roaring64.Bitmap, then func([]segment.Entry, *link.Error)) {
	var all []segment.Entry
	pg.fetchEach(h, numbers, func(entries []segment.Entry) bool {
		all = append(all, entries...)
		return true
	}, func(err *link.Error) { then(all, err) })
}
