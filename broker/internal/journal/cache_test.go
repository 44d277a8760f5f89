package journal

import (
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

func TestReadersOfOneBlockShareItsRequests(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := o.send(1, 100, 1000)
		o.delay(latency)
		for _, n := range numbers[:50] {
			o.Read(state.Read{Numbers: roaring64.BitmapOf(n)})
		}
		o.await("the pages", func() bool { return len(o.pages) == 50 })
		o.pages = nil
		o.wantReadable(numbers[50:])
		if gets := o.count(objstore.OpGetRange, ""); gets != 1 {
			w.Errorf("%d GETs for one block", gets)
		}
	})
}

func TestTheCacheKeepsToItsShareAndDropsWhatIsConsumed(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		c := o.fetcher.cache
		c.limit = 1 << 20
		numbers := o.send(1, 3000, 1000)
		if o.wantReadable(numbers); c.bytes > c.limit || c.bytes < c.limit/2 {
			w.Errorf("the cache has %d bytes of %d", c.bytes, c.limit)
		}
		o.ack(1, numbers)
		if o.idle(10 * time.Second); c.bytes != 0 || len(c.missed) > 0 {
			w.Errorf("the cache has %d bytes and knows %d objects of an empty store", c.bytes, len(c.missed))
		}
	})
}

func TestAStrictReadLearnsTheSizeOfALargeMessageFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		numbers := slices.Concat(o.send(1, 1, 2<<20), o.send(1, 1, 10))
		page := o.page(state.Read{MaxBytes: 1 << 20, Strict: true}, numbers)
		if want := message(1, 1, 2<<20).Message.Size(); page.Needs != want || len(page.Entries) > 0 || o.ranged > 0 {
			w.Fatalf("it needs %d, want %d, after %d bytes were read", page.Needs, want, o.ranged)
		}
		if page = o.page(state.Read{MaxBytes: page.Needs, Strict: true}, numbers); len(page.Entries) != 1 {
			w.Errorf("got %d messages", len(page.Entries))
		}
	})
}

func TestMergingTinySegmentsReadsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		for range 100 {
			o.send(1, 1, 1000)
		}
		if o.idle(20 * time.Second); len(w.keys(packedPrefix)) != 1 || o.ranged > 0 {
			w.Errorf("read %d bytes to write %v", o.ranged, w.keys(packedPrefix))
		}
	})
}
