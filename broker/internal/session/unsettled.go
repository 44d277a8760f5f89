package session

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// unsettled is a consumer's deliveries, by tag. When there are very many, the
// older ones are packed into a few bytes each, and unpacked as they are asked for.
//
// A pointer to a delivery is valid until the next call.
type unsettled struct {
	latest cursors.List[delivery]
	older  cursors.List[*bundle] // each under a tag that none of its own is above, and all later ones are
	open   []*bundle             // those that are unpacked, the longest so first
	count  int

	// byID finds the deliveries up to indexed by a hash of their id. A key that is taken passes the entry on to the next.
	byID    map[uint64]Tag
	indexed Tag
}

// bundle is some deliveries, either in its list or packed.
type bundle struct {
	list   cursors.List[delivery]
	packed []byte     // for each: tag, kind, number and sequence, as differences from the one before
	kinds  []delivery // what they have besides
}

const (
	mostLatest  = 8192
	bundleSize  = 256
	openBundles = 16
	// quickFind is how many of the oldest deliveries are looked at for an id before the index is.
	quickFind = 16
)

// Len returns how many there are.
func (u *unsettled) Len() int { return u.count }

// Add takes in a delivery.
func (u *unsettled) Add(tag uint64, d delivery) {
	if Tag(tag) <= u.indexed {
		u.byID, u.indexed = nil, 0
	}
	_, list := u.listFor(tag)
	list.Add(tag, d)
	if u.count++; u.latest.Len() <= mostLatest {
		return
	}
	b := new(bundle)
	for range bundleSize {
		tag, _ = u.latest.Next(0)
		d, _ = u.latest.Remove(tag)
		b.list.Add(tag, d)
	}
	b.pack()
	u.older.Add(tag, b)
}

// Get returns the delivery with a tag, or nil.
func (u *unsettled) Get(tag uint64) *delivery {
	_, list := u.listFor(tag)
	return list.Get(tag)
}

// Remove takes a delivery out.
func (u *unsettled) Remove(tag uint64) {
	last, list := u.listFor(tag)
	if _, ok := list.Remove(tag); !ok {
		return
	}
	if list.Len() == 0 {
		u.older.Remove(last)
	}
	if u.count--; len(u.byID) > 2*u.count+quickFind {
		u.byID, u.indexed = nil, 0
	}
}

// Between yields the deliveries from one tag to another, both included. The loop may remove them.
func (u *unsettled) Between(first, last uint64) iter.Seq2[uint64, *delivery] {
	return func(yield func(uint64, *delivery) bool) {
		for from := first; from <= last; {
			end, list := u.listFor(from)
			tag, d := list.Next(from)
			if d != nil {
				end = tag
			}
			if d != nil && (tag > last || !yield(tag, d)) || end >= last {
				return
			}
			from = end + 1
		}
	}
}

// All yields every delivery in order.
func (u *unsettled) All() iter.Seq2[uint64, *delivery] { return u.Between(0, math.MaxUint64) }

// listFor returns the list where a tag belongs, and the last tag that does.
func (u *unsettled) listFor(tag uint64) (uint64, *cursors.List[delivery]) {
	last, found := u.older.Next(tag)
	if found == nil {
		return math.MaxUint64, &u.latest
	}
	b := *found
	if b.packed != nil {
		if len(u.open) == openBundles {
			u.open[0].pack()
			u.open = slices.Delete(u.open, 0, 1)
		}
		b.unpack()
		u.open = append(u.open, b)
	}
	return last, &b.list
}

func (b *bundle) pack() {
	var before delivery
	places := map[delivery]int{}
	for _, d := range b.list.All() {
		kind := *d
		kind.tag, kind.ref.Number, kind.id.Sequence = 0, 0, 0
		place, known := places[kind]
		if !known {
			kind.id.Producer = strings.Clone(kind.id.Producer) // or it keeps all of the message's headers alive
			place, places[kind], b.kinds = len(b.kinds), len(b.kinds), append(b.kinds, kind)
		}
		for _, n := range [...]int64{int64(d.tag - before.tag), int64(place), int64(d.ref.Number - before.ref.Number), d.id.Sequence - before.id.Sequence} {
			b.packed = binary.AppendVarint(b.packed, n)
		}
		before = *d
	}
	b.list = cursors.List[delivery]{}
}

func (b *bundle) unpack() {
	next := func() int64 {
		n, width := binary.Varint(b.packed)
		b.packed = b.packed[width:]
		return n
	}
	for before := (delivery{}); len(b.packed) > 0; {
		tag := before.tag + Tag(next())
		d := b.kinds[next()]
		d.tag, d.ref.Number = tag, before.ref.Number+uint64(next())
		d.id.Sequence = before.id.Sequence + next()
		b.list.Add(uint64(tag), d)
		before = d
	}
	b.packed, b.kinds = nil, nil
}

var idSeed = maphash.MakeSeed()

// oldestWith returns the first delivery up to a tag that has a message id.
func (u *unsettled) oldestWith(id segment.MessageID, through Tag) (Tag, bool) {
	if u.byID == nil {
		looked := 0
		for _, d := range u.Between(0, uint64(through)) {
			if d.id == id {
				return d.tag, true
			}
			if looked++; looked == quickFind {
				break
			}
		}
		if looked < quickFind {
			return 0, false
		}
		u.byID = map[uint64]Tag{}
	}
	for _, d := range u.Between(uint64(u.indexed)+1, uint64(through)) {
		key := maphash.Comparable(idSeed, d.id)
		for u.byID[key] != 0 {
			key++
		}
		u.byID[key], u.indexed = d.tag, d.tag
	}
	for key := maphash.Comparable(idSeed, id); u.byID[key] != 0; key++ {
		if d := u.Get(uint64(u.byID[key])); d != nil && d.id == id {
			return d.tag, true
		}
	}
	return 0, false
}
