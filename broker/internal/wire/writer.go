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

// writer writes a connection's output in batches, and holds no buffer between them.
type writer struct {
	conn net.Conn
	// closed is called from another goroutine. While it reports true, a write that stands still closes the connection.
	closed func() bool
	after  func(time.Duration, func()) *time.Timer

	mu        sync.Mutex // held for a batch or a beat
	err       error
	lastWrite time.Time

	beats    atomic.Pointer[time.Timer]
	progress atomic.Uint64 // odd during a write
	watched  atomic.Bool
}

// batch writes what fill appends. Once a write has failed, every batch fails.
func (w *writer) batch(fill func([]byte) []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	pooled := batches.Get().(*[]byte)
	b := fill((*pooled)[:0])
	if w.write(b); cap(b) <= maxPooledBuffer {
		*pooled = b
	}
	batches.Put(pooled)
	return w.err
}

func (w *writer) write(b []byte) {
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
func (w *writer) watch(mark uint64) {
	w.after(linger, func() {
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

// keepAlive writes beat whenever the connection would otherwise be silent for
// the interval, until stopBeats. If that write fails, it calls failed.
func (w *writer) keepAlive(interval time.Duration, beat []byte, failed func()) {
	interval -= interval / 10 // early rather than late
	w.mu.Lock()
	defer w.mu.Unlock()
	w.beats.Store(w.after(interval, func() {
		if !w.beat(interval, beat) {
			failed()
		}
	}))
}

func (w *writer) beat(interval time.Duration, beat []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	timer := w.beats.Load()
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

func (w *writer) stopBeats() {
	if timer := w.beats.Swap(nil); timer != nil {
		timer.Stop()
	}
}

func (w *writer) hangUp() {
	w.stopBeats()
	if half, ok := w.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		w.after(hangUpWait, func() { w.conn.Close() })
	} else {
		w.conn.Close()
	}
}
