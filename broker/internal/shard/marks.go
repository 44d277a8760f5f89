package shard

import (
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// marks logs, ahead of dispatch, which stored messages a holder may have
// delivered, so that after a crash every repeat comes as redelivered.
//
// The price is that some first deliveries do too. So marks run ahead by no more
// than the lead, pass over nothing that consumers are not about to get, and are
// taken back when they are not used.
type marks struct {
	*turn
	agenda   *agenda
	holdings *holdings
	ledger   *ledger.Ledger
}

// marking is one holder's marks. While messages leave in order of number, one
// number covers them all. Those that pass others are marked singly.
type marking struct {
	inherited         uint64 // a former owner may have delivered the messages up to this
	logged, confirmed uint64 // those up to the second may be dispatched
	halfway           uint64 // dispatching past this renews the mark, before it is needed
	singles           *singles

	unconfirmed int  // marks on their way
	renewing    bool // one of them was made for messages that wait already
	stalled     bool // a consumer has had to wait for a mark
	dispatched  int
	pace        int // how much the lead adds to the prefetch, for what consumers take during a commit
	pacedAt     time.Time

	attendedAt time.Time // when the holder was last known to have a consumer
	review     timer
}

// singles is the messages that the log counts as delivered once, though they may not have been.
type singles struct {
	logged, confirmed roaring64.Bitmap
	halfway           uint64
}

const (
	leastLead = 8 // spares a small prefetch a commit for each message
	mostLead  = 1 << 16
	// reviewPeriod is how long marks beyond the prefetch may go unused.
	reviewPeriod = 200 * time.Millisecond
	// pollingPeriod is how long one message stays marked for a consumer that comes back for each.
	pollingPeriod = 10 * time.Second
)

// mayDispatch reports whether a confirmed mark covers a message, and marks more in time.
func (mk *marks) mayDispatch(h *holder, slot cursors.Slot) bool {
	z := &h.marking
	if slot.Number > z.halfway && !h.isVolatile(slot) && h.counts.Get(slot.Number) == 0 {
		single := z.singles != nil && z.singles.confirmed.Contains(slot.Number)
		if !z.renewing && (!single || slot.Number == z.singles.halfway) {
			mk.renew(h, slot)
		}
		if slot.Number > z.confirmed && !single {
			z.stalled = true
			return false
		}
	}
	z.dispatched++
	return true
}

// prefetchOf returns how many messages a holder's consumers can have at once.
func prefetchOf(h *holder) (prefetch int) {
	for _, a := range h.eligible() {
		prefetch += min(a.consumer.prefetch, mostLead)
	}
	return min(leastLead+prefetch, mostLead)
}

// lead returns how many messages may be marked and not yet dispatched.
func (mk *marks) lead(h *holder) int {
	switch z := &h.marking; {
	case h.isPaused():
		return 0
	case len(h.consumers.Members()) > 0:
		z.attendedAt = mk.now
		return min(prefetchOf(h)+z.pace, mostLead)
	case mk.now.Sub(z.attendedAt) < pollingPeriod:
		return 1
	}
	return 0
}

// renew marks a message and those that will follow it.
func (mk *marks) renew(h *holder, slot cursors.Slot) {
	z, lead := &h.marking, mk.lead(h)
	through := h.cursor.Ahead(slot.Lane, slot.Number, lead)
	switch {
	case !h.takesAll() || h.passesOver(slot, through):
		if slot.Number > z.logged {
			mk.markSingly(h, h.upcoming(slot, lead), true)
		}
	case through > z.logged:
		mk.markThrough(h, through, h.cursor.Ahead(slot.Lane, slot.Number, lead/2), true)
	}
}

// takesAll reports whether the holder has a consumer that wants every message, or none that is choosy.
func (h *holder) takesAll() bool {
	eligible := h.eligible()
	return h.Kind != state.Destination || len(eligible) == 0 ||
		slices.ContainsFunc(eligible, func(a *attachment) bool { return a.consumer.selector == nil && !a.consumer.NoLocal })
}

// passesOver reports whether a mark up to a number would cover messages that are not next in line with the slot.
func (h *holder) passesOver(slot cursors.Slot, through uint64) bool {
	for lane := range uint8(h.cursor.Lanes()) {
		first, waits := h.cursor.Next(lane, h.marking.inherited+1)
		if waits && (first.Number < slot.Number || lane != slot.Lane && first.Number <= through) {
			return true
		}
	}
	return false
}

// upcoming returns a message and about so many behind it that a consumer is ready for, as far as they are in memory.
func (h *holder) upcoming(first cursors.Slot, count int) []uint64 {
	numbers := []uint64{first.Number}
	for slot, looks := first, 8*count; len(numbers) < count && looks > 0; looks-- {
		var waits bool
		if slot, waits = h.cursor.Next(first.Lane, slot.Number+1); !waits || slot.Item == nil {
			break
		}
		if !h.isVolatile(slot) && h.isAwaited(slot) {
			numbers = append(numbers, slot.Number)
		}
	}
	return numbers
}

// isAwaited reports whether a consumer with room would take a message.
func (h *holder) isAwaited(slot cursors.Slot) bool {
	m := slot.Item.Message
	awaits := func(a *attachment) bool { return a.consumer.charged < max(a.consumer.prefetch, 1) && a.wants(slot) }
	if h.exclusive != nil {
		return awaits(h.exclusive)
	}
	if m.GroupID != "" {
		if owner, owned := h.groups.Owner(m.GroupID); owned {
			return awaits(owner)
		}
	}
	return slices.ContainsFunc(h.consumers.Candidates(m, h.Destination), awaits)
}

func (mk *marks) markThrough(h *holder, through, halfway uint64, renewal bool) {
	z := &h.marking
	z.logged = through
	mk.ledger.Record(state.Dispatched{Holder: h.Holder, Through: through})
	mk.whenConfirmed(h, renewal, func() { z.confirmed, z.halfway = through, halfway })
}

func (mk *marks) markSingly(h *holder, numbers []uint64, renewal bool) {
	z := &h.marking
	if z.singles == nil {
		z.singles = new(singles)
	}
	s := z.singles
	numbers = slices.DeleteFunc(numbers, func(n uint64) bool { return n <= z.logged || h.counts.Get(n) > 0 || !s.logged.CheckedAdd(n) })
	if len(numbers) == 0 {
		return
	}
	mk.ledger.Record(state.Redelivered{Holder: h.Holder, Count: 1, Numbers: numbers})
	mk.whenConfirmed(h, renewal, func() {
		for _, n := range numbers {
			if s.logged.Contains(n) { // unless it has left the holder meanwhile
				s.confirmed.Add(n)
			}
		}
		if renewal {
			s.halfway = numbers[0]
		}
	})
}

// whenConfirmed follows a mark that has just been logged, and measures the consumers' pace by it.
func (mk *marks) whenConfirmed(h *holder, renewal bool, confirm func()) {
	z := &h.marking
	z.unconfirmed, z.renewing = z.unconfirmed+1, z.renewing || renewal
	before := z.dispatched
	mk.ledger.WhenConfirmed(mk.ledger.Ticket(), func() {
		confirm()
		z.unconfirmed, z.renewing = z.unconfirmed-1, z.renewing && !renewal
		if taken := z.dispatched - before; z.pacedAt != mk.now { // of those confirmed together, the first has waited longest
			pace := 2 * taken
			if z.stalled && taken > 0 {
				pace = max(pace, mk.lead(h))
			}
			z.pace, z.pacedAt, z.stalled = pace, mk.now, false
		}
		mk.agenda.wake(h)
		mk.planReview(h)
	})
}

// markArrivals marks the open batch's new messages in that same batch, so
// that consumers that keep up never wait for a second commit.
func (mk *marks) markArrivals() {
	var choosy map[*holder][]uint64
	for id, gains := range mk.ledger.Gains() {
		h := mk.holdings.byID[id]
		if h == nil || mk.lead(h) == 0 || mk.markInOrder(h, gains) {
			continue
		}
		if choosy == nil {
			choosy = map[*holder][]uint64{}
		}
		choosy[h] = nil
	}
	if choosy == nil {
		return
	}
	for h, slot := range mk.holdings.arriving(mk.ledger.Ticket()) {
		if numbers, is := choosy[h]; is && slot.Stored && h.unusedSingles()+len(numbers) < mk.lead(h) && h.isAwaited(slot) {
			choosy[h] = append(numbers, slot.Number)
		}
	}
	for id := range mk.ledger.Gains() {
		if h := mk.holdings.byID[id]; len(choosy[h]) > 0 {
			mk.markSingly(h, choosy[h], false)
		}
	}
}

// markInOrder marks as many of the gains as the lead allows, unless they may pass the messages before them.
func (mk *marks) markInOrder(h *holder, gains []state.Gain) bool {
	room := mk.lead(h) - h.cursor.Len() - h.arrivingCount
	var through uint64
	for _, gain := range gains {
		switch count := len(gain.Numbers); {
		case gain.Paged:
		case !h.takesAll() || room < 0 && (len(gains) > 1 || h.cursor.Lanes() > 1):
			return false
		case count+room > 0:
			through = max(through, gain.Numbers[min(count, count+room)-1])
		}
	}
	if through > h.marking.logged {
		mk.markThrough(h, through, through, false)
	}
	return true
}

func (h *holder) unusedSingles() int {
	if s := h.marking.singles; s != nil {
		return int(s.logged.GetCardinality()) - h.inFlight
	}
	return 0
}

func (mk *marks) planReview(h *holder) {
	if z := &h.marking; !z.review.isSet() && !h.dropped {
		before := z.dispatched
		mk.timers.set(&z.review, mk.now.Add(reviewPeriod), func() { mk.review(h, z.dispatched > before) })
	}
}

// left notes that a consumer has gone, or its queue is paused, and with that the reason for some marks.
func (mk *marks) left(h *holder) {
	if z := &h.marking; z.logged > z.inherited || z.singles != nil {
		z.attendedAt = mk.now
		z.review.stop()
		mk.planReview(h)
	}
}

// review takes back the marks that consumers have turned out not to need.
func (mk *marks) review(h *holder, busy bool) {
	z := &h.marking
	if h.dropped {
		return
	}
	if z.unconfirmed > 0 || busy && h.unusedSingles() <= state.Lanes*mk.lead(h) {
		mk.planReview(h)
		return
	}
	z.pace = 0
	lead := mk.lead(h)
	if h.unusedSingles() > lead {
		mk.takeBackSingles(h)
	}
	mk.drawBack(h, lead)
	if lead == 1 {
		mk.timers.set(&z.review, z.attendedAt.Add(pollingPeriod), func() { mk.review(h, false) })
	}
}

// takeBack leaves marked only what consumers have, for a graceful stop.
func (mk *marks) takeBack(h *holder) {
	mk.takeBackSingles(h)
	mk.drawBack(h, 0)
	// Volatile messages need no mark as long as they end with the owner.
	var outliving []uint64
	for _, a := range h.attachments() {
		for number, slot := range a.flights.All() {
			if h.isVolatile(*slot) && h.deliveries(number) == 0 {
				outliving = append(outliving, number)
			}
		}
	}
	if slices.Sort(outliving); len(outliving) > 0 {
		mk.ledger.Record(state.Redelivered{Holder: h.Holder, Count: 1, Numbers: outliving})
	}
}

// drawBack leaves at most so many waiting messages of each lane under the mark, beyond those that consumers have.
func (mk *marks) drawBack(h *holder, lead int) {
	z := &h.marking
	out := z.inherited
	for _, a := range h.attachments() {
		for _, slot := range a.flights.All() {
			if !h.isVolatile(*slot) && slot.Number <= z.logged {
				out = max(out, slot.Number)
			}
		}
	}
	through := z.logged
	for lane := range uint8(h.cursor.Lanes()) {
		first, waits := h.cursor.Next(lane, out+1)
		if waits && lead > 0 {
			first, waits = h.cursor.Next(lane, h.cursor.Ahead(lane, first.Number, lead-1)+1)
		}
		if waits {
			through = min(through, first.Number-1)
		}
	}
	if through < z.logged {
		z.logged, z.confirmed, z.halfway = through, through, min(z.halfway, out)
		mk.ledger.Record(state.Dispatched{Holder: h.Holder, Through: through})
	}
}

func (mk *marks) takeBackSingles(h *holder) {
	s := h.marking.singles
	if s == nil {
		return
	}
	var unused []uint64
	for n := range roaring64.Values(&s.logged) {
		if _, waits := h.cursor.Get(n); waits && h.counts.Get(n) == 0 {
			unused = append(unused, n)
		}
	}
	for _, n := range unused {
		s.forget(n)
	}
	if len(unused) > 0 {
		mk.ledger.Record(state.Redelivered{Holder: h.Holder, Numbers: unused})
	}
}

// forget follows a message out of its holder.
func (s *singles) forget(number uint64) {
	if s != nil && s.logged.CheckedRemove(number) {
		s.confirmed.Remove(number)
	}
}
