package shard

import (
	"math"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// dispatcher gives waiting messages to the consumers that have room.
type dispatcher struct {
	*turn
	advisor     *advisor
	agenda      *agenda
	browsers    *browsers
	deadLetters *deadLetters
	directory   *directory
	evictor     *evictor
	indexes     *indexes
	marks       *marks
	outflow     *outflow
	pager       *pager
	shedder     *shedder

	takers []*attachment // reused by each sweep
}

func (dp *dispatcher) dispatch() {
	if dp.gathering || !dp.now.Before(dp.permittedUntil) {
		return
	}
	for w := dp.agenda; dp.hasWork(); {
		advised, awake, hungry := w.advised, w.awake, w.hungry
		w.advised, w.awake, w.hungry = nil, nil, nil
		for _, h := range append(advised, awake...) {
			h.awake = false
			dp.sweepSafely(h)
		}
		for _, c := range hungry {
			dp.serve(c)
		}
	}
}

// hasWork reports whether anything is due, or becomes so as deliveries and reads make room.
func (dp *dispatcher) hasWork() bool {
	w := dp.agenda
	if len(w.advised)+len(w.awake)+len(w.hungry) == 0 {
		dp.outflow.catchUp()
		dp.pager.giveTurns()
		dp.pager.startReads()
	}
	return len(w.advised)+len(w.awake)+len(w.hungry) > 0
}

// serve offers a consumer the holders that it had to pass over, the longest
// waiting first, so a wildcard over many queues costs only the ones that it takes from.
func (dp *dispatcher) serve(c *consumer) {
	c.hungry = false
	if c.browse != nil {
		dp.browsers.proceed(c)
	}
	for len(c.starved) > 0 && c.hasRoom() {
		a := c.starved[0]
		c.starved, a.starved = c.starved[1:], false
		dp.sweepSafely(a.holder)
	}
	c.awaitWindow()
}

// sweepSafely lets a message that meets a bug stop only its own holder, and that for a while.
func (dp *dispatcher) sweepSafely(h *holder) {
	if h.halted.isSet() {
		return
	}
	if dp.survive(func() { dp.sweep(h) }) != nil {
		dp.timers.set(&h.halted, dp.now.Add(damageRetry), func() { dp.agenda.wake(h) })
	}
}

// sweep dispatches all that a holder's consumers have room for.
func (dp *dispatcher) sweep(h *holder) {
	if h.dropped || h.cursor.Len() == 0 {
		return
	}
	takers := dp.takers[:0]
	for _, a := range h.eligible() {
		if a.taking = a.consumer.hasRoom(); a.taking {
			takers = append(takers, a)
		} else {
			a.starve()
		}
	}
	dp.takers = takers
	for lane := h.cursor.Lanes() - 1; lane >= 0; lane-- {
		dp.sweepLane(h, uint8(lane), takers)
	}
	for _, a := range takers {
		a.taking = false
	}
	dp.pager.readAhead(h)
	dp.evictor.evictOverLimit(h)
	dp.shedder.shedOverLimit(h)
}

const nowhere = math.MaxUint64

// earliest returns the lowest position among those still taking, and how many they are.
func earliest(takers []*attachment, lane uint8) (position uint64, count int) {
	position = nowhere
	for _, a := range takers {
		if a.taking {
			position, count = min(position, a.positions[lane]), count+1
		}
	}
	return position, count
}

func (dp *dispatcher) sweepLane(h *holder, lane uint8, takers []*attachment) {
	from, taking := earliest(takers, lane)
	// leave ends a consumer's part in the sweep. It has judged everything below from.
	leave := func(a *attachment) {
		a.taking, a.positions[lane] = false, max(a.positions[lane], from)
		taking--
	}
	for taking > 0 {
		slot, ok := h.cursor.Next(lane, from)
		if !ok {
			break
		}
		from = slot.Number
		if slot.Item == nil {
			dp.stall(h, slot, takers, leave)
			if next, count := earliest(takers, lane); count > 0 {
				from = max(from+1, next)
			}
			continue
		}
		m := slot.Item.Message
		if m.Expired(dp.now.UnixMilli()) {
			h.cursor.Take(from)
			dp.deadLetters.expire(h, slot)
			continue
		}
		a := h.choose(slot)
		if a != nil && !a.consumer.hasRoom() { // a neighbour has used up their connection's window
			a.starve()
			leave(a)
			continue
		}
		if a != nil && (!dp.outflow.admits(h, slot.Item) || !dp.marks.mayDispatch(h, slot)) {
			for _, a := range takers {
				if a.taking {
					leave(a)
				}
			}
			return
		}
		from++
		if a != nil {
			if dp.deliver(a, slot); !a.consumer.hasRoom() {
				a.starve()
				leave(a)
			}
			if m.GroupID != "" && m.GroupSequence < 0 && h.Kind == state.Destination {
				// Whoever passed over the group's later messages must look again.
				h.endGroup(m.GroupID)
				h.rewind(lane, from)
			}
		}
	}
	for _, a := range takers {
		if a.taking {
			a.positions[lane] = max(a.positions[lane], from)
		}
	}
}

// stall stops the consumers that need a cold message, and asks for its page.
func (dp *dispatcher) stall(h *holder, slot cursors.Slot, takers []*attachment, leave func(*attachment)) {
	var stalled []*attachment
	for _, a := range takers {
		if !a.taking || a.positions[slot.Lane] > slot.Number {
			continue
		}
		if dp.indexes.consult(a); a.unwanted != nil && a.unwanted.Contains(slot.Number) {
			a.skipUnwanted(slot)
		} else {
			stalled = append(stalled, a)
			leave(a)
		}
	}
	if len(stalled) > 0 {
		dp.pager.pageIn(h, slot.Lane, slot.Number, stalled, false)
	}
}

func (dp *dispatcher) deliver(a *attachment, slot cursors.Slot) {
	h, m := a.holder, slot.Item.Message
	h.cursor.Take(slot.Number)
	if a.flights.Add(slot.Number, slot); a.flights.Len() == 1 {
		a.watched, a.watchedSince = slot.Number, dp.now
	}
	a.consumer.conn.deliveries.add(dp.now, 1)
	h.inFlight++
	h.lastTurn++
	a.turn, h.oldest = h.lastTurn, max(h.oldest, slot.Item.Since.UnixMilli())
	d := link.Delivery{
		Ref:         link.Ref{Holder: h.Holder, Number: slot.Number, Volatile: h.isVolatile(slot)},
		Message:     dp.directory.withOrigin(h, m),
		Destination: h.source(m),
		Deliveries:  h.deliveries(slot.Number),
		GroupFirst:  m.GroupID != "" && h.Kind == state.Destination && h.exclusive == nil && a.takeGroup(m.GroupID),
	}
	a.consumer.send(d)
	dp.outflow.sent(a.consumer.conn, m)
	h.pacing.taken += slot.Item.Size()
	dp.tally.delivered++
	if h.policy.Advise.Dispatched {
		dp.advisor.message("MessageDispatched", h, m, textProperty("consumerId", a.consumer.ID))
	}
	if m.Trace.Sampled() {
		dp.traceDelivery(a.consumer, d, slot.Item.Since)
	}
}
