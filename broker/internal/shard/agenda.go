package shard

import (
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// agenda is work that is due before the turn ends. It is how a part asks for something of the parts above it.
type agenda struct {
	advised   []*holder // served first, so that a temporary destination is known before a message names it
	awake     []*holder // to be swept
	hungry    []*consumer
	expiring  []*holder // whose first expiry has come closer
	evictions []eviction
	inquiries []inquiry
}

type eviction struct {
	conn   *connection
	reason *link.Error
}

// evict has a connection closed.
func (ag *agenda) evict(conn *connection, reason *link.Error) {
	ag.evictions = append(ag.evictions, eviction{conn, reason})
}

func (ag *agenda) wake(h *holder) {
	if !h.awake {
		h.awake = true
		ag.awake = append(ag.awake, h)
	}
}

// feed notes that a consumer may have room again.
func (ag *agenda) feed(c *consumer) {
	if !c.hungry && (len(c.starved) > 0 || c.browse != nil) {
		c.hungry = true
		ag.hungry = append(ag.hungry, c)
	}
}

// watchExpiry notes that a waiting message expires at a time in milliseconds, or with 0 never.
func (ag *agenda) watchExpiry(h *holder, at int64) {
	e := &h.expiry
	if at <= 0 || e.next != 0 && e.next <= at || h.Kind == state.Schedule || h.Kind == state.Branch || h.isTopic() && h.Kind != state.Retained {
		return
	}
	e.next = at
	ag.expiring = append(ag.expiring, h)
}
