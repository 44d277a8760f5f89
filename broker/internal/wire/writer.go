package wire

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// linger is how long a write may stand still once its session has closed.
	linger = 5 * time.Second
	// hangUpWait is how long a client gets to read the last bytes and close its side.
	hangUpWait = 2 * time.Second

	maxCopiedBody   = 64 << 10
	maxPooledBuffer = 512 << 10
)

var batches = sync.Pool{New: func() any { return new([]byte) }}

// Writer writes a connection's output in batches, and holds no buffer between
// them. A client may read as slowly as it likes while its session is open.
//
//	b := w.Begin()
//	b = append(b, head...)
//	b = w.AppendBody(b, body)
//	err := w.Flush(b)
type Writer struct {
	conn   net.Conn
	closed func() bool

	mu        sync.Mutex // held from Begin to Flush
	batch     *[]byte
	err       error
	lastWrite time.Time

	keepAlive atomic.Pointer[time.Timer]
	progress  atomic.Uint64 // odd during a write
	watched   atomic.Bool
}

// NewWriter returns a writer that closes the connection if a write stands
// still while closed, which is called from another goroutine, reports true.
func NewWriter(conn net.Conn, closed func() bool) *Writer {
	return &Writer{conn: conn, closed: closed}
}

// Begin starts a batch and returns an empty buffer to append it to. Flush must follow.
func (w *Writer) Begin() []byte {
	w.mu.Lock()
	w.batch = batches.Get().(*[]byte)
	return (*w.batch)[:0]
}

// AppendBody is append, except that it writes a large body from where it lies,
// after what b holds. Offsets into b are then no longer valid.
func (w *Writer) AppendBody(b, body []byte) []byte {
	if len(body) <= maxCopiedBody {
		return append(b, body...)
	}
	w.write(b)
	w.write(body)
	return b[:0]
}

// Flush writes b and ends the batch. Once a write has failed, every Flush fails.
func (w *Writer) Flush(b []byte) error {
	defer w.mu.Unlock()
	w.write(b)
	if cap(b) <= maxPooledBuffer {
		*w.batch = b
	}
	batches.Put(w.batch)
	w.batch = nil
	return w.err
}

func (w *Writer) write(b []byte) {
	if w.err != nil || len(b) == 0 {
		return
	}
	if mark := w.progress.Add(1); w.watched.CompareAndSwap(false, true) {
		w.watch(mark)
	}
	_, w.err = w.conn.Write(b)
	w.progress.Add(1)
	w.lastWrite = time.Now()
}

// watch looks in on the write with this mark. It stands in for a write
// deadline, which TLS and WebSocket connections do not survive.
func (w *Writer) watch(mark uint64) {
	time.AfterFunc(linger, func() {
		if w.progress.Load() == mark && w.closed() {
			w.conn.Close()
			return
		}
		w.watched.Store(false)
		if mark := w.progress.Load(); mark%2 == 1 && w.watched.CompareAndSwap(false, true) {
			w.watch(mark)
		}
	})
}

// KeepAlive writes beat whenever the connection would otherwise be silent for
// the interval, until HangUp. If that write fails, it calls failed.
func (w *Writer) KeepAlive(interval time.Duration, beat []byte, failed func()) {
	interval -= interval / 10 // early rather than late
	w.mu.Lock()
	defer w.mu.Unlock()
	w.keepAlive.Store(time.AfterFunc(interval, func() {
		if !w.beat(interval, beat) {
			failed()
		}
	}))
}

func (w *Writer) beat(interval time.Duration, beat []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	timer := w.keepAlive.Load()
	if timer == nil {
		return true
	}
	if time.Since(w.lastWrite) >= interval {
		w.write(beat)
	}
	if w.err != nil {
		return false
	}
	timer.Reset(interval - time.Since(w.lastWrite))
	return true
}

// HangUp ends the output, and closes the connection soon after. Meanwhile the
// caller should go on reading: closing with input unread resets a connection,
// which can cost the client the last frames.
func (w *Writer) HangUp() {
	if timer := w.keepAlive.Swap(nil); timer != nil {
		timer.Stop()
	}
	conn := w.conn
	if half, ok := conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		time.AfterFunc(hangUpWait, func() { conn.Close() })
	} else {
		conn.Close()
	}
}
