package journal

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// HistoryFormat is the storage format that the history needs: an older release would collect the log without it.
const HistoryFormat = 2

// pruneEvery is how many segments a follower takes before it forgets the objects that are no longer needed.
const pruneEvery = 1024

// Passage is what one committed segment tells the history.
type Passage struct {
	At       state.Position
	Events   []state.Event
	Messages []segment.Entry // ascending
}

// Follower reads the log for the history, from its first event that may be in no file. It replays
// the log into an image of its own, so it knows the holders as they were when each event happened.
type Follower struct {
	journal *Journal
	feed    *feed
	image   *image
	from    objectID
	dropped []state.Record // by the current passage, and put off until the next
	taken   int
}

// Follow returns a follower, which replaces any earlier one, and the position at which the next file may start.
// Up to so many bytes of segments wait for it in memory; it reads the others back from the store.
func (j *Journal) Follow(ctx context.Context, memory int64) (*Follower, state.Position, error) {
	j.mu.Lock()
	f := &Follower{journal: j, feed: newFeed(j, j.image.seals, memory), image: j.image.clone()}
	j.feed.Store(f.feed)
	j.mu.Unlock()
	pending := f.image.state.Unchronicled
	if pending.IsZero() {
		return f, f.Next(), nil
	}
	f.from = segmentAt(pending.From)
	return f, pending.From, f.rewind(ctx)
}

func segmentAt(p state.Position) objectID { return objectID{epoch: p.Epoch, n: p.Segment} }

func (id objectID) position() state.Position { return state.Position{Epoch: id.epoch, Segment: id.n} }

// rewind goes back to the last checkpoint before the first segment wanted, which collection has spared.
func (f *Follower) rewind(ctx context.Context) error {
	b := f.journal.bucket
	listing, err := b.list(ctx, checkpointPrefix)
	if err != nil {
		return err
	}
	var base objectID
	for _, o := range listing {
		if at, ok := parseCheckpointKey(o.Key); ok && at.compare(f.from) < 0 && at.compare(base) > 0 {
			base = at
		}
	}
	im := newImage()
	if base.epoch > 0 {
		if im, err = loadCheckpoint(ctx, b, base.checkpointKey()); isDamage(err) {
			im, err = loadCheckpoint(ctx, b, base.checkpointKey()+copySuffix)
		}
	} else if first, firstErr := readWholeSegment(ctx, b, objectID{epoch: 1}); first == nil && isDefinite(firstErr) {
		err = &DamageError{checkpointPrefix, errMissing}
	}
	if err == nil {
		f.image, f.feed.next = im, f.feed.after(im.at)
		return nil
	}
	f.feed.next = f.from // today's holders stand in for those of that time
	return f.tolerate(ctx, err, "the history lacks a checkpoint, so its next rows may not name every message and holder")
}

// tolerate logs damage, which must not stop the history, and returns any other error.
func (f *Follower) tolerate(ctx context.Context, err error, consequence string) error {
	if isDamage(err) {
		err = f.journal.confirmDamage(ctx, err)
	}
	if isDamage(err) {
		f.journal.log.Error(consequence, "error", err)
		return nil
	}
	return err
}

// Commits has a value when the log may have grown.
func (f *Follower) Commits() <-chan struct{} { return f.feed.grown }

// Next returns the position of the first segment that has not been taken.
func (f *Follower) Next() state.Position { return f.feed.next.position() }

// Take returns the next segment, or nil if the follower has caught up.
func (f *Follower) Take(ctx context.Context) (*Passage, error) {
	f.finishPassage()
	s, err := f.feed.take(ctx)
	if s == nil {
		return nil, err
	}
	if err = f.tolerate(ctx, err, "the history cannot read a segment of the log, and lacks what was in it"); err != nil {
		return nil, err
	}
	p, c := &Passage{At: s.object.id.position(), Messages: s.messages}, s.change
	c.records = nil
	for _, record := range s.change.records {
		switch r := record.(type) {
		case state.Event:
			if s.object.id.compare(f.from) >= 0 {
				p.Events = append(p.Events, r)
			}
		case state.Drop:
			f.dropped = append(f.dropped, r)
		default:
			c.records = append(c.records, r)
		}
	}
	f.image.apply(s.object, c)
	return p, nil
}

func (f *Follower) finishPassage() {
	for _, drop := range f.dropped {
		f.image.state.Apply(drop)
	}
	if f.dropped, f.taken = nil, f.taken+1; f.taken%pruneEvery == 0 {
		f.image.state.Shrink()
		needed := f.image.needed()
		for id, o := range f.image.objects {
			if used, _ := weigh(o, needed); used == 0 {
				f.image.remove(id)
			}
		}
	}
}

// Holder returns a holder as the current passage leaves it, or as it was when that dropped it. It is nil if there is none.
func (f *Follower) Holder(id state.HolderID) *state.Holder { return f.image.state.Holders[id] }

// Headers returns, without their bodies, those of some messages that can be read. A holder must have had them at the current passage.
func (f *Follower) Headers(ctx context.Context, numbers *roaring64.Bitmap) (map[uint64]*segment.Message, error) {
	found := map[uint64]*segment.Message{}
	if numbers.IsEmpty() {
		return found, nil
	}
	var damage error
	for wave := range waves(f.image.between(numbers.Minimum(), numbers.Maximum()), numbers) {
		parts := fetched{}
		if err := f.journal.fetcher.fetch(ctx, parts, wave, headersOnly); err != nil {
			return nil, err
		}
		for _, b := range wave {
			entries, err := parts.decode(b, false, numbers.Contains)
			if err != nil {
				damage = err
			}
			for _, e := range entries {
				found[e.Number] = e.Message
			}
		}
	}
	return found, f.tolerate(ctx, damage, "the history cannot read the headers of some messages, so their rows have no id")
}

// Flush stores all that has been appended, and returns the position that follows it.
func (j *Journal) Flush(ctx context.Context) (state.Position, error) {
	err := j.committer.submit(ctx, &submission{})
	j.mu.Lock()
	defer j.mu.Unlock()
	return state.Position{Epoch: j.image.at.epoch, Segment: j.image.at.n + 1}, err
}

// Chronicled logs, with the next segment, that the files have every row before a position. The channel is closed once that is committed.
func (j *Journal) Chronicled(next state.Position) <-chan struct{} {
	s := batchSubmission(&state.Batch{Records: []state.Record{state.Chronicled{Next: next}}})
	s.done = make(chan struct{})
	j.committer.inbox.put(s)
	return s.done
}

// Unchronicled returns the stretch of the log whose events may be in no file yet.
func (j *Journal) Unchronicled() state.Unchronicled {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.image.state.Unchronicled
}

// spareHistory returns the latest snapshot that supersedes nothing that the history has yet to read, or nil.
// Going by an earlier one spares that checkpoint too, and all that it needs, for the next follower to start from.
func (k *keeper) spareHistory(s *snapshot) *snapshot {
	pending, earlier := s.state.Unchronicled, k.spared
	switch {
	case pending.IsZero():
		k.spared, k.mustSweep = nil, k.mustSweep || earlier != nil
		return s
	case earlier != nil && earlier.at.compare(segmentAt(pending.From)) >= 0:
		return nil
	}
	k.spared = &snapshot{image: &image{at: s.at, seals: slices.Clone(s.seals), catalogue: s.catalogue}, settledPacked: s.settledPacked}
	k.mustSweep = true // only a listing finds all that was spared
	return earlier
}
