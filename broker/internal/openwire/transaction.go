package openwire

import (
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// The operations on a transaction.
const (
	txBegin = iota
	txPrepare
	txCommitOnePhase
	txCommitTwoPhase
	txRollback
	txRecover
	txForget
	txEnd
)

// What a branch votes when it is prepared.
const (
	voteCommit   = 0
	voteReadOnly = 3
)

// transaction returns the open transaction or XA branch that a command names.
func (k *client) transaction(id ref) (*session.Tx, error) {
	if id.kind == codeXID {
		return k.session.Branch(id.text, false)
	}
	if tx := k.transactions[id]; tx != nil {
		return tx, nil
	}
	return nil, link.Errorf(link.RolledBack, "transaction TX:%s:%d has not been started", id.text, id.value)
}

func (k *client) transact(info *transactionInfo) {
	var incomplete error
	if info.operation != txBegin && info.operation != txEnd {
		// Failover repeats a prepare and the commit after it, but no other end.
		k.replay.restoring = k.replay.restoring && (info.operation == txPrepare || info.operation == txCommitTwoPhase)
		incomplete = k.checkWhole(info.transaction)
	}
	switch {
	case incomplete != nil && info.operation == txPrepare:
		k.refuseIncomplete(info, incomplete)
		return
	case incomplete != nil:
		if tx, err := k.transaction(info.transaction); err == nil {
			tx.Doom(incomplete.Error())
		}
	}
	switch {
	case info.operation == txRecover:
		k.session.Recover(&reply{header: info.header, kind: codeDataArrayResponse, xa: true})
	case info.transaction.kind == codeXID:
		k.transactXA(info, &reply{header: info.header, xa: true})
	case info.transaction.kind == codeLocalTx:
		k.transactLocally(info)
	default:
		k.answer(info.header, link.Errorf(link.Invalid, "a transaction needs an id"))
	}
}

func (k *client) transactLocally(info *transactionInfo) {
	tx, err := k.transaction(info.transaction)
	switch info.operation {
	case txBegin:
		if tx == nil {
			if tx, err = k.session.Begin(); err == nil {
				k.transactions[info.transaction] = tx
				k.replay.begin(info)
			}
		}
		k.answer(info.header, err)
	case txCommitOnePhase:
		if delete(k.transactions, info.transaction); tx == nil {
			k.answer(info.header, err)
		} else {
			k.session.Commit(tx, k.newFlow(), replyTo(info.header))
		}
	case txRollback:
		if delete(k.transactions, info.transaction); tx == nil {
			k.answer(info.header, nil) // a failed commit has done it already
		} else {
			k.session.Rollback(tx, replyTo(info.header))
		}
	default:
		k.answer(info.header, link.Errorf(link.Invalid, "operation %d does not apply to a local transaction", info.operation))
	}
}

func (k *client) transactXA(info *transactionInfo, r *reply) {
	switch xid := info.transaction.text; info.operation {
	case txBegin: // also to join or resume
		r.err = k.startBranch(info)
		k.session.Emit(r)
	case txEnd:
		k.session.Emit(r)
	case txPrepare:
		k.prepare(xid, r)
	case txCommitOnePhase:
		if tx, err := k.session.Branch(xid, false); err == nil {
			r.rollsBack = true
			k.session.Commit(tx, k.newFlow(), r)
		} else {
			k.session.Decide(xid, true, r) // it may have been prepared after all
		}
	case txCommitTwoPhase:
		k.session.Decide(xid, true, r)
	case txRollback, txForget:
		k.session.Decide(xid, false, r)
	default:
		r.err = link.Errorf(link.Invalid, "unknown operation %d on a transaction", info.operation)
		k.session.Emit(r)
	}
}

func (k *client) startBranch(info *transactionInfo) error {
	xid := info.transaction.text
	if _, err := k.session.Branch(xid, false); err == nil {
		if k.faultTolerant {
			k.session.NoteRejoined(xid)
		}
		return nil
	}
	if _, err := k.session.Branch(xid, true); err != nil {
		return err
	}
	if tx := k.replay.begin(info); tx != nil {
		// Its prepare may be the next command, so the answer is waited for.
		_, tx.partial = k.session.Await(k.ctx, func(r session.Reply) { k.session.CheckReplayed(xid, r) })
	}
	return nil
}

func (k *client) prepare(xid string, r *reply) {
	r.kind, r.vote = codeIntegerResponse, voteCommit
	tx, err := k.session.Branch(xid, false)
	switch {
	case err != nil:
		r.err, r.mayBePrepared = err, xid
		k.session.Recover(r)
	case tx.Empty() && k.reconnected: // failover repeats a branch without its acknowledgements
		r.vote, r.mayBePrepared = voteReadOnly, xid
		k.session.Rollback(tx, nil)
		k.session.Recover(r)
	case tx.Empty():
		r.vote = voteReadOnly
		k.session.Rollback(tx, r)
	default:
		r.rollsBack, r.repeated = true, k.reconnected
		k.session.Prepare(tx, k.newFlow(), r)
	}
}

// refuseIncomplete rolls back a branch that failover has repeated in part. The whole of it may have been prepared already.
func (k *client) refuseIncomplete(info *transactionInfo, why error) {
	if tx, err := k.transaction(info.transaction); err == nil {
		k.session.Rollback(tx, nil)
	}
	k.session.Recover(&reply{
		header: info.header, xa: true, kind: codeIntegerResponse, rollsBack: true, mayBePrepared: info.transaction.text,
		err: link.Errorf(link.RolledBack, "the transaction was rolled back: %v", why),
	})
}
