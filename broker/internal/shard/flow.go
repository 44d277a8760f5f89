package shard

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// flowControl holds back the producers whose sends do not fit.
type flowControl struct {
	*turn
	advisor *advisor
	calls   *calls
	intake  *intake
	ledger  *ledger.Ledger
	limits  *limits

	held  []*heldProducer // in the order in which they will be tried
	stale bool            // the configuration has changed, so every plan must be made again
}

func (fc *flowControl) blockedProducers() map[segment.Destination]map[Limit]int {
	blocked := map[segment.Destination]map[Limit]int{}
	for _, p := range fc.held {
		if blocked[p.obstacle.destination] == nil {
			blocked[p.obstacle.destination] = map[Limit]int{}
		}
		blocked[p.obstacle.destination][p.obstacle.limit]++
	}
	return blocked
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

// admit runs a Send or Commit now if it fits and its producer is not waiting, and otherwise later.
func (fc *flowControl) admit(c call, producer uint64, command link.Command) {
	p := c.conn.held[producer]
	if p == nil {
		blocked := fc.intake.attempt(c, command)
		if blocked == nil {
			return
		}
		p = &heldProducer{conn: c.conn, id: producer, obstacle: *blocked}
		if c.conn.held == nil {
			c.conn.held = map[uint64]*heldProducer{}
		}
		c.conn.held[producer] = p
		fc.held = append(fc.held, p)
		fc.reportBlock(p, command)
	}
	c.Postpone()
	p.calls = append(p.calls, heldCall{c, command, fc.now})
}

func (fc *flowControl) reportBlock(p *heldProducer, command link.Command) {
	o := p.obstacle
	fc.tally.countBlock(o.limit)
	if !o.limit.passes() {
		fc.noticeRarely(string(o.limit)+o.destination.String(), slog.LevelWarn, "a producer is blocked",
			"destination", o.destination, "limit", o.limit, "client", cmp.Or(p.conn.ClientID, p.conn.ID), "remote", p.conn.Remote)
		fc.advisor.full(p, command)
	}
}

// releaseHeld lets the producers go on whose limit has eased, and fails the sends that may wait no longer.
func (fc *flowControl) releaseHeld() {
	waiting := fc.held
	fc.held = nil
	var served []*heldProducer
	for _, p := range waiting {
		before := len(p.calls)
		switch fc.retry(p); {
		case len(p.calls) == 0:
			fc.dismissHeld(p)
			continue
		case len(p.calls) < before:
			served = append(served, p) // to the back, so that the others get a turn
		default:
			fc.held = append(fc.held, p)
		}
		if p.obstacle.limit == StoreBacklog {
			fc.ledger.AwaitStored(fc.ledger.Latest())
		}
	}
	fc.held, fc.stale = append(fc.held, served...), false
}

func (fc *flowControl) retry(p *heldProducer) {
	for tried := !fc.stale; len(p.calls) > 0; tried = false {
		first := p.calls[0]
		limit := fc.limits.on(p.obstacle.holder, p.obstacle.durable)
		if limit == "" || !tried {
			var blocked *obstacle
			c := fc.calls.resume(first.call)
			fc.calls.guard(c, func() { blocked = fc.intake.attempt(c, first.command) })
			if blocked == nil {
				fc.traceHold(p, first)
				p.calls[0], p.calls = heldCall{}, p.calls[1:]
				continue
			}
			limit, p.obstacle.holder, p.obstacle.durable, p.obstacle.destination = blocked.limit, blocked.holder, blocked.durable, blocked.destination
		}
		if limit != p.obstacle.limit {
			p.obstacle.limit = limit
			fc.reportBlock(p, first.command)
		}
		patience, fails := fc.patience(p.obstacle)
		if deadline := first.since.Add(patience); !fails || fc.now.Before(deadline) {
			if fails && p.deadline.when != deadline {
				fc.timers.set(&p.deadline, deadline, func() {}) // the turn that it causes does the rest
			}
			return
		}
		fc.traceHold(p, first)
		fc.calls.finish(fc.calls.resume(first.call), link.Errorf(link.NoSpace, "%s cannot take the message: %s reached", p.obstacle.destination, limit))
		p.calls[0], p.calls = heldCall{}, p.calls[1:]
	}
}

// patience returns how long a send may wait at an obstacle before it fails, if it ever does.
func (fc *flowControl) patience(o obstacle) (time.Duration, bool) {
	usage, policy := &fc.config.Usage, o.holder.policy
	if o.limit.passes() {
		return 0, false
	}
	if after := cmp.Or(policy.FailAfter, usage.FailAfter); after > 0 {
		return after, true
	}
	return 0, policy.FailIfNoSpace || usage.FailIfNoSpace
}

func (fc *flowControl) traceHold(p *heldProducer, held heldCall) {
	for _, m := range messagesOf(held.command) {
		if m.Trace.Sampled() {
			fc.trace(telemetry.Hold, m, p.obstacle.destination, held.since, telemetry.LimitKey.String(string(p.obstacle.limit)))
		}
	}
}

func (fc *flowControl) dismissHeld(p *heldProducer) {
	p.deadline.stop()
	delete(p.conn.held, p.id)
	if leaving := p.conn.leaving; leaving != nil {
		fc.calls.finishLeaving(p.conn, fc.calls.resume(*leaving))
	}
}

// failHeld refuses all the sends that a connection has waiting.
func (fc *flowControl) failHeld(conn *connection, reason *link.Error) {
	for _, p := range inOrder(conn.held) {
		for _, held := range p.calls {
			fc.calls.finish(fc.calls.resume(held.call), reason)
		}
	}
	fc.forgetHeld(conn)
}

// forgetHeld drops a connection's waiting sends without an answer, for an instance that will send them again.
func (fc *flowControl) forgetHeld(conn *connection) {
	if len(conn.held) == 0 {
		return
	}
	for _, p := range conn.held {
		p.deadline.stop()
	}
	fc.held = slices.DeleteFunc(fc.held, func(p *heldProducer) bool { return p.conn == conn })
	conn.held, conn.leaving = nil, nil
}
