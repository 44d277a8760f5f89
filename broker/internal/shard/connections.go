package shard

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// connections starts, resumes and ends clients' connections.
type connections struct {
	*turn
	advisor       *advisor
	agenda        *agenda
	calls         *calls
	consumers     *consumers
	destinations  *destinations
	devices       *devices
	directory     *directory
	flow          *flowControl
	ledger        *ledger.Ledger
	roster        *roster
	subscriptions *subscriptions
}

// logIn admits a connection, and tells an MQTT client what was kept of its session.
func (cn *connections) logIn(c call) {
	var err *link.Error
	if c.conn.Device != nil {
		err = cn.makeWay(c)
	}
	if err == nil {
		err = cn.connect(c.conn)
	}
	if err != nil || c.conn.Device == nil {
		cn.calls.finish(c, err)
		return
	}
	if c.Repeated {
		cn.ledger.WaitForAll(c.conn.caller) // the original may not have committed yet
	}
	cn.calls.reply(c, cn.devices.arrive(c.conn))
}

// makeWay closes the connection that has a device's client id, if the device may take that.
func (cn *connections) makeWay(c call) *link.Error {
	rival := cn.roster.clientIDs[c.conn.ClientID]
	steals, err := cn.devices.check(c, rival)
	if err == nil && steals && rival != nil {
		reason := link.Errorf(link.ClientIDInUse, "client id %q has connected again from %s", rival.ClientID, c.conn.Remote)
		cn.flow.failHeld(rival, reason)
		cn.evict(rival, reason)
	}
	return err
}

func (cn *connections) connect(conn *connection) *link.Error {
	former, rival := cn.roster.connections[conn.ID], cn.roster.clientIDs[conn.ClientID]
	if former != nil && former.User != conn.User {
		return link.Errorf(link.Forbidden, "connection id %q belongs to another user", conn.ID)
	}
	if rival != nil && rival != former {
		return link.Errorf(link.ClientIDInUse, "client id %q is already connected from %s", conn.ClientID, rival.Remote)
	}
	if former != nil {
		cn.replace(former, conn)
	}
	conn.since = cn.now
	cn.register(conn)
	cn.advisor.connection(conn, false)
	return nil
}

func (cn *connections) register(conn *connection) {
	conn.instance.connections[conn.Conn] = conn
	if conn.ID != "" {
		cn.roster.connections[conn.ID] = conn
	}
	if conn.ClientID != "" {
		cn.roster.clientIDs[conn.ClientID] = conn
	}
}

// replace ends a connection whose client has come back on a new socket. Its temporary destinations go with the client.
func (cn *connections) replace(former, conn *connection) {
	conn.temporary, former.temporary = former.temporary, nil
	for _, d := range conn.temporary {
		d.owner = conn
	}
	cn.flow.failHeld(former, link.Errorf(link.Unavailable, "the client has connected again"))
	cn.evict(former, link.Errorf(link.Unavailable, "the client has connected again, so this socket is closed"))
}

func (cn *connections) evict(conn *connection, reason *link.Error) {
	cn.close(conn)
	delete(conn.instance.connections, conn.Conn)
	conn.tellEvicted(reason)
}

// evictAsAsked closes the connections that the agenda names.
func (cn *connections) evictAsAsked() {
	asked := cn.agenda.evictions
	cn.agenda.evictions = nil
	for _, e := range asked {
		if !e.conn.closed {
			cn.evict(e.conn, e.reason)
		}
	}
}

func (cn *connections) disconnect(c call, abandon bool) {
	if abandon {
		cn.flow.failHeld(c.conn, link.Errorf(link.Unavailable, "the connection closed while flow control held this message"))
	}
	cn.close(c.conn)
	c.conn.leaving = &c
	c.Postpone()
	cn.calls.finishLeaving(c.conn, c)
}

// close releases all that a connection has. Its consumers' messages may have been seen.
func (cn *connections) close(conn *connection) {
	if conn.closed {
		return
	}
	for _, c := range inOrder(conn.consumers) {
		cn.consumers.stop(c)
		cn.consumers.remove(c, maybeSeen)
	}
	for _, p := range inOrder(conn.producers) {
		cn.removeProducer(conn, p)
	}
	for _, d := range inOrder(conn.temporary) {
		cn.destinations.remove(d)
	}
	cn.advisor.connection(conn, true)
	cn.unregister(conn)
	cn.devices.depart(conn)
}

func (cn *connections) unregister(conn *connection) {
	conn.closed = true
	if cn.roster.connections[conn.ID] == conn {
		delete(cn.roster.connections, conn.ID)
	}
	if cn.roster.clientIDs[conn.ClientID] == conn {
		delete(cn.roster.clientIDs, conn.ClientID)
	}
}

func (cn *connections) announce(conn *connection, p *link.Announce) *link.Error {
	if former := conn.producers[p.ID]; former != nil {
		cn.removeProducer(conn, former)
	}
	if p.Gone {
		return nil
	}
	if !p.Destination.IsZero() {
		parts, err := split(p.Destination)
		if err == nil {
			err = cn.destinations.open(conn, auth.Write, slices.DeleteFunc(parts, func(d segment.Destination) bool { return d.Kind.IsTemporary() && !p.Strict }))
		}
		if err != nil {
			return err
		}
	}
	cn.addProducer(conn, p)
	cn.advisor.producer(p, false)
	return nil
}

func (cn *connections) addProducer(conn *connection, p *link.Announce) {
	conn.producers[p.ID] = p
	cn.directory.countProducer(p, 1)
}

func (cn *connections) removeProducer(conn *connection, p *link.Announce) {
	delete(conn.producers, p.ID)
	cn.directory.countProducer(p, -1)
	cn.advisor.producer(p, true)
}
