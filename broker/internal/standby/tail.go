package standby

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/state"
)

// Tail is the batches of one epoch that the standby holds and the bucket may not have.
//
// Invariant: it has every batch after stored up to mirrored. It may have later ones, beyond a hole.
type Tail struct {
	Epoch uint64

	shipments        []*Shipment // in order
	unbroken         int         // how many of them lie before any hole
	stored, mirrored uint64
}

// Take returns the ticket that the standby may now acknowledge, or 0 if that is no news to the owner.
func (t *Tail) Take(s *Shipment) (mirrored uint64) {
	if s.Last > 0 {
		t.shipments = append(t.shipments, s)
	}
	if s.Stored > t.stored {
		t.stored, t.mirrored = s.Stored, max(t.mirrored, s.Stored)
		before := len(t.shipments)
		t.shipments = slices.DeleteFunc(t.shipments, func(s *Shipment) bool { return s.Last <= t.stored })
		t.unbroken = max(0, t.unbroken-before+len(t.shipments))
	}
	for ; t.unbroken < len(t.shipments) && t.shipments[t.unbroken].First <= t.mirrored+1; t.unbroken++ {
		mirrored = t.shipments[t.unbroken].Last
		t.mirrored = mirrored
	}
	return mirrored
}

// After returns the unbroken run of batches that follows a log whose last batch is given.
func (t *Tail) After(logged uint64) (run []*state.Batch, err error) {
	// A batch that is stored need not be in the log, if there was nothing in it.
	next := max(logged, t.stored) + 1
	for _, s := range t.shipments {
		if s.First > next {
			break
		}
		if s.Last < next {
			continue
		}
		batches, err := s.Unpack()
		if err != nil {
			return nil, err
		}
		run, next = append(run, batches[next-s.First:]...), s.Last+1
	}
	return run, nil
}
