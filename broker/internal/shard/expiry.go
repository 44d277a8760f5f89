package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// expiry finds the stale messages that no consumer comes across.
type expiry struct {
	*turn
	agenda      *agenda
	deadLetters *deadLetters
	ledger      *ledger.Ledger
	pager       *pager
}

// firstExpiryScan is when cold messages whose expiry is unknown are first looked at.
const firstExpiryScan = 2 * time.Second

// expiryWatch is when a holder must next be scanned.
type expiryWatch struct {
	next     int64 // no waiting message expires before this; 0 if none does
	lastScan time.Time
	scanning bool
	timer    timer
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
	if earliest := e.lastScan.Add(period); when.Before(earliest) {
		when = earliest
	}
	ex.timers.set(&e.timer, when, func() { ex.scan(h) })
}

func (ex *expiry) scan(h *holder) {
	e, now := &h.expiry, ex.now.UnixMilli()
	if ex.gathering || h.cursor.ColdLen() > 0 && !ex.pager.mayRead() {
		ex.timers.set(&e.timer, ex.now.Add(time.Second), func() { ex.scan(h) })
		return
	}
	e.next, e.scanning = 0, true
	var stale []cursors.Slot
	for slot := range h.cursor.Hot() {
		if m := slot.Item.Message; m.Expired(now) {
			stale = append(stale, slot)
		} else {
			ex.agenda.watchExpiry(h, m.Expiration)
		}
	}
	for _, slot := range stale {
		h.cursor.Take(slot.Number)
		ex.deadLetters.expire(h, slot)
	}
	if len(stale) > 0 {
		e.lastScan = ex.now
	}
	ex.scanCold(h, 0, 0, now)
}

// scanCold goes through the cold messages. The store's index spares it the blocks that have no stale one.
func (ex *expiry) scanCold(h *holder, lane uint8, from uint64, now int64) {
	for ; int(lane) < h.cursor.Lanes() && !h.dropped && !ex.handingOver; lane, from = lane+1, 0 {
		numbers := h.cursor.Cold(lane, from, 16*scanCount)
		if numbers.IsEmpty() {
			continue
		}
		ex.pager.read(state.Read{Numbers: numbers, MaxBytes: fetchBytes, ExpiredBy: now}, func(page state.Page) {
			ex.agenda.watchExpiry(h, page.NextExpiry)
			h.cursor.Load(lane, page.Entries, ex.waitingSince)
			for _, e := range page.Entries {
				if slot, ok := h.cursor.Take(e.Number); ok {
					ex.deadLetters.expire(h, slot)
				}
			}
			if page.Err != nil {
				ex.agenda.watchExpiry(h, ex.now.Add(damageRetry).UnixMilli())
				lane, page.Through = lane+1, 0
			}
			// Dead letters pass no flow control, so the scan keeps to the pace of their commits.
			ex.ledger.WhenConfirmed(ex.ledger.Latest(), func() { ex.scanCold(h, lane, page.Through+1, now) })
		})
		return
	}
	h.expiry.scanning = false
	if h.expiry.next != 0 {
		h.expiry.lastScan = ex.now
	}
	ex.plan(h)
}
