package shard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// wildcardRule leads from a composite's target that is a pattern to a destination that it matches.
const wildcardRule = "wildcard"

// routeSurvey finds every edge that a message could take now, whether or not one has.
type routeSurvey struct {
	routes    *dispatch.Routes
	directory *directory
	edges     []operate.Route // the lines of the table come first
	places    map[hopKey]int  // in edges
	explored  map[segment.Destination]bool
}

func (li *listings) routes(o *operation) operate.RouteTable {
	s := routeSurvey{routes: &li.config.Routes, directory: li.directory, places: map[hopKey]int{}, explored: map[segment.Destination]bool{}}
	lines := configuredRoutes(s.routes)
	for _, line := range lines {
		s.place(line)
	}
	for _, line := range lines {
		s.exploreLine(line)
	}
	s.addTraffic(li.tally.hops)

	var table operate.RouteTable
	visible := slices.DeleteFunc(s.edges, func(r operate.Route) bool {
		readsSource := o.Reads(r.From)
		if readsSource && o.Reads(r.To) {
			return false
		}
		if table.Hidden++; readsSource && len(table.HiddenFrom) < maxExplained && !slices.Contains(table.HiddenFrom, r.From) {
			table.HiddenFrom = append(table.HiddenFrom, r.From)
		}
		return true
	})
	table.Page = pageOf(o, visible, compareRoutes, func(r operate.Route) operate.Route {
		r.ForwardOnly, r.KeepsUnmatched = whatItKeeps(s.routes, r.From)
		return r
	})
	return table
}

func compareRoutes(a, b operate.Route) int {
	if a.Configured != b.Configured {
		return map[bool]int{true: -1, false: 1}[a.Configured]
	}
	return cmp.Or(compareDestinations(a.From, b.From), compareDestinations(a.To, b.To), strings.Compare(a.Selector, b.Selector))
}

// whatItKeeps reports whether the composites of a destination leave it no message, or only those that no route takes.
func whatItKeeps(routes *dispatch.Routes, d segment.Destination) (none, unmatched bool) {
	for _, c := range routes.Composites {
		if dispatch.Matches(c.Source, d) {
			none, unmatched = none || c.ForwardOnly && !c.KeepUnmatched, unmatched || c.KeepUnmatched
		}
	}
	return none, unmatched && !none
}

func configuredRoutes(routes *dispatch.Routes) []operate.Route {
	var table []operate.Route
	for _, c := range routes.Composites {
		for _, f := range c.Forwards {
			table = append(table, operate.Route{From: c.Source, To: f.To, Rule: "composite", Selector: f.Selector.String(), Configured: true})
		}
	}
	for _, v := range routes.VirtualTopics {
		table = append(table, operate.Route{Rule: "virtual-topic", Configured: true,
			From: segment.Destination{Kind: segment.Topic, Name: v.Topic}, To: segment.Destination{Kind: segment.Queue, Name: v.Prefix + v.Topic + v.Postfix}})
	}
	if m := routes.Mirror; m != nil {
		table = append(table, operate.Route{Rule: "mirror", Configured: true,
			From: segment.Destination{Kind: segment.Queue, Name: ">"}, To: segment.Destination{Kind: segment.Topic, Name: m.Prefix + ">" + m.Postfix}})
	}
	return table
}

// place returns where an edge is, and adds it if it is new.
func (s *routeSurvey) place(edge operate.Route) int {
	key := hopKey{edge.From, edge.To, edge.Selector}
	at, known := s.places[key]
	if !known {
		at = len(s.edges)
		s.places[key], s.edges = at, append(s.edges, edge)
	}
	return at
}

func (s *routeSurvey) exploreLine(line operate.Route) {
	if !dispatch.IsPattern(line.From.Name) {
		s.explore(line.From)
	}
	switch line.Rule {
	case "composite":
		s.explore(line.To)
	case "virtual-topic":
		for _, queue := range slices.Concat(s.directory.Existing(line.To), s.directory.Standing(line.To)) {
			topic, _, fed := s.routes.Source(queue)
			if fed && dispatch.IsPattern(topic.Name) {
				s.place(operate.Route{From: topic, To: queue, Rule: line.Rule})
			} else if fed {
				s.explore(topic)
			}
		}
	}
}

// explore asks the router itself what leads on from a destination, and follows refused hops too, which another message may take.
func (s *routeSurvey) explore(from segment.Destination) {
	if s.explored[from] || len(s.edges) >= maxHops || s.routes.IsDirect(from) {
		return
	}
	s.explored[from] = true
	var onward []dispatch.Hop
	if dispatch.IsPattern(from.Name) {
		for _, match := range s.directory.Existing(from) {
			onward = append(onward, dispatch.Hop{To: match, Rule: wildcardRule})
		}
	} else {
		s.routes.Route(from, &segment.Message{Destination: from}, s.directory, func(hop dispatch.Hop) {
			if hop.From == from {
				onward = append(onward, hop)
			}
		})
	}
	for _, hop := range onward[:min(len(onward), maxHops)] {
		s.place(operate.Route{From: from, To: hop.To, Rule: hop.Rule, Selector: hop.Selector})
		s.explore(hop.To)
	}
}

// addTraffic gives each edge its counts, and each line of the table the sums of the edges that arose from it.
func (s *routeSurvey) addTraffic(hops map[hopKey]*Traffic) {
	lines := slices.IndexFunc(s.edges, func(r operate.Route) bool { return !r.Configured })
	if lines < 0 {
		lines = len(s.edges)
	}
	for _, hop := range hops {
		own := s.place(operate.Route{From: hop.From, To: hop.To, Rule: hop.Rule, Selector: hop.Selector})
		count := func(at int) {
			s.edges[at].Passed, s.edges[at].Refused = s.edges[at].Passed+hop.Passed, s.edges[at].Refused+hop.Refused
		}
		count(own)
		for at, line := range s.edges[:lines] {
			if at != own && line.Rule == hop.Rule && line.Selector == hop.Selector && dispatch.Matches(line.From, hop.From) &&
				(line.Rule != "composite" || line.To == hop.To) {
				count(at)
			}
		}
	}
}
