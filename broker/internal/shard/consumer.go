package shard

import (
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// consumer is a client's subscription to queues, topics or both.
type consumer struct {
	*link.Subscribe
	conn     *connection
	parts    []segment.Destination
	selector *selector.Selector

	attachments  map[state.HolderID]*attachment
	subscription *holder  // keeps its share of the topics
	browse       *browser // in place of attachments

	admitted bool // its Subscribe has been answered
	stopped  bool
	prefetch int
	charged  int // how much of the prefetch is used
	pulling  bool
	pullEnds timer
	pace

	starved   []*attachment // that had messages when it had no room
	hungry    bool          // it has room again and is due to be fed
	throttled bool          // it waits for its connection's window
	crowding  bool          // it has so many unsettled that it gets no more
	pages     openPages
}

// hasRoom reports whether the consumer can be given a message now.
func (c *consumer) hasRoom() bool {
	return c.admitted && c.conn.instance.linked && (c.charged < c.prefetch || c.pulling) && !c.conn.isFull() && !c.crowding
}

// starve notes that a consumer had no room for what a holder offered.
func (a *attachment) starve() {
	if c := a.consumer; !a.starved {
		a.starved, c.starved = true, append(c.starved, a)
	}
	a.consumer.awaitWindow()
}

func (c *consumer) awaitWindow() {
	if c.conn.isFull() && !c.throttled {
		c.throttled, c.conn.throttled = true, append(c.conn.throttled, c)
	}
}

// send puts a delivery on the consumer's link.
func (c *consumer) send(d link.Delivery) {
	if c.pulling {
		c.pulling = false
		c.pullEnds.stop()
	}
	if d.Consumer = c.Consumer; d.Message != nil {
		c.charged++
		c.conn.unflushed += d.Message.Size()
	}
	in := c.conn.instance
	if in.events.Deliveries == nil {
		in.events.Deliveries = link.NewDeliveries()
	}
	in.events.Deliveries = append(in.events.Deliveries, d)
}

// flight returns a message that the consumer has, or nil.
func (c *consumer) flight(ref link.Ref) *cursors.Slot {
	if c == nil || c.attachments[ref.Holder] == nil {
		return nil
	}
	return c.attachments[ref.Holder].flights.Get(ref.Number)
}
