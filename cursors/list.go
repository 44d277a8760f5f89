package cursors

import (
	"cmp"
	"iter"
	"slices"
	"weak"
)

// List holds values in order of number, for things that mostly come and go in
// that order. Adding at the end and removing anywhere are cheap: a removal
// leaves a gap that is closed later. The zero value is empty.
//
// A pointer to a value is valid until the list next changes.
type List[T any] struct {
	cells []cell[T]
	head  int // the cells before it are unused; it and the last are not gaps
	live  int
	hint  int // where the last search ended
	peak  int // the most cells since the list was last empty
	// spare is the room of a list that has emptied. The collector takes it, unless the list fills again before.
	spare weak.Pointer[[]cell[T]]
}

type cell[T any] struct {
	number uint64
	gap    bool
	value  T
}

// An empty list keeps room for keptRoom values, and expects up to expectedRoom if it has just had them.
const (
	keptRoom     = 32
	expectedRoom = 4096
)

// Len returns the number of values.
func (l *List[T]) Len() int { return l.live }

// search returns the index of the first cell, gap or not, whose number is at least n.
func (l *List[T]) search(n uint64) int {
	cells := l.cells
	if l.live == 0 || n <= cells[l.head].number {
		return l.head
	}
	for i := max(l.hint, l.head+1); i <= l.hint+1 && i < len(cells); i++ {
		if cells[i-1].number < n && n <= cells[i].number {
			l.hint = i
			return i
		}
	}
	i, _ := slices.BinarySearchFunc(cells[l.head:], n, func(c cell[T], n uint64) int { return cmp.Compare(c.number, n) })
	l.hint = l.head + i
	return l.hint
}

// Add inserts a value under a number that is not in the list.
func (l *List[T]) Add(n uint64, value T) {
	if l.live > 0 && n <= l.cells[len(l.cells)-1].number {
		l.merge([]T{value}, func(T) uint64 { return n })
		return
	}
	l.makeRoom()
	l.cells = append(l.cells, cell[T]{number: n, value: value})
	l.live++
	l.peak = max(l.peak, l.live)
}

func (l *List[T]) makeRoom() {
	switch {
	case l.cells == nil:
		if spare := l.spare.Value(); spare != nil && *spare != nil {
			l.cells, *spare, l.peak = *spare, nil, 0
		} else {
			l.cells, l.peak = make([]cell[T], 0, min(l.peak, expectedRoom)), 0
		}
	case len(l.cells) == cap(l.cells) && l.head > len(l.cells)/3:
		l.cells, l.head = slices.Delete(l.cells, 0, l.head), 0
	}
}

// merge inserts values whose numbers ascend and are not in the list.
func (l *List[T]) merge(values []T, number func(T) uint64) {
	l.makeRoom()
	start := l.search(number(values[0]))
	kept := start + len(slices.DeleteFunc(l.cells[start:], isGap))
	l.cells = slices.Grow(l.cells[:kept], len(values))[:kept+len(values)]
	// From the end, where the room is.
	for to, old, added := len(l.cells)-1, kept-1, len(values)-1; added >= 0; to-- {
		if n := number(values[added]); old >= start && l.cells[old].number > n {
			l.cells[to], old = l.cells[old], old-1
		} else {
			l.cells[to], added = cell[T]{number: n, value: values[added]}, added-1
		}
	}
	l.live += len(values)
}

func isGap[T any](c cell[T]) bool { return c.gap }

// Next returns the first value whose number is at least from, or nil.
func (l *List[T]) Next(from uint64) (uint64, *T) {
	for i := l.search(from); i < len(l.cells); i++ {
		if c := &l.cells[i]; !c.gap {
			return c.number, &c.value
		}
	}
	return 0, nil
}

// Get returns the value of that number, or nil.
func (l *List[T]) Get(n uint64) *T {
	if i := l.search(n); i < len(l.cells) && l.cells[i].number == n && !l.cells[i].gap {
		return &l.cells[i].value
	}
	return nil
}

// Remove takes out the value of that number.
func (l *List[T]) Remove(n uint64) (value T, ok bool) {
	i := l.search(n)
	if i == len(l.cells) || l.cells[i].number != n || l.cells[i].gap {
		return value, false
	}
	value, l.cells[i] = l.cells[i].value, cell[T]{number: n, gap: true}
	l.live--
	l.tidy()
	return value, true
}

func (l *List[T]) tidy() {
	switch {
	case l.live == 0 && cap(l.cells) > keptRoom:
		l.giveUpRoom()
	case l.live == 0:
		l.cells, l.head = l.cells[:0], 0
	case cap(l.cells) > 8*l.live+2*expectedRoom:
		l.cells, l.head = slices.Clone(slices.DeleteFunc(l.cells, isGap)), 0
	case len(l.cells)-l.head > 2*l.live+keptRoom:
		l.cells, l.head = slices.DeleteFunc(l.cells, isGap), 0
	default:
		for l.cells[l.head].gap {
			l.head++
		}
		for l.cells[len(l.cells)-1].gap {
			l.cells = l.cells[:len(l.cells)-1]
		}
	}
}

func (l *List[T]) giveUpRoom() {
	if cap(l.cells) <= 2*expectedRoom {
		spare := l.spare.Value()
		if spare == nil {
			spare = new([]cell[T])
			l.spare = weak.Make(spare)
		}
		*spare = l.cells[:0]
	}
	l.cells, l.head = nil, 0
}

// Clip gives up spare room, for a list that is not expected to fill again.
func (l *List[T]) Clip() {
	l.cells, l.head = slices.DeleteFunc(l.cells, isGap), 0
	if l.peak, l.spare = l.live, (weak.Pointer[[]cell[T]]{}); cap(l.cells) > 2*l.live+keptRoom {
		l.cells = slices.Clone(l.cells)
	}
}

// Between yields the values from one number to another, both included. The loop may change the list.
func (l *List[T]) Between(first, last uint64) iter.Seq2[uint64, *T] {
	return func(yield func(uint64, *T) bool) {
		for n, value := l.Next(first); value != nil && n <= last && yield(n, value) && n < last; {
			n, value = l.Next(n + 1)
		}
	}
}

// All yields every value in order. The loop may change the list.
func (l *List[T]) All() iter.Seq2[uint64, *T] { return l.Between(0, none) }
