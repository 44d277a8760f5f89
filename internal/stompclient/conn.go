// Package stompclient is the STOMP 1.2 client of the command line and the tools. It allocates
// nothing per message and makes one system call per batch of frames.
//
// One goroutine drives a Conn. Frames that it writes are buffered, and go out
// when Read would otherwise wait or on Flush; a write error surfaces there.
// Headers are given as "name:value" and, both ways, stay as they are on the
// wire; [Header] and [Frame.Headers] are for text that needs escaping.
package stompclient

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

const (
	// Buffers start small, so that thousands of idle connections are cheap,
	// and grow to batchSize under load.
	initialSize = 2 << 10
	batchSize   = 256 << 10

	// LoginLimit is how long a login may take.
	LoginLimit = 30 * time.Second
)

var (
	escape   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, ":", `\c`)
	unescape = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\c`, ":")
)

// Header returns a header as it goes on the wire, in any frame but the login.
func Header(name, value string) string { return escape.Replace(name) + ":" + escape.Replace(value) }

// Conn is a connection to a broker. Only Next, Close and the deadline methods may be
// called from another goroutine.
type Conn struct {
	socket net.Conn

	out      []byte
	writeErr error

	in         []byte // in[start:end] is read but not yet returned
	start, end int
	frame      Frame
}

// Dial connects and logs in, with headers such as "client-id:orders".
func Dial(ctx context.Context, addr string, headers ...string) (*Conn, error) {
	socket, err := (&net.Dialer{Timeout: LoginLimit}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return LogIn(ctx, socket, "localhost", headers...)
}

// LogIn takes over a socket, and closes it if the login fails.
func LogIn(ctx context.Context, socket net.Conn, host string, headers ...string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, LoginLimit)
	defer cancel()
	c := newConn(socket)
	stop := context.AfterFunc(ctx, func() { c.Close() })
	c.Write("CONNECT", append([]string{"accept-version:1.2", "host:" + host}, headers...)...)
	answer, err := c.Read()
	if !stop() {
		err = ctx.Err()
	} else if err == nil && !answer.Is("CONNECTED") {
		err = ErrNotSTOMP
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("logging in at %s: %w", socket.RemoteAddr(), err)
	}
	return c, nil
}

func newConn(socket net.Conn) *Conn {
	return &Conn{socket: socket, in: make([]byte, initialSize)}
}

// Close drops the connection, and with it whatever is still buffered.
func (c *Conn) Close() error { return c.socket.Close() }

// SetReadDeadline bounds the wait in Read. After it has passed, Read can be
// called again and loses nothing.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.socket.SetReadDeadline(t) }

// SetDeadline bounds reads and writes. A write that times out is fatal.
func (c *Conn) SetDeadline(t time.Time) error { return c.socket.SetDeadline(t) }

// Write buffers a frame with no body, such as SUBSCRIBE, BEGIN or COMMIT.
func (c *Conn) Write(command string, headers ...string) {
	c.begin(command, headers)
	c.finish(nil)
}

// Send buffers a SEND of a bytes message. It asks for a receipt unless receipt is 0.
func (c *Conn) Send(body []byte, receipt uint64, headers ...string) {
	c.beginSend(receipt, headers)
	c.number("content-length:", uint64(len(body)))
	c.finish(body)
}

// SendText is Send for a text message, whose body must not hold a NUL.
func (c *Conn) SendText(body []byte, receipt uint64, headers ...string) {
	c.beginSend(receipt, headers)
	c.finish(body)
}

func (c *Conn) beginSend(receipt uint64, headers []string) {
	c.begin("SEND", headers)
	if receipt != 0 {
		c.number("receipt:", receipt)
	}
}

// Ack buffers an ACK of the message whose "ack" header is id.
func (c *Conn) Ack(id []byte, headers ...string) {
	c.begin("ACK", headers)
	c.out = append(append(append(c.out, "id:"...), id...), '\n')
	c.finish(nil)
}

// Call writes a frame with no body and waits for its receipt. Frames that
// arrive first go to other, which may be nil.
func (c *Conn) Call(other func(*Frame), command string, headers ...string) error {
	c.begin(command, headers)
	c.out = append(c.out, "receipt:call\n"...)
	c.finish(nil)
	for {
		f, err := c.Read()
		if err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
		if f.Is("RECEIPT") && string(f.Header("receipt-id")) == "call" {
			return nil
		}
		if other != nil {
			other(f)
		}
	}
}

// Flush writes the buffered frames, and returns the first write error so far.
func (c *Conn) Flush() error {
	if len(c.out) > 0 && c.writeErr == nil {
		_, c.writeErr = c.socket.Write(c.out)
	}
	c.out = c.out[:0]
	return c.writeErr
}

func (c *Conn) begin(command string, headers []string) {
	c.out = append(append(c.out, command...), '\n')
	for _, h := range headers {
		c.out = append(append(c.out, h...), '\n')
	}
}

func (c *Conn) number(prefix string, n uint64) {
	c.out = append(strconv.AppendUint(append(c.out, prefix...), n, 10), '\n')
}

func (c *Conn) finish(body []byte) {
	c.out = append(append(append(c.out, '\n'), body...), 0)
	if len(c.out) >= batchSize {
		_ = c.Flush() // kept in writeErr
	}
}
