package shard

import (
	"cmp"
	"math"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
)

// dispatchWork is what has changed in a way that may let a message move.
type dispatchWork struct {
	advised []*holder // served first, so that a temporary destination is known before a message names it
	awake   []*holder
	hungry  []*consumer
	takers  []*attachment // reused by each sweep
}

// turns is whose turn it is among a holder's consumers.
type turns struct {
	lastTurn   uint64
	exclusive  *attachment
	groups     dispatch.Groups[*attachment]
	started    bool // it has had the consumers, or the time, that its policy waits for
	startTimer timer
}

func (s *Shard) wake(h *holder) {
	if !h.awake {
		h.awake = true
		s.work.awake = append(s.work.awake, h)
	}
}

// feed notes that a consumer may have room again.
func (s *Shard) feed(c *consumer) {
	if !c.hungry && (len(c.starved) > 0 || c.browse != nil) {
		c.hungry = true
		s.work.hungry = append(s.work.hungry, c)
	}
}

// starve notes that a consumer had no room for what a holder offered.
func (a *attachment) starve() {
	if c := a.consumer; !a.starved {
		a.starved, c.starved = true, append(c.starved, a)
	}
	a.consumer.awaitWindow()
}

func (c *consumer) awaitWindow() {
	if c.conn.unflushed >= link.Window && !c.throttled {
		c.throttled, c.conn.throttled = true, append(c.conn.throttled, c)
	}
}

func (s *Shard) dispatch() {
	if s.gathering != nil || !s.now.Before(s.leasedUntil) {
		return
	}
	for w := &s.work; len(w.advised)+len(w.awake)+len(w.hungry) > 0; {
		advised, awake, hungry := w.advised, w.awake, w.hungry
		w.advised, w.awake, w.hungry = nil, nil, nil
		for _, h := range append(advised, awake...) {
			h.awake = false
			s.sweep(h)
		}
		for _, c := range hungry {
			s.serve(c)
		}
	}
}

// serve offers a consumer the holders that it had to pass over, the longest
// waiting first, so a wildcard over many queues costs only the ones that it takes from.
func (s *Shard) serve(c *consumer) {
	c.hungry = false
	if c.browse != nil {
		s.continueBrowsing(c)
	}
	for len(c.starved) > 0 && c.hasRoom() {
		a := c.starved[0]
		c.starved, a.starved = c.starved[1:], false
		s.sweep(a.holder)
	}
	c.awaitWindow()
}

// sweep dispatches all that a holder's consumers have room for.
func (s *Shard) sweep(h *holder) {
	if h.dropped || h.cursor.Len() == 0 {
		return
	}
	takers := s.work.takers[:0]
	for _, a := range h.eligible() {
		if a.taking = a.consumer.hasRoom(); a.taking {
			takers = append(takers, a)
		} else {
			a.starve()
		}
	}
	s.work.takers = takers
	for lane := h.cursor.Lanes() - 1; lane >= 0; lane-- {
		s.sweepLane(h, uint8(lane), takers)
	}
	for _, a := range takers {
		a.taking = false
	}
	s.readAhead(h)
	s.evictOverLimit(h)
	s.shedOverLimit(h)
}

// eligible returns the consumers that may be given messages.
func (h *holder) eligible() []*attachment {
	switch {
	case !h.started:
		return nil
	case h.exclusive != nil:
		return []*attachment{h.exclusive}
	}
	return h.consumers.Members()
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

func (s *Shard) sweepLane(h *holder, lane uint8, takers []*attachment) {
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
			s.stall(h, slot, takers, leave)
			if next, count := earliest(takers, lane); count > 0 {
				from = max(from+1, next)
			}
			continue
		}
		m := slot.Item.Message
		if m.Expired(s.now.UnixMilli()) {
			h.cursor.Take(from)
			s.expire(h, slot)
			continue
		}
		a := h.choose(slot)
		if a != nil && !a.consumer.hasRoom() { // a neighbour has used up their connection's window
			a.starve()
			leave(a)
			continue
		}
		if a != nil && !s.mayDispatch(h, slot) {
			for _, a := range takers {
				if a.taking {
					leave(a)
				}
			}
			return
		}
		from++
		if a != nil {
			if s.deliver(a, slot); !a.consumer.hasRoom() {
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
func (s *Shard) stall(h *holder, slot cursors.Slot, takers []*attachment, leave func(*attachment)) {
	var stalled []*attachment
	for _, a := range takers {
		if a.taking && a.positions[slot.Lane] <= slot.Number && (a.unwanted == nil || !a.unwanted.Contains(slot.Number)) {
			stalled = append(stalled, a)
			leave(a)
		}
	}
	if len(stalled) > 0 {
		s.pageIn(h, slot.Lane, slot.Number, stalled)
	}
}

// choose returns the consumer that gets a message: its group's owner, or the
// first by precedes. It is nil if none with room wants it.
func (h *holder) choose(slot cursors.Slot) *attachment {
	m := slot.Item.Message
	if m.GroupID != "" && h.exclusive == nil {
		if owner, ok := h.groups.Owner(m.GroupID); ok {
			if owner.takes(slot) {
				return owner
			}
			return nil
		}
	}
	var best *attachment
	for _, a := range h.consumers.Candidates(m, h.Destination) {
		if a.taking && (best == nil || a.precedes(best)) && a.takes(slot) {
			best = a
		}
	}
	return best
}

// precedes reports whether a consumer is served before one that joined earlier.
func (a *attachment) precedes(earlier *attachment) bool {
	switch {
	case a.priority() != earlier.priority():
		return a.priority() > earlier.priority()
	case a.holder.policy.StrictOrderDispatch:
		return false
	case a.groups != earlier.groups:
		return a.groups < earlier.groups
	}
	return a.turn < earlier.turn
}

// takeGroup gives the consumer a group that has no owner, and reports whether it had none.
func (a *attachment) takeGroup(group string) bool {
	assigned := a.holder.groups.Assign(group, a)
	if assigned {
		a.groups++
	}
	return assigned
}

func (h *holder) endGroup(group string) {
	if owner, ok := h.groups.Owner(group); ok {
		owner.groups--
		h.groups.End(group)
	}
}

func (a *attachment) takes(slot cursors.Slot) bool {
	return a.taking && a.positions[slot.Lane] <= slot.Number && a.wants(slot)
}

// wants applies a queue consumer's filters. A subscription has applied them on arrival.
func (a *attachment) wants(slot cursors.Slot) bool {
	c, h, m := a.consumer, a.holder, slot.Item.Message
	if h.Kind != state.Destination || c.selector == nil && !c.NoLocal {
		return true
	}
	return (!c.NoLocal || !c.conn.sent(m)) && dispatch.Selects(c.selector, m, h.Destination, h.deliveries(slot.Number))
}

func (s *Shard) deliver(a *attachment, slot cursors.Slot) {
	h, m := a.holder, slot.Item.Message
	h.cursor.Take(slot.Number)
	a.flights.Add(slot.Number, slot)
	h.inFlight++
	h.lastTurn++
	a.turn, h.oldest = h.lastTurn, max(h.oldest, slot.Item.Since.UnixMilli())
	d := link.Delivery{
		Ref:         link.Ref{Holder: h.Holder, Number: slot.Number, Volatile: h.isVolatile(slot)},
		Message:     s.withOrigin(h, m),
		Destination: h.source(m),
		Deliveries:  h.deliveries(slot.Number),
		GroupFirst:  m.GroupID != "" && h.Kind == state.Destination && h.exclusive == nil && a.takeGroup(m.GroupID),
	}
	s.send(a.consumer, d)
	s.tally.delivered++
	if m.Trace.Sampled() {
		s.traceDelivery(a.consumer, d, slot.Item.Since)
	}
}

func (h *holder) rewind(lane uint8, to uint64) {
	for _, a := range h.consumers.Members() {
		a.positions[lane] = min(a.positions[lane], to)
	}
}

func (a *attachment) priority() int {
	if a.holder.policy.UseConsumerPriority {
		return a.consumer.Priority
	}
	return 0
}

func (a *attachment) isExclusive() bool {
	return a.holder.Kind == state.Destination && (a.consumer.Exclusive || a.holder.policy.AllExclusive)
}

func (a *attachment) outranks(other *attachment) bool {
	return a != nil && a.consumer.Priority > other.consumer.Priority
}

// rankConsumers follows any change to a holder's consumers or policy.
func (s *Shard) rankConsumers(h *holder) {
	members := h.consumers.Members()
	if h.exclusive != nil && !h.exclusive.isExclusive() {
		h.exclusive = nil
	}
	for _, a := range members {
		if a.isExclusive() && (h.exclusive == nil || a.outranks(h.exclusive)) {
			h.exclusive = a
		}
	}
	s.awaitConsumers(h, len(members))
}

// awaitConsumers applies consumersBeforeDispatchStarts and timeBeforeDispatchStarts.
func (s *Shard) awaitConsumers(h *holder, present int) {
	wanted, patience := h.policy.ConsumersBeforeDispatch, h.policy.TimeBeforeDispatch
	switch {
	case h.Kind != state.Destination || wanted == 0 && patience == 0 || wanted > 0 && present >= wanted:
		h.started = true
	case present == 0:
		h.started = false
		s.timers.stop(&h.startTimer)
	case !h.started && !h.startTimer.isSet():
		s.timers.set(&h.startTimer, s.now.Add(cmp.Or(patience, time.Second)), func() {
			h.started = true
			s.wake(h)
		})
	}
}
