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
// Invariant: while any claim waits, another has the overdraft. That one never
// waits, and either finishes or is cut off, so there is no deadlock.
type allowance struct {
	mu        sync.Mutex
	free      int
	overdraft *claim
	holders   map[*claim]bool
	waiting   []*claim
	sweeping  bool
}

// claim is the memory of one frame.
type claim struct {
	from    *allowance
	conn    net.Conn
	chunks  []*chunk
	size    int
	granted chan struct{}
	stalled atomic.Bool

	// Under the allowance's lock:
	charged int
	since   time.Time // when the current stride began; zero while waiting
}

func (a *allowance) open(conn net.Conn) *claim {
	return &claim{from: a, conn: conn, granted: make(chan struct{}, 1)}
}

// space returns room for more of the frame, and waits for it if need be.
func (c *claim) space(ctx context.Context) ([]byte, error) {
	if c.stalled.Load() {
		return nil, ErrStalled
	}
	if c.size == len(c.chunks)*BufferSize {
		if !c.from.request(c) {
			select {
			case <-c.granted:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		c.chunks = append(c.chunks, chunks.Get().(*chunk))
	}
	return c.chunks[len(c.chunks)-1][c.size%BufferSize:], nil
}

// request charges one chunk to the claim, or queues it and returns false.
func (a *allowance) request(c *claim) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.grant(c) {
		if len(c.chunks)%strideChunks == 0 {
			c.since = time.Now()
		}
		return true
	}
	c.since = time.Time{}
	a.waiting = append(a.waiting, c)
	if !a.sweeping {
		a.sweeping = true
		time.AfterFunc(stallTime/8, a.sweep)
	}
	return false
}

func (a *allowance) grant(c *claim) bool {
	switch {
	case a.overdraft == c:
	case a.free > 0:
		a.free--
		c.charged++
	case a.overdraft == nil:
		a.overdraft = c
	default:
		return false
	}
	if a.holders == nil {
		a.holders = map[*claim]bool{}
	}
	a.holders[c] = true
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
	for c := range a.holders {
		if !c.since.IsZero() && now.Sub(c.since) > stallTime {
			c.stalled.Store(true)
			_ = c.conn.SetReadDeadline(now) // a broken connection fails its read anyway
		}
	}
	time.AfterFunc(stallTime/8, a.sweep)
}

func (c *claim) explain(err error) error {
	if c.stalled.Load() {
		return ErrStalled
	}
	return err
}

// join returns head and the frame's bytes in one new slice.
func (c *claim) join(head []byte) ([]byte, error) {
	c.from.mu.Lock()
	delete(c.from.holders, c) // it reads no more, so no sweep may touch its connection
	c.from.mu.Unlock()
	if c.stalled.Load() {
		return nil, ErrStalled
	}
	whole := make([]byte, len(head)+c.size)
	n := copy(whole, head)
	for _, part := range c.chunks {
		n += copy(whole[n:], part[:])
	}
	return whole, nil
}

func (c *claim) close() {
	for _, part := range c.chunks {
		chunks.Put(part)
	}
	a := c.from
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free += c.charged
	if a.overdraft == c {
		a.overdraft = nil
	}
	delete(a.holders, c)
	a.waiting = slices.DeleteFunc(a.waiting, func(next *claim) bool {
		if next == c {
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
