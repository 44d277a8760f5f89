package amqp

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

var coordinatorCapabilities = []string{"amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"}

var errUnknownTransaction = faultf(unknownTransaction, "no transaction with that id is open on this connection")

// transaction is one that has been declared and not yet discharged.
type transaction struct {
	tx          *session.Tx
	coordinator *inbound
	producer    uint64 // whose earlier sends its commit stays behind
	retired     []retired
	unfinished  int // its messages that have only come in part
}

// countUnfinished does nothing without a transaction.
func (t *transaction) countUnfinished(change int) {
	if t != nil {
		t.unfinished += change
	}
}

var errCutShort = errors.New("a message in it did not arrive whole, or its link had ended")

// retired is a delivery that has its outcome in a transaction.
type retired struct {
	link *outbound
	id   uint64
	tag  session.Tag
}

// transactionKey is never empty, and never longer than an id of the broker's can be.
func transactionKey(id []byte) string { return cmp.Or(string(id[:min(len(id), 32)]), "?") }

// coordinate acts on a message to a coordinator.
func (c *connection) coordinate(a *arrival, encoded []byte) {
	var m codec.Message
	var request codec.Value
	if err := m.Read(encoded); err == nil && m.BodyKind == codec.IsValue {
		request = m.Content()
	}
	var declare codec.Declare
	var discharge codec.Discharge
	switch a.transaction = ""; {
	case request.Decode(&discharge) == nil:
		c.discharge(a, transactionKey(discharge.Transaction), discharge.Fail)
	case request.Decode(&declare) != nil:
		a.conclude(nil, faultf(decodeError, "a coordinator takes only declare and discharge"))
	case declare.GlobalID != nil:
		a.conclude(nil, faultf(notImplemented, "distributed transactions are not supported over AMQP"))
	case a.settled:
		a.conclude(nil, faultf(illegalState, "a declare must not be sent settled, since its outcome has the id"))
	default:
		a.conclude(c.declare(a.from))
	}
}

func (c *connection) declare(coordinator *inbound) (codec.Value, error) {
	tx, err := c.session.Begin()
	if err != nil {
		return nil, err
	}
	id := strconv.FormatUint(c.newNumber(), 10)
	c.transactions[id] = &transaction{tx: tx, coordinator: coordinator}
	return codec.Encode(&codec.Declared{Transaction: []byte(id)}), nil
}

// sendIn dooms the transaction if the message is refused, since a client may commit before it hears of that.
func (c *connection) sendIn(a *arrival, m *segment.Message, err error) {
	switch t := c.transactions[a.transaction]; {
	case t == nil:
		err = errUnknownTransaction
	case err != nil:
		t.tx.Doom(err.Error())
	default:
		t.producer, err = cmp.Or(t.producer, a.from.number), c.session.Add(t.tx, m)
	}
	a.conclude(nil, err)
}

func (c *connection) doom(id string, reason error) {
	if t := c.transactions[id]; t != nil {
		t.tx.Doom(reason.Error())
	}
}

func (c *connection) discharge(a *arrival, id string, failed bool) {
	t := c.transactions[id]
	if t != nil && t.unfinished > 0 {
		c.doom(id, errCutShort)
	}
	delete(c.transactions, id)
	switch {
	case t == nil:
		a.conclude(nil, errUnknownTransaction)
	case failed:
		c.session.Rollback(t.tx, a)
		t.undo()
	default:
		c.session.Commit(t.tx, cmp.Or(t.producer, a.from.number), then(func(o *session.Output) {
			if o.Err != nil {
				t.undo()
				a.conclude(nil, faultf(rolledBack, "%v", o.Err))
				return
			}
			for _, r := range t.retired {
				if r.link.ch.settle(r.id) {
					r.link.ch.post(&codec.Disposition{First: uint32(r.id), Settled: true})
				}
			}
			a.conclude(nil, nil)
		}))
	}
}

// undo follows a rollback. What the client has settled comes again, and the rest stays with it.
func (t *transaction) undo() {
	for _, r := range t.retired {
		if u := r.link.ch.unsettled.Get(r.id); u != nil {
			u.enlisted = false
		} else if !r.link.stopped {
			r.link.consumer.Ack(session.Ack{First: r.tag, Last: r.tag, Outcome: link.Failed}, nil)
		}
	}
}

func (c *connection) rollBackAllOf(coordinator *inbound) {
	for id, t := range c.transactions {
		if t.coordinator == coordinator {
			delete(c.transactions, id)
			c.session.Rollback(t.tx, nil)
			t.undo()
		}
	}
}
