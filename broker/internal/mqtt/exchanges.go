package mqtt

import (
	"sync"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// The identifier of a QoS 1 delivery follows from the message's number, so that a repeat has the same one and nothing
// is logged. That of a QoS 2 delivery must never stand for another message, so it is noted, and has a range of its own.
const (
	qos1IDs     = 32749 // a prime, so that any step reaches all
	firstQoS2ID = 1 << 15
	maxInFlight = 1 << 14
)

// exchanges is the packet identifiers that are in use. Both goroutines use it.
type exchanges struct {
	quota int // how many deliveries the client takes at once

	mu       sync.Mutex
	received map[uint16]bool // the client's QoS 2 publishes that it has not released, and whether each is confirmed
	flights  map[uint16]flight
	recalled map[state.Ref]uint16 // QoS 2 deliveries of earlier connections that will come again
	lastID   uint16
	stalled  bool // deliveries wait for the quota
	closed   bool
}

// flight is a delivery at QoS 1 or 2.
type flight struct {
	consumer *session.Consumer
	tag      session.Tag
	awaits   packet.Type // nothing while it is only recalled
}

// receive reports whether the identifier of a QoS 2 publish was free.
func (e *exchanges) receive(id uint16) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, used := e.received[id]
	if !used {
		put(&e.received, id, false)
	}
	return !used
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (e *exchanges) settleReceived(id uint16, confirmed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, used := e.received[id]; used && confirmed {
		e.received[id] = true
	} else {
		delete(e.received, id)
	}
}

func (e *exchanges) isConfirmed(id uint16) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.received[id]
}

// release frees the identifier of a QoS 2 publish, and reports whether it was in use.
func (e *exchanges) release(id uint16) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, used := e.received[id]
	delete(e.received, id)
	return used
}

// recall takes up a session's open exchanges, and returns those that are owed a PUBREL, since their message has gone.
func (e *exchanges) recall(notes []link.Recalled) (released []uint16) {
	for _, note := range notes {
		switch {
		case note.Filter != "":
		case !note.Outbound:
			put(&e.received, note.Packet, true)
		case note.Ref == state.Ref{}:
			put(&e.flights, note.Packet, flight{awaits: packet.PUBCOMP})
			released = append(released, note.Packet)
		default:
			put(&e.flights, note.Packet, flight{})
			put(&e.recalled, note.Ref, note.Packet)
		}
	}
	return released
}

// begin gives a delivery its identifier, and reports false if it has to wait. One that an earlier connection began stays at QoS 2.
func (e *exchanges) begin(d *delivery) (begun, recalled bool) {
	if d.QoS == 0 && len(e.recalled) == 0 { // only the writing goroutine uses that map
		return true, false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	id, recalled := e.recalled[d.ref]
	if d.QoS == 0 && !recalled {
		return true, false
	}
	if e.stalled = len(e.flights)-len(e.recalled) >= e.quota || !recalled && len(e.flights) >= 2*maxInFlight-32; e.stalled || e.closed {
		return false, false
	}
	f := flight{d.from.consumer, d.tag, packet.PUBREC}
	switch {
	case recalled:
		delete(e.recalled, d.ref)
		d.QoS, d.Dup = 2, true
	case d.QoS == 2:
		for used := true; used; _, used = e.flights[id] {
			e.lastID++
			id = e.lastID | firstQoS2ID
		}
	default:
		f.awaits = packet.PUBACK
		for n, used := d.ref.Number+uint64(d.ref.Holder)*40503, true; used; _, used = e.flights[id] {
			id, n = uint16(n%qos1IDs+1), n+7919
		}
	}
	d.ID = id
	put(&e.flights, id, f)
	return true, recalled
}

// advance takes the client's word on a delivery. It returns the flight as it was, and whether a waiting delivery now has room.
func (e *exchanges) advance(a packet.Ack) (f flight, room bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch f = e.flights[a.ID]; {
	case f.awaits != a.Type:
	case a.Type == packet.PUBREC && a.Reason < packet.Failed:
		e.flights[a.ID] = flight{awaits: packet.PUBCOMP}
	default:
		delete(e.flights, a.ID)
		room, e.stalled = e.stalled, false
	}
	return f, room
}

func (e *exchanges) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
}

func (c *connection) acknowledge(h packet.Header, body []byte) error {
	a, err := packet.DecodeAck(h, body, c.version)
	if err != nil {
		return err
	}
	if a.Type == packet.PUBREL {
		c.release(a.ID)
		return nil
	}
	f, room := c.exchanges.advance(a)
	if f.awaits == a.Type && f.consumer != nil {
		f.consumer.Ack(session.Ack{First: f.tag, Last: f.tag}, nil)
	}
	switch received := a.Type == packet.PUBREC && a.Reason < packet.Failed; {
	case received && (f.awaits == packet.PUBREC || f.awaits == packet.PUBCOMP) && c.kept:
		c.session.Sync(answer{Type: packet.PUBREL, ID: a.ID}) // once the message cannot come again
	case received && (f.awaits == packet.PUBREC || f.awaits == packet.PUBCOMP):
		c.session.Emit(answer{Type: packet.PUBREL, ID: a.ID})
	case f.awaits == a.Type && a.Type != packet.PUBACK && c.kept:
		c.session.Note(link.Note{Subject: state.Subject{Packet: a.ID, Outbound: true}, Erase: true}, nil, nil)
	}
	if room {
		c.session.Emit(proceed{})
	}
	return nil
}
