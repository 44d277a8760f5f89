package cursors

import (
	"iter"
	"math"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/segment"
)

// Slot is one message in one cursor.
type Slot struct {
	Number uint64
	Item   *Item // nil if the message is only in the store
	Lane   uint8 // higher lanes are served first
	Stored bool  // the store keeps it for this cursor, so Item can be let go
}

// Cursor is the messages that wait in one queue or subscription, in lanes of
// priority. Each is hot, which is in memory, or cold, which is only in the store.
//
// A slot that is taken out still counts as the cursor's memory until it is
// released or put back, so messages in flight to a consumer are accounted for.
type Cursor struct {
	memory       *Memory
	lanes        []lane
	cold         int
	bytes        int64
	pendingBytes int64
}

type lane struct {
	hot  List[Slot]
	cold roaring64.Bitmap
	// While seekValid, no cold number lies in [seekFrom, seekNext) and seekNext
	// is cold or none. It saves a walk over hot slots from searching the bitmap for each.
	seekFrom, seekNext uint64
	seekValid          bool
}

const none = math.MaxUint64

// shrinkEvery is how many messages turn cold before stretches of them are stored as such.
const shrinkEvery = 2048

// New returns an empty cursor that counts its items in memory.
func New(memory *Memory) *Cursor { return &Cursor{memory: memory} }

func (c *Cursor) lane(i uint8) *lane {
	for len(c.lanes) <= int(i) {
		c.lanes = append(c.lanes, lane{})
	}
	return &c.lanes[i]
}

func (l *lane) nextCold(from uint64) uint64 {
	if l.cold.IsEmpty() {
		return none
	}
	if !l.seekValid || from < l.seekFrom || from > l.seekNext {
		l.seekFrom, l.seekNext, l.seekValid = from, none, true
		it := l.cold.Iterator()
		if it.AdvanceIfNeeded(from); it.HasNext() {
			l.seekNext = it.Next()
		}
	}
	return l.seekNext
}

// Lanes returns one more than the highest lane in use.
func (c *Cursor) Lanes() int { return len(c.lanes) }

// Len returns how many messages wait.
func (c *Cursor) Len() int {
	n := c.cold
	for i := range c.lanes {
		n += c.lanes[i].hot.Len()
	}
	return n
}

// ColdLen returns how many of the waiting messages are only in the store.
func (c *Cursor) ColdLen() int { return c.cold }

// Bytes returns the memory of the cursor's items, those taken out included.
func (c *Cursor) Bytes() int64 { return c.bytes }

// PendingBytes returns the memory of the items that wait.
func (c *Cursor) PendingBytes() int64 { return c.pendingBytes }

// Add puts in a new message that is in memory.
func (c *Cursor) Add(slot Slot) {
	c.memory.Hold(slot.Item)
	c.bytes += slot.Item.size
	c.pendingBytes += slot.Item.size
	c.lane(slot.Lane).hot.Add(slot.Number, slot)
}

// AddCold puts in new messages that are in the store.
func (c *Cursor) AddCold(lane uint8, numbers *roaring64.Bitmap) {
	l := c.lane(lane)
	l.cold.Or(numbers)
	l.seekValid = false
	c.cold += int(numbers.GetCardinality())
}

// PutBack makes slots that were taken out wait again, in their old places. They must ascend.
func (c *Cursor) PutBack(slots ...Slot) {
	for len(slots) > 0 {
		l, run := c.lane(slots[0].Lane), 0
		for ; run < len(slots) && slots[run].Item != nil && slots[run].Lane == slots[0].Lane; run++ {
			c.pendingBytes += slots[run].Item.size
		}
		if run > 0 {
			l.hot.merge(slots[:run], func(s Slot) uint64 { return s.Number })
		} else {
			l.cold.Add(slots[0].Number)
			l.seekValid = false
			if c.cold++; c.cold%shrinkEvery == 0 {
				l.cold.RunOptimize()
			}
		}
		slots = slots[max(run, 1):]
	}
}

// Next returns the first waiting message of a lane whose number is at least from.
func (c *Cursor) Next(lane uint8, from uint64) (Slot, bool) {
	l := c.lane(lane)
	_, hot := l.hot.Next(from)
	cold := l.nextCold(from)
	if hot != nil && hot.Number < cold {
		return *hot, true
	}
	return Slot{Number: cold, Lane: lane, Stored: true}, cold != none
}

// Get returns a waiting message.
func (c *Cursor) Get(n uint64) (Slot, bool) {
	for i := range c.lanes {
		if slot := c.lanes[i].hot.Get(n); slot != nil {
			return *slot, true
		}
		if c.lanes[i].cold.Contains(n) {
			return Slot{Number: n, Lane: uint8(i), Stored: true}, true
		}
	}
	return Slot{}, false
}

// Take takes a waiting message out.
func (c *Cursor) Take(n uint64) (Slot, bool) {
	for i := range c.lanes {
		l := &c.lanes[i]
		if slot, ok := l.hot.Remove(n); ok {
			c.pendingBytes -= slot.Item.size
			return slot, true
		}
		if l.cold.CheckedRemove(n) {
			l.seekValid = false
			c.cold--
			return Slot{Number: n, Lane: uint8(i), Stored: true}, true
		}
	}
	return Slot{}, false
}

// Release lets go of the item of a slot that was taken out.
func (c *Cursor) Release(slot *Slot) {
	if slot.Item != nil {
		c.memory.Release(slot.Item)
		c.bytes -= slot.Item.size
		slot.Item = nil
	}
}

// Clear forgets every waiting message.
func (c *Cursor) Clear() {
	for slot := range c.Hot() {
		c.Release(&slot)
	}
	c.lanes, c.cold, c.pendingBytes = nil, 0, 0
}

// Hot yields the waiting messages that are in memory. The loop must not change the cursor.
func (c *Cursor) Hot() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for i := range c.lanes {
			for _, slot := range c.lanes[i].hot.All() {
				if !yield(*slot) {
					return
				}
			}
		}
	}
}

// NextHot returns the first waiting message of a lane that is in memory and whose number is at least from.
func (c *Cursor) NextHot(lane uint8, from uint64) (Slot, bool) {
	if _, hot := c.lane(lane).hot.Next(from); hot != nil {
		return *hot, true
	}
	return Slot{}, false
}

// Cold returns the first limit cold numbers of a lane that are at least from: a page to ask the store for.
func (c *Cursor) Cold(lane uint8, from uint64, limit int) *roaring64.Bitmap {
	cold := &c.lane(lane).cold
	page := cold.Clone()
	page.RemoveRange(0, from)
	if past, err := page.Select(uint64(limit)); err == nil {
		page.RemoveRange(past, page.Maximum()+1)
	}
	return page
}

// Load makes hot those of a lane's entries, which must ascend, that are still cold.
func (c *Cursor) Load(lane uint8, entries []segment.Entry, since func(*segment.Message) time.Time) {
	c.Share(lane, Slots(entries, since))
}

// Slots returns entries that were read from the store as slots for Share.
func Slots(entries []segment.Entry, since func(*segment.Message) time.Time) []Slot {
	slots := make([]Slot, len(entries))
	for i, e := range entries {
		slots[i] = Slot{Number: e.Number, Item: NewItem(e.Message, since(e.Message)), Stored: true}
	}
	return slots
}

// Share is Load for a page that other cursors may load too. They all hold the same items.
func (c *Cursor) Share(lane uint8, page []Slot) {
	l := c.lane(lane)
	slots := make([]Slot, 0, len(page))
	for _, slot := range page {
		if slot.Lane = lane; l.cold.CheckedRemove(slot.Number) {
			c.memory.Hold(slot.Item)
			c.bytes += slot.Item.size
			slots = append(slots, slot)
		}
	}
	c.cold -= len(slots)
	l.seekValid = false
	c.PutBack(slots...)
}

// Runway estimates the bytes of hot messages between from and the first cold
// one after it, whose number it returns. It reports false if there is none.
func (c *Cursor) Runway(lane uint8, from uint64) (bytes int64, cold uint64, ok bool) {
	l := c.lane(lane)
	if cold = l.nextCold(from); cold == none {
		return 0, 0, false
	}
	if slots := l.hot.search(cold) - l.hot.search(from); slots > 0 {
		bytes = int64(slots) * c.pendingBytes / int64(c.Len()-c.cold)
	}
	return bytes, cold, true
}

// Ahead returns a number that is at least count waiting messages of the lane past from, or else the last one.
func (c *Cursor) Ahead(lane uint8, from uint64, count int) uint64 {
	l, ahead := c.lane(lane), from
	if cells := l.hot.cells; len(cells) > 0 {
		ahead = max(ahead, cells[min(l.hot.search(from)+count, len(cells)-1)].number)
	}
	if !l.cold.IsEmpty() {
		n, err := l.cold.Select(l.cold.Rank(from) + uint64(count))
		if err != nil {
			n = l.cold.Maximum()
		}
		ahead = max(ahead, n)
	}
	return ahead
}

// Shed makes about so many bytes of messages cold, those that would be served
// last first. It calls pageOut for each that the store does not have yet.
func (c *Cursor) Shed(bytes int64, pageOut func(Slot)) {
	for i := 0; i < len(c.lanes) && bytes > 0; i++ {
		l := &c.lanes[i]
		for bytes > 0 && l.hot.Len() > 0 {
			slot, _ := c.Take(l.hot.cells[len(l.hot.cells)-1].number)
			if !slot.Stored {
				pageOut(slot)
			}
			bytes -= slot.Item.size
			c.Release(&slot)
			c.PutBack(slot)
		}
		l.hot.Clip()
	}
}
