package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Session creates or rewrites what is kept of an MQTT client, and keeps its notes.
type Session struct {
	ClientID string
	User     string
	Groups   []string
	// Connection is the id of the connection that has the session, and empty since LeftAt.
	Connection string
	LeftAt     int64  // milliseconds since 1970
	Expiry     uint32 // seconds after LeftAt
	Resumed    bool   // its connection found it there
	Will       []byte // an encoded message that never changes, or nothing
	WillDelay  uint32 // seconds after LeftAt
}

// EndSession removes a session with its notes.
type EndSession struct{ ClientID string }

// Subject is what a note is about: a subscription, or a QoS 2 exchange in one direction.
type Subject struct {
	Filter   string
	Packet   uint16
	Outbound bool
}

// Compare orders subjects.
func (s Subject) Compare(other Subject) int {
	return cmp.Or(strings.Compare(s.Filter, other.Filter), cmp.Compare(s.Packet, other.Packet), cmp.Compare(bit(s.Outbound), bit(other.Outbound)))
}

// Note adds to a session, or replaces or erases the note with the same subject.
type Note struct {
	ClientID string
	Subject
	Options uint64 // the protocol's own
	Ref     Ref    // the holder of a subscription, or the message of an outbound exchange
	Erase   bool
}

// Retain says which message of the Retained holder is a topic's, or with 0 that none is.
type Retain struct {
	Topic  string
	Number uint64
}

func (Session) record()    {}
func (EndSession) record() {}
func (Note) record()       {}
func (Retain) record()     {}

// Client is a session with its notes.
type Client struct {
	Session
	Notes map[Subject]*Note // which never change
}

// Apply makes a note take effect.
func (c *Client) Apply(note Note) {
	if note.Erase {
		delete(c.Notes, note.Subject)
		return
	}
	if c.Notes == nil {
		c.Notes = map[Subject]*Note{}
	}
	note.ClientID = c.ClientID
	c.Notes[note.Subject] = &note
}

// SortedNotes returns the notes by subject.
func (c *Client) SortedNotes() []Note {
	notes := make([]Note, 0, len(c.Notes))
	for _, note := range c.Notes {
		notes = append(notes, *note)
	}
	slices.SortFunc(notes, func(a, b Note) int { return a.Compare(b.Subject) })
	return notes
}

func (s *State) applySession(r Session) {
	if s.Clients[r.ClientID] == nil {
		s.Clients[r.ClientID] = new(Client)
	}
	s.Clients[r.ClientID].Session = r
}

// retainedLeaf is a part of State.Retained. Only checkpoints have it.
type retainedLeaf string

func (retainedLeaf) record() {}

// appendClients appends the records that rebuild the sessions and the retained topics.
func (s *State) appendClients(records []Record) []Record {
	for _, id := range slices.Sorted(maps.Keys(s.Clients)) {
		records = append(records, s.Clients[id].Session)
		for _, note := range s.Clients[id].SortedNotes() {
			records = append(records, note)
		}
	}
	for _, leaf := range s.Retained.leaves {
		records = append(records, retainedLeaf(leaf))
	}
	return records
}

func appendSession(b []byte, r Session) []byte {
	b = AppendBytes(AppendBytes(AppendBytes(AppendBytes(b, r.ClientID), r.User), r.Connection), r.Will)
	b = AppendUints(b, uint64(r.LeftAt), uint64(r.Expiry), bit(r.Resumed), uint64(r.WillDelay), uint64(len(r.Groups)))
	for _, group := range r.Groups {
		b = AppendBytes(b, group)
	}
	return b
}

func (d *Decoder) session() Session {
	r := Session{ClientID: d.text(), User: d.text(), Connection: d.text(), Will: append([]byte(nil), d.Bytes()...),
		LeftAt: int64(d.Uint()), Expiry: uint32(d.Uint()), Resumed: d.Uint() != 0, WillDelay: uint32(d.Uint())}
	for range d.Count() {
		r.Groups = append(r.Groups, d.text())
	}
	return r
}

func appendNote(b []byte, r Note) []byte {
	b = AppendBytes(AppendBytes(b, r.ClientID), r.Filter)
	return AppendUints(b, uint64(r.Packet), bit(r.Outbound), r.Options, uint64(r.Ref.Holder), r.Ref.Number, bit(r.Erase))
}

func (d *Decoder) note() Note {
	return Note{ClientID: d.text(), Subject: Subject{d.text(), uint16(d.Uint()), d.Uint() != 0},
		Options: d.Uint(), Ref: Ref{d.holder(), d.Uint()}, Erase: d.Uint() != 0}
}
