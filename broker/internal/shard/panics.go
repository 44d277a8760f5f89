package shard

import (
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/weirmq/weirmq/broker/internal/link"
)

// errBug is what the client hears whose request has made the shard panic.
var errBug = link.Errorf(link.Invalid, "the request met a bug in the broker, so its connection is closed; the broker's log has the details")

// survive runs work, and returns its panic as an error, which it logs.
func (t *turn) survive(work func()) (bug error) {
	defer func() {
		if cause := recover(); cause != nil {
			bug = fmt.Errorf("panic: %v", cause)
			t.notice(slog.LevelError, "a bug in the broker; please report it", "error", bug, "stack", string(debug.Stack()))
		}
	}()
	work()
	return nil
}

// guard runs a call's work. Should that panic, the call is refused, so that it is
// not sent to the next owner too, and its connection is closed. If part of the
// work is in the open batch by then, that batch must never be written.
func (cs *calls) guard(c call, work func()) {
	bug := cs.survive(work)
	if bug == nil {
		return
	}
	if cs.ledger.HasOutcome(c.Call) {
		cs.effects.Broken = bug
	}
	cs.ledger.RefuseAtOnce(c.Call, errBug)
	c.conn.tellEvicted(errBug)
}
