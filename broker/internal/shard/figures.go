package shard

import (
	"maps"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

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
	Epoch       uint64 `json:"epoch"`
	Connections int    `json:"connections"`
	MemoryUsed  int64  `json:"memoryUsed"`
	MemoryLimit int64  `json:"memoryLimit"`
	StoredBytes int64  `json:"storedBytes"`
	PagedBytes  int64  `json:"pagedBytes"`
	Scheduled   int    `json:"scheduled"`
	Prepared    int    `json:"prepared"`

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

// Figures returns the current figures.
func (s *Shard) Figures() Figures {
	f := Figures{
		Epoch: s.options.Epoch, Connections: len(s.connections), Prepared: len(s.branches),
		MemoryUsed:  s.memory.Used() + s.memory.pagingBytes + s.memory.historyBytes,
		MemoryLimit: s.memoryLimit(), StoredBytes: s.usage.StoredBytes, PagedBytes: s.memory.pagedBytes,
		Delivered: s.tally.delivered, Unrouted: s.tally.unrouted, PagedIn: s.tally.pagedIn, Blocks: maps.Clone(s.tally.blocks),
	}
	if h := s.schedule.holder; h != nil {
		f.Scheduled = h.depth()
	}
	blocked := s.blockedProducers()
	for _, h := range inOrder(s.holders) {
		if d := h.destination; d != nil {
			s.checkOldest(d)
			figures := s.destinationFigures(d)
			figures.Blocked = blocked[d.name]
			f.Destinations = append(f.Destinations, figures)
		}
	}
	return f
}

func (s *Shard) blockedProducers() map[segment.Destination]map[Limit]int {
	blocked := map[segment.Destination]map[Limit]int{}
	for _, p := range s.flow.held {
		if blocked[p.obstacle.destination] == nil {
			blocked[p.obstacle.destination] = map[Limit]int{}
		}
		blocked[p.obstacle.destination][p.obstacle.limit]++
	}
	return blocked
}

func (s *Shard) destinationFigures(d *destination) DestinationFigures {
	f := DestinationFigures{Destination: d.name, Consumers: d.consumerCount(), Producers: d.producers, Counters: d.counters}
	for _, h := range append([]*holder{d.holder}, d.subscribers.Members()...) {
		if h.wide {
			continue // its messages are of many topics
		}
		f.Waiting += h.cursor.Len()
		f.InFlight += h.inFlight
		f.MemoryBytes += h.cursor.Bytes()
		f.StoredBytes += s.usage.HolderBytes[h.Holder]
		f.OldestAge = max(f.OldestAge, s.oldestAge(h).Seconds())
	}
	return f
}

// oldestAge returns how long the first waiting message has waited. For one
// that is only in the store, it goes by the last that was seen or by learnOldest.
func (s *Shard) oldestAge(h *holder) time.Duration {
	var age time.Duration
	for lane := range uint8(min(h.cursor.Lanes(), state.Lanes)) {
		if slot, ok := h.cursor.Next(lane, 0); ok && slot.Item != nil {
			age = max(age, s.now.Sub(slot.Item.Since))
		} else if ok {
			age = max(age, s.now.Sub(time.UnixMilli(h.oldest)))
		}
	}
	return age
}
