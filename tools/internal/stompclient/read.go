package stompclient

import (
	"bytes"
	"fmt"
	"strconv"
	"time"
)

const maxFrameSize = 256 << 20

// Frame is a frame from the broker. It and its slices are valid until the next Read.
type Frame struct {
	Body    []byte
	Arrived time.Time // when its last byte came off the socket

	command []byte
	headers [][]byte
}

// Is reports whether the frame has this command.
func (f *Frame) Is(command string) bool { return string(f.command) == command }

// Header returns the first value of a header, or nil.
func (f *Frame) Header(name string) []byte {
	for _, h := range f.headers {
		if len(h) > len(name) && h[len(name)] == ':' && string(h[:len(name)]) == name {
			return h[len(name)+1:]
		}
	}
	return nil
}

// Receipt returns the number given to Send that this frame answers, or 0.
func (f *Frame) Receipt() uint64 {
	n, _ := strconv.ParseUint(string(f.Header("receipt-id")), 10, 64)
	return n
}

// Redelivered reports whether the broker marked the message as a possible repeat.
func (f *Frame) Redelivered() bool { return string(f.Header("redelivered")) == "true" }

// Error is an ERROR frame. The broker may have left the connection open.
type Error struct {
	Message string
	Receipt uint64 // of the Send that failed, or 0
}

func (e *Error) Error() string { return "the broker answered ERROR: " + e.Message }

// Read returns the next frame, or an *Error in place of an ERROR frame.
// It flushes before it waits.
func (c *Conn) Read() (*Frame, error) {
	f := &c.frame
	for {
		c.start = c.end - len(bytes.TrimLeft(c.in[c.start:c.end], "\r\n")) // heart-beats
		size, err := f.parse(c.in[c.start:c.end])
		if err != nil {
			return nil, err
		}
		if size > 0 {
			c.start += size
			break
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
	if f.Is("ERROR") {
		return nil, &Error{Message: string(f.Header("message")), Receipt: f.Receipt()}
	}
	return f, nil
}

// fill reads once from the socket, behind the incomplete frame in the buffer.
func (c *Conn) fill() error {
	if err := c.Flush(); err != nil {
		return err
	}
	partial := c.in[c.start:c.end]
	if len(partial) >= maxFrameSize {
		return fmt.Errorf("a frame exceeds the client's limit of %d bytes", maxFrameSize)
	}
	if c.end == len(c.in) && (len(c.in) < batchSize || c.start == 0) {
		c.in = make([]byte, 2*len(c.in))
	}
	c.start, c.end = 0, copy(c.in, partial)
	n, err := c.socket.Read(c.in[c.end:])
	c.end += n
	c.frame.Arrived = time.Now()
	return err
}

// parse points f at the first frame in data and returns its size, or 0 if it is incomplete.
func (f *Frame) parse(data []byte) (int, error) {
	f.command, f.headers = nil, f.headers[:0]
	rest := data
	for {
		end := bytes.IndexByte(rest, '\n')
		if end < 0 {
			return 0, nil
		}
		line := rest[:end]
		rest = rest[end+1:]
		if end > 0 && line[end-1] == '\r' {
			line = line[:end-1]
		}
		if len(line) == 0 {
			break
		}
		if f.command == nil {
			f.command = line
		} else {
			f.headers = append(f.headers, line)
		}
	}
	length, err := f.bodyLength(rest)
	if err != nil || length < 0 || length >= len(rest) {
		return 0, err
	}
	if rest[length] != 0 {
		return 0, fmt.Errorf("a %s frame does not end at its content-length of %d", f.command, length)
	}
	f.Body = rest[:length]
	return len(data) - len(rest) + length + 1, nil
}

// bodyLength returns -1 if the length is not known yet.
func (f *Frame) bodyLength(rest []byte) (int, error) {
	declared := f.Header("content-length")
	if declared == nil {
		return bytes.IndexByte(rest, 0), nil
	}
	length, err := strconv.Atoi(string(declared))
	if err != nil || length < 0 {
		return 0, fmt.Errorf("a %s frame has the content-length %q", f.command, declared)
	}
	return length, nil
}
