package journal

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

const (
	// sweepInterval is how often a busy owner lists the shard for what late PUTs have left.
	sweepInterval = time.Minute
	deleteBatch   = 1000
)

// collect deletes what a checkpoint that we have published supersedes. A read
// that still wants such an object finds its messages in the catalogue again.
// After a failure the next round lists the shard, so nothing need be remembered.
func (k *keeper) collect(ctx context.Context, s *snapshot) {
	j := k.journal
	ctx, span := j.tracer.Start(ctx, "journal.collect")
	keys, err := k.garbage(ctx, s)
	k.published = s.at
	span.SetAttributes(attribute.Int("weirmq.objects", len(keys)))

	b := impatientBucket(j.bucket.store)
	for some := range slices.Chunk(keys, deleteBatch) {
		if err == nil {
			err = b.retry(ctx, bulkTimeout, func(ctx context.Context) error { return b.store.Delete(ctx, some...) })
		}
	}
	endSpan(span, err)
	if k.mustSweep = err != nil; k.mustSweep && ctx.Err() == nil {
		j.log.Warn("consumed messages could not be deleted from the store, and will be tried again", "error", err)
	}
}

func (k *keeper) garbage(ctx context.Context, s *snapshot) (keys []string, err error) {
	if s = k.spareHistory(s); s == nil {
		return nil, nil
	}
	if k.mustSweep || k.journal.pieces.inUse.Load() || time.Since(k.lastSweep) >= sweepInterval {
		k.lastSweep = time.Now()
		objects, err := impatientBucket(k.journal.bucket.store).list(ctx, shardPrefix)
		for _, o := range objects {
			if k.journal.noteListed(o.Key); s.supersedes(o.Key) {
				keys = append(keys, o.Key)
			}
		}
		return keys, err
	}
	for _, id := range s.superseded {
		keys = append(keys, id.key())
	}
	if k.published != s.at && k.published.epoch > 0 {
		keys = append(keys, k.published.checkpointKey(), k.published.checkpointKey()+copySuffix)
	}
	return keys, nil
}

// noteListed learns of the pieces and reserves that earlier owners have left.
func (j *Journal) noteListed(key string) {
	if strings.HasPrefix(key, piecePrefix) {
		j.pieces.inUse.Store(true)
	} else if strings.HasPrefix(key, reservePrefix) {
		j.space.reserved.Store(true)
		signal(j.space.wake)
	}
}

// supersedes reports whether nobody who starts from this checkpoint, or a later one, needs a key.
func (s *snapshot) supersedes(key string) bool {
	if whole, isPiece := wholeOf(key); isPiece {
		id, _ := parseObjectKey(whole)
		return s.supersedes(whole) || !id.packed && slices.Contains(s.seals, id) // a seal has beaten its manifest
	}
	if at, ok := parseCheckpointKey(key); ok {
		return at.compare(s.at) < 0
	}
	id, ok := parseObjectKey(key)
	if !ok || s.objects[id] != nil {
		return false
	}
	if id.packed {
		return id.compare(objectID{epoch: s.at.epoch, n: s.settledPacked}) < 0
	}
	// Only the checkpoint knows the true seals: a late PUT can plant a false one at a collected key.
	_, isSeal := slices.BinarySearchFunc(s.seals, id, objectID.compare)
	return !isSeal && id.compare(s.at) <= 0
}
