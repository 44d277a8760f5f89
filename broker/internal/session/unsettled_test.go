package session

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

func TestUnsettledAgainstAMap(t *testing.T) {
	random, tx := rand.New(rand.NewPCG(1, 1)), new(Tx)
	var u unsettled
	want, last := map[uint64]delivery{}, uint64(0)
	for len(want) < mostLatest+2*openBundles*bundleSize {
		last += 1 + random.Uint64N(3)
		want[last] = delivery{tag: Tag(last), ref: link.Ref{Holder: 1, Number: random.Uint64(), Volatile: last%5 == 0},
			id: segment.MessageID{Producer: fmt.Sprint("p", last%3), Sequence: int64(last / 8)}, repeat: last%7 == 0}
		u.Add(last, want[last])
	}
	if u.latest.Len() > mostLatest || len(u.open) > 0 {
		t.Fatalf("%d deliveries and %d bundles are not packed", u.latest.Len(), len(u.open))
	}
	for range 1000 {
		tag := random.Uint64N(last)
		d, has := want[tag]
		switch got := u.Get(tag); {
		case (got != nil) != has || has && *got != d:
			t.Fatalf("Get(%d) = %v, want %v", tag, got, d)
		case !has:
		case tag%4 == 0:
			got.tx, d.tx = tx, tx
			want[tag] = d
		case tag%4 == 1:
			for gone := range u.Between(tag, tag+20) {
				u.Remove(gone)
				delete(want, gone)
			}
		default:
			oldest := tag / 8 * 8
			for want[oldest].id != d.id {
				oldest++
			}
			if found, ok := u.oldestWith(d.id, Tag(last)); !ok || found != Tag(oldest) {
				t.Fatalf("found %v at %d, want %d", d.id, found, oldest)
			}
		}
	}
	tags := slices.Sorted(maps.Keys(want))
	for tag, d := range u.All() {
		if tag != tags[0] || *d != want[tag] || u.Len() != len(tags) {
			t.Fatalf("got %v of %d, want %v of %d", *d, u.Len(), want[tags[0]], len(tags))
		}
		u.Remove(tag)
		tags = tags[1:]
	}
	if len(tags) > 0 || u.older.Len() > 0 || len(u.byID) > quickFind {
		t.Errorf("%d were not yielded; %d bundles and %d ids are left", len(tags), u.older.Len(), len(u.byID))
	}
}
