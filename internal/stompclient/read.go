package stompclient

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxFrameSize bounds a frame from the broker, whose own limit is usually lower.
const MaxFrameSize = 1 << 30

// ErrNotSTOMP is the error for an answer in another protocol.
var ErrNotSTOMP = errors.New("the answer is not STOMP")

// Frame is a frame from the broker. It and its slices are valid until the next Read.
type Frame struct {
	Body    []byte
	Arrived time.Time // when its last byte came off the socket

	command  []byte
	headers  [][]byte
	searched int // so much of an incomplete body is known to hold no NUL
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

// Headers returns the first value of every header, unescaped.
func (f *Frame) Headers() map[string]string {
	all := make(map[string]string, len(f.headers))
	for _, h := range slices.Backward(f.headers) {
		name, value, _ := strings.Cut(string(h), ":")
		all[unescape.Replace(name)] = unescape.Replace(value)
	}
	return all
}

// Err returns an *Error for an ERROR frame, and otherwise nil.
func (f *Frame) Err() error {
	if !f.Is("ERROR") {
		return nil
	}
	message := cmp.Or(unescape.Replace(string(f.Header("message"))), string(bytes.TrimSpace(f.Body)), "the broker answered ERROR")
	return &Error{Message: message, Receipt: f.Receipt()}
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

func (e *Error) Error() string { return e.Message }

// Read returns the next frame, or an *Error in place of an ERROR frame.
// It flushes before it waits.
func (c *Conn) Read() (*Frame, error) {
	f, err := c.next(c.Flush)
	if err != nil {
		return nil, err
	}
	if err := f.Err(); err != nil {
		return nil, err
	}
	return f, nil
}

// Next returns the next frame of any kind. It never flushes, so it suits a goroutine that only reads.
func (c *Conn) Next() (*Frame, error) { return c.next(func() error { return nil }) }

func (c *Conn) next(beforeWait func() error) (*Frame, error) {
	f := &c.frame
	for {
		c.start = c.end - len(bytes.TrimLeft(c.in[c.start:c.end], "\r\n")) // heart-beats
		size, err := f.parse(c.in[c.start:c.end])
		if err != nil {
			return nil, err
		}
		if size > 0 {
			c.start += size
			return f, nil
		}
		if err := beforeWait(); err != nil {
			return nil, err
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
}

// fill reads once from the socket, behind the incomplete frame in the buffer.
func (c *Conn) fill() error {
	partial := c.in[c.start:c.end]
	if len(partial) >= MaxFrameSize {
		return fmt.Errorf("a frame exceeds the client's limit of %d bytes", MaxFrameSize)
	}
	if c.end == len(c.in) && (len(c.in) < batchSize || c.start == 0) {
		c.in = make([]byte, 2*len(c.in))
	}
	c.start, c.end = 0, copy(c.in, partial)
	n, err := c.socket.Read(c.in[c.end:])
	c.end += n
	c.frame.Arrived = time.Now()
	if n > 0 {
		return nil // TLS gives the last bytes together with the end, which it will report again
	}
	return err
}

// parse points f at the first frame in data and returns its size, or 0 if it is incomplete.
func (f *Frame) parse(data []byte) (int, error) {
	f.command, f.headers = nil, f.headers[:0]
	// Another protocol's greeting may never come to a line end.
	if len(data) > 0 && strings.IndexByte("CEMR", data[0]) < 0 {
		return 0, ErrNotSTOMP
	}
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
		from := f.searched
		if end := bytes.IndexByte(rest[from:], 0); end >= 0 {
			f.searched = 0
			return from + end, nil
		}
		f.searched = len(rest)
		return -1, nil
	}
	length, err := strconv.Atoi(string(declared))
	if err != nil || length < 0 {
		return 0, fmt.Errorf("a %s frame has the content-length %q", f.command, declared)
	}
	return length, nil
}
