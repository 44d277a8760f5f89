package journal

import (
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weirmq/objstore"
)

const bulkyCount, bulkySize = 33, 1 << 20

func TestALargeTransactionIsNeverEncodedWhole(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.delay(2 * time.Second) // so that a collection runs between its objects
		numbers := o.send(1, bulkyCount, bulkySize)
		for key, size := range w.sizes(shardPrefix) {
			if size > FullSegment {
				w.Errorf("%s has %d bytes", key, size)
			}
		}
		o.Abandon()
		w.takeover().wantRecovered(1, numbers)
	})
}

func TestALargeTransactionWithoutItsSegmentLeavesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		o := w.first()
		o.on(objstore.OpCreate, logPrefix, 1<<20, objstore.Fault{FailBefore: errors.New("connection reset")})
		o.add(o.batch(1, bulkyCount, bulkySize))
		if o.idle(time.Second); w.stored(packedPrefix) < bulkyCount*bulkySize {
			w.Fatalf("only %d bytes went ahead", w.stored(packedPrefix))
		}
		o.Abandon()
		next := w.takeover()
		next.wantRecovered(1)
		if next.idle(10 * time.Second); w.stored(packedPrefix) > 0 {
			w.Errorf("%v stay in the store", w.keys(packedPrefix))
		}
	})
}
