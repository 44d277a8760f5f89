package shard

import (
	"encoding/json"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
)

// call is a numbered command that is owed an answer.
type call struct {
	ledger.Call
	conn *connection
}

// calls answers commands, each when the ledger allows.
type calls struct {
	*turn
	ledger *ledger.Ledger
	pager  *pager
}

// finish answers a call once its outcomes, and those of the connection's earlier awaited calls, are confirmed.
func (cs *calls) finish(c call, err *link.Error) {
	if err != nil && err.Code == link.NoSpace && cs.trouble != nil && !cs.ledger.HasOutcome(c.Call) {
		cs.ledger.RefuseAtOnce(c.Call, err) // it cannot keep its place behind answers that wait for the store
		return
	}
	cs.ledger.Finish(c.Call, link.Result{Err: err})
}

// reply is finish for a call that has an answer.
func (cs *calls) reply(c call, value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		cs.finish(c, link.Errorf(link.Invalid, "cannot encode the answer: %v", err))
		return
	}
	cs.ledger.Finish(c.Call, link.Result{Answer: encoded})
}

// sync is finish that also waits for the acknowledgements that nobody awaited.
func (cs *calls) sync(c call) {
	if !cs.finishAfterMoves(c) {
		c.conn.caller.WaitForOwn()
		cs.finish(c, nil)
	}
}

// finishDurably is finish that waits for everything logged so far.
func (cs *calls) finishDurably(c call) {
	cs.ledger.WaitForAll(c.conn.caller)
	cs.finish(c, nil)
}

// resume takes up the work on a postponed call.
func (cs *calls) resume(c call) call { return call{cs.ledger.Continue(c.Call), c.conn} }

func (cs *calls) finishLeaving(conn *connection, c call) {
	if len(conn.held) == 0 {
		conn.leaving = nil
		delete(conn.instance.connections, conn.Conn)
		cs.sync(c)
	}
}

// finishAfterMoves answers a call once the moves under way are done and
// durable, and reports false if there are none.
func (cs *calls) finishAfterMoves(c call) bool {
	if len(cs.pager.moves) == 0 {
		return false
	}
	last := cs.pager.moves[len(cs.pager.moves)-1]
	c.Postpone()
	last.then = append(last.then, func() { cs.finishDurably(cs.resume(c)) })
	return true
}
