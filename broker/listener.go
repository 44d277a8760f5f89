package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pires/go-proxyproto"
	"golang.org/x/time/rate"
)

const (
	// handshakeLimit is the time for a PROXY header and a TLS handshake together.
	handshakeLimit = 10 * time.Second
	// complaintInterval spaces the log lines that a stranger can cause.
	complaintInterval = 10 * time.Second
)

// client is a connection that is ready for its protocol.
type client struct {
	conn        net.Conn
	certificate *x509.Certificate // verified, or nil
}

// listener takes the clients of one endpoint, whatever their protocol.
type listener struct {
	endpoint
	socket  *net.TCPListener
	limit   int
	proxies []netip.Prefix
	log     *slog.Logger
	serve   func(context.Context, client) // returns when the connection has ended

	open, refused            atomic.Int64
	full, failing, strangers rate.Sometimes
}

func (e endpoint) listen() (*net.TCPListener, error) {
	socket, err := net.ListenTCP("tcp", e.bind)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for %s: %w; choose another address with --%s HOST:PORT, or give --%[3]s off", e.Protocol, err, e.flag())
	}
	return socket, nil
}

func (b *Broker) newListener(e endpoint, socket *net.TCPListener) *listener {
	if b.options.MaxConnections != 0 && e.MaxConnections != 0 {
		b.log.Info("--max-connections replaces a connector's maximumConnections", "line", e.Line)
	}
	l := &listener{
		endpoint: e, socket: socket, proxies: b.options.TrustedProxies,
		limit: cmp.Or(b.options.MaxConnections, e.MaxConnections, defaultMaxConnections),
		log:   b.log.With("protocol", e.Protocol, "address", socket.Addr().String()),
	}
	l.full.Interval, l.failing.Interval, l.strangers.Interval = complaintInterval, complaintInterval, complaintInterval
	return l
}

// accept runs until the socket is closed. Connections last until ctx ends, and belong to the group.
func (l *listener) accept(ctx context.Context, group *sync.WaitGroup) {
	for {
		conn, err := l.socket.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as too many open files, which passes
			l.failing.Do(func() { l.log.Error("cannot accept a connection", "error", err) })
			time.Sleep(50 * time.Millisecond)
		case l.open.Load() >= int64(l.limit):
			l.refuse(conn)
		default:
			l.open.Add(1)
			group.Go(func() { l.handle(ctx, conn) })
		}
	}
}

// refuse names the limit where that takes no handshake. A new socket has room for the few bytes.
func (l *listener) refuse(conn net.Conn) {
	defer conn.Close()
	l.refused.Add(1)
	reason := fmt.Sprintf("over the limit of %d connections (maximumConnections)", l.limit)
	l.full.Do(func() { l.log.Warn("refusing clients: " + reason) })
	if refusal := l.protocol().Refusal; refusal != nil && !l.TLS {
		fmt.Fprint(conn, refusal(reason))
	}
}

func (l *listener) handle(ctx context.Context, raw *net.TCPConn) {
	defer raw.Close()
	defer l.open.Add(-1)
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	defer func() {
		if cause := recover(); cause != nil {
			l.log.Error("a connection ended in a panic, which is a bug", "remote", raw.RemoteAddr().String(), "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	c, err := l.handshake(raw)
	if err == nil {
		l.serve(ctx, c)
	} else if !hungUp(err) {
		l.strangers.Do(func() {
			l.log.Warn("a client's TLS handshake failed", "remote", c.conn.RemoteAddr().String(), "error", err)
		})
	}
}

// handshake reads a trusted balancer's PROXY header, and then sets up TLS.
func (l *listener) handshake(raw *net.TCPConn) (client, error) {
	c := client{conn: raw}
	from := raw.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	if slices.ContainsFunc(l.proxies, func(p netip.Prefix) bool { return p.Contains(from) }) {
		// The header is optional, since health probes come from the same network without one.
		c.conn = proxyproto.NewConn(raw, proxyproto.WithPolicy(proxyproto.USE), proxyproto.SetReadHeaderTimeout(handshakeLimit))
	}
	if l.flag() == httpProtocol {
		c.conn = newLentConn(c.conn)
	}
	if l.tls == nil {
		return c, nil
	}
	secure := tls.Server(c.conn, l.tls)
	if err := secure.SetDeadline(time.Now().Add(handshakeLimit)); err != nil {
		return c, err
	}
	if err := secure.Handshake(); err != nil {
		return c, err
	}
	if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
		c.certificate = chains[0][0]
	}
	c.conn = secure
	return c, secure.SetDeadline(time.Time{})
}

// hungUp reports whether the other side just left or stayed silent, as a health probe does.
func hungUp(err error) bool {
	_, reset := errors.AsType[*os.SyscallError](err)
	return reset || errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded)
}

// urls returns where clients connect, by ActiveMQ's schemes.
func (b *Broker) urls() map[string]string {
	urls := map[string]string{}
	for _, l := range slices.Backward(b.listeners) {
		scheme := l.Protocol
		if l.TLS {
			scheme += "+ssl"
		}
		scheme = cmp.Or(map[string]string{"openwire": "tcp", "openwire+ssl": "ssl", "http+ssl": "https", "ws+ssl": "wss"}[scheme], scheme)
		host, port, _ := net.SplitHostPort(l.socket.Addr().String())
		if name, err := os.Hostname(); err == nil && net.ParseIP(host).IsUnspecified() {
			host = name
		}
		urls[scheme] = scheme + "://" + net.JoinHostPort(host, port)
	}
	return urls
}
