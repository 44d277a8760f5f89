package state

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/segment"
)

// Batch is what one turn of the shard asks the journal to make durable. Its
// messages and records go into one object, so they take effect together.
type Batch struct {
	// Ticket counts an epoch's batches from 1. They commit in that order.
	Ticket   uint64
	Messages []segment.Entry // ascending, and above those of earlier batches
	Records  []Record
	// PageOut holds the bodies of this batch's Paged gains, in any order and
	// each number once. They go to a packed object, which the commit does not wait for.
	PageOut []segment.Entry
	// Urgent is set when somebody waits for the commit. An urgent batch with
	// nothing in it hurries those before it and needs no object of its own.
	Urgent bool
	// Pressing is set, with Urgent, when somebody waits for the bucket itself, and a standby's word would not do.
	Pressing bool
}

// Read asks for stored messages. It sees every committed batch, and waits for
// the page-outs of the batches handed in before it.
type Read struct {
	ID      uint64
	Numbers *roaring64.Bitmap // the journal's to keep
	// MaxBytes bounds the sum of the sizes of the messages returned, except
	// that the first always passes.
	MaxBytes int
	// Filter, if set, sees each message without its body, and only those that
	// it accepts are returned. It is called outside the shard loop.
	Filter func(*segment.Message) bool
	// ExpiredBy, if set, leaves out the messages that are not stale at that
	// time in milliseconds, and the blocks whose index shows that they have none.
	ExpiredBy int64
}

// Page answers a Read.
type Page struct {
	ID      uint64
	Entries []segment.Entry // ascending
	// Through is the last number that was looked at, and at least the first
	// that was asked for. Those up to it that are not in Entries were filtered
	// out, or are no longer in any holder.
	Through uint64
	// NextExpiry is, for a read with ExpiredBy, a time before which none of the
	// messages left out up to Through expires; 0 if none ever does.
	NextExpiry int64
	// Err says that the first number is in an object that is missing or
	// damaged, and names it. A store that merely fails is retried instead.
	Err error
}

// Usage is what the store holds, by the journal's own count.
type Usage struct {
	StoredBytes int64
	// HolderBytes is each holder's share as of the last checkpoint.
	HolderBytes map[HolderID]int64
}
