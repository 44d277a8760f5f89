package dispatch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// Composite forwards what is sent to a destination, or to any that a pattern matches.
type Composite struct {
	Source      segment.Destination
	Forwards    []Forward
	ForwardOnly bool // the source itself keeps nothing
	// KeepUnmatched makes an exception to ForwardOnly for a message that no target takes.
	KeepUnmatched bool
}

// Forward is one target of a composite. A pattern stands for every existing match.
type Forward struct {
	To       segment.Destination
	Selector *selector.Selector // nil for every message
}

// VirtualTopic copies a topic's messages into the existing queues called Prefix + topic + Postfix.
type VirtualTopic struct {
	Topic           string // a name or pattern
	Prefix, Postfix string
	SelectorAware   bool // a queue gets only what one of its consumers wants
}

// Mirror copies each queue's messages to the topic called Prefix + queue + Postfix.
type Mirror struct{ Prefix, Postfix string }

// Routes is a broker's routing table. The zero value routes nothing anywhere else.
type Routes struct {
	Composites    []Composite
	VirtualTopics []VirtualTopic
	Mirror        *Mirror
	// ExistingTargetsOnly keeps a composite from creating its targets.
	ExistingTargetsOnly bool
}

// Directory is what routing needs to know of the destinations that exist.
type Directory interface {
	// Existing returns the destinations that a name or pattern matches.
	Existing(segment.Destination) []segment.Destination
	// Standing returns the existing standing patterns that overlap a queue name or pattern. See Routes.IsStanding.
	Standing(segment.Destination) []segment.Destination
	// Wanted reports whether a consumer of the queue or standing pattern, present or remembered, selects the message.
	Wanted(queue segment.Destination, m *segment.Message) bool
}

// Hop is one decision on a message's way.
type Hop struct {
	From, To segment.Destination
	Rule     string // composite, virtual-topic or mirror
	Selector string
	Refusal  string // why the message did not go this way; empty if it did
}

// Route returns the destinations that keep a message sent to d, each once.
// It tells observe, if given, of every decision.
func (r *Routes) Route(d segment.Destination, m *segment.Message, dir Directory, observe func(Hop)) []segment.Destination {
	w := walk{Routes: r, message: m, dir: dir, observe: observe, seen: map[segment.Destination]bool{}}
	for _, part := range d.Parts() {
		w.visit(part)
	}
	return w.targets
}

// IsDirect reports whether a message sent to d goes there and nowhere else, whatever it contains.
func (r *Routes) IsDirect(d segment.Destination) bool {
	return !IsPattern(d.Name) && !strings.Contains(d.Name, ",") &&
		!slices.ContainsFunc(r.Composites, func(c Composite) bool { return Matches(c.Source, d) }) &&
		!slices.ContainsFunc(r.VirtualTopics, func(v VirtualTopic) bool { return v.covers(d) }) &&
		(r.Mirror == nil || d.Kind != segment.Queue)
}

// Source returns the virtual topic that feeds a queue.
func (r *Routes) Source(queue segment.Destination) (topic segment.Destination, rule VirtualTopic, ok bool) {
	for _, v := range r.VirtualTopics {
		words := strings.Split(queue.Name, ".")
		before, after := strings.Count(v.Prefix, "."), strings.Count(v.Postfix, ".")
		if before+after >= len(words) {
			continue
		}
		name := strings.Join(words[before:len(words)-after], ".")
		// A prefix or postfix may end in the middle of a word.
		postfix, _, _ := strings.Cut(v.Postfix, ".")
		name = strings.TrimSuffix(strings.TrimPrefix(name, v.Prefix[strings.LastIndex(v.Prefix, ".")+1:]), postfix)
		topic = segment.Destination{Kind: segment.Topic, Name: name}
		if v.covers(topic) && Matches(v.queues(topic), queue) {
			return topic, v, true
		}
	}
	return segment.Destination{}, VirtualTopic{}, false
}

// IsStanding reports whether a pattern names one reader's queues of several virtual
// topics, as Consumer.A.VirtualTopic.> does. While such a standing pattern
// exists, each of those queues is created by its topic's first message.
func (r *Routes) IsStanding(pattern segment.Destination) bool {
	if !IsPattern(pattern.Name) {
		return false
	}
	_, v, ok := r.Source(pattern)
	return ok && !IsPattern(v.reader(pattern))
}

// Check returns an error that spells out a cycle of composites, if there is one.
func (r *Routes) Check() error {
	var sources Index[int]
	for i, c := range r.Composites {
		sources.Add(c.Source, i)
	}
	finished := make([]bool, len(r.Composites))
	var follow func(trail []int) error
	follow = func(trail []int) error {
		last := trail[len(trail)-1]
		for _, forward := range r.Composites[last].Forwards {
			for _, next := range sources.Find(forward.To) {
				if finished[next] {
					continue
				}
				if start := slices.Index(trail, next); start >= 0 {
					var names []string
					for _, i := range append(trail[start:], next) {
						names = append(names, r.Composites[i].Source.String())
					}
					return fmt.Errorf("composite destinations forward in a cycle: %s", strings.Join(names, " -> "))
				}
				if err := follow(append(trail, next)); err != nil {
					return err
				}
			}
		}
		finished[last] = true
		return nil
	}
	for i := range r.Composites {
		if err := follow([]int{i}); err != nil {
			return err
		}
	}
	return nil
}

func (v VirtualTopic) covers(d segment.Destination) bool {
	return Matches(segment.Destination{Kind: segment.Topic, Name: v.Topic}, d)
}

func (v VirtualTopic) queues(topic segment.Destination) segment.Destination {
	return segment.Destination{Kind: segment.Queue, Name: v.Prefix + topic.Name + v.Postfix}
}

// reader returns the whole words of a queue's name that the prefix stands for.
func (v VirtualTopic) reader(queue segment.Destination) string {
	words := strings.SplitAfter(queue.Name, ".")
	return strings.Join(words[:min(len(words), strings.Count(v.Prefix, "."))], "")
}

// walk follows one message through the table. It visits no destination twice,
// so a loop that only arises at run time, through a mirror say, ends by itself.
type walk struct {
	*Routes
	message *segment.Message
	dir     Directory
	observe func(Hop)
	seen    map[segment.Destination]bool
	targets []segment.Destination
}

func (w *walk) visit(d segment.Destination) {
	if w.seen[d] {
		return
	}
	w.seen[d] = true
	if IsPattern(d.Name) {
		for _, match := range w.dir.Existing(d) {
			w.visit(match)
		}
		return
	}
	keeps := true
	for _, c := range w.Composites {
		if Matches(c.Source, d) {
			taken := w.forward(d, c)
			keeps = keeps && (!c.ForwardOnly || c.KeepUnmatched && !taken)
		}
	}
	for _, v := range w.VirtualTopics {
		if v.covers(d) {
			w.feed(d, v)
		}
	}
	if !keeps {
		return
	}
	w.targets = append(w.targets, d)
	if w.Mirror != nil && d.Kind == segment.Queue {
		w.take(Hop{From: d, Rule: "mirror", To: segment.Destination{Kind: segment.Topic, Name: w.Mirror.Prefix + d.Name + w.Mirror.Postfix}})
	}
}

func (w *walk) forward(from segment.Destination, c Composite) (taken bool) {
	for _, f := range c.Forwards {
		hop := Hop{From: from, To: f.To, Rule: "composite", Selector: f.Selector.String()}
		switch {
		case !Selects(f.Selector, w.message, from, 0):
			hop.Refusal = "the selector does not match"
		case (w.ExistingTargetsOnly || IsPattern(f.To.Name)) && len(w.dir.Existing(f.To)) == 0:
			hop.Refusal = "no such destination exists"
		}
		w.take(hop)
		taken = taken || hop.Refusal == ""
	}
	return taken
}

func (w *walk) feed(topic segment.Destination, v VirtualTopic) {
	offer := func(queue, judge segment.Destination) {
		hop := Hop{From: topic, To: queue, Rule: "virtual-topic"}
		if v.SelectorAware && !w.dir.Wanted(judge, w.message) {
			hop.Refusal = "no consumer's selector matches"
		}
		w.take(hop)
	}
	queues := v.queues(topic)
	for _, queue := range w.dir.Existing(queues) {
		offer(queue, queue)
	}
	for _, pattern := range w.dir.Standing(queues) {
		queue := segment.Destination{Kind: segment.Queue, Name: v.reader(pattern) + queues.Name[len(v.reader(queues)):]}
		if !w.seen[queue] && !IsPattern(queue.Name) {
			offer(queue, pattern)
		}
	}
}

func (w *walk) take(hop Hop) {
	if w.observe != nil {
		w.observe(hop)
	}
	if hop.Refusal == "" {
		w.visit(hop.To)
	}
}
