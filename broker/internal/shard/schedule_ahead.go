package shard

import (
	"cmp"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// lookahead reads the cold messages of the jobs that are due next, many at a
// time whatever their order in the store, and keeps them until they have fired.
type lookahead struct {
	*turn
	memory *memory
	pager  *pager

	ready      map[uint64]*cursors.Item
	bytes      int64
	unreadable roaring64.Bitmap

	loading   bool
	awaited   bool  // the first job waits for a load
	lastCount int   // jobs in the last load
	fired     int   // since then
	typical   int64 // size of a message
}

const (
	// horizon is how long before it is due a message may be read.
	horizon    = time.Minute
	firstCount = 64
)

func (la *lookahead) room() int64 { return la.memory.limit()/4 - la.bytes }

// message returns a scheduled message if it is in memory, and whether it still waits.
func (la *lookahead) message(h *holder, number uint64) (*segment.Message, bool) {
	slot, waits := h.cursor.Get(number)
	if item := cmp.Or(slot.Item, la.ready[number]); waits && item != nil {
		return item.Message, true
	}
	return nil, waits
}

func (la *lookahead) release(number uint64) {
	la.unreadable.Remove(number)
	if item := la.ready[number]; item != nil {
		delete(la.ready, number)
		la.memory.Release(item)
		la.bytes -= item.Size()
	}
}

// runsLow counts the jobs that have fired, and reports whether it is time to load more.
func (la *lookahead) runsLow(fired int) bool {
	la.fired += fired
	return !la.loading && (la.awaited || len(la.ready) > 0 && la.fired > la.lastCount/2)
}

// count returns how many jobs the next load should look at.
func (la *lookahead) count() int {
	if la.typical == 0 {
		return firstCount
	}
	return max(1, min(int(max(la.room(), 0)/la.typical)+len(la.ready), 16*la.lastCount, scanCount))
}

// load reads the messages of jobs, as far as there is room, and then calls done. It does nothing while another load runs.
func (la *lookahead) load(h *holder, jobs []state.Job, done func()) {
	if la.loading {
		return
	}
	numbers := roaring64.New()
	if la.room() <= 0 {
		jobs = jobs[:min(len(jobs), 1)]
	}
	for _, job := range jobs {
		if h.isCold(job.Number) && la.ready[job.Number] == nil && !la.unreadable.Contains(job.Number) {
			numbers.Add(job.Number)
		}
	}
	la.loading, la.lastCount, la.fired = true, max(len(jobs), 1), 0
	la.read(h, numbers, func() {
		la.loading, la.awaited = false, false
		done()
	})
}

func (la *lookahead) read(h *holder, numbers *roaring64.Bitmap, done func()) {
	if numbers.IsEmpty() || la.handingOver {
		done()
		return
	}
	first := numbers.Minimum()
	la.pager.read(state.Read{Numbers: numbers.Clone(), MaxBytes: int(min(max(la.room(), tightPage), la.memory.limit()/8))}, func(page state.Page) {
		before := la.bytes
		for _, e := range page.Entries {
			if h.isCold(e.Number) {
				item := cursors.NewItem(e.Message, la.now)
				la.memory.Hold(item)
				la.ready[e.Number], la.bytes = item, la.bytes+item.Size()
			}
		}
		if la.ready[first] == nil && h.isCold(first) {
			la.pager.noteDamage(h, cmp.Or(page.Err, errNotStored(first)))
			la.unreadable.Add(first)
			la.lastCount = 0 // its neighbours may be as bad, so only what is due is tried
			done()
			return
		}
		la.typical = max((la.bytes-before)/int64(max(len(page.Entries), 1)), leastSize)
		if numbers.RemoveRange(0, page.Through+1); la.room() <= 0 {
			numbers.Clear()
		}
		la.read(h, numbers, done)
	})
}
