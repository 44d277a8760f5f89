package shard_test

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/segment"
)

func (w *world) overLimit(err error, name string) {
	w.Helper()
	if w.refused(err, link.OverLimit); !strings.Contains(err.Error(), name) {
		w.Fatalf("got %v, want the limit on %s", err, name)
	}
}

func skipUnderRace(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("filling the limit takes too long under the race detector")
	}
}

// repeat makes requests without waiting for each.
func (c *client) repeat(count int, request func(i int)) {
	for i := range count {
		if request(i); i%2000 == 1999 || i == count-1 {
			c.do(c.Sync)
		}
	}
}

func (c *client) prepare(xid, to string) error {
	tx, err := c.Branch(xid, true)
	c.w.must(err)
	c.SendIn(tx, c.message(to, "prepared"), nil)
	return c.try(func(r session.Reply) { c.Prepare(tx, 0, r) })
}

func TestLimitOnDestinations(t *testing.T) {
	skipUnderRace(t)
	scenario(t, routes(`<compositeQueue name="q2"><forwardTo><queue physicalName="target"/></forwardTo></compositeQueue>`), func(w *world) {
		c := w.connect()
		c.send("later", "scheduled", with("AMQ_SCHEDULED_DELAY", "60000"))
		c.do(func(r session.Reply) { c.Delete(named("later"), r) })
		c.repeat(shard.MaxDestinations, func(i int) { c.Create(named(fmt.Sprint("q", i)), nil) })
		w.overLimit(w.await(c.post("another", "m")), "100000 destinations")
		c.do(func(r session.Reply) { c.Delete(named("q0"), r) })
		c.send("another", "m")

		// What was confirmed is kept, also where that takes a new queue.
		c.send("q1", "rejected")
		rejecter := c.subscribe("q1")
		rejecter.settle(rejecter.expect("rejected")[0], link.Rejected)
		w.drain("ActiveMQ.DLQ", "rejected")
		c.send("q2", "forwarded")
		w.drain("target", "forwarded")
		w.run(time.Minute)
		w.drain("later", "scheduled")
	})
}

func TestLimitOnDurableSubscriptions(t *testing.T) {
	skipUnderRace(t)
	scenario(t, "", func(w *world) {
		c := w.connect("id")
		c.repeat(shard.MaxDurables, func(i int) {
			c.Subscribe(link.Subscribe{Destination: named("topic://t.>"), Durable: fmt.Sprint(i)}, true, nil, nil).Close(0, nil)
		})
		_, err := c.trySubscribe("topic://t", link.Subscribe{Durable: "another"})
		w.overLimit(err, "100000 durable subscriptions")
	})
}

func TestLimitOnPreparedBranches(t *testing.T) {
	skipUnderRace(t)
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.repeat(shard.MaxBranches, func(i int) {
			tx, err := c.Branch(fmt.Sprint(i), true)
			w.must(err)
			c.Prepare(tx, 0, nil)
		})
		w.overLimit(c.prepare("another", "q"), "prepared transactions")
	})
}

func TestLimitsOnStoredText(t *testing.T) {
	skipUnderRace(t)
	const size = 250 << 10
	long := link.Subscribe{Selector: "a = '" + strings.Repeat("x", size) + "'"}
	scenario(t, "", func(w *world) {
		c := w.connect("id")
		var last *consumer
		for range session.MaxRegisteredBytes / size {
			last = c.subscribe("q", long)
		}
		_, err := c.trySubscribe("q", long)
		w.overLimit(err, "consumers and producers")
		w.overLimit(c.try(func(r session.Reply) { c.AddProducer("p", named(commaList(1000)), r) }), "consumers and producers")
		last.close()

		for i := range shard.MaxDurableBytes / size {
			long.Durable = fmt.Sprint(i)
			c.subscribe("topic://t", long).close()
		}
		long.Durable = "another"
		_, err = c.trySubscribe("topic://t", long)
		w.overLimit(err, "selectors of durable subscriptions")
		line := operate.Line{Subscription: &operate.Subscription{ClientID: "id", Name: "imported", Destination: named("topic://t"), Selector: long.Selector}}
		w.overLimit(w.await(c.order(operate.Request{Op: operate.Import, Lines: []operate.Line{line}})), "selectors of durable subscriptions")
		c.do(func(r session.Reply) { c.RemoveDurable("0", r) })
		c.subscribe("topic://t", long)
	})
}

func TestLimitsOnWhatAMessageAsks(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		w.overLimit(w.await(c.post("q", "m", func(m *segment.Message) { m.GroupID = strings.Repeat("g", session.MaxNameLength+1) })), "group id")
		w.overLimit(w.await(c.post(strings.Repeat("a.>,", shard.MaxListPatterns+1), "m")), "wildcard destinations")
		w.refused(w.await(c.post("q", "m", with("AMQ_SCHEDULED_CRON", strings.Repeat("1,", 600)+"1 * * * *"))), link.Invalid)
		if m := c.message("q", "", func(m *segment.Message) { m.ReplyTo = named(strings.Repeat("r", 60_000)) }); m.Size() < 59_000 {
			w.Errorf("a long reply address counts for %d bytes", m.Size())
		}
	})
}

func TestClientThatReadsNoAnswersIsNotReadEither(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := &client{Session: w.hub.Open(), w: w}
		w.must(c.try(func(r session.Reply) { r.(session.Callback)(nil, c.Connect(w.Context(), session.Login{})) }))
		name, taken := strings.Repeat("n", 64<<10), 0
		go func() {
			for ; taken < 1000; taken++ {
				c.RemoveDurable(name, nil) // the refusal quotes the name
			}
		}()
		w.run(aWhile)
		if synctest.Wait(); taken > 200 {
			w.Errorf("%d requests were taken", taken)
		}
		w.connect().send("q", "others")
		go func() {
			for len(c.Next(nil)) > 0 {
				c.Flush()
			}
		}()
		w.run(aWhile)
		synctest.Wait()
		w.equal("requests taken once it reads", taken, 1000)
	})
}

func TestOverlappingPatternsGiveEachThingOnce(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("a.b", "m")
		c.subscribe("a.>,*.b", link.Subscribe{Browser: true}).expect("m (end)")
		listener := c.subscribe("topic://ActiveMQ.Advisory.Queue,topic://ActiveMQ.Advisory.Queue.>")
		w.run(aWhile)
		w.equal("advisories of the one queue", len(listener.take()), 1)
	})
}

func TestExtremeFieldsHarmNobody(t *testing.T) {
	scenario(t, policies(`<policyEntry queue=">" prioritizedMessages="true"/>`)+`<plugins><timeStampingBrokerPlugin/></plugins>`, func(w *world) {
		c, extremes := w.connect(), []int64{math.MinInt64, -1, 0, 1, math.MaxInt64}
		for _, to := range []string{"q", "topic://t"} {
			for _, a := range extremes {
				n := int(int32(a>>32) | int32(a))
				c.do(func(r session.Reply) {
					c.Subscribe(link.Subscribe{Destination: named(to), Prefetch: n, PendingLimit: n, Priority: n}, true, nil, r)
				})
				for _, b := range extremes {
					c.send(to, "now", func(m *segment.Message) {
						m.Timestamp, m.Expiration, m.Priority, m.GroupID, m.GroupSequence, m.ID.Sequence = a, b, uint8(b), "g", int32(n), b
					})
					c.send(to, "later", with("AMQ_SCHEDULED_DELAY", "1"), func(m *segment.Message) { m.Timestamp, m.Expiration = a, b })
				}
			}
		}
		w.run(aWhile)
		w.crashAll()
		w.connect().send("other", "m")
		w.drain("other", "m")
	})
}
