package journal

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

const (
	// FullSegment is the size from which a segment does not wait for its interval.
	FullSegment = 8 << 20
	maxUploads  = 4
	// usageStep is the growth that is reported at once. The watcher reports the rest.
	usageStep = 16 << 10
)

// submission is a batch, a change of the journal's own, or a read that keeps its place among them.
type submission struct {
	change
	messages []segment.Entry
	ticket   uint64
	size     int
	at       time.Time

	urgent        bool
	pressing      bool          // urgent even while the standby confirms
	forced        bool          // it needs a segment even if it is empty
	afterPageOuts bool          // it must not be logged before the page-outs under way
	pagesOut      bool          // its batch has a PageOut
	pagedOut      []uint64      // the tickets whose page-outs it logs
	done          chan struct{} // if set, closed once it is committed

	read  *state.Read
	relax *bool
}

func batchSubmission(batch *state.Batch) *submission {
	return &submission{
		change: change{records: batch.Records}, messages: batch.Messages,
		ticket: batch.Ticket, at: time.Now(), urgent: batch.Urgent, pressing: batch.Pressing, pagesOut: len(batch.PageOut) > 0,
	}
}

// measure sets what follows from the contents, which is left to the committer to spare the shard loop.
func (s *submission) measure() {
	s.size = (&state.Batch{Messages: s.messages, Records: s.records}).Size()
	for _, record := range s.records {
		if _, is := record.(state.HandOver); is {
			s.afterPageOuts = true
		}
	}
}

// upload is one segment on its way, or submissions that need none and only wait their turn.
type upload struct {
	submissions []*submission
	change      change
	waiters     int
	landed      bool
	bulky       bool // its messages go ahead, in packed objects
	followed    bool // its messages are kept for the feed
	messages    []segment.Entry

	// Set by the goroutine that writes the segment.
	object *object
	span   trace.SpanContext
}

type waitingRead struct {
	read  state.Read
	after uint64 // the ticket of the last page-out before it
}

// committer is the one writer of the log.
//
// Invariant: uploads take effect, and are confirmed, in the order of their
// segments. Recovery stops at the first gap, so a segment that has landed
// means nothing until all before it have.
type committer struct {
	journal  *Journal
	pace     pace
	latency  metric.Float64Histogram
	inbox    *mailbox[*submission]
	landings chan *upload
	// numbering has each segment say what its last batch is, from before any batch goes to a standby.
	numbering atomic.Bool

	queue     []*submission
	fences    int // submissions in the queue that wait for page-outs
	uploads   []*upload
	next      uint64 // the number of the next segment
	confirmed uint64 // how many have taken effect
	echo      []byte // the change of the last one cut
	lastBatch uint64 // the last ticket cut

	lastPageOut, pagedQueued, pagedLogged uint64 // tickets
	reads                                 []waitingRead
}

func newCommitter(j *Journal, pace pace, meter metric.Meter) *committer {
	latency, err := meter.Float64Histogram("weirmq.commit.duration", metric.WithUnit("s"),
		metric.WithDescription("Time from a segment's oldest awaited batch to its commit."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .075, .1, .15, .25, .5, 1, 2.5, 5, 10))
	if err != nil {
		j.log.Warn("commit latency may not be measured", "error", err)
	}
	return &committer{
		journal: j, pace: pace, latency: latency,
		inbox: newMailbox[*submission](), landings: make(chan *upload, maxUploads),
	}
}

// submit commits something of the journal's own, and waits for that.
func (c *committer) submit(ctx context.Context, s *submission) error {
	s.urgent, s.pressing, s.at, s.done = true, true, time.Now(), make(chan struct{})
	c.inbox.put(s)
	select {
	case <-s.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *committer) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-c.inbox.wake:
		case u := <-c.landings:
			u.landed = true
			c.pace.landed(u, time.Now())
		case <-timer.C:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		for _, s := range c.inbox.take() {
			c.accept(s)
		}
		for c.confirm(ctx); c.mayCut(); c.confirm(ctx) {
			if wait := time.Until(c.due()); wait > 0 {
				timer.Reset(wait)
				break
			}
			c.launch(ctx, c.cut())
		}
		c.startReads(ctx)
	}
}

func (c *committer) accept(s *submission) {
	if s.relax != nil {
		c.pace.relaxed = *s.relax
		return
	}
	if s.read != nil {
		c.reads = append(c.reads, waitingRead{*s.read, c.lastPageOut})
		return
	}
	if s.pagesOut {
		c.lastPageOut = s.ticket
	}
	if len(s.pagedOut) > 0 {
		c.pagedQueued = slices.Max(s.pagedOut)
	}
	s.measure()
	c.queue = append(c.queue, s)
	c.tally(s, +1)
}

func (c *committer) tally(s *submission, sign int) {
	c.pace.count(s, sign)
	c.fences += sign * int(bit(s.afterPageOuts))
}

// mayCut holds a hand-over back, since with it the log promises that paged messages can be read.
func (c *committer) mayCut() bool {
	return len(c.queue) > 0 && len(c.uploads) < maxUploads && (c.fences == 0 || c.pagedQueued == c.lastPageOut)
}

// due says when the next segment starts.
func (c *committer) due() time.Time {
	if !slices.ContainsFunc(c.queue, (*submission).needsSegment) {
		return time.Time{}
	}
	return c.pace.due(c.queue[0].at, time.Duration(c.journal.bucket.usualPut.Load()))
}

func (s *submission) needsSegment() bool { return s.forced || len(s.messages) > 0 || !s.isEmpty() }

// cut takes whole submissions from the queue until a segment is full.
func (c *committer) cut() *upload {
	u, size, takeAll := new(upload), 0, c.fences > 0
	for _, s := range c.queue {
		if (size >= FullSegment || size > 0 && !c.fits(size+s.size)) && !takeAll {
			break
		}
		size += s.size
		c.tally(s, -1)
		u.submissions, u.waiters, c.lastBatch = append(u.submissions, s), u.waiters+s.waiters(), max(c.lastBatch, s.ticket)
		u.change.records = append(u.change.records, s.records...)
		u.change.added = append(u.change.added, s.added...)
		u.change.retired = append(u.change.retired, s.retired...)
	}
	c.queue = slices.Delete(c.queue, 0, len(u.submissions))
	if c.numbering.Load() {
		u.change.lastBatch = c.lastBatch
	}
	if len(u.submissions) > 1 {
		u.change.records = state.Coalesce(u.change.records)
	}
	return u
}

// fits keeps what a standby has confirmed out of a segment for which the reserve of a full store has no room.
func (c *committer) fits(size int) bool {
	maxTail := c.journal.maxTail.Load()
	return c.journal.pieces.fits(size) && (maxTail == 0 || int64(size) <= maxTail)
}

func (c *committer) launch(ctx context.Context, u *upload) {
	if !slices.ContainsFunc(u.submissions, (*submission).needsSegment) {
		if len(c.uploads) > 0 {
			last := c.uploads[len(c.uploads)-1]
			last.submissions = append(last.submissions, u.submissions...)
			return
		}
		u.landed, c.uploads = true, append(c.uploads, u)
		return
	}
	n := note{id: objectID{epoch: c.journal.Epoch(), n: c.next}, confirmed: c.confirmed, change: u.change.encode(), echo: c.echo}
	c.next, c.echo, c.uploads = c.next+1, n.change, append(c.uploads, u)
	if n.id.n == 0 {
		n.claim, u.waiters = []byte(c.journal.claim.Claim), 0 // the first send need not keep its distance
	}
	c.pace.started(u, time.Now())
	u.bulky = u.isBulky()
	var messages []segment.Entry
	for _, s := range u.submissions {
		messages, s.messages = append(messages, s.messages...), nil
	}
	if u.followed = c.journal.feed.Load() != nil; u.followed && !u.bulky {
		u.messages = messages
	}
	c.journal.workers.Go(func() { c.write(ctx, u, n, messages) })
}

func (c *committer) write(ctx context.Context, u *upload, n note, messages []segment.Entry) {
	ctx, span := c.journal.tracer.Start(ctx, "journal.commit")
	span.SetAttributes(attribute.String("weirmq.object", n.id.key()), attribute.Int("weirmq.messages", len(messages)))
	layout := layoutOf(u.change.records)
	if u.bulky {
		packed, err := c.journal.packAhead(ctx, messages, layout)
		if err != nil {
			endSpan(span, err)
			c.journal.stop(err)
			return
		}
		// The next segment's echo lacks these objects, so they are lost with this one, as its own messages would be.
		u.change.added = append(u.change.added, packed...)
		n.change, messages = u.change.encode(), nil
	}
	data, index := layout.encode(n.encode(), messages)
	span.SetAttributes(attribute.Int("weirmq.bytes", len(data)))
	err := c.journal.bucket.put(ctx, n.id.key(), data)
	endSpan(span, err)
	if err != nil {
		c.journal.stop(err)
		return
	}
	u.object, u.span = newObject(n.id, int64(len(data)), index), span.SpanContext()
	c.journal.fetcher.cache.written(u.object, data)
	c.landings <- u
}

// confirm lets the uploads at the front that have landed take effect.
func (c *committer) confirm(ctx context.Context) {
	for len(c.uploads) > 0 && c.uploads[0].landed {
		u := c.uploads[0]
		c.uploads = slices.Delete(c.uploads, 0, 1)
		event := Committed{Span: u.span}
		if u.object != nil {
			c.apply(u)
			event.Key = u.object.id.key()
			if i := slices.IndexFunc(u.submissions, func(s *submission) bool { return s.urgent }); i >= 0 && !c.pace.relaxed {
				c.latency.Record(ctx, time.Since(u.submissions[i].at).Seconds())
			}
		}
		for _, s := range u.submissions {
			event.Ticket = max(event.Ticket, s.ticket)
		}
		if event.Ticket > 0 {
			c.journal.outbox.send(event)
		}
		for _, s := range u.submissions {
			for _, c.pagedLogged = range s.pagedOut {
				c.journal.outbox.send(PagedOut{c.pagedLogged})
			}
			if s.done != nil {
				close(s.done)
			}
		}
	}
}

func (c *committer) apply(u *upload) {
	j := c.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	j.image.apply(u.object, u.change)
	if feed := j.feed.Load(); feed != nil {
		feed.committed(u)
	}
	j.retired = append(j.retired, u.change.retired...)
	for _, o := range u.change.added {
		delete(j.unlogged, o.id.n)
	}
	j.reportUsage(usageStep)
	c.confirmed++
	signal(j.keeper.wake)
}

func (c *committer) startReads(ctx context.Context) {
	for len(c.reads) > 0 && c.reads[0].after <= c.pagedLogged {
		read := c.reads[0].read
		c.reads[0], c.reads = waitingRead{}, c.reads[1:]
		c.journal.workers.Go(func() {
			c.journal.yield("read", read.ID)
			c.journal.answer(ctx, read)
		})
	}
}
