package shard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

func inGroup(id string, sequence int32) option {
	return func(m *segment.Message) { m.GroupID, m.GroupSequence = id, sequence }
}

func prioritized(priority uint8) option {
	return func(m *segment.Message) { m.Priority = priority }
}

func TestSelectorSeesTheWholeColdBacklog(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", series("m", 3000), padded(4000))
		c.send("q", "wanted", with("pick", "yes"))
		w.crashAll()
		w.connect().subscribe("q", link.Subscribe{Selector: "pick = 'yes'"}).expect("wanted")
		w.equal("messages paged in", w.shard.Figures().PagedIn, 1)
	})
}

func TestFailingSelectorHarmsNobody(t *testing.T) {
	scenario(t, "", func(w *world) {
		failing := w.connect().subscribe("q", link.Subscribe{Selector: "n * 2 = 14"})
		plain := w.connect().subscribe("q")
		w.connect().send("q", "a b", with("n", "7"))
		plain.expect("a b")
		failing.expect("")
	})
}

func TestManySelectorsEachGetTheirOwn(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		for _, destination := range []string{"q", "topic://t"} {
			var subs []*consumer
			for i := range 20 {
				subs = append(subs, c.subscribe(destination, link.Subscribe{Selector: fmt.Sprintf("to = 'c%d'", i)}))
			}
			rest := c.subscribe(destination, link.Subscribe{Selector: "to IS NULL"})
			c.send(destination, "seventh", with("to", "c7"))
			c.send(destination, "nobody's")
			subs[7].expect("seventh")
			subs[8].expect("")
			rest.expect("nobody's")
		}
	})
}

func TestConsumerThatKeepsUpCausesNoRead(t *testing.T) {
	scenario(t, "", func(w *world) {
		sub := w.connect().subscribe("q")
		for range 5 {
			w.connect().send("q", series("m", 300), padded(4000))
			sub.expect(series("m", 300))
			sub.ackAll()
		}
		w.equal("ranged reads", w.requestCount(objstore.OpGetRange), 0)
	})
}

func TestMixedDeliveryModesKeepTheirOrder(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		sub := c.subscribe("q")
		c.post("q", "a")
		c.post("q", "b", transient)
		c.post("q", "c")
		sub.expect("a b c")
	})
}

func TestEndedGroupMovesOnInOrder(t *testing.T) {
	scenario(t, "", func(w *world) {
		first := w.connect().subscribe("q", link.Subscribe{Prefetch: 1})
		second := w.connect().subscribe("q")
		c := w.connect()
		c.send("q", "open", inGroup("g", 1))
		c.send("q", "close", inGroup("g", -1))
		c.send("q", "again1 again2", inGroup("g", 1))
		w.equal("first of its group", first.expect("open")[0].GroupFirst, true)
		second.expect("")
		first.ackAll()
		first.expect("close")
		w.equal("first of its group", second.expect("again1 again2")[0].GroupFirst, true)
	})
}

func TestPrioritiesSurviveACrash(t *testing.T) {
	scenario(t, policies(`<policyEntry queue=">" prioritizedMessages="true"/>`), func(w *world) {
		c := w.connect()
		c.send("q", "low1 low2", prioritized(1))
		c.send("q", "high", prioritized(9))
		w.crashAll()
		w.connect().send("q", "middle")
		w.drain("q", "high middle low1 low2")
	})
}

func TestPolicyPrefetchOnlyReplacesADefault(t *testing.T) {
	scenario(t, policies(`<policyEntry queue=">" queuePrefetch="2"/>`), func(w *world) {
		c := w.connect()
		c.send("q", "a b c d e f")
		c.subscribe("q", link.Subscribe{DefaultPrefetch: true}).expect("a b")
		c.subscribe("q", link.Subscribe{Prefetch: 3}).expect("c d e")
	})
}

func TestQueueNoLocal(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		sub := c.subscribe("q", link.Subscribe{NoLocal: true})
		c.send("q", "own")
		w.connect().send("q", "foreign")
		sub.expect("foreign")
		w.drain("q", "own")
	})
}

func TestDispatchWaitsForEnoughConsumers(t *testing.T) {
	scenario(t, policies(`<policyEntry queue=">" consumersBeforeDispatchStarts="2" timeBeforeDispatchStarts="5000"/>`), func(w *world) {
		c := w.connect()
		c.send("q", "a b", transient)
		first := c.subscribe("q")
		first.expect("")
		c.subscribe("q").expect("b")
		first.expect("a")
	})
}

func TestPullWaitsForAColdMessage(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.connect().send("q", "cold")
		w.crashAll()
		sub := w.connect().subscribe("q", link.Subscribe{Prefetch: -1})
		sub.expect("")
		for _, want := range []string{"cold", "(end)"} {
			sub.Pull(-1)
			sub.client.Flush()
			sub.expect(want)
		}
	})
}

func TestBrowserSeesColdHotAndUnacknowledged(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.connect().send("q", "a b")
		w.crashAll()
		c := w.connect()
		c.send("q", "c", transient)
		c.subscribe("q", link.Subscribe{Prefetch: 1}).expect("a")
		c.subscribe("q", link.Subscribe{Browser: true}).expect("a b c (end)")
	})
}

func TestClientThatStopsReadingCostsOneWindow(t *testing.T) {
	scenario(t, "", func(w *world) {
		stuck := w.hub.Open()
		go func() {
			_ = stuck.Connect(w.Context(), session.Login{})
			stuck.Subscribe(link.Subscribe{Destination: named("q"), Prefetch: 1000}, true, nil, nil)
			stuck.Flush()
		}()
		w.run(aWhile)
		w.connect().send("q", series("m", 40), padded(128<<10))
		w.run(aWhile)
		w.equal("messages on their way to it", w.figures("q").InFlight, link.Window/(128<<10))
		stuck.Close(nil)
		w.equal("deliveries before", w.drain("q", series("m", 40))[0].Deliveries, 0)
	})
}

func TestEvictionStrategies(t *testing.T) {
	const limit = `<pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="2"/></pendingMessageLimitStrategy>`
	xml := policies(`
		<policyEntry topic="low">` + limit + `<messageEvictionStrategy><oldestMessageWithLowestPriorityEvictionStrategy/></messageEvictionStrategy></policyEntry>
		<policyEntry topic="unique">` + limit + `<messageEvictionStrategy><uniquePropertyMessageEvictionStrategy propertyName="k"/></messageEvictionStrategy></policyEntry>`)
	scenario(t, xml, func(w *world) {
		c := w.connect()
		for _, topic := range []string{"topic://low", "topic://unique"} {
			sub := c.subscribe(topic, link.Subscribe{Prefetch: 1})
			c.send(topic, "held")
			c.send(topic, "kept", prioritized(9), with("k", "x"))
			c.send(topic, "evicted last", prioritized(1), with("k", "y"))
			sub.expect("held")
			sub.Resize(10)
			c.Flush()
			sub.expect("kept last")
			w.equal("evicted", w.figures(topic).Evicted, 1)
		}
	})
}

func TestNothingIsDispatchedWithoutAPermit(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		sub := c.subscribe("q")
		w.setFault(func(objstore.Op) objstore.Fault { return objstore.Fault{FailBefore: fmt.Errorf("outage")} })
		w.run(3 * time.Second)
		c.send("q", "m", transient)
		sub.expect("")
		w.setFault(nil)
		w.run(3 * time.Second)
		sub.expect("m")
	})
}

func TestNewConsumerWaitsForItsTurn(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		first := c.subscribe("q")
		c.send("q", "a")
		second := c.subscribe("q")
		c.send("q", "b c d")
		first.expect("a b d")
		second.expect("c")
	})
}

func TestNewGroupGoesToTheConsumerWithFewest(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		first, second := c.subscribe("q"), c.subscribe("q")
		for _, body := range []string{"a1", "b1", "a2", "c1", "b2", "b3", "d1", "e1", "a3", "f1"} {
			c.send("q", body, func(m *segment.Message) { m.GroupID = body[:1] })
		}
		first.expect("a1 a2 d1 a3 f1")
		second.expect("b1 c1 b2 b3 e1")
	})
}
