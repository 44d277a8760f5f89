package shard

import (
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// horizon is how far a holder may have dispatched. It is logged ahead of the
// deliveries, so that after a crash every repeat is marked as redelivered. The
// price is that some first deliveries are marked too, and the lead keeps those few.
type horizon struct {
	doubt     uint64 // a former owner may have delivered the messages up to this
	committed uint64 // those up to this may be dispatched
	promised  uint64 // logged, and maybe not committed
	halfway   uint64 // dispatching past this renews the promise, before it is needed
	lead      int    // how many messages a promise covers; it grows while consumers outrun it
}

const (
	leastLead = 8
	mostLead  = 1 << 16
)

// mayDispatch reports whether the horizon covers a message, and moves it on in time.
func (s *Shard) mayDispatch(h *holder, slot cursors.Slot) bool {
	z := &h.horizon
	if slot.Number <= z.halfway || h.isVolatile(slot) {
		return true
	}
	if z.promised == z.committed {
		z.lead = min(2*s.lead(h), mostLead)
		z.halfway = h.cursor.Ahead(slot.Lane, slot.Number, z.lead/2)
		if through := h.cursor.Ahead(slot.Lane, slot.Number, z.lead); through > z.promised {
			halfway := z.halfway
			z.halfway = min(halfway, z.committed)
			s.promise(h, through, halfway)
		}
	}
	return slot.Number <= z.committed
}

func (s *Shard) lead(h *holder) int {
	lead := leastLead
	for _, a := range h.consumers.Members() {
		lead += min(a.consumer.prefetch, mostLead)
	}
	return max(lead, h.horizon.lead)
}

func (s *Shard) promise(h *holder, through, halfway uint64) {
	z := &h.horizon
	z.promised = through
	s.log.record(state.Dispatched{Holder: h.Holder, Through: through})
	s.log.whenCommitted(s.log.ticket, func() {
		z.committed, z.halfway = through, halfway
		s.wake(h)
	})
}

// promiseArrivals extends the horizon over a batch's new messages in that same
// batch, so that consumers that keep up never wait for a second commit.
func (s *Shard) promiseArrivals(h *holder) {
	var through uint64
	for _, gain := range h.gains {
		if !gain.Paged {
			through = max(through, gain.Numbers[len(gain.Numbers)-1])
		}
	}
	if through > h.horizon.promised && len(h.consumers.Members()) > 0 && h.cursor.Len() <= s.lead(h) {
		s.promise(h, through, through)
	}
}

// settleHorizon draws the horizon back to what was really dispatched, for a graceful stop.
func (s *Shard) settleHorizon(h *holder) {
	through := h.horizon.doubt
	for _, a := range h.attachments() {
		for _, slot := range a.flights.All() {
			through = max(through, slot.Number)
		}
	}
	if through != h.horizon.promised {
		s.log.record(state.Dispatched{Holder: h.Holder, Through: through})
	}
}
