package shard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// listings answers operators' questions about what exists.
type listings struct {
	*turn
	branches  *branches
	directory *directory
	flow      *flowControl
	gauges    *gauges
	holdings  *holdings
	memory    *memory
	roster    *roster
}

// Totals sums the figures of the destinations that a user may read, beside those of the shard as a whole.
type Totals struct {
	Epoch            uint64 `json:"epoch"`
	Connections      int    `json:"connections"`
	Destinations     int    `json:"destinations"`
	Consumers        int    `json:"consumers"`
	Waiting          int    `json:"waiting"`
	InFlight         int    `json:"inFlight"`
	Scheduled        int    `json:"scheduled"`
	Prepared         int    `json:"prepared"`
	BlockedProducers int    `json:"blockedProducers"`
	Counters
	Unrouted     uint64 `json:"unrouted"`
	MemoryUsed   int64  `json:"memoryUsed"`
	MemoryLimit  int64  `json:"memoryLimit"`
	StoredBytes  int64  `json:"storedBytes"`
	PagedBytes   int64  `json:"pagedBytes"`
	StoreTrouble string `json:"storeTrouble,omitempty"`

	MQTT MQTTFigures `json:"mqtt,omitzero"`
}

func (li *listings) totals(o *operation) Totals {
	t := Totals{
		Epoch: li.options.Epoch, Prepared: len(li.branches.byXID), BlockedProducers: len(li.flow.held), Unrouted: li.tally.unrouted,
		MemoryUsed: li.memory.reported(), MemoryLimit: li.memory.limit(), StoredBytes: li.usage.StoredBytes,
		PagedBytes: li.memory.pagedBytes,
	}
	if t.MQTT = li.gauges.mqttFigures(); o.Everywhere(auth.Read) {
		t.Add(li.tally.passed)
	}
	if li.trouble != nil {
		t.StoreTrouble = li.trouble.Error()
	}
	for _, conn := range li.roster.connections {
		if !conn.Quiet {
			t.Connections++
		}
		for _, c := range conn.consumers {
			if !c.stopped && o.Reads(c.Destination) {
				t.Consumers++
			}
		}
	}
	for _, h := range li.holdings.byID {
		switch {
		case !o.sees(h) || h.Kind == state.Branch:
		case h.Kind == state.Schedule:
			t.Scheduled = h.depth()
		default:
			if !h.isTopic() {
				t.Waiting, t.InFlight = t.Waiting+h.cursor.Len(), t.InFlight+h.inFlight
			}
			if h.destination != nil {
				t.Destinations++
				t.Add(h.destination.counters)
			}
		}
	}
	return t
}

// pageOf describes the part of a listing that was asked for.
func pageOf[T, Item any](o *operation, all []T, order func(a, b T) int, describe func(T) Item) operate.Page[Item] {
	page := operate.Page[Item]{Total: len(all), Items: []Item{}}
	offset := min(max(o.Offset, 0), len(all))
	for _, one := range least(all, offset+max(o.Limit, 1), order)[offset:] {
		page.Items = append(page.Items, describe(one))
	}
	return page
}

// least returns the first few in order. Sorting all of 100,000 for one page would hold the loop up.
func least[T any](all []T, count int, order func(a, b T) int) []T {
	kept, trimmed := all[:0], false
	for _, one := range all {
		if trimmed && order(one, kept[count-1]) >= 0 {
			continue
		}
		if kept = append(kept, one); len(kept) == 2*count {
			slices.SortFunc(kept, order)
			kept, trimmed = kept[:count], true
		}
	}
	slices.SortFunc(kept, order)
	return kept[:min(count, len(kept))]
}

func compareDestinations(a, b segment.Destination) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
}

func (li *listings) destinations(o *operation) operate.Page[DestinationFigures] {
	type ranked struct {
		*destination
		rank float64
	}
	var all []ranked
	search := strings.ToLower(o.Search)
	consider := func(d *destination) {
		if (o.Kind == "" || o.Kind == d.name.Kind.String()) && (search == "" || strings.Contains(strings.ToLower(d.name.Name), search)) && o.Reads(d.name) {
			all = append(all, ranked{d, li.rank(d, o.Sort)})
		}
	}
	if o.Destination.IsZero() {
		for _, d := range li.directory.byName {
			consider(d)
		}
	} else {
		for _, d := range li.directory.index.Find(o.Destination) {
			consider(d)
		}
	}
	blocked := li.flow.blockedProducers()
	return pageOf(o, all, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), compareDestinations(a.name, b.name))
	}, func(d ranked) DestinationFigures {
		f := li.gauges.destinationFigures(d.destination)
		f.Blocked = blocked[d.name]
		return f
	})
}

func (li *listings) rank(d *destination, by string) float64 {
	switch by {
	case "waiting":
		return float64(li.gauges.destinationFigures(d).Waiting)
	case "age":
		return li.gauges.destinationFigures(d).OldestAge
	case "stored":
		return float64(li.gauges.destinationFigures(d).StoredBytes)
	case "enqueued":
		return float64(d.counters.Enqueued)
	}
	return 0
}

func (li *listings) consumers(o *operation) operate.Page[operate.Consumer] {
	var all []*consumer
	for _, in := range li.roster.instances {
		for _, c := range in.consumers {
			if !c.stopped && o.Concerns(c.Destination) && o.Reads(c.Destination) {
				all = append(all, c)
			}
		}
	}
	return pageOf(o, all, func(a, b *consumer) int {
		return cmp.Or(compareDestinations(a.Destination, b.Destination), strings.Compare(a.ID, b.ID))
	}, func(c *consumer) operate.Consumer {
		listed := operate.Consumer{
			ID: c.ID, Destination: c.Destination, Selector: asTyped(c.Selector), Subscription: c.Durable,
			ClientID: c.conn.ClientID, User: c.conn.User, Instance: c.conn.instance.name, Protocol: c.conn.Protocol, Remote: c.conn.Remote,
			Prefetch: c.prefetch, Priority: c.Priority, Exclusive: c.Exclusive, Browser: c.Browser,
		}
		count, longest := c.holding(li.now)
		listed.Connection, listed.InFlight, listed.Held = c.conn.ID, count, longest.Seconds()
		return listed
	})
}

func (li *listings) subscriptions(o *operation) operate.Page[operate.Subscription] {
	type ranked struct {
		*holder
		rank float64
	}
	var all []ranked
	search := strings.ToLower(o.Search)
	for _, h := range li.directory.durables {
		named := (o.ClientID == "" || o.ClientID == h.ClientID) && (o.Subscription == "" || o.Subscription == h.Name)
		found := search == "" || strings.Contains(strings.ToLower(h.ClientID+"\n"+h.Name+"\n"+h.Destination.Name), search)
		if named && found && o.Concerns(h.Destination) && o.sees(h) {
			all = append(all, ranked{h, li.rankSubscription(h, o.Sort)})
		}
	}
	return pageOf(o, all, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), strings.Compare(a.ClientID, b.ClientID), strings.Compare(a.Name, b.Name))
	}, func(h ranked) operate.Subscription { return li.gauges.subscriptionFigures(h.holder) })
}

func (li *listings) rankSubscription(h *holder, by string) float64 {
	switch by {
	case "waiting":
		return float64(h.cursor.Len())
	case "age":
		return h.oldestAge(li.now).Seconds()
	case "stored":
		return float64(li.gauges.storedBytes(h))
	}
	return 0
}

func describeSubscription(h *holder) operate.Subscription {
	return operate.Subscription{ClientID: h.ClientID, Name: h.Name, Destination: h.Destination, Selector: h.Selector, NoLocal: h.NoLocal, User: h.User}
}

var holderKinds = map[state.HolderKind]string{
	state.Destination: "queue", state.Durable: "subscription", state.Subscriber: "subscriber", state.Schedule: "schedule", state.Branch: "transaction",
}

func (li *listings) largestHolders(o *operation) operate.Holdings {
	var all []*holder
	for _, h := range li.holdings.byID {
		if h.depth() > 0 && o.sees(h) {
			all = append(all, h)
		}
	}
	bytes := li.usage.HolderBytes
	return operate.Holdings{StoredBytes: li.usage.StoredBytes, Page: pageOf(o, all, func(a, b *holder) int {
		return cmp.Or(cmp.Compare(bytes[b.Holder], bytes[a.Holder]), cmp.Compare(b.depth(), a.depth()), cmp.Compare(a.Holder, b.Holder))
	}, func(h *holder) operate.Holding {
		kind := holderKinds[h.Kind]
		if h.isTopic() {
			kind = "retained"
		}
		return operate.Holding{Kind: kind, Destination: h.Destination, ClientID: h.ClientID, Name: h.Name,
			Messages: h.depth(), StoredBytes: bytes[h.Holder], OldestAge: h.oldestAge(li.now).Seconds()}
	})}
}

// inventory lists what an export covers, each thing after those that it may need.
func (li *listings) inventory(o *operation) []operate.Stock {
	var destinations, subscriptions []operate.Stock
	for _, h := range inOrder(li.holdings.byID) {
		switch {
		case h.Destination.Kind.IsTemporary() || !o.Concerns(h.Destination) || !o.sees(h):
		case h.Kind == state.Destination && !isAdvisory(h.Destination):
			stock := operate.Stock{Line: operate.Line{Destination: h.Destination}}
			if !h.isTopic() {
				stock.Depth = h.depth()
			}
			destinations = append(destinations, stock)
		case h.Kind == state.Durable:
			subscriptions = append(subscriptions, operate.Stock{Line: operate.Line{Subscription: new(describeSubscription(h))}, Depth: h.depth()})
		}
	}
	return append(destinations, subscriptions...)
}
