package shard

import (
	"log/slog"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// scheduleOrders runs what clients ask of the scheduler, one order after another and each in steps.
type scheduleOrders struct {
	*turn
	destinations *destinations
	directory    *directory
	holdings     *holdings
	ledger       *ledger.Ledger
	pager        *pager
	router       *router
	schedule     *schedule

	waiting []*scheduleOrder
}

// The properties that narrow a message to ActiveMQ.Scheduler.Management.
const (
	startTimeProperty = "ACTION_START_TIME"
	endTimeProperty   = "ACTION_END_TIME"
)

const (
	maxScheduleOrders = 1024
	browseBackOff     = 50 * time.Millisecond
)

// scheduleOrder is a client's BROWSE, REMOVE or REMOVEALL.
type scheduleOrder struct {
	operate.Access
	replyTo    segment.Destination // of a browse
	jobID      string
	start, end int64 // between which a job must be due
	rest       span
	timer      timer
}

// plan checks a message to the scheduler's topic, and adds it to the plan.
func (so *scheduleOrders) plan(conn *connection, m *segment.Message) *link.Error {
	if err := so.authorize(conn, auth.Admin, m.Destination); err != nil {
		return err
	}
	if len(so.waiting) >= maxScheduleOrders {
		return link.Errorf(link.OverLimit, "over the limit of %d requests that wait for the scheduler", maxScheduleOrders)
	}
	order := &scheduleOrder{Access: so.accessOf(conn), end: math.MaxInt64}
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
	switch action := link.SchedulerAction(m); action {
	case "BROWSE":
		if order.replyTo = m.ReplyTo; m.ReplyTo.IsZero() {
			return link.Errorf(link.Invalid, "BROWSE needs a destination to reply to")
		}
		if err := so.destinations.openForSending(conn, m.ReplyTo); err != nil {
			return err
		}
	case "REMOVE":
		id, _ := m.Properties.Get(jobIDProperty)
		if order.jobID = id.Text; id.Text == "" {
			return link.Errorf(link.Invalid, "REMOVE needs the property %s", jobIDProperty)
		}
	case "REMOVEALL":
	default:
		return link.Errorf(link.Invalid, "%s is %.100q, and must be BROWSE, REMOVE or REMOVEALL", link.ActionProperty, action)
	}
	so.router.planInstead(m, func() { so.take(order) })
	return nil
}

func (so *scheduleOrders) take(order *scheduleOrder) {
	if h := so.directory.schedule; h != nil {
		order.rest = span{holder: h, through: so.holdings.lastNumber}
		if so.waiting = append(so.waiting, order); len(so.waiting) == 1 {
			so.planStep(0)
		}
	}
}

// planStep goes on with the first order, once the jobs before it and the last step have committed.
func (so *scheduleOrders) planStep(pause time.Duration) {
	if orders := so.waiting; len(orders) > 0 {
		so.ledger.WhenConfirmed(so.ledger.Latest(), func() {
			so.timers.set(&orders[0].timer, so.now.Add(pause), func() { so.step(orders[0]) })
		})
	}
}

func (so *scheduleOrders) step(order *scheduleOrder) {
	right := auth.Admin
	if !order.replyTo.IsZero() {
		right = auth.Read
	}
	v := sieve{headers: func(m *segment.Message) bool {
		return (order.jobID == "" || m.ID.String() == order.jobID) && order.Has(right, m.Destination)
	}}
	so.pager.scan(order.rest, sieveCount, v, func(entries []segment.Entry, rest span, err *link.Error) {
		var pause time.Duration
		h, jobs := rest.holder, so.schedule.jobsOf(entries)
		for _, e := range entries {
			if _, waits := h.cursor.Get(e.Number); !waits || jobs[e.Number].Due < order.start || jobs[e.Number].Due > order.end {
				continue
			}
			if order.replyTo.IsZero() {
				so.holdings.remove(h, e.Number, e.Message, order.User, order.User)
			} else if blocked := so.showJob(e.Message, order.replyTo); blocked != nil {
				if rest.after, pause = e.Number-1, browseBackOff; blocked.limit != StoreBacklog {
					err = errNoSpace(blocked.destination, blocked.limit)
				}
				break
			}
		}
		so.schedule.dropIdleJobs(h)
		if err != nil {
			so.notice(slog.LevelWarn, "a request to the scheduler ends early", "error", err)
		}
		if order.rest = rest; err != nil || rest.isEmpty() {
			so.waiting = so.waiting[1:]
		}
		so.planStep(pause)
	})
}

// showJob sends a browser a copy of a scheduled message, unless flow control is in the way.
func (so *scheduleOrders) showJob(m *segment.Message, to segment.Destination) *obstacle {
	defer so.router.plan.reset()
	shown := *m
	shown.ID, shown.Destination, shown.Original = so.newMessageID(), to, m.Destination
	shown.Persistent, shown.Expiration, shown.Trace = false, 0, segment.Trace{}
	shown.Properties = m.Properties.With(jobIDProperty, segment.StringValue(m.ID.String()))
	so.router.planRoute(&shown)
	blocked := so.router.obstacleToPlan()
	if blocked == nil {
		so.router.enact(nil, 0)
	}
	return blocked
}
