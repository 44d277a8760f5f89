package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
)

const (
	backupRounds   = 100
	parallelCopies = 16
	copyMemory     = 64 << 20
	// BackupRange is the most that a backup reads in one request, of an object whose size it knows.
	BackupRange = 4 << 20
)

// Copying is how far a backup is.
type Copying struct {
	// Round counts the states that it has tried. The owner may collect one before it is copied.
	Round int
	// Done is how many of that state's Total bytes the target has.
	Done, Total int64
	// Copied is the bytes written in all rounds.
	Copied int64
}

// Backed is a backup that is complete.
type Backed struct {
	Copying
	Objects int
	// Messages counts a shared message for each of its holders.
	Messages uint64
	// Chronicled is the place in the log before which the source's history was in files.
	Chronicled state.Position
}

// Backup copies one committed state of a store, no older than the call, to another store, where it
// takes the place of the backup before. It never writes to the source, so the owner goes on compacting
// and collecting: a round copies what it still finds, and the next needs only what a later state adds.
func Backup(ctx context.Context, from, to objstore.Store, tell func(Copying)) (Backed, error) {
	source := &backupSource{bucket: impatientBucket(from)}
	id, err := source.identify(ctx)
	if err != nil {
		return Backed{}, err
	}
	target, err := openBackupTarget(ctx, to, id)
	if err != nil {
		return Backed{}, fmt.Errorf("the backup's store: %w", err)
	}
	c := &copier{source: source.bucket, target: target, tell: tell, memory: semaphore.NewWeighted(copyMemory)}
	for c.Round = 1; c.Round <= backupRounds; c.Round++ {
		im, head, err := source.state(ctx)
		if err != nil {
			return Backed{}, err
		}
		dropUnneeded(im)
		// A live owner deletes only what a published checkpoint can do without, so none that is read later needs it.
		for _, o := range im.sorted() {
			if damage := c.unreadable[o.id]; damage != nil {
				return Backed{}, damage
			}
		}
		if err := c.copyAll(ctx, im); err != nil {
			return Backed{}, err
		}
		if len(c.unreadable) == 0 {
			backed := describeBackup(im, c.Copying)
			return backed, target.publish(ctx, im, head)
		}
	}
	return Backed{}, fmt.Errorf("the broker has moved on %d times before the copy could catch up; "+
		"what is copied counts for the next run, which needs a faster way to the stores or less traffic", backupRounds)
}

// dropUnneeded leaves what the next owner would need.
func dropUnneeded(im *image) {
	if !im.state.HandedOver {
		im.state.BeginEpoch()
	}
	im.state.Shrink()
	needed := im.needed()
	for id, o := range im.objects {
		if used, _ := weigh(o, needed); used == 0 {
			im.remove(id)
		}
	}
}

func describeBackup(im *image, copying Copying) Backed {
	b := Backed{Copying: copying, Objects: len(im.objects), Chronicled: objectID{epoch: im.at.epoch, n: im.at.n + 1}.position()}
	if pending := im.state.Unchronicled; !pending.IsZero() {
		b.Chronicled = pending.From
	}
	for _, h := range im.state.Holders {
		b.Messages += h.Numbers().GetCardinality()
	}
	return b
}

// copier brings the objects of one state after another to the target.
type copier struct {
	source *bucket
	target *backupTarget
	memory *semaphore.Weighted
	tell   func(Copying)

	mu sync.Mutex
	Copying
	unreadable map[objectID]error // in the latest round
}

func (c *copier) copyAll(ctx context.Context, im *image) error {
	c.Done, c.Total, c.unreadable = im.bytes, im.bytes, map[objectID]error{}
	lacking := slices.DeleteFunc(im.sorted(), c.target.has)
	for _, o := range lacking {
		c.Done -= o.size
	}
	c.tell(c.Copying)
	copies, ctx := errgroup.WithContext(ctx)
	copies.SetLimit(parallelCopies)
	// The newest are the soonest gone: consumers that keep up empty them, and compaction merges them.
	for _, o := range slices.Backward(lacking) {
		copies.Go(func() error { return c.copy(ctx, o) })
	}
	return copies.Wait()
}

func (c *copier) copy(ctx context.Context, o *object) error {
	if err := c.memory.Acquire(ctx, min(o.size, copyMemory)); err != nil {
		return err
	}
	defer c.memory.Release(min(o.size, copyMemory))
	data, err := readVerified(ctx, c.source, o)
	if err == nil {
		err = c.target.add(ctx, o, data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case isDamage(err):
		c.unreadable[o.id] = err
	case err != nil:
		return err
	default:
		c.Done, c.Copied = c.Done+o.size, c.Copied+o.size
		c.tell(c.Copying)
	}
	return nil
}

// readVerified returns an object whose every block is what the catalogue says.
func readVerified(ctx context.Context, b *bucket, o *object) ([]byte, error) {
	data := make([]byte, 0, o.size)
	for at := int64(0); at < o.size; at += BackupRange {
		some, err := b.getRange(ctx, o.id.key(), at, min(BackupRange, o.size-at))
		switch {
		case errors.Is(err, objstore.ErrNotFound):
			return nil, &DamageError{o.id.key(), errMissing}
		case errors.Is(err, objstore.ErrShort):
			return nil, &DamageError{o.id.key(), errShort}
		case err != nil:
			return nil, err
		}
		data = append(data, some...)
	}
	for i := range o.index {
		if _, err := partsIn(data, o.block(i)).decode(o.block(i), true, func(uint64) bool { return false }); err != nil {
			return nil, err
		}
	}
	return data, nil
}
