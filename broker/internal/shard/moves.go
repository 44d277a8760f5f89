package shard

import (
	"cmp"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// moveBatch is messages that have been taken out of their cursors and are read
// back together, to go somewhere else. What must follow them waits in then.
type moveBatch struct {
	moves   []move
	started bool
	then    []func()
}

type move struct {
	holder *holder
	slot   cursors.Slot
	then   func(*segment.Message)
}

// withBody calls then with a message that has been taken out of its cursor,
// reading it back if need be. If it cannot be read, it goes back instead.
func (pg *pager) withBody(h *holder, slot cursors.Slot, then func(*segment.Message)) {
	if slot.Item != nil {
		then(slot.Item.Message)
		return
	}
	if n := len(pg.moves); n == 0 || pg.moves[n-1].started || len(pg.moves[n-1].moves) == fetchCount {
		pg.moves = append(pg.moves, new(moveBatch))
	}
	last := pg.moves[len(pg.moves)-1]
	last.moves = append(last.moves, move{h, slot, then})
}

// startMoves starts the first batch. They go one at a time, and the next gathers meanwhile.
func (pg *pager) startMoves() {
	if len(pg.moves) > 0 && !pg.moves[0].started {
		b := pg.moves[0]
		b.started = true
		slices.SortStableFunc(b.moves, func(x, y move) int { return cmp.Compare(x.slot.Number, y.slot.Number) })
		pg.readMoves(b)
	}
}

func (pg *pager) readMoves(b *moveBatch) {
	if len(b.moves) == 0 {
		pg.moves[0], pg.moves = nil, pg.moves[1:]
		for _, run := range b.then {
			run()
		}
		return
	}
	numbers := roaring64.New()
	for _, m := range b.moves {
		numbers.Add(m.slot.Number)
	}
	pg.read(state.Read{Numbers: numbers, MaxBytes: fetchBytes}, func(page state.Page) {
		for entries := page.Entries; len(b.moves) > 0 && b.moves[0].slot.Number <= page.Through; b.moves = b.moves[1:] {
			m := b.moves[0]
			for len(entries) > 0 && entries[0].Number < m.slot.Number {
				entries = entries[1:]
			}
			if len(entries) > 0 && entries[0].Number == m.slot.Number {
				m.then(entries[0].Message)
			} else if !m.holder.dropped {
				pg.holdings.putBack(m.holder, []cursors.Slot{m.slot})
			}
		}
		pg.afterBacklog(func() { pg.readMoves(b) })
	})
}

// afterBacklog runs a function now or, if much is being written, once that is
// stored. It paces what passes no flow control, such as dead letters.
func (pg *pager) afterBacklog(run func()) {
	var ticket uint64
	if pg.memory.isWritingMuch() {
		ticket = pg.ledger.Latest()
	}
	pg.ledger.WhenStored(ticket, run)
}
