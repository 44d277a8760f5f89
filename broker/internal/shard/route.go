package shard

import (
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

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
	job        *state.Job     // if it is to wait in the schedule
	order      *scheduleOrder // if it is a request to the scheduler
	repeated   bool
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

// planSend adds a client's message to the plan.
func (s *Shard) planSend(conn *connection, m *segment.Message, mayRepeat bool) *link.Error {
	if mayRepeat && m.Persistent && s.producers.has(m.ID) {
		s.plan.messages = append(s.plan.messages, planned{message: m, repeated: true})
		return nil
	}
	if m.Destination == schedulerManagement && s.config.Scheduler {
		return s.planScheduleOrder(conn, m)
	}
	if err := s.openForSending(conn, m.Destination); err != nil {
		return err
	}
	return s.planAccepted(s.stamp(m))
}

// planAccepted adds a message to the plan, for the schedule if it asks for that.
func (s *Shard) planAccepted(m *segment.Message) *link.Error {
	job, err := s.firstJob(m)
	if job == nil {
		if err == nil {
			s.planRoute(m)
		}
		return err
	}
	first := len(s.plan.stops)
	s.plan.stops = append(s.plan.stops, stop{holder: s.scheduleHolder()})
	s.plan.messages = append(s.plan.messages, planned{message: m, first: first, end: first + 1, job: job})
	return nil
}

func (s *Shard) planRoute(m *segment.Message) {
	p := planned{message: m, first: len(s.plan.stops)}
	if d := s.destinations[m.Destination]; d != nil && d.direct {
		s.planStops(&p, d)
	} else {
		s.planTargets(&p)
	}
	p.end = len(s.plan.stops)
	s.plan.messages = append(s.plan.messages, p)
}

func (s *Shard) planTargets(p *planned) {
	var hops []dispatch.Hop
	targets := s.config.Routes.Route(p.message.Destination, p.message, directory{s}, func(hop dispatch.Hop) { hops = append(hops, hop) })
	p.hops = hops
	for _, name := range targets {
		d, err := s.ensureDestination(name)
		if err != nil {
			s.noticeAbout(p.message, slog.LevelWarn, "a target gets no copy of a message", "destination", name, "error", err)
			continue
		}
		s.planStops(p, d)
	}
}

// maxTracedVerdicts bounds the subscribers' verdicts in one message's trace.
const maxTracedVerdicts = 64

func (s *Shard) planStops(p *planned, d *destination) {
	m := p.message
	d.lastUsed = s.now
	s.plan.stops = append(s.plan.stops, stop{destination: d})
	if d.name.Kind.IsQueue() {
		s.plan.stops = append(s.plan.stops, stop{d, d.holder})
		return
	}
	choice := s.plan.choice[:0]
	for _, h := range d.subscribers.Candidates(m, d.name) {
		if h.wants(m, d.name) {
			choice = append(choice, subscriber{h})
		}
	}
	s.plan.choice = choice
	for _, chosen := range d.holder.policy.Dispatch.Choose(m, d.counters.Enqueued, choice) {
		if chosen, ok := chosen.(subscriber); ok {
			s.plan.stops = append(s.plan.stops, stop{d, chosen.holder})
		}
	}
	if m.Trace.Sampled() {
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

func (s *Shard) planIsDurable() bool {
	for i := range s.plan.messages {
		p := &s.plan.messages[i]
		if slices.ContainsFunc(s.plan.stopsOf(p), func(at stop) bool { return at.holder != nil && s.keepsDurably(at.holder, p.message) }) {
			return true
		}
	}
	return false
}

// lastRoute is through which destination the latest forwarded message came to a holder.
type lastRoute struct{ sentTo, via segment.Destination }

// withOrigin names, for a message that came down a chain of forwards, the last
// link as its original destination. All copies share one stored message, so
// that is worked out again from the routes.
func (s *Shard) withOrigin(h *holder, m *segment.Message) *segment.Message {
	at := h.source(m)
	if at == m.Destination || !m.Original.IsZero() {
		return m
	}
	if h.lastRoute.sentTo != m.Destination {
		h.lastRoute = lastRoute{m.Destination, m.Destination}
		found := false
		s.config.Routes.Route(m.Destination, m, directory{s}, func(hop dispatch.Hop) {
			if !found && hop.Refusal == "" && dispatch.Matches(hop.To, at) {
				h.lastRoute.via, found = hop.From, true
			}
		})
	}
	if h.lastRoute.via == m.Destination {
		return m
	}
	chained := *m
	chained.Original = h.lastRoute.via
	return &chained
}

// directory shows the shard's destinations to routing.
type directory struct{ *Shard }

func (s directory) Existing(pattern segment.Destination) []segment.Destination {
	return namesOf(s.directory.Find(pattern))
}

func (s directory) Standing(queues segment.Destination) []segment.Destination {
	return namesOf(s.standing.Find(queues))
}

func namesOf(destinations []*destination) []segment.Destination {
	var names []segment.Destination
	for _, d := range destinations {
		names = append(names, d.name)
	}
	return names
}

func (s directory) Wanted(queue segment.Destination, m *segment.Message) bool {
	h := s.destinations[queue].holder
	for _, a := range h.consumers.Candidates(m, queue) {
		if dispatch.Selects(a.consumer.selector, m, queue, 0) {
			return true
		}
	}
	if s.config.SelectorCache {
		for _, remembered := range h.remembered {
			if dispatch.Selects(remembered, m, queue, 0) {
				return true
			}
		}
	}
	return false
}

// stamp applies the timestamp plugin: the broker's clock replaces the sender's, and the time to live is bounded.
func (s *Shard) stamp(m *segment.Message) *segment.Message {
	plugin := s.config.Timestamps
	if plugin == nil || m.Timestamp <= 0 {
		return m
	}
	life := plugin.ZeroExpirationOverride
	if m.Expiration > 0 {
		life = time.Duration(m.Expiration-m.Timestamp) * time.Millisecond
	}
	if plugin.TTLCeiling > 0 {
		life = min(life, plugin.TTLCeiling)
	}
	stamped := *m
	stamped.Timestamp = s.now.UnixMilli()
	if expiration := s.now.Add(life).UnixMilli(); life > 0 && (!plugin.FutureOnly || expiration > m.Expiration) {
		stamped.Expiration = expiration
	}
	return &stamped
}
