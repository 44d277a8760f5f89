package load

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/bits-and-blooms/bitset"

	"github.com/weirmq/weirmq/tools/internal/payload"
)

// AuditError counts the messages that a broker got wrong.
type AuditError struct {
	Lost, Doubled, Invented, Damaged, Reordered, Misrouted int64
}

func (e AuditError) Error() string {
	return fmt.Sprintf("audit failed: %d lost, %d doubled, %d invented, %d damaged, %d out of order, %d at the wrong consumer",
		e.Lost, e.Doubled, e.Invented, e.Damaged, e.Reordered, e.Misrouted)
}

// audit checks that each audience gets each message once and intact, at a
// consumer that asked for it, in order per producer, lane and consumer.
type audit struct {
	run       uint32
	plan      plan
	pool      *payload.Pool
	audiences []audience

	distinct                                         atomic.Int64 // first deliveries, over all audiences
	doubled, invented, damaged, reordered, misrouted atomic.Int64
}

type audience struct {
	mu   sync.Mutex
	seen []bitset.BitSet // sequence numbers, by producer
}

func newAudit(run uint32, producers int, p plan, pool *payload.Pool) *audit {
	a := &audit{run: run, plan: p, pool: pool, audiences: make([]audience, p.audiences)}
	for i := range a.audiences {
		a.audiences[i].seen = make([]bitset.BitSet, producers)
	}
	return a
}

// witness feeds the audit from one consumer's goroutine.
type witness struct {
	audit    *audit
	consumer consumerPlan
	checker  *payload.Checker
	highest  map[uint64]uint32 // sequence number, by producer and lane
}

func (a *audit) witness(consumer int) *witness {
	return &witness{a, a.plan.consumers[consumer], a.pool.Checker(), map[uint64]uint32{}}
}

// see records a delivery. It returns false unless this is the first of one of our messages.
func (w *witness) see(body []byte) (payload.ID, bool) {
	a := w.audit
	audience := &a.audiences[w.consumer.audience]
	id, intact := w.checker.Check(body)
	switch {
	case !intact:
		a.damaged.Add(1)
		return id, false
	case id.Run != a.run || int(id.Producer) >= len(audience.seen):
		a.invented.Add(1)
		return id, false
	case !audience.first(id):
		a.doubled.Add(1)
		return id, false
	}
	a.distinct.Add(1)

	lane := a.plan.laneOf(id)
	if !w.consumer.lanes[lane] {
		a.misrouted.Add(1)
	}
	if key := uint64(id.Producer)<<32 | uint64(lane); id.Seq < w.highest[key] {
		a.reordered.Add(1)
	} else {
		w.highest[key] = id.Seq
	}
	return id, true
}

func (a *audience) first(id payload.ID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	seen := &a.seen[id.Producer]
	repeat := seen.Test(uint(id.Seq))
	seen.Set(uint(id.Seq))
	return !repeat
}

// verdict compares what was seen with the number that each producer sent,
// once the consumers have stopped.
func (a *audit) verdict(sent []uint32) error {
	e := a.faults()
	for i := range a.audiences {
		for producer, n := range sent {
			seen := &a.audiences[i].seen[producer]
			genuine := int64(seen.OnesBetween(0, min(uint(n), seen.Len())))
			e.Lost += int64(n) - genuine
			e.Invented += int64(seen.Count()) - genuine
		}
	}
	return e.orNil()
}

// faults returns those that showed in single deliveries.
func (a *audit) faults() AuditError {
	return AuditError{
		Doubled: a.doubled.Load(), Invented: a.invented.Load(), Damaged: a.damaged.Load(),
		Reordered: a.reordered.Load(), Misrouted: a.misrouted.Load(),
	}
}

func (e AuditError) orNil() error {
	if e != (AuditError{}) {
		return e
	}
	return nil
}
