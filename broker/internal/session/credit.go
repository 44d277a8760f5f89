package session

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/link"
)

// allowance is the books of a consumer whose client gives the credit. The shard
// sees a prefetch of the most that was ever open, of which all but what is open now is used.
type allowance struct {
	inForce           bool
	allowed, received int64 // deliveries since the consumer began
	prefetch          int

	drains    uint64
	drain     *link.Drain // until it is answered
	drainOwed bool        // it has yet to be posted
}

// Allow says how many deliveries in all a consumer with a prefetch of 0 may have, counted from
// its first. Settling frees no places. When the number falls, more may already be on their way.
func (c *Consumer) Allow(total int64) {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	falls := total < c.allowance.allowed
	c.allowance.inForce, c.allowance.allowed = true, total
	if c.owe(); falls {
		c.giveCredit() // ahead of any message that is given back
	}
}

// Drain asks to hear when the consumer has had all that waits for it, or all that it is allowed.
// The answer is a delivery without a message, with the tag that is returned. It replaces an earlier Drain.
func (c *Consumer) Drain() Tag {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	a := &c.allowance
	a.drains++
	a.drain, a.drainOwed = &link.Drain{Header: link.Header{Conn: c.session.id}, Consumer: c.id, Serial: a.drains}, true
	c.owe()
	return Tag(a.drains)
}

func (a *allowance) receive(d *link.Delivery) {
	if d.Message != nil {
		a.received++
	} else if a.drain != nil && a.drain.Serial == d.Number {
		a.drain, a.drainOwed = nil, false
	}
}

// owe has the consumer's credit looked at with the next flush.
func (c *Consumer) owe() {
	if !c.owing {
		c.owing = true
		c.session.hub.owing = append(c.session.hub.owing, c)
	}
}

func (c *Consumer) giveCredit() {
	c.owing = false
	a, h, header := &c.allowance, c.session.hub, link.Header{Conn: c.session.id}
	if c.closed || a.inForce && !c.admitted { // a Subscribe that is sent again starts without credit
		return
	}
	used := c.unsettled.Len() - c.extension
	if a.inForce {
		open := int(a.allowed - a.received)
		if open > a.prefetch {
			a.prefetch, c.resize = open, &link.Resize{Header: header, Consumer: c.id, Prefetch: open}
			h.post(c.resize)
		}
		used = a.prefetch - open
	}
	if credit := c.charged - used; credit != 0 {
		c.charged = used
		h.post(&link.Credit{Header: header, Consumer: c.id, Count: credit})
	}
	if a.drainOwed {
		a.drainOwed = false
		h.post(a.drain)
	}
}

// stillToRelease returns an Ack that is to be sent again, less the messages that it gave back and that have come again since.
func (c *Consumer) stillToRelease(ack *link.Ack) *link.Ack {
	kept := map[link.Ref]bool{}
	for _, d := range c.unsettled.All() {
		kept[d.ref] = true
	}
	rest := *ack
	rest.Refs = slices.DeleteFunc(slices.Clone(ack.Refs), func(ref link.Ref) bool { return kept[ref] })
	return &rest
}
