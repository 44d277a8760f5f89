package session

import (
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// maxCause bounds the reason for a rejection, which becomes a property of the dead letter.
const maxCause = 4096

// likelyAcks is about as many acknowledgements as come in one read from a busy client.
const likelyAcks = 256

// Ack settles a range of a consumer's deliveries as one operation.
type Ack struct {
	First, Last Tag // a First of 0 starts at the oldest
	Outcome     link.Outcome
	Cause       string
	Amendment   segment.Properties // as in link.Settlement
	// Duplicate says that the client rejects the message because it has handled it before. If it came as a
	// repeat, that is the acknowledgement which was lost. If not, it is another with the same id, and is kept.
	Duplicate bool
	// Tx, if set, defers the settlement to its commit. With Extend, the
	// messages nonetheless leave the prefetch window at once.
	Tx     *Tx
	Extend bool
}

// Find returns the tag of an unsettled delivery: the hinted one if it has that
// message id, and otherwise the oldest that has. With a zero id only the hint counts.
func (c *Consumer) Find(hint Tag, id segment.MessageID) (Tag, bool) {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	byHint := id == segment.MessageID{}
	if d := c.unsettled.Get(uint64(hint)); d != nil && hint <= c.seen && (byHint || d.id == id) {
		return hint, true
	}
	if byHint {
		return 0, false
	}
	return c.unsettled.oldestWith(id, c.seen)
}

// Count returns how many deliveries in a range are neither settled nor in a transaction.
func (c *Consumer) Count(first, last Tag) (n int) {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	for _, d := range c.unsettled.Between(uint64(first), uint64(last)) {
		if d.tx == nil {
			n++
		}
	}
	return n
}

// Ack settles deliveries. Those in the range that are already settled, or in a transaction, are left alone.
func (c *Consumer) Ack(ack Ack, reply Reply) {
	s := c.session
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	ack.Cause = ack.Cause[:min(len(ack.Cause), maxCause)]
	if d := c.unsettled.Get(uint64(ack.Last)); ack.Duplicate && d != nil && d.repeat {
		if c.mayHoldTwin(*d) {
			s.evict(errTwoCopies) // on a new socket the client starts afresh
		}
		ack.First, ack.Outcome, ack.Cause = ack.Last, link.Consumed, ""
	}
	switch {
	case !s.admit(reply):
	case ack.Tx != nil:
		s.answer(reply, nil, ack.Tx.enlist(c, ack))
	default:
		c.settle(ack, reply)
	}
}

func (c *Consumer) settlement(ack Ack) link.Settlement {
	return link.Settlement{Consumer: c.id, Outcome: ack.Outcome, Cause: ack.Cause, Amendment: ack.Amendment}
}

func (c *Consumer) settle(ack Ack, reply Reply) {
	s := c.session
	plain := reply == nil && ack.Outcome == link.Consumed
	command, barrier := c.openAck, s.barrier
	joins := plain && command != nil && command.Seq > max(barrier, s.hub.transmitted)
	if !joins {
		command = &link.Ack{Settlement: c.settlement(ack), Awaited: reply != nil}
		if plain {
			command.Refs = make([]link.Ref, 0, min(c.unsettled.Len(), likelyAcks))
		}
	}
	before := c.unsettled.Len()
	for tag, d := range c.unsettled.Between(uint64(ack.First), uint64(ack.Last)) {
		if d.tx == nil {
			if !d.forfeited {
				command.Refs = append(command.Refs, d.ref)
			}
			c.unsettled.Remove(tag)
		}
	}
	c.extend(c.unsettled.Len() - before)
	if !joins {
		s.hub.submit(request{command: command, session: s, reply: reply})
		if plain {
			c.openAck, s.barrier = command, barrier
		}
	}
}
