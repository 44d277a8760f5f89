package shard

import (
	"maps"
	"time"

	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// gauges measures the shard and its destinations.
type gauges struct {
	*turn
	branches  *branches
	directory *directory
	flow      *flowControl
	holdings  *holdings
	memory    *memory
	notes     *deviceNotes
	retained  *retainedIndex
	roster    *roster
}

// Counters is what has happened at a destination since this owner took over.
type Counters struct {
	Enqueued     uint64 `json:"enqueued"`
	Dequeued     uint64 `json:"dequeued"`
	Redelivered  uint64 `json:"redelivered"`
	Expired      uint64 `json:"expired"`
	Evicted      uint64 `json:"evicted"`
	DeadLettered uint64 `json:"deadLettered"`
	Discarded    uint64 `json:"discarded"`
}

// tally is what has happened in the shard as a whole.
type tally struct {
	delivered, unrouted, pagedIn uint64
	elsewhere                    Counters // for messages whose destination is gone
	passed                       Counters // of the passing topics that are gone
	wills                        uint64
	blocks                       map[Limit]uint64
	hops                         map[hopKey]*Traffic
}

type hopKey struct {
	from, to segment.Destination
	selector string
}

// Traffic is how many messages one edge of the routing table has passed and refused.
type Traffic struct {
	From     segment.Destination `json:"from"`
	To       segment.Destination `json:"to"`
	Rule     string              `json:"rule"`
	Selector string              `json:"selector,omitempty"`
	Passed   uint64              `json:"passed"`
	Refused  uint64              `json:"refused"`
}

const maxHops = 10_000

func (t *tally) countHops(hops []dispatch.Hop) {
	for _, hop := range hops {
		key := hopKey{hop.From, hop.To, hop.Selector}
		traffic := t.hops[key]
		if traffic == nil {
			if hop.Rule == subscriptionRule || len(t.hops) >= maxHops {
				continue
			}
			if t.hops == nil {
				t.hops = map[hopKey]*Traffic{}
			}
			traffic = &Traffic{From: hop.From, To: hop.To, Rule: hop.Rule, Selector: hop.Selector}
			t.hops[key] = traffic
		}
		if hop.Refusal == "" {
			traffic.Passed++
		} else {
			traffic.Refused++
		}
	}
}

func (t *tally) countBlock(limit Limit) {
	if t.blocks == nil {
		t.blocks = map[Limit]uint64{}
	}
	t.blocks[limit]++
}

// Figures is a snapshot of the shard.
type Figures struct {
	Epoch       uint64      `json:"epoch"`
	Connections int         `json:"connections"`
	MemoryUsed  int64       `json:"memoryUsed"`
	MemoryLimit int64       `json:"memoryLimit"`
	StoredBytes int64       `json:"storedBytes"`
	PagedBytes  int64       `json:"pagedBytes"`
	Scheduled   int         `json:"scheduled"`
	Prepared    int         `json:"prepared"`
	MQTT        MQTTFigures `json:"mqtt"`

	Delivered uint64           `json:"delivered"`
	Unrouted  uint64           `json:"unrouted"`
	PagedIn   uint64           `json:"pagedIn"`
	Blocks    map[Limit]uint64 `json:"blocks"`

	Destinations []DestinationFigures `json:"destinations"`
	// Patterns stands for the durable subscriptions with a wildcard or a list, whose messages are no one topic's.
	Patterns      []DestinationFigures   `json:"patterns"`
	Subscriptions []operate.Subscription `json:"subscriptions"`
}

// DestinationFigures describes one destination. A topic's messages are those that its subscriptions keep.
type DestinationFigures struct {
	Destination segment.Destination `json:"destination"`
	Waiting     int                 `json:"waiting"`
	InFlight    int                 `json:"inFlight"`
	OldestAge   float64             `json:"oldestAgeSeconds"`
	Held        float64             `json:"heldSeconds,omitempty"`
	Paused      bool                `json:"paused,omitempty"`
	Consumers   int                 `json:"consumers"`
	Producers   int                 `json:"producers"`
	MemoryBytes int64               `json:"memoryBytes"`
	StoredBytes int64               `json:"storedBytes"`
	Blocked     map[Limit]int       `json:"blockedProducers,omitempty"`
	Counters
}

func (gs *gauges) figures() Figures {
	f := Figures{
		Epoch: gs.options.Epoch, Connections: len(gs.roster.connections), Prepared: len(gs.branches.byXID),
		MemoryUsed:  gs.memory.reported(),
		MemoryLimit: gs.memory.limit(), StoredBytes: gs.usage.StoredBytes, PagedBytes: gs.memory.pagedBytes,
		Delivered: gs.tally.delivered, Unrouted: gs.tally.unrouted, PagedIn: gs.tally.pagedIn, Blocks: maps.Clone(gs.tally.blocks),
	}
	f.MQTT = gs.mqttFigures()
	if h := gs.directory.schedule; h != nil {
		f.Scheduled = h.depth()
	}
	blocked, patterns := gs.flow.blockedProducers(), map[segment.Destination]int{}
	for _, h := range inOrder(gs.holdings.byID) {
		if d := h.destination; d != nil {
			figures := gs.destinationFigures(d)
			figures.Blocked = blocked[d.name]
			f.Destinations = append(f.Destinations, figures)
		}
		if h.Kind != state.Durable {
			continue
		}
		if f.Subscriptions = append(f.Subscriptions, gs.subscriptionFigures(h)); h.wide {
			at, known := patterns[h.Destination]
			if !known {
				at, patterns[h.Destination] = len(f.Patterns), len(f.Patterns)
				f.Patterns = append(f.Patterns, DestinationFigures{Destination: h.Destination, StoredBytes: gs.usage.TopicBytes[h.Destination]})
			}
			f.Patterns[at].include(h, gs.now)
			f.Patterns[at].Consumers += len(h.consumers.Members())
		}
	}
	return f
}

func (gs *gauges) destinationFigures(d *destination) DestinationFigures {
	f := DestinationFigures{Destination: d.name, Consumers: d.consumerCount(), Producers: d.producers, Paused: d.holder.isPaused(), Counters: d.counters}
	if d.name.Kind.IsQueue() {
		f.StoredBytes = gs.storedBytes(d.holder)
		f.include(d.holder, gs.now)
		return f
	}
	for _, h := range d.subscribers.Members() {
		if !h.wide { // or its messages are of many topics
			f.include(h, gs.now)
		}
	}
	if f.Waiting+f.InFlight > 0 {
		f.StoredBytes = gs.usage.TopicBytes[d.name]
	}
	return f
}

func (f *DestinationFigures) include(h *holder, now time.Time) {
	f.Waiting, f.InFlight, f.MemoryBytes = f.Waiting+h.cursor.Len(), f.InFlight+h.inFlight, f.MemoryBytes+h.cursor.Bytes()
	f.OldestAge, f.Held = max(f.OldestAge, h.oldestAge(now).Seconds()), max(f.Held, h.heldFor(now).Seconds())
}

// storedBytes goes ahead of the journal, which hears of acknowledgements late, for a holder that is empty.
func (gs *gauges) storedBytes(h *holder) int64 {
	if h.depth() == 0 {
		return 0
	}
	return gs.usage.HolderBytes[h.Holder]
}

func (gs *gauges) subscriptionFigures(h *holder) operate.Subscription {
	s := describeSubscription(h)
	s.Selector, s.Active, s.Dropped = asTyped(h.Selector), h.consumer() != nil, h.drops
	s.Waiting, s.InFlight, s.StoredBytes = h.cursor.Len(), h.inFlight, gs.storedBytes(h)
	s.OldestAge, s.Held = h.oldestAge(gs.now).Seconds(), h.heldFor(gs.now).Seconds()
	if !s.Active && h.OfflineSince > 0 {
		s.OfflineSince = time.UnixMilli(h.OfflineSince).UTC()
	}
	return s
}

// Add adds another's counts.
func (c *Counters) Add(other Counters) {
	c.Enqueued += other.Enqueued
	c.Dequeued += other.Dequeued
	c.Redelivered += other.Redelivered
	c.Expired += other.Expired
	c.Evicted += other.Evicted
	c.DeadLettered += other.DeadLettered
	c.Discarded += other.Discarded
}
