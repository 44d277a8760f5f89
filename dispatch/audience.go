package dispatch

import (
	"slices"

	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// Audience is the consumers of a destination, in the order in which they
// joined. It rules out, without asking each, those whose selector needs a
// field to equal a text that the message does not have. The zero value is empty.
type Audience[T comparable] struct {
	members   []T
	selectors []*selector.Selector

	indexed bool
	anyone  []int // members that no field rules out
	fields  []fieldIndex
	places  []int
	found   []T
}

type fieldIndex struct {
	name    string
	members map[string][]int
}

// indexAbove is the size up to which asking every member is as quick.
const indexAbove = 8

// Members returns everybody. The slice is valid until the next change.
func (a *Audience[T]) Members() []T { return a.members }

// Add appends a member with its selector, which may be nil.
func (a *Audience[T]) Add(member T, s *selector.Selector) {
	a.members, a.selectors, a.indexed = append(a.members, member), append(a.selectors, s), false
}

// Remove undoes Add.
func (a *Audience[T]) Remove(member T) {
	if i := slices.Index(a.members, member); i >= 0 {
		a.members, a.selectors, a.indexed = slices.Delete(a.members, i, i+1), slices.Delete(a.selectors, i, i+1), false
	}
}

// Candidates returns, in order, the members whose selectors may match. The
// slice is valid until the next call.
func (a *Audience[T]) Candidates(m *segment.Message, at segment.Destination) []T {
	if len(a.members) <= indexAbove {
		return a.members
	}
	if !a.indexed {
		a.index()
	}
	if len(a.fields) == 0 {
		return a.members
	}
	a.places = append(a.places[:0], a.anyone...)
	for _, field := range a.fields {
		if text, ok := TextField(m, at, field.name); ok {
			a.places = append(a.places, field.members[text]...)
		}
	}
	slices.Sort(a.places)
	a.found = a.found[:0]
	for _, place := range a.places {
		a.found = append(a.found, a.members[place])
	}
	return a.found
}

func (a *Audience[T]) index() {
	a.indexed, a.anyone, a.fields, a.found = true, nil, nil, nil
	for place, s := range a.selectors {
		name, text, ok := s.Equality()
		if !ok {
			a.anyone = append(a.anyone, place)
			continue
		}
		i := slices.IndexFunc(a.fields, func(f fieldIndex) bool { return f.name == name })
		if i < 0 {
			i, a.fields = len(a.fields), append(a.fields, fieldIndex{name, map[string][]int{}})
		}
		a.fields[i].members[text] = append(a.fields[i].members[text], place)
	}
}
