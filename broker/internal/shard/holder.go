package shard

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// holder is anything that keeps messages for later: a queue, a subscription,
// the schedule or a prepared branch.
//
// Invariant: each of its messages is in exactly one of the cursor, an
// attachment's flights, a branch's locks, or a read that is about to move it.
// Numbers enter the cursor in ascending order, so none lands behind a consumer.
type holder struct {
	state.Declare
	dropped   bool
	storeless bool // it ends with a connection, or the broker is configured not to be persistent
	policy    *config.Policy
	pinned    bool // a vm cursor: producers wait rather than messages leave memory
	cursor    *cursors.Cursor
	inFlight  int
	counts    state.Counts // earlier deliveries
	marking   marking
	oldest    int64 // about the timestamp of the first waiting message
	firstAge  firstAge

	// What is on its way in: the ticket that the latest arrival waits for, and how much all are.
	arriving      uint64
	arrivingCount int
	arrivingBytes int64

	consumers dispatch.Audience[*attachment]
	leavers   []*attachment // of stopped consumers, which only keep flights
	turns
	awake  bool  // it is due for a sweep
	halted timer // set after a sweep has panicked
	paging
	pacing        pacing
	evictionOrder *evictionOrder
	expiry        expiryWatch

	destination *destination // of a queue or topic
	lastRoute   lastRoute
	remembered  []*selector.Selector // its selector cache
	subscription
	deviceShare

	bridgedFrom string // the broker whose temporary destination it stands for
}

// keepsDurably reports whether a crash must not take the message from this holder.
func (h *holder) keepsDurably(m *segment.Message) bool {
	return !h.storeless && (m.Persistent && h.Kind != state.Subscriber || h.Kind == state.Schedule || h.Kind == state.Branch || h.Kind == state.Retained)
}

// isTopic reports whether the holder keeps only what topics replay, and nothing that waits.
func (h *holder) isTopic() bool {
	return h.Kind == state.Destination && !h.Destination.Kind.IsQueue() || h.Kind == state.Retained
}

func (h *holder) isVM() bool {
	return h.Kind == state.Destination && h.policy.VMQueueCursor ||
		h.Kind == state.Subscriber && h.policy.VMSubscriberCursor ||
		h.Kind == state.Durable && h.policy.VMDurableCursor
}

// isVolatile reports whether a crash takes the message from this holder.
func (h *holder) isVolatile(slot cursors.Slot) bool {
	return !slot.Stored || h.paged != nil && h.paged.Contains(slot.Number)
}

func (h *holder) laneFor(m *segment.Message) uint8 {
	if h.policy.Prioritized && h.Kind != state.Schedule && h.Kind != state.Branch && !h.isTopic() {
		return min(m.Priority, state.Lanes-1)
	}
	return 0
}

// source returns the destination that a consumer takes this message from.
func (h *holder) source(m *segment.Message) segment.Destination {
	if h.wide || h.Destination.IsZero() {
		return m.Destination
	}
	return h.Destination
}

// deliveries returns how many times a message may have been delivered before.
func (h *holder) deliveries(number uint64) uint32 {
	if count := h.counts.Get(number); count > 0 || number > h.marking.inherited {
		return count
	}
	return 1
}

func (h *holder) depth() int { return h.cursor.Len() + h.inFlight }

// headers returns a message, at least without its body, if the shard has or needs it.
func (h *holder) headers(slot cursors.Slot) *segment.Message {
	if slot.Item != nil {
		return slot.Item.Message
	}
	if item := h.headersOnly[slot.Number]; item != nil {
		return item.Message
	}
	return nil
}

// find returns a message that waits or is in flight.
func (h *holder) find(number uint64) (cursors.Slot, bool) {
	if slot, ok := h.cursor.Get(number); ok {
		return slot, true
	}
	for _, a := range h.attachments() {
		if slot := a.flights.Get(number); slot != nil {
			return *slot, true
		}
	}
	return cursors.Slot{}, false
}

// attachments returns all that may have flights.
func (h *holder) attachments() []*attachment {
	if len(h.leavers) == 0 {
		return h.consumers.Members()
	}
	return append(h.leavers[:len(h.leavers):len(h.leavers)], h.consumers.Members()...)
}

// numbers returns what waits in each lane, and with flights set what is in flight too.
func (h *holder) numbers(flights bool) []*roaring64.Bitmap {
	lanes := make([]*roaring64.Bitmap, max(1, h.cursor.Lanes()))
	for lane := range lanes {
		lanes[lane] = h.cursor.Cold(uint8(lane), 0, h.cursor.ColdLen())
	}
	for slot := range h.cursor.Hot() {
		lanes[slot.Lane].Add(slot.Number)
	}
	if flights {
		for _, a := range h.attachments() {
			for _, slot := range a.flights.All() {
				lanes[min(int(slot.Lane), len(lanes)-1)].Add(slot.Number)
			}
		}
	}
	return lanes
}
