package shard

import (
	"fmt"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// turn is what every part of the shard may use: the time, the settings, what
// the journal last said, and the reports that go out with the effects.
type turn struct {
	options Options
	config  *config.Config
	now     time.Time
	timers  timers

	permittedUntil time.Time
	trouble        error
	usage          state.Usage
	gathering      bool // a new owner waits for the instances: no command runs and nothing is dispatched
	handingOver    bool
	keepsBodies    func(segment.Destination) bool // nil while no history is kept
	acting         *connection                    // whose command is running

	effects    Effects
	tally      tally
	lastOwnID  int64           // for the messages that the broker itself makes
	quiet      map[string]bool // the kinds of notice that are left out
	quietUntil time.Time
}

func (t *turn) newMessageID() segment.MessageID {
	t.lastOwnID++
	return segment.MessageID{Producer: fmt.Sprintf("ID:%s-epoch-%d:0:0", t.options.Instance, t.options.Epoch), Sequence: t.lastOwnID}
}

func (t *turn) every(alarm *timer, period time.Duration, run func()) {
	alarm.stop()
	if period > 0 {
		t.timers.set(alarm, t.now.Add(period), func() {
			if !t.gathering {
				run()
			}
			t.every(alarm, period, run)
		})
	}
}

// waitingSince is when a message that was read back began to wait, as near as is known.
func (t *turn) waitingSince(m *segment.Message) time.Time {
	if arrived := arrivalOf(m); arrived > 0 && arrived < t.now.UnixMilli() {
		return time.UnixMilli(arrived)
	}
	return t.now
}
