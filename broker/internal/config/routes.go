package config

import (
	"strings"

	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

const atomicFanOut = "fan-out is always atomic, and stores the body once"

var defaultMirror = dispatch.Mirror{Prefix: "VirtualTopic.Mirror."}

// defaultRoutes applies useVirtualTopics and useMirroredQueues, which count only if no interceptors are declared.
func (r *reader) defaultRoutes(broker *node, virtualTopics, mirrored bool) {
	routes, declared := &r.config.Routes, broker.child("destinationInterceptors")
	if declared == nil {
		if virtualTopics {
			routes.VirtualTopics = []dispatch.VirtualTopic{defaultVirtualTopic}
		}
		if mirrored {
			routes.Mirror = new(defaultMirror)
		}
		return
	}
	if mirrored && routes.Mirror == nil {
		r.ignore(broker.child("useMirroredQueues"), "<destinationInterceptors> replaces the defaults; add <mirroredQueue/> to it")
	}
	if virtualTopics && len(routes.VirtualTopics) == 0 {
		r.report(declared, Note, "this replaces the default virtual topic, so VirtualTopic.> feeds no queue")
	}
	if err := routes.Check(); err != nil {
		r.refuse(declared, "%v", err)
	}
}

func (r *reader) interceptors() rules {
	routes, createTargets := &r.config.Routes, true
	return rules{
		"virtualDestinationInterceptor": r.element(rules{
			"autoCreateTargets": func(n *node) {
				r.flag(&createTargets)(n)
				routes.ExistingTargetsOnly = routes.ExistingTargetsOnly || !createTargets
			},
			"virtualDestinations": r.many(rules{
				"compositeQueue": r.composite(segment.Queue),
				"compositeTopic": r.composite(segment.Topic),
				"virtualTopic":   r.virtualTopic,
			}),
		}),
		"mirroredQueue": func(n *node) {
			if routes.Mirror != nil {
				r.refuse(n, "there can be only one")
				return
			}
			routes.Mirror = new(defaultMirror)
			r.element(rules{
				"prefix": r.text(&routes.Mirror.Prefix), "postfix": r.text(&routes.Mirror.Postfix), "copyMessage": r.ignored(atomicFanOut),
			})(n)
		},
	}
}

func (r *reader) composite(kind segment.Kind) rule {
	return func(n *node) {
		c := dispatch.Composite{ForwardOnly: true}
		var sources []segment.Destination
		forward := func(_ *node, d segment.Destination) { c.Forwards = append(c.Forwards, dispatch.Forward{To: d}) }
		r.read(n, rules{
			"name":               r.names(kind, &sources),
			"forwardOnly":        r.flag(&c.ForwardOnly),
			"sendWhenNotMatched": r.flag(&c.KeepUnmatched),
			"forwardTo": r.many(r.destinations(forward).with(rules{
				"filteredDestination": func(n *node) { c.Forwards = append(c.Forwards, r.filtered(n)...) },
			})),
			"copyMessage concurrentSend": r.ignored(atomicFanOut),
		})
		if !r.require(n, "name") {
			return
		}
		c.ForwardOnly = c.ForwardOnly || c.KeepUnmatched // sendWhenNotMatched overrules forwardOnly="false"
		if len(c.Forwards) == 0 && c.ForwardOnly && !c.KeepUnmatched {
			r.warn(n, "it forwards to nothing, so whatever is sent to it is dropped")
		}
		for _, c.Source = range sources {
			r.config.Routes.Composites = append(r.config.Routes.Composites, c)
		}
		r.honour(n)
	}
}

func (r *reader) filtered(n *node) (forwards []dispatch.Forward) {
	var filter *selector.Selector
	targets := r.entry(n, false, rules{"selector": r.value(func(n *node, text string) {
		var err error
		if filter, err = selector.Compile(text); err != nil {
			r.refuse(n, "%v", err)
		}
	})})
	if !r.require(n, "selector") {
		return nil
	}
	for _, target := range targets {
		if target.Kind.IsTemporary() {
			r.refuse(n, "cannot forward to a temporary destination")
			return nil
		}
		forwards = append(forwards, dispatch.Forward{To: target, Selector: filter})
	}
	r.honour(n)
	return forwards
}

func (r *reader) virtualTopic(n *node) {
	v := dispatch.VirtualTopic{Prefix: defaultVirtualTopic.Prefix}
	var topics []segment.Destination
	r.read(n, rules{
		"name":   r.names(segment.Topic, &topics),
		"prefix": r.text(&v.Prefix), "postfix": r.text(&v.Postfix),
		"selectorAware": r.flag(&v.SelectorAware),

		"concurrentSend transactedSend": r.ignored(atomicFanOut),
		"local":                         r.only("false", r.ignored("messages from other brokers are routed like all others")),
		"dropOnResourceLimit":           r.only("false", r.differs("a full queue holds the producer back, and never loses its copy")),
		"setOriginalDestination":        r.only("true", r.differs("a copy always names its topic")),
	})
	if n.child("name") == nil {
		topics = []segment.Destination{{Name: ">"}}
	} else if !r.require(n, "name") {
		return
	}
	if strings.HasSuffix(v.Prefix, "*") || strings.Contains(v.Prefix, ">") {
		r.warn(n, "the prefix should look like Consumer.*. with a dot at its end and no >")
	}
	for _, topic := range topics {
		v.Topic = topic.Name
		r.config.Routes.VirtualTopics = append(r.config.Routes.VirtualTopics, v)
	}
	r.honour(n)
}
