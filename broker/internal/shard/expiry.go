package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// firstExpiryScan is when cold messages whose expiry is unknown are first looked at.
const firstExpiryScan = 2 * time.Second

// expiry finds a holder's stale messages when no consumer comes across them.
type expiry struct {
	next     int64 // no waiting message expires before this; 0 if none does
	lastScan time.Time
	scanning bool
	timer    timer
}

// watchExpiry notes that a waiting message expires at a time in milliseconds, or with 0 never.
func (s *Shard) watchExpiry(h *holder, at int64) {
	e := &h.expiry
	if at <= 0 || e.next != 0 && e.next <= at || h.Kind == state.Schedule || h.Kind == state.Branch {
		return
	}
	e.next = at
	s.planExpiryScan(h)
}

func (s *Shard) planExpiryScan(h *holder) {
	e, period := &h.expiry, h.policy.ExpiryPeriod
	if e.next == 0 || e.scanning || period == 0 || h.dropped {
		return
	}
	when := time.UnixMilli(min(e.next, s.now.Add(longestDelay).UnixMilli()))
	if earliest := e.lastScan.Add(period); when.Before(earliest) {
		when = earliest
	}
	s.timers.set(&e.timer, when, func() { s.scanExpiry(h) })
}

func (s *Shard) scanExpiry(h *holder) {
	e, now := &h.expiry, s.now.UnixMilli()
	if s.gathering != nil || h.cursor.ColdLen() > 0 && !s.mayRead() {
		s.timers.set(&e.timer, s.now.Add(time.Second), func() { s.scanExpiry(h) })
		return
	}
	e.next, e.scanning = 0, true
	var stale []cursors.Slot
	for slot := range h.cursor.Hot() {
		if m := slot.Item.Message; m.Expired(now) {
			stale = append(stale, slot)
		} else {
			s.watchExpiry(h, m.Expiration)
		}
	}
	for _, slot := range stale {
		h.cursor.Take(slot.Number)
		s.expire(h, slot)
	}
	if len(stale) > 0 {
		e.lastScan = s.now
	}
	s.scanCold(h, 0, 0, now)
}

// scanCold goes through the cold messages. The store's index spares it the blocks that have no stale one.
func (s *Shard) scanCold(h *holder, lane uint8, from uint64, now int64) {
	for ; int(lane) < h.cursor.Lanes() && !h.dropped && s.handOver == serving; lane, from = lane+1, 0 {
		numbers := h.cursor.Cold(lane, from, 16*scanCount)
		if numbers.IsEmpty() {
			continue
		}
		s.read(state.Read{Numbers: numbers, MaxBytes: fetchBytes, ExpiredBy: now}, func(page state.Page) {
			s.watchExpiry(h, page.NextExpiry)
			h.cursor.Load(lane, page.Entries, s.waitingSince)
			for _, e := range page.Entries {
				if slot, ok := h.cursor.Take(e.Number); ok {
					s.expire(h, slot)
				}
			}
			if page.Err != nil {
				s.watchExpiry(h, s.now.Add(damageRetry).UnixMilli())
				lane, page.Through = lane+1, 0
			}
			// Dead letters pass no flow control, so the scan keeps to the pace of their commits.
			s.log.whenCommitted(s.log.latest(), func() { s.scanCold(h, lane, page.Through+1, now) })
		})
		return
	}
	h.expiry.scanning = false
	if h.expiry.next != 0 {
		h.expiry.lastScan = s.now
	}
	s.planExpiryScan(h)
}
