package shard

import (
	"cmp"
	"container/heap"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/robfig/cron/v3"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/segment"
)

// The properties that schedule a message, and the one that names its job.
const (
	scheduledPrefix = "AMQ_SCHEDULED_"
	scheduledDelay  = scheduledPrefix + "DELAY"
	scheduledPeriod = scheduledPrefix + "PERIOD"
	scheduledRepeat = scheduledPrefix + "REPEAT"
	scheduledCron   = scheduledPrefix + "CRON"
	jobIDProperty   = "scheduledJobId"
)

// fullRetry is how long a message that is due waits when its destination is full.
const fullRetry = 250 * time.Millisecond

// MaxRepeats is the limit on AMQ_SCHEDULED_REPEAT when there is no period between the repeats.
const MaxRepeats = 1000

const maxCronLength = 1024

var schedulerManagement = segment.Destination{Kind: segment.Topic, Name: "ActiveMQ.Scheduler.Management"}

// schedule is the messages that wait for their time. They are kept by a holder that has no consumers.
type schedule struct {
	holder *holder
	jobs   jobs
	firing bool
	timer  timer
	orders []*scheduleOrder
}

// jobs is a heap with the one due first on top.
type jobs []state.Job

func (q jobs) Len() int      { return len(q) }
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
	sc.holder, sc.jobs = h, inOrder(stored)
	heap.Init(&sc.jobs)
}

func (s *Shard) scheduleHolder() *holder {
	if s.schedule.holder == nil {
		s.schedule.holder = s.newHolder(state.Declare{Kind: state.Schedule})
	}
	return s.schedule.holder
}

// timetable is what a message's properties ask of the scheduler.
type timetable struct {
	delay, period, repeats int64
	cron                   cron.Schedule
	asked                  bool
}

func readTimetable(m *segment.Message) (t timetable, err *link.Error) {
	for name, value := range m.Properties.All() {
		var number *int64
		switch name {
		case scheduledDelay:
			number = &t.delay
		case scheduledPeriod:
			number = &t.period
		case scheduledRepeat:
			number = &t.repeats
		case scheduledCron:
			var invalid error
			if t.cron, invalid = parseCron(value.String()); invalid != nil {
				return t, link.Errorf(link.Invalid, "%s %.100q: %v", name, value, invalid)
			}
		default:
			continue
		}
		t.asked = t.asked || name != scheduledRepeat
		if number != nil {
			n, invalid := strconv.ParseInt(strings.TrimSpace(value.String()), 10, 64)
			if invalid != nil || n < 0 && name != scheduledRepeat || n > 100*longestDelay.Milliseconds() {
				return t, link.Errorf(link.Invalid, "%s is %.100q, and must be a whole number that is not negative or beyond a century", name, value)
			}
			*number = n
		}
	}
	if t.asked && t.period == 0 && (t.repeats < 0 || t.repeats > MaxRepeats) {
		return t, link.Errorf(link.OverLimit, "over the limit of %d for %s without a %s", MaxRepeats, scheduledRepeat, scheduledPeriod)
	}
	return t, nil
}

func parseCron(entry string) (cron.Schedule, error) {
	if len(entry) > maxCronLength {
		return nil, link.Errorf(link.OverLimit, "over the limit of %d bytes in a cron entry", maxCronLength)
	}
	fields := strings.Fields(entry)
	if len(fields) != 5 || strings.Contains(entry, "=") { // for TZ= the parser would read a file
		return nil, link.Errorf(link.Invalid, "a cron entry has five fields: minute, hour, day, month and weekday")
	}
	return cron.ParseStandard(strings.Join(fields, " "))
}

// start returns the first job of a round of deliveries, or nil if no round will ever come.
func (t timetable) start(now time.Time) *state.Job {
	if t.cron != nil {
		if now = t.cron.Next(now); now.IsZero() {
			return nil
		}
	}
	return &state.Job{Due: now.UnixMilli() + t.delay, Repeats: t.repeats}
}

// firstJob returns when a message is first due, or nil if it is not to be scheduled.
func (s *Shard) firstJob(m *segment.Message) (*state.Job, *link.Error) {
	if !strings.Contains(string(m.Properties), scheduledPrefix) {
		return nil, nil
	}
	if !s.config.Scheduler {
		s.noticeAbout(m, slog.LevelWarn, "a message asks to be scheduled, and is delivered at once because schedulerSupport is off", "destination", m.Destination)
		return nil, nil
	}
	t, err := readTimetable(m)
	if err != nil || !t.asked {
		return nil, err
	}
	if job := t.start(s.now); job != nil {
		return job, nil
	}
	return nil, link.Errorf(link.Invalid, "%s never comes due", scheduledCron)
}

// scheduleJob puts a message into the schedule. One that has had deliveries is
// a redelivery, and will go back to its queue without being routed again.
func (s *Shard) scheduleJob(m *segment.Message, job state.Job, deliveries uint32) {
	h := s.scheduleHolder()
	job.Holder, job.Number = h.Holder, s.keep(m, 0, h)
	s.countDeliveries(h, job.Number, m, deliveries)
	s.planJob(m, job)
}

func (s *Shard) countDeliveries(h *holder, number uint64, m *segment.Message, count uint32) {
	if count > 0 {
		if h.setDeliveries(number, count); s.keepsDurably(h, m) {
			s.log.record(state.Redelivered{Holder: h.Holder, Count: count, Numbers: []uint64{number}})
		}
	}
}

func (s *Shard) planJob(m *segment.Message, job state.Job) {
	if m.Trace.Sampled() {
		s.trace(telemetry.Schedule, m, m.Destination, time.Time{}, telemetry.DueKey.String(time.UnixMilli(job.Due).UTC().Format(time.RFC3339Nano)))
	}
	ticket := s.schedule.holder.arriving
	if s.keepsDurably(s.schedule.holder, m) {
		s.log.record(job)
		ticket = s.log.ticket
	}
	s.log.whenCommitted(ticket, func() {
		heap.Push(&s.schedule.jobs, job)
		s.armSchedule()
	})
}

func (s *Shard) armSchedule() {
	if sc := &s.schedule; len(sc.jobs) > 0 && !sc.firing && s.gathering == nil {
		s.timers.set(&sc.timer, time.UnixMilli(sc.jobs[0].Due), s.fireDue)
	}
}

// fireDue publishes some of the messages whose time has come, in the order in
// which they were due. The rest wait while much is being committed.
func (s *Shard) fireDue() {
	sc := &s.schedule
	var due []state.Job
	numbers := roaring64.New()
	for len(sc.jobs) > 0 && sc.jobs[0].Due <= s.now.UnixMilli() && len(due) < fetchCount {
		// A fetch goes in order of number, so a job that is out of that order starts the next.
		if len(due) > 0 && sc.jobs[0].Number < due[len(due)-1].Number {
			break
		}
		due = append(due, heap.Pop(&sc.jobs).(state.Job))
		numbers.Add(due[len(due)-1].Number)
	}
	sc.firing = true
	s.fetch(sc.holder, numbers, func(entries []segment.Entry, err *link.Error) {
		if err != nil {
			s.noteDamage(sc.holder, err)
			due[0].Due = s.now.Add(damageRetry).UnixMilli()
		}
		for _, job := range due {
			if len(entries) > 0 && entries[0].Number == job.Number {
				s.fire(job, entries[0].Message)
				entries = entries[1:]
			} else if numbers.Contains(job.Number) {
				heap.Push(&sc.jobs, job)
			}
		}
		ticket := uint64(0)
		if s.memory.arrivingBytes > fetchBytes {
			ticket = s.log.latest()
		}
		s.log.whenCommitted(ticket, func() {
			sc.firing = false
			s.armSchedule()
		})
	})
}

func (s *Shard) fire(job state.Job, m *segment.Message) {
	h := s.schedule.holder
	slot, ok := h.cursor.Get(job.Number)
	if !ok {
		return
	}
	var notBefore uint64
	if slot.Stored {
		notBefore = s.log.ticket // a non-persistent copy must not be seen, and then fired again after a crash
	}
	var next *state.Job
	if deliveries := h.counts[job.Number]; deliveries > 0 {
		if d, err := s.ensureDestination(m.Destination); err == nil {
			s.countDeliveries(d.holder, s.keep(m, notBefore, d.holder), m, deliveries)
		}
	} else {
		t, _ := readTimetable(m) // it was read when the message came
		if s.planRoute(s.asFired(m, t)); s.obstacleToPlan() != nil {
			s.plan.reset()
			job.Due = s.now.Add(fullRetry).UnixMilli()
			heap.Push(&s.schedule.jobs, job)
			return
		}
		s.enact(nil, notBefore)
		if job.Repeats != 0 {
			next = &state.Job{Due: max(job.Due+t.period, s.now.UnixMilli()+t.period/2), Repeats: max(job.Repeats-1, -1)}
		} else if t.cron != nil {
			next = t.start(s.now)
		}
	}
	if next != nil {
		next.Holder, next.Number = job.Holder, job.Number
		s.planJob(m, *next)
		return
	}
	h.cursor.Take(job.Number)
	s.forget(h, slot)
}

// asFired returns what consumers get of a scheduled message. Its time to live starts now.
func (s *Shard) asFired(m *segment.Message, t timetable) *segment.Message {
	fired := *m
	for _, name := range []string{scheduledDelay, scheduledPeriod, scheduledRepeat, scheduledCron} {
		fired.Properties = fired.Properties.Without(name)
	}
	fired.Properties = fired.Properties.With(jobIDProperty, segment.StringValue(m.ID.String()))
	if t.repeats != 0 || t.cron != nil {
		fired.ID = s.newMessageID()
	}
	if m.Timestamp > 0 && m.Expiration > m.Timestamp {
		fired.Timestamp = s.now.UnixMilli()
		fired.Expiration = fired.Timestamp + m.Expiration - m.Timestamp
	}
	return &fired
}
