package state

import (
	"cmp"
	"slices"

	"github.com/weirmq/weirmq/segment"
)

// EventKind says what happened to a message.
type EventKind uint8

// The kinds of event. Their numbers are part of the storage format.
const (
	Accepted EventKind = iota + 1
	Unrouted
	Acknowledged
	Returned // to be delivered again
	Expired
	DeadLettered
	Moved
	Purged
	Replayed
)

// Event tells the history that the same thing happened to some messages. It changes no state.
type Event struct {
	Time int64 // microseconds since 1970
	Kind EventKind
	// Holder lost the messages, or took them back. It is 0 for those that come in.
	Holder HolderID
	// Destination is zero if only the messages' headers can tell.
	Destination   segment.Destination
	Actor, Reason string
	Takers        []HolderID // that keep the messages from now on
	Bodiless      bool       // the history must not keep the bodies
	// Items is empty if Holder is dropped in the same segment, with all that it still had.
	Items []Item
}

// Item is one message of an event. A message that comes in is in the same batch, under Number.
type Item struct {
	Number uint64
	ID     segment.MessageID // zero if its headers were not at hand
	Copies []uint64          // the other numbers under which the takers keep it
}

// Position is a place in the history: a log segment, and how many of the rows of its events come before.
type Position struct{ Epoch, Segment, Row uint64 }

// Compare orders positions as the log does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, other.Epoch), cmp.Compare(p.Segment, other.Segment), cmp.Compare(p.Row, other.Row))
}

// Chronicled says that the history's files have every row before a position.
type Chronicled struct{ Next Position }

// Unchronicled is the stretch of the log whose events may be in no file yet. The zero value is none.
// Only checkpoints have it as a record.
type Unchronicled struct{ From, Last Position }

func (Event) record()        {}
func (Chronicled) record()   {}
func (Unchronicled) record() {}

// IsZero reports whether every event is in a file.
func (u Unchronicled) IsZero() bool { return u == Unchronicled{} }

// Extend notes that a segment has events.
func (u *Unchronicled) Extend(at Position) {
	if u.IsZero() {
		u.From = at
	}
	u.Last = at
}

func (u *Unchronicled) advance(next Position) {
	switch {
	case u.Last.Compare(Position{Epoch: next.Epoch, Segment: next.Segment}) < 0:
		*u = Unchronicled{}
	case u.From.Compare(next) < 0:
		u.From = next
	}
}

func appendPosition(b []byte, p Position) []byte { return AppendUints(b, p.Epoch, p.Segment, p.Row) }

func (d *Decoder) position() Position { return Position{d.Uint(), d.Uint(), d.Uint()} }

// appendEvent names an item's producer only where it differs from that of the one before.
func appendEvent(b []byte, e Event) []byte {
	b = AppendUints(b, tagEvent, uint64(e.Time), uint64(e.Kind), uint64(e.Holder), bit(e.Bodiless), uint64(e.Destination.Kind))
	b = AppendBytes(AppendBytes(AppendBytes(b, e.Destination.Name), e.Actor), e.Reason)
	b = AppendUints(b, uint64(len(e.Takers)))
	for _, taker := range e.Takers {
		b = AppendUints(b, uint64(taker))
	}
	b = AppendUints(b, uint64(len(e.Items)))
	var last Item
	for _, s := range e.Items {
		another := s.ID.Producer != last.ID.Producer
		b = AppendUints(b, zigzag(s.Number-last.Number), zigzag(uint64(s.ID.Sequence-last.ID.Sequence)), bit(another))
		if another {
			b = AppendBytes(b, s.ID.Producer)
		}
		b, last = appendNumbers(b, s.Copies), s
	}
	return b
}

func zigzag(difference uint64) uint64 { return difference<<1 ^ uint64(int64(difference)>>63) }

func (d *Decoder) event() Event {
	e := Event{Time: int64(d.Uint()), Kind: EventKind(d.Uint()), Holder: d.holder(), Bodiless: d.Uint() != 0,
		Destination: segment.Destination{Kind: segment.Kind(d.Uint()), Name: d.text()}, Actor: d.text(), Reason: d.text()}
	for range d.Count() {
		e.Takers = append(e.Takers, d.holder())
	}
	var s Item
	for n := d.Count(); n > 0 && !d.failed; n-- {
		s.Number += unzigzag(d.Uint())
		if s.ID.Sequence += int64(unzigzag(d.Uint())); d.Uint() != 0 {
			s.ID.Producer = d.text()
		}
		s.Copies = d.numbers()
		e.Items = append(e.Items, s)
	}
	return e
}

// Gained returns the batch's messages without those that only the history keeps.
func (b *Batch) Gained() []segment.Entry {
	unkept := map[uint64]bool{}
	for _, record := range b.Records {
		if e, is := record.(Event); is && e.Kind <= Unrouted && len(e.Takers) == 0 {
			for _, item := range e.Items {
				unkept[item.Number] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(b.Messages), func(e segment.Entry) bool { return unkept[e.Number] })
}

// The labels of the holders that are neither queues nor subscriptions.
const (
	ScheduleLabel = "(schedule)"
	RetainedLabel = "(retained)"
)

// Label is what the history calls a holder, beside its destination. A queue needs none.
func (d *Declare) Label() string {
	switch {
	case d.Kind == Schedule:
		return ScheduleLabel
	case d.Kind == Durable:
		return d.ClientID + ":" + d.Name
	case d.Kind == Destination && d.Destination.Kind.IsQueue():
		return ""
	}
	return RetainedLabel
}
