// Package amqpclient is the least of an AMQP 1.0 client that tests, the benchmark and the
// chaos run need: one session, frames in plain sight, and one write for all that is pending.
package amqpclient

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/weirmq/weirmq/internal/amqp/codec"
)

const (
	// FrameSize is the largest frame that goes either way.
	FrameSize = 32 << 10
	window    = math.MaxInt32
)

// Conn is a connection. One goroutine uses it, but any may close it or set its deadline.
type Conn struct {
	net.Conn
	in      *bufio.Reader
	out     []byte
	arrived time.Time
	whole   []byte // the message that is arriving in several frames
	first   codec.Transfer

	sent, received uint32 // transfer frames
	nextDelivery   uint32
	links          []*Link // by handle
}

// Frame is what the broker said, with a message in several frames joined. It is valid until the next Read.
type Frame struct {
	codec.Frame
	Kind     codec.Descriptor
	Transfer codec.Transfer // if it is one
	Arrived  time.Time
}

// New takes over a socket on which nothing has been said.
func New(socket net.Conn) *Conn {
	return &Conn{Conn: socket, in: bufio.NewReaderSize(socket, 2*FrameSize)}
}

// Dial connects without SASL. An empty container id stands for a random one. The context bounds only this call.
func Dial(ctx context.Context, addr, container string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	c := New(socket)
	if err := c.Open(container); err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

// Open opens the connection and a session on channel 0.
func (c *Conn) Open(container string) error {
	if container == "" {
		container = rand.Text()
	}
	c.out = append(c.out, codec.ProtocolHeader...)
	c.Post(&codec.Open{ContainerID: container, MaxFrameSize: codec.Some(FrameSize)})
	c.Post(&codec.Begin{IncomingWindow: window, OutgoingWindow: window})
	if header, err := c.peek(len(codec.ProtocolHeader)); err != nil {
		return err
	} else if string(header) != codec.ProtocolHeader {
		return fmt.Errorf("the broker answered with the header %q", header)
	}
	_, _ = c.in.Discard(len(codec.ProtocolHeader)) // it is buffered
	return c.Until(codec.IsBegin, nil)
}

// Post adds a frame on channel 0 to what is pending.
func (c *Conn) Post(p codec.Composite, payload ...byte) {
	if p.Descriptor() == codec.IsTransfer {
		c.sent++
	}
	c.out = append(codec.AppendFrame(c.out, 0, p, len(payload)), payload...)
}

// Flush writes what is pending. Read does so before it waits.
func (c *Conn) Flush() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.Write(c.out)
	c.out = c.out[:0]
	return err
}

func (c *Conn) peek(n int) ([]byte, error) {
	if c.in.Buffered() < n {
		if err := c.Flush(); err != nil {
			return nil, err
		}
		defer func() { c.arrived = time.Now() }()
	}
	return c.in.Peek(n)
}

// Read returns the next frame. After a deadline it can be called again.
func (c *Conn) Read() (f Frame, err error) {
	for f.Kind == 0 || f.Transfer.More {
		b, err := c.peek(codec.FrameHeaderSize)
		if err != nil {
			return f, err
		}
		size, err := codec.FrameSize(b, FrameSize)
		if err == nil {
			b, err = c.peek(size)
		}
		if err != nil {
			return f, err
		}
		_, _ = c.in.Discard(size) // it is buffered
		f = Frame{Arrived: c.arrived}
		if f.Frame, err = codec.ReadFrame(b); err == nil {
			f.Kind, _ = f.Performative.Described()
			err = c.note(&f)
		}
		if err != nil {
			return f, err
		}
	}
	return f, nil
}

func (c *Conn) note(f *Frame) error {
	switch f.Kind {
	case codec.IsFlow:
		var flow codec.Flow
		err := f.Performative.Decode(&flow)
		if flow.Handle.Set && int(flow.Handle.N) < len(c.links) {
			c.links[flow.Handle.N].note(&flow)
		}
		return err
	case codec.IsTransfer:
		c.received++
		if err := f.Performative.Decode(&f.Transfer); err != nil {
			return err
		}
		if c.whole == nil {
			c.first = f.Transfer
		}
		if f.Transfer.More {
			c.whole = append(c.whole, f.Payload...)
			return nil
		}
		if c.whole != nil {
			f.Payload, f.Transfer, c.whole = append(c.whole, f.Payload...), c.first, nil
			f.Transfer.More = false
		}
		c.links[f.Transfer.Handle].count++
	}
	return nil
}

// ErrEnded is a detach, end or close that gives no reason.
var ErrEnded = errors.New("the broker has ended a link, the session or the connection")

// Next is Read, except that a detach, end or close is an error: a *codec.Error or ErrEnded.
func (c *Conn) Next() (Frame, error) {
	f, err := c.Read()
	if err != nil || f.Kind < codec.IsDetach {
		return f, err
	}
	for field := range second(f.Performative.Described()).Items() {
		if reason := new(codec.Error); field.Decode(reason) == nil {
			return f, reason
		}
	}
	return f, ErrEnded
}

func second(_ codec.Descriptor, v codec.Value) codec.Value { return v }

// Until reads up to a frame of that kind, and gives the others to each unless that is nil.
func (c *Conn) Until(kind codec.Descriptor, each func(*Frame)) error {
	for {
		f, err := c.Next()
		switch {
		case f.Kind == kind && (err == nil || errors.Is(err, ErrEnded)):
			return nil
		case err != nil:
			return err
		case each != nil:
			each(&f)
		}
	}
}

// Settle gives a delivery its final state.
func (c *Conn) Settle(id uint32, state codec.Value) {
	c.Post(&codec.Disposition{Receiver: true, First: id, Settled: true, State: state})
}
