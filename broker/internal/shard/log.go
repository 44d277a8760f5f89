package shard

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// logWriter gathers a turn's outcomes into one batch, and keeps what waits
// for the batches that have not committed. Whatever one turn does is atomic.
type logWriter struct {
	ticket    uint64 // of the batch being gathered
	committed uint64
	urgent    uint64 // the latest ticket that the journal knows somebody waits for
	hurry     bool
	writes    uint64 // grows with every outcome, so a caller can tell whether it caused any
	sealed    uint64 // writes as of the last batch

	declares   []state.Record
	records    []state.Record // those that follow the gains
	touched    []*holder      // with gains or losses
	messages   []segment.Entry
	progressed []*instance
	// undeclared are destinations that no durable outcome has needed yet. They
	// ride along with the next batch, and never cause one.
	undeclared []*holder

	waiting []aftermath // for the tickets after committed, in order
}

// aftermath is what happens when a batch has committed.
type aftermath struct {
	arrivals []arrival
	answers  []answer
	then     []func()
}

// latest returns the ticket that covers every outcome so far.
func (l *logWriter) latest() uint64 {
	if l.writes > l.sealed {
		return l.ticket
	}
	return l.ticket - 1
}

// after returns the aftermath of a ticket that has not committed.
func (l *logWriter) after(ticket uint64) *aftermath {
	for uint64(len(l.waiting)) < ticket-l.committed {
		l.waiting = append(l.waiting, aftermath{})
	}
	return &l.waiting[ticket-l.committed-1]
}

// await tells the journal that somebody waits for a ticket.
func (l *logWriter) await(ticket uint64) {
	l.hurry = l.hurry || ticket > max(l.urgent, l.committed)
}

// whenCommitted runs a function once a ticket has committed, which may be at once.
func (l *logWriter) whenCommitted(ticket uint64, run func()) {
	if ticket <= l.committed {
		run()
		return
	}
	l.await(ticket)
	after := l.after(ticket)
	after.then = append(after.then, run)
}

func (l *logWriter) record(r state.Record) {
	l.records = append(l.records, r)
	l.writes++
}

// declare logs a holder's description.
func (l *logWriter) declare(h *holder) {
	h.declared = true
	l.declares = append(l.declares, h.Declare)
	l.writes++
}

func (l *logWriter) touch(h *holder) {
	if !h.declared {
		l.declare(h)
	}
	if len(h.gains) == 0 && len(h.losses) == 0 {
		l.touched = append(l.touched, h)
	}
	l.writes++
}

func (l *logWriter) gain(h *holder, number uint64, lane uint8, paged bool) {
	l.touch(h)
	for i := range h.gains {
		if g := &h.gains[i]; g.Lane == lane && g.Paged == paged {
			g.Numbers = append(g.Numbers, number)
			return
		}
	}
	h.gains = append(h.gains, state.Gain{Holder: h.Holder, Lane: lane, Paged: paged, Numbers: []uint64{number}})
}

func (l *logWriter) lose(h *holder, number uint64) {
	l.touch(h)
	h.losses = append(h.losses, number)
}

// sealBatch returns the turn's batch, or nil if there is nothing to tell the journal.
func (s *Shard) sealBatch() *state.Batch {
	l := &s.log
	if l.writes == l.sealed && !l.hurry {
		return nil
	}
	if l.writes > l.sealed {
		s.declareAll()
	}
	batch := &state.Batch{Ticket: l.ticket, Messages: l.messages, Records: l.declares, PageOut: s.memory.takePageOut(l.ticket)}
	for _, h := range l.touched {
		for _, gain := range h.gains {
			batch.Records = append(batch.Records, gain)
		}
		s.promiseArrivals(h)
	}
	s.logProgress()
	s.producers.log(l)
	batch.Records = append(batch.Records, l.records...)
	for _, h := range l.touched {
		if len(h.losses) > 0 {
			batch.Records = append(batch.Records, state.Lose{Holder: h.Holder, Numbers: h.losses})
		}
		h.gains, h.losses = nil, nil
	}
	if batch.Urgent = l.hurry; l.hurry {
		l.urgent = l.ticket
	}
	l.ticket++
	l.sealed, l.hurry = l.writes, false
	l.declares, l.records, l.touched, l.messages = nil, nil, nil, nil
	return batch
}

func (s *Shard) declareAll() {
	for _, h := range s.log.undeclared {
		if !h.declared && !h.dropped {
			s.log.declare(h)
		}
	}
	s.log.undeclared = nil
}

// Committed says that the batches up to a ticket are in the store, the last in the segment at key.
func (s *Shard) Committed(ticket uint64, key string, span trace.SpanContext) {
	l := &s.log
	for l.committed < ticket {
		l.committed++
		if len(l.waiting) == 0 {
			continue
		}
		after := l.waiting[0]
		l.waiting[0] = aftermath{}
		l.waiting = l.waiting[1:]
		for _, a := range after.arrivals {
			if m := a.slot.Item.Message; a.written && m.Trace.Sampled() {
				s.trace(telemetry.Commit, m, m.Destination, a.slot.Item.Since, telemetry.SegmentKey.String(key))
				s.effects.Facts[len(s.effects.Facts)-1].Link = span
			}
			s.arriveLate(a)
		}
		for _, a := range after.answers {
			a.give()
		}
		for _, run := range after.then {
			run()
		}
	}
}
