package network

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

const (
	// retryAfter is the pause of an outlet that either broker has refused something.
	retryAfter = 5 * time.Second
	// maxRecent bounds the topic messages that are remembered, so that outlets which overlap forward each once.
	maxRecent = 8192
)

// outletKey is what demands must have in common to share an outlet.
type outletKey struct {
	from     segment.Destination
	selector string
	consumer string // without conduit subscriptions, each consumer of a queue has an outlet of its own
	via      string // the way that the news has come, which decides how far that of the outlet goes
	durable  bool
	back     bool // it takes the messages that came from the other broker, while nobody here does
}

// outlet is a local consumer that stands for some of the other broker's.
type outlet struct {
	outletKey
	path     []string // of its first demand
	demands  int
	consumer *session.Consumer // nil while it rests
	draining bool              // it takes no more, and closes once nothing is in flight
	inFlight int
	refusal  error // until it is tried again
}

// transfer is a message that the other broker has not confirmed yet, with its deliveries here.
type transfer struct {
	addressed  // without the id, for a queue
	deliveries []delivery
}

type delivery struct {
	outlet   *outlet
	consumer *session.Consumer
	tag      session.Tag
}

// addressed is a message on its way to one destination.
type addressed struct {
	to segment.Destination
	id segment.MessageID
}

func (f *forwarder) want(d *demand, key outletKey) {
	o := f.outlets[key]
	if o == nil {
		o = &outlet{outletKey: key, path: append(slices.Clone(d.Path), f.PeerID)}
		f.outlets[key] = o
	}
	if !d.outlets[o] {
		d.outlets[o] = true
		o.demands++
		f.review(o)
	}
}

func (f *forwarder) release(o *outlet) {
	o.demands--
	f.review(o)
}

// review opens or closes an outlet, as things now stand.
func (f *forwarder) review(o *outlet) {
	needed := o.demands > 0 && o.refusal == nil && (!o.back || !f.hasLocalConsumer(o.from))
	if o.consumer != nil && (!needed || o.draining) {
		// What is in flight would come again if it were given back.
		if o.inFlight > 0 && (o.from.Kind == segment.Queue || o.demands > 0) {
			if !o.draining {
				o.draining = true
				o.consumer.Resize(0)
			}
			return
		}
		o.consumer.Close(0, nil)
		o.consumer, o.draining = nil, false
	}
	switch {
	case o.demands == 0:
		f.drop(o)
	case needed && o.consumer == nil && !f.isCovered(o):
		f.subscribe(o)
	}
}

// isCovered reports whether a durable outlet has all of another's messages, which would otherwise overtake its backlog.
func (f *forwarder) isCovered(o *outlet) bool {
	return !o.durable && f.outlets[outletKey{from: o.from, durable: true}] != nil
}

func (f *forwarder) drop(o *outlet) {
	if f.outlets[o.outletKey] != o {
		return
	}
	delete(f.outlets, o.outletKey)
	if !o.durable {
		return
	}
	f.session.RemoveDurable(f.durableName(o), ignored)
	for _, other := range f.outlets {
		if other.from == o.from {
			f.review(other)
		}
	}
}

func (f *forwarder) durableName(o *outlet) string {
	return bridgePrefix + f.network.Config().BrokerName + "_" + o.from.Name
}

func (f *forwarder) hasLocalConsumer(queue segment.Destination) bool {
	for _, list := range f.locals {
		if slices.ContainsFunc(list.Parts(), func(part segment.Destination) bool { return dispatch.Matches(part, queue) }) {
			return true
		}
	}
	return false
}

func (f *forwarder) reviewWaysBack() {
	if !f.replayed {
		return
	}
	for _, o := range f.outlets {
		if o.back {
			f.review(o)
		}
	}
}

func (f *forwarder) subscribe(o *outlet) {
	f.opened++
	s := link.Subscribe{
		ID: fmt.Sprintf("%s:1:%d", f.session.ID(), f.opened), Destination: o.from, Selector: f.selectorOf(o),
		Prefetch: f.Settings.Prefetch, Path: o.path,
	}
	if o.durable {
		s.Durable = f.durableName(o)
	}
	if f.Settings.DecreasePriority {
		s.Priority = f.Settings.PriorityBase - (len(o.path) - 1)
	}
	o.consumer = f.session.Subscribe(s, false, o, o)
}

var escapeLike = strings.NewReplacer("'", "''", "!", "!!", "%", "!%", "_", "!_")

// selectorOf leaves a queue's messages that may not cross to others. A topic's are passed over as they come,
// because a durable subscription loses its backlog when its selector changes.
func (f *forwarder) selectorOf(o *outlet) string {
	if !o.from.Kind.IsQueue() {
		return o.selector
	}
	const path = segment.PathStamp
	wasThere := fmt.Sprintf("%s LIKE '%%%s%%' ESCAPE '!'", path, escapeLike.Replace(link.PathText(f.PeerID)))
	var filter string
	switch ttl := f.Settings.MessageTTL; {
	case o.back:
		filter = wasThere
	case ttl == 1:
		filter = path + " IS NULL"
	case ttl < 0:
		filter = fmt.Sprintf("%s IS NULL OR NOT (%s)", path, wasThere)
	default:
		filter = fmt.Sprintf("%s IS NULL OR NOT (%s OR %s LIKE '%s%%')", path, wasThere, path, strings.Repeat("%]", ttl))
	}
	own, converts := strings.CutPrefix(o.selector, selector.ConvertStrings)
	if strings.TrimSpace(own) != "" {
		filter = fmt.Sprintf("(%s) AND (%s)", filter, own)
	}
	if converts {
		return selector.ConvertStrings + filter
	}
	return filter
}

// take acts on an output, and reports whether that was the forwarder's.
func (f *forwarder) take(out *session.Output) (_ *Transfer, taken bool) {
	if o, subscribed := out.Reply.(*outlet); subscribed {
		if out.Err != nil {
			f.rest(o, out.Err)
		}
		return nil, true
	}
	if out.Consumer == nil || out.Message == nil {
		return nil, false
	}
	switch owner := out.Consumer.Owner.(type) {
	case watcher:
		if a, ok := readAdvisory(out.Message); ok {
			f.watch(a)
		}
	case *outlet:
		if owner.consumer == out.Consumer && !owner.draining {
			return f.forward(owner, out), true
		}
	}
	return nil, true
}

func (f *forwarder) forward(o *outlet, out *session.Output) *Transfer {
	d, path := delivery{o, out.Consumer, out.Tag}, link.PathOf(out.Message)
	t := &transfer{addressed: addressed{to: out.Destination}, deliveries: []delivery{d}}
	if !o.from.Kind.IsQueue() {
		ttl := f.Settings.MessageTTL
		tooFar := ttl >= 0 && len(path) >= ttl || strings.Contains(link.PathText(path...), link.PathText(f.PeerID))
		key := addressed{out.Destination, out.Message.ID}
		switch first, repeated := f.recent.Peek(key); {
		case repeated && first.deliveries != nil:
			first.deliveries = append(first.deliveries, d)
			o.inFlight++
			return nil
		case repeated || tooFar || !carries(f.Settings, out.Destination):
			d.settle(link.Consumed, "")
			return nil
		}
		key.id.Producer = strings.Clone(key.id.Producer) // or it would keep the message alive
		f.recent.Add(key, t)
		t.addressed = key
	}
	o.inFlight++
	f.numbered = f.numbered%math.MaxInt32 + 1
	f.transfers[f.numbered] = t
	return &Transfer{Number: f.numbered, Path: append(path, f.network.ID)}
}

func (d delivery) settle(outcome link.Outcome, cause string) {
	d.consumer.Ack(session.Ack{First: d.tag, Last: d.tag, Outcome: outcome, Cause: cause}, nil)
}

func (f *forwarder) confirm(number int32, refusal error) {
	t := f.transfers[number]
	if t == nil {
		return
	}
	delete(f.transfers, number)
	if refusal == nil {
		f.flowOf(t.to).forwarded.Add(1)
		f.counts.forwarded.Add(1)
		f.network.counts.forwarded.Add(1)
	} else {
		f.recent.Remove(t.addressed)
	}
	for _, d := range t.deliveries {
		switch o := d.outlet; {
		case o.consumer != d.consumer: // closed, with nothing to keep
		case refusal == nil:
			d.settle(link.Consumed, "")
		case t.to.Kind == segment.Queue || o.durable:
			f.rest(o, fmt.Errorf("the other broker refused a message: %w", refusal))
		default:
			d.settle(link.Rejected, "the other broker refused it: "+refusal.Error())
		}
		d.outlet.inFlight--
		f.review(d.outlet)
	}
	t.deliveries = nil
}

// rest closes an outlet for a while. Its messages stay here.
func (f *forwarder) rest(o *outlet, why error) {
	if o.refusal != nil {
		return
	}
	o.refusal = why
	f.log.Warn("a destination is not forwarded for now", "destination", o.from.String(), "reason", why.Error())
	f.review(o)
	time.AfterFunc(retryAfter, func() {
		f.forwarding(func(*forwarder) {
			o.refusal = nil
			f.review(o)
		})
		f.session.Flush()
	})
}

// close marks what was in flight as redelivered, without letting a bridge that keeps breaking wear a message out.
func (f *forwarder) close() {
	for _, o := range f.outlets {
		if o.consumer != nil {
			o.consumer.CloseUnsure(session.AllSeen, nil)
		}
	}
	f.forwarder = nil
}
