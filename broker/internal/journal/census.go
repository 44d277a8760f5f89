package journal

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

const (
	// An object is small if it is so both as stored and in memory. By the first
	// alone, full objects of bodies that compress well would be merged for ever.
	smallStored   = 128 << 10
	smallInMemory = 1 << 20
	mergeCount    = 8 // small objects are worth merging
	// An object is wasteful when more than one byte in wasteRatio is of no use.
	wasteRatio = 4
	// One that is being consumed is left alone until only one byte in busyRatio is of use.
	busyRatio = 8
	// smallTail is the size up to which a log segment's records do not count as waste.
	smallTail = 4 << 10
	// settleTime gives consumers the chance to make compaction needless.
	settleTime = 4 * time.Second
)

// objectUse is how much of an object is still needed.
type objectUse struct {
	object    *object
	used      int64
	wasteful  bool
	scattered bool
	damaged   bool
	counted   time.Time // first
	since     time.Time // when it was first counted, became wasteful, or was last seen being consumed
}

// census counts what is needed of each object. It counts again only where the needed numbers have changed.
type census struct {
	memory int64
	needed *roaring64.Bitmap
	uses   map[objectID]*objectUse
}

// window is the size of the messages that compaction sorts at a time.
func (c *census) window() int64 { return min(max(c.memory/3, 2*smallInMemory), 32<<20) }

// take counts an image, and returns the objects of which nothing is needed.
func (c *census) take(im *image) (unneeded []objectID) {
	needed, layout := im.needed(), im.layout()
	changed := needed
	if c.needed != nil {
		changed = roaring64.Xor(c.needed, needed)
	}
	uses := make(map[objectID]*objectUse, len(c.uses))
	for id, o := range im.objects {
		s := c.uses[id]
		if s != nil && countBetween(changed, o.first, o.last) == 0 {
			uses[id] = s
			continue
		}
		used, wasted := weigh(o, needed)
		if used == 0 {
			unneeded = append(unneeded, id)
			continue
		}
		if s == nil {
			s = &objectUse{object: o, used: used, counted: time.Now(), since: time.Now()}
			// What compaction has sorted in bulk would come out of it no better.
			s.scattered = (!o.id.packed || o.inMemory < c.window()/4) && layout.scatters(o)
			if id.epoch < im.at.epoch {
				s.counted = time.Time{} // its readers are about to find it cold
			}
		}
		wasteful := wasted*wasteRatio > o.size
		// Copying what consumers are working through would read it again and again.
		beingConsumed := used < s.used && used*busyRatio > o.size
		if (wasteful && !s.wasteful || beingConsumed) && !o.isSmall() {
			s.since = time.Now()
		}
		s.used, s.wasteful, uses[id] = used, wasteful, s
	}
	c.needed, c.uses = needed, uses
	return unneeded
}

func (o *object) isSmall() bool { return o.size < smallStored && o.inMemory < smallInMemory }

// weigh estimates the bytes of an object that are needed, which are 0 only if
// none are, and the bytes that compaction would free.
func weigh(o *object, needed *roaring64.Bitmap) (used, wasted int64) {
	tail := o.size
	for i := range o.index {
		b := o.block(i)
		count := int64(b.Count)
		share := (b.storedSize()*int64(b.countOf(needed)) + count - 1) / count
		used, wasted, tail = used+share, wasted+b.storedSize()-share, tail-b.storedSize()
	}
	if !o.id.packed && tail > smallTail {
		wasted += tail
	}
	return used, wasted
}

// prospects returns the objects that are worth compacting and have been so since a time, by first number.
func (c *census) prospects(since time.Time) []*object {
	var scatteredBytes int64
	isScattered := func(s *objectUse) bool { return s.scattered && !s.damaged && !s.counted.After(since) }
	for _, s := range c.uses {
		if isScattered(s) {
			scatteredBytes += s.object.size
		}
	}
	// What fits in the cache is read once, in whatever order.
	regroup := scatteredBytes > max(c.memory/2*15/16, c.window())
	var chosen, small []*object
	for _, s := range c.uses {
		switch {
		case regroup && isScattered(s):
			chosen = append(chosen, s.object)
		case s.damaged || s.since.After(since):
		case s.wasteful:
			chosen = append(chosen, s.object)
		case s.object.isSmall():
			small = append(small, s.object)
		}
	}
	if len(small) >= mergeCount {
		chosen = append(chosen, small...)
	}
	slices.SortFunc(chosen, func(a, b *object) int { return cmp.Or(cmp.Compare(a.first, b.first), a.id.compare(b.id)) })
	return chosen
}

func (c *census) hasProspects() bool { return len(c.prospects(time.Now())) > 0 }
