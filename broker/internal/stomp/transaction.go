package stomp

import (
	"fmt"

	"github.com/weirmq/weirmq/broker/internal/session"
)

type transaction struct {
	tx *session.Tx
	// producer is that of the first send, behind which flow control queues the commit.
	producer uint64
}

func (c *connection) begin(f *frame) error {
	name, ok := f.get("transaction")
	switch {
	case !ok:
		return errNoTransaction(f)
	case len(name) > session.MaxNameLength:
		return overLimit("bytes in a transaction's name", session.MaxNameLength)
	case c.transactions[string(name)] != nil:
		return fmt.Errorf("transaction %q has already begun", clip(name))
	}
	tx, err := c.session.Begin()
	if err != nil {
		return err
	}
	if c.transactions == nil {
		c.transactions = map[string]*transaction{}
	}
	c.transactions[string(name)] = &transaction{tx: tx}
	if receipt := receiptFor(f); receipt != nil {
		c.session.Sync(receipt)
	}
	return nil
}

func errNoTransaction(f *frame) error {
	return fmt.Errorf("%s needs a transaction header", f.command)
}

// end handles COMMIT and ABORT.
func (c *connection) end(f *frame, commit bool) error {
	t, err := c.transactionOf(f)
	switch {
	case err != nil:
		return err
	case t == nil:
		return errNoTransaction(f)
	case commit:
		c.session.Commit(t.tx, t.producer, receiptFor(f))
	default:
		c.session.Rollback(t.tx, receiptFor(f))
	}
	delete(c.transactions, f.text("transaction"))
	return nil
}

// transactionOf returns the transaction that a frame names, or nil if it names none.
func (c *connection) transactionOf(f *frame) (*transaction, error) {
	name, ok := f.get("transaction")
	if !ok {
		return nil, nil
	}
	if t := c.transactions[string(name)]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("transaction %q has not begun, or has ended", clip(name))
}

// enlist adds work to a transaction. The session answers that at once, so the
// receipt is sent by way of the shard, lest it overtake earlier ones.
func (c *connection) enlist(f *frame, work func(session.Reply)) error {
	receipt := receiptFor(f)
	if receipt == nil {
		work(nil)
		return nil
	}
	var failure error
	work(session.Callback(func(_ []byte, err error) { failure = err }))
	if failure == nil {
		c.session.Sync(receipt)
	}
	return failure
}
