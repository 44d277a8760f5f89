package journal

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/segment"
)

// object is what is known of a log segment or packed object without reading it. It never changes.
type object struct {
	id          objectID
	size        int64
	index       segment.Index
	first, last uint64 // bounds on its numbers
	inMemory    int64  // the size of its messages
}

func newObject(id objectID, size int64, index segment.Index) *object {
	o := &object{id: id, size: size, index: index, first: math.MaxUint64}
	for i := range index {
		o.first, o.last = min(o.first, index[i].First), max(o.last, index[i].Last)
		o.inMemory += index[i].Size
	}
	return o
}

// block is a block and the object that it lies in. The zero value is none.
type block struct {
	*segment.Block
	object *object
}

func (o *object) block(i int) block { return block{&o.index[i], o} }

func (b block) storedSize() int64 { return int64(b.Headers.Size) + int64(b.Bodies.Size) }

func (b block) fetchSize(withBodies bool) int64 {
	return int64(b.Headers.Size) + int64(bit(withBodies))*int64(b.Bodies.Size)
}

// countOf counts the block's numbers that are among the given ones.
func (b block) countOf(numbers *roaring64.Bitmap) (count int) {
	const longRun = 32 // from here on two ranks are quicker than a test for each
	for first, last := range b.Runs() {
		if last-first >= longRun {
			count += int(countBetween(numbers, first, last))
			continue
		}
		for i := range last - first + 1 {
			if numbers.Contains(first + i) {
				count++
			}
		}
	}
	return count
}

func (b block) addTo(numbers *roaring64.Bitmap) {
	for first, last := range b.Runs() {
		numbers.AddRange(first, last+1)
	}
}

func countBetween(numbers *roaring64.Bitmap, first, last uint64) uint64 {
	if first == 0 {
		return numbers.Rank(last)
	}
	return numbers.Rank(last) - numbers.Rank(first-1)
}

// catalogue is the objects that may hold a needed message. A number may be in several.
type catalogue struct {
	objects map[objectID]*object
	bytes   int64
}

func (c *catalogue) add(o *object) {
	c.remove(o.id)
	c.objects[o.id] = o
	c.bytes += o.size
}

func (c *catalogue) remove(id objectID) {
	if o := c.objects[id]; o != nil {
		c.bytes -= o.size
		delete(c.objects, id)
	}
}

// sorted returns the objects by their first number.
func (c *catalogue) sorted() []*object {
	return slices.SortedFunc(maps.Values(c.objects), func(a, b *object) int {
		return cmp.Or(cmp.Compare(a.first, b.first), a.id.compare(b.id))
	})
}

// between returns the objects that may have a number from first to last.
func (c *catalogue) between(first, last uint64) (objects []*object) {
	for _, o := range c.objects {
		if o.first <= last && o.last >= first {
			objects = append(objects, o)
		}
	}
	// A fixed order makes consecutive reads choose the same copy of a number.
	slices.SortFunc(objects, func(a, b *object) int { return a.id.compare(b.id) })
	return objects
}

// locate returns, for each of some ascending numbers, a block that has it or the zero block.
func locate(objects []*object, numbers []uint64) []block {
	homes := make([]block, len(numbers))
	for _, o := range objects {
		if at, _ := slices.BinarySearch(numbers, o.first); at == len(numbers) || numbers[at] > o.last {
			continue
		}
		for i := range o.index {
			b := o.block(i)
			at, _ := slices.BinarySearch(numbers, b.First)
			for first, last := range b.Runs() {
				if at == len(numbers) || numbers[at] > b.Last {
					break
				}
				for ; at < len(numbers) && numbers[at] <= last; at++ {
					if numbers[at] >= first {
						homes[at] = b
					}
				}
			}
		}
	}
	return homes
}
