package shard

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// evictor keeps slow subscribers within their pending message limit.
type evictor struct {
	*turn
	advisor     *advisor
	deadLetters *deadLetters
	directory   *directory
	holdings    *holdings
	pager       *pager
}

// evictOverLimit tells of slow consumers, and applies a non-durable subscriber's pending message limit.
func (ev *evictor) evictOverLimit(h *holder) {
	if h.Kind == state.Destination && h.policy.Advise.SlowConsumers {
		ev.advisor.noteBacklog(h)
	}
	c := h.consumer()
	if h.Kind != state.Subscriber && h.Kind != state.Durable || c == nil {
		return
	}
	// What fits in the prefetch window and only waits for the socket is not pending.
	pending := h.cursor.Len() - max(0, c.prefetch-c.charged)
	if ev.advisor.notePending(h, c, pending); h.Kind == state.Durable {
		return
	}
	limit, limited := h.policy.PendingLimit+int(h.policy.PendingRate*float64(c.prefetch)), h.policy.LimitsPending
	if c.PendingLimit > 0 && (!limited || c.PendingLimit < limit) {
		limit, limited = c.PendingLimit, true
	}
	// A subscriber that pulls has no window, and would never get a message if none could wait.
	if limit = max(limit, 1-c.prefetch); !limited || pending <= limit {
		return
	}
	for _, slot := range h.takeVictims(pending - limit) {
		ev.pager.withBody(h, slot, func(m *segment.Message) {
			ev.noteEviction(h, c, m)
			// A dead letter may come back to this subscriber, and must not then make another.
			if !isDeadLetter(m) && (m.Persistent || h.policy.DeadLetters.ProcessNonPersistent) {
				ev.deadLetters.send(h, slot.Number, m, "java.lang.Throwable: TopicSubDiscard. ID:"+c.ID, false)
			}
			ev.holdings.forget(h, slot)
		})
	}
}

const overPendingLimit = "the subscriber is over its pending message limit"

func (ev *evictor) noteEviction(h *holder, c *consumer, m *segment.Message) {
	h.evicted++
	ev.directory.countersFor(h, m).Evicted++
	if m.Trace.Sampled() {
		ev.trace(telemetry.Evict, m, h.source(m), time.Time{}, telemetry.ConsumerKey.String(c.ID), telemetry.ReasonKey.String(overPendingLimit))
	}
	if h.policy.Advise.Discarded {
		ev.advisor.message("MessageDiscarded", h, m, textProperty("consumerId", c.ID), countProperty("discardedCount", h.evicted))
	}
}
