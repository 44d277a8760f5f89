package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// feed hands a follower the log's segments in order: from memory while it keeps up, and otherwise from the store.
type feed struct {
	journal *Journal
	seals   []objectID
	memory  int64
	grown   chan struct{}

	// These belong to the follower.
	next  objectID
	sizes *epochLog           // the latest listing
	ahead map[objectID][]byte // read from the store; nil for one that is missing

	mu    sync.Mutex
	last  objectID // committed
	fresh map[objectID]*fedSegment
	bytes int64
}

type fedSegment struct {
	object   *object
	change   change
	messages []segment.Entry
}

func (s *fedSegment) size() int64 {
	const perRecord, perItem = 128, 80
	size := s.object.inMemory + perRecord*int64(len(s.change.records))
	for _, record := range s.change.records {
		if e, is := record.(state.Event); is {
			size += perItem * int64(len(e.Items))
		}
	}
	return size
}

// newFeed starts after the journal's image. The caller holds the journal's mu.
func newFeed(j *Journal, seals []objectID, memory int64) *feed {
	f := &feed{journal: j, seals: seals, memory: memory, grown: make(chan struct{}, 1), last: j.image.at, fresh: map[objectID]*fedSegment{}}
	f.next = f.after(f.last)
	return f
}

func (f *feed) after(id objectID) objectID {
	if id.n++; id.epoch == 0 {
		id = objectID{epoch: 1}
	}
	for {
		if _, sealed := slices.BinarySearchFunc(f.seals, id, objectID.compare); !sealed {
			return id
		}
		id = objectID{epoch: id.epoch + 1}
	}
}

// committed never blocks, so a send never waits for the history.
func (f *feed) committed(u *upload) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &fedSegment{u.object, u.change, u.messages}
	if f.last = u.object.id; u.followed && f.bytes+s.size() <= f.memory {
		f.fresh[f.last], f.bytes = s, f.bytes+s.size()
	}
	signal(f.grown)
}

// take returns nil if there is no further segment. With a *DamageError it returns what is known of a lost one.
func (f *feed) take(ctx context.Context) (s *fedSegment, err error) {
	id := f.next
	f.mu.Lock()
	last := f.last
	if s = f.fresh[id]; s != nil {
		f.bytes -= s.size()
		delete(f.fresh, id)
	}
	f.mu.Unlock()
	if id.compare(last) > 0 {
		return nil, nil
	}
	if s == nil {
		s, err = f.readBack(ctx, id, last)
	}
	if s != nil {
		f.next = f.after(id)
	}
	return s, err
}

func (f *feed) readBack(ctx context.Context, id, last objectID) (*fedSegment, error) {
	if _, read := f.ahead[id]; !read {
		if err := f.readAhead(ctx, id, last); err != nil {
			return nil, err
		}
	}
	data := f.ahead[id]
	delete(f.ahead, id)
	s, err := decodeWhole(id, data)
	if s != nil {
		return s, err
	}
	s = &fedSegment{object: newObject(id, 0, nil)}
	if next, _ := readWholeSegment(ctx, f.journal.bucket, objectID{epoch: id.epoch, n: id.n + 1}); next != nil && !next.seal {
		if echo, err := decodeChange(next.echo); err == nil {
			s.change = echo
		}
	}
	return s, err
}

// readAhead reads several segments at once, or a follower that is behind would never catch up with a distant store.
func (f *feed) readAhead(ctx context.Context, from, last objectID) (err error) {
	if f.sizes == nil || f.sizes.epoch != from.epoch || f.sizes.sizes[from.n] == 0 {
		if f.sizes, err = listEpoch(ctx, f.journal.bucket, from); err != nil {
			return err
		}
	}
	count, bytes := 1, f.sizes.sizes[from.n]
	for ; count < parallelTails; count++ {
		id := objectID{epoch: from.epoch, n: from.n + uint64(count)}
		f.mu.Lock()
		atHand := f.fresh[id] != nil
		f.mu.Unlock()
		size := f.sizes.sizes[id.n]
		if bytes += size; atHand || size == 0 || bytes > f.memory/2 || id.compare(last) > 0 {
			break
		}
	}
	var reads errgroup.Group
	objects := make([][]byte, count)
	for i := range objects {
		reads.Go(func() (err error) {
			if objects[i], err = f.journal.bucket.get(ctx, objectID{epoch: from.epoch, n: from.n + uint64(i)}.key()); errors.Is(err, objstore.ErrNotFound) || isDamage(err) {
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	f.ahead = map[objectID][]byte{}
	for i, data := range objects {
		f.ahead[objectID{epoch: from.epoch, n: from.n + uint64(i)}] = data
	}
	return nil
}

// decodeWhole returns a segment with the messages of its sound blocks, and an error if anything is damaged.
func decodeWhole(id objectID, data []byte) (_ *fedSegment, damage error) {
	if data == nil {
		return nil, &DamageError{id.key(), errMissing}
	}
	logged, err := decodeSegment(id, int64(len(data)), data)
	if err != nil {
		return nil, err
	}
	s := &fedSegment{object: logged.object}
	if s.change, err = decodeChange(logged.change); err != nil {
		return nil, unreadable(id.key(), err)
	}
	for i := range s.object.index {
		b := s.object.block(i)
		entries, err := partsIn(data, b).decode(b, true, func(uint64) bool { return true })
		s.messages, damage = append(s.messages, entries...), cmp.Or(damage, err)
	}
	slices.SortFunc(s.messages, func(a, b segment.Entry) int { return cmp.Compare(a.Number, b.Number) })
	return s, damage
}
