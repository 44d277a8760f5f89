// Package openwire serves ActiveMQ's own protocol, which its JMS client speaks.
//
// A frame is
//
//	size (4) | type (1) | flags, in tight encoding only | fields
//
// Each side opens with its offer of a format. After that, one goroutine turns
// the client's commands into calls on a session, and another turns the
// session's outputs into frames.
package openwire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// connection is one socket. Unless noted, its fields belong to the reading goroutine.
type connection struct {
	options wire.Options
	conn    net.Conn
	abort   context.CancelCauseFunc

	in      *wire.Reader
	decoder coder
	// These two are most of the traffic, so they are used over and over.
	message message
	ack     messageAck

	out     *wire.Writer
	encoder coder // belongs to whoever has begun a batch

	silence     time.Duration // that ends the connection; 0 for none
	checksBegin time.Time

	loginTimer *time.Timer // nil once there is no deadline
	loginBy    time.Time
	loginBytes int // how many more may come before a login

	client  *client // nil before a login, and between two
	former  *client
	session atomic.Pointer[session.Session] // the latest
	ending  atomic.Bool
}

var (
	// errEnded is an end that needs no line in the log.
	errEnded        = errors.New("the connection has ended")
	errLoginTimeout = fmt.Errorf("over the limit of %v before a login", wire.LoginTimeout)
	errLoginBytes   = fmt.Errorf("over the limit of %d bytes before a login", wire.MaxLoginBytes)
)

// Serve speaks OpenWire on conn until the client leaves or ctx ends, and closes it.
func Serve(ctx context.Context, conn net.Conn, options wire.Options) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	defer conn.Close()
	c := &connection{options: options, conn: conn, abort: abort, loginBytes: wire.MaxLoginBytes}
	c.decoder.reading = true
	c.in = wire.NewReader(conn, c.beforeWait)
	defer c.in.Release()
	c.out = wire.NewWriter(conn, c.closed)
	context.AfterFunc(ctx, func() {
		c.closeSession()
		conn.Close()
	})
	c.loginBy = time.Now().Add(wire.LoginTimeout)
	c.loginTimer = time.AfterFunc(wire.LoginTimeout, func() { abort(errLoginTimeout) })

	err := c.converse(ctx)
	c.liftLoginDeadline()
	c.closeSession()
	if errors.Is(context.Cause(ctx), errLoginTimeout) {
		err = errLoginTimeout
	} else if ctx.Err() != nil || c.ending.Load() {
		err = errEnded
	}
	if !errors.Is(err, errEnded) {
		options.Logger.Warn("closing an OpenWire connection", "remote", options.Remote, "reason", err.Error())
		c.ending.Store(true)
		if c.encoder.version > 0 {
			c.write(&connectionError{exception: exception{"java.io.IOException", err.Error()}})
		}
	}
	c.hangUp()
	c.in.SetIdleTimeout(0)
	_, _ = io.Copy(io.Discard, conn) // until the client has read the last frames and closes, or its time is up
}

func (c *connection) converse(ctx context.Context) error {
	if err := c.negotiate(ctx); err != nil {
		return err
	}
	if c.options.Hub.AdmitsAnybody() {
		// The client logs in only when the application first uses it, and a deadline would keep nobody out.
		c.liftLoginDeadline()
	}
	for !c.ending.Load() {
		frame, err := c.readFrame(ctx)
		if err == nil {
			err = c.handle(ctx, frame)
		}
		if err != nil {
			return err
		}
	}
	return errEnded
}

func (c *connection) liftLoginDeadline() {
	if c.loginTimer != nil {
		c.loginTimer.Stop()
		c.loginTimer = nil
	}
}

func (c *connection) closed() bool {
	s := c.session.Load()
	return c.ending.Load() || s != nil && s.Closed()
}

func (c *connection) closeSession() {
	if s := c.session.Load(); s != nil {
		s.Close(nil)
	}
}

func (c *connection) hangUp() {
	c.ending.Store(true)
	c.out.HangUp()
}

func (c *connection) beforeWait() {
	if c.client != nil {
		c.client.session.Flush()
	}
	if !c.checksBegin.IsZero() {
		grace := max(0, time.Until(c.checksBegin))
		if c.in.SetIdleTimeout(c.silence + grace); grace == 0 {
			c.checksBegin = time.Time{}
		}
	}
}

// maxBuffered is the size up to which a frame is decoded in the reader's buffer. A larger one has memory of its own.
const maxBuffered = wire.BufferSize - 4

// readFrame returns a frame from its type on. It is valid until the next call.
func (c *connection) readFrame(ctx context.Context) ([]byte, error) {
	prefix, err := c.in.Peek(4)
	if err != nil {
		return nil, c.explain(err, len(c.in.Buffered()) > 0)
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	switch limit := c.options.FrameLimit(); {
	case c.decoder.version == 0 && (size < 1 || size > wire.MaxLoginBytes):
		return nil, errNotOpenWire
	case size < 1:
		return nil, fmt.Errorf("a frame claims a size of %d bytes", size)
	case size > limit:
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d (wireFormat.maxFrameSize)", size, limit)
	case c.client == nil && size > c.loginBytes:
		return nil, errLoginBytes
	}
	c.in.Discard(4)
	var frame []byte
	if size > maxBuffered {
		frame, err = c.options.Budget.Read(ctx, c.conn, c.in, size)
	} else if frame, err = c.in.Peek(size); err == nil {
		c.in.Discard(size)
	}
	if err != nil {
		return nil, c.explain(err, true)
	}
	if c.client == nil && frame[0] != codeKeepAliveInfo {
		c.loginBytes -= size
	}
	return frame, nil
}

func (c *connection) explain(err error, inFrame bool) error {
	switch {
	case errors.Is(err, wire.ErrStalled):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the client was silent for %v (wireFormat.maxInactivityDuration)", c.silence)
	case inFrame:
		return fmt.Errorf("a frame was cut short: %w", err)
	}
	return errEnded
}

// command is an object that a client may send after its offer.
type command interface {
	object
	head() header
}

func (c *connection) handle(ctx context.Context, frame []byte) error {
	var cmd command
	switch code := frame[0]; {
	case code == 0:
		return nil
	case isMessage(code):
		c.message.kind, cmd = code, &c.message
		defer func() { c.message = message{} }()
	case code == codeMessageAck:
		c.ack, cmd = messageAck{}, &c.ack
	default:
		if cmd, _ = newObject(code).(command); cmd == nil {
			return fmt.Errorf("unknown command of type %d", code)
		}
	}
	if err := c.decoder.decode(frame[1:], cmd); err != nil {
		return fmt.Errorf("malformed command of type %d: %w", frame[0], err)
	}

	switch cmd := cmd.(type) {
	case *keepAliveInfo:
		if cmd.wantsResponse {
			c.respond(&reply{keepAlive: true})
		}
	case *response: // a failover client replays its own note of each unanswered commit or rollback as one
	case *shutdownInfo:
		return errEnded
	case *brokerInfo:
		return errors.New("another broker tried to connect, and networks of brokers are not supported")
	case *connectionInfo:
		return c.logIn(ctx, cmd)
	case *connectionControl:
		c.respond(&reply{header: cmd.header})
	case *removeInfo:
		c.remove(cmd)
	default:
		if c.client != nil {
			return c.client.handle(cmd, len(frame))
		}
		c.respond(&reply{header: cmd.head(), err: link.Errorf(link.Invalid, "the connection has not logged in")})
	}
	return nil
}

// respond answers at once, without a word to the shard.
func (c *connection) respond(r *reply) {
	if c.client != nil {
		c.client.session.Emit(r)
	} else if answer := r.command(nil, nil); answer != nil {
		c.write(answer)
	}
}

func (c *connection) write(o object) {
	c.begin()
	c.add(o)
	c.flush()
}

func (c *connection) begin() { c.encoder.buf = c.out.Begin() }

func (c *connection) add(o object) {
	e := &c.encoder
	if e.encode(o); e.large != nil {
		tail := string(e.buf[e.largeAt:])
		e.buf, e.large = append(c.out.AppendBody(e.buf[:e.largeAt], e.large), tail...), nil
	}
}

func (c *connection) flush() {
	batch := c.encoder.buf
	c.encoder.buf = nil
	if err := c.out.Flush(batch); err != nil {
		c.abort(nil)
	}
}
