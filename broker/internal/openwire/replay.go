package openwire

import (
	"slices"

	"github.com/weirmq/weirmq/broker/internal/session"
)

// replay follows what a failover client repeats on a new socket. That is each
// open transaction's begin and sends, but not its acknowledgements. So if one
// of those went to the old socket, a commit would take the sends alone.
//
// A client numbers its commands without a gap, which shows whether one is missing.
type replay struct {
	restoring bool // no command has come yet that failover never repeats
	// All commands from unbrokenFrom to latest have come on this socket.
	unbrokenFrom, latest int32
	begun                map[ref]*replayed // while restoring
}

// replayed is a transaction that may have begun on an earlier socket.
type replayed struct {
	begin   int32
	senders []int64 // the sessions of its sends
}

func (r *replay) note(cmd command) {
	if id := cmd.head().id; id > r.latest {
		if id > r.latest+1 {
			r.unbrokenFrom = id
		}
		r.latest = id
	}
	switch cmd := cmd.(type) {
	case *messageAck:
		r.restoring = false
	case *message:
		if tx := r.begun[cmd.transaction]; tx != nil && len(tx.senders) < maxSenders && !slices.Contains(tx.senders, cmd.producer.session) {
			tx.senders = append(tx.senders, cmd.producer.session)
		}
	}
}

// maxSenders bounds the sessions that are remembered of a branch. With more, any consumer counts.
const maxSenders = 8

// begin notes a transaction that the session has accepted.
func (r *replay) begin(info *transactionInfo) {
	if r.restoring && r.begun[info.transaction] == nil && len(r.begun) < session.MaxTransactions {
		r.begun[info.transaction] = &replayed{begin: info.id}
	}
}

// mayLackAcknowledgements forgets a transaction that is ending, and reports whether it has to roll back.
func (k *client) mayLackAcknowledgements(id ref) bool {
	tx := k.replay.begun[id]
	delete(k.replay.begun, id)
	if tx == nil || tx.begin >= k.replay.unbrokenFrom {
		return false
	}
	return k.consumers.any(func(c *consumer) bool {
		return c.returns && !c.browser && (len(tx.senders)%maxSenders == 0 || slices.Contains(tx.senders, c.id.session))
	})
}

const lackingAcknowledgements = "its acknowledgements may have been lost with the client's last connection"
