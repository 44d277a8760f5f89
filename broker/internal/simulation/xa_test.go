package simulation

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// branch is an XA transaction as its manager remembers it, whatever becomes of connections. Its work's name is its id.
type branch struct {
	*work
	preparer *client
	prepared bool
	commits  bool // if it gets prepared
	asks     int  // for its decision
	decider  *client
}

func (b *branch) isCommitting() bool  { return b.asks > 0 && b.prepared && b.commits }
func (b *branch) isRollingBack() bool { return b != nil && b.asks > 0 && !b.isCommitting() }

func (a *applications) prepare(c *client, tx *session.Tx, w *work) {
	b := &branch{work: w, preparer: c, commits: a.random.IntN(4) > 0}
	w.branch, a.undecided, c.open = b, append(a.undecided, b), append(c.open, w)
	c.Prepare(tx, 2, a.reply(c, func(err error) {
		a.note("%s hears of preparing %s: %v", c.name, w.name, err)
		if b.prepared = err == nil; b.prepared {
			c.done(w)
		} else if a.answered(c, w, err); w.state == failed {
			a.forget(b)
		}
	}))
}

func (a *applications) forget(b *branch) {
	a.undecided = slices.DeleteFunc(a.undecided, func(other *branch) bool { return other == b })
}

// decide ends the branches that can be ended through a client. A rollback is
// left to another than the preparer, so that the messages return to their places.
func (a *applications) decide(c *client) {
	for _, b := range a.undecided {
		commit := b.prepared && b.commits
		if !b.prepared && !b.preparer.isGone() || b.decider != nil && !b.decider.isGone() || !commit && c == b.preparer {
			continue
		}
		a.note("%s decides %s; commits: %t", c.name, b.name, commit)
		b.asks, b.decider, c.open = b.asks+1, c, append(c.open, b.work)
		c.Decide(b.name, commit, a.reply(c, func(err error) { a.decided(b, err) }))
	}
	c.Flush()
}

func (a *applications) decided(b *branch, err error) {
	a.note("%s hears of deciding %s: %v", b.decider.name, b.name, err)
	b.decider.done(b.work)
	b.decider = nil
	switch unknown := isRefusal(err, link.UnknownBranch); {
	case isRefusal(err, link.Unavailable):
		return
	case unknown && !b.prepared && !a.isCalm(): // the prepare may yet arrive
		return
	case unknown:
		a.expect(!b.prepared || b.asks > 1 || a.tailAtRisk, lost, "%s was prepared, and is unknown", b.name)
	default:
		a.expect(err == nil, refused, "%s cannot be decided: %v", b.name, err)
	}
	if b.state = failed; b.isCommitting() {
		b.state = confirmed
	}
	a.forget(b)
}
