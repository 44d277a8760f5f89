package journal

import (
	"context"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// bulkySegment is the size from which a segment would be too much to have in memory beside its own messages.
const bulkySegment = 4 * FullSegment

// isBulky reports whether the messages of an upload should go ahead of its segment.
// Those with events never do, since the history looks for them in the log.
func (u *upload) isBulky() bool {
	size, count := 0, 0
	for _, s := range u.submissions {
		size, count = size+s.size, count+len(s.messages)
	}
	return size >= bulkySegment && count > 1 && !slices.ContainsFunc(u.change.records, func(r state.Record) bool {
		_, is := r.(state.Event)
		return is
	})
}

// packAhead writes messages to packed objects, a few at a time. They count for
// nothing until the segment that names them has landed, so a transaction stays atomic.
func (j *Journal) packAhead(ctx context.Context, messages []segment.Entry, l *layout) (packed []*object, err error) {
	for len(messages) > 0 {
		count, size := 1, messages[0].Message.Size()
		for ; count < len(messages) && size+messages[count].Message.Size() <= FullSegment; count++ {
			size += messages[count].Message.Size()
		}
		objects, err := j.pack(ctx, messages[:count], l)
		if err != nil {
			return nil, err
		}
		packed, messages = append(packed, objects...), messages[count:]
	}
	return packed, nil
}
