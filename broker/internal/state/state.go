// Package state is a shard's durable state, the records that change it, and
// the one function that applies them, for live commits and recovery alike.
package state

import (
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Bounds on what is remembered of the absent. The least recently written go first.
const (
	MaxProducers = 16384
	MaxInstances = 1024
)

// State is the replay of a prefix of the log.
type State struct {
	Holders   map[HolderID]*Holder
	Instances map[string]Progress
	Producers map[string]int64
	Clients   map[string]*Client // MQTT sessions, by client id
	Retained  Topics
	// HandedOver is set from a HandOver record until the next epoch begins.
	HandedOver bool
	LostTails  []LostTail
	// Unchronicled is extended by the journal, which knows where in the log each event is.
	Unchronicled Unchronicled

	instanceOrder, producerOrder recency
}

// Holder is anything that keeps messages for later. Bitmaps are nil when empty.
type Holder struct {
	Declare
	Kept       [Lanes]*roaring64.Bitmap
	Paged      [Lanes]*roaring64.Bitmap
	Counts     Counts // earlier deliveries
	Dispatched uint64
	Jobs       map[uint64]Job
}

// New returns the state of an empty store.
func New() *State {
	s := &State{Holders: map[HolderID]*Holder{}, Instances: map[string]Progress{}, Producers: map[string]int64{}, Clients: map[string]*Client{}}
	s.instanceOrder, s.producerOrder = newRecency(s.Instances, MaxInstances), newRecency(s.Producers, MaxProducers)
	return s
}

// Clone returns a copy that shares nothing that either side may change.
func (s *State) Clone() *State {
	c := New()
	c.HandedOver, c.Retained = s.HandedOver, s.Retained.Clone()
	c.LostTails, c.Unchronicled = s.LostTails, s.Unchronicled
	for id, client := range s.Clients {
		c.Clients[id] = &Client{client.Session, maps.Clone(client.Notes)}
	}
	for id, h := range s.Holders {
		c.Holders[id] = h.clone()
	}
	for progress := range s.InstancesByAge() {
		c.Apply(progress)
	}
	for produced := range s.ProducersByAge() {
		c.Apply(produced)
	}
	return c
}

func (h *Holder) clone() *Holder {
	c := &Holder{Declare: h.Declare.clone(), Counts: h.Counts.clone(), Dispatched: h.Dispatched, Jobs: maps.Clone(h.Jobs)}
	for lane := range Lanes {
		if h.Kept[lane] != nil {
			c.Kept[lane] = h.Kept[lane].Clone()
		}
		if h.Paged[lane] != nil {
			c.Paged[lane] = h.Paged[lane].Clone()
		}
	}
	return c
}

func (d Declare) clone() Declare {
	d.Selectors, d.Locked = slices.Clone(d.Selectors), slices.Clone(d.Locked)
	return d
}

// Has reports whether the holder has a number, kept or paged, in any lane.
func (h *Holder) Has(number uint64) bool {
	for lane := range Lanes {
		if h.Kept[lane] != nil && h.Kept[lane].Contains(number) || h.Paged[lane] != nil && h.Paged[lane].Contains(number) {
			return true
		}
	}
	return false
}

// Numbers returns all that the holder has, in a bitmap of the caller's own.
func (h *Holder) Numbers() *roaring64.Bitmap {
	all := roaring64.New()
	for _, lanes := range []*[Lanes]*roaring64.Bitmap{&h.Kept, &h.Paged} {
		for _, numbers := range lanes {
			if numbers != nil {
				all.Or(numbers)
			}
		}
	}
	return all
}

// Shrink has the bitmaps keep stretches of numbers as such. A thousand
// subscriptions with the same backlog then cost a few bytes each.
func (s *State) Shrink() {
	for _, h := range s.Holders {
		for _, numbers := range slices.Concat(h.Kept[:], h.Paged[:]) {
			if numbers != nil {
				numbers.RunOptimize()
			}
		}
	}
}
