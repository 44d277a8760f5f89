package shard_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

func TestClientCannotDeleteAnAbsentSubscribersBacklog(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect("id")
		c.subscribe("topic://t", link.Subscribe{Durable: "d"}).close()
		c.send("topic://t", "owed")
		for _, name := range []string{"topic://t", "topic://>"} {
			w.refused(c.try(func(r session.Reply) { c.Delete(named(name), r) }), link.Invalid)
		}
		c.subscribe("topic://t", link.Subscribe{Durable: "d"}).expect("owed")
	})
}

func TestSendToAPattern(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		same, wider, narrow := c.subscribe("topic://t.*"), c.subscribe("topic://t.>"), c.subscribe("topic://*.a")
		c.send("topic://t.*", "none")
		c.subscribe("topic://t.a")
		one := c.subscribe("topic://t.b")
		c.send("topic://t.*,topic://other", "many")
		w.equal("where from", same.expect("none many")[1].Destination, "topic://t.*")
		wider.expect("none many")
		narrow.expect("many")
		one.expect("many")

		c.send("q.>", "kept")
		w.crashAll()
		w.drain("q.>", "kept")
		w.drain("q.a", "")
		w.connect().send("q.>", "copied")
		w.drain("q.a", "copied")
	})
}

func TestSendWhenNotMatchedKeepsOnlyTheUnmatched(t *testing.T) {
	scenario(t, routes(`<compositeQueue name="in" forwardOnly="false" sendWhenNotMatched="true">
		<forwardTo><filteredDestination selector="k = 'a'" queue="out"/></forwardTo></compositeQueue>`), func(w *world) {
		c := w.connect()
		c.send("in", "matched", with("k", "a"))
		c.send("in", "unmatched")
		w.drain("out", "matched")
		w.drain("in", "unmatched")
	})
}

func (c *client) transaction() *session.Tx {
	c.w.Helper()
	tx, err := c.Begin()
	c.w.must(err)
	return tx
}

func TestCommitOutlivesItsReplyQueue(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		tx := c.transaction()
		c.SendIn(tx, c.message("booked", "work"), nil)
		c.SendIn(tx, c.message("temp-queue://ID:gone:1", "reply"), nil)
		c.do(func(r session.Reply) { c.Commit(tx, 0, r) })
		w.drain("booked", "work")
		w.refused(w.await(c.post("temp-queue://ID:gone:1", "reply")), link.BadDestination)
	})
}

func TestMaxUncommittedCount(t *testing.T) {
	scenario(t, `maxUncommittedCount="1">`, func(w *world) {
		c := w.connect()
		tx := c.transaction()
		c.do(func(r session.Reply) { c.SendIn(tx, c.message("q", "first"), r) })
		w.refused(c.try(func(r session.Reply) { c.SendIn(tx, c.message("q", "second"), r) }), link.OverLimit)
		w.refused(c.try(func(r session.Reply) { c.Commit(tx, 0, r) }), link.RolledBack)
		w.drain("q", "")
	})
}

func TestForcedPersistenceSurvivesACrash(t *testing.T) {
	interceptor := `<policyEntry queue="q"><messageInterceptorStrategy><chainMessageInterceptorStrategy><messageStrategies>
		<headerMessageInterceptorStrategy forceDeliveryMode="true"/>
		<headerMessageInterceptorStrategy forceExpiration="true" zeroExpirationOverride="3600000"/>
		</messageStrategies></chainMessageInterceptorStrategy></messageInterceptorStrategy></policyEntry>`
	for xml, life := range map[string]int64{`<plugins><forcePersistencyModeBrokerPlugin persistenceFlag="true"/></plugins>`: 0, policies(interceptor): 3600000} {
		scenario(t, xml, func(w *world) {
			w.connect().send("q", "kept", transient)
			w.crashAll()
			m := w.drain("q", "kept")[0].Message
			w.equal("mode and life", []any{m.Persistent, max(0, m.Expiration-m.Timestamp)}, []any{true, life})
		})
	}
}

func TestStampsSurviveACrashAndCannotBeForged(t *testing.T) {
	scenario(t, "", func(w *world) {
		c, sent := w.connect(), time.Now().UnixMilli()
		for _, words := range [][]string{{"a", "b"}, {"c"}} {
			tx := c.transaction()
			for _, word := range words {
				c.SendIn(tx, c.message("q", word, with("k", "v"), func(m *segment.Message) { m.Timestamp = 1000 }), nil)
			}
			c.do(func(r session.Reply) { c.Commit(tx, 0, r) })
		}
		c.send("q", "plain", with(segment.TransactionStamp, "forged"))
		w.crashAll()
		var stamps []segment.Stamps
		for _, o := range w.connect().subscribe("q", link.Subscribe{Selector: "JMSActiveMQBrokerInTime > 1000"}).expect("a b c plain") {
			s, shown := o.Message.Properties.Stamps()
			if stamps = append(stamps, s); s.Transaction != 0 {
				w.equal("what is shown", shown, segment.Properties("").With("k", segment.StringValue("v")))
			} else {
				w.equal("what is shown", shown, "")
			}
		}
		w.equal("arrival", stamps[0].Arrived, sent)
		w.equal("transactions", []bool{stamps[0].Transaction == stamps[1].Transaction, stamps[1].Transaction == stamps[2].Transaction}, "[true false]")
	})
}

func TestPrefetchPolicies(t *testing.T) {
	scenario(t, policies(`<policyEntry queue="strict" usePrefetchExtension="false"/><policyEntry queue="pulled" queuePrefetch="0"/>`), func(w *world) {
		c := w.connect()
		c.send("strict", "long next")
		sub, tx := c.subscribe("strict", link.Subscribe{Prefetch: 1}), c.transaction()
		sub.expect("long")
		c.do(func(r session.Reply) { sub.Ack(session.Ack{Last: session.AllSeen, Tx: tx, Extend: true}, r) })
		sub.expect("")
		c.do(func(r session.Reply) { c.Commit(tx, 0, r) })
		sub.expect("next")

		usual := link.Subscribe{Destination: named("pulled"), Prefetch: 1000, DefaultPrefetch: true}
		w.equal("who must pull", []bool{c.MustPull(&usual), c.MustPull(&link.Subscribe{Destination: named("pulled"), Prefetch: 5})}, "[true false]")
		c.send("pulled", "one two")
		c.subscribe("pulled", usual).expect("one")
	})
}

func TestVeteranStillGetsNewGroups(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		fresh := func(m *segment.Message) { m.GroupID = string(m.Body) }
		veteran := c.subscribe("q")
		c.send("q", series("old", 1000), fresh, transient)
		veteran.expect(series("old", 1000))
		c.subscribe("q")
		c.send("q", series("new", 1000), fresh, transient)
		if got := len(veteran.take()); got < 200 {
			w.Fatalf("the veteran got %d of 1000 new groups", got)
		}
	})
}

type abortable struct{}

func (abortable) Aborted() session.Reply { return nil }

func TestSlowConsumersAreAborted(t *testing.T) {
	entry := func(destination, strategy string) string {
		return `<policyEntry ` + destination + `><slowConsumerStrategy><` + strategy + ` checkPeriod="10000" maxSlowDuration="20000"/></slowConsumerStrategy></policyEntry>`
	}
	xml := policies(entry(`queue="acks"`, `abortSlowAckConsumerStrategy maxTimeSinceLastAck="15000"`) +
		entry(`queue="full"`, `abortSlowConsumerStrategy abortConnection="true"`) + entry(`topic="t"`, "abortSlowConsumerStrategy"))
	scenario(t, xml, func(w *world) {
		subscribe := func(from string) *consumer {
			sub := &consumer{client: w.connect()}
			sub.client.do(func(r session.Reply) {
				sub.Consumer = sub.client.Subscribe(link.Subscribe{Destination: named(from), Prefetch: 1}, false, abortable{}, r)
			})
			return sub
		}
		names := []string{"acks", "full", "topic://t"}
		var subs []*consumer
		for _, name := range names {
			subs = append(subs, subscribe(name))
		}
		state := func() (closed []bool) {
			for _, sub := range subs {
				closed = append(closed, sub.Closed(), sub.client.Closed())
			}
			return closed
		}
		w.run(time.Minute)
		w.equal("closed while idle", slices.Contains(state(), true), false)

		c := w.connect()
		c.send("acks,full", series("m", 20))
		for range 12 {
			w.run(5 * time.Second)
			subs[0].ackAll()
			subs[1].ackAll()
		}
		w.equal("closed while working", slices.Contains(state(), true), false)

		c.send("topic://t", series("m", 5))
		w.run(time.Minute)
		w.equal("closed consumers and connections", state(), "[true false true true true false]")
		w.drain("acks", "m12 m13 m14 m15 m16 m17 m18 m19")
	})
}

func TestAdvisoryParticulars(t *testing.T) {
	xml := policies(`<policyEntry tempQueue="true" advisoryForDispatched="true" allowTempDestinationStealing="true"/>
		<policyEntry topic="t" advisoryForSlowConsumers="true"/><policyEntry queue="q" advisoryForSlowConsumers="true"/>
		<policyEntry queue="small" advisoryWhenFull="true" memoryLimit="1kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`)
	scenario(t, xml, func(w *world) {
		c := w.connect("id")
		listen := func(name string) func(int) []session.Output {
			sub := c.subscribe("topic://ActiveMQ.Advisory." + name)
			return func(want int) []session.Output {
				w.Helper()
				w.run(aWhile)
				got := sub.take()
				w.equal("advisories of "+name, len(got), want)
				return got
			}
		}
		dispatched, slow, full := listen("MessageDispatched.TempQueue.>"), listen("SlowConsumer.>"), listen("FULL.Queue.small")
		listen("MasterBroker")(1)

		temporary := "temp-queue://" + c.ID() + ":1"
		c.do(func(r session.Reply) { c.Create(named(temporary), r) })
		c.send(temporary, "stolen")
		w.connect().subscribe(temporary).expect("stolen")
		w.equal("the broker's address", property(dispatched(1)[0], "originBrokerURL"), "vm://localhost")

		c.subscribe("topic://t", link.Subscribe{Prefetch: 10})
		c.send("topic://t", series("m", 20))
		slow(0)
		c.send("topic://t", "over and over")
		slow(1)
		c.subscribe("topic://t", link.Subscribe{Prefetch: 2, Durable: "d"})
		c.subscribe("q", link.Subscribe{Prefetch: 2})
		c.send("topic://t,queue://q", "a b c d")
		slow(2)

		c.send("small", "big", padded(2<<10))
		c.post("small", "held")
		got := full(1)[0]
		w.equal("the limit", []any{property(got, "usageName"), len(property(got, "usageCount"))}, "[Main:memory:queue://small:memory 4]")
	})
}

func TestStatisticsPlugin(t *testing.T) {
	scenario(t, `<plugins><statisticsBrokerPlugin/></plugins>`, func(w *world) {
		c := w.connect()
		c.send("jobs.a", "1 2 3")
		c.send("jobs.b", "1")
		answers := c.subscribe("answers")
		ask := func(about, entry string) (values []string) {
			c.send("ActiveMQ.Statistics."+about, "?", with("ActiveMQ.Statistics.Destination.List.End.With.Null", ""),
				func(m *segment.Message) { m.ReplyTo, m.CorrelationID = named("answers"), about })
			w.run(aWhile)
			for _, o := range answers.take() {
				entries, err := jmsbody.DecodeProperties(o.Message.Body)
				w.must(err)
				w.equal("correlation", o.Message.CorrelationID, about)
				value, _ := entries.Get(entry)
				values = append(values, value.String())
			}
			answers.ackAll()
			return values
		}
		w.equal("sizes, and the end", ask("Destination.jobs.>", "size"), []string{"3", "1", ""})
		w.equal("the broker's", ask("Broker", "size"), "[4]")
		w.equal("consumers", ask("Subscription", "destinationName"), "[answers]")
	})
}

func TestDeadLetterSaysWhatItWas(t *testing.T) {
	scenario(t, policies(`<policyEntry queue="q"><deadLetterStrategy><sharedDeadLetterStrategy processNonPersistent="true"/></deadLetterStrategy></policyEntry>`), func(w *world) {
		c := w.connect()
		told := c.subscribe(advisories + "MessageDLQd.Queue.q")
		c.send("q", "stored")
		c.send("q", "fleeting", transient, expiring(time.Hour))
		sub := c.subscribe("q")
		sent := sub.expect("stored fleeting")
		for _, o := range sent {
			sub.settle(o, link.Rejected)
		}
		for i, o := range w.drain(deadLetters, "stored fleeting") {
			w.equal("its mode", property(o, "originalDeliveryMode"), []string{"", "NON_PERSISTENT"}[i])
			w.equal("its expiration", property(o, "originalExpiration"), sent[i].Message.Expiration)
			w.equal("what it is now", []any{o.Message.Persistent, o.Message.Expiration, o.Message.Original}, "[true 0 queue://q]")
		}
		advisory := told.take()[0]
		for name, want := range map[string]string{"orignalMessageId": sent[0].Message.ID.String(), "orignalDestination": "queue://q",
			"originBrokerName": "localhost", "originBrokerId": "owner"} {
			w.equal(name, property(advisory, name), want)
		}
	})
}
