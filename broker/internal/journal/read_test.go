package journal

import (
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

func TestPagesKeepToMaxBytes(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := o.send(1, 100, 1000)
		size := message(1, 1, 1000).Message.Size()
		for maxBytes, want := range map[int]int{0: 1, size: 1, 2*size - 1: 1, 10 * size: 10, 1000 * size: 100} {
			page := o.page(state.Read{ID: 7, MaxBytes: maxBytes}, numbers)
			if page.ID != 7 || !slices.Equal(numbersOf(page.Entries), numbers[:want]) || page.Through != numbers[want-1] {
				w.Errorf("MaxBytes %d: %d messages through %x, want %d", maxBytes, len(page.Entries), page.Through, want)
			}
		}
	})
}

func TestAFilterFetchesOnlyTheBodiesItWants(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := o.send(1, 4000, 1000)
		page := o.page(state.Read{MaxBytes: 1 << 20, Filter: func(m *segment.Message) bool {
			return m.Body == nil && m.ID.Sequence == int64(numbers[3000])
		}}, numbers)
		if len(page.Entries) != 1 || len(page.Entries[0].Message.Body) != 1000 || page.Through != numbers[3999] {
			w.Fatalf("%d messages through %x", len(page.Entries), page.Through)
		}
		if o.ranged > 400<<10 {
			w.Errorf("fetched %d bytes for one message of 4 MB", o.ranged)
		}
	})
}

func TestAFilterThatWantsAllStillMakesProgress(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := o.send(1, 1000, 1000)
		page := o.page(state.Read{MaxBytes: 100 << 10, Filter: func(*segment.Message) bool { return true }}, numbers)
		if n := len(page.Entries); n < 60 || n > 71 || !slices.Equal(numbersOf(page.Entries), numbers[:n]) || page.Through != numbers[n-1] {
			w.Errorf("%d messages through %x", n, page.Through)
		}
	})
}

func TestExpiredByGoesByTheIndex(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		var numbers []uint64
		for _, expirations := range [][]int64{{0, 0}, {100, 900, 0, 200}, {700, 800}} {
			b := o.batch(1, len(expirations), 100)
			for i, at := range expirations {
				b.Messages[i].Message.Expiration = at
			}
			o.commit(b)
			numbers = append(numbers, numbersOf(b.Messages)...)
		}
		page := o.page(state.Read{MaxBytes: 1 << 20, ExpiredBy: 200}, numbers)
		if !slices.Equal(numbersOf(page.Entries), []uint64{numbers[2], numbers[5]}) || page.Through != numbers[7] || page.NextExpiry != 700 {
			w.Errorf("got %x through %x, next expiry %d", numbersOf(page.Entries), page.Through, page.NextExpiry)
		}
		if all, needed := o.count(objstore.OpGetRange, ""), o.count(objstore.OpGetRange, "shards/0/log/1/3"); all != needed {
			w.Errorf("%d of %d reads were of blocks with nothing stale", all-needed, all)
		}
	})
}

func TestNumbersThatNobodyHoldsAreSkipped(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		gone, kept := o.send(1, 3, 100), o.send(1, 3, 100)
		o.ack(1, gone)
		o.idle(10 * time.Second)
		if got, err := o.drain(slices.Concat(gone, kept), 1<<20); err != nil || !slices.Equal(got, kept) {
			w.Errorf("got %x, %v", got, err)
		}
	})
}

func TestAKeptNumberWithoutABodyIsAnError(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.commit(&state.Batch{Records: []state.Record{state.Gain{Holder: 1, Numbers: []uint64{5}}}})
		wantDamage(w.T, o.page(state.Read{}, []uint64{5}).Err, logPrefix)
	})
}

func TestAColdBacklogIsReadOnceAndInParallel(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		var numbers []uint64
		for range 12 {
			numbers = append(numbers, o.send(1, 1500, 1024)...)
		}
		for _, maxBytes := range []int{8 << 20, 100 << 10} {
			o = w.takeover()
			o.forget()
			o.delay(50 * time.Millisecond)
			start := time.Now()
			if got, err := o.drain(numbers, maxBytes); err != nil || len(got) != len(numbers) {
				w.Fatalf("read %d messages: %v", len(got), err)
			}
			if stored := w.stored(logPrefix); o.ranged > stored*11/10 {
				w.Errorf("pages of %d bytes fetched %d of %d stored", maxBytes, o.ranged, stored)
			}
			if trips := time.Since(start) / (50 * time.Millisecond); maxBytes == 8<<20 && trips > 4 {
				w.Errorf("four pages took %d round trips", trips)
			}
		}
	})
}

func TestAReadOutlivesCompaction(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := o.send(1, 100, 1000)
		source := o.lastKey
		o.ack(1, numbers[1:])
		o.idle(9 * time.Second)
		dawdle := func(*segment.Message) bool {
			time.Sleep(8 * time.Second)
			return true
		}
		if page := o.page(state.Read{Filter: dawdle}, numbers[:1]); len(page.Entries) != 1 {
			w.Errorf("got %d messages: %v", len(page.Entries), page.Err)
		}
		if w.get(source) != nil {
			w.Error("the source was still there, so nothing raced")
		}
	})
}

func TestAReadRidesOutAFailingStore(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := o.send(1, 10, 100)
		o.on(objstore.OpGetRange, "", 30, objstore.Fault{FailBefore: errInjected})
		o.wantReadable(numbers)
	})
}

func TestSmallReadsOfManyHoldersOverlap(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := o.send(1, 30, 100)
		o.delay(latency)
		start := time.Now()
		for _, n := range numbers {
			o.Read(state.Read{Numbers: roaring64.BitmapOf(n), MaxBytes: 64 << 10})
		}
		if o.await("the pages", func() bool { return len(o.pages) == len(numbers) }); time.Since(start) > 2*latency {
			w.Errorf("they took %v", time.Since(start))
		}
	})
}

func TestAHugeMessage(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := slices.Concat(o.send(1, 1, 10), o.send(1, 1, 50<<20))
		w.takeover().wantRecovered(1, numbers)
	})
}

func TestAPageOutDelaysReadsButNotCommits(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.on(objstore.OpCreate, packedPrefix, -1, objstore.Fault{DelayBefore: time.Second})
		entries := o.batch(1, 10, 100).Messages
		slices.Reverse(entries)
		start := time.Now()
		o.commit(paged(1, entries))
		if time.Since(start) > 0 || o.pagedOut > 0 {
			w.Errorf("the commit took %v, with page-outs through %d", time.Since(start), o.pagedOut)
		}
		o.Read(state.Read{Numbers: roaring64.BitmapOf(numbersOf(entries)...), MaxBytes: 1 << 20})
		if page := o.nextPage(); len(page.Entries) != 10 || o.pagedOut != o.ticket {
			w.Errorf("read %d messages, with page-outs through %d", len(page.Entries), o.pagedOut)
		}
	})
}

func TestAPagedBodyLivesAsLongAsAnyHolderHasIt(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		entries := o.batch(1, 10, 100).Messages
		numbers := numbersOf(entries)
		for range 2 {
			o.commit(paged(1, entries))
			o.commit(paged(2, entries))
			o.ack(1, numbers)
			o.idle(20 * time.Second)
			o.wantReadable(numbers)
			o.ack(2, numbers)
			o.idle(10 * time.Second)
			if left := w.keys(packedPrefix); len(left) > 0 {
				w.Fatalf("left behind: %v", left)
			}
		}
	})
}

func TestPagedMessagesOutliveAHandOverButNotACrash(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		kept := o.send(1, 2, 100)
		o.on(objstore.OpCreate, packedPrefix, -1, objstore.Fault{DelayBefore: time.Second})
		b := paged(1, o.batch(1, 10, 100).Messages)
		b.Records = append(b.Records, state.HandOver{})
		o.commit(b)
		o.Abandon()

		o = w.takeover()
		o.wantRecovered(1, kept, numbersOf(b.PageOut))
		o.Abandon()

		o = w.takeover()
		o.wantRecovered(1, kept)
		o.idle(5 * time.Second)
		if left := w.keys(packedPrefix); len(left) > 0 {
			w.Errorf("left behind: %v", left)
		}
	})
}
