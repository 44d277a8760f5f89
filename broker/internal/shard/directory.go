package shard

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// directory finds destinations, subscriptions and the consumers of patterns by name.
type directory struct {
	*turn
	byName        map[segment.Destination]*destination
	index         dispatch.Index[*destination]
	queueMakers   dispatch.Index[*destination] // the queues that are named by a pattern, as those that make virtual topics' queues are
	queuePatterns dispatch.Index[*consumer]    // to attach them to new queues
	topicPatterns dispatch.Index[*holder]      // likewise for subscriptions and new topics
	durables      map[durableKey]*holder
	durablesOf    map[string][]*holder // by client id
	schedule      *holder              // nil until a message has been scheduled
}

// lastRoute is through which destination the latest forwarded message came to a holder.
type lastRoute struct{ sentTo, via segment.Destination }

func (dir *directory) countProducer(p *link.Announce, change int) {
	for _, part := range p.Destination.Parts() {
		if d := dir.byName[part]; d != nil {
			d.producers, d.lastUsed = max(0, d.producers+change), dir.now
		}
	}
}

// matching returns the destinations that any of the parts match, each once.
func (dir *directory) matching(parts []segment.Destination) []*destination {
	if len(parts) == 1 {
		return dir.index.Find(parts[0])
	}
	var found []*destination
	seen := map[*destination]bool{}
	for _, part := range parts {
		for _, d := range dir.index.Find(part) {
			if !seen[d] {
				seen[d], found = true, append(found, d)
			}
		}
	}
	return found
}

// indexFor keeps the queue makers out of the index, so that no wildcard reaches them.
func (dir *directory) indexFor(d *destination) *dispatch.Index[*destination] {
	if dispatch.IsPattern(d.name.Name) {
		return &dir.queueMakers
	}
	return &dir.index
}

// withOrigin names, for a message that came down a chain of forwards, the last
// link as its original destination. All copies share one stored message, so
// that is worked out again from the routes.
func (dir *directory) withOrigin(h *holder, m *segment.Message) *segment.Message {
	at := h.source(m)
	if at == m.Destination || !m.Original.IsZero() {
		return m
	}
	if h.lastRoute.sentTo != m.Destination {
		h.lastRoute = lastRoute{m.Destination, m.Destination}
		found := false
		dir.config.Routes.Route(m.Destination, m, dir, func(hop dispatch.Hop) {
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

// Existing implements dispatch.Directory, as do the next two.
func (dir *directory) Existing(pattern segment.Destination) []segment.Destination {
	return namesOf(dir.index.Find(pattern))
}

func (dir *directory) Standing(queues segment.Destination) []segment.Destination {
	return slices.DeleteFunc(namesOf(dir.queueMakers.Find(queues)), func(d segment.Destination) bool { return !dir.config.Routes.IsStanding(d) })
}

func namesOf(destinations []*destination) []segment.Destination {
	var names []segment.Destination
	for _, d := range destinations {
		names = append(names, d.name)
	}
	return names
}

func (dir *directory) Wanted(queue segment.Destination, m *segment.Message) bool {
	h := dir.byName[queue].holder
	for _, a := range h.consumers.Candidates(m, queue) {
		if dispatch.Selects(a.consumer.selector, m, queue, 0) {
			return true
		}
	}
	if dir.config.SelectorCache {
		for _, remembered := range h.remembered {
			if dispatch.Selects(remembered, m, queue, 0) {
				return true
			}
		}
	}
	return false
}

// countersFor returns the counters of the destination that a holder's message belongs to.
func (dir *directory) countersFor(h *holder, m *segment.Message) *Counters {
	d := h.destination
	if d == nil && len(h.topics) > 0 {
		if h.lastTopic == nil || h.wide && m != nil && m.Destination != h.lastTopic.name || h.lastTopic.holder.dropped {
			name := h.Destination
			if m != nil {
				name = h.source(m)
			}
			h.lastTopic = dir.byName[name]
		}
		d = h.lastTopic
	}
	if d == nil {
		return &dir.tally.elsewhere
	}
	return &d.counters
}

func (dir *directory) fileDurable(h *holder) {
	dir.durablesOf[h.ClientID] = append(dir.durablesOf[h.ClientID], h)
}

func (dir *directory) unfileDurable(h *holder) {
	if rest := slices.DeleteFunc(dir.durablesOf[h.ClientID], func(k *holder) bool { return k == h }); len(rest) > 0 {
		dir.durablesOf[h.ClientID] = rest
	} else {
		delete(dir.durablesOf, h.ClientID)
	}
}
