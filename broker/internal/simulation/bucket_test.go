package simulation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/objstore"
)

var errStoreFault = errors.New("503 Service Unavailable")

// bucket is the store that all instances share.
type bucket struct {
	*scheduler
	objects objstore.Store
	slowest time.Duration // of the way to the store, and of the way back
	flaky   bool          // some requests fail: before they take effect, after, or with the effect still to come

	head    journal.Head
	owners  map[uint64]string // by epoch
	swapped func(before journal.Head)
	crashed uint64 // the last epoch that ended without a hand-over
}

func (b *bucket) watchHead() {
	head, _ := journal.ReadHead(context.Background(), b.objects) // memory does not fail
	if head.Epoch != b.head.Epoch && !b.head.Released {
		b.crashed = b.head.Epoch
	}
	before := b.head
	b.head, b.owners[head.Epoch] = head, head.Owner
	b.note("head has epoch %d of %s, standby %v; released: %t, challenged: %t", head.Epoch, head.Owner, head.Standby, head.Released, head.Challenge != "")
	b.swapped(before)
}

func (b *bucket) size() (bytes int64) {
	for object := range b.objects.List(context.Background(), "") {
		bytes += object.Size
	}
	return bytes
}

// bucketView is one instance's way to the bucket.
type bucketView struct {
	*bucket
	from *instance
}

// request carries a call to the store and back. Once it has left, it takes effect even if its caller gives up or dies.
func request[T any](ctx context.Context, v bucketView, kind objstore.OpKind, key, detail string, call func(context.Context) (T, error)) (none T, err error) {
	switch {
	case ctx.Err() != nil:
		return none, ctx.Err()
	case key == "format" || strings.HasPrefix(key, "probe/"): // of the check at start, whose keys are random
		return call(ctx)
	}
	name, answers := fmt.Sprint(v.from.name, " ", kind, " ", key, detail), make(chan answer[T], 1)
	random := v.chance(name)
	reply := func(a answer[T]) {
		v.after(between(random, 0, v.slowest), name+" is answered", v.from.isFrozen, func() { answers <- a })
	}
	arrive := func(delay time.Duration, then func(answer[T])) {
		v.after(delay, name+" arrives", never, func() {
			value, err := call(context.WithoutCancel(ctx))
			v.note("%s: %v", name, err)
			then(answer[T]{value, err})
		})
	}
	fail := func(answer[T]) { reply(answer[T]{err: errStoreFault}) }
	v.soon(name, v.from.isFrozen, func() {
		way, luck := between(random, 0, v.slowest), random.IntN(100)
		switch {
		case v.from.isDead() || ctx.Err() != nil:
		case v.from.storeFails[kind] > 0 || v.flaky && luck < 2:
			fail(answer[T]{})
		case v.flaky && luck < 4:
			arrive(way, fail)
		case v.flaky && luck < 5:
			fail(answer[T]{})
			arrive(between(random, 0, 8*time.Second), func(answer[T]) {})
		case v.flaky && luck < 7:
			arrive(between(random, 0, 400*time.Millisecond), reply)
		default:
			arrive(way, reply)
		}
	})
	return await(ctx, answers)
}

func (v bucketView) Get(ctx context.Context, key string) ([]byte, string, error) {
	type object struct {
		data    []byte
		version string
	}
	got, err := request(ctx, v, objstore.OpGet, key, "", func(ctx context.Context) (o object, err error) {
		o.data, o.version, err = v.objects.Get(ctx, key)
		return o, err
	})
	return got.data, got.version, err
}

func (v bucketView) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	return request(ctx, v, objstore.OpGetRange, key, fmt.Sprintf(", %d bytes at %d", length, offset), func(ctx context.Context) ([]byte, error) {
		return v.objects.GetRange(ctx, key, offset, length)
	})
}

func (v bucketView) Create(ctx context.Context, key string, data []byte) (string, error) {
	return v.write(ctx, objstore.OpCreate, key, data, func(ctx context.Context) (string, error) { return v.objects.Create(ctx, key, data) })
}

func (v bucketView) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	return v.write(ctx, objstore.OpSwap, key, data, func(ctx context.Context) (string, error) { return v.objects.Swap(ctx, key, data, version) })
}

func (v bucketView) write(ctx context.Context, kind objstore.OpKind, key string, data []byte, call func(context.Context) (string, error)) (string, error) {
	if strings.Contains(key, "/log/") {
		v.from.putting.Store(key, true)
	}
	return request(ctx, v, kind, key, fmt.Sprintf(", %d bytes", len(data)), func(ctx context.Context) (string, error) {
		version, err := call(ctx)
		v.from.putting.Delete(key)
		switch {
		case err != nil || !strings.HasPrefix(key, "shards/"):
		case strings.HasSuffix(key, "/head"):
			v.watchHead()
		case !strings.HasSuffix(key, "/0"): // like head, an epoch's first segment has a random claim
			v.note("%s has the hash %x", key, xxhash.Sum64(data))
		}
		return version, err
	})
}

func (v bucketView) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	_, err := request(ctx, v, objstore.OpDelete, slices.Min(keys), fmt.Sprintf(" and %d more", len(keys)-1), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, v.objects.Delete(ctx, keys...)
	})
	return err
}

func (v bucketView) List(ctx context.Context, prefix string) iter.Seq2[objstore.Object, error] {
	return func(yield func(objstore.Object, error) bool) {
		objects, err := request(ctx, v, objstore.OpList, prefix, "", func(ctx context.Context) (objects []objstore.Object, err error) {
			for object, err := range v.objects.List(ctx, prefix) {
				if err != nil {
					return nil, err
				}
				objects = append(objects, object)
			}
			return objects, nil
		})
		if err != nil {
			yield(objstore.Object{}, err)
		}
		for _, object := range objects {
			if !yield(object, nil) {
				return
			}
		}
	}
}
