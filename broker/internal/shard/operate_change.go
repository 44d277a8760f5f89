package shard

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// purgeCount is how many messages one step of a purge ends, if it need not read them.
const purgeCount = 16 << 10

// changeStep purges, moves or retries some waiting messages. Its answer waits for the commit, which paces the steps.
func (s *Shard) changeStep(o *operation) *link.Error {
	v, err := o.sieve()
	if err != nil {
		return err
	}
	rights := []auth.Right{auth.Admin}
	if o.Op != operate.Purge || !v.takesAll() {
		rights = append(rights, auth.Read) // a count of matches tells what the messages contain
	}
	h, err := s.source(o, rights...)
	if err == nil && o.Op == operate.Move {
		err = s.checkMove(o, h)
	}
	if err != nil {
		return err
	}
	sp := span{holder: h, after: o.After, through: o.Through}
	switch {
	case h == nil:
		s.reply(o.call, operate.Step{})
	case o.Through == 0:
		sp.through = s.lastNumber
		s.endStep(o, operate.Step{}, sp)
	case o.repeated:
		o.conn.awaited = s.log.latest() // the original may not have committed
		s.endStep(o, operate.Step{Changed: operate.Changed{Reason: "the owner changed meanwhile, so the count may be too low"}}, sp)
	case o.Op == operate.Purge && v.takesAll():
		var step operate.Step
		for number := range roaring64.Values(sp.first(purgeCount)) {
			slot, _ := h.cursor.Get(number)
			s.remove(h, number, h.headers(slot), o.User)
			sp.after, step.Count = number, step.Count+1
		}
		s.endStep(o, step, sp)
	default:
		count := sieveCount
		if v.takesAll() {
			count = fetchCount
		}
		s.scanFor(o, sp, count, v, func(entries []segment.Entry, rest *span) (operate.Step, *link.Error) {
			return s.changeEntries(o, entries, rest)
		})
	}
	return nil
}

func (s *Shard) checkMove(o *operation, from *holder) *link.Error {
	if err := checkSingle(o.To); err != nil {
		return err
	}
	if from == nil || from.Kind == state.Destination && o.To == from.Destination {
		return link.Errorf(link.Invalid, "the messages are in %s already", o.To)
	}
	return s.openForSending(o.conn, o.To)
}

func (s *Shard) changeEntries(o *operation, entries []segment.Entry, rest *span) (step operate.Step, _ *link.Error) {
	h := rest.holder
	defer s.dropIdleJobs(h)
	for _, e := range entries {
		if _, waits := h.cursor.Get(e.Number); !waits {
			continue
		}
		var err *link.Error
		switch {
		case o.Op != operate.Purge:
			err = s.move(o, h, e)
		case o.Schedule && !o.Has(auth.Admin, e.Message.Destination):
			err = o.need(e.Message.Destination, auth.Admin)
		default:
			s.remove(h, e.Number, e.Message, o.User)
		}
		switch {
		case err == nil:
			step.Count++
		case err.Code != link.NoSpace:
			step.Skipped, step.Reason = step.Skipped+1, cmp.Or(step.Reason, err.Text)
		case step.Count+step.Skipped == 0:
			return step, err
		default:
			rest.after = e.Number - 1
			return step, nil
		}
	}
	return step, nil
}

// remove ends a waiting message on a user's order. Its headers are nil if they are not at hand.
func (s *Shard) remove(h *holder, number uint64, headers *segment.Message, user string) {
	if headers != nil && headers.Trace.Sampled() {
		s.trace(telemetry.Move, headers, h.source(headers), time.Time{}, telemetry.ReasonKey.String(byUser("deleted", user)))
	}
	slot, _ := h.cursor.Take(number)
	s.forget(h, slot)
	s.wake(h) // a consumer may have stood at it
}

func byUser(done, user string) string { return done + " by " + cmp.Or(user, "an operator") }

// dropIdleJobs forgets the jobs of the messages that have been removed from the schedule.
func (s *Shard) dropIdleJobs(h *holder) {
	if h.Kind == state.Schedule && len(s.schedule.jobs) > 2*h.depth() {
		s.schedule.jobs = slices.DeleteFunc(s.schedule.jobs, func(job state.Job) bool {
			_, waits := h.cursor.Get(job.Number)
			return !waits
		})
		heap.Init(&s.schedule.jobs)
	}
}

// move gives a waiting message to its new holders in the batch that takes it from the old.
func (s *Shard) move(o *operation, h *holder, e segment.Entry) *link.Error {
	defer s.plan.reset()
	from, done := h.source(e.Message), "moved"
	m := forwarded(e.Message, from)
	if o.Op == operate.Move {
		m = forwarded(m, o.To)
		s.planRoute(m)
	} else {
		var err *link.Error
		if m, err = s.planRetry(o.conn, m); err != nil {
			return err
		}
		done = "retried"
	}
	if !slices.ContainsFunc(s.plan.stops, func(at stop) bool { return at.holder != nil }) {
		return link.Errorf(link.Invalid, "nothing at %s would keep the message", m.Destination)
	}
	if blocked := s.obstacleToPlan(); blocked != nil {
		return errNoSpace(blocked.destination, blocked.limit)
	}
	if m.Trace.Sampled() {
		s.trace(telemetry.Move, m, from, time.Time{}, telemetry.ReasonKey.String(byUser(done, o.User)), telemetry.TargetKey.String(m.Destination.String()))
	}
	s.buried.forget(burial{m.ID, e.Message.Original, e.Message.Destination}) // or a second death would leave no letter
	slot, _ := h.cursor.Take(e.Number)
	var notBefore uint64
	if slot.Stored {
		notBefore = s.log.ticket
	}
	s.enact(nil, notBefore)
	s.forget(h, slot)
	s.wake(h)
	return nil
}

func errNoSpace(d segment.Destination, limit Limit) *link.Error {
	return link.Errorf(link.NoSpace, "%s cannot take more: %s reached", d, limit)
}

// planRetry sends a dead letter straight to where it died. Routing it again would repeat the copies that lived.
func (s *Shard) planRetry(conn *connection, dead *segment.Message) (*segment.Message, *link.Error) {
	if _, ok := dead.Properties.Get(causeProperty); !ok || checkSingle(dead.Original) != nil {
		return nil, link.Errorf(link.Invalid, "message %s is not a dead letter", dead.ID)
	}
	if err := s.openForSending(conn, dead.Original); err != nil {
		return nil, err
	}
	d, err := s.ensureDestination(dead.Original)
	if err != nil {
		return nil, err
	}
	m := *dead
	m.Destination, m.Original, m.Expiration = dead.Original, segment.Destination{}, 0
	m.Properties = dead.Properties.Without(causeProperty).Without(expirationProperty).Without(modeProperty)
	p := planned{message: &m, first: len(s.plan.stops)}
	s.planStops(&p, d)
	p.end = len(s.plan.stops)
	s.plan.messages = append(s.plan.messages, p)
	return &m, nil
}

func (b *burials) forget(key burial) {
	delete(b.recent, key)
	delete(b.older, key)
}
