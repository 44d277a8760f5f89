package state

import (
	"iter"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// recency orders the names in a map by when they were last written, and deletes the oldest past a limit.
type recency = *simplelru.LRU[string, struct{}]

func newRecency[V any](of map[string]V, limit int) recency {
	r, _ := simplelru.NewLRU(limit, func(name string, _ struct{}) { delete(of, name) }) // the limit is valid
	return r
}

// InstancesByAge yields each instance's progress, the least recently written first.
func (s *State) InstancesByAge() iter.Seq[Progress] {
	return func(yield func(Progress) bool) {
		for _, name := range s.instanceOrder.Keys() {
			if !yield(s.Instances[name]) {
				return
			}
		}
	}
}

// ProducersByAge yields each producer's highest sequence, the least recently written first.
func (s *State) ProducersByAge() iter.Seq[Produced] {
	return func(yield func(Produced) bool) {
		for _, name := range s.producerOrder.Keys() {
			if !yield(Produced{name, s.Producers[name]}) {
				return
			}
		}
	}
}
