package shard_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

func TestARefusalIsNotOvertakenByALaterAnswer(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.Send(c.message("temp-queue://gone", "refused"), 1, "send")
		c.Close("disconnect")
		w.run(aWhile)
		var replies []session.Reply
		for _, o := range c.outputs {
			replies = append(replies, o.Reply)
		}
		w.equal("the order of the answers", replies, "[send disconnect]")
		w.refused(c.outputs[0].Err, link.BadDestination)
	})
}

// elsewhere runs the body with the sessions of another instance, while the present one's link is cut.
func (w *world) elsewhere(body func()) {
	cutOff, name := w.hub, w.hubName
	cutOff.Detach()
	w.shard.Lost(name)
	w.newHub()
	w.relink()
	body()
	w.killSessions()
	w.shard.Lost(w.hubName)
	w.hub, w.hubName = cutOff, name
	w.relink()
}

func (c *client) isEvicted() bool {
	c.w.run(aWhile)
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.outputs, func(o session.Output) bool { return o.Fatal })
}

func TestATransactionWhoseMessageWentElsewhereCostsItsConnection(t *testing.T) {
	for name, tc := range map[string]struct {
		kind      option
		meanwhile func(*world)
	}{
		"persistent":                        {func(*segment.Message) {}, func(*world) {}},
		"non-persistent":                    {transient, func(*world) {}},
		"non-persistent, and a later crash": {transient, (*world).crashOwner},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, "", func(w *world) {
				c := w.connect()
				c.send("in", "order", tc.kind)
				sub := c.subscribe("in")
				tx, err := c.Begin()
				w.must(err)
				sub.Ack(session.Ack{Last: sub.expect("order")[0].Tag, Tx: tx}, nil)
				c.SendIn(tx, c.message("out", "invoice"), nil)
				w.elsewhere(func() {
					heir := w.connect().subscribe("in")
					heir.expect("")
					w.run(link.Grace)
					w.equal("deliveries before", heir.expect("order")[0].Deliveries, 1)
					heir.ackAll()
					tc.meanwhile(w)
				})
				w.refused(c.try(func(r session.Reply) { c.Commit(tx, 0, r) }), link.RolledBack)
				// The client would otherwise deliver the message again from its own memory, for ever.
				w.equal("evicted", c.isEvicted(), true)
				w.drain("out", "")
			})
		})
	}
}

func TestATransactionCannotConsumeOneMessageTwice(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("in", "order")
		sub := c.subscribe("in")
		sub.expect("order")
		w.elsewhere(func() {
			heir := w.connect().subscribe("in")
			w.run(link.Grace)
			heir.expect("order")
		})
		w.run(link.Grace)
		tx, err := c.Begin()
		w.must(err)
		sub.Ack(session.Ack{Last: sub.expect("order")[0].Tag, Tx: tx}, nil) // with the copy from before
		w.refused(c.try(func(r session.Reply) { c.Commit(tx, 0, r) }), link.RolledBack)
		w.drain("in", "order")
	})
}

func TestAnAcknowledgementBehindAnEvictionIsNotConfirmed(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("in", "order")
		c.send("other", "note")
		sub, other := c.subscribe("in"), c.subscribe("other")
		tx, err := c.Begin()
		w.must(err)
		sub.Ack(session.Ack{Last: sub.expect("order")[0].Tag, Tx: tx}, nil)
		note := other.expect("note")[0].Tag
		w.elsewhere(func() {
			heir := w.connect().subscribe("in")
			w.run(link.Grace)
			heir.expect("order")
			heir.ackAll()
		})
		down := w.down
		w.refused(c.try(func(r session.Reply) {
			w.down = func(eviction link.Events) {
				other.Ack(session.Ack{Last: note}, r) // it crosses the eviction on the link
				w.down = down
				down(eviction)
			}
			c.Commit(tx, 0, nil)
		}), link.Unavailable)
		w.drain("other", "note")
	})
}

func TestRejectingTheTwinOfAnUnfinishedMessageDoesNotConsumeIt(t *testing.T) {
	rollBackAfter := func(fault func(*world)) func(*world, *client, *consumer, session.Tag) {
		return func(w *world, c *client, sub *consumer, tag session.Tag) {
			tx, err := c.Branch("xid", true)
			w.must(err)
			sub.Ack(session.Ack{Last: tag, Tx: tx}, nil)
			c.do(func(r session.Reply) { c.Prepare(tx, 0, r) })
			fault(w)
			c.do(func(r session.Reply) { c.Decide("xid", false, r) })
		}
	}
	for name, comeBack := range map[string]func(*world, *client, *consumer, session.Tag){
		"its branch is rolled back by a new owner":  rollBackAfter((*world).crashOwner),
		"its branch is rolled back over a new link": rollBackAfter((*world).relink),
		"it has been elsewhere": func(w *world, _ *client, _ *consumer, _ session.Tag) {
			w.elsewhere(func() {
				heir := w.connect().subscribe("in")
				w.run(link.Grace)
				heir.expect("order")
			})
			w.run(link.Grace)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, "", func(w *world) {
				c := w.connect()
				c.send("in", "order")
				sub := c.subscribe("in")
				comeBack(w, c, sub, sub.expect("order")[0].Tag)
				twin := sub.expect("order")[0].Tag
				sub.Ack(session.Ack{First: twin, Last: twin, Outcome: link.Rejected, Duplicate: true}, nil)
				c.Flush()
				w.equal("evicted", c.isEvicted(), true)
				w.drain("in", "order")
			})
		})
	}
}

func TestATransactionDoesNotMissWhatACrashHasTaken(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("in", "order", transient)
		sub := c.subscribe("in")
		tx, err := c.Begin()
		w.must(err)
		sub.Ack(session.Ack{Last: sub.expect("order")[0].Tag, Tx: tx}, nil)
		c.SendIn(tx, c.message("out", "invoice"), nil)
		w.crashOwner()
		c.do(func(r session.Reply) { c.Commit(tx, 0, r) })
		w.drain("out", "invoice")
	})
}

func TestAnOriginalThatArrivesAfterItsResendIsDropped(t *testing.T) {
	send := func(c *client, m *segment.Message) { c.Send(m, 1, nil) }
	commit := func(c *client, m *segment.Message) {
		tx, _ := c.Begin()
		c.SendIn(tx, m, nil)
		c.Commit(tx, 1, nil)
	}
	for name, tc := range map[string]struct {
		publish                 func(*client, *segment.Message)
		persistent, socketDrops bool
	}{
		"the socket drops":        {send, true, true},
		"the drop goes unnoticed": {send, true, false},
		"it is not persistent":    {send, false, true},
		"it is in a transaction":  {commit, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, "", func(w *world) {
				first, err := w.login(session.Login{ConnectionID: "ID:client", FaultTolerant: true})
				w.must(err)
				m := first.message("q", "once")
				m.Persistent = tc.persistent
				original := *m
				w.elsewhere(func() {
					if tc.publish(first, &original); tc.socketDrops {
						first.Close(nil)
					}
					again, err := w.login(session.Login{ConnectionID: "ID:client", FaultTolerant: true, Reconnected: true})
					w.must(err)
					tc.publish(again, m)
					again.do(again.Close)
				})
				w.drain("q", "once")
			})
		})
	}
}

func slowStore(objstore.Op) objstore.Fault {
	return objstore.Fault{DelayBefore: 100 * time.Millisecond}
}

func TestWhatACrashedOwnerMayHaveDeliveredIsNotDeliveredAgain(t *testing.T) {
	scenario(t, routes(`<compositeQueue name="both"><forwardTo><queue physicalName="q"/><topic physicalName="t"/></forwardTo></compositeQueue>`), func(w *world) {
		c := w.connect()
		sub := w.connect().subscribe("topic://t,topic://u")
		w.setFault(slowStore)
		c.post("q", "queued")
		c.post("topic://t", "published")
		c.post("both", "forwarded")
		w.run(10 * time.Millisecond)
		w.hub.Detach()
		late := c.post("topic://t", "late")
		w.crashOwner()
		w.must(w.await(late))
		sub.expect("published forwarded late")
		w.drain("q", "queued forwarded")
	})
}

func retained(m *segment.Message) { with("ActiveMQ.Retain", "true")(m) }

var lastImage = policies(`<policyEntry topic="t"><subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy></policyEntry>`)

func TestARetroactiveSubscriberSeesOnlyWhatHasCommitted(t *testing.T) {
	for name, options := range map[string][]option{"recent": nil, "retained": {retained}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, lastImage, func(w *world) {
				c, other := w.connect(), w.connect()
				tx, err := c.Begin()
				w.must(err)
				c.SendIn(tx, c.message("q", "booked"), nil)
				c.SendIn(tx, c.message("topic://t", "announced", options...), nil)
				w.setFault(slowStore)
				c.start(func(r session.Reply) { c.Commit(tx, 0, r) })
				w.settle()
				sub := other.subscribe("topic://t", link.Subscribe{Retroactive: true})
				w.run(10 * time.Millisecond)
				w.equal("deliveries before the commit", len(sub.take()), 0)
				sub.expect("announced")
			})
		})
	}
}

func TestHistoryIsThereAsSoonAsANewOwnerServes(t *testing.T) {
	scenario(t, lastImage, func(w *world) {
		c := w.connect()
		c.send("topic://t", "image", transient)
		c.send("topic://u", "retained", transient, retained)
		w.setFault(slowStore)
		w.handOver()
		c.subscribe("topic://t", link.Subscribe{Retroactive: true}).expect("image")
		sub := c.subscribe("topic://u", link.Subscribe{Retroactive: true})
		c.send("topic://u", "live", transient)
		sub.expect("retained live")
	})
}

func TestAPersistentRetainedMessageIsDurable(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("topic://a", "old new", retained)
		c.send("topic://b", "cleared", retained)
		w.must(w.await(c.post("topic://b", "", retained)))
		c.send("topic://c", "stale", retained, expiring(time.Second))
		c.send("topic://d", "fleeting", retained, transient)
		c.send("topic://e", "red", retained, with("colour", "red"))
		for range 2 {
			w.crashAll()
			w.run(5 * time.Second)
			got := w.connect().subscribe("topic://*", link.Subscribe{Retroactive: true, Selector: "colour IS NULL"}).expect("new")
			w.equal("marked as retained", property(got[0], "ActiveMQ.Retained"), true)
			w.equal("waiting at the topic", w.figures("topic://a").Waiting, 0)
		}
		w.drain(deadLetterQueue, "")
	})
}

const deadLetterQueue = "ActiveMQ.DLQ"

// noise is text that does not compress.
func noise(size int) string {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	return string(text)
}

func TestScheduledMessagesThatFillTheStoreStillFire(t *testing.T) {
	scenario(t, `<systemUsage><systemUsage><storeUsage><storeUsage limit="1kb"/></storeUsage></systemUsage></systemUsage>`, func(w *world) {
		c := w.connect()
		c.post("r", "again", with("AMQ_SCHEDULED_DELAY", "2000"), with("AMQ_SCHEDULED_PERIOD", "100"), with("AMQ_SCHEDULED_REPEAT", "2"))
		c.post("q", "once", with("AMQ_SCHEDULED_DELAY", "2000"), with("noise", noise(4000)))
		w.run(3 * time.Second)
		w.drain("q", "once")
		w.equal("repeats that a full store has let pile up", w.figures("r").Waiting, 1)
	})
}

func TestACommandThatPanicsCostsOnlyItsConnection(t *testing.T) {
	scenario(t, "", func(w *world) {
		settings := *w.config
		settings.Discard = func(d segment.Destination) bool {
			if d.Name == "poison" {
				panic("a bug")
			}
			return false
		}
		w.config = &settings
		w.shard.Configure(w.config)
		bad, good := w.connect(), w.connect()
		good.send("kept", "fleeting", transient)
		bad.send("poison", "m")
		sub := bad.subscribe("poison")
		reject := session.Ack{Last: sub.expect("m")[0].Tag, Outcome: link.Rejected}
		w.refused(bad.try(func(r session.Reply) { sub.Ack(reject, r) }), link.Invalid)
		w.equal("evicted", []bool{bad.isEvicted(), good.isEvicted()}, "[true false]")
		w.equal("log lines", w.noticed("a bug in the broker"), 1)
		w.drain("kept", "fleeting")

		// Half of a transaction is in the open batch when it panics, so the owner must start afresh.
		w.crashOwner()
		bad = w.connect()
		sub = bad.subscribe("poison")
		tx, err := bad.Begin()
		w.must(err)
		bad.SendIn(tx, bad.message("out", "half"), nil)
		sub.Ack(session.Ack{Last: sub.expect("m")[0].Tag, Outcome: link.Rejected, Tx: tx}, nil)
		w.refused(bad.try(func(r session.Reply) { bad.Commit(tx, 0, r) }), link.Invalid)
		w.equal("broken", w.broken != nil, true)
		w.crashOwner()
		w.equal("evicted", []bool{bad.isEvicted(), good.isEvicted()}, "[true false]")
		w.drain("out", "")
		w.drain("poison", "m")
	})
}
