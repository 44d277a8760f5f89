package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// How long answers to earlier requests are waited for, once the client has closed its side or is being dropped.
const (
	waitAfterEOF   = 30 * time.Second
	waitAfterFault = 3 * time.Second
)

// Conn is one client's socket, from the login deadline to the hang-up. The protocol's
// Converse reads on one goroutine, and Pump writes the session's outputs on another.
// A panic in either, or in anything else that it starts, ends only this connection.
//
// Write, Go, HangUp, HungUp and Abort are for any goroutine, and the rest for the one that reads.
type Conn struct {
	Options
	// In flushes the session's requests whenever it has to wait.
	In *Reader
	// BeforeWait, if set, is called after that.
	BeforeWait func()

	socket net.Conn
	out    *writer
	ctx    context.Context
	cancel context.CancelFunc

	session  atomic.Pointer[session.Session] // the latest
	hungUp   atomic.Bool
	pumping  chan struct{} // full while the protocol handles outputs
	backstop *time.Timer   // ends a client that has not logged in, and that holds up a write
	pumped   chan struct{} // closed after the session's last output; nil before Pump
	gone     chan struct{} // closed at the end of the input; nil until that is being discarded
}

func newConn(ctx context.Context, socket net.Conn, options Options) *Conn {
	c := &Conn{Options: options, socket: socket, pumping: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.In = NewReader(socket, c.beforeWait)
	c.out = &writer{conn: socket, closed: c.closing, after: c.after}
	c.In.loginBy = time.Now().Add(LoginTimeout)
	c.backstop = c.after(LoginTimeout+waitAfterFault, c.cancel)
	context.AfterFunc(c.ctx, c.Abort)
	return c
}

// Context ends when the connection is aborted or the broker stops.
func (c *Conn) Context() context.Context { return c.ctx }

func (c *Conn) beforeWait() {
	if s := c.session.Load(); s != nil {
		s.Flush()
	}
	if c.BeforeWait != nil {
		c.BeforeWait()
	}
}

// ReadLarge returns the next n bytes, in memory of their own that has come out of the budget.
func (c *Conn) ReadLarge(n int) ([]byte, error) { return c.Budget.Read(c.ctx, c.socket, c.In, n) }

// Open starts the connection's session, or its next one.
func (c *Conn) Open() *session.Session {
	s := c.Hub.Open()
	c.session.Store(s)
	return s
}

// Connect logs the session in, which lifts the login deadline. It waits for the shard as long as the context lasts.
func (c *Conn) Connect(ctx context.Context, login session.Login) error {
	armed := c.backstop.Stop() // the wait from here on is the broker's doing
	login.Remote, login.Certificate = c.Remote, c.Certificate
	err := c.session.Load().Connect(ctx, login)
	if err == nil {
		c.LiftLoginDeadline()
	} else if armed {
		c.backstop.Reset(max(0, time.Until(c.In.loginBy)) + waitAfterFault)
	}
	return err
}

// Admit is Connect for a client that can be told to try again. It waits no longer than LoginTimeout.
func (c *Conn) Admit(login session.Login) error {
	waiting, cancel := context.WithTimeout(c.ctx, LoginTimeout)
	defer cancel()
	err := c.Connect(waiting, login)
	if errors.Is(err, context.DeadlineExceeded) && c.ctx.Err() == nil {
		return link.Errorf(link.Unavailable, "the broker could not admit the connection within %v; connect again", LoginTimeout)
	}
	return err
}

// LiftLoginDeadline lets the client take its time.
func (c *Conn) LiftLoginDeadline() {
	c.backstop.Stop()
	c.In.loginBy = time.Time{}
	c.In.SetIdleTimeout(c.In.timeout)
}

// Write writes what fill appends to an empty buffer, and aborts the connection if that fails.
// One fill runs at a time. A client may read as slowly as it likes while its session is open.
func (c *Conn) Write(fill func(b []byte) []byte) {
	if err := c.out.batch(fill); err != nil && !c.HungUp() {
		c.Abort()
	}
}

// AppendBody is append for use inside Write, except that it writes a large body
// from where it lies, after what b holds. Offsets into b are then no longer valid.
func (c *Conn) AppendBody(b, body []byte) []byte {
	if len(body) <= maxCopiedBody || c.Framed {
		return append(b, body...)
	}
	c.out.write(b)
	c.out.write(body)
	return b[:0]
}

// EndFrame, inside Write, gives a frame a message of its own if the connection is Framed.
func (c *Conn) EndFrame(b []byte) []byte {
	if !c.Framed {
		return b
	}
	c.out.write(b)
	return b[:0]
}

// KeepAlive writes beat whenever the connection would otherwise be silent for the interval.
func (c *Conn) KeepAlive(interval time.Duration, beat []byte) {
	c.out.keepAlive(interval, beat, c.Abort)
}

// Go runs f on a goroutine of the connection's.
func (c *Conn) Go(f func()) {
	go func() {
		defer c.survive()
		f()
	}()
}

func (c *Conn) after(wait time.Duration, f func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		defer c.survive()
		f()
	})
}

// survive must be deferred directly.
func (c *Conn) survive() {
	if cause := recover(); cause != nil {
		c.Logger.Error("a connection ended in a panic, which is a bug", "remote", c.Remote, "panic", cause, "stack", string(debug.Stack()))
		c.cancel()
	}
}

// Finish ends the reading and the session, and waits until the answers to earlier
// requests are out. In a hurry, as for a client that is being dropped, it waits less.
func (c *Conn) Finish(hurry bool) {
	c.closeSession()
	c.discardInput()
	if c.pumped == nil {
		return
	}
	var limit <-chan time.Time
	if hurry {
		limit = time.After(waitAfterFault)
	}
	for gone := c.gone; ; gone = nil {
		select {
		case <-gone:
			if !hurry {
				limit = time.After(waitAfterEOF)
			}
			continue
		case <-c.pumped:
		case <-limit:
		case <-c.ctx.Done():
		}
		return
	}
}

// discardInput goes on reading: closing with input unread resets a connection, which can cost the client the last frames.
func (c *Conn) discardInput() {
	if c.gone != nil {
		return
	}
	c.In.Release()
	c.In.SetIdleTimeout(0)
	c.gone = make(chan struct{})
	c.Go(func() {
		defer close(c.gone)
		_, _ = io.Copy(io.Discard, c.socket) // an error means gone, just as the end does
	})
}

// HangUp ends the output, and closes the socket soon after.
func (c *Conn) HangUp() {
	if !c.hungUp.Swap(true) {
		c.out.hangUp()
	}
}

// HungUp reports whether HangUp has been called.
func (c *Conn) HungUp() bool { return c.hungUp.Load() }

// leave waits until the client has read the last bytes and closes its side, or its time is up.
func (c *Conn) leave() {
	c.closeSession()
	c.discardInput()
	c.HangUp()
	<-c.gone
}

// Abort ends the connection at once.
func (c *Conn) Abort() {
	defer c.survive()
	defer c.socket.Close()
	c.cancel()
	c.backstop.Stop()
	c.out.stopBeats()
	c.closeSession()
}

func (c *Conn) closeSession() {
	if s := c.session.Load(); s != nil {
		s.Close(nil)
	}
}

func (c *Conn) closing() bool {
	s := c.session.Load()
	return c.HungUp() || s != nil && s.Closed()
}
