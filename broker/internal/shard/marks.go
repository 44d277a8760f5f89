package shard

import (
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// marks logs, ahead of dispatch, what each holder may have delivered.
type marks struct {
	*turn
	agenda   *agenda
	holdings *holdings
	ledger   *ledger.Ledger
}

// horizon is how far a holder may have dispatched. It is logged ahead of the
// deliveries, so that after a crash every repeat is marked as redelivered. The
// price is that some first deliveries are marked too, and the lead keeps those few.
type horizon struct {
	maybeSeen uint64 // a former owner may have delivered the messages up to this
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
func (mk *marks) mayDispatch(h *holder, slot cursors.Slot) bool {
	z := &h.horizon
	if slot.Number <= z.halfway || h.isVolatile(slot) {
		return true
	}
	if z.promised == z.committed {
		z.lead = min(2*mk.lead(h), mostLead)
		z.halfway = h.cursor.Ahead(slot.Lane, slot.Number, z.lead/2)
		if through := h.cursor.Ahead(slot.Lane, slot.Number, z.lead); through > z.promised {
			halfway := z.halfway
			z.halfway = min(halfway, z.committed)
			mk.promise(h, through, halfway)
		}
	}
	return slot.Number <= z.committed
}

func (mk *marks) lead(h *holder) int {
	lead := leastLead
	for _, a := range h.consumers.Members() {
		lead += min(a.consumer.prefetch, mostLead)
	}
	return max(lead, h.horizon.lead)
}

func (mk *marks) promise(h *holder, through, halfway uint64) {
	z := &h.horizon
	z.promised = through
	mk.ledger.Record(state.Dispatched{Holder: h.Holder, Through: through})
	mk.ledger.WhenConfirmed(mk.ledger.Ticket(), func() {
		z.committed, z.halfway = through, halfway
		mk.agenda.wake(h)
	})
}

// promiseArrivals extends the horizons over the open batch's new messages in that
// same batch, so that consumers that keep up never wait for a second commit.
func (mk *marks) promiseArrivals() {
	for id, gains := range mk.ledger.Gains() {
		var through uint64
		for _, gain := range gains {
			if !gain.Paged {
				through = max(through, gain.Numbers[len(gain.Numbers)-1])
			}
		}
		if h := mk.holdings.byID[id]; h != nil && through > h.horizon.promised && len(h.consumers.Members()) > 0 && h.cursor.Len() <= mk.lead(h) {
			mk.promise(h, through, through)
		}
	}
}

// settle draws the horizon back to what was really dispatched, for a graceful stop.
func (mk *marks) settle(h *holder) {
	through := h.horizon.maybeSeen
	for _, a := range h.attachments() {
		for _, slot := range a.flights.All() {
			through = max(through, slot.Number)
		}
	}
	if through != h.horizon.promised {
		mk.ledger.Record(state.Dispatched{Holder: h.Holder, Through: through})
	}
}
