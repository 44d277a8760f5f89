package shard

import (
	"cmp"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// stepper goes through a holder's messages for an operator, one request a step.
type stepper struct {
	*turn
	calls     *calls
	directory *directory
	holdings  *holdings
	pager     *pager
	schedule  *schedule
}

func (o *operation) sieve() (sieve, *link.Error) {
	compiled, err := selector.Compile(o.Selector)
	if err != nil {
		return sieve{}, link.Errorf(link.BadSelector, "%v", err)
	}
	v := sieve{selector: compiled}
	if o.ID != "" || o.Schedule {
		v.headers = func(m *segment.Message) bool {
			return (o.ID == "" || m.ID.String() == o.ID) && (!o.Schedule || o.Concerns(m.Destination) && o.Reads(m.Destination))
		}
	}
	return v, nil
}

// scanFor is scan on behalf of an operation, which it ends with the step that then returns.
func (sr *stepper) scanFor(o *operation, sp span, count int, v sieve, then func([]segment.Entry, *span) (operate.Step, *link.Error)) {
	o.Postpone()
	sr.pager.scan(sp, count, v, func(entries []segment.Entry, rest span, err *link.Error) {
		if !o.conn.instance.linked || o.IsStale() {
			return // nobody would hear the answer, and the instance asks again on its next link
		}
		o.call = sr.calls.resume(o.call)
		var step operate.Step
		if err == nil {
			step, err = then(entries, &rest)
		}
		if err != nil {
			sr.calls.finish(o.call, err)
			return
		}
		sr.endStep(o, step, rest)
	})
}

func (sr *stepper) endStep(o *operation, step operate.Step, rest span) {
	step.After, step.Through, step.More = rest.after, rest.through, !rest.isEmpty()
	if o.sees(rest.holder) {
		step.Depth = rest.holder.depth()
	}
	step.InFlight = rest.holder.inFlight
	sr.calls.reply(o.call, step)
}

func (sr *stepper) browseStep(o *operation) *link.Error {
	v, err := o.sieve()
	if err != nil {
		return err
	}
	h, err := sr.directory.source(o, auth.Read)
	if h == nil || err != nil {
		if err == nil {
			sr.calls.reply(o.call, operate.Step{})
		}
		return err
	}
	limit, count := min(max(o.Limit, 1), fetchCount), sieveCount
	if v.takesAll() {
		count = limit
	}
	sp := span{holder: h, after: o.After, through: cmp.Or(o.Through, sr.holdings.lastNumber), flights: true}
	sr.scanFor(o, sp, count, v, func(entries []segment.Entry, rest *span) (operate.Step, *link.Error) {
		if len(entries) > limit {
			entries, rest.after = entries[:limit], entries[limit-1].Number
		}
		return operate.Step{Messages: sr.describeEntries(h, entries)}, nil
	})
	return nil
}

func (sr *stepper) describeEntries(h *holder, entries []segment.Entry) []operate.Message {
	var jobs map[uint64]state.Job
	if h.Kind == state.Schedule {
		jobs = sr.schedule.jobsOf(entries)
	}
	var messages []operate.Message
	for _, e := range entries {
		m := operate.Describe(forwarded(e.Message, h.source(e.Message)))
		m.Entry, m.Deliveries = e.Number, h.counts.Get(e.Number)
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
