package cursors

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/segment"
)

// TestCursorAgainstAMap compares a cursor with a map of what should be waiting, and whether it is hot.
func TestCursorAgainstAMap(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		var memory Memory
		c, hot, last := New(&memory), map[uint64]bool{}, uint64(0)
		message := &segment.Message{}
		var out []Slot
		for range 2000 {
			n := random.Uint64N(last + 2)
			switch op := random.IntN(20); {
			case op < 8:
				last++
				c.Add(Slot{Number: last, Item: NewItem(message, time.Time{})})
				hot[last] = true
			case op < 15:
				slot, ok := c.Take(n)
				if wasHot, waiting := hot[n]; ok != waiting || wasHot != (slot.Item != nil) {
					t.Fatalf("seed %d: Take(%d) = %+v, %v", seed, n, slot, ok)
				}
				if delete(hot, n); ok && op < 12 {
					c.Release(&slot)
				} else if ok {
					out = append(out, slot)
				}
			case op < 16:
				slices.SortFunc(out, func(a, b Slot) int { return int(a.Number) - int(b.Number) })
				c.PutBack(out...)
				for _, slot := range out {
					hot[slot.Number] = slot.Item != nil
				}
				out = nil
			case op < 18:
				c.Shed(int64(2*message.Size()), func(Slot) {})
				waiting := slices.DeleteFunc(slices.Sorted(maps.Keys(hot)), func(n uint64) bool { return !hot[n] })
				for _, n := range waiting[max(0, len(waiting)-2):] {
					hot[n] = false
				}
			default:
				var page []segment.Entry
				for _, n := range c.Cold(0, n, 3).ToArray() {
					page, hot[n] = append(page, segment.Entry{Number: n, Message: message}), true
				}
				c.Load(0, page, func(*segment.Message) time.Time { return time.Time{} })
			}
			want := n
			for _, waiting := hot[want]; !waiting && want <= last; _, waiting = hot[want] {
				want++
			}
			slot, ok := c.Next(0, n)
			if ok != (want <= last) || ok && (slot.Number != want || hot[want] != (slot.Item != nil)) || c.Len() != len(hot) {
				t.Fatalf("seed %d: Next(%d) = %+v, %v with %d waiting; want %d with %d", seed, n, slot, ok, c.Len(), want, len(hot))
			}
		}
		c.PutBack(out[:min(1, len(out))]...)
		for i := 1; i < len(out); i++ {
			c.Release(&out[i])
		}
		if c.Clear(); memory.Used() != 0 || c.Bytes() != 0 {
			t.Fatalf("seed %d: %d bytes in use and %d counted with nothing left", seed, memory.Used(), c.Bytes())
		}
	}
}

func TestSharedItemCountsOnce(t *testing.T) {
	var memory Memory
	item := NewItem(&segment.Message{Body: make([]byte, 1000)}, time.Time{})
	a, b := New(&memory), New(&memory)
	a.Add(Slot{Number: 1, Item: item})
	b.Add(Slot{Number: 1, Item: item, Stored: true})
	if memory.Used() != item.Size() || memory.Shares() != 1 {
		t.Errorf("%d bytes in use with %d shares, want %d with 1", memory.Used(), memory.Shares(), item.Size())
	}
	pagedOut := 0
	for _, step := range []struct {
		cursor *Cursor
		want   int
	}{{a, item.Message.Size()}, {b, 0}} {
		step.cursor.Shed(1, func(Slot) { pagedOut++ })
		if memory.Used() != int64(step.want) {
			t.Errorf("%d bytes in use, want %d", memory.Used(), step.want)
		}
	}
	if pagedOut != 1 {
		t.Errorf("paged out %d times, want once, for the cursor that had not stored it", pagedOut)
	}
}
