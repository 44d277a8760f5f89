package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
)

// expiry finds the stale messages that no consumer comes across. Scans go in
// steps and take turns, so those of holders with the same messages share their reads.
type expiry struct {
	*turn
	agenda      *agenda
	deadLetters *deadLetters
	holdings    *holdings
	pager       *pager
	retained    *retainedIndex

	waiting []*expiryScan // for their next step
	running int           // steps that wait for the store
	resume  timer
}

const (
	// firstExpiryScan is when cold messages whose expiry is unknown are first looked at.
	firstExpiryScan = 2 * time.Second
	parallelScans   = 8
)

// expiryWatch is when a holder must next be scanned.
type expiryWatch struct {
	next     int64 // no waiting message expires before this; 0 if none does
	lastScan time.Time
	scanning bool
	timer    timer
}

// expiryScan is a pass over the messages that a holder had when it began.
type expiryScan struct {
	holder        *holder
	staleBy       int64
	lane          uint8
	from, through uint64
	found         bool
}

// catchUp plans the scans that the agenda asks for.
func (ex *expiry) catchUp() {
	for _, h := range ex.agenda.expiring {
		ex.plan(h)
	}
	ex.agenda.expiring = nil
}

func (ex *expiry) plan(h *holder) {
	e, period := &h.expiry, h.policy.ExpiryPeriod
	if e.next == 0 || e.scanning || period == 0 || h.dropped {
		return
	}
	when := time.UnixMilli(min(e.next, ex.now.Add(longestDelay).UnixMilli()))
	ex.timers.set(&e.timer, later(when, e.lastScan.Add(period)), func() { ex.begin(h) })
}

func (ex *expiry) begin(h *holder) {
	letters := h.policy.DeadLetters // they take room before they free any
	if ex.gathering || letters.ProcessExpired && !letters.Discard && ex.holdings.memory.lacksRoom(spareRoom) {
		ex.timers.set(&h.expiry.timer, ex.now.Add(time.Second), func() { ex.begin(h) })
		return
	}
	h.expiry.next, h.expiry.scanning = 0, true
	ex.queue(&expiryScan{holder: h, staleBy: ex.now.UnixMilli(), through: ex.holdings.lastNumber})
}

func (ex *expiry) queue(scan *expiryScan) {
	ex.waiting = append(ex.waiting, scan)
	ex.timers.set(&ex.resume, ex.now, ex.proceed)
}

// proceed takes as many steps as look at about fetchCount messages in memory.
func (ex *expiry) proceed() {
	for looked := 0; len(ex.waiting) > 0 && ex.running < parallelScans; {
		if looked >= fetchCount {
			ex.timers.set(&ex.resume, ex.now, ex.proceed)
			return
		}
		scan := ex.waiting[0]
		ex.waiting[0], ex.waiting = nil, ex.waiting[1:]
		ex.running++
		looked += 1 + ex.step(scan)
	}
}

// step looks at the next hot messages, and then at the cold ones among them. It returns how many the first were.
func (ex *expiry) step(scan *expiryScan) (looked int) {
	h, end := scan.holder, scan.through
	if h.dropped || int(scan.lane) >= h.cursor.Lanes() {
		ex.finish(scan)
		return 0
	}
	cold := h.cursor.Cold(scan.lane, scan.from, scanCount)
	if cold.GetCardinality() == scanCount {
		end = min(end, cold.Maximum())
	}
	for slot, ok := h.cursor.NextHot(scan.lane, scan.from); ok && slot.Number <= end; slot, ok = h.cursor.NextHot(scan.lane, slot.Number+1) {
		if m := slot.Item.Message; m.Expired(scan.staleBy) {
			ex.expire(scan, slot.Number)
		} else {
			ex.agenda.watchExpiry(h, m.Expiration)
		}
		if looked++; looked == fetchCount {
			end = slot.Number
		}
	}
	if !cold.IsEmpty() {
		cold.RemoveRange(end+1, max(end, cold.Maximum())+1)
	}
	if cold.IsEmpty() {
		ex.advance(scan, end)
		return looked
	}
	// The store's index spares the read the blocks that have no stale message.
	ex.pager.read(state.Read{Numbers: cold, MaxBytes: fetchBytes, ExpiredBy: scan.staleBy}, func(page state.Page) {
		ex.agenda.watchExpiry(h, page.NextExpiry)
		h.cursor.Load(scan.lane, page.Entries, ex.waitingSince)
		for _, e := range page.Entries {
			ex.expire(scan, e.Number)
		}
		if page.Err != nil {
			ex.agenda.watchExpiry(h, ex.now.Add(damageRetry).UnixMilli())
			end = scan.through
		} else if page.Through < cold.Maximum() {
			end = page.Through
		}
		ex.advance(scan, end)
	})
	return looked
}

func (ex *expiry) expire(scan *expiryScan, number uint64) {
	if slot, _ := scan.holder.cursor.Get(number); scan.holder.Kind == state.Retained {
		if scan.found = true; slot.Item != nil {
			ex.retained.set(slot.Item.Message.Destination, 0)
		}
	} else if slot, ok := scan.holder.cursor.Take(number); ok {
		scan.found = true
		ex.deadLetters.expire(scan.holder, slot)
	}
}

func (ex *expiry) advance(scan *expiryScan, through uint64) {
	if scan.from = through + 1; through >= scan.through {
		scan.lane, scan.from = scan.lane+1, 0
	}
	ex.pager.afterBacklog(func() {
		ex.running--
		ex.queue(scan)
	})
}

func (ex *expiry) finish(scan *expiryScan) {
	e := &scan.holder.expiry
	if e.scanning = false; e.next != 0 || scan.found {
		e.lastScan = ex.now
	}
	ex.running--
	ex.plan(scan.holder)
}
