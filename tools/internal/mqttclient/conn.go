// Package mqttclient is the MQTT 3.1.1 client of the tools. It answers nothing by itself, so that
// its user decides what outlives a connection, and it makes one system call per batch of packets.
//
// One goroutine drives a Conn. What it writes is buffered, and goes out when Read would wait or on Flush.
package mqttclient

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"time"
)

// Type is the kind of a packet.
type Type uint8

// The types, in the order of their numbers.
const (
	connect Type = iota + 1
	connack
	Publish
	Puback
	Pubrec
	Pubrel
	Pubcomp
	subscribe
	suback
)

// Packet is a PUBLISH or an acknowledgement. One that was read is valid until the next Read.
type Packet struct {
	Type           Type
	ID             uint16
	QoS            uint8
	Retain, Dup    bool
	Topic, Payload []byte
}

// Login is what a client connects with.
type Login struct {
	ClientID string
	Lasting  bool // the session outlives the connection
	Buffer   int  // bytes for input, and so for the largest packet; 64 KiB if 0
}

// Conn is a connection to a broker. Close may be called from any goroutine.
type Conn struct {
	socket  net.Conn
	Resumed bool // the broker had the session

	in  *bufio.Reader
	out []byte
}

// Dial connects and logs in.
func Dial(ctx context.Context, addr string, login Login) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	if login.Buffer == 0 {
		login.Buffer = 64 << 10
	}
	c, flags := &Conn{socket: socket, in: bufio.NewReaderSize(socket, login.Buffer)}, byte(2)
	if login.Lasting {
		flags = 0
	}
	c.begin(connect, 0, 12+len(login.ClientID))
	c.out = appendText(append(appendText(c.out, "MQTT"), 4, flags, 0, 0), login.ClientID)
	p, err := c.Read()
	if !stop() {
		err = ctx.Err()
	} else if err == nil && (p.Type != connack || p.ID&0xff != 0) {
		err = fmt.Errorf("the login got a packet of type %d with code %d", p.Type, p.ID&0xff)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	c.Resumed = p.ID>>8 == 1
	return c, nil
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(text))), text...)
}

func (c *Conn) begin(t Type, flags uint8, size int) {
	c.out = binary.AppendUvarint(append(c.out, byte(t)<<4|flags), uint64(size))
}

// Publish writes a PUBLISH.
func (c *Conn) Publish(p Packet) {
	flags := p.QoS << 1
	if p.Retain {
		flags |= 1
	}
	if p.Dup {
		flags |= 8
	}
	c.begin(Publish, flags, 2+len(p.Topic)+2*int(min(p.QoS, 1))+len(p.Payload))
	if c.out = appendText(c.out, p.Topic); p.QoS > 0 {
		c.out = binary.BigEndian.AppendUint16(c.out, p.ID)
	}
	c.out = append(c.out, p.Payload...)
}

// Answer writes a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (c *Conn) Answer(t Type, id uint16) {
	var flags uint8
	if t == Pubrel {
		flags = 2
	}
	c.begin(t, flags, 2)
	c.out = binary.BigEndian.AppendUint16(c.out, id)
}

// Subscribe waits until the broker grants a filter. It gives what comes meanwhile to receive, which may be nil.
func (c *Conn) Subscribe(filter string, qos uint8, receive func(Packet)) error {
	c.begin(subscribe, 2, 5+len(filter))
	c.out = append(appendText(append(c.out, 0xff, 0xff), filter), qos)
	for {
		switch p, err := c.Read(); {
		case err != nil:
			return err
		case p.Type == suback && string(p.Payload) != string([]byte{qos}):
			return fmt.Errorf("the subscription to %s got the code %x", filter, p.Payload)
		case p.Type == suback:
			return nil
		case receive != nil:
			receive(p)
		}
	}
}

// Flush sends what was written.
func (c *Conn) Flush() (err error) {
	if len(c.out) > 0 {
		_, err = c.socket.Write(c.out)
		c.out = c.out[:0]
	}
	return err
}

// Waiting reports whether input is at hand.
func (c *Conn) Waiting() bool { return c.in.Buffered() > 0 }

func (c *Conn) peek(n int) ([]byte, error) {
	if c.in.Buffered() < n {
		if err := c.Flush(); err != nil {
			return nil, err
		}
	}
	return c.in.Peek(n)
}

// Read returns the next packet. It may be called again after a deadline has passed.
func (c *Conn) Read() (Packet, error) {
	var size uint64
	head := 1
	for width := 0; width <= 0; {
		head++
		b, err := c.peek(head)
		if err != nil {
			return Packet{}, err
		}
		size, width = binary.Uvarint(b[1:])
	}
	b, err := c.peek(head + int(size))
	if err != nil {
		return Packet{}, err
	}
	_, _ = c.in.Discard(len(b)) // it is buffered
	p := Packet{Type: Type(b[0] >> 4), QoS: b[0] >> 1 & 3, Retain: b[0]&1 != 0, Dup: b[0]&8 != 0}
	if b = b[head:]; p.Type == Publish {
		end := 2 + int(binary.BigEndian.Uint16(b))
		p.Topic, b = b[2:end], b[end:]
	}
	if p.Type != Publish || p.QoS > 0 {
		p.ID, b = binary.BigEndian.Uint16(b), b[2:]
	}
	p.Payload = b
	return p, nil
}

// SetReadDeadline makes Read fail with os.ErrDeadlineExceeded at that time.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.socket.SetReadDeadline(t) }

// Close drops the connection.
func (c *Conn) Close() error { return c.socket.Close() }
