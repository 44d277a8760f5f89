package wire

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// While frames wait for memory, each that holds some must bring strideChunks more in every stallTime.
const (
	strideChunks = 8
	stallTime    = 2 * time.Second
)

// ErrStalled ends a connection that sits on memory for which others wait.
var ErrStalled = fmt.Errorf("a large frame came at under the limit of %d bytes in %v while others waited for its memory",
	strideChunks*BufferSize, stallTime)

// allowance lends chunks to frames that are arriving.
//
// Invariant: while any share waits, another has the overdraft. That one never
// waits, and either finishes or is cut off, so there is no deadlock.
type allowance struct {
	mu        sync.Mutex
	free      int
	overdraft *share
	holders   map[*share]bool
	waiting   []*share
	sweeping  bool
}

// share is the memory of one frame.
type share struct {
	from    *allowance
	conn    net.Conn
	chunks  []*chunk
	lent    int // chunks, whether or not they are these
	size    int
	granted chan struct{}
	stalled atomic.Bool

	// Under the allowance's lock:
	charged int
	since   time.Time // when the current stride began; zero while waiting
}

func (a *allowance) open(conn net.Conn) *share {
	return &share{from: a, conn: conn, granted: make(chan struct{}, 1)}
}

// space returns room for more of the frame, and waits for it if need be.
func (s *share) space(ctx context.Context) ([]byte, error) {
	if s.stalled.Load() {
		return nil, ErrStalled
	}
	if s.size == len(s.chunks)*BufferSize {
		if err := s.borrow(ctx); err != nil {
			return nil, err
		}
		s.chunks = append(s.chunks, chunks.Get().(*chunk))
	}
	return s.chunks[len(s.chunks)-1][s.size%BufferSize:], nil
}

// borrow waits for the right to one more chunk.
func (s *share) borrow(ctx context.Context) error {
	if !s.from.request(s) {
		select {
		case <-s.granted:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.lent++
	return nil
}

// request charges one chunk to the share, or queues it and returns false.
func (a *allowance) request(s *share) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.grant(s) {
		if s.lent%strideChunks == 0 {
			s.since = time.Now()
		}
		return true
	}
	s.since = time.Time{}
	a.waiting = append(a.waiting, s)
	if !a.sweeping {
		a.sweeping = true
		time.AfterFunc(stallTime/8, a.sweep)
	}
	return false
}

func (a *allowance) grant(s *share) bool {
	switch {
	case a.overdraft == s:
	case a.free > 0:
		a.free--
		s.charged++
	case a.overdraft == nil:
		a.overdraft = s
	default:
		return false
	}
	if a.holders == nil {
		a.holders = map[*share]bool{}
	}
	a.holders[s] = true
	return true
}

// sweep interrupts the reads of slow holders, for as long as anybody waits.
func (a *allowance) sweep() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sweeping = len(a.waiting) > 0; !a.sweeping {
		return
	}
	now := time.Now()
	for s := range a.holders {
		if !s.since.IsZero() && now.Sub(s.since) > stallTime {
			s.stalled.Store(true)
			_ = s.conn.SetReadDeadline(now) // a broken connection fails its read anyway
		}
	}
	time.AfterFunc(stallTime/8, a.sweep)
}

func (s *share) explain(err error) error {
	if s.stalled.Load() {
		return ErrStalled
	}
	return err
}

// join returns head and the frame's bytes in one new slice.
func (s *share) join(head []byte) ([]byte, error) {
	s.from.mu.Lock()
	delete(s.from.holders, s) // it reads no more, so no sweep may touch its connection
	s.from.mu.Unlock()
	if s.stalled.Load() {
		return nil, ErrStalled
	}
	whole := make([]byte, len(head)+s.size)
	n := copy(whole, head)
	for _, part := range s.chunks {
		n += copy(whole[n:], part[:])
	}
	return whole, nil
}

func (s *share) close() {
	for _, part := range s.chunks {
		chunks.Put(part)
	}
	a := s.from
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free += s.charged
	if a.overdraft == s {
		a.overdraft = nil
	}
	delete(a.holders, s)
	a.waiting = slices.DeleteFunc(a.waiting, func(next *share) bool {
		if next == s {
			return true
		}
		if !a.grant(next) {
			return false
		}
		next.since = time.Now()
		next.granted <- struct{}{}
		return true
	})
}
