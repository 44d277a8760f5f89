package migrate

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/segment"
)

// The properties of a scheduled message, and of an order to the scheduler.
const (
	delayProperty  = "AMQ_SCHEDULED_DELAY"
	periodProperty = "AMQ_SCHEDULED_PERIOD"
	repeatProperty = "AMQ_SCHEDULED_REPEAT"
	cronProperty   = "AMQ_SCHEDULED_CRON"
	jobIDProperty  = "scheduledJobId"
	// sentBackProperty has the first timestamp and the id of a job that has come from WeirMQ.
	sentBackProperty = "weirmqJob"

	actionProperty = "AMQ_SCHEDULER_ACTION"
	startProperty  = "ACTION_START_TIME"
	endProperty    = "ACTION_END_TIME"
)

var schedulerTopic = segment.Destination{Kind: segment.Topic, Name: "ActiveMQ.Scheduler.Management"}

// scheduler talks to ActiveMQ's.
type scheduler struct {
	remote  *openwire.Remote
	replyTo segment.Destination
	replies *openwire.Consumer
	// keepsIDs, which a probe finds out, says that a job has its message's id. Later releases number the jobs anew.
	keepsIDs bool
}

// job is a scheduled message as ActiveMQ shows it: a copy with another id, type and delivery mode, and no due time.
type job struct {
	id     string // which another job can have too, since the numbers start again with ActiveMQ
	copied *segment.Message
	parcel *openwire.Parcel
}

// key tells the jobs apart.
func (j job) key() string { return j.id + " " + strconv.FormatInt(j.copied.Timestamp, 10) }

// openScheduler returns one that lasts as long as the connection.
func openScheduler(r *openwire.Remote) (*scheduler, error) {
	s := &scheduler{remote: r}
	var q openwire.Request
	s.replyTo, q = r.CreateTemporaryTopic()
	_, err := r.Await(q, nil)
	if err == nil {
		s.replies, q = r.Consume(openwire.Source{Destination: s.replyTo}, everything)
		_, err = r.Await(q, nil)
	}
	return s, err
}

func (s *scheduler) send(id segment.MessageID, to segment.Destination, properties ...string) openwire.Request {
	m := &segment.Message{ID: id, Destination: to, ReplyTo: s.replyTo, Encoding: segment.JMSEmpty, Priority: segment.DefaultPriority}
	for i := 0; i < len(properties); i += 2 {
		m.Properties = m.Properties.With(properties[i], segment.StringValue(properties[i+1]))
	}
	q, _ := s.remote.Send(openwire.Wrap(m, time.Now()), openwire.Transaction{}) // it is small
	return q
}

func (s *scheduler) remove(id string) openwire.Request {
	return s.send(s.remote.NewID(), schedulerTopic, actionProperty, "REMOVE", jobIDProperty, id)
}

// span is from one time to another, both included, in milliseconds since 1970.
type span struct{ from, to int64 }

// always reaches beyond any due time.
var always = span{0, 1 << 46}

// browse shows the jobs that are due within a span, the earliest first.
func (s *scheduler) browse(within span, show func(job)) error {
	var unreadable error
	var receipts []openwire.Receipt
	q := s.send(s.remote.NewID(), schedulerTopic, actionProperty, "BROWSE", startProperty, strconv.FormatInt(within.from, 10), endProperty, strconv.FormatInt(within.to, 10))
	_, err := s.remote.Await(q, func(e openwire.Event) {
		if e.Parcel == nil || e.Consumer != s.replies.ID {
			return
		}
		receipts = append(receipts, e.Parcel.Receipt())
		copied, err := e.Parcel.Open()
		if err != nil {
			unreadable = err
			return
		}
		j := job{copied: copied, parcel: e.Parcel}
		id, _ := j.copied.Properties.Get(jobIDProperty)
		j.id = strings.Clone(id.Text)
		show(j)
	})
	s.replies.Acknowledge(openwire.Transaction{}, receipts)
	return cmp.Or(err, unreadable)
}

// probeDelay is centuries, so that a browse from there on shows nothing but probes.
const probeDelay = 1 << 44

// probe schedules a job of its own, for as long as during takes. Without schedulerSupport that is delivered at once, and probe reports false.
func (s *scheduler) probe(during func(id string) error) (isOn bool, err error) {
	isOn = true
	id := s.remote.NewID()
	id.Sequence += 1 << 40 // which ActiveMQ's own numbers do not reach
	_, err = s.remote.Await(s.send(id, s.replyTo, delayProperty, strconv.FormatInt(probeDelay, 10)), func(e openwire.Event) {
		if e.Consumer == s.replies.ID && e.Parcel != nil {
			isOn = false
			s.replies.Acknowledge(openwire.Transaction{}, []openwire.Receipt{e.Parcel.Receipt()})
		}
	})
	if err != nil || !isOn {
		return false, err
	}
	var own string
	var probes []string // with those of runs that were killed
	err = s.browse(span{probeDelay, always.to}, func(j job) {
		if strings.HasPrefix(j.id, namePrefix) {
			probes = append(probes, j.id)
		}
		if strings.HasPrefix(j.id, id.Producer+":") {
			own = j.id
		}
	})
	if s.keepsIDs = own == id.String(); err == nil {
		err = during(own)
	}
	for _, probe := range probes {
		_, failure := s.remote.Await(s.remove(probe), nil)
		err = cmp.Or(err, failure)
	}
	return true, err
}

// countHidden counts the jobs that have waited for longer than their time to live, which starts only when they fire.
// A browse drops their copies as expired, but numbers them. Jobs that fire take numbers too, so the least of some tries counts.
func (s *scheduler) countHidden() (hidden int, err error) {
	_, err = s.probe(func(probe string) error {
		var last, shown int64
		for try := 0; try < 2 || try < 6 && hidden > 0; try++ {
			err := s.browse(always, func(j job) {
				if shown++; j.id != probe {
					return
				}
				if missing := int(max(0, j.copied.ID.Sequence-last-shown)); try == 1 || missing < hidden {
					hidden = missing
				}
				last, shown = j.copied.ID.Sequence, 0
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return hidden, err
}

func (j job) number(property string) int64 {
	v, _ := j.copied.Properties.Get(property)
	n, _ := strconv.ParseInt(strings.TrimSpace(v.String()), 10, 64) // ActiveMQ has accepted it, or it is missing
	return n
}

// firstDue is when the job was first due if it is no cron job, and its sender's clock was right.
func (j job) firstDue() int64 {
	return cmp.Or(j.parcel.SentBack(), j.copied.Timestamp) + cmp.Or(j.number(delayProperty), j.number(periodProperty))
}

// repeatsAt returns how often a job that is next due at some time will fire after that. ActiveMQ does not tell.
func (j job) repeatsAt(due int64) int64 {
	repeats, period := j.number(repeatProperty), j.number(periodProperty)
	if _, cron := j.copied.Properties.Get(cronProperty); cron || repeats <= 0 || period <= 0 {
		return max(repeats, -1)
	}
	return max(0, repeats-max(0, due-j.firstDue()+period/2)/period)
}

// sentBackAs returns the mark that WeirMQ has given the job, if any.
func (j job) sentBackAs() string {
	mark, _ := j.copied.Properties.Get(sentBackProperty)
	return mark.Text
}

// message undoes what the browse has done, as far as that can be.
func (s *scheduler) message(j job) *segment.Message {
	m := *j.copied
	m.Destination, m.Original, m.Type, m.Persistent = m.Original, segment.Destination{}, "", true
	m.Properties = m.Properties.Without(jobIDProperty).Without(sentBackProperty)
	_, id, known := strings.Cut(j.sentBackAs(), " ")
	if !known {
		id, known = j.id, s.keepsIDs
	}
	m.ID = link.IDOfMovedJob(j.id, m.Timestamp)
	colon := strings.LastIndexByte(id, ':')
	if sequence, err := strconv.ParseInt(id[colon+1:], 10, 64); known && err == nil && colon > 0 {
		m.ID = segment.MessageID{Producer: id[:colon], Sequence: sequence}
	}
	if known && m.ID.String() != id {
		m.Properties = m.Properties.With(segment.OwnIDProperty, segment.StringValue(id))
	}
	if strings.HasPrefix(j.id, "ID:") && strings.Count(j.id, ":") == 2 { // the scheduler's own id, for one round of a cron job's repeats
		m.Properties = m.Properties.Without(cronProperty)
	}
	return &m
}
