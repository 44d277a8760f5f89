package wire

import (
	"context"
	"errors"
	"io"
	"net"
)

// ReadAll is Read for all that r has left. It fails with ErrTooLong if that is more than the limit.
func (b *Budget) ReadAll(ctx context.Context, conn net.Conn, r io.Reader, limit int) ([]byte, error) {
	c := b.large.open(conn)
	defer c.close()
	for {
		space, err := c.space(ctx)
		if err != nil {
			return nil, err
		}
		read, err := r.Read(space)
		switch c.size += read; {
		case c.size > limit:
			return nil, ErrTooLong
		case errors.Is(err, io.EOF):
			return c.join(nil)
		case err != nil:
			return nil, c.explain(err)
		}
	}
}
