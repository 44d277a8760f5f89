package wire

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// BufferSize is the most that a Reader holds. Anything longer is read through a Budget.
const BufferSize = 32 << 10

// A reader waits with firstBufferSize until its client has said more than that at once, as many never do.
const (
	firstBufferSize = 256
	idleBufferSize  = 2 << 10
)

type chunk = [BufferSize]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// Reader buffers a connection's input. It borrows a large buffer while input
// keeps coming, and waits with a small one. One goroutine uses it.
type Reader struct {
	conn       net.Conn
	beforeWait func()
	timeout    time.Duration
	loginBy    time.Time // zero once there is no such deadline

	unread   []byte // its capacity reaches to the end of small or borrowed
	small    []byte
	borrowed *chunk
	busy     bool // the last read filled its buffer, so more is probably there
}

// NewReader returns a reader that calls beforeWait before each read that may block.
func NewReader(conn net.Conn, beforeWait func()) *Reader {
	return &Reader{conn: conn, beforeWait: beforeWait, small: make([]byte, firstBufferSize)}
}

// SetIdleTimeout replaces the connection's read deadline. From now on a read
// fails with os.ErrDeadlineExceeded if the client is silent for that long, or
// never if it is 0. Time spent between reads does not count.
func (r *Reader) SetIdleTimeout(timeout time.Duration) {
	r.timeout = timeout
	_ = r.conn.SetReadDeadline(time.Time{}) // a broken connection fails the next read
}

// Socket returns the connection that is read.
func (r *Reader) Socket() net.Conn { return r.conn }

// Buffered returns the input that is at hand. It is valid until the next Fill, Peek or Read.
func (r *Reader) Buffered() []byte { return r.unread }

// Discard consumes n of the buffered bytes.
func (r *Reader) Discard(n int) { r.unread = r.unread[n:] }

// Peek waits for n bytes, at most BufferSize, and returns them without consuming them.
func (r *Reader) Peek(n int) ([]byte, error) {
	for len(r.unread) < n {
		if err := r.Fill(); err != nil {
			return nil, err
		}
	}
	return r.unread[:n], nil
}

// Fill waits for more input. Less than BufferSize must be buffered.
func (r *Reader) Fill() error {
	buffer := r.small
	large := r.busy || len(r.unread) >= len(r.small)
	if large {
		if len(r.small) < idleBufferSize {
			r.small = make([]byte, idleBufferSize)
		}
		if r.borrowed == nil {
			r.borrowed = chunks.Get().(*chunk)
		}
		buffer = r.borrowed[:]
	}
	kept := copy(buffer, r.unread)
	if r.unread = buffer[:kept]; !large {
		r.giveBack()
	}
	n, err := r.wait(buffer[kept:])
	r.unread, r.busy = buffer[:kept+n], kept+n == len(buffer)
	if n > 0 {
		return nil
	}
	return err
}

// Read implements io.Reader.
func (r *Reader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if len(p) >= idleBufferSize {
			r.Release()
			return r.wait(p)
		}
		if err := r.Fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.Discard(n)
	return n, nil
}

// Release drops what is buffered, and gives the large buffer back.
func (r *Reader) Release() {
	r.unread, r.busy = nil, false
	r.giveBack()
}

func (r *Reader) giveBack() {
	if r.borrowed != nil {
		chunks.Put(r.borrowed)
		r.borrowed = nil
	}
}

func (r *Reader) wait(p []byte) (int, error) {
	r.beforeWait()
	deadline, isLogin := r.loginBy, !r.loginBy.IsZero()
	if r.timeout > 0 {
		if idle := time.Now().Add(r.timeout); !isLogin || idle.Before(deadline) {
			deadline, isLogin = idle, false
		}
	}
	if !deadline.IsZero() {
		if err := r.conn.SetReadDeadline(deadline); err != nil {
			return 0, err
		}
	}
	n, err := r.conn.Read(p)
	if isLogin && errors.Is(err, os.ErrDeadlineExceeded) {
		err = ErrLoginTimeout
	}
	return n, err
}
