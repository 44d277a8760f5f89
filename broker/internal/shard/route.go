package shard

import (
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// router plans where messages go, and then carries the plan out.
type router struct {
	*turn
	advisor      *advisor
	destinations *destinations
	directory    *directory
	recents      *recents
	holdings     *holdings
	ledger       *ledger.Ledger
	limits       *limits

	plan plan // reused by each send
}

// obstacleToPlan returns what keeps the plan from being carried out now, if anything does.
func (rt *router) obstacleToPlan() *obstacle {
	return rt.firstObstacle(false, func(*holder) bool { return true })
}

// obstacleToMove is obstacleToPlan for a message that the store has already, and that only a move can get out of it.
// One that also stays where it is may add a single copy to each holder.
func (rt *router) obstacleToMove(stays bool) *obstacle {
	return rt.firstObstacle(true, func(h *holder) bool { return stays && h.depth()+h.arrivingCount > 0 })
}

func (rt *router) firstObstacle(moves bool, needsStoreSpace func(*holder) bool) *obstacle {
	var bytes int64
	for i := range rt.plan.messages {
		p := &rt.plan.messages[i]
		bytes += int64(p.message.Size())
		for _, at := range rt.plan.stopsOf(p) {
			if at.holder == nil {
				continue
			}
			durable := at.holder.keepsDurably(p.message)
			if limit := rt.limits.onMessage(at.holder, durable, bytes, moves); limit != "" && (limit != StoreSpace || needsStoreSpace(at.holder)) {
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

// plan is where the messages of one command would go. Its slices are reused.
type plan struct {
	messages []planned
	stops    []stop
	holders  []*holder
	choice   []dispatch.Subscriber
}

type planned struct {
	message    *segment.Message
	first, end int            // its stops
	hops       []dispatch.Hop // the decisions that led there
	// instead, if set, takes the message in place of its stops, which then only say what it needs room in.
	instead    func()
	repeated   bool
	madeBy     string // the actor, if the broker has made the message and the history is to take it in
	origin     string // what the history says of where it came from
	deliveries uint32 // by another broker
}

// stop is a holder that gets a message through a destination. Each destination
// that keeps the message also has one stop without a holder.
type stop struct {
	destination *destination
	holder      *holder
}

func (p *plan) stopsOf(m *planned) []stop { return p.stops[m.first:m.end] }

func (p *plan) reset() {
	clear(p.messages)
	p.messages, p.stops = p.messages[:0], p.stops[:0]
}

func (rt *router) planRoute(m *segment.Message) {
	p := planned{message: m, first: len(rt.plan.stops)}
	if d := rt.directory.byName[m.Destination]; d != nil && d.direct {
		rt.planStops(&p, d)
	} else {
		rt.planTargets(&p)
		rt.planPatterns(&p)
	}
	p.end = len(rt.plan.stops)
	rt.plan.messages = append(rt.plan.messages, p)
}

// planInstead adds a message that is not routed, but needs room in the holders if there are any.
func (rt *router) planInstead(m *segment.Message, instead func(), holders ...*holder) {
	first := len(rt.plan.stops)
	for _, h := range holders {
		rt.plan.stops = append(rt.plan.stops, stop{holder: h})
	}
	rt.plan.messages = append(rt.plan.messages, planned{message: m, first: first, end: len(rt.plan.stops), instead: instead})
}

func (rt *router) planTargets(p *planned) {
	var hops []dispatch.Hop
	targets := rt.directory.route(p.message, func(hop dispatch.Hop) { hops = append(hops, hop) })
	p.hops = hops
	for _, name := range targets {
		if d := rt.destinations.target(p.message, name); d != nil {
			rt.planStops(p, d)
		}
	}
}

// maxTracedVerdicts bounds the subscribers' verdicts in one message's trace.
const maxTracedVerdicts = 64

func (rt *router) planStops(p *planned, d *destination) {
	m := p.message
	d.lastUsed = rt.now
	rt.plan.stops = append(rt.plan.stops, stop{destination: d})
	if d.name.Kind.IsQueue() {
		rt.plan.stops = append(rt.plan.stops, stop{d, d.holder})
		return
	}
	choice := rt.plan.choice[:0]
	for _, h := range d.subscribers.Candidates(m, d.name) {
		if h.wants(m, d.name) {
			choice = append(choice, subscriber{h})
		}
	}
	rt.plan.choice = choice
	for _, chosen := range d.holder.policy.Dispatch.Choose(m, d.counters.Enqueued, choice) {
		if chosen, ok := chosen.(subscriber); ok {
			rt.plan.stops = append(rt.plan.stops, stop{d, chosen.holder})
		}
	}
	if m.Trace.Sampled() || m.Persistent && rt.keepsHistory() {
		members := d.subscribers.Members()
		for _, h := range members[:min(len(members), maxTracedVerdicts)] {
			if h.selector != nil {
				p.hops = append(p.hops, subscriptionHop(h, m, d.name))
			}
		}
	}
}

const subscriptionRule = "subscription"

func subscriptionHop(h *holder, m *segment.Message, topic segment.Destination) dispatch.Hop {
	hop := dispatch.Hop{From: topic, To: h.Destination, Rule: subscriptionRule, Selector: h.Selector}
	if !dispatch.Selects(h.selector, m, topic, 0) {
		hop.Refusal = "the selector does not match"
	}
	return hop
}

// planIsDurable reports whether carrying out the plan would log a message.
func (rt *router) planIsDurable() bool {
	for i := range rt.plan.messages {
		p := &rt.plan.messages[i]
		for _, at := range rt.plan.stopsOf(p) {
			if at.holder != nil && at.holder.keepsDurably(p.message) || at.holder == nil && at.destination.retainsDurably(p.message) {
				return true
			}
		}
	}
	return false
}
