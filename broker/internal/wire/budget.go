package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
)

// ErrTooLong is returned by ReadUntil for input that passes its limit.
var ErrTooLong = errors.New("the frame is too long")

const (
	// freeBytes of a frame must have arrived before it is given any of the allowance.
	freeBytes = 512
	// Frames declared to be no longer than this have an allowance of their own,
	// so that they do not wait for huge ones.
	modestFrame = 1 << 20
)

// Budget bounds the memory of an instance's large frames while they arrive. A
// frame is charged for what has come, not for what it declares. When the
// allowance is spent, one frame at a time may finish beyond it and the others
// wait, so the bound is the allowance plus one frame.
type Budget struct{ modest, large allowance }

// NewBudget returns a budget of that many bytes.
func NewBudget(bytes int64) *Budget {
	b := new(Budget)
	b.modest.free = int(bytes / 4 / BufferSize)
	b.large.free = int(bytes/BufferSize) - b.modest.free
	return b
}

// Read returns the next n bytes of r, which reads from conn, in a slice of
// their own. It fails with ErrStalled if they come slowly while others wait.
func (b *Budget) Read(ctx context.Context, conn net.Conn, r io.Reader, n int) ([]byte, error) {
	head := make([]byte, min(n, freeBytes))
	if _, err := io.ReadFull(r, head); err != nil || len(head) == n {
		return head, err
	}
	from := &b.large
	if n <= modestFrame {
		from = &b.modest
	}
	c := from.open(conn)
	defer c.close()
	for left := n - len(head); left > 0; {
		space, err := c.space(ctx)
		if err != nil {
			return nil, err
		}
		read, err := r.Read(space[:min(left, len(space))])
		c.size += read
		if left -= read; err != nil && left > 0 {
			return nil, c.explain(err)
		}
	}
	return c.join(head)
}

// ReadUntil is Read for the bytes before a delimiter, which it leaves unread.
// It fails with ErrTooLong if there are more of them than the limit.
func (b *Budget) ReadUntil(ctx context.Context, r *Reader, delimiter byte, limit int) ([]byte, error) {
	c := b.large.open(r.conn)
	defer c.close()
	for {
		part := r.Buffered()
		end := bytes.IndexByte(part, delimiter)
		if end >= 0 {
			part = part[:end]
		}
		if c.size+len(part) > limit {
			return nil, ErrTooLong
		}
		r.Discard(len(part))
		for len(part) > 0 {
			space, err := c.space(ctx)
			if err != nil {
				return nil, err
			}
			n := copy(space, part)
			c.size, part = c.size+n, part[n:]
		}
		if end >= 0 {
			return c.join(nil)
		}
		if err := r.Fill(); err != nil {
			return nil, c.explain(err)
		}
	}
}
