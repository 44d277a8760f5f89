package standby

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
)

const (
	// MaxTailBytes bounds the batches that have been shipped and not stored.
	MaxTailBytes = 32 << 20
	// ageMargin is how far beyond the commit interval the tail may age.
	ageMargin = 2 * time.Second
	// patience is how long a batch waits for the standby before it is sent to the bucket without delay.
	patience = 100 * time.Millisecond
	// lazyDelay is how long a batch that nobody waits for waits for a ride to the standby.
	lazyDelay = 50 * time.Millisecond
)

// Fallback is why confirmation waits for the bucket. It is empty while the standby confirms.
type Fallback string

// The reasons that a Mirror knows of.
const (
	NoStandby   Fallback = "there is no standby"
	Naming      Fallback = "the standby is being named"
	CatchingUp  Fallback = "the standby lacks batches that the bucket does not have yet"
	TailTooOld  Fallback = "the bucket is too far behind"
	NoPermit    Fallback = "the owner is not sure that it still is the owner"
	StandbySlow Fallback = "the standby is slow to answer"
)

// Mirror is the owner's side: whom head is to name, what is shipped, and what the standby's word confirms.
//
// Invariant: while confirmed > stored, head names the instance that holds the batches between.
type Mirror struct {
	interval time.Duration
	maxBytes int

	wanted, named string
	naming        bool // head may say the old name or the new
	shipping      bool // to the instance that is both wanted and named

	permit                  time.Time
	appended, hole          uint64 // the latest batch, and the latest that the standby was not sent
	confirmed, stored, told uint64 // told is what the standby knows to be stored
	mirrored                uint64

	tail       []entry // shipped or about to be, and not stored
	bytes      int
	unmirrored int // where in the tail the standby's word ends
	unsent     []*state.Batch
	urgent     bool // one of those is waited for
}

type entry struct {
	ticket uint64
	bytes  int
	at     time.Time
}

// NewMirror takes how soon the bucket follows, a bound for the tail besides
// MaxTailBytes, and whether head still names the standby of an earlier epoch.
func NewMirror(interval time.Duration, maxBytes int, inherited bool) *Mirror {
	m := &Mirror{interval: interval, maxBytes: min(maxBytes, MaxTailBytes)}
	if inherited {
		m.named = "an earlier epoch's"
	}
	return m
}

// MaxBytes returns the bound on the tail.
func (m *Mirror) MaxBytes() int { return m.maxBytes }

// Want ends the present standby's service, and chooses the next one, or with "" nobody.
func (m *Mirror) Want(instance string) {
	m.wanted, m.shipping = instance, false
	m.hole, m.mirrored, m.told, m.unsent, m.urgent = m.appended, 0, 0, nil, false
}

// Named says that head has been seen to name an instance, as Orders asked.
func (m *Mirror) Named(instance string) { m.named, m.naming = instance, false }

// MayName reports whether head names an instance, or may come to.
func (m *Mirror) MayName(instance string) bool {
	return m.naming || m.named == instance || m.wanted == instance
}

// Permit says until when the owner may dispatch.
func (m *Mirror) Permit(until time.Time) { m.permit = until }

// Append takes each batch that goes to the journal.
func (m *Mirror) Append(batch *state.Batch, now time.Time) {
	m.appended = batch.Ticket
	var bytes int
	if m.shipping {
		bytes = batch.Size()
	}
	if !m.shipping || m.bytes+bytes > m.maxBytes {
		m.hole = batch.Ticket
		return
	}
	m.tail, m.bytes = append(m.tail, entry{batch.Ticket, bytes, now}), m.bytes+bytes
	m.unsent, m.urgent = append(m.unsent, batch), m.urgent || batch.Urgent
}

// Mirrored takes the present standby's acknowledgement.
func (m *Mirror) Mirrored(ticket uint64) {
	if m.shipping && ticket <= m.appended {
		m.mirrored = max(m.mirrored, ticket)
	}
}

// Stored says that the batches up to a ticket are in the bucket.
func (m *Mirror) Stored(ticket uint64) {
	m.stored, m.confirmed = ticket, max(m.confirmed, ticket)
	for len(m.tail) > 0 && m.tail[0].ticket <= ticket {
		m.tail, m.bytes, m.unmirrored = m.tail[1:], m.bytes-m.tail[0].bytes, max(0, m.unmirrored-1)
	}
}

// Confirm returns the ticket that the standby's word confirms, if that is a later one than before.
func (m *Mirror) Confirm(now time.Time) (ticket uint64, ok bool) {
	if m.mirrored <= m.confirmed || m.obstacle(now) != "" {
		return 0, false
	}
	m.confirmed = m.mirrored
	return m.mirrored, true
}

// obstacle returns what forbids confirming by the standby's word.
func (m *Mirror) obstacle(now time.Time) Fallback {
	switch {
	case m.wanted == "":
		return NoStandby
	case !m.shipping:
		return Naming
	case m.stored < m.hole:
		return CatchingUp
	case !now.Before(m.permit):
		return NoPermit
	case len(m.tail) > 0 && now.Sub(m.tail[0].at) >= m.interval+ageMargin:
		return TailTooOld
	}
	return ""
}

// Fallback returns why those who wait are waiting for the bucket, if they are.
func (m *Mirror) Fallback(now time.Time) Fallback {
	if why := m.obstacle(now); why != "" {
		return why
	}
	if since, waits := m.unmirroredSince(); waits && now.Sub(since) >= lazyDelay+patience {
		return StandbySlow
	}
	return ""
}

func (m *Mirror) unmirroredSince() (since time.Time, waits bool) {
	for ; m.unmirrored < len(m.tail); m.unmirrored++ {
		if e := m.tail[m.unmirrored]; e.ticket > m.mirrored {
			return e.at, true
		}
	}
	return since, false
}

// Tail returns the size and the age of what has been shipped and not stored.
func (m *Mirror) Tail(now time.Time) (bytes int, age time.Duration) {
	if len(m.tail) == 0 {
		return 0, 0
	}
	return m.bytes, now.Sub(m.tail[0].at)
}

// Orders is what the owner must do at the end of a turn.
type Orders struct {
	Ship *Shipment // to the standby
	// Name, if set, is whom head is to name, or nobody. Named must follow.
	Name *string
	// Wake is when orders are due even without input, or zero.
	Wake time.Time
}

// Orders ends a turn.
func (m *Mirror) Orders(now time.Time) (o Orders) {
	switch {
	case m.shipping:
		o.Ship = m.ship(now)
		if since, waits := m.unmirroredSince(); len(m.unsent) > 0 {
			o.Wake = m.unsentSince(now).Add(lazyDelay)
		} else if waits && m.Fallback(now) == "" {
			o.Wake = since.Add(lazyDelay + patience)
		}
	case m.naming || m.stored < m.confirmed: // only the present name vouches for what is not stored
	case m.named != m.wanted:
		m.naming, o.Name = true, new(m.wanted)
	default:
		m.shipping = m.wanted != ""
	}
	return o
}

// unsentSince returns when the first unsent batch was made. One that has been stored meanwhile is overdue.
func (m *Mirror) unsentSince(now time.Time) time.Time {
	if first := len(m.tail) - len(m.unsent); first >= 0 {
		return m.tail[first].at
	}
	return now.Add(-lazyDelay)
}

// ship returns at most one unbroken run. A turn makes one batch, so it leaves nothing that is urgent behind.
func (m *Mirror) ship(now time.Time) *Shipment {
	broken := len(m.unsent) > 0 && m.unsent[len(m.unsent)-1].Ticket < m.hole
	due := len(m.unsent) > 0 && (m.urgent || broken || now.Sub(m.unsentSince(now)) >= lazyDelay)
	if !due && m.told == m.stored {
		return nil
	}
	s := &Shipment{Stored: m.stored, Batches: m.unsent}
	if len(m.unsent) > 0 {
		s.First, s.Last = m.unsent[0].Ticket, m.unsent[len(m.unsent)-1].Ticket
	}
	m.told, m.unsent, m.urgent = m.stored, nil, false
	return s
}
