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
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// Protocol is OpenWire.
var Protocol = &wire.Protocol{
	Name: "openwire", Converse: converse,
	Recognizes: func(opening []byte) bool { return opening[4] == codeWireFormatInfo && string(opening[5:]) == "Act" },
}

// connection is one socket. Unless noted, its fields belong to the reading goroutine.
type connection struct {
	*wire.Conn

	decoder coder
	// These two are most of the traffic, so they are used over and over.
	message message
	ack     messageAck

	encoder coder // belongs to whoever is writing

	theirFrameLimit frameLimit
	silence         time.Duration // that ends the connection; 0 for none
	checksBegin     time.Time
	loginBytes      int // how many more may come before a login

	client *client // nil before a login, and between two
	former *client
	bridge *bridge // in place of those, if the other end is a broker
}

var (
	// errEnded is an end that needs no line in the log.
	errEnded      = errors.New("the connection has ended")
	errLoginBytes = fmt.Errorf("over the limit of %d bytes before a login", wire.MaxLoginBytes)
)

func newConnection(conn *wire.Conn) *connection {
	c := &connection{Conn: conn, loginBytes: wire.MaxLoginBytes}
	c.decoder.reading, c.BeforeWait = true, c.allowForFirstCheck
	return c
}

func (c *connection) isLoggedIn() bool {
	return c.client != nil || c.bridge != nil && c.bridge.Bridge != nil
}

func converse(conn *wire.Conn) {
	c := newConnection(conn)
	err := c.read()
	c.bridge.close()
	if errors.Is(err, errEnded) || c.Context().Err() != nil || c.HungUp() {
		return
	}
	c.Logger.Warn("closing an OpenWire connection", "remote", c.Remote, "reason", err.Error())
	if c.client != nil {
		c.client.session.Close(nil)
	}
	if c.encoder.version > 0 {
		c.write(&connectionError{exception: exception{"java.io.IOException", err.Error()}})
	}
}

func (c *connection) read() error {
	if err := c.negotiate(); err != nil {
		return err
	}
	if c.Hub.AdmitsAnybody() && c.bridge == nil {
		// The client logs in only when the application first uses it, and a deadline would keep nobody out.
		c.LiftLoginDeadline()
	}
	for !c.HungUp() {
		frame, err := c.readFrame()
		if err == nil {
			err = c.handle(frame)
		}
		if err != nil {
			return err
		}
	}
	return errEnded
}

func (c *connection) allowForFirstCheck() {
	if !c.checksBegin.IsZero() {
		grace := max(0, time.Until(c.checksBegin))
		if c.In.SetIdleTimeout(c.silence + grace); grace == 0 {
			c.checksBegin = time.Time{}
		}
	}
}

// maxBuffered is the size up to which a frame is decoded in the reader's buffer. A larger one has memory of its own.
const maxBuffered = wire.BufferSize - 4

// readFrame returns a frame from its type on. It is valid until the next call.
func (c *connection) readFrame() ([]byte, error) {
	prefix, err := c.In.Peek(4)
	if err != nil {
		return nil, c.explain(err, len(c.In.Buffered()) > 0)
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	switch limit := c.FrameLimit(); {
	case c.decoder.version == 0 && (size < 1 || size > wire.MaxLoginBytes):
		return nil, errNotOpenWire
	case size < 1:
		return nil, fmt.Errorf("a frame claims a size of %d bytes", size)
	case size > limit:
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d (wireFormat.maxFrameSize)", size, limit)
	case !c.isLoggedIn() && size > c.loginBytes:
		return nil, errLoginBytes
	}
	c.In.Discard(4)
	var frame []byte
	if size > maxBuffered {
		frame, err = c.ReadLarge(size)
	} else if frame, err = c.In.Peek(size); err == nil {
		c.In.Discard(size)
	}
	if err != nil {
		return nil, c.explain(err, true)
	}
	if !c.isLoggedIn() && frame[0] != codeKeepAliveInfo {
		c.loginBytes -= size
	}
	return frame, nil
}

func (c *connection) explain(err error, inFrame bool) error {
	switch {
	case errors.Is(err, wire.ErrStalled), errors.Is(err, wire.ErrLoginTimeout):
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

func (c *connection) handle(frame []byte) error {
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
	if c.bridge != nil {
		return c.bridge.handle(cmd, len(frame))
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
		return c.acceptBridge(cmd)
	case *connectionInfo:
		return c.logIn(cmd)
	case *connectionControl:
		c.respond(&reply{header: cmd.header})
	case *removeInfo:
		c.remove(cmd)
	default:
		if e, isErrand := cmd.(*errand); isErrand && c.client != nil {
			c.runErrand(e)
			return nil
		} else if c.client != nil {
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

func (c *connection) write(o object) { c.writeBatch(func() { c.add(o) }) }

func (c *connection) add(o object) {
	e := &c.encoder
	if e.encode(o); e.large != nil {
		tail := string(e.buf[e.largeAt:])
		e.buf, e.large = append(c.AppendBody(e.buf[:e.largeAt], e.large), tail...), nil
	}
}

// writeBatch writes the objects that fill adds.
func (c *connection) writeBatch(fill func()) {
	c.Write(func(b []byte) []byte {
		c.encoder.buf = b
		fill()
		b, c.encoder.buf = c.encoder.buf, nil
		return b
	})
}
