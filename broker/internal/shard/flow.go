package shard

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// Limit names what holds a producer back.
type Limit string

// The limits, by their names in activemq.xml where they have one.
const (
	DestinationMemory Limit = "memoryLimit"
	BrokerMemory      Limit = "memoryUsage"
	StoreSpace        Limit = "storeUsage"
	TempSpace         Limit = "tempUsage"
	StoreOutage       Limit = "store outage"
	// StoreBacklog is memory that the store will free as it catches up, so it never fails a send.
	StoreBacklog Limit = "store backlog"
)

// obstacle is why a message cannot be admitted now.
type obstacle struct {
	limit       Limit
	holder      *holder
	durable     bool
	destination segment.Destination
}

// heldProducer is a producer whose first call does not fit. Its later calls wait behind that one.
type heldProducer struct {
	conn     *connection
	id       uint64
	calls    []heldCall
	obstacle obstacle
	deadline timer
}

type heldCall struct {
	call
	command link.Command
	since   time.Time
}

// flowControl is the producers that are held, in the order in which they will be tried.
type flowControl struct {
	held  []*heldProducer
	stale bool // the configuration has changed, so every plan must be made again
}

func (f *flowControl) recheck() { f.stale = true }

// limitOn returns what keeps a holder from taking another message, if anything does.
func (s *Shard) limitOn(h *holder, durable bool) Limit {
	usage, own, limit := &s.config.Usage, h.cursor.Bytes()+h.arrivingBytes, s.memoryLimit()
	overOwn := h.policy.MemoryLimit > 0 && own >= h.policy.MemoryLimit
	switch {
	case h.dropped:
		return ""
	case durable && s.trouble != nil:
		return StoreOutage
	case durable && usage.StoreLimit > 0 && s.usage.StoredBytes >= usage.StoreLimit:
		return StoreSpace
	case h.pinned && overOwn:
		return DestinationMemory
	case h.pinned && own > 0 && s.memory.cached() >= limit*pinnedPercent/100:
		return BrokerMemory
	case !durable && !h.pinned && h.paged != nil && usage.TempLimit > 0 && s.memory.pagedBytes >= usage.TempLimit:
		return TempSpace
	case s.memory.Used()+s.memory.pagingBytes < limit:
		return ""
	case s.trouble != nil:
		return StoreOutage
	case s.memory.stuck:
		return BrokerMemory
	default:
		return StoreBacklog
	}
}

func (s *Shard) obstacleToPlan() *obstacle {
	for i := range s.plan.messages {
		p := &s.plan.messages[i]
		for _, at := range s.plan.stopsOf(p) {
			if at.holder == nil {
				continue
			}
			durable := s.keepsDurably(at.holder, p.message)
			if limit := s.limitOn(at.holder, durable); limit != "" {
				blocked := &obstacle{limit, at.holder, durable, p.message.Destination}
				if at.destination != nil {
					blocked.destination = at.destination.name
				}
				return blocked
			}
		}
	}
	return nil
}

// admit runs a Send or Commit now if it fits and its producer is not waiting, and otherwise later.
func (s *Shard) admit(c call, producer uint64, command link.Command) {
	p := c.conn.held[producer]
	if p == nil {
		blocked := s.attempt(c, command)
		if blocked == nil {
			return
		}
		p = &heldProducer{conn: c.conn, id: producer, obstacle: *blocked}
		if c.conn.held == nil {
			c.conn.held = map[uint64]*heldProducer{}
		}
		c.conn.held[producer] = p
		s.flow.held = append(s.flow.held, p)
		s.reportBlock(p)
	}
	s.postpone(c)
	p.calls = append(p.calls, heldCall{c, command, s.now})
}

func (s *Shard) reportBlock(p *heldProducer) {
	o := p.obstacle
	s.tally.countBlock(o.limit)
	if o.limit != StoreBacklog {
		s.noticeRarely(string(o.limit)+o.destination.String(), slog.LevelWarn, "a producer is blocked",
			"destination", o.destination, "limit", o.limit, "client", cmp.Or(p.conn.ClientID, p.conn.ID), "remote", p.conn.Remote)
		s.adviseFull(p)
	}
}

// releaseHeld lets the producers go on whose limit has eased, and fails the sends that may wait no longer.
func (s *Shard) releaseHeld() {
	waiting := s.flow.held
	s.flow.held = nil
	var served []*heldProducer
	for _, p := range waiting {
		before := len(p.calls)
		switch s.retry(p); {
		case len(p.calls) == 0:
			s.dismissHeld(p)
		case len(p.calls) < before:
			served = append(served, p) // to the back, so that the others get a turn
		default:
			s.flow.held = append(s.flow.held, p)
		}
	}
	s.flow.held, s.flow.stale = append(s.flow.held, served...), false
}

func (s *Shard) retry(p *heldProducer) {
	for tried := !s.flow.stale; len(p.calls) > 0; tried = false {
		first := p.calls[0]
		limit := s.limitOn(p.obstacle.holder, p.obstacle.durable)
		if limit == "" || !tried {
			blocked := s.attempt(s.resumed(first.call), first.command)
			if blocked == nil {
				s.traceHold(p, first)
				p.calls[0], p.calls = heldCall{}, p.calls[1:]
				continue
			}
			limit, p.obstacle.holder, p.obstacle.durable, p.obstacle.destination = blocked.limit, blocked.holder, blocked.durable, blocked.destination
		}
		if limit != p.obstacle.limit {
			p.obstacle.limit = limit
			s.reportBlock(p)
		}
		patience, fails := s.patience(p.obstacle)
		if deadline := first.since.Add(patience); !fails || s.now.Before(deadline) {
			if fails && p.deadline.when != deadline {
				s.timers.set(&p.deadline, deadline, func() {}) // the turn that it causes does the rest
			}
			return
		}
		s.traceHold(p, first)
		s.finish(s.resumed(first.call), link.Errorf(link.NoSpace, "%s cannot take the message: %s reached", p.obstacle.destination, limit))
		p.calls[0], p.calls = heldCall{}, p.calls[1:]
	}
}

// patience returns how long a send may wait at an obstacle before it fails, if it ever does.
func (s *Shard) patience(o obstacle) (time.Duration, bool) {
	usage, policy := &s.config.Usage, o.holder.policy
	if o.limit == StoreBacklog {
		return 0, false
	}
	if after := cmp.Or(policy.FailAfter, usage.FailAfter); after > 0 {
		return after, true
	}
	return 0, policy.FailIfNoSpace || usage.FailIfNoSpace
}

func (s *Shard) traceHold(p *heldProducer, held heldCall) {
	for _, m := range messagesOf(held.command) {
		if m.Trace.Sampled() {
			s.trace(telemetry.Hold, m, p.obstacle.destination, held.since, telemetry.LimitKey.String(string(p.obstacle.limit)))
		}
	}
}

func (s *Shard) dismissHeld(p *heldProducer) {
	s.timers.stop(&p.deadline)
	delete(p.conn.held, p.id)
	if leaving := p.conn.leaving; leaving != nil {
		s.finishLeaving(p.conn, s.resumed(*leaving))
	}
}

// failHeld refuses all the sends that a connection has waiting.
func (s *Shard) failHeld(conn *connection, reason *link.Error) {
	for _, p := range inOrder(conn.held) {
		for _, held := range p.calls {
			s.finish(s.resumed(held.call), reason)
		}
	}
	s.forgetHeld(conn)
}

// forgetHeld drops a connection's waiting sends without an answer, for an instance that will send them again.
func (s *Shard) forgetHeld(conn *connection) {
	if len(conn.held) == 0 {
		return
	}
	for _, p := range conn.held {
		s.timers.stop(&p.deadline)
	}
	s.flow.held = slices.DeleteFunc(s.flow.held, func(p *heldProducer) bool { return p.conn == conn })
	conn.held, conn.leaving = nil, nil
}
