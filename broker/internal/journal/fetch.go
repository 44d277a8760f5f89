package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

const (
	parallelGets = 48
	maxRange     = 2 << 20
	smallGap     = 4 << 10 // bytes between two parts that are always cheaper to read than to ask twice

	// A wave ends at any of these.
	waveBlocks = 256
	waveFetch  = 4 << 20 // stored bytes
	waveMemory = 4 << 20 // of its needed messages
)

// part is the headers or the bodies of a block.
type part struct {
	id objectID
	segment.Extent
}

func (b block) headers() part { return part{b.object.id, b.Headers} }
func (b block) bodies() part  { return part{b.object.id, b.Bodies} }
func (p part) end() int64     { return p.Offset + int64(p.Size) }

// fetched holds the bytes of parts, or why they are not in the store.
type fetched map[part]partResult

type partResult struct {
	data   []byte
	damage error
}

// partsIn returns a block's parts from the bytes of its whole object.
func partsIn(data []byte, b block) fetched {
	parts := fetched{}
	for _, p := range []part{b.headers(), b.bodies()} {
		if p.end() <= int64(len(data)) {
			parts[p] = partResult{data: data[p.Offset:p.end()]}
		}
	}
	return parts
}

// decode returns a block's wanted messages, with their bodies or without. An error is a *DamageError.
func (f fetched) decode(b block, withBodies bool, wanted func(uint64) bool) ([]segment.Entry, error) {
	headers, bodies := f[b.headers()], partResult{}
	if withBodies {
		bodies = f[b.bodies()]
	}
	err := cmp.Or(headers.damage, bodies.damage)
	var entries []segment.Entry
	if err == nil {
		entries, err = b.Decode(headers.data, bodies.data, wanted)
	}
	if err != nil {
		return nil, &DamageError{b.object.id.key(), err}
	}
	return entries, nil
}

// need is what a reader wants of blocks.
type need uint8

const (
	headersOnly need = iota
	messages
	// messagesOnce is for a pass over everything, which would only push others' parts out of the cache.
	messagesOnce
)

// fetcher reads parts through the cache, with few requests.
type fetcher struct {
	bucket *bucket
	cache  *cache
	gets   chan struct{} // a token for each request in flight

	// memory is for the stored bytes of the pages that are put together at once.
	memory     *semaphore.Weighted
	mostMemory int64
}

func newFetcher(b *bucket, memory int64) *fetcher {
	return &fetcher{bucket: b, cache: newCache(memory / 2), gets: make(chan struct{}, parallelGets),
		memory: semaphore.NewWeighted(memory / 4), mostMemory: memory / 4}
}

// fetch adds to into those of the blocks' parts that it lacks.
func (f *fetcher) fetch(ctx context.Context, into fetched, blocks []block, need need) error {
	for {
		awaited, own := f.cache.lookUp(into, blocks, need)
		if len(awaited) == 0 {
			return nil
		}
		var requests errgroup.Group
		for _, neighbours := range coalesce(own) {
			f.gets <- struct{}{}
			requests.Go(func() error {
				defer func() { <-f.gets }()
				results, err := f.fetchRange(ctx, neighbours)
				f.cache.deliver(neighbours, results, err, need != messagesOnce)
				return err
			})
		}
		if err := requests.Wait(); err != nil {
			return err
		}
		// A download that another reader has given up is taken up in the next round.
		for p, d := range awaited {
			if <-d.done; d.err == nil {
				into[p] = d.partResult
			}
		}
	}
}

// waves yields the blocks that have needed messages, as many at a time as may be in memory together.
func waves(objects []*object, needed *roaring64.Bitmap) iter.Seq[[]block] {
	return func(yield func([]block) bool) {
		var wave []block
		var stored, decoded int64
		for _, o := range objects {
			for i := range o.index {
				b := o.block(i)
				if count := int64(b.countOf(needed)); count > 0 {
					wave, stored, decoded = append(wave, b), stored+b.storedSize(), decoded+b.Size*count/int64(b.Count)
				}
				if len(wave) >= waveBlocks || stored >= waveFetch || decoded >= waveMemory {
					if !yield(wave) {
						return
					}
					wave, stored, decoded = nil, 0, 0
				}
			}
		}
		if len(wave) > 0 {
			yield(wave)
		}
	}
}

// coalesce groups parts that are close enough to be read as one range.
func coalesce(parts []part) (ranges [][]part) {
	slices.SortFunc(parts, func(a, b part) int {
		return cmp.Or(cmp.Compare(bit(a.id.packed), bit(b.id.packed)), a.id.compare(b.id), cmp.Compare(a.Offset, b.Offset))
	})
	for len(parts) > 0 {
		n := 1
		for ; n < len(parts) && parts[n].id == parts[0].id; n++ {
			gap, size := parts[n].Offset-parts[n-1].end(), parts[n].end()-parts[0].Offset
			if gap < 0 || gap > max(smallGap, int64(parts[n].Size)/4) || size > maxRange {
				break
			}
		}
		ranges, parts = append(ranges, parts[:n]), parts[n:]
	}
	return ranges
}

func (f *fetcher) fetchRange(ctx context.Context, parts []part) ([]partResult, error) {
	start, last := parts[0].Offset, len(parts)-1
	data, err := f.bucket.getRange(ctx, parts[0].id.key(), start, parts[last].end()-start)
	switch {
	case errors.Is(err, objstore.ErrNotFound):
		return slices.Repeat([]partResult{{damage: errMissing}}, len(parts)), nil
	case errors.Is(err, objstore.ErrShort):
		// The parts before the cut are still good.
		var results []partResult
		if err = nil; last > 0 {
			results, err = f.fetchRange(ctx, parts[:last])
		}
		return append(results, partResult{damage: errShort}), err
	case err != nil:
		return nil, err
	}
	results := make([]partResult, len(parts))
	for i, p := range parts {
		if results[i].data = data[p.Offset-start : p.end()-start]; last > 0 {
			results[i].data = bytes.Clone(results[i].data) // in the cache, it must not keep its neighbours alive
		}
	}
	return results, nil
}
