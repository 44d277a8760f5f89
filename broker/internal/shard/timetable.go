package shard

import (
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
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

// MaxRepeats is the limit on AMQ_SCHEDULED_REPEAT when there is no period between the repeats.
const MaxRepeats = 1000

const maxCronLength = 1024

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
