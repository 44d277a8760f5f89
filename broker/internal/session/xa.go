package session

import "github.com/weirmq/weirmq/broker/internal/link"

// preparedDelivery is a message that a prepared branch has consumed. If the
// branch is rolled back from the same connection, the consumer gets it back,
// since the client then redelivers from its own memory.
type preparedDelivery struct {
	consumer *Consumer
	delivery delivery
}

// Branch returns the open XA branch of that id, and with begin set opens one
// if there is none. Until it is prepared, a branch is known only to the
// connections of its user on this instance. An id is any non-empty UTF-8 text.
func (s *Session) Branch(xid string, begin bool) (*Tx, error) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	tx := s.branch(xid)
	switch {
	case tx != nil && !tx.finished:
		return tx, nil
	case s.hub.branches[xid] != nil:
		return nil, link.Errorf(link.BranchState, "transaction %s is already prepared or in other hands", xid)
	case !begin:
		return nil, link.Errorf(link.UnknownBranch, "transaction %s has not been started", xid)
	case len(xid) > MaxNameLength:
		return nil, overLimit("bytes in a transaction id", MaxNameLength)
	}
	tx, err := s.begin(xid)
	if err == nil {
		s.hub.branches[xid] = tx
	}
	return tx, err
}

func (s *Session) branch(xid string) *Tx {
	if tx := s.hub.branches[xid]; tx != nil && s.connect != nil && tx.session.connect.User == s.connect.User {
		return tx
	}
	return nil
}

// NoteRejoined tells the cluster that a failover client has started an open branch again, and so has forgotten its work so far.
func (s *Session) NoteRejoined(xid string) { s.ask(&link.Sync{Rejoined: xid}, nil, nil) }

// CheckReplayed fails for a branch that was rejoined, on whichever instance.
func (s *Session) CheckReplayed(xid string, reply Reply) {
	s.ask(&link.Sync{Replayed: xid}, reply, nil)
}

// Empty reports whether the transaction has done no work, so that a branch can vote read-only.
func (tx *Tx) Empty() bool {
	tx.session.hub.mu.Lock()
	defer tx.session.hub.mu.Unlock()
	return len(tx.messages) == 0 && len(tx.acks) == 0 && tx.doomed == nil
}

// Prepare stores an open branch's work without letting it take effect. From
// then on the branch belongs to the broker, and any connection of its user, or of an administrator, may Decide it.
func (s *Session) Prepare(tx *Tx, producer uint64, reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.admitSend(producer, reply) {
		s.commit(tx, &link.Commit{Producer: producer, XID: tx.xid}, reply)
	}
}

// Decide commits or rolls back a prepared branch. It also rolls back an open one.
func (s *Session) Decide(xid string, commit bool, reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if !s.admit(reply) {
		return
	}
	tx := s.branch(xid)
	switch {
	case tx == nil:
	case !tx.finished && commit:
		s.refuse(reply, link.Errorf(link.BranchState, "transaction %s has not been prepared", xid))
		return
	case !tx.finished:
		tx.rollBack()
		s.answer(reply, nil, nil)
		return
	default:
		tx.forget()
	}
	decide := &link.Decide{XID: xid, Commit: commit}
	s.hub.submit(request{command: decide, session: s, reply: reply, then: func(failed bool) {
		if tx == nil || failed || commit {
			return
		}
		for _, p := range tx.prepared {
			if c := p.consumer; c.session == s && !c.closed {
				p.delivery.tx = nil
				c.unsettled.Add(uint64(p.delivery.tag), p.delivery)
				c.extend(0)
			}
		}
	}})
}

// Recover answers with the ids of the prepared branches, as a JSON array.
func (s *Session) Recover(reply Reply) { s.ask(&link.Recover{}, reply, nil) }
