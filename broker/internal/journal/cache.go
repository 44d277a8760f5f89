package journal

import (
	"bytes"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// partOverhead is the memory that a cached part takes besides its bytes.
	partOverhead = 192
	// A tiny segment is cached as it is written, or merging it would cost a request for a message or two.
	tinySegment = 16 << 10
)

// cache keeps parts, as they are stored, for every reader of the shard. It also
// knows which are on their way, so that nobody asks the store for one of those.
type cache struct {
	limit int64

	mu     sync.Mutex
	parts  *simplelru.LRU[part, []byte]
	bytes  int64
	coming map[part]*download
	// promised is the bytes of the parts that are coming.
	promised int64
	missed   map[objectID]bool // objects that a page has had to fetch from
}

// download is one part on its way. The rest may be read once done is closed.
type download struct {
	done chan struct{}
	partResult
	err error
}

func newCache(limit int64) *cache {
	c := &cache{limit: limit, coming: map[part]*download{}, missed: map[objectID]bool{}}
	c.parts, _ = simplelru.NewLRU(math.MaxInt, func(p part, _ []byte) { c.bytes -= p.weight() }) // the size is valid
	return c
}

func (p part) weight() int64 { return int64(p.Size) + partOverhead }

// lookUp puts the cached parts of blocks into a reader's hands. It returns the
// downloads that bring the others, and the parts that it is for the caller to fetch.
func (c *cache) lookUp(into fetched, blocks []block, need need) (awaited map[part]*download, own []part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := func(p part) {
		if c.coming[p] == nil && !c.parts.Contains(p) {
			c.coming[p], c.promised, own = &download{done: make(chan struct{})}, c.promised+p.weight(), append(own, p)
		}
	}
	awaited = map[part]*download{}
	var missed []*object
	for _, b := range blocks {
		for _, p := range []part{b.headers(), b.bodies()}[:1+bit(need != headersOnly)] {
			if _, have := into[p]; have {
				continue
			}
			if data, cached := c.parts.Get(p); cached {
				into[p] = partResult{data: data}
				continue
			}
			start(p)
			if awaited[p] = c.coming[p]; need == messages && (len(missed) == 0 || missed[len(missed)-1] != b.object) {
				missed = append(missed, b.object)
			}
		}
	}
	// An object of small blocks that is asked for again serves many readers. It is fetched whole if that evicts nothing.
	for _, o := range missed {
		if c.missed[o.id] && c.bytes+c.promised+o.size <= c.limit && o.hasSmallBlocks() {
			for i := range o.index {
				start(o.block(i).headers())
				start(o.block(i).bodies())
			}
		}
	}
	for _, o := range missed {
		c.missed[o.id] = true
	}
	return awaited, own
}

// deliver ends the downloads of parts, with their results or with an error.
func (c *cache) deliver(parts []part, results []partResult, err error, keep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, p := range parts {
		d := c.coming[p]
		delete(c.coming, p)
		c.promised -= p.weight()
		if d.err = err; err == nil {
			if d.partResult = results[i]; keep && d.damage == nil {
				c.add(p, d.data)
			}
		}
		close(d.done)
	}
}

func (c *cache) add(p part, data []byte) {
	if p.weight() > c.limit/2 || c.parts.Contains(p) {
		return
	}
	c.parts.Add(p, data)
	for c.bytes += p.weight(); c.bytes > c.limit; {
		c.parts.RemoveOldest()
	}
}

// written offers a segment that has just been stored.
func (c *cache) written(o *object, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range o.index {
		if b := o.block(i); b.Count < 10 && o.size < tinySegment && c.bytes+o.size <= c.limit {
			for _, p := range []part{b.headers(), b.bodies()} {
				c.add(p, bytes.Clone(data[p.Offset:p.end()]))
			}
		}
	}
}

// forget drops a block that could not be decoded.
func (c *cache) forget(b block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parts.Remove(b.headers())
	c.parts.Remove(b.bodies())
}

// keepOnly drops what it has of objects that have left a catalogue.
func (c *cache) keepOnly(live *catalogue, through objectID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gone := func(id objectID) bool { return live.objects[id] == nil && (id.packed || id.compare(through) <= 0) }
	for _, p := range c.parts.Keys() {
		if gone(p.id) {
			c.parts.Remove(p)
		}
	}
	for id := range c.missed {
		if gone(id) {
			delete(c.missed, id)
		}
	}
}
