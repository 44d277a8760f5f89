package shard

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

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
func (s *Shard) prepare(conn *connection, commit *link.Commit) *link.Error {
	if s.branches[commit.XID] != nil {
		return link.Errorf(link.BranchState, "transaction %s is already prepared", commit.XID)
	}
	if len(s.branches) >= MaxBranches {
		return link.Errorf(link.OverLimit, "over the limit of %d prepared transactions", MaxBranches)
	}
	if _, err := s.checkSettlements(conn, commit.Settlements); err != nil {
		return err
	}
	b := &branch{holder: s.newHolder(state.Declare{Kind: state.Branch, Name: commit.XID, User: conn.User})}
	s.branches[commit.XID] = b
	var others []link.Settlement
	for _, settlement := range commit.Settlements {
		if settlement.Outcome != link.Consumed {
			others = append(others, settlement)
			continue
		}
		c := conn.instance.consumers[settlement.Consumer]
		for _, ref := range settlement.Refs {
			if h, slot, ok := c.land(ref); ok {
				s.letGo(h, &slot)
				h.inFlight++
				b.locks = append(b.locks, lock{h, slot, c})
				b.holder.Locked = append(b.holder.Locked, state.Ref{Holder: h.Holder, Number: slot.Number})
			}
		}
	}
	s.log.declare(b.holder)
	for _, p := range s.plan.messages {
		if !p.repeated {
			s.keep(p.message, 0, b.holder)
		}
	}
	s.plan.reset()
	for _, settlement := range others {
		s.settle(conn.instance.consumers[settlement.Consumer], settlement)
	}
	return nil
}

func (s *Shard) restoreBranch(h *holder) {
	b := &branch{holder: h}
	s.branches[h.Name] = b
	for _, ref := range h.Locked {
		if from := s.holders[ref.Holder]; from != nil {
			if slot, ok := from.cursor.Take(ref.Number); ok {
				from.inFlight++
				b.locks = append(b.locks, lock{holder: from, slot: slot})
			}
		}
	}
}

// mayDecide keeps a user from discarding what another has prepared, which could be at any destination.
func (s *Shard) mayDecide(conn *connection, b *branch) bool {
	return b.holder.User == conn.User || s.accessOf(conn).Everywhere(auth.Admin)
}

func (s *Shard) branchesFor(conn *connection) []string {
	ids := append([]string{}, slices.Sorted(maps.Keys(s.branches))...)
	return slices.DeleteFunc(ids, func(id string) bool { return !s.mayDecide(conn, s.branches[id]) })
}

func (s *Shard) decide(c call, decide *link.Decide) {
	b := s.branches[decide.XID]
	switch {
	case b == nil:
		// It may have been decided a moment ago, and that must be durable before anybody hears so.
		c.conn.awaited = s.log.latest()
		s.finish(c, link.Errorf(link.UnknownBranch, "transaction %s is not prepared", decide.XID))
	case !s.mayDecide(c.conn, b):
		s.finish(c, link.Errorf(link.Forbidden, "transaction %s belongs to another user", decide.XID))
	case decide.Commit:
		s.postpone(c)
		if b.committing = append(b.committing, c); len(b.committing) == 1 {
			s.log.whenCommitted(b.holder.arriving, func() { s.commitBranch(b) })
		}
	case len(b.committing) > 0:
		s.finish(c, link.Errorf(link.BranchState, "transaction %s is being committed", decide.XID))
	default:
		s.rollBackBranch(b, c.conn)
		s.finish(c, nil)
	}
}

func (s *Shard) commitBranch(b *branch) {
	s.fetchAll(b.holder, b.holder.numbers(false)[0], func(entries []segment.Entry, err *link.Error) {
		calls := b.committing
		b.committing = nil
		for i := range calls {
			calls[i] = s.resumed(calls[i])
		}
		if err == nil {
			for _, e := range entries {
				if err := s.planAccepted(e.Message); err != nil {
					s.noticeAbout(e.Message, slog.LevelWarn, "a prepared message cannot be scheduled, and is delivered at once", "error", err)
					s.planRoute(e.Message)
				}
			}
			s.enact(calls[0].conn, s.log.ticket) // if its answer is lost, a failover client repeats the whole branch
			if calls[0].conn.FaultTolerant {
				s.producers.note(committedBranch(b.holder.Name))
			}
			for _, l := range b.locks {
				l.holder.inFlight--
				s.consume(l.holder, l.slot, "transaction "+b.holder.Name, calls[0].conn)
			}
			s.endBranch(b)
		}
		for _, c := range calls {
			s.finish(c, err)
		}
	})
}

// rollBackBranch leaves the consumed messages with their consumer if its own
// connection decides, because that client delivers them again from its memory.
func (s *Shard) rollBackBranch(b *branch, decider *connection) {
	for _, l := range b.locks {
		h := l.holder
		if h.dropped {
			continue
		}
		if c := l.consumer; c != nil && c.conn == decider && !c.stopped {
			c.attachmentTo(h).flights.Add(l.slot.Number, l.slot)
			continue
		}
		h.inFlight--
		s.markSeen(h, []cursors.Slot{l.slot}, "its prepared transaction was rolled back")
		s.putBack(h, []cursors.Slot{l.slot})
	}
	s.endBranch(b)
}

func (s *Shard) endBranch(b *branch) {
	delete(s.branches, b.holder.Name)
	s.dropHolder(b.holder)
}
