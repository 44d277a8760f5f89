package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Apply makes one record take effect. It keeps no part of the record that its writer could change.
func (s *State) Apply(record Record) {
	switch r := record.(type) {
	case Declare:
		if s.Holders[r.Holder] == nil {
			s.Holders[r.Holder] = new(Holder)
		}
		s.Holders[r.Holder].Declare = r.clone()
	case Drop:
		delete(s.Holders, r.Holder)
	case Gain:
		if h := s.Holders[r.Holder]; h != nil {
			h.gain(r)
		}
	case Lose:
		if h := s.Holders[r.Holder]; h != nil {
			h.lose(r.Numbers)
		}
	case Redelivered:
		if h := s.Holders[r.Holder]; h != nil {
			h.setCounts(r)
		}
	case Dispatched:
		if h := s.Holders[r.Holder]; h != nil {
			h.Dispatched = r.Through
		}
	case Job:
		if h := s.Holders[r.Holder]; h != nil && h.Has(r.Number) {
			if h.Jobs == nil {
				h.Jobs = map[uint64]Job{}
			}
			h.Jobs[r.Number] = r
		}
	case Progress:
		r.Holes = slices.Clone(r.Holes)
		s.Instances[r.Instance] = r
		s.instanceOrder.Add(r.Instance, struct{}{})
	case Produced:
		// The name may be part of a message's strings, which a map key would keep alive.
		name := strings.Clone(r.Producer)
		if high, known := s.Producers[name]; !known || r.Sequence > high {
			s.Producers[name] = r.Sequence
		}
		s.producerOrder.Add(name, struct{}{})
	case Chronicled:
		s.Unchronicled.advance(r.Next)
	case Unchronicled:
		s.Unchronicled = r
	case LostTail:
		s.addLostTail(r)
	case HandOver:
		s.HandedOver = true
	case Session:
		s.applySession(r)
	case EndSession:
		delete(s.Clients, r.ClientID)
	case Note:
		if client := s.Clients[r.ClientID]; client != nil {
			client.Apply(r)
		}
	case Retain:
		s.Retained.Set(r.Topic, r.Number)
	}
}

// BeginEpoch is what segment 0 of an epoch does. After a crash it removes what
// was only paged out. After a hand-over that stays, but the next crash removes it.
func (s *State) BeginEpoch() {
	if s.HandedOver {
		s.HandedOver = false
		return
	}
	for id, h := range s.Holders {
		if h.Kind == Subscriber {
			delete(s.Holders, id)
			continue
		}
		h.Paged = [Lanes]*roaring64.Bitmap{}
		for _, numbers := range h.Counts {
			numbers.And(h.Numbers())
		}
		maps.DeleteFunc(h.Jobs, func(number uint64, _ Job) bool { return !h.Has(number) })
	}
}

func (h *Holder) gain(r Gain) {
	if len(r.Numbers) == 0 || r.Lane >= Lanes {
		return
	}
	lane := &h.Kept[r.Lane]
	if r.Paged {
		lane = &h.Paged[r.Lane]
	}
	if *lane == nil {
		*lane = roaring64.New()
	}
	(*lane).AddMany(r.Numbers)
}

func (h *Holder) lose(numbers []uint64) {
	for _, lanes := range []*[Lanes]*roaring64.Bitmap{&h.Kept, &h.Paged} {
		for lane, has := range lanes {
			if has == nil {
				continue
			}
			for _, number := range numbers {
				has.Remove(number)
			}
			if has.IsEmpty() {
				lanes[lane] = nil
			}
		}
	}
	if len(h.Counts)+len(h.Jobs) > 0 {
		for _, number := range numbers {
			h.Counts.Set(number, 0)
			delete(h.Jobs, number)
		}
	}
}

func (h *Holder) setCounts(r Redelivered) {
	for _, number := range r.Numbers {
		if h.Has(number) {
			h.Counts.Set(number, r.Count)
		}
	}
}
