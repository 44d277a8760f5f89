package journal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/broker/internal/state"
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
	records []state.Record
}

// runPager writes all the page-outs that wait, and then has them logged.
func (j *Journal) runPager(ctx context.Context) {
	for {
		select {
		case <-j.pageOuts.wake:
		case <-ctx.Done():
			return
		}
		s := &submission{urgent: true, pressing: true}
		var entries []segment.Entry
		var records []state.Record
		for _, p := range j.pageOuts.take() {
			s.pagedOut, entries, records = append(s.pagedOut, p.ticket), append(entries, p.entries...), append(records, p.records...)
		}
		if len(entries) == 0 {
			continue
		}
		start := time.Now()
		spanCtx, span := j.tracer.Start(ctx, "journal.page_out")
		span.SetAttributes(attribute.Int("weirmq.messages", len(entries)))
		var err error
		s.added, err = j.pack(spanCtx, entries, layoutOf(records))
		if endSpan(span, err); err != nil {
			j.stop(err)
			return
		}
		s.at = time.Now()
		j.committer.inbox.put(s)
		// Packed objects cost requests as segments do, so they keep the same pace.
		if pause.For(ctx, j.committer.pace.interval-time.Since(start)) != nil {
			return
		}
	}
}

// pack writes messages to packed objects, which count for nothing until they are logged.
func (j *Journal) pack(ctx context.Context, entries []segment.Entry, l *layout) ([]*object, error) {
	slices.SortFunc(entries, func(a, b segment.Entry) int { return cmp.Compare(a.Number, b.Number) })
	entries = slices.CompactFunc(entries, func(a, b segment.Entry) bool { return a.Number == b.Number })

	loads := divide(l.groups(entries))
	objects := make([]*object, len(loads))
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(packedWrites)
	for i, load := range loads {
		writes.Go(func() error {
			id := j.beginPacked()
			data, index := segment.EncodeGroups(appendID(nil, id), load)
			objects[i] = newObject(id, int64(len(data)), index)
			return j.bucket.put(ctx, id.key(), data)
		})
	}
	return objects, writes.Wait()
}

// divide shares groups out among objects of about equal size.
func divide(groups [][]segment.Entry) (loads [][][]segment.Entry) {
	total := 0
	for _, group := range groups {
		for _, e := range group {
			total += e.Message.Size()
		}
	}
	share := total/max(1, (total+fullPacked/2)/fullPacked) + 1
	size := share
	for _, group := range groups {
		for len(group) > 0 {
			if size >= share {
				loads, size = append(loads, nil), 0
			}
			n := 0
			for ; n < len(group) && size < share; n++ {
				size += group[n].Message.Size()
			}
			loads[len(loads)-1], group = append(loads[len(loads)-1], group[:n]), group[n:]
		}
	}
	return loads
}

func (j *Journal) beginPacked() objectID {
	j.mu.Lock()
	defer j.mu.Unlock()
	id := objectID{packed: true, epoch: j.Epoch(), n: j.nextPacked}
	j.unlogged[id.n] = true
	j.nextPacked++
	return id
}
