// Package state is a shard's durable state, the records that change it, and
// the one function that applies them, for live commits and recovery alike.
package state

import "github.com/RoaringBitmap/roaring/v2/roaring64"

// Bounds on what is remembered of the absent. The least recently written go first.
const (
	MaxProducers = 16384
	MaxInstances = 1024
)

// State is the replay of a prefix of the log.
type State struct {
	Holders   map[HolderID]*Holder
	Instances map[string]Progress
	Producers map[string]int64
	// HandedOver is set from a HandOver record until the next epoch begins.
	HandedOver bool
}

// Holder is anything that keeps messages for later. Bitmaps are nil when empty.
type Holder struct {
	Declare
	Kept       [Lanes]*roaring64.Bitmap
	Paged      [Lanes]*roaring64.Bitmap
	Counts     map[uint64]uint32 // earlier deliveries, where above zero
	Dispatched uint64
	Jobs       map[uint64]Job
}
