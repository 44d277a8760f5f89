package openwire

import (
	"errors"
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
	partial error   // of a branch that was resumed or joined, the client repeats only what came after that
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

// sessionOfConnection is in the id of a connection consumer, whose messages any session may acknowledge.
const sessionOfConnection = -1

// begin notes a transaction that the session has accepted, and returns it if it may be a repeat.
func (r *replay) begin(info *transactionInfo) *replayed {
	if r.restoring && len(r.begun) < session.MaxTransactions {
		r.begun[info.transaction] = &replayed{begin: info.id}
	}
	return r.begun[info.transaction]
}

// checkWhole forgets a transaction that is ending, and returns why it has to roll back, if it has.
func (k *client) checkWhole(id ref) error {
	tx := k.replay.begun[id]
	delete(k.replay.begun, id)
	switch {
	case tx == nil:
		return nil
	case tx.begin < k.replay.unbrokenFrom && k.consumers.any(tx.mayHaveAcknowledged):
		return errLacksAcknowledgements
	}
	return tx.partial
}

func (tx *replayed) mayHaveAcknowledged(c *consumer) bool {
	return c.returns && !c.browser &&
		(len(tx.senders)%maxSenders == 0 || c.id.session == sessionOfConnection || slices.Contains(tx.senders, c.id.session))
}

var errLacksAcknowledgements = errors.New("its acknowledgements may have been lost with the client's last connection")
