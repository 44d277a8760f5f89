package state

import (
	"container/list"
	"iter"
)

// recency orders names by when they were last written. The zero value is empty.
type recency struct {
	order  *list.List // oldest first
	places map[string]*list.Element
}

// touch makes a name the newest, and gives up the oldest if there are more than limit.
func (r *recency) touch(name string, limit int) (oldest string, evicted bool) {
	if place := r.places[name]; place != nil {
		r.order.MoveToBack(place)
		return "", false
	}
	if r.order == nil {
		r.order, r.places = list.New(), map[string]*list.Element{}
	}
	if r.places[name] = r.order.PushBack(name); r.order.Len() <= limit {
		return "", false
	}
	oldest, _ = r.order.Remove(r.order.Front()).(string)
	delete(r.places, oldest)
	return oldest, true
}

// all yields the names, oldest first.
func (r *recency) all() iter.Seq[string] {
	return func(yield func(string) bool) {
		if r.order == nil {
			return
		}
		for place := r.order.Front(); place != nil; place = place.Next() {
			if name, _ := place.Value.(string); !yield(name) {
				return
			}
		}
	}
}

func (r *recency) clone() recency {
	var c recency
	for name := range r.all() {
		c.touch(name, len(r.places))
	}
	return c
}
