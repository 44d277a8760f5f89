package mqtt

import (
	"maps"
	"slices"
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
	from     *subscription
	tag      session.Tag
	awaits   packet.Type // nothing while it is only recalled
	detained *session.Tx // that keeps it from a group which the client has left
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

// release frees the identifier of a QoS 2 publish, and reports what it was.
func (e *exchanges) release(id uint16) (used, confirmed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	confirmed, used = e.received[id]
	delete(e.received, id)
	return used, confirmed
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
	if d.unwanted = d.from.ended.Load(); d.unwanted || d.QoS == 0 && !recalled { // under the lock, so that detain misses none
		return true, false
	}
	if e.stalled = len(e.flights)-len(e.recalled) >= e.quota || !recalled && len(e.flights) >= 2*maxInFlight-32; e.stalled || e.closed {
		return false, false
	}
	f := flight{from: d.from, tag: d.tag, awaits: packet.PUBREC}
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

// advance takes the client's word on a delivery. It returns the flight as it was, if any, and whether a waiting delivery now has room.
func (e *exchanges) advance(a packet.Ack) (f flight, known, room bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch f, known = e.flights[a.ID]; {
	case f.awaits != a.Type:
	case a.Type == packet.PUBREC && a.Reason < packet.Failed:
		e.flights[a.ID] = flight{awaits: packet.PUBCOMP}
	default:
		delete(e.flights, a.ID)
		room, e.stalled = e.stalled, false
	}
	return f, known, room
}

// detain keeps the QoS 2 messages that a client may have received from going back to the group that it leaves.
// What a transaction has acknowledged outlasts its consumer, so each gets one, which the PUBREC commits.
func (e *exchanges) detain(s *subscription, in *session.Session) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, f := range e.flights {
		if f.from != s || f.awaits != packet.PUBREC {
			continue
		}
		if tx, err := in.Begin(); err == nil { // past the limit it does go back, and is not lost
			s.consumer.Ack(session.Ack{First: f.tag, Last: f.tag, Tx: tx}, nil)
			f.detained = tx
			e.flights[id] = f
		}
	}
}

// close begins no more deliveries. Without a session to come back to, a group's QoS 2 messages in doubt become dead letters.
func (e *exchanges) close(kept bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed = true; kept {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(e.flights)) {
		if f := e.flights[id]; f.awaits == packet.PUBREC && f.from.shared {
			f.from.consumer.Ack(session.Ack{First: f.tag, Last: f.tag, Outcome: link.Rejected, Cause: link.MemberLost}, nil)
		}
	}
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
	f, known, room := c.exchanges.advance(a)
	if f.awaits == a.Type && f.detained != nil {
		c.session.Commit(f.detained, onlyProducer+1, nil) // not behind publishes that flow control holds
	} else if f.awaits == a.Type && f.from != nil {
		f.from.consumer.Ack(session.Ack{First: f.tag, Last: f.tag}, nil)
	}
	switch received := a.Type == packet.PUBREC && a.Reason < packet.Failed; {
	case received && !known:
		c.session.Emit(answer{Type: packet.PUBREL, ID: a.ID, Reason: packet.NoSuchID}) // or the client keeps the identifier for ever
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
