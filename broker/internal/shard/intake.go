package shard

import (
	"cmp"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// intake runs clients' sends and transactions.
type intake struct {
	*turn
	agenda       *agenda
	branches     *branches
	calls        *calls
	destinations *destinations
	importer     *importer
	ledger       *ledger.Ledger
	notes        *deviceNotes
	retained     *retainedIndex
	router       *router
	schedule     *schedule
	orders       *scheduleOrders
	settler      *settler
}

// planSend adds a client's message to the plan.
func (it *intake) planSend(conn *connection, m *segment.Message, mayRepeat bool) *link.Error {
	if mayRepeat && it.ledger.HasAccepted(m.ID) {
		it.router.plan.messages = append(it.router.plan.messages, planned{message: m, repeated: true})
		return nil
	}
	if m.Destination == link.SchedulerTopic && it.config.Scheduler {
		return it.orders.plan(conn, m)
	}
	if it.isInquiry(m) {
		return it.planInquiry(conn, m)
	}
	if err := cmp.Or(it.retained.checkRoom(m), it.destinations.openForSending(conn, m.Destination)); err != nil {
		return err
	}
	if conn.isBridge() { // the first broker has stamped and scheduled it
		it.router.planRoute(m)
		return nil
	}
	return it.schedule.planAccepted(it.stamp(m))
}

// stamp applies the timestamp plugin.
func (it *intake) stamp(m *segment.Message) *segment.Message {
	if it.config.Timestamps == nil {
		return m
	}
	stamped := *m
	it.config.Timestamps.Restamp(&stamped, it.now)
	return &stamped
}

// attempt runs a Send or Commit, unless flow control is in the way. A send is
// planned first and changes nothing until the whole plan is known to fit.
func (it *intake) attempt(c call, command link.Command) *obstacle {
	defer it.router.plan.reset()
	commit, _ := command.(*link.Commit)
	send, _ := command.(*link.Send)
	if send != nil && send.Crossing != nil {
		return it.attemptCrossing(c, send)
	}
	once := send != nil && send.Once != 0
	if once {
		if repeated, err := it.notes.hasReceived(c.conn, send.Once); repeated || err != nil {
			it.ledger.WaitForAll(c.conn.caller) // the original may not have committed
			it.calls.finish(c, err)
			return nil
		}
	}
	// The original and its resend can come in either order. A client repeats a transaction only if it is an XA branch whose
	// commit went unanswered. The sequences of any other may well be lower than stored ones, since branches end in any order.
	mayRepeat := c.conn.FaultTolerant && (commit == nil || it.ledger.HasAccepted(committedBranch(commit.XID)))
	for _, m := range messagesOf(command) {
		err := it.planSend(c.conn, m, mayRepeat)
		if err != nil && commit != nil && err.Code == link.BadDestination && m.Destination.Kind.IsTemporary() {
			// That a requester has given up must not undo the work that its reply reports.
			it.tally.unrouted++
			if m.Trace.Sampled() {
				it.traceDrop(m, "its temporary destination has gone")
			}
		} else if err != nil {
			it.calls.finish(c, err)
			return nil
		}
	}
	if commit != nil && it.isSuperseded(c.conn, commit) {
		it.calls.finish(c, link.Errorf(link.RolledBack, "the transaction was rolled back: its client has gone on elsewhere"))
		return nil
	}
	if blocked := it.router.obstacleToPlan(); blocked != nil {
		return blocked
	}
	if blocked := it.router.obstacleToPace(); blocked != nil && commit == nil {
		return blocked
	}
	switch {
	case commit == nil && c.conn.Quiet && it.router.plan.isOneMessage(): // the HTTP API tells its caller
		reach := it.router.plan.reach()
		it.enact(c.conn, command, false)
		it.calls.reply(c, reach)
	case commit == nil:
		if it.enact(c.conn, command, once); once {
			it.notes.noteReceived(c.conn, send.Once)
		}
		it.calls.finish(c, nil)
	case commit.XID != "":
		it.calls.finish(c, it.branches.prepare(c.conn, commit))
	default:
		it.calls.finish(c, it.commit(c.conn, commit))
	}
	return nil
}

// isSuperseded reports whether a commit has waited for a link while its client, which
// was told that it is in doubt, has sent later messages on another connection.
func (it *intake) isSuperseded(conn *connection, commit *link.Commit) bool {
	return conn.FaultTolerant && commit.XID == "" && commit.Seq <= conn.instance.resentThrough &&
		slices.ContainsFunc(commit.Messages, func(m *segment.Message) bool { return it.ledger.HasAccepted(m.ID) }) &&
		it.router.planIsDurable() // or what was accepted could be this very commit, by an owner that crashed
}

// enact carries out a command's plan. If any of its work is logged, none is seen before that is
// confirmed. If none is, a crashed owner that was given the command may have delivered it, so it is dropped.
func (it *intake) enact(conn *connection, command link.Command, logs bool) {
	switch {
	case logs || it.router.planIsDurable():
		it.router.enact(conn, it.ledger.Ticket())
	case command.Head().Seq <= conn.instance.givenToCrashed:
		it.router.drop("the owner that crashed may have delivered it")
	default:
		it.router.enact(conn, 0)
	}
}

func messagesOf(command link.Command) []*segment.Message {
	if commit, ok := command.(*link.Commit); ok {
		return commit.Messages
	}
	return []*segment.Message{command.(*link.Send).Message}
}

// commit makes the planned messages and a transaction's settlements take effect in one batch.
func (it *intake) commit(conn *connection, commit *link.Commit) *link.Error {
	stored, err := it.settler.check(conn, commit.Settlements)
	if err != nil {
		return err
	}
	it.enact(conn, commit, stored)
	for _, settlement := range commit.Settlements {
		it.settler.settle(conn.instance.consumers[settlement.Consumer], settlement)
	}
	conn.caller.WaitForOwn()
	return nil
}
