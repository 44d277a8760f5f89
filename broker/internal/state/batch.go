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

// Size returns about how many bytes the batch's messages and records take.
func (b *Batch) Size() int {
	const perMessage, perRecord = 64, 16
	size := perRecord * len(b.Records)
	for _, e := range b.Messages {
		size += perMessage + len(e.Message.Properties) + len(e.Message.Body)
	}
	return size
}

// Read asks for stored messages. It sees every committed batch, and waits for
// the page-outs of the batches handed in before it.
type Read struct {
	ID      uint64
	Numbers *roaring64.Bitmap // the journal's to keep
	// MaxBytes bounds the sum of the sizes of the messages returned, except
	// that the first always passes.
	MaxBytes int
	// Strict lets no first message pass that is both above MaxBytes and large. The page says what it Needs instead.
	Strict bool
	// Filter, if set, sees each message without its body, and only those that
	// it accepts are returned. It is called outside the shard loop.
	Filter func(*segment.Message) bool
	// ExpiredBy, if set, leaves out the messages that are not stale at that
	// time in milliseconds, and the blocks whose index shows that they have none.
	ExpiredBy int64
	// Digest, if set along with Filter, is called as that is, and fills the page's Digests.
	Digest func(*segment.Message) uint32
	// Weigh has a fresh Usage come before the page.
	Weigh bool
}

// LargeMessage is the size from which a message is accounted for by itself wherever it goes.
const LargeMessage = 256 << 10

// Page answers a Read.
type Page struct {
	ID      uint64
	Entries []segment.Entry // ascending
	// Through is the last number that was looked at, and at least the first
	// that was asked for. Those up to it that are not in Entries were filtered
	// out, or are no longer in any holder.
	Through uint64
	// Needs, if set, is the whole answer to a Strict read: the MaxBytes to ask again with.
	Needs int
	// Digests has one value for each number asked for up to Through; 0 if no holder has it.
	Digests []uint32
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
	// Capacity is how many bytes the store takes, if it has been found to be full, and otherwise 0.
	Capacity int64
	// HolderBytes is each holder's share as of the last checkpoint or Read with Weigh.
	HolderBytes map[HolderID]int64
	// TopicBytes is that of all subscriptions with one topic or pattern, which share their messages.
	TopicBytes map[segment.Destination]int64
}
