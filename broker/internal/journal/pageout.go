package journal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/segment"
)

const (
	// fullPacked is the memory size of the messages that fill a packed object.
	fullPacked   = 12 << 20
	packedWrites = 3 // at once, for one set of messages
)

type pageOut struct {
	ticket  uint64
	entries []segment.Entry
}

// runPager writes all the page-outs that wait, and then has them logged.
func (j *Journal) runPager(ctx context.Context) {
	for {
		select {
		case <-j.pageOuts.wake:
		case <-ctx.Done():
			return
		}
		s := &submission{urgent: true}
		var entries []segment.Entry
		for _, p := range j.pageOuts.take() {
			s.pagedOut, entries = append(s.pagedOut, p.ticket), append(entries, p.entries...)
		}
		if len(entries) == 0 {
			continue
		}
		start := time.Now()
		spanCtx, span := j.tracer.Start(ctx, "journal.page_out")
		span.SetAttributes(attribute.Int("weirmq.messages", len(entries)))
		var err error
		s.added, err = j.pack(spanCtx, entries)
		if endSpan(span, err); err != nil {
			j.stop(err)
			return
		}
		s.at = time.Now()
		j.committer.inbox.put(s)
		// Packed objects cost requests as segments do, so they keep the same pace.
		if pause.For(ctx, j.committer.interval-time.Since(start)) != nil {
			return
		}
	}
}

// pack writes messages to packed objects, which count for nothing until they are logged.
func (j *Journal) pack(ctx context.Context, entries []segment.Entry) ([]*object, error) {
	slices.SortFunc(entries, func(a, b segment.Entry) int { return cmp.Compare(a.Number, b.Number) })
	entries = slices.CompactFunc(entries, func(a, b segment.Entry) bool { return a.Number == b.Number })

	var loads [][]segment.Entry
	for start, size, i := 0, 0, 0; i < len(entries); i++ {
		// A small remainder stays with the load before it.
		size += entries[i].Message.Size()
		if i == len(entries)-1 || size >= fullPacked && len(entries)-i > (i-start)/2 {
			loads, start, size = append(loads, entries[start:i+1]), i+1, 0
		}
	}
	objects := make([]*object, len(loads))
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(packedWrites)
	for i, load := range loads {
		writes.Go(func() error {
			id := j.beginPacked()
			data, index := segment.Encode(appendID(nil, id), load)
			objects[i] = newObject(id, int64(len(data)), index)
			return j.bucket.put(ctx, id.key(), data)
		})
	}
	return objects, writes.Wait()
}

func (j *Journal) beginPacked() objectID {
	j.mu.Lock()
	defer j.mu.Unlock()
	id := objectID{packed: true, epoch: j.Epoch(), n: j.nextPacked}
	j.unlogged[id.n] = true
	j.nextPacked++
	return id
}
