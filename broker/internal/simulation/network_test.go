package simulation

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// network joins the machines.
type network struct {
	*scheduler
	listeners map[string]*listener
	stalled   map[route]int // packets wait, as behind a firewall that drops them
	rejecting map[route]int // calls are refused
	sockets   []*socket     // the dialling ends
}

// route is a pair of machines, in either direction.
type route [2]string

func routeBetween(a, b string) route { return route{min(a, b), max(a, b)} }

func newNetwork(s *scheduler) *network {
	return &network{scheduler: s, listeners: map[string]*listener{}, stalled: map[route]int{}, rejecting: map[route]int{}}
}

// latency is now and then long enough for a store request to overtake a packet.
func (n *network) latency(name string) time.Duration {
	random := n.chance(name)
	if random.IntN(50) == 0 {
		return between(random, time.Millisecond, 40*time.Millisecond)
	}
	return between(random, 50*time.Microsecond, time.Millisecond)
}

func (n *network) dial(ctx context.Context, from *instance, address string) (net.Conn, error) {
	name, way := from.name+" dials "+address, routeBetween(from.address, address)
	answers := make(chan answer[net.Conn], 1)
	n.after(n.latency(name), name, func() bool { return from.isFrozen() || n.stalled[way] > 0 }, func() {
		switch to := n.listeners[address]; {
		case ctx.Err() != nil:
		case from.isDead() || to == nil || to.isClosed() || n.rejecting[way] > 0:
			answers <- answer[net.Conn]{err: &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}}
		default:
			ours, theirs := n.join(from, to.owner)
			n.soon(theirs.name+" accepts", to.owner.isFrozen, func() { to.offer(theirs) })
			answers <- answer[net.Conn]{value: ours}
		}
	})
	return await(ctx, answers)
}

func (n *network) join(from, to *instance) (ours, theirs *socket) {
	name := fmt.Sprintf("the link from %s to %s of %v", from.name, to.name, time.Since(n.began))
	ours = &socket{network: n, name: name, owner: from, readable: make(chan struct{}, 1)}
	theirs = &socket{network: n, name: name + " back", owner: to, readable: make(chan struct{}, 1), other: ours}
	ours.other, n.sockets = theirs, append(n.sockets, ours)
	return ours, theirs
}

// reset breaks the links on a route, and loses what is under way on them.
func (n *network) reset(way route) {
	n.sockets = slices.DeleteFunc(n.sockets, func(s *socket) bool {
		if s.route() != way {
			return false
		}
		for _, end := range []*socket{s, s.other} {
			end.dropUnsent()
			n.after(n.latency(end.name), end.name+" is reset", end.owner.isFrozen, func() { end.receive(packet{err: syscall.ECONNRESET}) })
		}
		return true
	})
}

// hangUp closes the sockets of a process that has ended.
func (n *network) hangUp(in *instance) {
	for _, s := range n.sockets {
		for _, end := range []*socket{s, s.other} {
			if end.owner != in {
				continue
			}
			if in.isFrozen() {
				end.dropUnsent()
			}
			_ = end.Close()
		}
	}
}

type listener struct {
	owner *instance
	calls chan net.Conn

	closing sync.Once
	closed  chan struct{}
}

func (n *network) listen(in *instance) *listener {
	n.listeners[in.address] = &listener{owner: in, calls: make(chan net.Conn), closed: make(chan struct{})}
	return n.listeners[in.address]
}

func (l *listener) offer(s *socket) {
	if w := l.owner.world; w.defeat.shipped != nil {
		s = w.tapped(s)
	}
	select {
	case l.calls <- s:
	case <-l.closed:
		_ = s.Close()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case s := <-l.calls:
		return s, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *listener) Close() error   { l.closing.Do(func() { close(l.closed) }); return nil }
func (l *listener) Addr() net.Addr { return l.owner.addr() }

// socket is one end of a link. All that is written at one moment is one
// packet, so it does not matter how a writer happens to batch its frames.
type socket struct {
	network  *network
	name     string
	owner    *instance
	other    *socket
	readable chan struct{}

	mu       sync.Mutex
	unsent   []packet
	received bytes.Buffer
	ended    error // follows what was received
	closed   bool
	deadline time.Time
}

type packet struct {
	written time.Time
	data    []byte
	err     error
}

func (s *socket) route() route { return routeBetween(s.owner.address, s.other.owner.address) }

func (s *socket) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, net.ErrClosed
	}
	p := s.openPacket()
	p.data = append(p.data, b...)
	return len(b), nil
}

// Close loses what was written at the same moment, which a writer may or may not have got to.
func (s *socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		p := s.openPacket()
		s.closed, p.data, p.err = true, nil, io.EOF
		signal(s.readable)
	}
	return nil
}

func (s *socket) openPacket() *packet {
	if n := len(s.unsent); n == 0 || !s.unsent[n-1].written.Equal(time.Now()) {
		s.unsent = append(s.unsent, packet{written: time.Now()})
		s.network.after(s.network.latency(s.name), s.name, s.isStalled, s.carry)
	}
	return &s.unsent[len(s.unsent)-1]
}

func (s *socket) isStalled() bool {
	return s.owner.isFrozen() || s.other.owner.isFrozen() || s.network.stalled[s.route()] > 0
}

// carry moves the oldest packet, so they stay in order whatever their latencies.
func (s *socket) carry() {
	s.mu.Lock()
	if len(s.unsent) == 0 {
		s.mu.Unlock()
		return
	}
	p := s.unsent[0]
	s.unsent = s.unsent[1:]
	s.mu.Unlock()
	s.other.receive(p)
}

// dropUnsent ends the stream, since nothing may follow a gap.
func (s *socket) dropUnsent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsent = nil
	s.openPacket().err = syscall.ECONNRESET
}

func (s *socket) receive(p packet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended == nil {
		if s.ended = p.err; p.err == nil {
			s.received.Write(p.data)
		}
		signal(s.readable)
	}
}

func (s *socket) Read(b []byte) (int, error) {
	for {
		n, deadline, err := s.poll(b)
		if n > 0 || err != nil {
			return n, err
		}
		var timeout <-chan time.Time
		if !deadline.IsZero() {
			timeout = time.After(time.Until(deadline))
		}
		select {
		case <-s.readable:
		case <-timeout:
			s.network.yield(s.name+" times out", s.owner.isFrozen)
			return 0, os.ErrDeadlineExceeded
		}
	}
}

func (s *socket) poll(b []byte) (n int, deadline time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		err = net.ErrClosed
	case s.received.Len() > 0:
		n, err = s.received.Read(b)
	default:
		err = s.ended
	}
	return n, s.deadline, err
}

func (s *socket) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadline = t
	return nil
}

func (s *socket) SetDeadline(t time.Time) error    { return s.SetReadDeadline(t) }
func (s *socket) SetWriteDeadline(time.Time) error { return nil } // a write never waits
func (s *socket) LocalAddr() net.Addr              { return s.owner.addr() }
func (s *socket) RemoteAddr() net.Addr             { return s.other.owner.addr() }
