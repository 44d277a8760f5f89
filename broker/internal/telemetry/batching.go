package telemetry

import (
	"sync"
	"time"
)

// batching counts the writes to the log that would have gone in one with another, had they been paced.
type batching struct {
	isSegment func(key string) bool
	interval  time.Duration
	fullSize  int

	mu        sync.Mutex
	starts    time.Time // when the latest paced write would start
	size      int       // of that write
	mergeable int64
}

// CountMergeable fills in StoreUse.Mergeable, for segments that start an interval apart unless they are full. It precedes any call.
func (s *Store) CountMergeable(isSegment func(key string) bool, interval time.Duration, fullSize int) {
	s.batching.isSegment, s.batching.interval, s.batching.fullSize = isSegment, interval, fullSize
}

func (b *batching) note(key string, size int, now time.Time) {
	if b.isSegment == nil || !b.isSegment(key) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch next := b.starts.Add(b.interval); {
	case now.After(next):
		b.starts, b.size = now, size
	case now.After(b.starts):
		b.starts, b.size = next, size
	case b.size >= b.fullSize:
		b.size = size
	default:
		b.mergeable, b.size = b.mergeable+1, b.size+size
	}
}

func (b *batching) count() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.mergeable
}
