package shard

import (
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// publish routes a message that the broker has already accepted once, so neither rights nor flow control apply.
func (rt *router) publish(m *segment.Message, notBefore uint64) {
	rt.planRoute(m)
	rt.enact(nil, notBefore)
}

// enact carries out the plan. No message becomes visible before the ticket notBefore has committed.
func (rt *router) enact(conn *connection, notBefore uint64) {
	for i := range rt.plan.messages {
		p := &rt.plan.messages[i]
		m, stops := p.message, rt.plan.stopsOf(p)
		rt.reportRoute(p, stops)
		switch {
		case p.repeated:
			rt.ledger.WaitForAll(conn.caller) // the original may not have committed
			continue
		case p.instead != nil:
			p.instead()
		default:
			rt.distribute(p, stops, notBefore)
		}
		if conn != nil {
			rt.admitPlanned(p, rt.actor(conn))
		} else if p.madeBy != "" {
			rt.admitPlanned(p, p.madeBy)
		}
		if conn != nil && conn.FaultTolerant {
			rt.ledger.NoteAccepted(m.ID)
		}
	}
	rt.plan.reset()
}

// drop gives the plan up, but for what is not a delivery.
func (rt *router) drop(reason string) {
	rt.plan.messages = slices.DeleteFunc(rt.plan.messages, func(p planned) bool {
		if p.instead == nil && !p.repeated && p.message.Trace.Sampled() {
			rt.traceDrop(p.message, reason)
		}
		return p.instead == nil
	})
	rt.enact(nil, 0)
}

// distribute gives a message to its holders. All share one number, and so one
// stored body, unless a holder cannot tell by itself which topic it came through.
func (rt *router) distribute(p *planned, stops []stop, notBefore uint64) {
	m, shared := p.message, rt.plan.holders[:0]
	for _, at := range stops {
		switch h, d := at.holder, at.destination; {
		case h == nil:
			d.counters.Enqueued++
			d.lastUsed = rt.now
			if !d.name.Kind.IsQueue() {
				rt.recents.remember(d, m, notBefore)
			}
			rt.advisor.arrival(d, m, notBefore)
		case h.wide && d.name != m.Destination:
			rt.holdings.keep(forwarded(m, d.name), notBefore, h)
		default:
			shared = append(shared, h)
		}
	}
	if len(shared) > 0 {
		number := rt.holdings.keep(m, notBefore, shared...)
		for i := 0; p.deliveries > 0 && i < len(shared); i++ {
			rt.holdings.countDeliveries(shared[i], number, m, p.deliveries)
		}
	}
	rt.plan.holders = shared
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

func (rt *router) reportRoute(p *planned, stops []stop) {
	m := p.message
	if p.instead != nil {
		return
	}
	rt.tally.countHops(p.hops)
	unrouted := len(stops) == 0 && !p.repeated
	if unrouted {
		rt.tally.unrouted++
		rt.noticeAbout(m, slog.LevelWarn, "a message reached no target and was dropped", "destination", m.Destination)
	}
	if !m.Trace.Sampled() {
		return
	}
	for _, hop := range p.hops {
		rt.traceHop(m, hop)
	}
	switch {
	case p.repeated:
		rt.traceDrop(m, "its producer has sent it before")
	case unrouted:
		rt.traceDrop(m, "it reached no target")
	case !slices.ContainsFunc(stops, func(at stop) bool { return at.holder != nil }):
		rt.traceDrop(m, "no subscriber takes it")
	case len(p.hops) == 0:
		rt.trace(telemetry.Route, m, stops[0].destination.name, time.Time{}, telemetry.RuleKey.String("direct"), telemetry.MatchedKey.Bool(true))
	}
}
