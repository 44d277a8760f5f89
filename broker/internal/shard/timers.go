package shard

import (
	"container/heap"
	"time"
)

// timer is a function that waits for its time. The zero value is not set.
type timer struct {
	when  time.Time
	run   func()
	queue *timers
	place int // in the queue, from 1
}

func (t *timer) isSet() bool { return t.place > 0 }

// timers is a heap with the earliest first.
type timers []*timer

func (q timers) Len() int           { return len(q) }
func (q timers) Less(i, j int) bool { return q[i].when.Before(q[j].when) }

func (q timers) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].place, q[j].place = i+1, j+1
}

func (q *timers) Push(t any) {
	*q = append(*q, t.(*timer))
	t.(*timer).place = len(*q)
}

func (q *timers) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last], t.place = nil, 0
	*q = (*q)[:last]
	return t
}

// set starts a timer, in place of what it waited for before.
func (q *timers) set(t *timer, when time.Time, run func()) {
	t.stop()
	t.when, t.run, t.queue = when, run, q
	heap.Push(q, t)
}

func (t *timer) stop() {
	if t.isSet() {
		heap.Remove(t.queue, t.place-1)
	}
}

func (q timers) next() time.Time {
	if len(q) == 0 {
		return time.Time{}
	}
	return q[0].when
}

// fire runs the timers that are due. A timer that sets itself for now again cannot keep the turn from ending.
func (q *timers) fire(now time.Time) {
	for turns := len(*q); turns > 0 && len(*q) > 0 && !q.next().After(now); turns-- {
		heap.Pop(q).(*timer).run()
	}
}
