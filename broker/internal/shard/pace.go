package shard

import "time"

// pacing slows a producer that waits for nothing to the speed of a consumer that
// is nearly as fast. That is cheaper than paging out what is about to be delivered.
type pacing struct {
	since   time.Time // when the period began; zero while the backlog is small
	taken   int64     // bytes delivered in it
	keepsUp bool
	ends    timer
}

// A consumer keeps up while it takes briskRate bytes a second, measured over pacePeriod.
const (
	briskRate  = 16 << 20
	pacePeriod = 100 * time.Millisecond
)

// briskBacklog is how far a producer may run ahead of a consumer that keeps up.
func (m *memory) briskBacklog() int64 { return min(4<<20, m.limit()/8) }

// obstacleToPace returns a holder of the plan whose consumers should have the processor first, if there is one.
func (rt *router) obstacleToPace() *obstacle {
	for i := range rt.plan.messages {
		p := &rt.plan.messages[i]
		for _, at := range rt.plan.stopsOf(p) {
			if at.holder != nil && !p.message.Persistent && rt.limits.paces(at.holder) {
				return &obstacle{limit: ConsumerPace, holder: at.holder, destination: p.message.Destination}
			}
		}
	}
	return nil
}

func (ls *limits) paces(h *holder) bool {
	p, backlog, most := &h.pacing, h.cursor.PendingBytes(), ls.memory.briskBacklog()
	if backlog <= most/2 || h.cursor.ColdLen() > 0 || len(h.consumers.Members()) == 0 || !h.policy.ProducerFlowControl {
		p.since = time.Time{}
		return false
	}
	if p.since.IsZero() {
		if backlog < most {
			return false
		}
		p.since, p.taken, p.keepsUp = ls.now, 0, true
	} else if elapsed := ls.now.Sub(p.since); elapsed >= pacePeriod {
		p.since, p.taken, p.keepsUp = ls.now, 0, float64(p.taken) >= briskRate*elapsed.Seconds()
	}
	if p.keepsUp && !p.ends.isSet() {
		ls.timers.set(&p.ends, p.since.Add(pacePeriod), func() {}) // the turn that it causes does the rest
	}
	return p.keepsUp
}
