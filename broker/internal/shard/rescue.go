package shard

import (
	"errors"
	"fmt"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// Rescue puts the messages of a tail that was passed over into the queue lost+found,
// each once however often it is offered, and calls done when that is confirmed.
func (s *Shard) Rescue(epoch uint64, entries []segment.Entry, done func()) error {
	if s.handingOver {
		return errors.New("the shard is being handed over")
	}
	d, err := s.destinations.ensureWithin(MaxDestinations+spareDestinations, segment.Destination{Kind: segment.Queue, Name: state.LostAndFound})
	if err != nil {
		return err
	}
	id := segment.MessageID{Producer: fmt.Sprintf("%s %d", state.LostAndFound, epoch)}
	for _, e := range entries {
		if id.Sequence = int64(e.Number); s.ledger.HasAccepted(id) {
			continue
		}
		s.ledger.NoteAccepted(id)
		found := *e.Message
		if found.Original.IsZero() {
			found.Original = found.Destination
		}
		found.Destination, found.Expiration, found.Persistent = d.name, 0, true
		s.holdings.keep(&found, 0, d.holder)
		s.holdings.admit(&found, "", "a standby that was passed over had it", 1)
		d.counters.Enqueued++
	}
	s.ledger.WhenConfirmed(s.ledger.Latest(), done)
	return nil
}
