package history

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weirmq/objstore"
)

const (
	// mergeWidth is how many indexes become one.
	mergeWidth = 8
	// relistEvery is how often the curator looks for what others have written or deleted, if anything was written at all.
	relistEvery = time.Hour
	// behindAfter is the lag from which the operator is warned.
	behindAfter = 3 * fileSpan
)

// curator deletes the files that are past their age, merges indexes and makes the missing ones. With nothing to do it makes no request.
type curator struct {
	scribe *Scribe
	store  objstore.Store
	wake   chan struct{}

	shelf  *shelf // nil until it is listed
	listed time.Time
	behind bool
	// indexLimit falls if the store refuses an index as too large.
	indexLimit int64

	mu      sync.Mutex
	added   []*shelf
	summary Status
}

func newCurator(s *Scribe) *curator {
	return &curator{scribe: s, store: s.Store, wake: make(chan struct{}, 1), indexLimit: maxIndex}
}

// add tells of new objects, or with nil that there are some that only a listing shows.
func (c *curator) add(objects *shelf) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.added = append(c.added, objects)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *curator) status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.summary
}

func (c *curator) run(ctx context.Context) {
	period := fileSpan
	if keep := c.scribe.Keep; keep > 0 {
		period = min(period, max(keep/2, time.Second))
	}
	for ticks := time.Tick(period); ; {
		if err := c.tidy(ctx); err != nil && ctx.Err() == nil {
			c.scribe.Logger.Warn("the history's old files and indexes cannot be tidied, which will be tried again", "error", err)
			c.shelf = nil
		}
		c.watchLag()
		select {
		case <-c.wake:
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (c *curator) watchLag() {
	lag := time.Duration(c.scribe.Status().LagSeconds) * time.Second
	if lag >= behindAfter && !c.behind {
		c.scribe.Logger.Warn("the history is falling behind; messages still flow, and the log stays in the store until it has caught up", "lag", lag.String())
	} else if lag < behindAfter && c.behind {
		c.scribe.Logger.Info("the history has caught up")
	}
	c.behind = lag >= behindAfter
}

func (c *curator) tidy(ctx context.Context) error {
	if err := c.takeStock(ctx); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{c.expire, c.rebuild, c.merge, c.dropRedundant} {
		c.summarize()
		if err := step(ctx); err != nil {
			return err
		}
		c.shelf.sort()
	}
	c.summarize()
	return nil
}

func (c *curator) takeStock(ctx context.Context) error {
	c.mu.Lock()
	added := c.added
	c.added = nil
	c.mu.Unlock()
	if c.shelf == nil || slices.Contains(added, nil) || len(added) > 0 && time.Since(c.listed) >= relistEvery {
		listed, err := listShelf(ctx, c.store)
		c.shelf, c.listed = listed, time.Now()
		return err
	}
	for _, more := range added {
		c.shelf.files, c.shelf.indexes = append(c.shelf.files, more.files...), append(c.shelf.indexes, more.indexes...)
	}
	c.shelf.sort()
	return nil
}

func (c *curator) summarize() {
	summary := Status{Files: len(c.shelf.files), StoredBytes: c.shelf.bytes()}
	if len(c.shelf.files) > 0 {
		summary.Oldest = c.shelf.files[0].start
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.summary = summary
}

// expire spares a file whose end is not in the log yet, since only its footer knows where the next starts.
func (c *curator) expire(ctx context.Context) error {
	keep, pending := c.scribe.Keep, c.scribe.Journal.Unchronicled()
	var keys []string
	c.shelf.files = slices.DeleteFunc(c.shelf.files, func(f file) bool {
		old := keep > 0 && time.Since(f.end()) > keep && (pending.IsZero() || f.first.Compare(pending.From) < 0)
		if old {
			keys = append(keys, f.key)
		}
		return old
	})
	return remove(ctx, c.store, keys...)
}

// rebuild gives a damaged file no index, so that every search comes upon it and says that it may be incomplete.
func (c *curator) rebuild(ctx context.Context) error {
	for _, f := range c.shelf.unindexed() {
		if slices.Contains(c.shelf.damaged, f.key) {
			continue
		}
		p, err := scanKeys(ctx, c.store, f)
		if isDamage(err) {
			c.scribe.Logger.Error("a file of the history is damaged, and searches go on without it; see weirmq inspect", "error", err)
			c.shelf.damaged = append(c.shelf.damaged, f.key)
			continue
		}
		var ix index
		if err == nil {
			ix, err = writeIndex(ctx, c.store, f.first, f.first, p)
		}
		if err != nil {
			return err
		}
		c.shelf.indexes = append(c.shelf.indexes, ix)
	}
	return nil
}

func (c *curator) merge(ctx context.Context) error {
	limit := min(int64(c.scribe.fileLimit()/2), c.indexLimit)
	for run := c.shelf.mergeable(limit); run != nil; run = c.shelf.mergeable(limit) {
		merged, err := mergeIndexes(ctx, c.store, run)
		if damage, is := errors.AsType[*DamageError](err); is {
			return errors.Join(err, remove(ctx, c.store, damage.Key)) // it is made again after the next listing
		}
		if errors.Is(err, objstore.ErrTooLarge) && merged.size > leastRefused {
			c.indexLimit = merged.size / 2
			return nil
		}
		if err != nil {
			return err
		}
		c.shelf.indexes = append(c.shelf.indexes, merged)
		c.shelf.sort()
	}
	return nil
}

// mergeable returns neighbours that are enough to merge, or as many as fit the limit. None of them
// may be most of the result, or a large index would be rewritten for each small one.
func (s *shelf) mergeable(limit int64) []index {
	unindexed := &shelf{files: s.unindexed()}
	for from := range s.indexes {
		var sum, largest int64
		rest, count := s.indexes[from:], 0
		for ; count < min(len(rest), mergeWidth) && sum+rest[count].size <= limit; count++ {
			if len(unindexed.covered(rest[0].first, rest[count].last)) > 0 {
				break
			}
			sum, largest = sum+rest[count].size, max(largest, rest[count].size)
		}
		if full := count == mergeWidth || count < len(rest); full && count > 1 && largest <= sum*3/5 {
			return rest[:count]
		}
	}
	return nil
}

func mergeIndexes(ctx context.Context, store objstore.Store, run []index) (index, error) {
	entries := 0
	for _, ix := range run {
		entries += min(ix.entries, int(ix.size/8))
	}
	all := &postings{entries: make([]uint64, 0, entries)}
	for _, ix := range run {
		p, err := ix.read(ctx, store)
		if err != nil {
			return index{}, err
		}
		all.absorb(p)
	}
	slices.Sort(all.entries)
	return writeIndex(ctx, store, run[0].first, run[len(run)-1].last, all)
}

func (c *curator) dropRedundant(ctx context.Context) error {
	var keys []string
	for _, ix := range c.shelf.redundant {
		if !slices.Contains(c.shelf.indexes, ix) {
			keys = append(keys, ix.key())
		}
	}
	c.shelf.redundant = nil
	return remove(ctx, c.store, keys...)
}
