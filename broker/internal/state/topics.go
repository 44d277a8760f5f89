package state

import (
	"encoding/binary"
	"iter"
	"slices"
	"sort"
	"strings"
)

// Topics maps the names of topics to the numbers of their retained messages,
// in order of name, at little more than what sets each name apart. The zero value is empty.
//
// It is a sorted list of leaves, each a run of entries:
//
//	bytes shared with the name before | length of the rest | the rest | number, less the one before
//
// Leaves never change, so a copy shares them.
type Topics struct {
	leaves []string
	count  int
	bytes  int64
}

const (
	fullLeaf     = 768
	leafOverhead = 64 // its place in the list, and what the allocator rounds up
)

// entries walks through a leaf.
type entries struct {
	rest   string
	name   []byte
	number uint64
}

func (e *entries) uint() (n uint64) {
	for shift := 0; ; shift += 7 {
		b := e.rest[0]
		if e.rest, n = e.rest[1:], n|uint64(b&0x7f)<<shift; b < 0x80 {
			return n
		}
	}
}

func (e *entries) next() bool {
	if e.rest == "" {
		return false
	}
	shared, length := e.uint(), e.uint()
	e.name, e.rest = append(e.name[:shared], e.rest[:length]...), e.rest[length:]
	e.number += unzigzag(e.uint())
	return true
}

func firstName(leaf string) string {
	e := entries{rest: leaf[1:]}
	length := e.uint()
	return e.rest[:length]
}

func unzigzag(n uint64) uint64 { return n>>1 ^ -(n & 1) }

func appendEntry(b, previous, name []byte, step uint64) []byte {
	shared := 0
	for shared < min(len(previous), len(name)) && previous[shared] == name[shared] {
		shared++
	}
	return binary.AppendVarint(AppendBytes(AppendUints(b, uint64(shared)), name[shared:]), int64(step))
}

// leafFor returns the place of the leaf that a name belongs in.
func (t *Topics) leafFor(name string) int {
	return max(0, sort.Search(len(t.leaves), func(i int) bool { return firstName(t.leaves[i]) > name })-1)
}

// Len returns how many topics there are.
func (t *Topics) Len() int { return t.count }

// Bytes returns the memory that they occupy.
func (t *Topics) Bytes() int64 { return t.bytes }

// Clone returns a copy.
func (t *Topics) Clone() Topics { return Topics{slices.Clone(t.leaves), t.count, t.bytes} }

// Get returns a topic's number, or 0.
func (t *Topics) Get(name string) uint64 {
	for found, number := range t.Starting(name) {
		if found == name {
			return number
		}
		break
	}
	return 0
}

// Starting yields, in order, the topics whose names have a prefix. The loop must not change t.
func (t *Topics) Starting(prefix string) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		var e entries
		for _, leaf := range t.leaves[t.leafFor(prefix):] {
			for e.rest, e.number = leaf, 0; e.next(); {
				if string(e.name) < prefix {
					continue
				}
				if name := string(e.name); !strings.HasPrefix(name, prefix) || !yield(name, e.number) {
					return
				}
			}
		}
	}
}

// Set gives a topic a number, or with 0 removes it. It returns the number that it had, or 0.
func (t *Topics) Set(name string, number uint64) (former uint64) {
	at := t.leafFor(name)
	end := min(at+1, len(t.leaves))
	if number == 0 && end < len(t.leaves) && len(t.leaves[at])+len(t.leaves[end]) <= fullLeaf {
		end++ // neighbours that have shrunk become one
	}
	old := t.leaves[at:end]
	var room [fullLeaf + 256]byte
	var names [2][128]byte
	var written []string
	var last uint64
	b, previous, e := room[:0], names[0][:0], entries{name: names[1][:0]}
	splits := len(old) == 1 && len(old[0]) > fullLeaf
	write := func(name []byte, number uint64) {
		if splits && len(b) > len(old[0])/2 {
			written, b, previous = append(written, string(b)), b[:0], previous[:0]
			splits, last = false, 0
		}
		b, last = appendEntry(b, previous, name, number-last), number
		previous = append(previous[:0], name...)
	}
	pending := number != 0
	for _, leaf := range old {
		t.bytes -= int64(len(leaf) + leafOverhead)
		for e.rest, e.number = leaf, 0; e.next(); {
			if pending && string(e.name) >= name {
				write([]byte(name), number)
				pending = false
			}
			if string(e.name) == name {
				former = e.number
			} else {
				write(e.name, e.number)
			}
		}
	}
	if pending {
		write([]byte(name), number)
	}
	if len(b) > 0 {
		written = append(written, string(b))
	}
	for _, leaf := range written {
		t.bytes += int64(len(leaf) + leafOverhead)
	}
	t.leaves = slices.Replace(t.leaves, at, end, written...)
	t.count += int(bit(number != 0)) - int(bit(former != 0))
	return former
}

// extend adds a stored leaf, and reports whether it is well formed and comes after the others.
func (t *Topics) extend(leaf string) bool {
	var last entries
	if n := len(t.leaves); n > 0 {
		for last.rest = t.leaves[n-1]; last.next(); {
		}
	}
	var name []byte
	var number uint64
	previous, d := last.name, NewDecoder([]byte(leaf))
	for len(d.rest) > 0 {
		shared := d.Uint()
		if shared > uint64(len(name)) {
			return false
		}
		name = append(name[:shared], d.Bytes()...)
		if number += unzigzag(d.Uint()); number == 0 || d.failed || t.count > 0 && string(name) <= string(previous) {
			return false
		}
		previous = append(previous[:0], name...)
		t.count++
	}
	t.leaves, t.bytes = append(t.leaves, leaf), t.bytes+int64(len(leaf)+leafOverhead)
	return len(leaf) > 0 && leaf[0] == 0
}
