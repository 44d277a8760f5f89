package journal

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weirmq/weirmq/segment"
)

const (
	// compactionTime is when a round stops taking on objects, so that checkpoints go on.
	compactionTime = 4 * time.Second
	// A wave of blocks is fetched at once. It ends at any of these.
	waveBlocks = 256
	waveFetch  = 8 << 20 // stored bytes
	waveMemory = 4 << 20 // of its needed messages
)

// compact moves the needed messages of wasteful and small objects into packed
// ones, and logs that. The next checkpoint supersedes the sources.
func (k *keeper) compact(ctx context.Context) (did bool, err error) {
	sources := k.census.prospects(time.Now().Add(-settleTime))
	if len(sources) == 0 {
		return false, nil
	}
	j := k.journal
	ctx, span := j.tracer.Start(ctx, "journal.compact")
	defer func() { endSpan(span, err) }()

	c := compaction{journal: j, needed: k.census.needed, damage: map[objectID]error{}}
	deadline, taken := time.Now().Add(compactionTime), 0
	for ; taken < len(sources) && time.Now().Before(deadline); taken++ {
		if err := c.take(ctx, sources[taken].object); err != nil {
			return false, err
		}
	}
	if err := c.flush(ctx, 0); err != nil {
		return false, err
	}

	done := change{added: c.added}
	for _, s := range sources[:taken] {
		damage := c.damage[s.object.id]
		if damage == nil {
			done.retired = append(done.retired, s.object.id)
			continue
		}
		if err := j.confirmDamage(ctx, damage); !isDamage(err) {
			return false, err
		}
		s.damaged = true
		j.log.Error("stored messages cannot be compacted", "error", damage)
	}
	span.SetAttributes(attribute.Int("weirmq.objects", len(done.retired)))
	return !done.isEmpty(), j.committer.submit(ctx, &submission{change: done})
}

// compaction streams needed messages from blocks into packed objects.
type compaction struct {
	journal *Journal
	needed  *roaring64.Bitmap

	wave              []block
	toFetch, toDecode int64
	entries           []segment.Entry
	size              int // of the entries in memory

	added  []*object
	damage map[objectID]error
}

func (c *compaction) take(ctx context.Context, o *object) error {
	for i := range o.index {
		b := o.block(i)
		held := int64(b.held(c.needed))
		if held == 0 {
			continue
		}
		c.wave, c.toFetch, c.toDecode = append(c.wave, b), c.toFetch+b.storedSize(), c.toDecode+b.Size*held/int64(b.Count)
		if len(c.wave) >= waveBlocks || c.toFetch >= waveFetch || c.toDecode >= waveMemory {
			if err := c.flush(ctx, fullPacked-waveMemory); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush reads the wave, and writes all that has been read if that is at least so many bytes.
func (c *compaction) flush(ctx context.Context, threshold int) error {
	parts := fetched{}
	if err := c.journal.fetcher.fetch(ctx, parts, c.wave, true); err != nil {
		return err
	}
	for _, b := range c.wave {
		entries, err := parts.decode(b, true, c.needed.Contains)
		if err != nil {
			c.damage[b.object.id] = err
		}
		for _, e := range entries {
			c.size += e.Message.Size()
		}
		c.entries = append(c.entries, entries...)
	}
	c.wave, c.toFetch, c.toDecode = nil, 0, 0
	if c.size < threshold {
		return nil
	}
	objects, err := c.journal.pack(ctx, c.entries)
	c.added, c.entries, c.size = slices.Concat(c.added, objects), nil, 0
	return err
}
