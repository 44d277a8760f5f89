// Package amqp serves AMQP 1.0 with ActiveMQ's addresses and its mapping to JMS.
//
// One goroutine reads frames and another takes the session's outputs. They
// share the connection's state under one lock, which is never held while
// waiting: the session does not block, and frames are gathered in a buffer
// that only the second goroutine writes to the socket.
//
// AMQP's own sessions are called channels here.
package amqp

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// Protocol is AMQP 1.0.
var Protocol = &wire.Protocol{
	Name: "amqp", Converse: converse,
	Recognizes:   func(opening []byte) bool { return bytes.HasPrefix(opening, []byte("AMQP")) },
	Subprotocols: []string{"amqp", "amqpwsb10"},
}

// Limits on a connection.
const (
	maxChannel  = 8191
	maxLinks    = session.MaxConsumers + session.MaxProducers
	maxLinkName = 4096
)

// ActiveMQ's defaults for a connector's options.
const (
	defaultFrameSize   = 128 << 10
	defaultIdleTimeout = 30 * time.Second
	defaultCredit      = 1000
)

type connection struct {
	*wire.Conn
	session *session.Session

	// These are fixed by the login.
	user      string // as whom the client is admitted, if the broker has users
	frameSize int    // the largest that the client takes

	// These belong to the reading goroutine.
	assembly *wire.Account
	received struct {
		transfer    codec.Transfer
		disposition codec.Disposition
		flow        codec.Flow
	}

	mu           sync.Mutex
	out          outbox
	turns        []*turn
	channels     map[uint16]*channel
	links        int
	durables     map[string]*outbound                // by the link's name
	nodeReaders  map[segment.Destination][]*outbound // by temporary destination
	senders      []*inbound                          // whose credit is to be looked at
	receivers    []*outbound                         // that have a backlog
	backlog      int                                 // its bytes
	partial      int                                 // bytes of the messages that are arriving in several frames
	unconfirmed  int                                 // sends
	transactions map[string]*transaction
	lastNumber   uint64 // for whatever needs a name
	mapper       mapper
}

// errClosed ends the reading when the client has said goodbye.
var errClosed = errors.New("closed")

func converse(conn *wire.Conn) {
	c := &connection{Conn: conn, session: conn.Open(), assembly: conn.NewAccount(),
		channels: map[uint16]*channel{}, durables: map[string]*outbound{}, transactions: map[string]*transaction{},
		nodeReaders: map[segment.Destination][]*outbound{}}
	defer c.assembly.Close()
	if !c.logIn() {
		return
	}
	c.session.NeverBlock()
	c.Pump(c.write)
	err := c.read()
	fault := c.faultOf(err)
	if fault != nil {
		c.Logger.Warn("closing an AMQP connection", "remote", c.Remote, "reason", fault.Description)
	}
	c.assembly.Close()
	var held bool // flow control may keep the session from ending
	c.locked(func() {
		held = c.unconfirmed > 0
		c.stopReceivers()
	})
	if c.Finish(fault != nil || held); fault != nil || errors.Is(err, errClosed) {
		c.writeLocked(func() { c.out.close(fault) })
	}
}

// stopReceivers comes before the session's end, which would not know what has been sent.
func (c *connection) stopReceivers() {
	for _, ch := range c.channels {
		for _, l := range ch.links {
			if out, ok := l.(*outbound); ok && !out.stopped {
				out.stopped = true
				out.closeConsumer(lost)
			}
		}
	}
}

func (c *connection) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *connection) newNumber() uint64 {
	c.lastNumber++
	return c.lastNumber
}

func (c *connection) frameLimit() int { return cmp.Or(c.Connector.AMQP.MaxFrameSize, defaultFrameSize) }

func (c *connection) idleTimeout() time.Duration {
	return max(0, cmp.Or(c.Connector.AMQP.IdleTimeout, defaultIdleTimeout))
}

// faultOf returns what to tell a client whose reading ended with this error, if anything.
func (c *connection) faultOf(err error) *codec.Error {
	switch err = c.assembly.Explain(err); {
	case errors.Is(err, wire.ErrStalled), errors.Is(err, wire.ErrLoginTimeout):
		return faultf(resourceLimit, "%v", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return faultf(resourceLimit, "no frame came for %v (idleTimeout)", c.idleTimeout())
	}
	fault, _ := errors.AsType[*codec.Error](err)
	return fault
}

// paceBytes is how much is read between two looks at whether the session can take more.
const paceBytes = 8 << 10

func (c *connection) read() error {
	for unpaced := 0; !c.HungUp(); {
		f, err := c.nextFrame(c.frameLimit(), false)
		if err != nil {
			return err
		}
		partial, err := c.act(f)
		if err != nil {
			return err
		}
		if unpaced += len(f.Performative) + len(f.Payload); unpaced >= paceBytes {
			if unpaced = 0; !c.session.HasRoom() {
				c.assembly.Close() // others must not wait for this client's flow control
				c.session.AwaitRoom()
			}
			if c.session.Closed() {
				return nil // the broker's reason is among the outputs
			}
		}
		if partial > 0 {
			c.session.Flush() // the wait for memory may be long
		}
		if err := c.assembly.Set(c.Context(), partial); err != nil {
			return err
		}
	}
	return nil
}

// nextFrame returns the next frame that is not empty. It is valid until the next call.
func (c *connection) nextFrame(limit int, sasl bool) (f codec.Frame, err error) {
	for len(f.Performative) == 0 {
		b, err := c.In.Peek(codec.FrameHeaderSize)
		if err != nil {
			return f, err
		}
		size, err := codec.FrameSize(b, limit)
		if err != nil {
			return f, faultf(framingError, "%v", err)
		}
		if size > wire.BufferSize {
			b, err = c.ReadLarge(size)
		} else if b, err = c.In.Peek(size); err == nil {
			c.In.Discard(size)
		}
		if err != nil {
			return f, err
		}
		if f, err = codec.ReadFrame(b); err != nil {
			return f, faultf(decodeError, "a frame cannot be read: %v", err)
		}
	}
	if f.SASL != sasl {
		return f, faultf(framingError, "a frame belongs to another stage of the connection")
	}
	return f, nil
}

// act handles a frame, and returns how many bytes of unfinished messages are left.
func (c *connection) act(f codec.Frame) (partial int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.out.frames)
	err = c.handle(f)
	c.replenish()
	if c.out.endRun(); len(c.out.frames) > before {
		c.session.Emit(nudge(len(c.out.frames) - before))
	}
	return c.partial, err
}

func (c *connection) handle(f codec.Frame) error {
	kind, _ := f.Performative.Described()
	switch kind {
	case codec.IsClose:
		return errClosed
	case codec.IsBegin:
		return c.begin(f)
	case codec.IsOpen:
		return faultf(illegalState, "the connection is already open")
	case codec.IsAttach, codec.IsFlow, codec.IsTransfer, codec.IsDisposition, codec.IsDetach, codec.IsEnd:
		if ch := c.channels[f.Channel]; ch != nil {
			return ch.handle(kind, f)
		}
		return faultf(illegalState, "channel %d has no session", f.Channel)
	}
	return faultf(decodeError, "a frame cannot start with %v", kind)
}
