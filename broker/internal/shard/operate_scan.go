package shard

import (
	"cmp"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// span is some of a holder's messages: those numbered above after, up to through.
type span struct {
	holder         *holder
	after, through uint64
	flights        bool // what consumers have counts too
}

// first returns the lowest numbers of the span.
func (sp span) first(count int) *roaring64.Bitmap {
	h, numbers := sp.holder, roaring64.New()
	collect := func(next func(from uint64) (cursors.Slot, bool)) {
		for from, n := sp.after+1, 0; n < count; n++ {
			slot, ok := next(from)
			if !ok || slot.Number > sp.through {
				break
			}
			numbers.Add(slot.Number)
			from = slot.Number + 1
		}
		if past, err := numbers.Select(uint64(count)); err == nil {
			numbers.RemoveRange(past, numbers.Maximum()+1)
			sp.through = past
		}
	}
	for lane := range uint8(h.cursor.Lanes()) {
		collect(func(from uint64) (cursors.Slot, bool) { return h.cursor.Next(lane, from) })
	}
	if sp.flights {
		for _, a := range h.attachments() {
			collect(func(from uint64) (cursors.Slot, bool) {
				number, slot := a.flights.Next(from)
				return cursors.Slot{Number: number}, slot != nil
			})
		}
	}
	return numbers
}

func (sp span) isEmpty() bool { return sp.first(1).IsEmpty() }

// sieve picks the messages that an operation is about.
type sieve struct {
	selector *selector.Selector
	// headers, if set, must accept the message too. It may be called outside the shard loop.
	headers func(*segment.Message) bool
}

func (v sieve) takesAll() bool { return v.selector == nil && v.headers == nil }

func (v sieve) takes(m *segment.Message, at segment.Destination, deliveries uint32) bool {
	return (v.headers == nil || v.headers(m)) && dispatch.Selects(v.selector, m, cmp.Or(at, m.Destination), deliveries)
}

func (o *operation) sieve() (sieve, *link.Error) {
	compiled, err := selector.Compile(o.Selector)
	if err != nil {
		return sieve{}, link.Errorf(link.BadSelector, "%v", err)
	}
	v := sieve{selector: compiled}
	if o.ID != "" || o.Schedule {
		v.headers = func(m *segment.Message) bool {
			return (o.ID == "" || m.ID.String() == o.ID) && (!o.Schedule || o.concerns(m.Destination) && o.Reads(m.Destination))
		}
	}
	return v, nil
}

// scan calls then, now or in a later turn, with what a sieve takes of the start
// of a span, and with the rest of the span. The messages stay where they are.
func (s *Shard) scan(sp span, count int, v sieve, then func([]segment.Entry, span, *link.Error)) {
	h := sp.holder
	at := h.source(&segment.Message{})
	numbers := sp.first(count)
	if numbers.IsEmpty() {
		then(nil, sp, nil)
		return
	}
	last := numbers.Maximum()
	sift := func(entries []segment.Entry, err *link.Error) {
		var taken []segment.Entry
		for _, e := range entries {
			if v.takes(e.Message, at, h.deliveries(e.Number)) {
				taken = append(taken, e)
			}
		}
		if sp.after = last; !numbers.IsEmpty() {
			sp.after = numbers.Minimum() - 1
		}
		then(taken, sp, err)
	}
	cold := roaring64.New()
	// The store can judge headers without reading bodies, but does not know how often a message has been delivered.
	if text := v.selector.String(); !v.takesAll() && !strings.Contains(text, "JMSRedelivered") && !strings.Contains(text, "JMSXDeliveryCount") {
		for number := range roaring64.Values(numbers) {
			if slot, _ := h.find(number); slot.Item != nil {
				break
			}
			cold.Add(number)
		}
	}
	if cold.IsEmpty() {
		s.fetch(h, numbers, sift)
		return
	}
	s.read(state.Read{Numbers: cold, MaxBytes: fetchBytes, Filter: func(m *segment.Message) bool { return v.takes(m, at, 0) }}, func(page state.Page) {
		if page.Err != nil {
			sift(nil, link.Errorf(link.Damaged, "%v", page.Err))
			return
		}
		numbers.RemoveRange(0, page.Through+1)
		sift(page.Entries, nil)
	})
}

// sieveCount is how many messages one step looks at when it may not want them all.
const sieveCount = 4 * fetchCount

// scanFor is scan on behalf of an operation, which it ends with the step that then returns.
func (s *Shard) scanFor(o *operation, sp span, count int, v sieve, then func([]segment.Entry, *span) (operate.Step, *link.Error)) {
	s.postpone(o.call)
	s.scan(sp, count, v, func(entries []segment.Entry, rest span, err *link.Error) {
		if in := o.conn.instance; !in.linked || in.generation != o.generation {
			return // nobody would hear the answer, and the instance asks again on its next link
		}
		o.call = s.resumed(o.call)
		var step operate.Step
		if err == nil {
			step, err = then(entries, &rest)
		}
		if err != nil {
			s.finish(o.call, err)
			return
		}
		s.endStep(o, step, rest)
	})
}

func (s *Shard) endStep(o *operation, step operate.Step, rest span) {
	step.After, step.Through, step.More = rest.after, rest.through, !rest.isEmpty()
	if o.sees(rest.holder) {
		step.Depth = rest.holder.depth()
	}
	step.InFlight = rest.holder.inFlight
	s.reply(o.call, step)
}

func (s *Shard) browseStep(o *operation) *link.Error {
	v, err := o.sieve()
	if err != nil {
		return err
	}
	h, err := s.source(o, auth.Read)
	if h == nil || err != nil {
		if err == nil {
			s.reply(o.call, operate.Step{})
		}
		return err
	}
	limit, count := min(max(o.Limit, 1), fetchCount), sieveCount
	if v.takesAll() {
		count = limit
	}
	sp := span{holder: h, after: o.After, through: cmp.Or(o.Through, s.lastNumber), flights: true}
	s.scanFor(o, sp, count, v, func(entries []segment.Entry, rest *span) (operate.Step, *link.Error) {
		if len(entries) > limit {
			entries, rest.after = entries[:limit], entries[limit-1].Number
		}
		return operate.Step{Messages: s.describeEntries(h, entries)}, nil
	})
	return nil
}

func (s *Shard) describeEntries(h *holder, entries []segment.Entry) []operate.Message {
	var jobs map[uint64]state.Job
	if h.Kind == state.Schedule {
		jobs = s.jobsOf(entries)
	}
	var messages []operate.Message
	for _, e := range entries {
		m := operate.Describe(forwarded(e.Message, h.source(e.Message)))
		m.Deliveries = h.counts[e.Number]
		for _, a := range h.attachments() {
			if a.flights.Get(e.Number) != nil {
				m.HeldBy = a.consumer.ID
				break
			}
		}
		if job, ok := jobs[e.Number]; ok {
			m.Due, m.Repeats = time.UnixMilli(job.Due).UTC(), job.Repeats
		}
		messages = append(messages, m)
	}
	return messages
}

// jobsOf returns the jobs of scheduled messages. One that is just firing is due now, with all its repeats.
func (s *Shard) jobsOf(entries []segment.Entry) map[uint64]state.Job {
	jobs := map[uint64]state.Job{}
	for _, e := range entries {
		t, _ := readTimetable(e.Message) // it was read when the message came
		jobs[e.Number] = state.Job{Due: s.now.UnixMilli(), Repeats: t.repeats}
	}
	for i := 0; len(jobs) > 0 && i < len(s.schedule.jobs); i++ {
		job := s.schedule.jobs[i]
		if _, wanted := jobs[job.Number]; wanted {
			jobs[job.Number] = job
		}
	}
	return jobs
}

// maxAgeReads bounds the reads that figures cause.
const maxAgeReads = 16

func (s *Shard) checkOldest(d *destination) {
	s.learnOldest(d.holder)
	for _, h := range d.subscribers.Members() {
		s.learnOldest(h)
	}
}

// learnOldest reads the header of a first message that is only in the store,
// once, so that the next figures have its true age.
func (s *Shard) learnOldest(h *holder) {
	if h.cursor.ColdLen() == 0 || len(s.memory.reads) >= maxAgeReads || s.trouble != nil || s.handOver != serving {
		return
	}
	numbers := span{holder: h, through: s.lastNumber}.first(1)
	head, _ := h.cursor.Get(numbers.Minimum())
	if head.Item != nil || head.Number == h.oldestRead {
		return
	}
	h.oldestRead = head.Number
	var sent int64
	note := func(m *segment.Message) bool {
		sent = m.Timestamp
		return false
	}
	s.read(state.Read{Numbers: numbers, MaxBytes: leastSize, Filter: note}, func(state.Page) {
		if _, waits := h.cursor.Get(head.Number); waits && sent > 0 {
			h.oldest = min(sent, s.now.UnixMilli())
		}
	})
}
