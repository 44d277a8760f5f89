package shard

import (
	"slices"
	"time"
)

// readership shares the memory for pages out among the holders that are being read.
type readership struct {
	// The holders that have asked for a page since periodBegan, and in the period before.
	periodBegan     time.Time
	current, former int64

	deferring []*consumer // that have attachments waiting for their turn
}

const readershipPeriod = 5 * time.Second

// openPages keeps a consumer of many cold queues to the pages that it can take. The other queues wait their turn.
type openPages struct {
	open    []*attachment
	waiting []*attachment
}

// pageTurn is an attachment's place in its consumer's openPages.
type pageTurn uint8

const (
	noTurn pageTurn = iota
	awaitsTurn
	hasTurn
)

// shareOf counts a holder among the readers, and returns the size of page that leaves room for each to have two.
func (pg *pager) shareOf(h *holder) int64 {
	if age := pg.now.Sub(pg.periodBegan); age > 2*readershipPeriod {
		pg.periodBegan, pg.current, pg.former = pg.now, 0, 0
	} else if age > readershipPeriod {
		pg.periodBegan, pg.current, pg.former = pg.now, 0, pg.current
	}
	if h.pagedAt.Before(pg.periodBegan) {
		pg.current++
	}
	return pg.memory.limit() / 2 / 2 / max(pg.current, pg.former, 1)
}

func (pg *pager) mostOpen() int { return int(min(max(pg.memory.limit()/4/leastPage, 2), 64)) }

// hasPage reports whether the consumer has yet to take the last page of the attachment's holder.
func (a *attachment) hasPage() bool {
	h := a.holder
	slot, waits := h.cursor.Get(h.pageEnd)
	return waits && slot.Item != nil && (a.starved || a.taking || h.marking.renewing)
}

func (a *attachment) isDoneWithPage() bool {
	return a.turn == 0 || !a.holder.reading && !a.holder.awake && !a.hasPage()
}

// mayOpen reports whether a page may be read for an attachment now. If not, its holder is woken in its turn.
func (pg *pager) mayOpen(a *attachment) bool {
	c := a.consumer
	p := &c.pages
	switch {
	case len(c.attachments) <= pg.mostOpen() && len(p.waiting) == 0:
		return true
	case a.pageTurn == awaitsTurn:
		return false
	case a.pageTurn == noTurn && a.hasPage():
		return len(p.waiting) == 0
	}
	p.open = slices.DeleteFunc(p.open, func(other *attachment) bool { return other == a || other.isDoneWithPage() })
	if a.pageTurn == hasTurn || len(p.open) < pg.mostOpen() && len(p.waiting) == 0 {
		a.pageTurn, p.open = noTurn, append(p.open, a)
		return true
	}
	if a.pageTurn, p.waiting = awaitsTurn, append(p.waiting, a); len(p.waiting) == 1 {
		pg.deferring = append(pg.deferring, c)
	}
	return false
}

// giveTurns wakes the holders whose turn for a page has come.
func (pg *pager) giveTurns() {
	pg.deferring = slices.DeleteFunc(pg.deferring, func(c *consumer) bool {
		p := &c.pages
		p.open = slices.DeleteFunc(p.open, (*attachment).isDoneWithPage)
		for ; len(p.waiting) > 0 && len(p.open) < pg.mostOpen(); p.waiting = p.waiting[1:] {
			a := p.waiting[0]
			a.pageTurn, p.open = hasTurn, append(p.open, a)
			pg.agenda.wake(a.holder)
		}
		return len(p.waiting) == 0
	})
}
