// Package dispatch decides who gets which message: wildcards, composite and
// virtual routing, dispatch and recovery policies, and message groups. It does
// no I/O and reads no clock.
package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/segment"
)

// Names are words separated by dots. In a pattern these two stand for words.
const (
	anyWord  = "*"
	anyWords = ">" // none or more, up to the end; whatever follows it is ignored
)

// IsPattern reports whether a name contains a wildcard.
func IsPattern(name string) bool {
	if !strings.ContainsAny(name, anyWord+anyWords) {
		return false
	}
	for word := range strings.SplitSeq(name, ".") {
		if word == anyWord || word == anyWords {
			return true
		}
	}
	return false
}

// Matches reports whether the pattern covers d. If d is a pattern too, it
// reports whether the first covers everything that d does.
func Matches(pattern, d segment.Destination) bool {
	if pattern.Kind != d.Kind {
		return false
	}
	want, have, haveMore := pattern.Name, d.Name, true
	for {
		wanted, wantRest, wantMore := strings.Cut(want, ".")
		if wanted == anyWords {
			return true
		}
		if !haveMore {
			return false
		}
		var word string
		word, have, haveMore = strings.Cut(have, ".")
		if word == anyWords || wanted != anyWord && wanted != word {
			return false
		}
		if !wantMore {
			return !haveMore
		}
		want = wantRest
	}
}

// Index files values under names or patterns, and finds them in a time that
// depends on the answer rather than on how many there are. Answers come in
// the order of insertion. The zero value is empty.
type Index[T comparable] struct {
	root  indexNode[T]
	added uint64
}

type indexNode[T comparable] struct {
	children map[string]*indexNode[T]
	values   map[T]uint64 // when each was added
}

type found[T any] struct {
	value T
	added uint64
}

func path(d segment.Destination) []string {
	words := strings.Split(d.Kind.String()+"."+d.Name, ".")
	if i := slices.Index(words, anyWords); i >= 0 {
		return words[:i+1]
	}
	return words
}

// Add files a value under a name or pattern.
func (x *Index[T]) Add(d segment.Destination, value T) {
	node := &x.root
	for _, word := range path(d) {
		if node.children == nil {
			node.children = map[string]*indexNode[T]{}
		}
		if node.children[word] == nil {
			node.children[word] = &indexNode[T]{}
		}
		node = node.children[word]
	}
	if node.values == nil {
		node.values = map[T]uint64{}
	}
	x.added++
	node.values[value] = x.added
}

// Remove undoes Add.
func (x *Index[T]) Remove(d segment.Destination, value T) { x.root.remove(path(d), value) }

func (n *indexNode[T]) remove(words []string, value T) {
	if len(words) == 0 {
		delete(n.values, value)
	} else if child := n.children[words[0]]; child != nil {
		child.remove(words[1:], value)
		if len(child.values) == 0 && len(child.children) == 0 {
			delete(n.children, words[0])
		}
	}
}

// Find returns each value once whose name or pattern overlaps d, itself a name or a pattern.
func (x *Index[T]) Find(d segment.Destination) []T {
	hits := x.root.find(path(d), nil)
	slices.SortFunc(hits, func(a, b found[T]) int { return cmp.Compare(a.added, b.added) })
	values, seen := make([]T, 0, len(hits)), make(map[T]bool, len(hits))
	for _, hit := range hits {
		if !seen[hit.value] {
			values, seen[hit.value] = append(values, hit.value), true
		}
	}
	return values
}

func (n *indexNode[T]) find(words []string, hits []found[T]) []found[T] {
	if n == nil {
		return hits
	}
	hits = n.children[anyWords].collect(hits)
	switch {
	case len(words) == 0:
		return n.collect(hits)
	case words[0] == anyWords:
		hits = n.collect(hits)
		for _, child := range n.children {
			hits = child.find(words, hits)
		}
	case words[0] == anyWord:
		for _, child := range n.children {
			hits = child.find(words[1:], hits)
		}
	default:
		hits = n.children[anyWord].find(words[1:], n.children[words[0]].find(words[1:], hits))
	}
	return hits
}

func (n *indexNode[T]) collect(hits []found[T]) []found[T] {
	if n != nil {
		for value, added := range n.values {
			hits = append(hits, found[T]{value, added})
		}
	}
	return hits
}
