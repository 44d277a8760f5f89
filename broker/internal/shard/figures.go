package shard

import (
	"maps"
	"time"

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
	pager     *pager
	retained  *retainedIndex
	roster    *roster
}

// maxAgeReads bounds the reads that figures cause.
const maxAgeReads = 16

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
}

// DestinationFigures describes one destination. A topic's messages are those that its subscriptions keep.
type DestinationFigures struct {
	Destination segment.Destination `json:"destination"`
	Waiting     int                 `json:"waiting"`
	InFlight    int                 `json:"inFlight"`
	OldestAge   float64             `json:"oldestAgeSeconds"`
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
		MemoryUsed:  gs.memory.Used() + gs.memory.pagingBytes + gs.memory.historyBytes,
		MemoryLimit: gs.memory.limit(), StoredBytes: gs.usage.StoredBytes, PagedBytes: gs.memory.pagedBytes,
		Delivered: gs.tally.delivered, Unrouted: gs.tally.unrouted, PagedIn: gs.tally.pagedIn, Blocks: maps.Clone(gs.tally.blocks),
	}
	f.MQTT = gs.mqttFigures()
	if h := gs.directory.schedule; h != nil {
		f.Scheduled = h.depth()
	}
	blocked := gs.flow.blockedProducers()
	for _, h := range inOrder(gs.holdings.byID) {
		if d := h.destination; d != nil {
			gs.checkOldest(d)
			figures := gs.destinationFigures(d)
			figures.Blocked = blocked[d.name]
			f.Destinations = append(f.Destinations, figures)
		}
	}
	return f
}

func (gs *gauges) destinationFigures(d *destination) DestinationFigures {
	f := DestinationFigures{Destination: d.name, Consumers: d.consumerCount(), Producers: d.producers, Counters: d.counters}
	for _, h := range append([]*holder{d.holder}, d.subscribers.Members()...) {
		if h.wide || h.isTopic() {
			continue // its messages are of many topics, or wait for nobody
		}
		f.Waiting += h.cursor.Len()
		f.InFlight += h.inFlight
		f.MemoryBytes += h.cursor.Bytes()
		f.StoredBytes += gs.usage.HolderBytes[h.Holder]
		f.OldestAge = max(f.OldestAge, gs.oldestAge(h).Seconds())
	}
	return f
}

// oldestAge returns how long the first waiting message has waited. For one
// that is only in the store, it goes by the last that was seen or by learnOldest.
func (gs *gauges) oldestAge(h *holder) time.Duration {
	var age time.Duration
	for lane := range uint8(min(h.cursor.Lanes(), state.Lanes)) {
		if slot, ok := h.cursor.Next(lane, 0); ok && slot.Item != nil {
			age = max(age, gs.now.Sub(slot.Item.Since))
		} else if ok {
			age = max(age, gs.now.Sub(time.UnixMilli(h.oldest)))
		}
	}
	return age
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

func (gs *gauges) checkOldest(d *destination) {
	gs.learnOldest(d.holder)
	for _, h := range d.subscribers.Members() {
		gs.learnOldest(h)
	}
}

// learnOldest reads the header of a first message that is only in the store,
// once, so that the next figures have its true age.
func (gs *gauges) learnOldest(h *holder) {
	if h.cursor.ColdLen() == 0 || len(gs.pager.reads) >= maxAgeReads || gs.trouble != nil || gs.handingOver {
		return
	}
	numbers := span{holder: h, through: gs.holdings.lastNumber}.first(1)
	head, _ := h.cursor.Get(numbers.Minimum())
	if head.Item != nil || head.Number == h.oldestRead {
		return
	}
	h.oldestRead = head.Number
	var sent int64
	note := func(m *segment.Message) bool {
		sent = m.Timestamp
		return false
	}
	gs.pager.read(state.Read{Numbers: numbers, MaxBytes: leastSize, Filter: note}, func(state.Page) {
		if _, waits := h.cursor.Get(head.Number); waits && sent > 0 {
			h.oldest = min(sent, gs.now.UnixMilli())
		}
	})
}
