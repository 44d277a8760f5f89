package migrate

import (
	"cmp"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// jobsAtOnce are at both brokers for a moment. Like a drain's window, they must be within what WeirMQ remembers.
const jobsAtOnce = 8000

const hiddenJobs = "ActiveMQ does not show a job that has waited for longer than its time to live; let it fire, and migrate again"

// listJobs returns the wanted jobs in order, and where they are to go.
func (m *Migration) listJobs() (jobs []guess, to map[segment.Destination]bool, err error) {
	to = map[segment.Destination]bool{}
	err = m.scheduler.browse(always, func(j job) {
		if d := j.copied.Original; m.wants(d) && !d.Kind.IsTemporary() {
			jobs, to[d] = append(jobs, guess{j.id, j.firstDue()}), true
		}
	})
	return jobs, to, m.atActiveMQ(err)
}

func (m *Migration) planSchedule() (err error) {
	if m.scheduler, err = openScheduler(m.activeMQ); err != nil {
		return m.atActiveMQ(err)
	}
	jobs, to, err := m.listJobs()
	it := &item{Item: Item{Kind: Schedule, Found: Count{Messages: len(jobs)}}}
	for d := range to {
		if d.IsZero() {
			it.Stays = "this release of ActiveMQ does not tell where a job is to go"
		} else {
			err = cmp.Or(err, m.needRights(d, auth.Admin, auth.Write))
		}
	}
	if err != nil {
		return err
	}
	if len(jobs) > 0 {
		m.items = append(m.items, it)
	}
	m.hiddenJobs, err = m.scheduler.countHidden()
	if m.hiddenJobs > 0 {
		m.items = append(m.items, &item{Item: Item{Kind: Schedule, Name: "past their time to live", Found: Count{Messages: m.hiddenJobs}, Stays: hiddenJobs}})
	}
	return m.atActiveMQ(err)
}

func (m *Migration) moveSchedule(it *item) error {
	jobs, _, err := m.listJobs()
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(jobs, jobsAtOnce) {
		due, err := findDueTimes(batch, func(within span) (map[string]bool, error) {
			ids := map[string]bool{}
			return ids, m.scheduler.browse(within, func(j job) { ids[j.id] = true })
		})
		if err != nil {
			return m.atActiveMQ(err)
		}
		if err := m.moveJobs(it, due); err != nil {
			return err
		}
	}
	if jobs, _, err = m.listJobs(); err != nil {
		return err
	}
	hidden, err := m.scheduler.countHidden()
	if it.Left = (Count{Messages: len(jobs) + max(0, hidden-m.hiddenJobs)}); it.Left.Messages > 0 {
		it.Stays = cmp.Or(it.Stays, "jobs have been added, or have outlived their time to live, meanwhile")
	}
	return m.atActiveMQ(err)
}

// moveJobs removes each job from ActiveMQ once WeirMQ has confirmed it.
func (m *Migration) moveJobs(it *item, due map[string]int64) error {
	var confirmed []string
	var broken error
	placing := newPipeline(m.weirMQ)
	err := m.scheduler.browse(always, func(j job) {
		at, chosen := due[j.id]
		if !chosen || broken != nil {
			return
		}
		id := j.id
		j.copied = j.message()
		q, tooLarge := m.weirMQ.Place(j.parcel.Rewrap(j.copied), link.Place{Due: max(at, 1), Repeats: j.repeatsAt(at)})
		if it.noteRefusal("WeirMQ", tooLarge); tooLarge == nil {
			broken = placing.add(q, func(refusal error) {
				if it.noteRefusal("WeirMQ", refusal); refusal == nil {
					confirmed = append(confirmed, id)
				}
			})
		}
	})
	if err != nil {
		return m.atActiveMQ(err)
	}
	broken = cmp.Or(broken, placing.waitUntil(0))
	removing := newPipeline(m.activeMQ)
	for _, id := range confirmed {
		err = cmp.Or(err, removing.add(m.scheduler.remove(id), func(refusal error) {
			if it.noteRefusal("a job is at both brokers, since to remove it ActiveMQ", refusal); refusal == nil {
				m.credit(it, 1)
			}
		}))
	}
	return cmp.Or(m.atWeirMQ(broken), m.atActiveMQ(cmp.Or(err, removing.waitUntil(0))))
}
