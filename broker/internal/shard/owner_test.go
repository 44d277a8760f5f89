package shard_test

import (
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

func TestNonPersistentMessagesSurviveAHandOverButNotACrash(t *testing.T) {
	scenario(t, policies(`<policyEntry topic=">"><subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy></policyEntry>`), func(w *world) {
		c := w.connect()
		slow := c.subscribe("topic://t", link.Subscribe{Prefetch: 1})
		c.send("topic://t", "a b", transient)
		c.send("kept", "a b", transient)
		c.send("lost", "a b", transient)
		slow.expect("a")
		w.handOver()
		slow.ackAll()
		slow.expect("b")
		w.equal("deliveries before", w.drain("kept", "a b")[0].Deliveries, 0)
		c.subscribe("topic://t", link.Subscribe{Retroactive: true}).expect("b")
		w.crashAll()
		w.drain("lost", "")
	})
}

func TestOnlyWhatMayHaveBeenDeliveredIsMarkedAfterACrash(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("seen", series("m", 100))
		c.send("unseen", "m")
		c.subscribe("seen", link.Subscribe{Prefetch: 1}).expect("m0")
		w.crashAll()
		got := w.drain("seen", series("m", 100))
		w.equal("deliveries before", []uint32{got[0].Deliveries, got[99].Deliveries, w.drain("unseen", "m")[0].Deliveries}, "[1 0 0]")
	})
}

func TestClaimsOutliveTheOwner(t *testing.T) {
	scenario(t, "", func(w *world) {
		early, late := w.connect("early"), w.connect()
		gone := early.subscribe("exclusive", link.Subscribe{Exclusive: true})
		active := late.subscribe("exclusive", link.Subscribe{Exclusive: true})
		gone.close()
		standby := early.subscribe("exclusive", link.Subscribe{Exclusive: true})
		owner := late.subscribe("groups")
		late.send("exclusive,groups", "before", inGroup("g", 1))
		active.expect("before")
		owner.expect("before")
		rival := early.subscribe("groups")

		w.crashOwner()
		late.send("exclusive,groups", "after", inGroup("g", 2))
		active.expect("after")
		owner.expect("after")
		standby.expect("")
		rival.expect("")
		_, err := w.login(session.Login{ClientID: "early"})
		w.refused(err, link.ClientIDInUse)
	})
}

func TestRepeatedSendIsStoredOnceAcrossACrash(t *testing.T) {
	scenario(t, "", func(w *world) {
		first, err := w.login(session.Login{ConnectionID: "ID:client", FaultTolerant: true})
		w.must(err)
		first.send("q", "once")
		w.drain("q", "once")
		w.crashAll()
		again, err := w.login(session.Login{ConnectionID: "ID:client", FaultTolerant: true, Reconnected: true})
		w.must(err)
		again.send("q", "once next")
		w.drain("q", "next")
	})
}

func TestPreparedBranchKeepsItsMessagesLocked(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("in", "kept undone")
		sub := c.subscribe("in")
		for _, o := range sub.expect("kept undone") {
			tx, err := c.Branch(text(o), true)
			w.must(err)
			sub.Ack(session.Ack{First: o.Tag, Last: o.Tag, Tx: tx}, nil)
			c.SendIn(tx, c.message("out", text(o)), nil)
			c.do(func(r session.Reply) { c.Prepare(tx, 0, r) })
		}
		w.crashAll()
		w.run(time.Minute)
		w.drain("in,out", "")
		c = w.connect()
		prepared := c.start(c.Recover)
		w.must(w.await(prepared))
		w.equal("prepared branches", string(prepared.answer), `["kept","undone"]`)
		c.do(func(r session.Reply) { c.Decide("kept", true, r) })
		c.do(func(r session.Reply) { c.Decide("undone", false, r) })
		w.refused(c.try(func(r session.Reply) { c.Decide("kept", true, r) }), link.UnknownBranch)
		w.crashAll()
		w.drain("in", "undone")
		w.drain("out", "kept")
	})
}

func TestReplayedBranchIsDroppedOnlyIfItWasCommitted(t *testing.T) {
	scenario(t, "", func(w *world) {
		run := func(c *client, xid string, sequence int64) {
			tx, err := c.Branch(xid, true)
			w.must(err)
			c.sent = sequence
			c.SendIn(tx, c.message("q", xid), nil)
			c.do(func(r session.Reply) { c.Prepare(tx, 0, r) })
			c.do(func(r session.Reply) { c.Decide(xid, true, r) })
		}
		first, err := w.login(session.Login{ConnectionID: "ID:client", FaultTolerant: true})
		w.must(err)
		run(first, "later", 2)
		w.crashAll()
		again, err := w.login(session.Login{ConnectionID: "ID:client", FaultTolerant: true, Reconnected: true})
		w.must(err)
		run(again, "later", 2)
		run(again, "earlier", 1)
		w.drain("q", "later earlier")
	})
}

func TestTheNextOwnerKnowsWhichBranchesWereRejoined(t *testing.T) {
	scenario(t, "", func(w *world) {
		first := w.connect()
		first.NoteRejoined("resumed")
		first.Flush()
		w.run(aWhile)
		w.crashAll()
		c := w.connect()
		w.refused(c.try(func(r session.Reply) { c.CheckReplayed("resumed", r) }), link.RolledBack)
		c.do(func(r session.Reply) { c.CheckReplayed("whole", r) })
	})
}

func TestConsumersThatANewLinkBringsOrLacksAreAdvised(t *testing.T) {
	scenario(t, "", func(w *world) {
		listener := w.connect().subscribe(advisories + "Consumer.Queue.q")
		relink := func(consumers ...link.ResumedConsumer) (counts []string) {
			w.shard.Handle("late", link.Commands{Resume: &link.Resume{Connections: []link.ResumedConnection{
				{Connect: &link.Connect{Header: link.Header{Conn: 1}}, Consumers: consumers}}}})
			w.run(aWhile)
			for _, o := range listener.take() {
				counts = append(counts, property(o, "consumerCount"))
			}
			return counts
		}
		c := link.ResumedConsumer{Subscribe: &link.Subscribe{Consumer: 1, ID: "c", Destination: named("q")}}
		w.equal("of an instance that the owner did not wait for", relink(c), "[1]")
		w.equal("when nothing has changed", relink(c), "[]")
		c.Stopped = true
		w.equal("of one that closed while the link was down", relink(c), "[0]")
	})
}
