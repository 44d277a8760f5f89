package shard

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// deviceNotes keeps MQTT sessions with their notes: which subscriptions they have, and which QoS 2 exchanges are open.
type deviceNotes struct {
	*turn
	agenda        *agenda
	deadLetters   *deadLetters
	destinations  *destinations
	directory     *directory
	holdings      *holdings
	ledger        *ledger.Ledger
	subscriptions *subscriptions

	sessions map[string]*deviceSession
	bytes    int
}

// MaxSessionBytes bounds a store's MQTT sessions with their wills and notes, which every checkpoint carries.
const MaxSessionBytes = 128 << 20

func sessionBytes(r state.Session) int { return 256 + len(r.ClientID) + len(r.Will) }
func noteBytes(n state.Note) int       { return 160 + len(n.ClientID) + len(n.Filter) }

func (dn *deviceNotes) checkRoom() *link.Error {
	if dn.bytes >= MaxSessionBytes {
		return link.Errorf(link.OverLimit, "over the limit of %d bytes in MQTT sessions", MaxSessionBytes)
	}
	return nil
}

// sessionOf returns the session that a connection has, or nil.
func (dn *deviceNotes) sessionOf(conn *connection) *deviceSession {
	if s := dn.sessions[conn.ClientID]; s != nil && s.Connection == conn.ID {
		return s
	}
	return nil
}

func (dn *deviceNotes) restore(client *state.Client) *deviceSession {
	s := &deviceSession{Client: state.Client{Session: client.Session}}
	dn.sessions[s.ClientID] = s
	dn.bytes += sessionBytes(s.Session)
	for _, note := range client.SortedNotes() {
		dn.apply(s, note)
		if h := dn.holdings.byID[note.Ref.Holder]; h != nil && h.Kind == state.Durable && !h.wide && h.depth() > 0 {
			_, _ = dn.destinations.ensurePassing(h.Destination) // at the limit, it waits for its next use
		}
	}
	return s
}

func (dn *deviceNotes) write(record state.Session) *deviceSession {
	s := dn.sessions[record.ClientID]
	if s == nil {
		s = new(deviceSession)
		dn.sessions[record.ClientID] = s
	} else {
		dn.bytes -= sessionBytes(s.Session)
	}
	s.Session = record
	dn.bytes += sessionBytes(record)
	dn.ledger.Record(record)
	return s
}

func (dn *deviceNotes) end(s *deviceSession) {
	for _, note := range s.SortedNotes() { // those of exchanges come first
		if h := dn.holdings.byID[note.Ref.Holder]; h != nil && note.Outbound && h.reserved[note.Ref.Number] == s.ClientID {
			if slot, waits := h.cursor.Take(note.Ref.Number); waits {
				dn.deadLetters.reject(h, slot, nil, link.MemberLost, "")
			}
		}
		note.Erase = true
		dn.apply(s, note)
	}
	dn.dropDurables(s.ClientID, (*holder).isOfDevice)
	dn.bytes -= sessionBytes(s.Session)
	delete(dn.sessions, s.ClientID)
	dn.ledger.Record(state.EndSession{ClientID: s.ClientID})
}

func (dn *deviceNotes) dropDurables(clientID string, chosen func(*holder) bool) {
	for _, h := range slices.Clone(dn.directory.durablesOf[clientID]) {
		if chosen(h) {
			dn.release(h)
		}
	}
}

func (dn *deviceNotes) log(s *deviceSession, note state.Note) {
	note.ClientID = s.ClientID
	if former, had := s.Notes[note.Subject]; had && *former != note || !had && !note.Erase {
		dn.apply(s, note)
		dn.ledger.Record(note)
	}
}

func (dn *deviceNotes) apply(s *deviceSession, note state.Note) {
	var former state.Note
	if had := s.Notes[note.Subject]; had != nil {
		former = *had
		dn.bytes -= noteBytes(former)
	}
	if s.Apply(note); !note.Erase {
		dn.bytes += noteBytes(note)
	}
	if note.Filter == "" {
		dn.reserve(former.Ref, "")
		if !note.Erase {
			dn.reserve(note.Ref, s.ClientID)
		}
		return
	}
	if h := dn.holdings.byID[note.Ref.Holder]; h != nil && !note.Erase {
		h.sessions++
	}
	if h := dn.holdings.byID[former.Ref.Holder]; h != nil {
		if h.sessions--; note.Erase && len(h.reserved) > 0 {
			for _, open := range s.Notes {
				if open.Ref.Holder == h.Holder {
					dn.reserve(open.Ref, "")
				}
			}
		}
		dn.release(h)
	}
}

// reserve keeps a group's message for the member that may have it at QoS 2 already, or with "" for nobody any more.
func (dn *deviceNotes) reserve(ref state.Ref, clientID string) {
	h := dn.holdings.byID[ref.Holder]
	switch {
	case h == nil || !h.isDeviceGroup():
	case clientID != "" && h.reserved == nil:
		h.reserved = map[uint64]string{ref.Number: clientID}
	case clientID != "":
		h.reserved[ref.Number] = clientID
	default:
		delete(h.reserved, ref.Number)
		if slot, waits := h.cursor.Get(ref.Number); waits {
			h.rewind(slot.Lane, ref.Number)
			dn.agenda.wake(h)
		}
	}
}

// release deletes what keeps a subscription's messages, unless somebody still uses it.
func (dn *deviceNotes) release(h *holder) {
	unused := func(h *holder) bool { return !h.dropped && h.sessions == 0 && len(h.consumers.Members()) == 0 }
	switch {
	case !unused(h):
	case h.Kind == state.Durable:
		dn.subscriptions.drop(h)
	case h.destination != nil: // a virtual topic's queue, or the pattern that makes them
		for _, d := range append(dn.directory.index.Find(h.Destination), h.destination) {
			if unused(d.holder) {
				dn.destinations.remove(d)
			}
		}
	}
}

// filters returns the notes of the subscriptions that have not been deleted.
func (dn *deviceNotes) filters(s *deviceSession) []state.Note {
	return slices.DeleteFunc(s.SortedNotes(), func(n state.Note) bool { return n.Filter == "" || dn.holdings.byID[n.Ref.Holder] == nil })
}

func (dn *deviceNotes) recall(s *deviceSession) (all []link.Recalled) {
	for _, note := range s.SortedNotes() {
		recalled, h := link.Recalled{Subject: note.Subject, Options: note.Options}, dn.holdings.byID[note.Ref.Holder]
		switch {
		case note.Filter != "" && h == nil:
			dn.log(s, state.Note{Subject: note.Subject, Erase: true})
			continue
		case note.Filter != "":
			recalled.Destination = h.Destination
		case h != nil:
			if _, has := h.find(note.Ref.Number); has {
				recalled.Ref = note.Ref
			}
		}
		all = append(all, recalled)
	}
	for _, h := range dn.directory.durablesOf[s.ClientID] {
		qos, filter, ok := link.SplitQoSName(h.Name)
		subject := state.Subject{Filter: filter}
		if _, noted := s.Notes[subject]; ok && !noted {
			all = append(all, link.Recalled{Subject: subject, Options: uint64(qos), Destination: h.Destination, Unnoted: true})
		}
	}
	return all
}

func (dn *deviceNotes) note(conn *connection, command *link.Note) *link.Error {
	s := dn.sessionOf(conn)
	if s == nil {
		return errSessionLost
	}
	note := state.Note{Subject: command.Subject, Options: command.Options, Erase: command.Erase,
		Ref: state.Ref{Holder: command.Ref.Holder, Number: command.Ref.Number}}
	if note.Filter != "" && !note.Erase {
		h := dn.directory.keeperOf(conn.consumers[command.Consumer])
		if h == nil {
			return link.Errorf(link.BadDestination, "nothing keeps the messages of %q", note.Filter)
		}
		note.Ref = state.Ref{Holder: h.Holder}
	}
	if _, had := s.Notes[note.Subject]; !had && !note.Erase {
		if err := dn.checkRoom(); err != nil {
			return err
		}
	}
	dn.log(s, note)
	return nil
}

// hasReceived reports whether a QoS 2 message repeats one that the client has not released.
func (dn *deviceNotes) hasReceived(conn *connection, packet uint16) (bool, *link.Error) {
	s := dn.sessionOf(conn)
	if s == nil {
		return false, errSessionLost
	}
	if _, has := s.Notes[state.Subject{Packet: packet}]; has {
		return true, nil
	}
	return false, dn.checkRoom()
}

func (dn *deviceNotes) noteReceived(conn *connection, packet uint16) {
	dn.log(dn.sessionOf(conn), state.Note{Subject: state.Subject{Packet: packet}})
}
