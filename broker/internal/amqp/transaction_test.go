package amqp_test

import (
	"testing"

	"github.com/weirmq/weirmq/internal/amqp/amqpclient"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

type transaction struct {
	*client
	coordinator *amqpclient.Link
	id          []byte
}

func (c *client) declare() transaction {
	c.t.Helper()
	var declared codec.Declared
	coordinator := c.attach(amqpclient.Coordinator())
	must(c.t, c.outcome(coordinator, amqpclient.Request(&codec.Declare{}), nil).Decode(&declared))
	return transaction{c, coordinator, declared.Transaction}
}

func (tx transaction) state(outcome codec.Value) codec.Value {
	return codec.Encode(&codec.Transactional{Transaction: tx.id, Outcome: outcome})
}

func (tx transaction) discharge(fail bool, want any) {
	tx.t.Helper()
	equal(tx.t, "outcome of the discharge", condition(tx.outcome(tx.coordinator, amqpclient.Request(&codec.Discharge{Transaction: tx.id, Fail: fail}), nil)), want)
}

func TestTransactionsOnOneLinkStayApart(t *testing.T) {
	c := connect(t, plainBroker(t))
	c.send("q", "committed undone unsettled")
	l := c.attach(from("q"))
	got, one, two := c.expect(l, "committed undone unsettled"), c.declare(), c.declare()
	c.Settle(got[0].id, one.state(codec.Accepted))
	c.Settle(got[1].id, two.state(codec.Accepted))
	c.Post(&codec.Disposition{Receiver: true, First: got[2].id, State: two.state(codec.Accepted)})
	one.discharge(false, codec.IsAccepted)
	two.discharge(true, codec.IsAccepted)
	c.expect(l, "undone+")
	c.Settle(got[2].id, codec.Accepted)
	c.detach(l, true)
	c.holds("q", "undone+")
	one.discharge(false, "amqp:transaction:unknown-id")
}

func TestOutcomesInATransactionOutliveTheirLink(t *testing.T) {
	c := connect(t, plainBroker(t))
	c.send("q", "accepted rejected released")
	l, tx := c.attach(from("q")), c.declare()
	got := c.expect(l, "accepted rejected released")
	for i, outcome := range []codec.Value{codec.Accepted, codec.Encode(&codec.Rejected{}), codec.Released} {
		c.Settle(got[i].id, tx.state(outcome))
	}
	c.detach(l, true)
	c.holds("q", "")
	tx.discharge(false, codec.IsAccepted)
	c.holds("q", "released")
	c.holds("ActiveMQ.DLQ", "rejected")
}

func TestClosingACoordinatorRollsBack(t *testing.T) {
	c := connect(t, plainBroker(t))
	c.send("in", "work")
	l, tx := c.attach(from("in")), c.declare()
	c.Settle(c.expect(l, "work")[0].id, tx.state(codec.Accepted))
	out := c.attach(amqpclient.To("out"))
	equal(t, "state of a send", c.outcome(out, text("result"), tx.state(nil)), tx.state(codec.Accepted))
	c.detach(tx.coordinator, true)
	c.expect(l, "work+")
	equal(t, "outcome of a late send", condition(c.outcome(out, text("late"), tx.state(nil))), "amqp:transaction:unknown-id")
	c.holds("out", "")
}

func TestARefusedSendFailsItsTransaction(t *testing.T) {
	c := connect(t, plainBroker(t))
	out, tx := c.attach(amqpclient.To("out")), c.declare()
	c.outcome(out, text("fine"), tx.state(nil))
	c.outcome(out, []byte("no message"), tx.state(nil))
	tx.discharge(false, "amqp:transaction:rollback")
	c.holds("out", "")
	distributed := amqpclient.Request(&codec.Declare{GlobalID: codec.AppendText(nil, codec.Binary, "xid")})
	equal(t, "outcome", condition(c.outcome(tx.coordinator, distributed, nil)), "amqp:not-implemented")
}
