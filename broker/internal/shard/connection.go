package shard

import (
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// connection is a client of any instance.
type connection struct {
	*link.Connect
	instance  *instance
	consumers map[uint64]*consumer
	producers map[string]*link.Announce
	temporary map[string]*destination // by kind and name
	closed    bool

	// The latest tickets with an outcome of this connection's, and with one
	// that a client waits for. Answers go out in order after the second.
	written, awaited uint64

	unflushed int         // bytes of deliveries that the client has not been sent
	throttled []*consumer // that wait for unflushed to fall

	held    map[uint64]*heldProducer
	leaving *call // a Disconnect that waits for the held sends
}

func newConnection(in *instance, connect *link.Connect) *connection {
	return &connection{Connect: connect, instance: in,
		consumers: map[uint64]*consumer{}, producers: map[string]*link.Announce{}, temporary: map[string]*destination{}}
}

func (s *Shard) connect(conn *connection) *link.Error {
	former, rival := s.connections[conn.ID], s.clientIDs[conn.ClientID]
	if former != nil && former.User != conn.User {
		return link.Errorf(link.Forbidden, "connection id %q belongs to another user", conn.ID)
	}
	if rival != nil && rival != former {
		return link.Errorf(link.ClientIDInUse, "client id %q is already connected from %s", conn.ClientID, rival.Remote)
	}
	if former != nil {
		s.replace(former, conn)
	}
	s.register(conn)
	s.adviseConnection(conn, false)
	return nil
}

func (s *Shard) register(conn *connection) {
	conn.instance.connections[conn.Conn] = conn
	if conn.ID != "" {
		s.connections[conn.ID] = conn
	}
	if conn.ClientID != "" {
		s.clientIDs[conn.ClientID] = conn
	}
}

// replace ends a connection whose client has come back on a new socket. Its temporary destinations go with the client.
func (s *Shard) replace(former, conn *connection) {
	conn.temporary, former.temporary = former.temporary, nil
	for _, d := range conn.temporary {
		d.owner = conn
	}
	s.failHeld(former, link.Errorf(link.Unavailable, "the client has connected again"))
	s.evict(former, link.Errorf(link.Unavailable, "the client has connected again, so this socket is closed"))
}

func (s *Shard) evict(conn *connection, reason *link.Error) {
	s.closeConnection(conn)
	delete(conn.instance.connections, conn.Conn)
	conn.instance.events.Evictions = append(conn.instance.events.Evictions, link.Eviction{Conn: conn.Conn, Err: reason})
}

func (s *Shard) disconnect(c call, abandon bool) {
	if abandon {
		s.failHeld(c.conn, link.Errorf(link.Unavailable, "the connection closed while flow control held this message"))
	}
	s.closeConnection(c.conn)
	c.conn.leaving = &c
	s.postpone(c)
	s.finishLeaving(c.conn, c)
}

func (s *Shard) finishLeaving(conn *connection, c call) {
	if len(conn.held) == 0 {
		conn.leaving = nil
		delete(conn.instance.connections, conn.Conn)
		s.sync(c)
	}
}

// closeConnection releases all that a connection holds. Its consumers' messages count as seen.
func (s *Shard) closeConnection(conn *connection) {
	if conn.closed {
		return
	}
	for _, c := range inOrder(conn.consumers) {
		s.stopConsumer(c)
		s.removeConsumer(c)
	}
	for _, p := range inOrder(conn.producers) {
		s.removeProducer(conn, p)
	}
	for _, d := range inOrder(conn.temporary) {
		s.removeDestination(d)
	}
	s.adviseConnection(conn, true)
	s.unregister(conn)
}

func (s *Shard) unregister(conn *connection) {
	conn.closed = true
	if s.connections[conn.ID] == conn {
		delete(s.connections, conn.ID)
	}
	if s.clientIDs[conn.ClientID] == conn {
		delete(s.clientIDs, conn.ClientID)
	}
}

func (s *Shard) flushed(conn *connection, bytes int) {
	if conn.unflushed -= bytes; conn.unflushed < link.Window {
		for _, c := range conn.throttled {
			c.throttled = false
			s.feed(c)
		}
		conn.throttled = nil
	}
}

// sent reports whether a message came from this connection.
func (conn *connection) sent(m *segment.Message) bool {
	rest, ok := strings.CutPrefix(m.ID.Producer, conn.ID)
	return ok && strings.HasPrefix(rest, ":")
}

var rightVerbs = map[auth.Right]string{auth.Read: "read from", auth.Write: "write to", auth.Admin: "create or remove"}

func (s *Shard) authorize(conn *connection, right auth.Right, d segment.Destination) *link.Error {
	if s.config.Rights.Allows(auth.Identity{User: conn.User, Groups: conn.Groups}, right, d) {
		return nil
	}
	return link.Errorf(link.Forbidden, "user %q is not authorized to %s %s", conn.User, rightVerbs[right], d)
}

func (s *Shard) announce(conn *connection, p *link.Announce) *link.Error {
	if former := conn.producers[p.ID]; former != nil {
		s.removeProducer(conn, former)
	}
	if p.Gone {
		return nil
	}
	if !p.Destination.IsZero() {
		parts, err := split(p.Destination)
		if err == nil { // a temporary destination that has gone is only refused at a send
			err = s.open(conn, auth.Write, slices.DeleteFunc(parts, func(d segment.Destination) bool { return d.Kind.IsTemporary() }))
		}
		if err != nil {
			return err
		}
	}
	s.addProducer(conn, p)
	s.adviseProducer(p, false)
	return nil
}

func (s *Shard) addProducer(conn *connection, p *link.Announce) {
	conn.producers[p.ID] = p
	s.countProducer(p, 1)
}

func (s *Shard) removeProducer(conn *connection, p *link.Announce) {
	delete(conn.producers, p.ID)
	s.countProducer(p, -1)
	s.adviseProducer(p, true)
}

func (s *Shard) countProducer(p *link.Announce, change int) {
	for _, part := range p.Destination.Parts() {
		if d := s.destinations[part]; d != nil {
			d.producers, d.lastUsed = max(0, d.producers+change), s.now
		}
	}
}
