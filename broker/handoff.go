package broker

import (
	"context"
	"net"
	"sync"

	"github.com/weirmq/weirmq/broker/internal/httpapi"
)

// handoff is the net.Listener through which the accept loop lends connections to the HTTP server.
type handoff struct {
	conns chan net.Conn
	ctx   context.Context
	close context.CancelFunc
}

func newHandoff() *handoff {
	h := &handoff{conns: make(chan net.Conn)}
	h.ctx, h.close = context.WithCancel(context.Background())
	return h
}

// lend returns when the server, or a handler that took the connection over, has closed it.
func (h *handoff) lend(ctx context.Context, c httpapi.Client) {
	lent := lentUnder(c.Conn)
	lent.client = c
	select {
	case h.conns <- c.Conn:
	case <-h.ctx.Done():
		return
	}
	select {
	case <-lent.returned:
	case <-ctx.Done():
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.close()
	return nil
}

func (h *handoff) Addr() net.Addr { return &net.TCPAddr{} }

// lentConn tells when it is closed. It lies beneath TLS, which the server recognises by type.
type lentConn struct {
	net.Conn
	client   httpapi.Client
	returned chan struct{}
	once     sync.Once
}

func newLentConn(conn net.Conn) *lentConn {
	return &lentConn{Conn: conn, returned: make(chan struct{})}
}

func (c *lentConn) Close() error {
	c.once.Do(func() { close(c.returned) })
	return c.Conn.Close()
}

// CloseWrite lets the server finish a refusal before it hangs up on an unread request.
func (c *lentConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
