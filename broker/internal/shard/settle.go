package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
)

// settler takes consumers' verdicts on their messages, and takes back those that have none.
type settler struct {
	*turn
	advisor     *advisor
	agenda      *agenda
	calls       *calls
	deadLetters *deadLetters
	directory   *directory
	holdings    *holdings
	ledger      *ledger.Ledger
	pager       *pager
}

// acknowledge settles messages. If nobody waits for that, its outcome rides
// along with the next commit, and its answer does not hold up later ones.
func (st *settler) acknowledge(c call, ack *link.Ack) {
	st.settle(c.conn.instance.consumers[ack.Consumer], ack.Settlement)
	if ack.Awaited || ack.Outcome != link.Consumed && len(st.pager.moves) > 0 {
		st.calls.sync(c)
		return
	}
	st.ledger.FinishLazily(c.Call)
}

var errWentElsewhere = link.Errorf(link.RolledBack, "the transaction was rolled back: a message that it consumed has gone to another consumer")

// check refuses a transaction that has lost one of its messages, and reports whether any is stored.
// That closes the connection, since its client would go on delivering the message from its own memory.
func (st *settler) check(conn *connection, settlements []link.Settlement) (stored bool, err *link.Error) {
	if repeatsAMessage(settlements) {
		st.agenda.evict(conn, errWentElsewhere)
		return false, errWentElsewhere
	}
	for _, settlement := range settlements {
		c := conn.instance.consumers[settlement.Consumer]
		for _, ref := range settlement.Refs {
			slot := c.flight(ref)
			if slot == nil && st.wentElsewhere(conn.instance, ref) {
				st.agenda.evict(conn, errWentElsewhere)
				return false, errWentElsewhere
			}
			stored = stored || slot != nil && slot.Stored
		}
	}
	return stored, nil
}

// wentElsewhere tells, of a message that is not with the instance that names it, whether another may have got it.
func (st *settler) wentElsewhere(in *instance, ref link.Ref) bool {
	lostInCrash := ref.Volatile && ref.Number>>counterBits < st.options.Epoch && !in.overdue
	return !lostInCrash && st.holdings.byID[ref.Holder] != nil
}

// land takes a message out of flight.
func (c *consumer) land(ref link.Ref, now time.Time) (*holder, cursors.Slot, bool) {
	var a *attachment
	if c != nil {
		a = c.attachments[ref.Holder]
	}
	if a == nil {
		return nil, cursors.Slot{}, false
	}
	slot, ok := a.flights.Remove(ref.Number)
	if ok {
		if a.holder.inFlight--; ref.Number == a.watched {
			a.watch(now)
		}
	}
	return a.holder, slot, ok
}

func (st *settler) settle(c *consumer, settlement link.Settlement) {
	if settlement.Outcome.GivesBack() {
		st.release(c, settlement)
		return
	}
	for _, ref := range settlement.Refs {
		h, slot, ok := c.land(ref, st.now)
		switch {
		case !ok:
		case settlement.Outcome == link.Rejected:
			st.deadLetters.reject(h, slot, c.conn, settlement.Cause, settlement.Amendment)
		case settlement.Outcome == link.Expired:
			st.deadLetters.expire(h, slot)
		default:
			st.consume(h, slot, c.ID, c.conn)
		}
	}
}

func (st *settler) consume(h *holder, slot cursors.Slot, consumerID string, conn *connection) {
	m := h.headers(slot)
	st.directory.countersFor(h, m).Dequeued++
	if m != nil && m.Trace.Sampled() {
		st.trace(telemetry.Settle, m, h.source(m), time.Time{}, consumerAttributes(consumerID, conn, h)...)
	}
	if m != nil && h.policy.Advise.Consumed {
		st.advisor.message("MessageConsumed", h, m)
	}
	st.holdings.end(h, slot, m, fate{kind: state.Acknowledged, actor: st.actor(conn)})
}

// sighting is whether a message that comes back has reached an application.
type sighting uint8

const (
	stays sighting = iota // it does not come back
	unseen
	// maybeSeen marks a message as redelivered, but does not count a second time.
	maybeSeen
	seen
)

// giveBack returns an attachment's flights to their holder, each as the verdict says.
func (st *settler) giveBack(a *attachment, verdict func(number uint64) sighting) {
	h := a.holder
	var slots, counted []cursors.Slot
	flush := func() {
		h.inFlight -= len(slots)
		st.markSeen(h, counted, a.consumer.conn, "its consumer "+a.consumer.ID+" left without acknowledging it")
		st.holdings.putBack(h, slots)
		slots, counted = slots[:0], counted[:0]
	}
	for number := range a.flights.All() {
		v := verdict(number)
		if v == stays {
			continue
		}
		slot, _ := a.flights.Remove(number)
		if slots = append(slots, slot); v == seen || v == maybeSeen && h.deliveries(number) == 0 {
			counted = append(counted, slot)
		}
		if len(slots) == scanCount {
			flush()
		}
	}
	flush()
}

// markSeen counts one more delivery of each message.
func (st *settler) markSeen(h *holder, slots []cursors.Slot, by *connection, reason string) {
	stored := map[uint32][]uint64{}
	for _, slot := range slots {
		count := h.deliveries(slot.Number) + 1
		if h.counts.Set(slot.Number, count); slot.Stored {
			stored[count] = append(stored[count], slot.Number)
		}
		m := h.headers(slot)
		st.directory.countersFor(h, m).Redelivered++
		st.holdings.befall(h, slot, m, fate{state.Returned, st.actor(by), reason})
		if m != nil && m.Trace.Sampled() {
			st.trace(telemetry.Redeliver, m, h.source(m), time.Time{}, telemetry.ReasonKey.String(reason), telemetry.DeliveriesKey.Int(int(count)))
		}
	}
	for _, numbers := range inOrder(stored) {
		st.ledger.Record(state.Redelivered{Holder: h.Holder, Count: h.counts.Get(numbers[0]), Numbers: numbers})
	}
}
