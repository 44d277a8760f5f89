package shard

import (
	"github.com/weirmq/weirmq/broker/internal/link"
)

// drain tells a consumer when it has had all that waits for it now, or may have no
// more. A client takes that to mean "empty", so no store is too slow to wait for.
func (co *consumers) drain(c *consumer, serial uint64) {
	if c.stopped {
		return
	}
	last := co.holdings.lastNumber
	var check func()
	check = func() {
		if c.charged < c.prefetch && !c.crowding && c.hasToJudge(last) {
			co.timers.set(&c.pullEnds, co.now.Add(pullRecheck), check)
		} else {
			c.send(link.Delivery{Ref: link.Ref{Number: serial}})
		}
	}
	c.pullEnds.stop()
	co.agenda.feed(c)
	check()
}

// hasToJudge reports whether any waiting message up to a number may yet go to the consumer.
func (c *consumer) hasToJudge(last uint64) bool {
	for _, a := range c.attachments {
		h := a.holder
		if a.turn == 0 || !h.started || h.isPaused() || h.exclusive != nil && h.exclusive != a {
			continue
		}
		for lane := range uint8(h.cursor.Lanes()) {
			if slot, ok := h.cursor.Next(lane, a.positions[lane]); ok && slot.Number <= last {
				return true
			}
		}
	}
	return false
}
