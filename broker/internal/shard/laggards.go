package shard

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// laggards applies the slow consumer strategies.
type laggards struct {
	*turn
	advisor *advisor
	agenda  *agenda
	roster  *roster

	checks []*timer // one for each policy that has a strategy
}

// pace is how a consumer keeps up. A new owner judges it afresh.
type pace struct {
	acknowledgedAt time.Time
	slowChecks     int  // in a row
	advised        bool // as a queue's slow consumer
}

func (lg *laggards) plan() {
	for _, check := range lg.checks {
		check.stop()
	}
	lg.checks = nil
	for _, policy := range lg.config.Policies {
		if period := policy.Abort.CheckPeriod; period > 0 {
			lg.checks = append(lg.checks, new(timer))
			lg.every(lg.checks[len(lg.checks)-1], period, func() { lg.check(policy) })
		}
	}
}

func (lg *laggards) check(policy *config.Policy) {
	rule := policy.Abort
	for _, c := range lg.governedBy(policy) {
		if !lg.isSlow(c, rule) {
			c.slowChecks = 0
			continue
		}
		if c.slowChecks++; c.slowChecks == 1 && rule.ByAcks && policy.Advise.SlowConsumers {
			lg.advisor.slowConsumer(c)
		}
		tooLong := rule.MaxDuration > 0 && time.Duration(c.slowChecks)*rule.CheckPeriod >= rule.MaxDuration
		if tooLong || rule.MaxCount > 0 && c.slowChecks >= rule.MaxCount {
			lg.abort(c, rule.Connection)
		}
	}
}

// governedBy leaves out the advisory listeners, which a client library adds by itself.
func (lg *laggards) governedBy(policy *config.Policy) []*consumer {
	var governed []*consumer
	for _, in := range inOrder(lg.roster.instances) {
		first := len(governed)
		for _, c := range in.consumers {
			if in.linked && c.admitted && !c.stopped && !c.Browser && !isAdvisory(c.parts[0]) && lg.config.PolicyFor(c.parts[0]) == policy {
				governed = append(governed, c)
			}
		}
		slices.SortFunc(governed[first:], func(a, b *consumer) int { return cmp.Compare(a.Consumer, b.Consumer) })
	}
	return governed
}

func (lg *laggards) isSlow(c *consumer, rule config.Abort) bool {
	var unsettled, waiting int
	for _, a := range c.attachments {
		unsettled, waiting = unsettled+a.flights.Len(), waiting+a.holder.cursor.Len()
	}
	if unsettled == 0 && rule.IgnoreIdle || c.acknowledgedAt.IsZero() || lg.trouble != nil {
		c.acknowledgedAt = lg.now // it had nothing to acknowledge, or its commit waits for the store
	}
	silence := lg.now.Sub(c.acknowledgedAt)
	switch h := c.subscription; {
	case rule.ByAcks:
		return silence > rule.MaxSilence
	case h != nil && h.Kind == state.Subscriber:
		return h.slow
	}
	// A consumer that works through a backlog always has a full prefetch, and is not slow for that.
	return waiting > 0 && c.charged >= c.prefetch && silence >= rule.CheckPeriod
}

func (lg *laggards) abort(c *consumer, connection bool) {
	lg.noticeRarely("abort "+c.ID, slog.LevelWarn, "aborting a slow consumer", "consumer", c.ID, "destination", c.Destination,
		"client", cmp.Or(c.conn.ClientID, c.conn.ID), "remote", c.conn.Remote, "with_connection", connection)
	reason := link.Errorf(link.Unavailable, "a consumer of %s was too slow, and is aborted", c.Destination)
	if connection {
		lg.agenda.evict(c.conn, reason)
		return
	}
	// Its session closes it, since only that knows what an open transaction has consumed.
	events := &c.conn.instance.events
	events.Evictions = append(events.Evictions, link.Eviction{Conn: c.conn.Conn, Consumer: c.Consumer, Err: reason})
}
