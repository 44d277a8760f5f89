package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"

	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

const (
	parallelGets = 48
	readMemory   = 32 << 20 // for the pages that are put together at once
	maxRange     = 2 << 20
	smallGap     = 4 << 10 // bytes between two parts that are always cheaper to read than to ask twice
	cacheBytes   = 4 << 20
	cacheParts   = 4096

	// A wave ends at any of these.
	waveBlocks = 256
	waveFetch  = 8 << 20 // stored bytes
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

// fetcher reads parts with few requests, and remembers some for the next page.
type fetcher struct {
	bucket *bucket
	gets   chan struct{} // a token for each request in flight
	memory *semaphore.Weighted

	mu     sync.Mutex
	cache  *simplelru.LRU[part, []byte]
	cached int
}

func newFetcher(b *bucket) *fetcher {
	f := &fetcher{bucket: b, gets: make(chan struct{}, parallelGets), memory: semaphore.NewWeighted(readMemory)}
	f.cache, _ = simplelru.NewLRU(cacheParts, func(_ part, data []byte) { f.cached -= len(data) }) // the size is valid
	return f
}

// fetch adds to into those of the blocks' parts that it lacks.
func (f *fetcher) fetch(ctx context.Context, into fetched, blocks []block, withBodies bool) error {
	var parts []part
	f.mu.Lock()
	for _, b := range blocks {
		for _, p := range []part{b.headers(), b.bodies()}[:1+bit(withBodies)] {
			if _, have := into[p]; have {
				continue
			}
			data, cached := f.cache.Get(p)
			if into[p] = (partResult{data: data}); !cached {
				parts = append(parts, p)
			}
		}
	}
	f.mu.Unlock()

	ranges := coalesce(parts)
	results, errs := make([][]partResult, len(ranges)), make([]error, len(ranges))
	var requests sync.WaitGroup
	for i, neighbours := range ranges {
		f.gets <- struct{}{}
		requests.Go(func() {
			defer func() { <-f.gets }()
			results[i], errs[i] = f.fetchRange(ctx, neighbours)
		})
	}
	requests.Wait()
	for i, neighbours := range ranges {
		if errs[i] != nil {
			return errs[i]
		}
		for k, p := range neighbours {
			into[p] = results[i][k]
		}
	}
	return nil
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
		results[i].data = data[p.Offset-start : p.end()-start]
	}
	return results, nil
}

// remember keeps what was fetched of a block that the next page will want too.
func (f *fetcher) remember(from fetched, b block) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range []part{b.headers(), b.bodies()} {
		if data := from[p].data; data != nil && len(data) <= cacheBytes/8 && !f.cache.Contains(p) {
			f.cached += len(data)
			f.cache.Add(p, bytes.Clone(data))
		}
	}
	for f.cached > cacheBytes {
		f.cache.RemoveOldest()
	}
}

func (f *fetcher) forget(b block) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cache.Remove(b.headers())
	f.cache.Remove(b.bodies())
}
