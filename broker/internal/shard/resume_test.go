package shard_test

import (
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

func (c *client) commitUpTo(sub *consumer, o session.Output) error {
	tx, err := c.Begin()
	c.w.must(err)
	sub.Ack(session.Ack{Last: o.Tag, Tx: tx}, nil)
	c.SendIn(tx, c.message("out", "invoice"), nil)
	return c.try(func(r session.Reply) { c.Commit(tx, 0, r) })
}

func TestALaterOwnerDoesNotBelieveAConsumerWhoseMessageWentElsewhere(t *testing.T) {
	for name, kind := range map[string][]option{"persistent": nil, "non-persistent": {transient}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, "", func(w *world) {
				former, heir := w.connect(), w.connect()
				former.send("in", "order", kind...)
				stale := former.subscribe("in", link.Subscribe{Prefetch: 1})
				old := stale.expect("order")[0]
				w.elsewhere(func() {
					passing := w.connect().subscribe("in")
					w.run(link.Grace)
					passing.expect("order")
				})
				sub := heir.subscribe("in")
				w.run(link.Grace)
				got := sub.expect("order")[0]

				w.crashOwner()
				w.must(heir.commitUpTo(sub, got))
				w.refused(former.commitUpTo(stale, old), link.RolledBack)
				w.drain("out", "invoice")
			})
		})
	}
}

// leaverAndHeir returns a client that has two messages, and another with a consumer that waits for them.
func (w *world) leaverAndHeir() (leaver, heir *client, waiting *consumer) {
	leaver, heir = w.connect(), w.connect()
	leaver.send("in", "first second")
	leaver.subscribe("in").expect("first second")
	return leaver, heir, heir.subscribe("in")
}

func TestAClosedConsumerDoesNotTakeBackWhatAnotherHasGot(t *testing.T) {
	scenario(t, "", func(w *world) {
		leaver, _, sub := w.leaverAndHeir()
		leaver.Close(nil)
		w.settle()
		w.relink() // before the close is confirmed
		sub.expect("first second")
	})
}

func TestAClosedConnectionDoesNotTakeBackWhatAnotherHasAcknowledged(t *testing.T) {
	scenario(t, "", func(w *world) {
		leaver, heir, sub := w.leaverAndHeir()
		w.setFault(outage)
		leaver.Close(nil)
		sub.Ack(session.Ack{Last: sub.expect("first second")[1].Tag}, nil)
		closed := heir.start(func(r session.Reply) { sub.Close(0, r) })
		w.journal.Abandon()
		w.setFault(nil)
		w.takeOver("")
		w.must(w.await(closed))
		w.drain("in", "")
	})
}

func TestWhatABranchConsumedReturnsOnlyWhenItsRollbackIsConfirmed(t *testing.T) {
	scenario(t, "", func(w *world) {
		preparer, decider := w.connect(), w.connect()
		preparer.send("in", "order")
		sub := preparer.subscribe("in")
		tx, err := preparer.Branch("branch", true)
		w.must(err)
		sub.Ack(session.Ack{Last: sub.expect("order")[0].Tag, Tx: tx}, nil)
		preparer.do(func(r session.Reply) { preparer.Prepare(tx, 0, r) })
		w.setFault(outage)
		decided := decider.start(func(r session.Reply) { decider.Decide("branch", false, r) })
		sub.expect("")
		w.setFault(nil)
		w.must(w.await(decided))
		sub.expect("order")
	})
}

func TestOnlyAnOwnerThatCanWriteSaysThatABranchIsUnknown(t *testing.T) {
	scenario(t, "", func(w *world) {
		decider, recoverer := w.connect(), w.connect()
		w.setFault(outage)
		decided := decider.start(func(r session.Reply) { decider.Decide("prepared later", true, r) })
		listed := recoverer.start(recoverer.Recover)
		w.run(aWhile)
		for _, o := range []*outcome{decided, listed} {
			answered, _ := o.result()
			w.equal("answered", answered, false)
		}
		w.setFault(nil)
		w.refused(w.await(decided), link.UnknownBranch)
		w.must(w.await(listed))
	})
}
