package shard

import (
	"math"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
)

// handOverStage is how far a graceful stop has come. Each stage ends when the store has caught up.
type handOverStage uint8

const (
	serving handOverStage = iota
	finishingCommands
	pagingOut
	sealing
	stopped
)

// HandOver starts a graceful stop. The shard takes no more commands, and puts
// all that it has only in memory into the store for the next owner.
func (s *Shard) HandOver() {
	if s.handOver == serving {
		s.handOver = finishingCommands
	}
}

// ignoreLink notes that an instance has linked again too late. What was meant for its former link must not reach it.
func (s *Shard) ignoreLink(name string, batch link.Commands) {
	if batch.Resume != nil {
		in := s.findInstance(name)
		in.generation++
		in.linked, in.events = false, link.Events{}
	}
}

func (s *Shard) continueHandOver() {
	for s.handOver != stopped {
		s.log.await(s.log.latest())
		if s.log.committed < s.log.latest() || len(s.memory.reads) > 0 || s.memory.pagingBytes > 0 {
			return
		}
		s.handOver++
		switch s.handOver {
		case pagingOut:
			s.pageOutEverything()
		case sealing:
			s.log.record(state.HandOver{})
		default:
			for _, in := range s.instances {
				in.events.HandedOver = true
			}
			s.effects.Stopped = true
		}
	}
}

func (s *Shard) pageOutEverything() {
	for _, h := range inOrder(s.holders) {
		s.saveHistory(h)
		h.cursor.Shed(math.MaxInt64, func(slot cursors.Slot) { s.pageOut(h, slot) })
		s.shedFlights(h, true)
		s.settleHorizon(h)
	}
	s.declareAll()
	for _, in := range inOrder(s.instances) {
		in.present = len(in.connections) > 0 || in.linked && in.name != s.options.Instance
		s.noteProgress(in)
	}
}
