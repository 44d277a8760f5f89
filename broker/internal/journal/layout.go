package journal

import (
	"cmp"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// scheduledBlock is how many bytes of the schedule go into one block. Its reader
// merges the objects by due time, so it needs a block of each in the cache.
const scheduledBlock = 96 << 10

// layout says which messages will be read together: those of one destination,
// apart by priority where a holder goes by that, and scheduled ones by due time.
type layout struct {
	ranked roaring64.Bitmap // in a lane above the lowest
	jobs   map[uint64]state.Job
}

// layoutOf returns the layout of the messages that records bring.
func layoutOf(records []state.Record) *layout {
	l := &layout{jobs: map[uint64]state.Job{}}
	for _, record := range records {
		switch r := record.(type) {
		case state.Gain:
			if r.Lane > 0 {
				l.ranked.AddMany(r.Numbers)
			}
		case state.Job:
			l.jobs[r.Number] = r
		}
	}
	return l
}

// layout returns that of all messages. The image must not change while it is used.
func (im *image) layout() *layout {
	l := &layout{}
	for _, h := range im.state.Holders {
		for _, numbers := range slices.Concat(h.Kept[1:], h.Paged[1:]) {
			if numbers != nil {
				l.ranked.Or(numbers)
			}
		}
		if h.Kind == state.Schedule {
			l.jobs = h.Jobs
		}
	}
	return l
}

// encode is segment.Encode by the layout, for entries that ascend.
func (l *layout) encode(note []byte, entries []segment.Entry) ([]byte, segment.Index) {
	if l.ranked.IsEmpty() && len(l.jobs) == 0 {
		return segment.Encode(note, entries)
	}
	return segment.EncodeGroups(note, l.groups(entries))
}

// groups sorts entries that ascend into what is read together.
func (l *layout) groups(entries []segment.Entry) (groups [][]segment.Entry) {
	var scheduled []segment.Entry
	var lanes []*[state.Lanes][]segment.Entry
	byDestination := map[segment.Destination]*[state.Lanes][]segment.Entry{}
	for _, e := range entries {
		if _, waits := l.jobs[e.Number]; waits {
			scheduled = append(scheduled, e)
			continue
		}
		own, lane := byDestination[e.Message.Destination], uint8(0)
		if own == nil {
			own = new([state.Lanes][]segment.Entry)
			byDestination[e.Message.Destination], lanes = own, append(lanes, own)
		}
		if l.ranked.Contains(e.Number) {
			lane = min(e.Message.Priority, state.Lanes-1)
		}
		own[lane] = append(own[lane], e)
	}
	for _, own := range lanes {
		for _, group := range slices.Backward(own[:]) {
			if len(group) > 0 {
				groups = append(groups, group)
			}
		}
	}
	slices.SortStableFunc(scheduled, func(a, b segment.Entry) int { return cmp.Compare(l.jobs[a.Number].Due, l.jobs[b.Number].Due) })
	for start, size, i := 0, 0, 0; i < len(scheduled); i++ {
		if size += scheduled[i].Message.Size(); size >= scheduledBlock || i == len(scheduled)-1 {
			groups, start, size = append(groups, scheduled[start:i+1]), i+1, 0
		}
	}
	return groups
}

// smallBlock is the size of the messages in a block below which its two requests cost more than its bytes.
const smallBlock = 48 << 10

func (o *object) hasSmallBlocks() bool { return o.inMemory < smallBlock*int64(len(o.index)) }

// scatters reports whether an object's readers each find only a little in it
// at a time: its blocks are small, or their messages fall due one here, one there.
func (l *layout) scatters(o *object) bool {
	if len(o.index) > 1 && o.hasSmallBlocks() {
		return true
	}
	if len(l.jobs) == 0 {
		return false
	}
	const tolerance = 100 // milliseconds, by which senders' clocks and equal delays may differ
	count, early, latest := 0, 0, int64(0)
	for number := o.first; number <= min(o.last, o.first+4096); number++ {
		if job, waits := l.jobs[number]; waits {
			if count++; job.Due < latest-tolerance {
				early++
			}
			latest = max(latest, job.Due)
		}
	}
	return early > count/4
}
