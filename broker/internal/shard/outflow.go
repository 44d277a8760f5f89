package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// outflow bounds what deliveries keep in memory outside the cursors: their
// bodies on the way to clients, and the sessions' records of them until they are settled.
type outflow struct {
	*turn
	agenda *agenda
	memory *memory
	roster *roster

	unaudited int64 // bytes delivered since the last audit
	review    timer

	huge     []hugeDelivery // on their way, oldest first
	carried  map[*segment.Message]bool
	waiting  []*holder // for room among those
	patience timer
}

// hugeDelivery is a message that does not fit in a connection's window.
type hugeDelivery struct {
	message  *segment.Message
	conn     *connection
	end      int64 // the connection's delivered, with it
	deadline time.Time
}

const (
	// narrowWindow is for a client that is behind while too much is on its way to all. Sessions report in smaller steps than that.
	narrowWindow = link.Window/8 + link.Window/32
	// A client has hugePatience, and a second for each hugeRate bytes, to take a huge message that others wait behind.
	hugePatience = 10 * time.Second
	hugeRate     = 1 << 20
	leastCarried = 16 << 20
	// unsettledSize is about what a session needs to keep a delivery until it is settled, and to name it to the shard.
	unsettledSize = 32
	// fewUnsettled is how many deliveries a consumer may always have.
	fewUnsettled = 32 << 10
)

var errHoldsMemory = link.Errorf(link.OverLimit, "the client is too slow to take a large message while others wait for its memory")

func (conn *connection) isFull() bool {
	return conn.unflushed >= link.Window || conn.narrow && conn.unflushed >= narrowWindow
}

// hasRoomFor reports whether a huge message can set out. The largest of them comes on top of their share.
func (of *outflow) hasRoomFor(size int64) bool {
	total, largest := size, size
	for m := range of.carried {
		total, largest = total+int64(m.Size()), max(largest, int64(m.Size()))
	}
	if size < link.Window || total-largest <= max(of.memory.limit()/2, leastCarried) {
		return true
	}
	first := slices.MinFunc(of.huge, func(a, b hugeDelivery) int { return a.deadline.Compare(b.deadline) })
	if !of.now.Before(first.deadline) && !first.conn.closed {
		of.agenda.evict(first.conn, errHoldsMemory)
	}
	// Those who wait ask again then.
	of.timers.set(&of.patience, later(first.deadline, of.now.Add(reviewPeriod)), of.wakeWaiting)
	return false
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// admits reports whether a holder may deliver a message now. If not, it is woken later.
func (of *outflow) admits(h *holder, item *cursors.Item) bool {
	if item.Size() < link.Window || of.carried[item.Message] || of.hasRoomFor(item.Size()) {
		return true
	}
	if !slices.Contains(of.waiting, h) {
		of.waiting = append(of.waiting, h)
	}
	return false
}

func (of *outflow) wakeWaiting() {
	for _, h := range of.waiting {
		of.agenda.wake(h)
	}
	of.waiting = nil
}

// sent follows a delivery.
func (of *outflow) sent(conn *connection, m *segment.Message) {
	size := int64(m.Size())
	conn.delivered, of.unaudited = conn.delivered+size, of.unaudited+size
	if size >= link.Window {
		deadline := of.now.Add(hugePatience + time.Duration(size/hugeRate)*time.Second)
		of.huge, of.carried[m] = append(of.huge, hugeDelivery{m, conn, conn.delivered, deadline}), true
	}
}

// catchUp notes what has reached the clients.
func (of *outflow) catchUp() {
	if of.unaudited >= of.memory.limit()/16 {
		of.audit()
	}
	before := len(of.huge)
	of.huge = slices.DeleteFunc(of.huge, func(d hugeDelivery) bool {
		return d.conn.closed || d.conn.delivered-int64(d.conn.unflushed) >= d.end
	})
	if len(of.huge) < before {
		clear(of.carried)
		for _, d := range of.huge {
			of.carried[d.message] = true
		}
		of.wakeWaiting()
	}
}

// audit narrows every window while too much is on its way, and stops the
// consumers that have the most unsettled while there are too many of those.
func (of *outflow) audit() {
	var unflushed, unsettled, consumers int64
	for _, conn := range of.roster.connections {
		unflushed += int64(max(0, min(conn.unflushed, link.Window)-narrowWindow))
		for _, c := range conn.consumers {
			if count := c.unsettled(); count >= fewUnsettled {
				unsettled, consumers = unsettled+count, consumers+1
			}
		}
	}
	narrow, crowded := unflushed > of.memory.limit()/4, unsettled*unsettledSize > of.memory.limit()
	var freed []*consumer
	for _, conn := range of.roster.connections {
		conn.narrow = narrow
		for _, c := range conn.consumers {
			was := c.crowding
			if c.crowding = crowded && c.unsettled() >= unsettled/consumers; was && !c.crowding {
				freed = append(freed, c)
			}
		}
	}
	slices.SortFunc(freed, func(a, b *consumer) int { return cmp.Compare(a.ID, b.ID) })
	for _, c := range freed {
		of.agenda.feed(c)
	}
	if of.unaudited = 0; crowded {
		of.timers.set(&of.review, of.now.Add(reviewPeriod), of.audit)
	}
}

func (c *consumer) unsettled() (count int64) {
	for _, a := range c.attachments {
		count += int64(a.flights.Len())
	}
	return count
}
