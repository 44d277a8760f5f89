package shard

import (
	"math"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// handOver is a graceful stop.
type handOver struct {
	*turn
	recents  *recents
	holdings *holdings
	ledger   *ledger.Ledger
	marks    *marks
	memory   *memory
	pager    *pager
	roster   *roster
	shedder  *shedder

	stage handOverStage
}

// handOverStage is how far a graceful stop has come. Each stage ends when the store has caught up.
type handOverStage uint8

const (
	finishingCommands handOverStage = iota
	pagingOut
	sealing
	stopped
)

func (ho *handOver) proceed() {
	for ho.stage != stopped {
		latest := ho.ledger.Latest()
		if ho.ledger.AwaitStored(latest); !ho.ledger.IsStored(latest) || len(ho.pager.reads)+len(ho.pager.moves) > 0 || ho.memory.pagingBytes > 0 {
			return
		}
		ho.stage++
		switch ho.stage {
		case pagingOut:
			ho.pageOutEverything()
		case sealing:
			ho.ledger.Record(state.HandOver{})
		default:
			for _, in := range ho.roster.instances {
				in.events.HandedOver = true
			}
			ho.effects.Stopped = true
		}
	}
}

func (ho *handOver) pageOutEverything() {
	for _, h := range inOrder(ho.holdings.byID) {
		ho.recents.save(h)
		h.cursor.Shed(math.MaxInt64, func(slot cursors.Slot) { ho.shedder.pageOut(h, slot) })
		ho.shedder.shedFlights(h, true)
		ho.marks.takeBack(h)
	}
	ho.ledger.DeclareRiders()
	for _, in := range inOrder(ho.roster.instances) {
		ho.ledger.LogProgress(in.books, len(in.connections) > 0 || in.linked && in.name != ho.options.Instance)
	}
}
