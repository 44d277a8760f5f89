package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/selector"
)

// attachments joins consumers to holders, and keeps track of which of them may be served.
type attachments struct {
	*turn
	agenda *agenda
	ledger *ledger.Ledger
}

// attachment is a consumer's place in one holder.
type attachment struct {
	consumer *consumer
	holder   *holder
	turn     uint64 // when it joined or was last served; 0 if it only keeps flights
	groups   int    // how many it owns
	flights  flights
	// watched is the flight that the consumer is taken to be working on.
	watched      uint64
	watchedSince time.Time
	// Invariant: no waiting message below a lane's position is for this
	// consumer, so each is judged once however deep the backlog. Whatever could
	// change a verdict rewinds the position.
	positions [state.Lanes]uint64
	unwanted  *roaring64.Bitmap // cold messages ahead that a scan of their headers ruled out
	consulted uint64            // the last part of an index that has been added to those
	pageTurn  pageTurn
	taking    bool // during a sweep
	starved   bool
}

// turns is whose turn it is among a holder's consumers.
type turns struct {
	lastTurn   uint64
	exclusive  *attachment
	groups     dispatch.Groups[*attachment]
	started    bool // it has had the consumers, or the time, that its policy waits for
	startTimer timer
}

// maxRemembered bounds a queue's selector cache.
const maxRemembered = 256

func (as *attachments) attachToQueue(c *consumer, d *destination) {
	if c.attachments[d.holder.Holder] == nil && as.authorizeSource(c.conn, d.name) == nil {
		as.attach(c, d.holder)
		as.rememberSelector(d, c.selector)
		d.lastUsed = as.now
	}
}

func (as *attachments) attach(c *consumer, h *holder) {
	h.lastTurn++
	a := &attachment{consumer: c, holder: h, turn: h.lastTurn}
	c.attachments[h.Holder] = a
	if h.Kind == state.Destination {
		h.consumers.Add(a, c.selector)
	} else {
		h.consumers.Add(a, nil) // a subscription has already applied it
	}
	as.rank(h)
	as.agenda.wake(h)
}

// attachmentTo returns the consumer's attachment to a holder, or makes one that only keeps flights.
func (c *consumer) attachmentTo(h *holder) *attachment {
	if c.attachments[h.Holder] == nil {
		c.attachments[h.Holder] = &attachment{consumer: c, holder: h}
		h.leavers = append(h.leavers, c.attachments[h.Holder])
	}
	return c.attachments[h.Holder]
}

// detach takes an attachment out of dispatch. It keeps its flights.
func (as *attachments) detach(a *attachment) {
	h := a.holder
	if a.turn == 0 {
		return
	}
	h.consumers.Remove(a)
	h.leavers, a.turn = append(h.leavers, a), 0
	if h.groups.Leave(a) {
		for lane := range uint8(state.Lanes) {
			h.rewind(lane, 0)
		}
	}
	if h.exclusive == a {
		h.exclusive = nil
	}
	if h.destination != nil {
		h.destination.lastUsed = as.now
	}
	as.rank(h)
	as.agenda.wake(h)
}

func (h *holder) rewind(lane uint8, to uint64) {
	for _, a := range h.consumers.Members() {
		a.positions[lane] = min(a.positions[lane], to)
	}
}

func (a *attachment) priority() int {
	if a.holder.policy.UseConsumerPriority {
		return a.consumer.Priority
	}
	return 0
}

func (a *attachment) isExclusive() bool {
	return a.holder.Kind == state.Destination && (a.consumer.Exclusive || a.holder.policy.AllExclusive)
}

func (a *attachment) outranks(other *attachment) bool {
	return a != nil && a.consumer.Priority > other.consumer.Priority
}

// rank follows any change to a holder's consumers or policy.
func (as *attachments) rank(h *holder) {
	members := h.consumers.Members()
	if h.exclusive != nil && !h.exclusive.isExclusive() {
		h.exclusive = nil
	}
	for _, a := range members {
		if a.isExclusive() && (h.exclusive == nil || a.outranks(h.exclusive)) {
			h.exclusive = a
		}
	}
	as.awaitConsumers(h, len(members))
}

// awaitConsumers applies consumersBeforeDispatchStarts and timeBeforeDispatchStarts.
func (as *attachments) awaitConsumers(h *holder, present int) {
	wanted, patience := h.policy.ConsumersBeforeDispatch, h.policy.TimeBeforeDispatch
	switch {
	case h.Kind != state.Destination || wanted == 0 && patience == 0 || wanted > 0 && present >= wanted:
		h.started = true
	case present == 0:
		h.started = false
		h.startTimer.stop()
	case !h.started && !h.startTimer.isSet():
		as.timers.set(&h.startTimer, as.now.Add(cmp.Or(patience, time.Second)), func() {
			h.started = true
			as.agenda.wake(h)
		})
	}
}

// rememberSelector lets a selector-aware virtual topic's queue go on collecting when its consumer has left.
func (as *attachments) rememberSelector(d *destination, compiled *selector.Selector) {
	h, text := d.holder, compiled.String()
	if !as.config.SelectorCache || slices.Contains(h.Selectors, text) {
		return
	}
	if _, rule, ok := as.config.Routes.Source(d.name); !ok || !rule.SelectorAware {
		return
	}
	drop := max(0, len(h.Selectors)+1-maxRemembered)
	if as.config.SingleSelectorCache {
		drop = len(h.Selectors)
	}
	h.Selectors, h.remembered = append(slices.Clone(h.Selectors[drop:]), text), append(h.remembered[drop:], compiled)
	as.ledger.Declare(h.Declare)
}
