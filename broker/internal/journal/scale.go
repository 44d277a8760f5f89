package journal

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

const (
	// classesPerDoubling makes the messages of one class differ in size by less than a tenth.
	classesPerDoubling = 8
	// restFactor keeps figures that are asked for again and again from taking more than a fifth of a core.
	restFactor = 4
)

// scale says how many stored bytes each holder has. It sorts the numbers into classes by size, so
// weighing a holder takes one intersection for each class, however many messages and objects there are.
type scale struct {
	mu      sync.Mutex
	at      objectID // the last segment that has been weighed
	rested  time.Time
	known   map[objectID]bool
	classes map[int]*sizeClass
}

type sizeClass struct {
	numbers      *roaring64.Bitmap
	bytes, count int64 // of all that it has had, for the mean
}

// stock is what a scale needs of an image.
type stock struct {
	objects []*object
	holders map[state.HolderID]*roaring64.Bitmap
	topics  map[state.HolderID]segment.Destination // of those that are subscriptions
}

func (im *image) stock() stock {
	s := stock{slices.Collect(maps.Values(im.objects)), map[state.HolderID]*roaring64.Bitmap{}, map[state.HolderID]segment.Destination{}}
	for id, h := range im.state.Holders {
		if numbers := h.Numbers(); !numbers.IsEmpty() {
			if s.holders[id] = numbers; h.Kind == state.Durable || h.Kind == state.Subscriber {
				s.topics[id] = h.Destination
			}
		}
	}
	return s
}

// reportShares tells the shard what each holder has in the store, unless that is known.
func (j *Journal) reportShares() {
	sc := &j.scale
	sc.mu.Lock()
	defer sc.mu.Unlock()
	began := time.Now()
	j.mu.Lock()
	if j.image.at == sc.at || began.Before(sc.rested) {
		j.mu.Unlock()
		return
	}
	sc.at = j.image.at
	s := j.image.stock()
	j.mu.Unlock()

	holders, topics := sc.weigh(s)
	if took := time.Since(began); took > 10*time.Millisecond {
		sc.rested = time.Now().Add(min(restFactor*took, roundInterval))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.usage.HolderBytes, j.usage.TopicBytes = holders, topics
	j.reportUsage(0)
}

// weigh counts a message in full for every holder that has it, and once for all the subscriptions of a topic.
func (sc *scale) weigh(s stock) (map[state.HolderID]int64, map[segment.Destination]int64) {
	sc.classify(s.objects, roaring64.FastOr(slices.Collect(maps.Values(s.holders))...))
	holders, topics := map[state.HolderID]int64{}, map[segment.Destination]int64{}
	subscribed := map[segment.Destination][]*roaring64.Bitmap{}
	for id, numbers := range s.holders {
		holders[id] = sc.bytesOf(numbers)
		if topic, is := s.topics[id]; is {
			subscribed[topic] = append(subscribed[topic], numbers)
		}
	}
	for topic, numbers := range subscribed {
		topics[topic] = sc.bytesOf(roaring64.FastOr(numbers...))
	}
	return holders, topics
}

func (sc *scale) bytesOf(numbers *roaring64.Bitmap) (bytes int64) {
	for _, c := range sc.classes {
		bytes += int64(math.Ceil(float64(c.numbers.AndCardinality(numbers)) * float64(c.bytes) / float64(c.count)))
	}
	return bytes
}

// classify takes in the objects that are new, whose word on a number replaces an earlier one, and forgets what is not needed.
func (sc *scale) classify(objects []*object, needed *roaring64.Bitmap) {
	known, added := make(map[objectID]bool, len(objects)), map[int]*sizeClass{}
	for _, o := range objects {
		if known[o.id] = true; sc.known[o.id] {
			continue
		}
		for i := range o.index {
			if b := o.block(i); countBetween(needed, b.First, b.Last) > 0 {
				c := classIn(added, int(classesPerDoubling*math.Log2(float64(b.storedSize())/float64(b.Count))))
				c.bytes, c.count = c.bytes+b.storedSize(), c.count+int64(b.Count)
				b.addTo(c.numbers)
			}
		}
	}
	if sc.known = known; sc.classes == nil {
		sc.classes = map[int]*sizeClass{}
	}
	// Each number goes to one class, though it may be in several objects.
	unclaimed, sizes := needed, slices.Sorted(maps.Keys(added))
	for _, size := range sizes {
		added[size].numbers.And(unclaimed)
		unclaimed.AndNot(added[size].numbers)
	}
	for _, c := range sc.classes {
		c.numbers.And(unclaimed)
	}
	sc.dropEmptyClasses()
	for size, more := range added {
		c := classIn(sc.classes, size)
		c.bytes, c.count = c.bytes+more.bytes, c.count+more.count
		c.numbers.Or(more.numbers)
	}
}

func (sc *scale) dropEmptyClasses() {
	maps.DeleteFunc(sc.classes, func(_ int, c *sizeClass) bool { return c.numbers.IsEmpty() })
}

func classIn(classes map[int]*sizeClass, size int) *sizeClass {
	if classes[size] == nil {
		classes[size] = &sizeClass{numbers: roaring64.New()}
	}
	return classes[size]
}
