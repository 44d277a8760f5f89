package network

import (
	"cmp"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// Limits on what another broker can make a bridge keep.
const (
	maxDemands     = 100_000
	maxDemandBytes = session.MaxRegisteredBytes
)

// forwarder is the half of a bridge that serves the other broker's consumers. The bridge's lock guards it.
type forwarder struct {
	*Bridge
	clientID string

	demands     map[demandID]*demand
	demandBytes int
	// knowsAllDurables says that a durable subscription which has not been heard of does not exist.
	knowsAllDurables bool
	proxies          map[segment.Destination]bool // the other broker's temporary destinations

	queues   map[segment.Destination]bool   // that exist here
	locals   map[string]segment.Destination // consumers here that are no bridges, by id
	replayed bool                           // some outlet depends on those

	outlets   map[outletKey]*outlet
	transfers map[int32]*transfer
	recent    *lru.LRU[addressed, *transfer]
	numbered  int32 // the last transfer
	opened    int   // outlets so far
}

// demandID names a consumer by its id, and a durable subscription by client id and name.
type demandID struct{ id, clientID, durable string }

// demand is a reason to forward.
type demand struct {
	link.ConsumerAdvisory
	// leftOver stands for whoever made the bridge's durable subscription before the bridge last opened.
	leftOver bool
	outlets  map[*outlet]bool
}

func (d *demand) size() int {
	return len(d.ID) + len(d.ClientID) + len(d.Durable) + len(d.Selector) + len(d.Destination.Name) + len(link.PathText(d.Path...))
}

// watcher marks the consumer of the local advisories that the forwarder needs.
type watcher struct{}

func newForwarder(b *Bridge, clientID string) *forwarder {
	f := &forwarder{
		Bridge: b, clientID: clientID,
		demands: map[demandID]*demand{}, proxies: map[segment.Destination]bool{},
		queues: map[segment.Destination]bool{}, locals: map[string]segment.Destination{},
		outlets: map[outletKey]*outlet{}, transfers: map[int32]*transfer{},
	}
	f.recent, _ = lru.NewLRU[addressed, *transfer](maxRecent, nil) // the size is valid
	watched := segment.Destination{Kind: segment.Topic, Name: consumerNews + ">," + link.AdvisoryPrefix + "Queue"}
	b.session.Subscribe(link.Subscribe{Destination: watched, Prefetch: advisoryPrefetch}, true, watcher{}, nil)
	for _, d := range b.Settings.Static {
		f.add(demandID{id: "static " + d.String()}, &demand{ConsumerAdvisory: link.ConsumerAdvisory{Destination: d}})
	}
	return f
}

// bridgePrefix starts the names of bridges' durable subscriptions, as in ActiveMQ.
const bridgePrefix = "NC-DS_"

// IsBridgesSubscription reports whether a durable subscription is a bridge's, by its name.
func IsBridgesSubscription(durable string) bool { return strings.HasPrefix(durable, bridgePrefix) }

func idOf(c *link.ConsumerAdvisory) demandID {
	switch {
	case c.Durable == "" || c.Destination.Kind.IsQueue():
		return demandID{id: c.ID}
	case c.ClientID == "": // ActiveMQ does not name a STOMP client, and many can use one name
		return demandID{id: c.Destination.String(), durable: c.Durable}
	}
	return demandID{clientID: c.ClientID, durable: c.Durable}
}

// mayCross reports whether news that has come through some brokers is to be heeded.
func (f *forwarder) mayCross(path []string) bool {
	ttl := f.Settings.ConsumerTTL
	return (ttl < 0 || len(path) < ttl) && !slices.Contains(path, f.network.ID)
}

func (f *forwarder) hear(news link.Advisory) {
	switch {
	case news.Consumer != nil && !news.Consumer.Browser && f.mayCross(news.Consumer.Path):
		f.add(idOf(news.Consumer), &demand{ConsumerAdvisory: *news.Consumer})
	case news.Remove != nil:
		f.remove(demandID{id: news.Remove.ID})
	case news.Unsubscribed != nil:
		f.remove(demandID{clientID: news.Unsubscribed.ClientID, durable: news.Unsubscribed.Name})
		if f.isWeirMQ() { // which has told of all its subscriptions before any other news
			f.forgetLeftOvers()
		}
	case news.Destination != nil && news.Destination.Destination.Kind.IsTemporary() && f.Settings.Temporary && f.mayCross(news.Destination.Path):
		if d := news.Destination.Destination; news.Destination.Removed {
			f.removeProxy(d)
		} else {
			f.addProxy(d)
		}
	}
}

func (f *forwarder) hearAllDurables(all []link.ConsumerAdvisory) {
	for _, c := range all {
		// A bridge's subscription that is not in use has lost its path, and may be the way back here.
		if c.Durable != "" && (!IsBridgesSubscription(c.Durable) || len(c.Path) > 0) {
			f.hear(link.Advisory{Consumer: &c})
		}
	}
	if f.Dialled {
		f.forgetLeftOvers()
	}
}

// forgetLeftOvers is for when the other broker has told of all its durable subscriptions. It cannot for brokers behind it.
func (f *forwarder) forgetLeftOvers() {
	if f.knowsAllDurables = f.Settings.ConsumerTTL == 1; f.knowsAllDurables {
		for id, d := range f.demands {
			if d.leftOver {
				f.remove(id)
			}
		}
	}
}

// addProxy makes a temporary destination of the other broker's exist here, so that replies can be sent to it.
func (f *forwarder) addProxy(d segment.Destination) {
	if !f.proxies[d] && len(f.proxies) < maxDemands && len(d.Name) <= session.MaxNameLength {
		f.proxies[d] = true
		f.session.Create(d, ignored)
	}
}

func (f *forwarder) removeProxy(d segment.Destination) {
	if !f.proxies[d] {
		return
	}
	delete(f.proxies, d)
	for id, demand := range f.demands {
		if demand.Destination == d {
			f.remove(id)
		}
	}
	f.session.Delete(d, ignored)
}

// ignored is for a request that fails only if another bridge, or a client here, has been there first.
var ignored = session.Callback(func([]byte, error) {})

func (f *forwarder) add(id demandID, d *demand) {
	former := f.demands[id]
	if former != nil && former.Destination == d.Destination && former.Selector == d.Selector {
		return
	}
	if len(f.demands) >= maxDemands || f.demandBytes+d.size() > maxDemandBytes {
		f.log.Warn("a consumer at the other broker is not served: it has too many", "destination", d.Destination.String())
		return
	}
	d.outlets = map[*outlet]bool{}
	for _, part := range d.Destination.Parts() {
		if !f.expands(part) {
			f.serve(d, part)
			continue
		}
		for queue := range f.queues {
			if dispatch.Matches(part, queue) {
				f.serve(d, queue)
			}
		}
	}
	f.remove(id)
	if len(d.outlets) > 0 || slices.ContainsFunc(d.Destination.Parts(), f.expands) {
		f.demands[id] = d
		f.demandBytes += d.size()
	}
}

// expands reports whether a pattern is served queue by queue, which leaves the excluded queues alone.
func (f *forwarder) expands(d segment.Destination) bool {
	return d.Kind == segment.Queue && dispatch.IsPattern(d.Name) && (f.network.Config().Advisories || len(f.Settings.Excluded) > 0)
}

func (f *forwarder) remove(id demandID) {
	d := f.demands[id]
	if d == nil {
		return
	}
	delete(f.demands, id)
	f.demandBytes -= d.size()
	for o := range d.outlets {
		f.release(o)
	}
}

// carries reports whether a bridge carries a destination's messages.
func carries(s *config.Bridge, d segment.Destination) bool {
	listed := func(patterns []segment.Destination) bool {
		return slices.ContainsFunc(patterns, func(pattern segment.Destination) bool { return dispatch.Matches(pattern, d) })
	}
	if d.Kind.IsTemporary() {
		return s.Temporary
	}
	return !strings.HasPrefix(d.Name, link.AdvisoryPrefix) && !listed(s.Excluded) && (len(s.Included) == 0 || listed(s.Included) || listed(s.Static))
}

// serve gives a demand its outlets for one destination.
func (f *forwarder) serve(d *demand, from segment.Destination) {
	// Of a topic pattern some may be included, and each message is judged.
	somePermitted := from.Kind == segment.Topic && dispatch.IsPattern(from.Name) && len(f.Settings.Included) > 0
	if !somePermitted && !carries(f.Settings, from) {
		return
	}
	key := outletKey{from: from, durable: d.Durable != "" && from.Kind == segment.Topic}
	if !key.durable { // a durable subscription has one name
		key.via = link.PathText(d.Path...)
	}
	if !f.Settings.Conduit && from.Kind.IsQueue() {
		key.selector, key.consumer = d.Selector, cmp.Or(d.ID, "static")
	} else if !f.Settings.Conduit && !key.durable {
		key.selector = d.Selector
	}
	if from.Kind.IsTemporary() && !dispatch.IsPattern(from.Name) {
		f.addProxy(from)
	}
	f.want(d, key)
	if key.back = true; from.Kind == segment.Queue && f.network.Config().PolicyFor(from).ReplayWhenNoConsumers {
		f.replayed = true
		f.want(d, key)
	}
}

// watch takes a local advisory.
func (f *forwarder) watch(a link.Advisory) {
	switch {
	case a.Destination != nil && a.Destination.Removed:
		delete(f.queues, a.Destination.Destination)
	case a.Destination != nil:
		f.addQueue(a.Destination.Destination)
	case a.Subscription != nil && a.Subscription.ClientID == f.clientID:
		f.resume(a.Subscription)
	case a.Consumer != nil && len(a.Consumer.Path) == 0 && !a.Consumer.Browser:
		f.locals[a.Consumer.ID] = a.Consumer.Destination
		f.reviewWaysBack()
	case a.Remove != nil:
		delete(f.locals, a.Remove.ID)
		f.reviewWaysBack()
	}
}

func (f *forwarder) addQueue(queue segment.Destination) {
	f.queues[queue] = true
	for _, d := range f.demands {
		if dispatch.IsPattern(d.Destination.Name) || strings.Contains(d.Destination.Name, ",") {
			if slices.ContainsFunc(d.Destination.Parts(), func(p segment.Destination) bool { return f.expands(p) && dispatch.Matches(p, queue) }) {
				f.serve(d, queue)
			}
		}
	}
}

// resume takes up a durable subscription that the bridge had before it opened. Its subscribers over there may all be offline.
func (f *forwarder) resume(own *link.ConsumerAdvisory) {
	switch inUse := f.outlets[outletKey{from: own.Destination, durable: true}] != nil; {
	case f.knowsAllDurables && !inUse:
		f.session.RemoveDurable(own.Durable, ignored)
	case !f.knowsAllDurables && !f.Settings.DynamicOnly:
		f.add(demandID{id: "left over " + own.Destination.String()},
			&demand{ConsumerAdvisory: link.ConsumerAdvisory{Destination: own.Destination, Durable: own.Durable}, leftOver: true})
	}
}
