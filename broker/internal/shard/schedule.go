package shard

import (
	"cmp"
	"container/heap"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// schedule is the messages that wait for their time. They are kept by a holder that has no consumers.
type schedule struct {
	*turn
	destinations *destinations
	directory    *directory
	holdings     *holdings
	ledger       *ledger.Ledger
	limits       *limits
	lookahead    *lookahead
	memory       *memory
	router       *router

	jobs  jobs
	lines []*line
	// Neither the jobs nor the lines are tried before these times.
	jobsRest, linesRest time.Time
	linesMoved          time.Time
	timer               timer
}

// dropIdleJobs forgets the jobs of the messages that have been removed from the schedule.
func (sc *schedule) dropIdleJobs(h *holder) {
	if h.Kind == state.Schedule && len(sc.jobs) > 2*h.depth() {
		sc.jobs = slices.DeleteFunc(sc.jobs, func(job state.Job) bool {
			_, waits := h.cursor.Get(job.Number)
			if !waits {
				sc.lookahead.release(job.Number)
			}
			return !waits
		})
		heap.Init(&sc.jobs)
	}
}

// jobsOf returns the jobs of scheduled messages. One that is just firing is due now, with all its repeats.
func (sc *schedule) jobsOf(entries []segment.Entry) map[uint64]state.Job {
	jobs := map[uint64]state.Job{}
	for _, e := range entries {
		t, _ := readTimetable(e.Message) // it was read when the message came
		jobs[e.Number] = state.Job{Due: sc.now.UnixMilli(), Repeats: t.repeats}
	}
	note := func(known []state.Job) {
		for i := 0; len(jobs) > 0 && i < len(known); i++ {
			if _, wanted := jobs[known[i].Number]; wanted {
				jobs[known[i].Number] = known[i]
			}
		}
	}
	note(sc.jobs)
	for _, l := range sc.lines {
		note(l.jobs)
	}
	return jobs
}

// planAccepted adds a message to the plan, for the schedule if it asks for that.
func (sc *schedule) planAccepted(m *segment.Message) *link.Error {
	job, err := sc.firstJob(m)
	if job == nil {
		if err == nil {
			sc.router.planRoute(m)
		}
		return err
	}
	sc.router.planInstead(m, func() { sc.add(m, *job, 0) }, sc.holder())
	return nil
}

// jobs is a heap with the one due first on top.
type jobs []state.Job

func (q jobs) Len() int { return len(q) }

func (q jobs) Swap(i, j int) { q[i], q[j] = q[j], q[i] }

func (q *jobs) Push(job any) { *q = append(*q, job.(state.Job)) }

func (q jobs) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(q[i].Due, q[j].Due), cmp.Compare(q[i].Number, q[j].Number)) < 0
}

func (q *jobs) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (sc *schedule) restore(h *holder, stored map[uint64]state.Job) {
	sc.directory.schedule, sc.jobs = h, inOrder(stored)
	heap.Init(&sc.jobs)
}

func (sc *schedule) holder() *holder {
	if sc.directory.schedule == nil {
		sc.directory.schedule = sc.holdings.create(state.Declare{Kind: state.Schedule})
	}
	return sc.directory.schedule
}

// firstJob returns when a message is first due, or nil if it is not to be scheduled.
func (sc *schedule) firstJob(m *segment.Message) (*state.Job, *link.Error) {
	if !strings.Contains(string(m.Properties), scheduledPrefix) {
		return nil, nil
	}
	if !sc.config.Scheduler {
		sc.noticeAbout(m, slog.LevelWarn, "a message asks to be scheduled, and is delivered at once because schedulerSupport is off", "destination", m.Destination)
		return nil, nil
	}
	t, err := readTimetable(m)
	if err != nil || !t.asked {
		return nil, err
	}
	if job := t.start(sc.now); job != nil {
		return job, nil
	}
	return nil, link.Errorf(link.Invalid, "%s never comes due", scheduledCron)
}

// add puts a message into the schedule. One that has had deliveries is
// a redelivery, and will go back to its queue without being routed again.
func (sc *schedule) add(m *segment.Message, job state.Job, deliveries uint32) {
	h := sc.holder()
	job.Holder, job.Number = h.Holder, sc.holdings.keep(m, 0, h)
	sc.holdings.countDeliveries(h, job.Number, m, deliveries)
	sc.planJob(m, job)
}

func (sc *schedule) planJob(m *segment.Message, job state.Job) {
	if m.Trace.Sampled() {
		sc.trace(telemetry.Schedule, m, m.Destination, time.Time{}, telemetry.DueKey.String(time.UnixMilli(job.Due).UTC().Format(time.RFC3339Nano)))
	}
	ticket := sc.directory.schedule.arriving
	if sc.directory.schedule.keepsDurably(m) {
		sc.ledger.Record(job)
		ticket = sc.ledger.Ticket()
	}
	sc.ledger.WhenConfirmed(ticket, func() {
		heap.Push(&sc.jobs, job)
		sc.arm()
	})
}

// fire publishes a message that waits in the schedule, or returns what is in the way.
func (sc *schedule) fire(job state.Job, m *segment.Message) *obstacle {
	h := sc.directory.schedule
	slot, _ := h.cursor.Get(job.Number)
	var notBefore uint64
	if slot.Stored {
		notBefore = sc.ledger.Ticket() // a non-persistent copy must not be seen, and then fired again after a crash
	}
	var next *state.Job
	if deliveries := h.counts.Get(job.Number); deliveries > 0 {
		if d := sc.destinations.target(m, m.Destination); d != nil {
			sc.holdings.countDeliveries(d.holder, sc.holdings.keep(m, notBefore, d.holder), m, deliveries)
		}
	} else {
		t, _ := readTimetable(m) // it was read when the message came
		sc.router.planRoute(sc.asFired(m, t))
		if blocked := sc.router.obstacleToMove(job.Repeats != 0 || t.cron != nil); blocked != nil {
			sc.router.plan.reset()
			return blocked
		}
		if p := &sc.router.plan.messages[0]; p.message.ID != m.ID {
			p.madeBy = "the scheduler"
		}
		sc.router.enact(nil, notBefore)
		if job.Repeats != 0 {
			next = &state.Job{Due: max(job.Due+t.period, sc.now.UnixMilli()+t.period/2), Repeats: max(job.Repeats-1, -1)}
		} else if t.cron != nil {
			next = t.start(sc.now)
		}
	}
	if next != nil {
		next.Holder, next.Number = job.Holder, job.Number
		sc.planJob(m, *next)
		return nil
	}
	h.cursor.Take(job.Number)
	sc.holdings.end(h, slot, m, fate{kind: state.Moved, reason: "its time came"})
	return nil
}

// asFired returns what consumers get of a scheduled message. Its time to live starts now.
func (sc *schedule) asFired(m *segment.Message, t timetable) *segment.Message {
	fired := *sc.arrivingAgain(m)
	for _, name := range []string{scheduledDelay, scheduledPeriod, scheduledRepeat, scheduledCron} {
		fired.Properties = fired.Properties.Without(name)
	}
	fired.Properties = fired.Properties.With(jobIDProperty, segment.StringValue(m.ID.String()))
	if t.repeats != 0 || t.cron != nil {
		fired.ID = sc.newMessageID()
	}
	if m.Timestamp > 0 && m.Expiration > m.Timestamp {
		fired.Timestamp = sc.now.UnixMilli()
		fired.Expiration = fired.Timestamp + m.Expiration - m.Timestamp
	}
	return &fired
}
