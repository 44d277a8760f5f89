package shard

import (
	"container/heap"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// line is the jobs that are due for a destination that is full, in their order. They cost no read while it is.
type line struct {
	to       segment.Destination
	obstacle obstacle
	jobs     []state.Job
}

const (
	// fullRetry is how often a destination is tried that has been full for a while.
	fullRetry = 250 * time.Millisecond
	// backlogRest is the pause while much is being written.
	backlogRest = 5 * time.Millisecond
	// jobSize is about what a job takes in the shard and the journal.
	jobSize = 192
)

func (sc *schedule) arm() {
	sc.memory.jobBytes = int64(len(sc.jobs)) * jobSize
	var when time.Time
	if len(sc.jobs) > 0 && !sc.lookahead.awaited {
		when = later(time.UnixMilli(sc.jobs[0].Due), sc.jobsRest)
	}
	if len(sc.lines) > 0 && (when.IsZero() || sc.linesRest.Before(when)) {
		when = later(sc.linesRest, sc.now)
	}
	if !when.IsZero() && !sc.gathering {
		sc.timers.set(&sc.timer, when, sc.fireDue)
	}
}

// fireDue publishes some of the messages whose time has come, in the order in which they were due.
func (sc *schedule) fireDue() {
	if !sc.now.Before(sc.linesRest) {
		sc.linesRest = sc.now.Add(min(max(sc.now.Sub(sc.linesMoved)/2, backlogRest), fullRetry))
		sc.lines = slices.DeleteFunc(sc.lines, sc.fireLine)
	}
	fired := 0
	for fired < fetchCount && len(sc.jobs) > 0 && sc.jobs[0].Due <= sc.now.UnixMilli() && sc.fireFirst() {
		fired++
	}
	if sc.lookahead.runsLow(fired) {
		sc.lookahead.load(sc.directory.schedule, sc.upcoming(sc.lookahead.count()), sc.arm)
	}
	sc.arm()
}

// fireFirst deals with the first job, and reports false if that must wait.
func (sc *schedule) fireFirst() bool {
	h, job := sc.directory.schedule, sc.jobs[0]
	if sc.memory.isWritingMuch() {
		sc.restForStore(&sc.jobsRest)
		return false
	}
	m, waits := sc.lookahead.message(h, job.Number)
	if waits && m == nil && !sc.lookahead.unreadable.Contains(job.Number) {
		sc.lookahead.awaited = true
		return false
	}
	heap.Pop(&sc.jobs)
	if m == nil {
		sc.passOver(job, waits)
		return true
	}
	if i := slices.IndexFunc(sc.lines, func(l *line) bool { return l.to == m.Destination }); i >= 0 && h.counts.Get(job.Number) == 0 {
		sc.lines[i].jobs = append(sc.lines[i].jobs, job)
	} else if blocked := sc.fire(job, m); blocked != nil && (blocked.limit == StoreBacklog || blocked.limit == StoreOutage) {
		heap.Push(&sc.jobs, job)
		sc.restForStore(&sc.jobsRest)
		return false
	} else if blocked != nil {
		sc.lines = append(sc.lines, &line{m.Destination, *blocked, []state.Job{job}})
	}
	sc.lookahead.release(job.Number)
	return true
}

func (sc *schedule) restForStore(until *time.Time) {
	sc.ledger.AwaitStored(sc.ledger.Latest())
	*until = sc.now.Add(backlogRest)
}

// passOver ends the job of a message that has been removed, or puts off that of one that cannot be read.
func (sc *schedule) passOver(job state.Job, waits bool) {
	if sc.lookahead.release(job.Number); waits {
		job.Due = sc.now.Add(damageRetry).UnixMilli()
		heap.Push(&sc.jobs, job)
	}
}

// fireLine fires as much of a line as there is room for, and reports whether that was all.
func (sc *schedule) fireLine(l *line) bool {
	h, full := sc.directory.schedule, l.obstacle.holder
	if limit := sc.limits.on(full, l.obstacle.durable); limit != "" && limit != StoreFull && (limit != StoreSpace || full.depth()+full.arrivingCount > 0) {
		return false
	}
	for fired := 0; len(l.jobs) > 0; fired, l.jobs = fired+1, l.jobs[1:] {
		job := l.jobs[0]
		m, waits := sc.lookahead.message(h, job.Number)
		switch {
		case fired == fetchCount || sc.memory.isWritingMuch():
			sc.restForStore(&sc.linesRest)
			return false
		case m != nil:
			if blocked := sc.fire(job, m); blocked != nil {
				l.obstacle = *blocked
				return false
			}
			sc.lookahead.release(job.Number)
			sc.linesMoved = sc.now
		case waits && !sc.lookahead.unreadable.Contains(job.Number):
			sc.lookahead.load(h, l.jobs[:min(len(l.jobs), sc.lookahead.count()/4+1)], func() {
				sc.linesRest = sc.now
				sc.arm()
			})
			return false
		default:
			sc.passOver(job, waits)
		}
	}
	return true
}

// upcoming returns up to so many of the first jobs that are due within the lookahead's horizon.
func (sc *schedule) upcoming(count int) (first []state.Job) {
	for len(first) < count && len(sc.jobs) > 0 && sc.jobs[0].Due <= sc.now.Add(horizon).UnixMilli() {
		first = append(first, heap.Pop(&sc.jobs).(state.Job))
	}
	for _, job := range first {
		heap.Push(&sc.jobs, job)
	}
	return first
}
