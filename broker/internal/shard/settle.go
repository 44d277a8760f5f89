package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// acknowledge settles messages. If nobody waits for that, its outcome rides
// along with the next commit, and its answer does not hold up later ones.
func (s *Shard) acknowledge(c call, ack *link.Ack) {
	s.settle(c.conn.instance.consumers[ack.Consumer], ack.Settlement)
	if ack.Awaited || ack.Outcome != link.Consumed && len(s.moves) > 0 {
		s.sync(c)
		return
	}
	// A repeat finds nothing to settle, and must still not be confirmed before the original is durable.
	if s.log.writes > c.writes {
		c.conn.written = s.log.ticket
	}
	c.conn.instance.mark(c.seq, true)
	s.answerAfter(c.conn.written, c, link.Result{})
}

// checkSettlements refuses a transaction that has lost one of its messages, and reports whether any is stored.
func (s *Shard) checkSettlements(conn *connection, settlements []link.Settlement) (stored bool, err *link.Error) {
	for _, settlement := range settlements {
		c := conn.instance.consumers[settlement.Consumer]
		for _, ref := range settlement.Refs {
			var slot *cursors.Slot
			if c != nil && c.attachments[ref.Holder] != nil {
				slot = c.attachments[ref.Holder].flights.Get(ref.Number)
			}
			if slot == nil && !ref.Volatile && s.holders[ref.Holder] != nil {
				return false, link.Errorf(link.RolledBack, "the transaction was rolled back: a message that it consumed has gone to another consumer")
			}
			stored = stored || slot != nil && slot.Stored
		}
	}
	return stored, nil
}

// land takes a message out of flight.
func (c *consumer) land(ref link.Ref) (*holder, cursors.Slot, bool) {
	var a *attachment
	if c != nil {
		a = c.attachments[ref.Holder]
	}
	if a == nil {
		return nil, cursors.Slot{}, false
	}
	slot, ok := a.flights.Remove(ref.Number)
	if ok {
		a.holder.inFlight--
	}
	return a.holder, slot, ok
}

func (s *Shard) settle(c *consumer, settlement link.Settlement) {
	for _, ref := range settlement.Refs {
		h, slot, ok := c.land(ref)
		switch {
		case !ok:
		case settlement.Outcome == link.Rejected:
			s.reject(h, slot, settlement.Cause)
		case settlement.Outcome == link.Expired:
			s.expire(h, slot)
		default:
			s.consume(h, slot, c.ID, c.conn)
		}
	}
}

func (s *Shard) consume(h *holder, slot cursors.Slot, consumerID string, conn *connection) {
	m := h.headers(slot)
	s.countersFor(h, m).Dequeued++
	if m != nil && m.Trace.Sampled() {
		s.trace(telemetry.Settle, m, h.source(m), time.Time{}, consumerAttributes(consumerID, conn, h)...)
	}
	if m != nil && h.policy.Advise.Consumed {
		s.adviseMessage("MessageConsumed", h, m)
	}
	s.forget(h, slot)
}

// giveBack returns to their holder those of an attachment's flights that verdict says, and marks the ones seen.
func (s *Shard) giveBack(a *attachment, verdict func(number uint64) (back, seen bool)) {
	h := a.holder
	var slots, seenSlots []cursors.Slot
	for _, slot := range a.flights.All() {
		if back, seen := verdict(slot.Number); back {
			if slots = append(slots, *slot); seen {
				seenSlots = append(seenSlots, *slot)
			}
		}
	}
	for _, slot := range slots {
		a.flights.Remove(slot.Number)
	}
	h.inFlight -= len(slots)
	s.markSeen(h, seenSlots, "its consumer "+a.consumer.ID+" left without acknowledging it")
	s.putBack(h, slots)
}

// markSeen counts one more delivery of each message.
func (s *Shard) markSeen(h *holder, slots []cursors.Slot, reason string) {
	stored := map[uint32][]uint64{}
	for _, slot := range slots {
		count := h.deliveries(slot.Number) + 1
		if h.setDeliveries(slot.Number, count); slot.Stored {
			stored[count] = append(stored[count], slot.Number)
		}
		m := h.headers(slot)
		s.countersFor(h, m).Redelivered++
		if m != nil && m.Trace.Sampled() {
			s.trace(telemetry.Redeliver, m, h.source(m), time.Time{}, telemetry.ReasonKey.String(reason), telemetry.DeliveriesKey.Int(int(count)))
		}
	}
	for _, numbers := range inOrder(stored) {
		s.log.record(state.Redelivered{Holder: h.Holder, Count: h.counts[numbers[0]], Numbers: numbers})
	}
}

// putBack makes messages, which must ascend, wait again in their old places.
func (s *Shard) putBack(h *holder, slots []cursors.Slot) {
	if len(slots) == 0 {
		return
	}
	h.cursor.PutBack(slots...)
	for _, slot := range slots {
		if slot.Item != nil {
			s.watchExpiry(h, slot.Item.Message.Expiration)
			h.oldest = min(h.oldest, slot.Item.Since.UnixMilli())
		} else {
			delete(h.hollow, slot.Number)
			s.watchExpiry(h, s.now.Add(firstExpiryScan).UnixMilli())
		}
	}
	// Only a consumer that wants one of them has to go back, and see the backlog behind it again.
	for _, a := range h.consumers.Members() {
		for _, slot := range slots {
			if position := &a.positions[slot.Lane]; *position > slot.Number && (slot.Item == nil || a.wants(slot)) {
				*position = slot.Number
			}
		}
	}
	s.wake(h)
}

// countersFor returns the counters of the destination that a holder's message belongs to.
func (s *Shard) countersFor(h *holder, m *segment.Message) *Counters {
	d := h.destination
	if d == nil && len(h.topics) > 0 {
		if h.lastTopic == nil || h.wide && m != nil && m.Destination != h.lastTopic.name || h.lastTopic.holder.dropped {
			name := h.Destination
			if m != nil {
				name = h.source(m)
			}
			h.lastTopic = s.destinations[name]
		}
		d = h.lastTopic
	}
	if d == nil {
		return &s.tally.elsewhere
	}
	return &d.counters
}
