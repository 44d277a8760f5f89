package journal

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
)

const (
	// A round follows a commit within roundInterval, and sooner once replay would have to read longReplay segments.
	roundInterval = 5 * time.Second
	longReplay    = 256
	// With a standby, a round's PUTs would be much of the bill, so it waits for so many segments, or as many seconds.
	thriftyRound = 15
	// lastCollection is short, because clients wait for the hand-over that follows it.
	lastCollection = 200 * time.Millisecond
)

// keeper tidies the bucket in rounds: it checkpoints, deletes what that
// supersedes, and compacts. With nothing left to do it makes no request.
type keeper struct {
	journal *Journal
	wake    chan struct{} // after each commit
	cancel  context.CancelFunc
	running sync.WaitGroup

	census    census
	published objectID // the segment of our last checkpoint
	lastSweep time.Time
	mustSweep bool
	spared    *snapshot // by which to collect once the history has passed it
}

// snapshot is an image that is, or is about to be, a checkpoint.
type snapshot struct {
	*image
	superseded []objectID
	// settledPacked is the first packed object of our epoch that may yet be logged.
	settledPacked uint64
}

func newKeeper(j *Journal) *keeper {
	return &keeper{journal: j, census: census{memory: j.memory}, wake: make(chan struct{}, 1), cancel: func() {}}
}

func (k *keeper) start(ctx context.Context) {
	ctx, k.cancel = context.WithCancel(ctx)
	k.running.Add(1)
	k.journal.workers.Go(func() {
		defer k.running.Done()
		if err := k.run(ctx); ctx.Err() == nil {
			k.journal.stop(err)
		}
	})
}

func (k *keeper) halt() {
	k.cancel()
	k.running.Wait()
}

func (k *keeper) run(ctx context.Context) error {
	// A new store has nothing to tidy. Any other has the leavings of its earlier epochs.
	k.mustSweep, k.lastSweep = k.journal.Epoch() > 1, time.Now()
	if k.mustSweep {
		k.snapshot()
		k.journal.reportShares()
	} else {
		k.published = objectID{epoch: 1}
	}
	for hurry := k.mustSweep; ; {
		if err := k.rest(ctx, hurry); err != nil {
			return err
		}
		s, err := k.checkpoint(ctx, false)
		if err != nil {
			return err
		}
		k.collect(ctx, s)
		if hurry, err = k.compact(ctx, s.layout()); err != nil {
			return err
		}
	}
}

// rest returns when the next round is due.
func (k *keeper) rest(ctx context.Context, hurry bool) error {
	for !hurry && !k.mustSweep && !k.census.hasProspects() && k.unpublished() == 0 {
		select {
		case <-k.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for rested := headPace; ; rested += headPace {
		stored, capacity := k.journal.room()
		full := capacity > 0 && capacity-stored < 2*ampleRoom // sends may wait for what a round frees
		if err := pause.For(ctx, headPace); err != nil || hurry || full || k.isDue(rested) {
			return err
		}
	}
}

func (k *keeper) isDue(rested time.Duration) bool {
	segments := k.unpublished()
	if k.journal.hasStandby() && segments < thriftyRound {
		return rested >= thriftyRound*time.Second
	}
	return rested >= roundInterval || segments >= longReplay
}

// unpublished counts our segments after our last checkpoint.
func (k *keeper) unpublished() uint64 {
	k.journal.mu.Lock()
	defer k.journal.mu.Unlock()
	return k.journal.image.at.n - k.published.n
}

// snapshot copies the image, and leaves out of the copy the objects that no holder needs.
func (k *keeper) snapshot() *snapshot {
	j := k.journal
	j.mu.Lock()
	j.image.state.Shrink()
	s := &snapshot{image: j.image.clone(), superseded: j.retired}
	s.settledPacked = slices.Min(append(slices.Collect(maps.Keys(j.unlogged)), j.nextPacked))
	j.retired = nil
	j.mu.Unlock()

	for _, id := range k.census.take(s.image) {
		s.remove(id)
		s.superseded = append(s.superseded, id)
	}
	j.fetcher.cache.keepOnly(&s.catalogue, s.at)
	return s
}

// checkpoint returns a snapshot that head has been seen to name.
func (k *keeper) checkpoint(ctx context.Context, release bool) (s *snapshot, err error) {
	j := k.journal
	if s = k.snapshot(); s.at == k.published {
		return s, nil
	}
	ctx, span := j.tracer.Start(ctx, "journal.checkpoint")
	defer func() { endSpan(span, err) }()
	key, data := s.at.checkpointKey(), s.encode()
	span.SetAttributes(attribute.String("weirmq.object", key), attribute.Int("weirmq.bytes", len(data)))

	// The log before a checkpoint is deleted, so a second copy is all that a repair could use.
	writes, writeCtx := errgroup.WithContext(ctx)
	for _, key := range []string{key, key + copySuffix} {
		writes.Go(func() error { return j.bucket.put(writeCtx, key, data) })
	}
	if err := writes.Wait(); err != nil {
		return nil, err
	}
	if err := j.watcher.publish(ctx, key, release); err != nil {
		return nil, err
	}
	j.mu.Lock()
	for _, id := range s.superseded {
		j.image.remove(id)
	}
	j.reportUsage(1)
	j.mu.Unlock()
	j.reportShares()
	return s, nil
}

// finish publishes the last checkpoint of the epoch. The keeper must have halted.
func (k *keeper) finish(ctx context.Context) error {
	s, err := k.checkpoint(ctx, true)
	if err == nil {
		// Whatever this leaves undone, the next owner sweeps up.
		ctx, cancel := context.WithTimeout(ctx, lastCollection)
		defer cancel()
		k.collect(ctx, s)
	}
	return err
}
