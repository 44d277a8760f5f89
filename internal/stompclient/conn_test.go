package stompclient

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

// script is a socket that plays back a reader and records what is written.
type script struct {
	net.Conn
	from io.Reader
	to   bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)  { return s.from.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.to.Write(p) }

func TestReadReassemblesFrames(t *testing.T) {
	large := strings.Repeat("x", 3*initialSize)
	wire := "\nMESSAGE\nack:a\\c1\nack:second\nredelivered:true\ncontent-length:3\n\na\x00b\x00\r\n" +
		"MESSAGE\r\nack:2\r\n\r\n" + large + "\x00" +
		"ERROR\nmessage:full\nreceipt-id:7\n\n\x00"
	for _, from := range []io.Reader{strings.NewReader(wire), iotest.OneByteReader(strings.NewReader(wire)), iotest.DataErrReader(strings.NewReader(wire))} {
		c := newConn(&script{from: from})
		for _, want := range []struct {
			ack, body   string
			redelivered bool
		}{{`a\c1`, "a\x00b", true}, {"2", large, false}} {
			f, err := c.Read()
			if err != nil {
				t.Fatal(err)
			}
			if string(f.Header("ack")) != want.ack || string(f.Body) != want.body || f.Redelivered() != want.redelivered {
				t.Errorf("got headers %q and %d bytes, want ack %s", f.headers, len(f.Body), want.ack)
			}
		}
		_, err := c.Read()
		if e, ok := errors.AsType[*Error](err); !ok || *e != (Error{"full", 7}) {
			t.Errorf("the ERROR frame came back as %v", err)
		}
	}
}

func TestWritesGoOutBeforeTheWait(t *testing.T) {
	s := &script{from: strings.NewReader("RECEIPT\nreceipt-id:9\n\n\x00RECEIPT\nreceipt-id:call\n\n\x00")}
	c := newConn(s)
	c.Send([]byte("hi"), 9, "destination:/queue/a", "transaction:t")
	c.Ack([]byte("m1"), "transaction:t")
	var receipt uint64
	if err := c.Call(func(f *Frame) { receipt = f.Receipt() }, "COMMIT", "transaction:t"); err != nil {
		t.Fatal(err)
	}
	want := "SEND\ndestination:/queue/a\ntransaction:t\nreceipt:9\ncontent-length:2\n\nhi\x00" +
		"ACK\ntransaction:t\nid:m1\n\n\x00COMMIT\ntransaction:t\nreceipt:call\n\n\x00"
	if s.to.String() != want || receipt != 9 {
		t.Errorf("wrote %q and saw receipt %d", s.to.String(), receipt)
	}
}

func TestNoAllocationPerMessage(t *testing.T) {
	body := strings.Repeat("x", 1024)
	wire := strings.Repeat("MESSAGE\nack:1\nreceipt-id:5\ncontent-length:1024\n\n"+body+"\x00", 2000)
	c := newConn(&script{from: strings.NewReader(wire)})
	allocs := testing.AllocsPerRun(1000, func() {
		f, err := c.Read()
		if err != nil {
			t.Fatal(err)
		}
		c.Ack(f.Header("ack"))
		c.Send(f.Body, f.Receipt(), "destination:/queue/a")
	})
	if allocs > 0 {
		t.Errorf("%v allocations per message", allocs)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("MESSAGE\ncontent-length:1\n\na\x00"))
	f.Add([]byte("MESSAGE\r\ncontent-length:-1\r\n\r\n\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if size, _ := new(Frame).parse(data); size > 0 && data[size-1] != 0 {
			t.Errorf("a frame of %d bytes does not end in NUL", size)
		}
	})
}

func FuzzHeader(f *testing.F) {
	f.Add(`a:b\c`, "c\r\nd")
	f.Fuzz(func(t *testing.T, name, value string) {
		if name == "content-length" {
			return
		}
		s := new(script)
		s.from = &s.to
		c := newConn(s)
		c.Write("MESSAGE", Header(name, value), Header(name, "a repeat"))
		if frame, err := c.Read(); err != nil || !maps.Equal(frame.Headers(), map[string]string{name: value}) {
			t.Errorf("%q and %q came back as %v (%v)", name, value, frame, err)
		}
	})
}
