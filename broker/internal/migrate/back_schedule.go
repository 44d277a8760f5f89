package migrate

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// eachPageOfJobs shows WeirMQ's wanted jobs, with the request that would go through the same numbers.
func (m *Migration) eachPageOfJobs(show func(jobs []operate.Message, page operate.Request) error) error {
	q := operate.Request{Op: operate.Browse, Schedule: true, Limit: 100}
	for more := true; more; {
		var step operate.Step
		if err := m.ask(q, &step); err != nil {
			return err
		}
		var jobs []operate.Message
		for _, j := range step.Messages {
			if d := operate.ParseDestination(j.Destination); m.wants(d) && !d.Kind.IsTemporary() {
				jobs = append(jobs, j)
			}
		}
		if err := show(jobs, operate.Request{Schedule: true, After: q.After, Through: step.After}); err != nil {
			return err
		}
		q.After, q.Through, more = step.After, step.Through, step.More
	}
	return nil
}

func (m *Migration) countJobsAtWeirMQ() (n Count, to map[segment.Destination]bool, err error) {
	to = map[segment.Destination]bool{}
	err = m.eachPageOfJobs(func(jobs []operate.Message, _ operate.Request) error {
		for _, j := range jobs {
			n.Messages, to[operate.ParseDestination(j.Destination)] = n.Messages+1, true
		}
		return nil
	})
	return n, to, err
}

func (m *Migration) planScheduleBack() error {
	found, to, err := m.countJobsAtWeirMQ()
	for d := range to {
		err = cmp.Or(err, m.needRights(d, auth.Admin))
	}
	if err != nil || found.Messages == 0 {
		return err
	}
	if m.scheduler, err = openScheduler(m.activeMQ); err != nil {
		return m.atActiveMQ(err)
	}
	it := &item{Item: Item{Kind: Schedule, Found: found}}
	on, err := m.scheduler.probe(func(string) error { return nil })
	if !on {
		it.Stays = "ActiveMQ has schedulerSupport off, and would deliver the jobs at once"
	}
	m.items = append(m.items, it)
	return m.atActiveMQ(err)
}

func (m *Migration) checkJobsBack() error {
	if len(m.movable(Schedule)) == 0 {
		return nil
	}
	_, to, err := m.countJobsAtWeirMQ()
	for d := range to {
		err = cmp.Or(err, m.atActiveMQ(m.activeMQ.CheckSending(d)))
	}
	return err
}

// moveScheduleBack needs no XA, in which ActiveMQ would keep a prepared job only in memory: a job
// there has a mark, so one that an earlier run has sent is found and not sent again.
func (m *Migration) moveScheduleBack(it *item) error {
	there := map[string]bool{}
	if err := m.scheduler.browse(always, func(j job) { there[strings.Clone(j.sentBackAs())] = true }); err != nil {
		return m.atActiveMQ(err)
	}
	err := m.eachPageOfJobs(func(jobs []operate.Message, page operate.Request) error {
		sent, err := m.sendJobs(it, jobs, there)
		if err != nil {
			return m.atActiveMQ(err)
		}
		removing := newPipeline(m.weirMQ)
		for _, page.ID = range sent {
			page.Op = operate.Purge
			removing.waiting[m.weirMQ.Run(openwire.Errand{Operation: &page})] = func(refusal error) {
				if it.noteRefusal("a job is at both brokers, since to remove it WeirMQ", refusal); refusal == nil {
					m.credit(it, 1)
				}
			}
		}
		return m.atWeirMQ(removing.waitUntil(0))
	})
	if err != nil {
		return err
	}
	if it.Left, _, err = m.countJobsAtWeirMQ(); it.Left.Messages > 0 {
		it.Stays = cmp.Or(it.Stays, "jobs have been added meanwhile")
	}
	it.Target = Count{}
	return cmp.Or(err, m.atActiveMQ(m.scheduler.browse(always, func(job) { it.Target.Messages++ })))
}

// sendJobs returns the ids of those that ActiveMQ has now.
func (m *Migration) sendJobs(it *item, jobs []operate.Message, there map[string]bool) (ids []string, err error) {
	sending := newPipeline(m.activeMQ)
	for _, j := range jobs {
		message, err := j.Decode()
		if err != nil {
			return nil, err
		}
		mark := fmt.Sprint(message.Timestamp, " ", message.ID.String())
		if there[mark] {
			ids = append(ids, message.ID.String())
			continue
		}
		now := time.Now()
		if late := now.UnixMilli() - message.Timestamp; message.Expiration > 0 && message.Timestamp > 0 { // or ActiveMQ would hide it
			message.Timestamp, message.Expiration = message.Timestamp+late, message.Expiration+late
		}
		message.Properties = timetableFrom(message.Properties, j, now).With(sentBackProperty, segment.StringValue(mark))
		q, tooLarge := m.activeMQ.Send(openwire.Wrap(message, now), openwire.Transaction{})
		if it.noteRefusal("ActiveMQ", tooLarge); tooLarge != nil {
			continue
		}
		sending.waiting[q] = func(refusal error) {
			if it.noteRefusal("ActiveMQ", refusal); refusal == nil {
				ids = append(ids, message.ID.String())
			}
		}
		if err := sending.waitUntil(0); err != nil { // the delay of one that waited behind others would start late
			return nil, err
		}
	}
	return ids, nil
}

// timetableFrom returns the properties that make a job due, from now, when it would have been here.
func timetableFrom(p segment.Properties, j operate.Message, now time.Time) segment.Properties {
	p = p.Without(jobIDProperty) // with it, ActiveMQ takes a message to have fired
	if _, cron := p.Get(cronProperty); cron && j.Deliveries == 0 {
		return p
	}
	p = p.Without(cronProperty).With(delayProperty, segment.Value{Type: segment.Long, Number: max(1, j.Due.Sub(now).Milliseconds())})
	if _, repeats := p.Get(repeatProperty); repeats {
		p = p.With(repeatProperty, segment.Value{Type: segment.Int, Number: min(j.Repeats, 1<<31-1)})
	}
	return p
}
