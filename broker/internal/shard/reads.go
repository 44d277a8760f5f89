package shard

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// pager reads messages back from the store.
type pager struct {
	*turn
	agenda    *agenda
	directory *directory
	holdings  *holdings
	indexes   *indexes
	ledger    *ledger.Ledger
	memory    *memory
	outflow   *outflow

	reads    map[uint64]*read // waiting or under way
	lastRead uint64
	// Reads of huge messages have a queue of their own, so that nobody else waits behind them.
	ordinary, huge readQueue
	moves          []*moveBatch
	readership
}

// read is a request to the store. It starts only when there is memory for
// its MaxBytes, and one that meets a larger message queues again with that size.
type read struct {
	state.Read
	then  func(state.Page)
	queue *readQueue

	// A page for a holder's consumers starts at from, and is dropped if that is no longer cold when its turn comes.
	holder *holder
	from   uint64
	ahead  bool // no consumer waits for it yet
}

type readQueue struct {
	waiting []*read // by id
	bytes   int64   // of those under way
}

func (pg *pager) read(r state.Read, then func(state.Page)) { pg.submit(&read{Read: r, then: then}) }

func (pg *pager) submit(r *read) {
	pg.lastRead++
	r.ID, r.Strict = pg.lastRead, true
	pg.reads[r.ID] = r
	pg.ordinary.add(r)
}

func (q *readQueue) add(r *read) {
	at, _ := slices.BinarySearchFunc(q.waiting, r.ID, func(other *read, id uint64) int { return cmp.Compare(other.ID, id) })
	q.waiting, r.queue = slices.Insert(q.waiting, at, r), q
}

// startReads starts the reads that there is memory for.
func (pg *pager) startReads() {
	pg.startMoves()
	for _, q := range []*readQueue{&pg.ordinary, &pg.huge} {
		for len(q.waiting) > 0 {
			r := q.waiting[0]
			needless := r.holder != nil && (pg.handingOver || !r.holder.isCold(r.from))
			if !needless && !pg.hasRoomFor(r) {
				break
			}
			if q.waiting[0], q.waiting = nil, q.waiting[1:]; needless {
				delete(pg.reads, r.ID)
				r.then(state.Page{})
				continue
			}
			q.bytes += int64(r.MaxBytes)
			var ticket uint64
			if !r.Numbers.IsEmpty() {
				ticket = pg.holdings.storedBy(r.Numbers.Maximum())
			}
			pg.ledger.WhenStored(ticket, func() { pg.effects.Reads = append(pg.effects.Reads, r.Read) })
		}
	}
}

func (pg *pager) hasRoomFor(r *read) bool {
	m, bytes := pg.memory, r.queue.bytes+int64(r.MaxBytes)
	if r.queue.bytes > 0 && bytes > m.limit()/4 {
		return false
	}
	// A huge message that could not be passed on would only be shed again.
	return r.queue != &pg.huge || pg.handingOver || (!m.isShort() || m.stuck) && pg.outflow.hasRoomFor(bytes)
}

// loaded takes the answer to a read.
func (pg *pager) loaded(page state.Page) {
	r := pg.reads[page.ID]
	if r == nil {
		return
	}
	r.queue.bytes -= int64(r.MaxBytes)
	isHuge := int64(page.Needs) >= min(link.Window, pg.memory.limit()/8)
	switch {
	case page.Needs == 0 || isHuge && r.ahead:
		delete(pg.reads, r.ID)
		r.then(page)
	case isHuge:
		r.MaxBytes = page.Needs
		pg.huge.add(r)
	default:
		r.MaxBytes = page.Needs
		pg.ordinary.add(r)
	}
}

// noteDamage stops a holder at a message that cannot be read. Nothing is skipped, and it tries again later.
func (pg *pager) noteDamage(h *holder, err error) {
	h.damage = err
	pg.notice(slog.LevelError, "messages cannot be read from the store, so their destination stops at them; see weirmq inspect",
		"destination", h.Destination, "subscription", h.Name, "error", err)
	pg.timers.set(&h.retry, pg.now.Add(damageRetry), func() {
		h.damage = nil
		pg.agenda.wake(h)
	})
}
