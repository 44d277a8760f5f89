package journal

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/objstore"
)

// To free space in a store takes writes: acknowledgements, a checkpoint and head.
// Two objects keep room for those, and are deleted when the store turns out to be full.
const (
	reservePrefix = shardPrefix + "reserve/"
	firstReserve  = reservePrefix + "0"    // for the writes that are under way
	tailReserve   = firstReserve + "-tail" // for those that a standby has confirmed
	lastReserve   = reservePrefix + "1"    // which no message may use up
	trialKey      = reservePrefix + "trial"
	reserveMagic  = "WMQR 1\n"

	// reserveSize is both together. They are written once the store holds as much, and go when it has less and is idle.
	reserveSize = 1 << 20
	idleReserve = 2 * time.Second

	// A write that has been refused for fullPatience gets the last reserve, unless it carries more than lightWrite of messages.
	fullPatience = time.Second
	lightWrite   = 32 << 10
	// giveUpGap is the least time between two epochs that an instance gives up for want of space.
	giveUpGap = time.Minute

	// ampleRoom is the free space at which a store no longer counts as full.
	ampleRoom = 32 << 20
)

// space is a store that notices when it is full, and keeps the shard able to consume.
//
// From then on the shard is told a capacity, and holds sends at that as it does at storeUsage.
// Trial writes raise the capacity, each time to where a reserve's worth is still free.
type space struct {
	objstore.Store
	journal    *Journal
	wake       chan struct{} // when usage has changed, or the store has refused
	mayGiveUp  time.Time     // from when
	trying     atomic.Bool   // a trial may be what takes the room
	reserved   atomic.Bool   // some of a reserve may be in the store
	complete   bool          // all of it is; only run uses this
	coversTail bool          // and so is the room for a standby's tail
	adopting   atomic.Bool   // segment 0 is on its way with a standby's tail

	mu       sync.Mutex
	refusals map[string]time.Time // since when, by key
	onFull   context.CancelFunc   // ends what can wait, which is compaction
}

func newSpace(j *Journal, store objstore.Store, options Options) *space {
	s := &space{Store: store, journal: j, wake: make(chan struct{}, 1), refusals: map[string]time.Time{}}
	if s.mayGiveUp = options.FullAt.Add(giveUpGap); time.Now().Before(s.mayGiveUp) {
		j.usage.Capacity = unknownCapacity
	}
	return s
}

// unknownCapacity stands for what is stored, until recovery has found that out.
const unknownCapacity = -1

func (s *space) Create(ctx context.Context, key string, data []byte) (string, error) {
	version, err := s.Store.Create(ctx, key, data)
	s.note(ctx, key, len(data), err)
	return version, err
}

func (s *space) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	version, err := s.Store.Swap(ctx, key, data, version)
	s.note(ctx, key, len(data), err)
	return version, err
}

// note frees what it can after a refusal. The write's own caller repeats it.
func (s *space) note(ctx context.Context, key string, size int, err error) {
	since, first := s.track(key, errors.Is(err, objstore.ErrFull))
	if since.IsZero() || s.trying.Load() && time.Since(since) < fullPatience {
		return
	}
	j := s.journal
	j.limitCapacity(err)
	whole, isPiece := wholeOf(key)
	if !isPiece {
		whole = key
	}
	_, hasMessages := parseObjectKey(whole)
	switch waited := time.Since(since); {
	case waited < fullPatience:
		if first {
			_ = removeReserve(ctx, s.Store, firstReserve) // it goes with the last if this fails
		}
	case !hasMessages || size <= lightWrite && !isPiece:
		_ = removeReserve(ctx, s.Store, reservePrefix) // the next refusal tries again
	case waited >= 2*fullPatience && time.Now().After(s.mayGiveUp) && !j.hasStandby() && !s.adopting.Load():
		// No acknowledgement can pass this write, and its bytes cannot be taken back while it is in doubt. The next
		// epoch seals it off, and the sessions send its messages again. What a standby has confirmed would come back too.
		j.stop(err)
	}
}

// track returns since when a key has been refused, or the zero time, and whether this is its first refusal.
func (s *space) track(key string, full bool) (since time.Time, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !full {
		delete(s.refusals, key)
		return time.Time{}, false
	}
	if s.onFull != nil {
		s.onFull()
	}
	if _, known := s.refusals[key]; !known {
		s.refusals[key], first = time.Now(), true
	}
	return s.refusals[key], first
}

// whileRoom returns a context that ends when the store refuses a write.
func (s *space) whileRoom(ctx context.Context) (context.Context, context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, s.onFull = context.WithCancel(ctx)
	return ctx, s.onFull
}

// limitCapacity tells the shard that the store holds all that it can.
func (j *Journal) limitCapacity(cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.usage.Capacity == 0 {
		j.log.Warn("the store is full; sends wait or fail as flow control is set, until consuming or purging frees space", "error", cause)
	}
	if j.usage.Capacity <= 0 || j.usage.Capacity > j.image.bytes {
		j.usage.Capacity = unknownCapacity
		j.reportUsage(0)
	}
}

// room returns what is stored, and the capacity, which is 0 unless the store has been full.
func (j *Journal) room() (stored, capacity int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.image.bytes, j.usage.Capacity
}
