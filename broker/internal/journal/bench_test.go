package journal

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// backlog returns the image of 1 KiB messages that were sent to some queues in turn.
func backlog(messages, queues int) *image {
	const perSegment = 4000
	im, contents := newImage(), make([]*segment.Message, queues)
	for q := range contents {
		contents[q] = &segment.Message{Destination: queue(state.HolderID(q)), Body: make([]byte, 1024)}
		im.state.Apply(declare(state.HolderID(q)))
	}
	entries := make([]segment.Entry, perSegment)
	for n := range messages / perSegment {
		gains := make([][]uint64, queues)
		for i := range entries {
			number := n*perSegment + i
			entries[i] = segment.Entry{Number: 1<<40 + uint64(number), Message: contents[number%queues]}
			gains[number%queues] = append(gains[number%queues], entries[i].Number)
		}
		var c change
		for q, numbers := range gains {
			c.records = append(c.records, state.Gain{Holder: state.HolderID(q), Numbers: numbers})
		}
		data, index := segment.Encode(nil, entries)
		im.apply(newObject(objectID{epoch: 1, n: uint64(n)}, int64(len(data)), index), c)
	}
	return im
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkBacklog measures what grows with a backlog: loading its checkpoint, and a round of the keeper.
func BenchmarkBacklog(b *testing.B) {
	for _, size := range []struct{ messages, queues int }{{1e6, 1}, {1e7, 1}, {1e6, 10}, {1e6, 10000}} {
		b.Run(fmt.Sprintf("%dM-in-%d", size.messages/1e6, size.queues), func(b *testing.B) {
			im := backlog(size.messages, size.queues)
			key, data := im.at.checkpointKey(), im.encode()
			b.Run("load", func(b *testing.B) {
				before := heap()
				var loaded *image
				for b.Loop() {
					loaded = must(decodeCheckpoint(key, data))
				}
				b.ReportMetric((heap()-before)/1e6, "MB-in-memory")
				b.ReportMetric(float64(len(data))/1e6, "MB-stored")
				runtime.KeepAlive(loaded)
			})
			b.Run("round", func(b *testing.B) {
				var c census
				c.take(im)
				for b.Loop() {
					snapshot := im.clone()
					c.take(snapshot)
					snapshot.encode()
					new(scale).weigh(snapshot.stock())
				}
			})
		})
	}
}

// BenchmarkRead measures the processor time of paging a backlog in from a store in memory.
func BenchmarkRead(b *testing.B) {
	j, _, err := Takeover(b.Context(), objstore.NewMemory(), Head{}, Options{})
	o := &owner{Journal: must(j, err)}
	defer o.Abandon()
	o.add(&state.Batch{Records: []state.Record{declare(1)}})
	for range 10 {
		o.add(o.batch(1, 4000, 1024))
	}
	for o.committed < o.ticket {
		o.hear(<-o.Events())
	}
	messages := 0
	for b.Loop() {
		for next := uint64(1); next <= o.number; o.pages = nil {
			numbers := roaring64.New()
			numbers.AddRange(next, o.number+1)
			o.Read(state.Read{Numbers: numbers, MaxBytes: 8 << 20})
			for len(o.pages) == 0 {
				o.hear(<-o.Events())
			}
			next, messages = o.pages[0].Through+1, messages+len(o.pages[0].Entries)
		}
	}
	b.ReportMetric(float64(messages)/b.Elapsed().Seconds(), "messages/s")
}
