package journal

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// Bounds on the work and memory of one page, whatever its MaxBytes.
const (
	pageNumbers = 1 << 15
	pageBlocks  = 512
	locateStep  = 1024 // numbers that are looked up at a time
)

// allowance is how many stored bytes a read may fetch.
func allowance(read state.Read) int64 { return int64(min(max(read.MaxBytes, 1<<20), 8<<20)) }

// answer sends the page for a read, unless the journal stops first.
func (j *Journal) answer(ctx context.Context, read state.Read) {
	if read.Weigh {
		j.reportShares()
		j.outbox.send(state.Page{ID: read.ID})
		return
	}
	ctx, span := j.tracer.Start(ctx, "journal.read")
	page, err := j.readPage(ctx, read)
	span.SetAttributes(attribute.Int("weirmq.messages", len(page.Entries)))
	if endSpan(span, err); err == nil || isDamage(err) {
		page.Err = err
		j.outbox.send(page)
	}
}

// readPage believes in damage only when it meets the same object twice: once,
// it may have raced with compaction, or the bytes may have suffered on the way.
func (j *Journal) readPage(ctx context.Context, read state.Read) (state.Page, error) {
	if read.Numbers == nil || read.Numbers.IsEmpty() {
		return state.Page{ID: read.ID}, nil
	}
	for suspect := ""; ; {
		p := &paging{journal: j, read: read, parts: fetched{}}
		page, err := p.run(ctx)
		if !isDamage(err) {
			return page, err
		}
		if err.Error() == suspect {
			if err = j.confirmDamage(ctx, err); isDamage(err) {
				j.log.Error("stored messages cannot be read", "error", err)
			}
			return state.Page{ID: read.ID, Through: read.Numbers.Minimum()}, err
		}
		suspect = err.Error()
	}
}

// slot is one number of a read.
type slot struct {
	number  uint64
	home    block            // zero if the number is left out
	message *segment.Message // once it is decoded
	expiry  int64            // if it is left out as not yet stale, a time before which it stays so
	digest  uint32
}

// paging is one attempt at a page. Each step may cut slots short, and the next page goes on from there.
type paging struct {
	journal *Journal
	read    state.Read
	slots   []slot
	parts   fetched
}

func (p *paging) run(ctx context.Context) (state.Page, error) {
	scanning := p.read.Filter != nil || p.read.ExpiredBy != 0
	if err := p.plan(scanning); err != nil {
		return state.Page{}, err
	}
	if scanning {
		if err := p.load(ctx, headersOnly); err != nil {
			return state.Page{}, err
		}
	}
	if needs := p.cutAtLarge(); len(p.slots) == 0 {
		return state.Page{ID: p.read.ID, Needs: needs}, nil
	}
	if err := p.load(ctx, messages); err != nil {
		return state.Page{}, err
	}

	page, size := state.Page{ID: p.read.ID}, 0
	for _, s := range p.slots {
		if s.message != nil {
			if size += s.message.Size(); size > p.read.MaxBytes && len(page.Entries) > 0 {
				break
			}
			page.Entries = append(page.Entries, segment.Entry{Number: s.number, Message: s.message})
		}
		if p.read.Digest != nil {
			page.Digests = append(page.Digests, s.digest)
		}
		if page.Through = s.number; s.expiry != 0 && (page.NextExpiry == 0 || s.expiry < page.NextExpiry) {
			page.NextExpiry = s.expiry
		}
	}
	return page, nil
}

// cutAtLarge ends a strict page before a first message that it has no room for, and returns the size of that.
func (p *paging) cutAtLarge() int {
	first := slices.IndexFunc(p.slots, func(s slot) bool { return s.home.Block != nil })
	if first < 0 || !p.read.Strict {
		return 0
	}
	home := p.slots[first].home
	if home.Count == 1 && home.Size > int64(max(p.read.MaxBytes, state.LargeMessage)) {
		p.slots = p.slots[:first]
	}
	return int(home.Size)
}

// budget says when a page has touched enough, going by the index alone.
type budget struct {
	withBodies           bool
	maxBytes, maxFetched int64
	bytes, fetched       int64
	blocks               map[block]bool
	last                 block
}

// admit charges for one message of a block. The first is always admitted.
func (b *budget) admit(home block) bool {
	first := b.last.Block == nil
	if b.withBodies {
		b.bytes += home.Size / int64(home.Count)
	}
	if home != b.last && !b.blocks[home] {
		b.blocks[home] = true
		b.fetched += home.fetchSize(b.withBodies)
		if !first && (b.bytes > b.maxBytes || b.fetched > b.maxFetched || len(b.blocks) > pageBlocks) {
			return false
		}
	}
	b.last = home
	// Sizes are averages, so there is some slack within the blocks that are fetched anyway.
	return first || b.bytes <= b.maxBytes+b.maxBytes/8
}

func (p *paging) budget(withBodies bool) *budget {
	return &budget{withBodies: withBodies, maxBytes: int64(min(max(p.read.MaxBytes, 0), math.MaxInt32)), maxFetched: allowance(p.read), blocks: map[block]bool{}}
}

// plan finds the blocks of the first numbers.
func (p *paging) plan(scanning bool) error {
	j := p.journal
	j.mu.Lock()
	objects := j.image.between(p.read.Numbers.Minimum(), p.read.Numbers.Maximum())
	j.mu.Unlock()

	budget, absent := p.budget(!scanning), roaring64.New()
	numbers, step := p.read.Numbers.ManyIterator(), make([]uint64, locateStep)
planning:
	for len(p.slots) < pageNumbers {
		some := step[:numbers.NextMany(step)]
		if len(some) == 0 {
			break
		}
		for i, home := range locate(objects, some) {
			s := slot{number: some[i], home: home}
			switch {
			case home.Block == nil:
				absent.Add(s.number)
			case p.read.ExpiredBy != 0 && (home.Expiry == 0 || home.Expiry > p.read.ExpiredBy):
				s.home, s.expiry = block{}, home.Expiry
			case !budget.admit(home):
				break planning
			}
			p.slots = append(p.slots, s)
		}
	}
	if number, kept := j.firstKept(absent); kept {
		return p.cutAt(number, &DamageError{logPrefix, fmt.Errorf("no object in it has message %d", number)})
	}
	return nil
}

// firstKept returns the lowest of some numbers that a holder keeps durably.
func (j *Journal) firstKept(numbers *roaring64.Bitmap) (lowest uint64, found bool) {
	if numbers.IsEmpty() {
		return 0, false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, h := range j.image.state.Holders {
		for _, kept := range h.Kept {
			if kept == nil || !kept.Intersects(numbers) {
				continue
			}
			if n := roaring64.And(kept, numbers).Minimum(); !found || n < lowest {
				lowest, found = n, true
			}
		}
	}
	return lowest, found
}

// cutAt ends the page before a number that cannot be read, which is an error only for the first.
func (p *paging) cutAt(number uint64, damage error) error {
	if p.slots = p.slots[:p.find(number)]; len(p.slots) == 0 {
		return damage
	}
	return nil
}

func (p *paging) find(number uint64) int {
	at, _ := slices.BinarySearchFunc(p.slots, number, func(s slot, number uint64) int { return cmp.Compare(s.number, number) })
	return at
}

// blocks returns the blocks that the slots need, in the order of first need.
func (p *paging) blocks() (blocks []block) {
	seen := map[block]bool{{}: true}
	for i, s := range p.slots {
		if (i == 0 || s.home != p.slots[i-1].home) && !seen[s.home] {
			seen[s.home], blocks = true, append(blocks, s.home)
		}
	}
	return blocks
}

// load gives the slots their messages. Without bodies, it leaves out those that the read does not want.
func (p *paging) load(ctx context.Context, need need) error {
	f, blocks, withBodies := p.journal.fetcher, p.blocks(), need != headersOnly
	var stored int64
	for _, b := range blocks {
		stored += b.fetchSize(withBodies)
	}
	stored = min(stored, f.mostMemory)
	if err := f.memory.Acquire(ctx, stored); err != nil {
		return err
	}
	defer f.memory.Release(stored)
	p.journal.yield("fetch", p.read.ID) // freed memory wakes several reads at once, and so does a download
	if err := f.fetch(ctx, p.parts, blocks, need); err != nil {
		return err
	}
	p.journal.yield("decode", p.read.ID)
	budget := p.budget(true)
	for i := range p.slots {
		s := &p.slots[i]
		if s.home.Block == nil {
			continue
		}
		if s.message == nil {
			if err := p.decode(s.home, withBodies); err != nil {
				f.cache.forget(s.home)
				return p.cutAt(s.number, err)
			}
		}
		if withBodies {
			continue
		}
		header := s.message
		if s.message = nil; p.read.Digest != nil {
			s.digest = p.read.Digest(header)
		}
		if p.read.ExpiredBy != 0 && !header.Expired(p.read.ExpiredBy) {
			s.home, s.expiry = block{}, max(header.Expiration, 0)
		} else if p.read.Filter != nil && !p.read.Filter(header) {
			s.home = block{}
		} else if !budget.admit(s.home) {
			p.slots = p.slots[:i]
			break
		}
	}
	return nil
}

func (p *paging) decode(b block, withBodies bool) error {
	entries, err := p.parts.decode(b, withBodies, func(number uint64) bool {
		at := p.find(number)
		return at < len(p.slots) && p.slots[at].number == number && p.slots[at].home == b
	})
	for _, e := range entries {
		p.slots[p.find(e.Number)].message = e.Message
	}
	return err
}
