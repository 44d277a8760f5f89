package shard

import (
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// attempt runs a Send or Commit, unless flow control is in the way. A send is
// planned first and changes nothing until the whole plan is known to fit.
func (s *Shard) attempt(c call, command link.Command) *obstacle {
	defer s.plan.reset()
	commit, _ := command.(*link.Commit)
	// A client repeats a transaction only if it is an XA branch whose commit went unanswered. The
	// sequences of any other may well be lower than stored ones, since branches end in any order.
	mayRepeat := c.conn.Reconnected && (commit == nil || s.producers.has(committedBranch(commit.XID)))
	for _, m := range messagesOf(command) {
		if err := s.planSend(c.conn, m, mayRepeat); err != nil {
			s.finish(c, err)
			return nil
		}
	}
	if blocked := s.obstacleToPlan(); blocked != nil {
		return blocked
	}
	switch {
	case commit == nil:
		s.enact(c.conn, 0)
	case commit.XID != "":
		s.finish(c, s.prepare(c.conn, commit))
		return nil
	default:
		if err := s.commit(c.conn, commit); err != nil {
			s.finish(c, err)
			return nil
		}
		c.conn.awaited = max(c.conn.awaited, c.conn.written)
	}
	s.finish(c, nil)
	return nil
}

func messagesOf(command link.Command) []*segment.Message {
	if commit, ok := command.(*link.Commit); ok {
		return commit.Messages
	}
	return []*segment.Message{command.(*link.Send).Message}
}

// commit makes the planned messages and a transaction's settlements take effect in one batch.
func (s *Shard) commit(conn *connection, commit *link.Commit) *link.Error {
	stored, err := s.checkSettlements(conn, commit.Settlements)
	if err != nil {
		return err
	}
	var notBefore uint64
	if stored || s.planIsDurable() {
		notBefore = s.log.ticket
	}
	s.enact(conn, notBefore)
	for _, settlement := range commit.Settlements {
		s.settle(conn.instance.consumers[settlement.Consumer], settlement)
	}
	return nil
}

// publish routes a message that the broker has already accepted once, so neither rights nor flow control apply.
func (s *Shard) publish(m *segment.Message, notBefore uint64) {
	s.planRoute(m)
	s.enact(nil, notBefore)
}

// enact carries out the plan. No message becomes visible before the ticket notBefore has committed.
func (s *Shard) enact(conn *connection, notBefore uint64) {
	for i := range s.plan.messages {
		p := &s.plan.messages[i]
		if p.order != nil {
			s.takeScheduleOrder(p.order)
			continue
		}
		m, stops := p.message, s.plan.stopsOf(p)
		s.reportRoute(p, stops)
		switch {
		case p.repeated:
			conn.awaited = s.log.latest() // the original may not have committed
			continue
		case p.job != nil:
			s.scheduleJob(m, *p.job, 0)
		default:
			s.distribute(m, stops, notBefore)
		}
		if conn != nil && conn.FaultTolerant && m.Persistent {
			s.producers.note(m.ID)
		}
	}
	s.plan.reset()
}

// distribute gives a message to its holders. All share one number, and so one
// stored body, unless a holder cannot tell by itself which topic it came through.
func (s *Shard) distribute(m *segment.Message, stops []stop, notBefore uint64) {
	shared := s.plan.holders[:0]
	for _, at := range stops {
		switch h, d := at.holder, at.destination; {
		case h == nil:
			d.counters.Enqueued++
			d.lastUsed = s.now
			if !d.name.Kind.IsQueue() {
				s.remember(d, m)
			}
			s.adviseArrival(d, m, notBefore)
		case h.wide && d.name != m.Destination:
			s.keep(forwarded(m, d.name), notBefore, h)
		default:
			shared = append(shared, h)
		}
	}
	if len(shared) > 0 {
		s.keep(m, notBefore, shared...)
	}
	s.plan.holders = shared
}

// forwarded returns the message as it appears at another destination.
func forwarded(m *segment.Message, to segment.Destination) *segment.Message {
	if m.Destination == to {
		return m
	}
	moved := *m
	if moved.Destination = to; moved.Original.IsZero() {
		moved.Original = m.Destination
	}
	return &moved
}

// arrival is a message that enters a holder when a batch has committed.
type arrival struct {
	holder  *holder
	slot    cursors.Slot
	first   bool // of those that share its item
	written bool // first, and the batch has its body
}

// keep numbers a message and puts it into holders. It waits for its own commit
// if it needs one, and for any earlier message on its way to one of the same
// holders, which keeps every holder in order of number.
func (s *Shard) keep(m *segment.Message, notBefore uint64, holders ...*holder) uint64 {
	number, item := s.newNumber(), cursors.NewItem(m, s.now)
	ticket, written := notBefore, false
	for _, h := range holders {
		ticket = max(ticket, h.arriving)
		if s.keepsDurably(h, m) {
			s.log.gain(h, number, h.laneFor(m), false)
			written = true
		}
	}
	if written {
		s.log.messages = append(s.log.messages, segment.Entry{Number: number, Message: m})
		ticket = s.log.ticket
	}
	s.log.await(ticket)
	for i, h := range holders {
		slot := cursors.Slot{Number: number, Item: item, Lane: h.laneFor(m), Stored: s.keepsDurably(h, m)}
		if ticket <= s.log.committed {
			s.arrive(h, slot)
			continue
		}
		a := arrival{holder: h, slot: slot, first: i == 0, written: i == 0 && written}
		h.arriving = ticket
		s.memory.Hold(item)
		s.countArriving(a, 1)
		after := s.log.after(ticket)
		after.arrivals = append(after.arrivals, a)
	}
	return number
}

func (s *Shard) countArriving(a arrival, sign int64) {
	size := sign * int64(a.slot.Item.Message.Size())
	a.holder.arrivingBytes += size
	if a.first {
		s.memory.arrivingBytes += size
	}
}

func (s *Shard) arriveLate(a arrival) {
	s.countArriving(a, -1)
	if !a.holder.dropped {
		s.arrive(a.holder, a.slot)
	}
	s.memory.Release(a.slot.Item)
}

func (s *Shard) arrive(h *holder, slot cursors.Slot) {
	if h.cursor.Len() == 0 {
		h.oldest = s.now.UnixMilli()
	}
	h.cursor.Add(slot)
	s.watchExpiry(h, slot.Item.Message.Expiration)
	s.wake(h)
}

func (s *Shard) reportRoute(p *planned, stops []stop) {
	m := p.message
	s.tally.countHops(p.hops)
	unrouted := len(stops) == 0 && !p.repeated
	if unrouted {
		s.tally.unrouted++
		s.noticeAbout(m, slog.LevelWarn, "a message reached no target and was dropped", "destination", m.Destination)
	}
	if !m.Trace.Sampled() {
		return
	}
	for _, hop := range p.hops {
		s.traceHop(m, hop)
	}
	switch {
	case p.repeated:
		s.traceDrop(m, "its producer has sent it before")
	case unrouted:
		s.traceDrop(m, "it reached no target")
	case !slices.ContainsFunc(stops, func(at stop) bool { return at.holder != nil }):
		s.traceDrop(m, "no subscriber takes it")
	case len(p.hops) == 0 && p.job == nil:
		s.trace(telemetry.Route, m, stops[0].destination.name, time.Time{}, telemetry.RuleKey.String("direct"), telemetry.MatchedKey.Bool(true))
	}
}
