// Package stomp speaks STOMP 1.0, 1.1 and 1.2 in ActiveMQ's dialect.
//
// A connection has two goroutines. One parses frames and turns each into a
// session call, without waiting for the outcome. The other takes outcomes and
// deliveries from the session and writes them in batches.
package stomp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/segment"
)

// Protocol is STOMP.
var Protocol = &wire.Protocol{
	Name: "stomp", Converse: converse,
	Recognizes: func(opening []byte) bool {
		return opening[0] == '\r' || opening[0] == '\n' || bytes.HasPrefix(opening, []byte("CONNECT")) || bytes.HasPrefix(opening, []byte("STOMP"))
	},
	Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}, Text: true,
	Refusal: func(reason string) string { return "ERROR\nmessage:" + reason + "\n\n\x00" },
}

// connection is one client. Its fields belong to the reading goroutine, apart
// from those that are fixed at the login and those that have a lock.
type connection struct {
	*wire.Conn
	session *session.Session
	parser  parser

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

func converse(conn *wire.Conn) {
	c := &connection{Conn: conn, session: conn.Open(), parser: parser{in: conn.In, budget: conn.Budget}}
	c.encoder.temporaries = &c.temporaries
	last, err := c.logIn(c.Context())
	if err == nil {
		c.Pump(c.write)
		last, err = c.read(c.Context())
	}
	farewell := c.farewell(last, err)
	c.parser.forget()
	if c.Finish(farewell != nil); farewell != nil {
		c.writeRefusal(farewell)
	}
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
		err = malformed(fmt.Sprintf("no frame or heart-beat came for %v", c.silence))
	} else if errors.Is(err, wire.ErrLoginTimeout) && (c.parser.consumed > 0 || len(c.parser.head) > 0) { // or it is a probe
		err = loginError{err}
	}
	_, isMalformed := errors.AsType[malformed](err)
	_, isLogin := errors.AsType[loginError](err)
	if !isMalformed && !isLogin && !errors.Is(err, wire.ErrStalled) {
		return nil
	}
	c.Logger.Warn("closing a STOMP connection", "remote", c.Remote, "reason", err.Error())
	return refuse(last, err)
}

// ignore reports, once in a connection, something that ActiveMQ would drop without a word.
func (c *connection) ignore(setting, value string) {
	if !c.warned {
		c.warned = true
		c.Logger.Warn("ignoring an unknown or invalid setting of a STOMP subscription",
			"remote", c.Remote, "setting", clip(setting), "value", clip(value))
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
