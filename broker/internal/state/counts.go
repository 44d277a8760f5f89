package state

import (
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Counts is a count for each message number, which is 0 for most. It has a
// bitmap for each binary digit, so a million equal counts cost a few bytes.
type Counts []*roaring64.Bitmap

// Get returns the count of a number.
func (c Counts) Get(number uint64) (count uint32) {
	for digit, numbers := range c {
		if numbers.Contains(number) {
			count |= 1 << digit
		}
	}
	return count
}

// Set changes the count of a number.
func (c *Counts) Set(number uint64, count uint32) {
	for len(*c) < bits.Len32(count) {
		*c = append(*c, roaring64.New())
	}
	for digit, numbers := range *c {
		if count&(1<<digit) != 0 {
			numbers.Add(number)
		} else {
			numbers.Remove(number)
		}
	}
	for len(*c) > 0 && (*c)[len(*c)-1].IsEmpty() {
		*c = (*c)[:len(*c)-1]
	}
}

// numbers returns those whose count is above 0.
func (c Counts) numbers() *roaring64.Bitmap {
	all := roaring64.New()
	for _, numbers := range c {
		all.Or(numbers)
	}
	return all
}

func (c Counts) clone() (clone Counts) {
	for _, numbers := range c {
		clone = append(clone, numbers.Clone())
	}
	return clone
}
