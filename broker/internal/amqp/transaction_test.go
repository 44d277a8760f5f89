package amqp_test

import (
	"strings"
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

func TestAMessageThatIsCutShortFailsItsTransaction(t *testing.T) {
	c := connect(t, plainBroker(t))
	named := amqpclient.To("out")
	for name, spoil := range map[string]func(l *amqpclient.Link, tx transaction){
		"unfinished": func(l *amqpclient.Link, tx transaction) {
			l.Send(text("half")[:5], codec.Transfer{More: true, State: tx.state(nil)})
		},
		"detached": func(l *amqpclient.Link, tx transaction) {
			l.Send(text("half")[:5], codec.Transfer{More: true, State: tx.state(nil)})
			c.detach(l, true)
		},
		"on a link that the broker has ended": func(l *amqpclient.Link, tx transaction) {
			c.Attach(named)
			c.ends(codec.IsDetach, "amqp:link:stolen")
			l.Send(text("late"), codec.Transfer{Settled: true, State: tx.state(nil)})
		},
	} {
		named.Name = name
		l, tx := c.attach(named), c.declare()
		c.outcome(l, text("whole"), tx.state(nil))
		spoil(l, tx)
		tx.discharge(false, "amqp:transaction:rollback")
	}

	l, tx := c.attach(amqpclient.To("out")), c.declare()
	l.Send(text("aborted")[:5], codec.Transfer{More: true, State: tx.state(nil)})
	c.Post(&codec.Transfer{Handle: l.Handle, Aborted: true})
	c.outcome(l, text(strings.Repeat("x", 300_000)), tx.state(nil))
	tx.discharge(false, codec.IsAccepted)
	c.holds("out", strings.Repeat("x", 300_000))
}
