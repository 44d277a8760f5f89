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

const sharedIDs = "some jobs share an id, and ActiveMQ removes others with them; they move only when all jobs do, so leave out --destination"

// jobList is the wanted jobs, in the order in which they are due.
type jobList struct {
	single, twins []guess // the latter share their id with another job
	to            map[segment.Destination]bool
	partial       bool // there are other jobs
}

func (l jobList) len() int { return len(l.single) + len(l.twins) }

func (m *Migration) listJobs() (jobList, error) {
	l := jobList{to: map[segment.Destination]bool{}}
	var ids []string
	var wanted []guess
	uses := map[string]int{}
	err := m.scheduler.browse(always, func(j job) {
		uses[j.id]++
		switch d := j.copied.Original; {
		case d.Kind.IsTemporary():
		case m.wants(d):
			ids, wanted, l.to[d] = append(ids, j.id), append(wanted, guess{j.key(), j.firstDue()}), true
		default:
			l.partial = true
		}
	})
	for i, g := range wanted {
		if uses[ids[i]] > 1 {
			l.twins = append(l.twins, g)
		} else {
			l.single = append(l.single, g)
		}
	}
	return l, m.atActiveMQ(err)
}

func (m *Migration) planSchedule() (err error) {
	if m.scheduler, err = openScheduler(m.activeMQ); err != nil {
		return m.atActiveMQ(err)
	}
	jobs, err := m.listJobs()
	it := &item{Item: Item{Kind: Schedule, Found: Count{Messages: jobs.len()}}}
	for d := range jobs.to {
		if d.IsZero() {
			it.Stays = "this release of ActiveMQ does not tell where a job is to go"
		} else {
			err = cmp.Or(err, m.needRights(d, auth.Admin, auth.Write))
		}
	}
	if err != nil {
		return err
	}
	if jobs.len() > 0 {
		m.items = append(m.items, it)
	}
	m.hiddenJobs, err = m.scheduler.countHidden()
	if m.hiddenJobs > 0 {
		m.items = append(m.items, &item{Item: Item{Kind: Schedule, Name: "past their time to live", Found: Count{Messages: m.hiddenJobs}, Stays: hiddenJobs}})
	}
	return m.atActiveMQ(err)
}

func (m *Migration) moveSchedule(it *item) error {
	jobs, err := m.listJobs()
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(jobs.single, jobsAtOnce) {
		confirmed, err := m.placeJobs(it, batch)
		if err = cmp.Or(err, m.removeJobs(it, confirmed)); err != nil {
			return err
		}
	}
	if err := m.moveTwins(it, jobs); err != nil {
		return err
	}
	if jobs, err = m.listJobs(); err != nil {
		return err
	}
	hidden, err := m.scheduler.countHidden()
	if it.Left = (Count{Messages: jobs.len() + max(0, hidden-m.hiddenJobs)}); it.Left.Messages > 0 {
		it.Stays = cmp.Or(it.Stays, "jobs have been added, or have outlived their time to live, meanwhile")
	}
	return m.atActiveMQ(err)
}

// moveTwins removes nothing until WeirMQ has all the jobs: with one twin, ActiveMQ drops the other, and all that is due with that.
func (m *Migration) moveTwins(it *item, jobs jobList) error {
	if len(jobs.twins) > 0 && jobs.partial {
		it.Stays = cmp.Or(it.Stays, sharedIDs)
	}
	if len(jobs.twins) == 0 || it.Stays != "" {
		return nil
	}
	confirmed, err := m.placeJobs(it, jobs.twins)
	if err != nil || it.Stays != "" {
		return err
	}
	return m.removeJobs(it, confirmed)
}

// placeJobs returns the ids of those that WeirMQ has confirmed, even with an error.
func (m *Migration) placeJobs(it *item, jobs []guess) (confirmed []string, _ error) {
	due, err := findDueTimes(jobs, func(within span) (map[string]bool, error) {
		keys := map[string]bool{}
		return keys, m.scheduler.browse(within, func(j job) { keys[j.key()] = true })
	})
	if err != nil {
		return nil, m.atActiveMQ(err)
	}
	var broken error
	placing := newPipeline(m.weirMQ)
	err = m.scheduler.browse(always, func(j job) {
		at, chosen := due[j.key()]
		if !chosen || broken != nil {
			return
		}
		id := j.id
		j.copied = m.scheduler.message(j)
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
		return nil, m.atActiveMQ(err)
	}
	broken = cmp.Or(broken, placing.waitUntil(0))
	return confirmed, m.atWeirMQ(broken)
}

func (m *Migration) removeJobs(it *item, ids []string) (err error) {
	removing := newPipeline(m.activeMQ)
	for _, id := range ids {
		err = cmp.Or(err, removing.add(m.scheduler.remove(id), func(refusal error) {
			if it.noteRefusal("a job is at both brokers, since to remove it ActiveMQ", refusal); refusal == nil {
				m.credit(it, 1)
			}
		}))
	}
	return m.atActiveMQ(cmp.Or(err, removing.waitUntil(0)))
}
