package journal

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

const (
	tailGuess     = 16 << 10 // bytes read from the end of a segment, in the hope that they hold its tail
	tailWindow    = 256      // segments whose tails are in memory at once
	parallelTails = 32
)

var errConfirmedMissing = errors.New("it is missing, although a later segment says that it was confirmed")

// replay builds an image from a checkpoint and the log after it.
type replay struct {
	bucket *bucket
	// sealing ends each epoch for good. Without it nothing is written.
	sealing bool
	// salvage, if set, is told of damage, which otherwise ends the replay.
	salvage *salvage
	image   *image
}

// run replays every epoch up to and including the one that head names.
func (r *replay) run(ctx context.Context, head Head) (*image, error) {
	r.image = newImage()
	from := objectID{epoch: 1}
	if head.Checkpoint != "" {
		im, err := r.checkpoint(ctx, head.Checkpoint)
		if err != nil {
			return nil, err
		}
		r.image, from = im, objectID{epoch: im.at.epoch, n: im.at.n + 1}
	}
	for ; from.epoch <= head.Epoch; from = (objectID{epoch: from.epoch + 1}) {
		end, err := r.epoch(ctx, from)
		if err != nil {
			return nil, err
		}
		r.image.seals = append(r.image.seals, end)
	}
	return r.image, nil
}

func (r *replay) checkpoint(ctx context.Context, key string) (*image, error) {
	if r.salvage != nil {
		return r.salvage.checkpoint(ctx, key)
	}
	return loadCheckpoint(ctx, r.bucket, key)
}

func loadCheckpoint(ctx context.Context, b *bucket, key string) (*image, error) {
	data, err := b.get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, &DamageError{key, errMissing}
	}
	if err != nil {
		return nil, err
	}
	return decodeCheckpoint(key, data)
}

// epoch replays segments from id on, and returns where the epoch ends.
func (r *replay) epoch(ctx context.Context, id objectID) (objectID, error) {
	log, err := listEpoch(ctx, r.bucket, id)
	if err != nil {
		return id, err
	}
	for ; ; id.n++ {
		s, err := log.read(ctx, id.n)
		if s == nil && err == nil {
			s, err = r.atGap(ctx, log, id)
		}
		if err == nil && (s == nil || s.seal) {
			return id, nil
		}
		var c change
		if err == nil {
			if c, err = decodeChange(s.change); err != nil {
				err = unreadable(id.key(), err)
			}
		}
		if damage, is := errors.AsType[*DamageError](err); is && r.salvage != nil {
			s, c, err = r.salvage.segment(ctx, log, id, damage)
		}
		if err != nil {
			return id, err
		}
		if r.salvage != nil {
			r.salvage.observe(r.image, c)
		}
		r.image.apply(s.object, c)
	}
}

// atGap settles a number that the listing lacks. It returns the segment that is there after all, or the seal.
func (r *replay) atGap(ctx context.Context, log *epochLog, id objectID) (*logSegment, error) {
	confirmed, err := log.confirms(ctx, id.n)
	if err != nil {
		return nil, err
	}
	if confirmed {
		// A listing is no snapshot, so only a read after the evidence proves the loss.
		s, err := readWholeSegment(ctx, r.bucket, id)
		if s == nil && err == nil {
			err = &DamageError{id.key(), errConfirmedMissing}
		}
		return s, err
	}
	if !r.sealing {
		return nil, nil
	}
	seal, _ := segment.Encode(note{id: id, seal: true, confirmed: id.n}.encode(), nil)
	stored, err := r.bucket.create(ctx, id.key(), seal)
	if err != nil {
		return nil, err
	}
	return decodeSegment(id, int64(len(stored)), stored)
}

// epochLog reads the tails of an epoch's listed segments, many at a time.
type epochLog struct {
	bucket *bucket
	epoch  uint64
	sizes  map[uint64]int64
	listed []uint64 // ascending
	window map[uint64]*tailResult
}

type tailResult struct {
	segment *logSegment
	err     error
}

func listEpoch(ctx context.Context, b *bucket, from objectID) (*epochLog, error) {
	objects, err := b.list(ctx, epochPrefix(from.epoch))
	log := &epochLog{bucket: b, epoch: from.epoch, sizes: map[uint64]int64{}}
	for _, o := range objects {
		if id, ok := parseObjectKey(o.Key); ok && id.n >= from.n {
			log.sizes[id.n] = o.Size
		}
	}
	log.listed = slices.Sorted(maps.Keys(log.sizes))
	return log, err
}

// read returns nil for a segment that was not listed, or has gone since.
func (l *epochLog) read(ctx context.Context, n uint64) (*logSegment, error) {
	at, listed := slices.BinarySearch(l.listed, n)
	if !listed {
		return nil, nil
	}
	if l.window[n] == nil {
		l.window = map[uint64]*tailResult{}
		var reads errgroup.Group
		reads.SetLimit(parallelTails)
		for _, n := range l.listed[at:min(at+tailWindow, len(l.listed))] {
			result := new(tailResult)
			l.window[n] = result
			reads.Go(func() error {
				result.segment, result.err = readTail(ctx, l.bucket, objectID{epoch: l.epoch, n: n}, l.sizes[n])
				return nil
			})
		}
		_ = reads.Wait() // each result has its own error
	}
	return l.window[n].segment, l.window[n].err
}

// confirms reports whether a later segment says that n was confirmed. A damaged one might have.
func (l *epochLog) confirms(ctx context.Context, n uint64) (bool, error) {
	at, _ := slices.BinarySearch(l.listed, n+1)
	for _, later := range l.listed[at:] {
		s, err := l.read(ctx, later)
		if isDamage(err) || s != nil && s.confirmed > n {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

// readTail reads a segment without its messages. If anything is amiss, the whole object decides.
func readTail(ctx context.Context, b *bucket, id objectID, size int64) (*logSegment, error) {
	for want := min(size, tailGuess); want > 0 && want <= size; {
		end, err := b.getRange(ctx, id.key(), size-want, want)
		if !isDefinite(err) {
			return nil, err
		}
		if needed, err := segment.TailSize(end); err == nil && needed > want {
			want = needed
			continue
		}
		if s, err := decodeSegment(id, size, end); err == nil {
			return s, nil
		}
		break
	}
	return readWholeSegment(ctx, b, id)
}

func readWholeSegment(ctx context.Context, b *bucket, id objectID) (*logSegment, error) {
	data, err := b.get(ctx, id.key())
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return decodeSegment(id, int64(len(data)), data)
}
