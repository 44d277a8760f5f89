package shard

import (
	"slices"
	"strings"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// route returns the destinations that keep a message. What is sent to a queue
// pattern that matches nothing goes to a queue of that very name, so that it is not lost.
func (dir *directory) route(m *segment.Message, observe func(dispatch.Hop)) []segment.Destination {
	targets := dir.config.Routes.Route(m.Destination, m, dir, observe)
	if !namesPattern(m) {
		return targets
	}
	for _, part := range m.Destination.Parts() {
		if part.Kind == segment.Queue && dispatch.IsPattern(part.Name) && len(dir.index.Find(part)) == 0 && !slices.Contains(targets, part) {
			targets = append(targets, part)
		}
	}
	return targets
}

func namesPattern(m *segment.Message) bool { return strings.ContainsAny(m.Destination.Name, "*>") }

// planPatterns serves the subscriptions that cover a whole topic pattern which a client has sent to.
// Each gets one copy under the pattern's own name, whether none or many of its topics exist.
func (rt *router) planPatterns(p *planned) {
	if !namesPattern(p.message) {
		return
	}
	for _, pattern := range p.message.Destination.Parts() {
		if pattern.Kind != segment.Topic || !dispatch.IsPattern(pattern.Name) {
			continue
		}
		literal := &destination{name: pattern}
		for _, h := range rt.directory.topicPatterns.Find(pattern) {
			if !h.covers(pattern) || !h.wants(p.message, pattern) {
				continue
			}
			others := slices.DeleteFunc(rt.plan.stops[p.first:], func(at stop) bool { return at.holder == h && dispatch.Matches(pattern, at.destination.name) })
			rt.plan.stops = append(rt.plan.stops[:p.first+len(others)], stop{literal, h})
		}
	}
}
