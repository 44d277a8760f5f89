package main

import (
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

const hugeBody = 20_000_000

// scheduling is a policy that says nothing. Any makes for a configuration file, and that turns the scheduler on.
const scheduling = " "

var pagingLoads = []pagingLoad{
	{"offline-durables", weirMQ{}, offlineDurables},
	{"expiry", weirMQ{}, expiringForTen},
	{"huge-cold", weirMQ{}, hugeOnColdQueues},
	{"huge-topic", weirMQ{viaPeer: true}, func(p *pagingRun, scale int) error { return p.publish(20, 2*scale, hugeBody) }},
	{"transaction", weirMQ{}, largeTransactions},
	{"unacknowledged", weirMQ{}, unacknowledged},
	{"lagging", weirMQ{}, func(p *pagingRun, scale int) error { return p.publish(10, 100_000*scale, 1024) }},
	{"priorities", weirMQ{policy: queuePolicy(`prioritizedMessages="true">`)}, priorities},
	{"wildcard", weirMQ{}, wildcardOnColdQueues},
	{"queue-by-queue", weirMQ{}, queueByQueue},
	{"schedule", weirMQ{policy: scheduling}, coldSchedule},
	{"schedule-burst", weirMQ{policy: scheduling, faults: storeproxy.Faults{Latency: 30 * time.Millisecond}}, scheduleBurst},
	{"schedule-full", weirMQ{policy: queuePolicy(`memoryLimit="1mb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>`)}, dueForAFullQueue},
	{"selectors", weirMQ{}, selectorForEachRequest},
}

func queuePolicy(rest string) string {
	return `<destinationPolicy><policyMap><policyEntries><policyEntry queue="q" ` + rest + `</policyEntry></policyEntries></policyMap></destinationPolicy>`
}

func storedAt(destination string, headers ...string) []string {
	return append(headers, "destination:"+destination, "persistent:true")
}

func always(headers []string) func(int) []string { return func(int) []string { return headers } }

func inTurn(queues int) func(int) []string {
	return func(n int) []string { return storedAt(fmt.Sprint("/queue/q.", n%queues)) }
}

// fillCold fills, and then restarts.
func (p *pagingRun) fillCold(count, size int, headers func(int) []string) error {
	if err := p.fill(count, size, headers); err != nil {
		return err
	}
	return p.restart()
}

// leaveDurables makes so many durable subscriptions to /topic/t, and leaves them offline.
func (p *pagingRun) leaveDurables(count int) error {
	t, err := p.taker("client-id:absent")
	if err != nil {
		return err
	}
	defer t.Close()
	for i := range count {
		t.Write("SUBSCRIBE", fmt.Sprint("id:", i), "destination:/topic/t", fmt.Sprint("activemq.subscriptionName:", i))
	}
	return t.Call(nil, "DISCONNECT")
}

func offlineDurables(p *pagingRun, scale int) error {
	if err := p.leaveDurables(1000); err != nil {
		return err
	}
	if err := p.fillCold(10_000*scale, 100, always(storedAt("/topic/t"))); err != nil {
		return err
	}
	t, err := p.taker("client-id:absent")
	if err != nil {
		return err
	}
	t.follows = ascending
	t.subscribe("/topic/t", 1000, "activemq.subscriptionName:999")
	return t.take(p.sent)
}

func expiringForTen(p *pagingRun, scale int) error {
	if err := p.leaveDurables(10); err != nil {
		return err
	}
	stale := time.Now().Add(time.Duration(4+2*scale) * time.Second)
	if err := p.fillCold(12_000*scale, 1024, always(storedAt("/topic/t", fmt.Sprint("expires:", stale.UnixMilli())))); err != nil {
		return err
	}
	t, err := p.taker()
	if err != nil {
		return err
	}
	t.subscribe("/queue/ActiveMQ.DLQ", 1000)
	if err := t.take(p.sent); err != nil {
		return err
	}
	if err := pause.For(p.ctx, settleTime); err != nil {
		return err
	}
	extra := 0
	if err := t.Call(func(*stompclient.Frame) { extra++ }, "DISCONNECT"); err != nil || extra == 0 {
		return err
	}
	return fmt.Errorf("at least %d dead letters too many", extra)
}

func hugeOnColdQueues(p *pagingRun, scale int) error {
	const queues = 24
	if err := p.fillCold(queues*scale, hugeBody, inTurn(queues)); err != nil {
		return err
	}
	var consumers errgroup.Group
	for q := range queues {
		consumers.Go(func() error { return p.drain(fmt.Sprint("/queue/q.", q), 1, scale, ascending) })
	}
	return consumers.Wait()
}

// publish sends non-persistent messages to subscribers, who start to read when all are sent.
func (p *pagingRun) publish(subscribers, count, size int) error {
	var takers []*taker
	for range subscribers {
		t, err := p.taker()
		if err != nil {
			return err
		}
		t.follows, takers = ascending, append(takers, t)
		t.subscribe("/topic/t", 1000)
		if err := t.Call(nil, "BEGIN", "transaction:subscribed"); err != nil {
			return err
		}
	}
	if err := p.fill(count, size, always([]string{"destination:/topic/t"})); err != nil {
		return err
	}
	var readers errgroup.Group
	for _, t := range takers {
		readers.Go(func() error { return t.take(count) })
	}
	return readers.Wait()
}

// largeTransactions scales by their number, since there is a limit on the size of one.
func largeTransactions(p *pagingRun, scale int) error {
	conn, err := p.dial()
	if err != nil {
		return err
	}
	for range scale {
		conn.Write("BEGIN", "transaction:t")
		if err := p.fillOn(conn, 800, 100_000, always(storedAt("/queue/q", "transaction:t"))); err != nil {
			return err
		}
		if err := conn.Call(nil, "COMMIT", "transaction:t"); err != nil {
			return err
		}
	}
	return p.drain("/queue/q", 100, p.sent, ascending)
}

// unacknowledged takes a million of the backlog without acknowledging any, leaves, and then drains it all.
func unacknowledged(p *pagingRun, scale int) error {
	const million = 1_000_000
	if err := p.fill(million*scale, 100, always(storedAt("/queue/q"))); err != nil {
		return err
	}
	t, err := p.taker()
	if err != nil {
		return err
	}
	t.keep = true
	t.subscribe("/queue/q", p.sent)
	if err := t.take(million); err != nil {
		return err
	}
	if err := t.Call(nil, "DISCONNECT"); err != nil {
		return err
	}
	p.before = p.proxy.Counts() // that million is rightly read again
	if err := p.restart(); err != nil {
		return err
	}
	return p.drain("/queue/q", 1000, p.sent, ascending)
}

func priorities(p *pagingRun, scale int) error {
	if err := p.fillCold(50_000*scale, 1024, func(n int) []string { return storedAt("/queue/q", fmt.Sprint("priority:", n%10)) }); err != nil {
		return err
	}
	return p.drain("/queue/q", 1000, p.sent, func(last, n int) bool { return n%10 < last%10 || n == last+10 })
}

func wildcardOnColdQueues(p *pagingRun, scale int) error {
	if err := p.fillCold(20_000*scale, 1024, inTurn(200)); err != nil {
		return err
	}
	return p.drain("/queue/q.>", 10, p.sent, nil)
}

func queueByQueue(p *pagingRun, scale int) error {
	const queues = 200
	err := p.fillCold(20_000*scale, 1024, inTurn(queues))
	for q := 0; q < queues && err == nil; q++ {
		err = p.drain(fmt.Sprint("/queue/q.", q), 1000, p.sent/queues, ascending)
	}
	return err
}

// dueWithin schedules messages all over a span of time.
func dueWithin(start time.Time, span time.Duration) func(int) []string {
	return func(n int) []string {
		due := start.Add(time.Duration(n*7919%10007) * span / 10007)
		return storedAt("/queue/q", fmt.Sprint("AMQ_SCHEDULED_DELAY:", max(0, time.Until(due).Milliseconds())))
	}
}

func coldSchedule(p *pagingRun, scale int) error {
	start := time.Now().Add(time.Duration(10+6*scale) * time.Second)
	if err := p.fillCold(20_000*scale, 1024, dueWithin(start, 10*time.Second)); err != nil {
		return err
	}
	if late := time.Since(start); late > 0 {
		return fmt.Errorf("the first jobs were due %v before the restart ended, so they were not cold; try an idle machine", late)
	}
	return p.drain("/queue/q", 1000, p.sent, nil)
}

func scheduleBurst(p *pagingRun, scale int) error {
	count := 100_000 * scale
	var consumer errgroup.Group
	consumer.Go(func() error { return p.drain("/queue/q", 1000, count, nil) })
	if err := p.fill(count, 1024, func(n int) []string { return dueWithin(time.Now(), 10*time.Second)(n) }); err != nil {
		return err
	}
	return consumer.Wait()
}

func dueForAFullQueue(p *pagingRun, scale int) error {
	headers := storedAt("/queue/q", "AMQ_SCHEDULED_DELAY:1000")
	if err := p.fillCold(2000*scale, 10_000, always(headers)); err != nil {
		return err
	}
	if err := pause.For(p.ctx, 5*time.Second); err != nil {
		return err
	}
	return p.drain("/queue/q", 1000, p.sent, ascending)
}

func selectorForEachRequest(p *pagingRun, scale int) error {
	const requests = 100
	if err := p.fillCold(50_000*scale, 1024, func(n int) []string { return storedAt("/queue/q", fmt.Sprint("correlation-id:c", n)) }); err != nil {
		return err
	}
	t, err := p.taker()
	for i := 1; i <= requests && err == nil; i++ {
		t.subscribe("/queue/q", 1, fmt.Sprintf("selector:JMSCorrelationID = 'c%d'", i*104729%p.sent))
		if err = t.take(1); err == nil {
			err = t.Call(nil, "UNSUBSCRIBE", "id:/queue/q")
		}
	}
	return err
}
