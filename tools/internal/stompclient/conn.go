// Package stompclient is a STOMP 1.2 client for load generators. It allocates
// nothing per message and makes one system call per batch of frames.
//
// One goroutine drives a Conn. Frames that it writes are buffered, and go out
// when Read would otherwise wait or on Flush; a write error surfaces there.
// Headers are given as "name:value" and, both ways, stay as they are on the
// wire: nothing is escaped or unescaped.
package stompclient

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"
)

const (
	// Buffers start small, so that thousands of idle connections are cheap,
	// and grow to batchSize under load.
	initialSize = 2 << 10
	batchSize   = 256 << 10

	connectTimeout = 30 * time.Second
)

// Conn is a connection to a broker. Only Close and the deadline methods may be
// called from other goroutines.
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
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := newConn(socket)
	stop := context.AfterFunc(ctx, func() { c.Close() })
	c.Write("CONNECT", append([]string{"accept-version:1.2", "host:localhost"}, headers...)...)
	_, err = c.Read()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("STOMP login at %s: %w", addr, err)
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
	c.begin("SEND", headers)
	c.number("content-length:", uint64(len(body)))
	if receipt != 0 {
		c.number("receipt:", receipt)
	}
	c.finish(body)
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
