package cursors

import (
	"cmp"
	"iter"
	"slices"
)

// Slot is one message in one cursor.
type Slot struct {
	Number uint64
	Item   *Item // nil if the message is only in the store
	Lane   uint8 // higher lanes are served first
	Stored bool  // the store keeps it for this cursor, so Item can be let go
	gone   bool
}

// List holds slots in order of number. Adding at the end and removing anywhere
// are cheap: a removal leaves a gap that is closed later. The zero value is empty.
type List struct {
	slots []Slot // the first is not gone
	live  int
	hint  int // where the last search ended
}

// Len returns the number of slots.
func (l *List) Len() int { return l.live }

// search returns the index of the first slot, gone or not, whose number is at least n.
func (l *List) search(n uint64) int {
	s := l.slots
	if len(s) == 0 || n <= s[0].Number {
		return 0
	}
	for i := max(l.hint, 1); i <= l.hint+1 && i < len(s); i++ {
		if s[i-1].Number < n && n <= s[i].Number {
			l.hint = i
			return i
		}
	}
	l.hint, _ = slices.BinarySearchFunc(s, n, func(s Slot, n uint64) int { return cmp.Compare(s.Number, n) })
	return l.hint
}

// Add inserts slots, which must ascend and not be in the list.
func (l *List) Add(slots ...Slot) {
	if len(slots) == 0 {
		return
	}
	l.live += len(slots)
	if n := len(l.slots); n == 0 || l.slots[n-1].Number < slots[0].Number {
		l.slots = append(l.slots, slots...)
		return
	}
	start := l.search(slots[0].Number)
	kept := start + len(slices.DeleteFunc(l.slots[start:], isGone))
	l.slots = append(l.slots[:kept], slots...)
	// Merge from the end, where the room is.
	for to, old, added := len(l.slots)-1, kept-1, len(slots)-1; added >= 0; to-- {
		if old >= start && l.slots[old].Number > slots[added].Number {
			l.slots[to], old = l.slots[old], old-1
		} else {
			l.slots[to], added = slots[added], added-1
		}
	}
}

func isGone(s Slot) bool { return s.gone }

// Next returns the first slot whose number is at least from.
func (l *List) Next(from uint64) (Slot, bool) {
	for i := l.search(from); i < len(l.slots); i++ {
		if !l.slots[i].gone {
			return l.slots[i], true
		}
	}
	return Slot{}, false
}

// Get returns the slot of that number.
func (l *List) Get(n uint64) (Slot, bool) {
	if i := l.search(n); i < len(l.slots) && l.slots[i].Number == n && !l.slots[i].gone {
		return l.slots[i], true
	}
	return Slot{}, false
}

// Remove takes out the slot of that number.
func (l *List) Remove(n uint64) (Slot, bool) {
	i := l.search(n)
	if i == len(l.slots) || l.slots[i].Number != n || l.slots[i].gone {
		return Slot{}, false
	}
	slot := l.slots[i]
	l.slots[i] = Slot{Number: n, gone: true}
	l.live--
	l.tidy()
	return slot, true
}

// keptRoom is how many slots an empty list keeps for reuse.
const keptRoom = 1024

func (l *List) tidy() {
	switch {
	case l.live == 0 && cap(l.slots) > keptRoom:
		l.slots = nil
	case l.live == 0:
		l.slots = l.slots[:0]
	case len(l.slots) > 2*l.live+keptRoom:
		l.slots = slices.DeleteFunc(l.slots, isGone)
	default:
		for l.slots[0].gone {
			l.slots = l.slots[1:]
		}
		for l.slots[len(l.slots)-1].gone {
			l.slots = l.slots[:len(l.slots)-1]
		}
	}
}

// All yields the slots in order. The loop may change a slot, but not its number or the list.
func (l *List) All() iter.Seq[*Slot] {
	return func(yield func(*Slot) bool) {
		for i := range l.slots {
			if !l.slots[i].gone && !yield(&l.slots[i]) {
				return
			}
		}
	}
}
