package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// surveyor asks the store for what figures need of it: each holder's bytes, and the age of a first message that is not in memory.
type surveyor struct {
	*turn
	calls     *calls
	directory *directory
	holdings  *holdings
	pager     *pager

	unread            []*holder
	reading, weighing int
	waiting           []func()
	patience          timer
}

const (
	maxAgeReads = 16 // at once
	// surveyPatience is how long figures wait for the store. The survey then goes on for the next.
	surveyPatience = time.Second
)

// firstAge is what has been read of a holder's first message.
type firstAge struct {
	number uint64
	since  time.Time // zero if it could not be read
	queued bool
}

// first returns the oldest message that waits or is in flight.
func (h *holder) first() (first cursors.Slot, has bool) {
	consider := func(slot cursors.Slot) {
		if !has || slot.Number < first.Number {
			first, has = slot, true
		}
	}
	for lane := range uint8(h.cursor.Lanes()) {
		if slot, ok := h.cursor.Next(lane, 0); ok {
			consider(slot)
		}
	}
	for _, a := range h.attachments() {
		if _, slot := a.flights.Next(0); slot != nil {
			consider(*slot)
		}
	}
	return first, has
}

// oldestAge returns how long the holder has had its first message. Without a survey, that of a cold one is a guess.
func (h *holder) oldestAge(now time.Time) time.Duration {
	switch first, has := h.first(); {
	case !has:
		return 0
	case first.Item != nil:
		return now.Sub(first.Item.Since)
	case first.Number == h.firstAge.number && !h.firstAge.since.IsZero():
		return now.Sub(h.firstAge.since)
	}
	return now.Sub(time.UnixMilli(h.oldest))
}

func (h *holder) unreadFirst() (number uint64, unread bool) {
	first, has := h.first()
	return first.Number, has && first.Item == nil && first.Number != h.firstAge.number && !h.dropped
}

// before runs an operation once the figures that it may show are true.
func (sv *surveyor) before(o *operation, run func()) {
	o.Postpone()
	sv.survey(o.Destination, func() {
		if o.conn.instance.linked && !o.IsStale() { // or else the instance asks again on its next link
			o.call = sv.calls.resume(o.call)
			sv.calls.guard(o.call, run)
		}
	})
}

// survey covers a destination that exists, and otherwise all. It calls then, now or in a later turn.
func (sv *surveyor) survey(name segment.Destination, then func()) {
	if sv.trouble != nil || sv.handingOver {
		then()
		return
	}
	sv.enqueue(name)
	if sv.weighing < 2 { // the one under way may not have seen the latest commit
		sv.weighing++
		sv.pager.read(state.Read{Numbers: roaring64.New(), Weigh: true}, func(state.Page) {
			sv.weighing--
			sv.proceed()
		})
	}
	if sv.waiting = append(sv.waiting, then); !sv.patience.isSet() {
		sv.timers.set(&sv.patience, sv.now.Add(surveyPatience), sv.release)
	}
	sv.proceed()
}

func (sv *surveyor) enqueue(name segment.Destination) {
	known := len(sv.unread)
	consider := func(h *holder) {
		if _, unread := h.unreadFirst(); unread && !h.firstAge.queued {
			h.firstAge.queued, sv.unread = true, append(sv.unread, h)
		}
	}
	if d := sv.directory.byName[name]; d != nil {
		consider(d.holder)
		for _, h := range d.subscribers.Members() {
			consider(h)
		}
	} else {
		for _, h := range sv.holdings.byID {
			consider(h)
		}
	}
	slices.SortFunc(sv.unread[known:], func(a, b *holder) int { return cmp.Compare(a.Holder, b.Holder) })
}

func (sv *surveyor) proceed() {
	for len(sv.unread) > 0 && sv.reading < maxAgeReads {
		h := sv.unread[0]
		sv.unread[0], sv.unread = nil, sv.unread[1:]
		if number, unread := h.unreadFirst(); unread && !sv.handingOver {
			sv.readAge(h, number)
		} else {
			h.firstAge.queued = false
		}
	}
	if sv.reading+sv.weighing == 0 {
		sv.release()
	}
}

func (sv *surveyor) readAge(h *holder, number uint64) {
	var arrived int64
	note := func(m *segment.Message) bool {
		arrived = arrivalOf(m)
		return false
	}
	sv.reading++
	sv.pager.read(state.Read{Numbers: roaring64.BitmapOf(number), MaxBytes: leastSize, Filter: note}, func(state.Page) {
		if h.firstAge = (firstAge{number: number}); arrived > 0 {
			h.oldest = min(arrived, sv.now.UnixMilli())
			h.firstAge.since = time.UnixMilli(h.oldest)
		}
		sv.reading--
		sv.proceed()
	})
}

func (sv *surveyor) release() {
	waiting := sv.waiting
	sv.waiting = nil
	sv.patience.stop()
	for _, then := range waiting {
		then()
	}
}

// arrivalOf returns when a message came, by the broker's clock, in milliseconds since 1970.
func arrivalOf(m *segment.Message) int64 {
	stamps, _ := m.Properties.Stamps()
	return cmp.Or(stamps.Arrived, m.Timestamp)
}

// arrivingAgain returns a message for a new holder, where its age starts now, also once it has been read back.
func (t *turn) arrivingAgain(m *segment.Message) *segment.Message {
	if t.now.Sub(time.UnixMilli(arrivalOf(m))) <= time.Second {
		return m
	}
	again := *m
	stamps, _ := m.Properties.Stamps()
	stamps.Arrived = t.now.UnixMilli()
	again.Properties = m.Properties.WithStamps(stamps)
	return &again
}
