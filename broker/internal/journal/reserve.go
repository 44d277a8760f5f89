package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
)

// run keeps the reserve while the store has room, and looks for room while it has none.
func (s *space) run(ctx context.Context) {
	for ctx.Err() == nil {
		switch stored, capacity := s.journal.room(); {
		case capacity > 0:
			s.lookForRoom(ctx)
		case stored >= reserveSize && !s.complete:
			s.reserve(ctx)
		case s.complete && !s.coversTail && s.journal.hasStandby() && stored >= s.journal.maxTail.Load():
			s.reserveForTail(ctx)
		case stored < reserveSize && s.reserved.Load():
			s.releaseIfIdle(ctx)
		default:
			select {
			case <-s.wake:
			case <-ctx.Done():
			}
		}
	}
}

func (s *space) reserve(ctx context.Context) {
	s.reserved.Store(true)
	s.coversTail = false
	err := errors.Join(s.occupy(ctx, lastReserve, reserveSize/2), s.occupy(ctx, firstReserve, reserveSize/2))
	if s.complete = err == nil; errors.Is(err, objstore.ErrFull) {
		s.journal.limitCapacity(err)
	} else if err != nil {
		_ = pause.For(ctx, roundInterval) // run notices the end
	}
}

// reserveForTail keeps room for all that a standby can confirm, which no new epoch can take back.
func (s *space) reserveForTail(ctx context.Context) {
	err := s.occupy(ctx, tailReserve, s.journal.maxTail.Load())
	if s.coversTail = err == nil; errors.Is(err, objstore.ErrFull) {
		s.journal.limitCapacity(err)
	}
	if _, capacity := s.journal.room(); capacity > 0 {
		_ = removeReserve(ctx, s.Store, tailReserve) // it goes with the first reserve if this fails
	} else if err != nil {
		_ = pause.For(ctx, roundInterval) // run notices the end
	}
}

// releaseIfIdle waits for quiet, or a steady load would write the reserve again after each round.
func (s *space) releaseIfIdle(ctx context.Context) {
	select {
	case <-s.wake:
	case <-time.After(idleReserve):
		s.complete = false
		s.reserved.Store(removeReserve(ctx, s.Store, reservePrefix) != nil)
	case <-ctx.Done():
	}
}

// lookForRoom tries whether the store has room beyond the capacity, in steps that double.
// It then rests a second for each MiB that it has tried.
func (s *space) lookForRoom(ctx context.Context) {
	j, rest := s.journal, fullPatience
	for step := int64(reserveSize / 4); pause.For(ctx, rest) == nil; step *= 2 {
		stored, capacity := j.room()
		wanted := max(0, capacity-stored) + step
		if wanted > 2*ampleRoom && rest > 0 {
			return // any send fits, and no trial has shown that space was added
		}
		if !s.hasFree(ctx, reserveSize+wanted) {
			_ = pause.For(ctx, time.Duration(wanted>>20)*time.Second)
			return
		}
		j.mu.Lock()
		if j.usage.Capacity, rest = min(stored, j.image.bytes)+wanted, 0; step >= ampleRoom {
			j.usage.Capacity = 0
		}
		j.reportUsage(0)
		j.mu.Unlock()
		if step >= ampleRoom {
			j.log.Info("the store has room again")
			s.complete = false
			return
		}
	}
}

func (s *space) hasFree(ctx context.Context, bytes int64) bool {
	s.trying.Store(true)
	defer s.trying.Store(false)
	// What an earlier trial has left would pass for bytes that were written.
	return removeReserve(ctx, s.Store, trialKey) == nil && errors.Join(s.occupy(ctx, trialKey, bytes), removeReserve(ctx, s.Store, trialKey)) == nil
}

// occupy writes bytes that no file system can compress, in requests that the store takes, at keys that start so.
func (s *space) occupy(ctx context.Context, key string, size int64) error {
	const largest = 4 << 20
	filler := make([]byte, min(size, largest))
	_, _ = rand.Read(filler) // it cannot fail
	copy(filler, reserveMagic)
	for n, pieces := 0, s.journal.pieces; size > 0; n++ {
		part, name := min(size, largest), fmt.Sprintf("%s-%d", key, n)
		if limit := pieces.limit.Load(); limit > 0 {
			part = min(part, limit)
		}
		attempt, cancel := context.WithTimeout(ctx, timeoutFor(part))
		_, err := s.Store.Create(attempt, name, filler[:part])
		cancel()
		switch {
		case errors.Is(err, objstore.ErrTooLarge) && pieces.learn(part):
			n--
		case err != nil && !errors.Is(err, objstore.ErrExists):
			return err
		default:
			size -= part
		}
	}
	return nil
}

// removeReserve deletes the reserve objects whose keys start so.
func removeReserve(ctx context.Context, store objstore.Store, start string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var keys []string
	for object, err := range store.List(ctx, reservePrefix) {
		if err != nil {
			return err
		}
		if strings.HasPrefix(object.Key, start) {
			keys = append(keys, object.Key)
		}
	}
	return store.Delete(ctx, keys...)
}
