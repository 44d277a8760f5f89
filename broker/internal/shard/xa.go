package shard

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// branches is the prepared XA transactions.
type branches struct {
	*turn
	calls    *calls
	holdings *holdings
	ledger   *ledger.Ledger
	pager    *pager
	router   *router
	schedule *schedule
	settler  *settler
	shedder  *shedder

	byXID map[string]*branch
}

// MaxBranches is the limit on prepared XA branches.
const MaxBranches = 65536

// branch is a prepared XA transaction. Its holder keeps its sends, and what
// it consumed stays durably in its queues but out of their cursors.
type branch struct {
	holder     *holder
	locks      []lock
	committing []call // wait for its messages to be read back
}

type lock struct {
	holder   *holder
	slot     cursors.Slot
	consumer *consumer // nil after a change of owner
}

// prepare stores the planned messages and locks the consumed ones.
func (xa *branches) prepare(conn *connection, commit *link.Commit) *link.Error {
	if xa.byXID[commit.XID] != nil {
		return link.Errorf(link.BranchState, "transaction %s is already prepared", commit.XID)
	}
	if len(xa.byXID) >= MaxBranches {
		return link.Errorf(link.OverLimit, "over the limit of %d prepared transactions", MaxBranches)
	}
	if _, err := xa.settler.check(conn, commit.Settlements); err != nil {
		return err
	}
	b := &branch{holder: xa.holdings.create(state.Declare{Kind: state.Branch, Name: commit.XID, User: conn.User})}
	xa.byXID[commit.XID] = b
	var others []link.Settlement
	for _, settlement := range commit.Settlements {
		if settlement.Outcome != link.Consumed {
			others = append(others, settlement)
			continue
		}
		c := conn.instance.consumers[settlement.Consumer]
		for _, ref := range settlement.Refs {
			if h, slot, ok := c.land(ref, xa.now); ok {
				xa.shedder.letGo(h, &slot)
				h.inFlight++
				b.locks = append(b.locks, lock{h, slot, c})
				b.holder.Locked = append(b.holder.Locked, state.Ref{Holder: h.Holder, Number: slot.Number})
			}
		}
	}
	xa.ledger.Declare(b.holder.Declare)
	for _, p := range xa.router.plan.messages {
		if !p.repeated {
			xa.holdings.keep(p.message, 0, b.holder)
		}
	}
	xa.router.plan.reset()
	for _, settlement := range others {
		xa.settler.settle(conn.instance.consumers[settlement.Consumer], settlement)
	}
	return nil
}

func (xa *branches) restore(h *holder) {
	b := &branch{holder: h}
	xa.byXID[h.Name] = b
	for _, ref := range h.Locked {
		if from := xa.holdings.byID[ref.Holder]; from != nil {
			if slot, ok := from.cursor.Take(ref.Number); ok {
				from.inFlight++
				b.locks = append(b.locks, lock{holder: from, slot: slot})
			}
		}
	}
}

// mayDecide keeps a user from discarding what another has prepared, which could be at any destination.
func (xa *branches) mayDecide(conn *connection, b *branch) bool {
	return b.holder.User == conn.User || xa.accessOf(conn).Everywhere(auth.Admin)
}

// list answers a transaction manager, which takes a branch that is missing to be finished.
func (xa *branches) list(c call) {
	ids := append([]string{}, slices.Sorted(maps.Keys(xa.byXID))...)
	xa.ledger.ProveOwner()
	xa.calls.reply(c, slices.DeleteFunc(ids, func(id string) bool { return !xa.mayDecide(c.conn, xa.byXID[id]) }))
}

func (xa *branches) decide(c call, decide *link.Decide) {
	b := xa.byXID[decide.XID]
	switch {
	case b == nil:
		// It may have been decided a moment ago, or prepared under a later owner.
		xa.ledger.ProveOwner()
		xa.calls.finish(c, link.Errorf(link.UnknownBranch, "transaction %s is not prepared", decide.XID))
	case !xa.mayDecide(c.conn, b):
		xa.calls.finish(c, link.Errorf(link.Forbidden, "transaction %s belongs to another user", decide.XID))
	case decide.Commit:
		c.Postpone()
		if b.committing = append(b.committing, c); len(b.committing) == 1 {
			xa.ledger.WhenConfirmed(b.holder.arriving, func() { xa.commit(b) })
		}
	case len(b.committing) > 0:
		xa.calls.finish(c, link.Errorf(link.BranchState, "transaction %s is being committed", decide.XID))
	default:
		xa.rollBack(b, c.conn)
		xa.calls.finish(c, nil)
	}
}

func (xa *branches) commit(b *branch) {
	xa.pager.fetchAll(b.holder, b.holder.numbers(false)[0], func(entries []segment.Entry, err *link.Error) {
		calls := b.committing
		b.committing = nil
		for i := range calls {
			calls[i] = xa.calls.resume(calls[i])
		}
		if err == nil {
			for _, e := range entries {
				if err := xa.schedule.planAccepted(e.Message); err != nil {
					xa.noticeAbout(e.Message, slog.LevelWarn, "a prepared message cannot be scheduled, and is delivered at once", "error", err)
					xa.router.planRoute(e.Message)
				}
			}
			xa.router.enact(calls[0].conn, xa.ledger.Ticket()) // if its answer is lost, a failover client repeats the whole branch
			if calls[0].conn.FaultTolerant {
				xa.ledger.NoteAccepted(committedBranch(b.holder.Name))
			}
			for _, l := range b.locks {
				l.holder.inFlight--
				xa.settler.consume(l.holder, l.slot, "transaction "+b.holder.Name, calls[0].conn)
			}
			xa.end(b)
		}
		for _, c := range calls {
			xa.calls.finish(c, err)
		}
	})
}

// rollBack leaves the consumed messages with their consumer if its own
// connection decides, because that client delivers them again from its memory.
func (xa *branches) rollBack(b *branch, decider *connection) {
	for _, l := range b.locks {
		h := l.holder
		if h.dropped {
			continue
		}
		if c := l.consumer; c != nil && c.conn == decider && !c.stopped {
			c.attachmentTo(h).flights.Add(l.slot.Number, l.slot)
			continue
		}
		xa.settler.markSeen(h, []cursors.Slot{l.slot}, decider, "its prepared transaction was rolled back")
		if l.slot.Stored {
			// Until the rollback is confirmed, the next owner would find the message locked, whoever had got it.
			xa.ledger.WhenConfirmed(xa.ledger.Ticket(), func() { xa.unlock(l) })
		} else {
			xa.unlock(l)
		}
	}
	xa.end(b)
}

func (xa *branches) unlock(l lock) {
	if !l.holder.dropped {
		l.holder.inFlight--
		xa.holdings.putBack(l.holder, []cursors.Slot{l.slot})
	}
}

func (xa *branches) end(b *branch) {
	delete(xa.byXID, b.holder.Name)
	xa.holdings.drop(b.holder)
}

// sync remembers which open branches a failover client could repeat only in part, and refuses those.
func (xa *branches) sync(c call, sync *link.Sync) {
	id := func(xid string) segment.MessageID {
		return segment.MessageID{Producer: "rejoined " + c.conn.User + " " + xid}
	}
	if sync.Replayed != "" && xa.ledger.HasAccepted(id(sync.Replayed)) {
		xa.calls.finish(c, link.Errorf(link.RolledBack, "its work before it was resumed or joined was lost with the client's last connection"))
		return
	}
	if sync.Rejoined != "" {
		xa.ledger.LogAccepted(id(sync.Rejoined))
	}
	xa.calls.sync(c)
}

// committedBranch is the id by which the ledger remembers that an XA branch has committed.
func committedBranch(xid string) segment.MessageID {
	return segment.MessageID{Producer: "branch " + xid}
}
