package shard

import (
	"cmp"
	"container/heap"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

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
	memory       *memory
	pager        *pager
	router       *router

	jobs   jobs
	firing bool
	timer  timer
}

// dropIdleJobs forgets the jobs of the messages that have been removed from the schedule.
func (sc *schedule) dropIdleJobs(h *holder) {
	if h.Kind == state.Schedule && len(sc.jobs) > 2*h.depth() {
		sc.jobs = slices.DeleteFunc(sc.jobs, func(job state.Job) bool {
			_, waits := h.cursor.Get(job.Number)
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
	for i := 0; len(jobs) > 0 && i < len(sc.jobs); i++ {
		job := sc.jobs[i]
		if _, wanted := jobs[job.Number]; wanted {
			jobs[job.Number] = job
		}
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

// fullRetry is how long a message that is due waits when its destination is full.
const fullRetry = 250 * time.Millisecond

var schedulerManagement = segment.Destination{Kind: segment.Topic, Name: "ActiveMQ.Scheduler.Management"}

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

func (sc *schedule) arm() {
	if len(sc.jobs) > 0 && !sc.firing && !sc.gathering {
		sc.timers.set(&sc.timer, time.UnixMilli(sc.jobs[0].Due), sc.fireDue)
	}
}

// fireDue publishes some of the messages whose time has come, in the order in
// which they were due. The rest wait while much is being committed.
func (sc *schedule) fireDue() {
	var due []state.Job
	numbers := roaring64.New()
	for len(sc.jobs) > 0 && sc.jobs[0].Due <= sc.now.UnixMilli() && len(due) < fetchCount {
		// A fetch goes in order of number, so a job that is out of that order starts the next.
		if len(due) > 0 && sc.jobs[0].Number < due[len(due)-1].Number {
			break
		}
		due = append(due, heap.Pop(&sc.jobs).(state.Job))
		numbers.Add(due[len(due)-1].Number)
	}
	sc.firing = true
	sc.pager.fetch(sc.directory.schedule, numbers, func(entries []segment.Entry, err *link.Error) {
		if err != nil {
			sc.pager.noteDamage(sc.directory.schedule, err)
			due[0].Due = sc.now.Add(damageRetry).UnixMilli()
		}
		for _, job := range due {
			if len(entries) > 0 && entries[0].Number == job.Number {
				sc.fire(job, entries[0].Message)
				entries = entries[1:]
			} else if numbers.Contains(job.Number) {
				heap.Push(&sc.jobs, job)
			}
		}
		ticket := uint64(0)
		if sc.memory.arrivingBytes > fetchBytes {
			ticket = sc.ledger.Latest()
		}
		sc.ledger.WhenConfirmed(ticket, func() {
			sc.firing = false
			sc.arm()
		})
	})
}

func (sc *schedule) fire(job state.Job, m *segment.Message) {
	h := sc.directory.schedule
	slot, ok := h.cursor.Get(job.Number)
	if !ok {
		return
	}
	var notBefore uint64
	if slot.Stored {
		notBefore = sc.ledger.Ticket() // a non-persistent copy must not be seen, and then fired again after a crash
	}
	var next *state.Job
	if deliveries := h.counts[job.Number]; deliveries > 0 {
		if d, err := sc.destinations.ensure(m.Destination); err == nil {
			sc.holdings.countDeliveries(d.holder, sc.holdings.keep(m, notBefore, d.holder), m, deliveries)
		}
	} else {
		t, _ := readTimetable(m) // it was read when the message came
		if sc.router.planRoute(sc.asFired(m, t)); sc.router.obstacleToMove(job.Repeats != 0 || t.cron != nil) != nil {
			sc.router.plan.reset()
			job.Due = sc.now.Add(fullRetry).UnixMilli()
			heap.Push(&sc.jobs, job)
			return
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
		return
	}
	h.cursor.Take(job.Number)
	sc.holdings.forget(h, slot)
}

// asFired returns what consumers get of a scheduled message. Its time to live starts now.
func (sc *schedule) asFired(m *segment.Message, t timetable) *segment.Message {
	fired := *m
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
