package simulation

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/cespare/xxhash/v2"
)

// scheduler makes things happen one at a time: it lets every goroutine come to rest before the next.
//
// Goroutines that wake together run in any order, so nothing here may depend
// on who asks first. Chance follows from an event's name and moment alone.
type scheduler struct {
	seed      uint64
	began     time.Time
	recording bool
	added     chan struct{}

	mu      sync.Mutex
	events  []event // the next is last
	held    []event
	history []line
}

type event struct {
	due    time.Time
	name   string
	isHeld func() bool // by a fault, until that heals
	happen func()
}

// line is one thing that happened.
type line struct {
	at   time.Duration
	text string
}

func (l line) String() string { return fmt.Sprintf("%12.6f %s", l.at.Seconds(), l.text) }

func newScheduler(seed uint64, recording bool) *scheduler {
	return &scheduler{seed: seed, began: time.Now(), recording: recording, added: make(chan struct{}, 1)}
}

func (s *scheduler) chance(name string) *rand.Rand {
	return rand.New(rand.NewPCG(xxhash.Sum64String(name)+s.seed, uint64(time.Now().UnixNano())))
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func never() bool { return false }

func (s *scheduler) after(d time.Duration, name string, isHeld func() bool, happen func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := event{time.Now().Add(d), name, isHeld, happen}
	i, _ := slices.BinarySearchFunc(s.events, e, func(a, b event) int { return cmp.Or(b.due.Compare(a.due), cmp.Compare(b.name, a.name)) })
	s.events = slices.Insert(s.events, i, e)
	signal(s.added)
}

// soon is after, for what takes no time to speak of.
func (s *scheduler) soon(name string, isHeld func() bool, happen func()) {
	s.after(between(s.chance(name), time.Microsecond, 100*time.Microsecond), name, isHeld, happen)
}

// yield stops its goroutine until it is the only one to run.
func (s *scheduler) yield(name string, isHeld func() bool) {
	woken := make(chan struct{})
	s.soon(name, isHeld, func() { close(woken) })
	<-woken
}

// release lets the events that a fault has held try again.
func (s *scheduler) release() {
	held := s.held
	s.held = nil
	for _, e := range held {
		s.soon(e.name, e.isHeld, e.happen)
	}
}

// run lets time pass. Only the test's goroutine calls it, and events happen on that.
func (s *scheduler) run(d time.Duration) {
	end := time.Now().Add(d)
	alarm := time.NewTimer(d)
	defer alarm.Stop()
	for {
		synctest.Wait()
		switch e, due := s.next(end); {
		case due && e.isHeld():
			s.held = append(s.held, e)
		case due:
			e.happen()
		case !time.Now().Before(end):
			return
		default:
			alarm.Reset(time.Until(e.due))
			select {
			case <-alarm.C:
			case <-s.added:
			}
		}
	}
}

// next takes an event that is due, or else says how long to wait.
func (s *scheduler) next(end time.Time) (e event, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.events) - 1
	if last < 0 || s.events[last].due.After(end) {
		return event{due: end}, false
	}
	if e = s.events[last]; e.due.After(time.Now()) {
		return e, false
	}
	s.events = s.events[:last]
	return e, true
}

func (s *scheduler) note(format string, args ...any) {
	if s.recording {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.history = append(s.history, line{time.Since(s.began), fmt.Sprintf(format, args...)})
	}
}

// answer is a result that an event hands to a goroutine.
type answer[T any] struct {
	value T
	err   error
}

func await[T any](ctx context.Context, answers <-chan answer[T]) (none T, err error) {
	select {
	case a := <-answers:
		return a.value, a.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
