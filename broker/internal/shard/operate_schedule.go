package shard

import (
	"log/slog"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// The properties of a message to ActiveMQ.Scheduler.Management.
const (
	actionProperty    = "AMQ_SCHEDULER_ACTION"
	startTimeProperty = "ACTION_START_TIME"
	endTimeProperty   = "ACTION_END_TIME"
)

const (
	maxScheduleOrders = 1024
	browseBackOff     = 50 * time.Millisecond
)

// scheduleOrder is a client's BROWSE, REMOVE or REMOVEALL. Orders run one after another, each in steps.
type scheduleOrder struct {
	operate.Access
	replyTo    segment.Destination // of a browse
	jobID      string
	start, end int64 // between which a job must be due
	rest       span
	timer      timer
}

// planScheduleOrder checks a message to the scheduler's topic, and adds it to the plan.
func (s *Shard) planScheduleOrder(conn *connection, m *segment.Message) *link.Error {
	if err := s.authorize(conn, auth.Admin, m.Destination); err != nil {
		return err
	}
	if len(s.schedule.orders) >= maxScheduleOrders {
		return link.Errorf(link.OverLimit, "over the limit of %d requests that wait for the scheduler", maxScheduleOrders)
	}
	order := &scheduleOrder{Access: s.accessOf(conn), end: math.MaxInt64}
	for _, bound := range []struct {
		name string
		into *int64
	}{{startTimeProperty, &order.start}, {endTimeProperty, &order.end}} {
		if value, ok := m.Properties.Get(bound.name); ok {
			var invalid error
			if *bound.into, invalid = strconv.ParseInt(strings.TrimSpace(value.String()), 10, 64); invalid != nil {
				return link.Errorf(link.Invalid, "%s is %.100q, and must be milliseconds since 1970", bound.name, value)
			}
		}
	}
	switch action, _ := m.Properties.Get(actionProperty); strings.ToUpper(strings.TrimSpace(action.Text)) {
	case "BROWSE":
		if order.replyTo = m.ReplyTo; m.ReplyTo.IsZero() {
			return link.Errorf(link.Invalid, "BROWSE needs a destination to reply to")
		}
		if err := s.openForSending(conn, m.ReplyTo); err != nil {
			return err
		}
	case "REMOVE":
		id, _ := m.Properties.Get(jobIDProperty)
		if order.jobID = id.Text; id.Text == "" {
			return link.Errorf(link.Invalid, "REMOVE needs the property %s", jobIDProperty)
		}
	case "REMOVEALL":
	default:
		return link.Errorf(link.Invalid, "%s is %.100q, and must be BROWSE, REMOVE or REMOVEALL", actionProperty, action)
	}
	first := len(s.plan.stops)
	s.plan.messages = append(s.plan.messages, planned{message: m, first: first, end: first, order: order})
	return nil
}

func (s *Shard) takeScheduleOrder(order *scheduleOrder) {
	if h := s.schedule.holder; h != nil {
		order.rest = span{holder: h, through: s.lastNumber}
		if s.schedule.orders = append(s.schedule.orders, order); len(s.schedule.orders) == 1 {
			s.planOrderStep(0)
		}
	}
}

// planOrderStep goes on with the first order, once the jobs before it and the last step have committed.
func (s *Shard) planOrderStep(pause time.Duration) {
	if orders := s.schedule.orders; len(orders) > 0 {
		s.log.whenCommitted(s.log.latest(), func() {
			s.timers.set(&orders[0].timer, s.now.Add(pause), func() { s.orderStep(orders[0]) })
		})
	}
}

func (s *Shard) orderStep(order *scheduleOrder) {
	right := auth.Admin
	if !order.replyTo.IsZero() {
		right = auth.Read
	}
	v := sieve{headers: func(m *segment.Message) bool {
		return (order.jobID == "" || m.ID.String() == order.jobID) && order.Has(right, m.Destination)
	}}
	s.scan(order.rest, sieveCount, v, func(entries []segment.Entry, rest span, err *link.Error) {
		var pause time.Duration
		h, jobs := rest.holder, s.jobsOf(entries)
		for _, e := range entries {
			if _, waits := h.cursor.Get(e.Number); !waits || jobs[e.Number].Due < order.start || jobs[e.Number].Due > order.end {
				continue
			}
			if order.replyTo.IsZero() {
				s.remove(h, e.Number, e.Message, order.User)
			} else if blocked := s.showJob(e.Message, order.replyTo); blocked != nil {
				if rest.after, pause = e.Number-1, browseBackOff; blocked.limit != StoreBacklog {
					err = errNoSpace(blocked.destination, blocked.limit)
				}
				break
			}
		}
		s.dropIdleJobs(h)
		if err != nil {
			s.notice(slog.LevelWarn, "a request to the scheduler ends early", "error", err)
		}
		if order.rest = rest; err != nil || rest.isEmpty() {
			s.schedule.orders = s.schedule.orders[1:]
		}
		s.planOrderStep(pause)
	})
}

// showJob sends a browser a copy of a scheduled message, unless flow control is in the way.
func (s *Shard) showJob(m *segment.Message, to segment.Destination) *obstacle {
	defer s.plan.reset()
	shown := *m
	shown.ID, shown.Destination, shown.Original = s.newMessageID(), to, m.Destination
	shown.Persistent, shown.Expiration, shown.Trace = false, 0, segment.Trace{}
	shown.Properties = m.Properties.With(jobIDProperty, segment.StringValue(m.ID.String()))
	s.planRoute(&shown)
	blocked := s.obstacleToPlan()
	if blocked == nil {
		s.enact(nil, 0)
	}
	return blocked
}
