// Package stomp speaks STOMP 1.0, 1.1 and 1.2 in ActiveMQ's dialect.
//
// A connection has two goroutines. One parses frames and turns each into a
// session call, without waiting for the outcome. The other takes outcomes and
// deliveries from the session and writes them in batches.
package stomp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/segment"
)

// How long answers to earlier frames are waited for, once the client has closed its side or is being dropped.
const (
	waitAfterEOF   = 30 * time.Second
	waitAfterFault = 3 * time.Second
)

// Serve serves one connection until it or the context ends, and closes it.
func Serve(ctx context.Context, conn net.Conn, options wire.Options) {
	serve(ctx, conn, options, false)
}

// ServeFramed is Serve with one frame in each Write, as WebSocket clients expect.
func ServeFramed(ctx context.Context, conn net.Conn, options wire.Options) {
	serve(ctx, conn, options, true)
}

// connection is one client. Its fields belong to the reading goroutine, apart
// from those that are fixed at the login and those that have a lock.
type connection struct {
	options wire.Options
	conn    net.Conn
	framed  bool
	session *session.Session
	parser  parser
	out     *wire.Writer

	encoder       encoder
	temporaries   temporaries
	subscriptions subscriptions
	transactions  map[string]*transaction

	silence     time.Duration // that the client's heart-beats allow
	hasClientID bool
	warned      bool
	lastID      segment.MessageID
	lastTarget  target
	properties  []byte // scratch
}

func serve(ctx context.Context, conn net.Conn, options wire.Options, framed bool) {
	c := &connection{options: options, conn: conn, framed: framed, session: options.Hub.Open()}
	c.parser = parser{conn: conn, in: wire.NewReader(conn, c.session.Flush), budget: options.Budget}
	c.out = wire.NewWriter(conn, c.session.Closed)
	c.encoder.temporaries = &c.temporaries
	defer c.abort()
	defer context.AfterFunc(ctx, c.abort)()

	written := make(chan struct{})
	last, err := c.logIn(ctx)
	if err == nil {
		go func() {
			defer close(written)
			c.write()
		}()
		last, err = c.read(ctx)
	} else {
		close(written)
	}
	c.session.Close(nil)
	c.finish(ctx, written, c.farewell(last, err))
}

func (c *connection) abort() {
	c.session.Close(nil)
	c.conn.Close()
}

// errDisconnected ends the reading when the client has said goodbye.
var errDisconnected = errors.New("disconnected")

// read acts on frames up to one that ends the connection, which it returns.
func (c *connection) read(ctx context.Context) (*frame, error) {
	for {
		f, err := c.parser.next(ctx)
		if err != nil {
			return f, err
		}
		switch string(f.command) {
		case "SEND":
			err = c.send(f)
		case "ACK":
			err = c.acknowledge(f, false)
		case "NACK":
			err = c.acknowledge(f, true)
		case "SUBSCRIBE":
			err = c.subscribe(f)
		case "UNSUBSCRIBE":
			err = c.unsubscribe(f)
		case "BEGIN":
			err = c.begin(f)
		case "COMMIT":
			err = c.end(f, true)
		case "ABORT":
			err = c.end(f, false)
		case "CONNECT", "STOMP":
			err = errors.New("already connected")
		case "DISCONNECT":
			c.session.Close(receiptFor(f))
			return f, errDisconnected
		default:
			return f, unknownCommand(f)
		}
		if err != nil {
			c.session.Sync(refuse(f, err))
		}
	}
}

// farewell returns what to tell a client whose reading ended with this error, if anything.
func (c *connection) farewell(last *frame, err error) *refusal {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		switch {
		case c.silence > 0:
			err = malformed(fmt.Sprintf("no frame or heart-beat came for %v", c.silence))
		case c.parser.consumed == 0 && len(c.parser.head) == 0:
			return nil // a probe
		default:
			err = malformed(fmt.Sprintf("over the limit of %v before the login", wire.LoginTimeout))
		}
	}
	_, isMalformed := errors.AsType[malformed](err)
	_, isLogin := errors.AsType[loginError](err)
	if !isMalformed && !isLogin && !errors.Is(err, wire.ErrStalled) {
		return nil
	}
	c.options.Logger.Warn("closing a STOMP connection", "remote", c.options.Remote, "reason", err.Error())
	return refuse(last, err)
}

// finish lets the answers to earlier frames out, then the farewell if there is one, and hangs up.
func (c *connection) finish(ctx context.Context, written <-chan struct{}, farewell *refusal) {
	c.parser.forget()
	c.parser.in.Release()
	c.parser.in.SetIdleTimeout(0)
	patience, giveUp := context.WithCancel(ctx)
	defer giveUp()
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = io.Copy(io.Discard, c.conn) // an error means gone, just as the end does
		defer time.AfterFunc(waitAfterEOF, giveUp).Stop()
		<-patience.Done()
	}()
	if farewell != nil {
		defer time.AfterFunc(waitAfterFault, giveUp).Stop()
	}
	select {
	case <-written:
	case <-patience.Done():
	}
	giveUp()
	if farewell != nil {
		_ = c.out.Flush(c.encoder.appendRefusal(c.out.Begin(), farewell)) // nobody is left to tell
	}
	c.out.HangUp()
	<-gone
}

// ignore reports, once in a connection, something that ActiveMQ would drop without a word.
func (c *connection) ignore(setting, value string) {
	if !c.warned {
		c.warned = true
		c.options.Logger.Warn("ignoring an unknown or invalid setting of a STOMP subscription",
			"remote", c.options.Remote, "setting", clip(setting), "value", clip(value))
	}
}

// clip shortens a client's text for quoting.
func clip[T string | []byte](text T) string {
	const most = 200
	if len(text) > most {
		return string(text[:most]) + "..."
	}
	return string(text)
}
