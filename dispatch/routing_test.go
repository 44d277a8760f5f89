package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// directory lists the destinations that exist. Queues with "picky" in their name want nothing.
type directory string

func (names directory) Existing(pattern segment.Destination) []segment.Destination {
	return slices.DeleteFunc(queue(string(names)).Parts(), func(d segment.Destination) bool { return !Matches(pattern, d) })
}

func (directory) Standing(segment.Destination) []segment.Destination { return nil }

func (directory) Wanted(queue segment.Destination, _ *segment.Message) bool {
	return !strings.Contains(queue.Name, "picky")
}

// composite takes targets of the form "name" or "name if selector".
func composite(source string, targets ...string) Composite {
	c := Composite{Source: queue(source), ForwardOnly: true}
	for _, target := range targets {
		name, condition, filtered := strings.Cut(target, " if ")
		forward := Forward{To: queue(name)}
		if filtered {
			var err error
			if forward.Selector, err = selector.Compile(condition); err != nil {
				panic(err)
			}
		}
		c.Forwards = append(c.Forwards, forward)
	}
	return c
}

func composites(list ...Composite) Routes { return Routes{Composites: list} }

func TestRoute(t *testing.T) {
	keeping, fallback, fallbackUnused := composite("in", "a"), composite("in", "a if JMSType = 'no'"), composite("in", "a")
	keeping.ForwardOnly, fallback.KeepUnmatched, fallbackUnused.KeepUnmatched = false, true, true
	keepingBoth := keeping
	keepingBoth.KeepUnmatched = true
	virtual := []VirtualTopic{{Topic: "v.>", Prefix: "C.*."}}
	for name, tc := range map[string]struct {
		routes   Routes
		to, want string
	}{
		"no route":         {Routes{}, "in", "in"},
		"list":             {Routes{}, "a, topic://b,a", "a topic://b"},
		"pattern":          {Routes{}, "w.*", "w.1 w.2"},
		"no match":         {Routes{}, "none.*", ""},
		"forward only":     {composites(composite("in", "a", "topic://b")), "in", "a topic://b"},
		"keeping":          {composites(keeping), "in", "a in"},
		"keeping all":      {composites(keepingBoth), "in", "a in"},
		"unmatched kept":   {composites(fallback), "in", "in"},
		"matched not kept": {composites(fallbackUnused), "in", "a"},
		"filters":          {composites(composite("in", "a if JMSType = 'yes'", "b if JMSType = 'no'")), "in", "a"},
		"diamond":          {composites(composite("in", "a", "b"), composite("a", "c"), composite("b", "c")), "in", "c"},
		"wildcard target":  {composites(composite("in", "w.>.", "none.>")), "in", "w.1 w.2"},
		"wildcard source":  {composites(composite("in.*", "a")), "in.x", "a"},
		"existing only":    {Routes{Composites: []Composite{composite("in", "w.1", "new")}, ExistingTargetsOnly: true}, "in", "w.1"},
		"virtual topic":    {Routes{VirtualTopics: virtual}, "topic://v.t", "C.a.v.t C.picky.v.t topic://v.t"},
		"selector aware":   {Routes{VirtualTopics: []VirtualTopic{{Topic: ">", Prefix: "C.*.", SelectorAware: true}}}, "topic://v.t", "C.a.v.t topic://v.t"},
		"into a virtual":   {Routes{Composites: []Composite{composite("in", "topic://v.t")}, VirtualTopics: virtual}, "in", "C.a.v.t C.picky.v.t topic://v.t"},
		"mirror":           {Routes{Mirror: &Mirror{"m.", ".x"}}, "in", "in topic://m.in.x"},
		"loop by a mirror": {Routes{Composites: []Composite{composite("topic://m.>", "in")}, Mirror: &Mirror{Prefix: "m."}}, "in", "in"},
	} {
		targets := tc.routes.Route(queue(tc.to), &segment.Message{Type: "yes"}, directory("w.1,w.2,C.a.v.t,C.picky.v.t,C.a.v.other"), nil)
		if got := strings.ReplaceAll(fmt.Sprint(targets), "queue://", ""); got != "["+tc.want+"]" {
			t.Errorf("%s: got %s, want [%s]", name, got, tc.want)
		}
		if tc.routes.IsDirect(queue(tc.to)) != (name == "no route") {
			t.Errorf("%s: IsDirect is wrong", name)
		}
	}
}

func TestRouteReportsEachDecision(t *testing.T) {
	routes := composites(composite("in", "a", "b if JMSType = 'no'", "none.>"))
	var hops []Hop
	routes.Route(queue("in"), &segment.Message{}, directory(""), func(hop Hop) { hops = append(hops, hop) })
	want := []Hop{
		{queue("in"), queue("a"), "composite", "", ""},
		{queue("in"), queue("b"), "composite", "JMSType = 'no'", "the selector does not match"},
		{queue("in"), queue("none.>"), "composite", "", "no such destination exists"},
	}
	if !slices.Equal(hops, want) {
		t.Errorf("got %v, want %v", hops, want)
	}
}

func TestCheckSpellsOutCycles(t *testing.T) {
	for want, routes := range map[string]Routes{
		"":            composites(composite("in", "a", "b"), composite("a", "c"), composite("b", "c"), composite("c", "topic://in")),
		"a -> a":      composites(composite("a", "a")),
		"a -> b -> a": composites(composite("in", "a"), composite("a", "x", "b"), composite("b", "a")),
		"a.> -> a.>":  composites(composite("a.>", "a.copy")),
		"a.* -> a.*":  composites(composite("a.*", "*.b")),
	} {
		got := ""
		if err := routes.Check(); err != nil {
			_, got, _ = strings.Cut(strings.ReplaceAll(err.Error(), "queue://", ""), "cycle: ")
		}
		if got != want {
			t.Errorf("got cycle %q, want %q", got, want)
		}
	}
}

func TestSource(t *testing.T) {
	for _, tc := range []struct{ prefix, postfix, queue, want string }{
		{"C.*.", "", "C.a.v.t", "topic://v.t"},
		{"C.*.", "", "C.a.other", ""},
		{"C.*.", "", "D.a.v.t", ""},
		{"C.*.", "", "C.a", ""},
		{"C.*.", "", "topic://C.a.v.t", ""},
		{"", ".*.q", "v.t.a.q", "topic://v.t"},
		{"C.*.q-", "", "C.a.q-v.t", "topic://v.t"},
		{"C.*.", "-q", "C.a.v.t-q", "topic://v.t"},
		{"C.*.", "-q", "C.a.v.t", ""},
	} {
		routes := Routes{VirtualTopics: []VirtualTopic{{Topic: "v.>", Prefix: tc.prefix, Postfix: tc.postfix}}}
		if got, _, ok := routes.Source(queue(tc.queue)); got.String() != tc.want || ok != (tc.want != "") {
			t.Errorf("%+v: got %q, %v", tc, got, ok)
		}
	}
}
