package shard

import (
	"slices"
	"strings"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// planPatterns serves the subscriptions that cover a whole topic pattern which a client has sent to.
// Each gets one copy under the pattern's own name, whether none or many of its topics exist.
func (rt *router) planPatterns(p *planned) {
	if !strings.ContainsAny(p.message.Destination.Name, "*>") {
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
