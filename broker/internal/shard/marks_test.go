package shard_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// marked consumes a queue, and returns the bodies of the messages that come as redelivered.
func (w *world) marked(queue string) (bodies []string) {
	sub := w.connect().subscribe(queue)
	for more := true; more; sub.ackAll() {
		w.run(aWhile)
		taken := sub.take()
		for _, o := range taken {
			if o.Deliveries > 0 {
				bodies = append(bodies, text(o))
			}
		}
		more = len(taken) > 0
	}
	return bodies
}

func (c *client) flood(to string, count int, options ...option) {
	tx, err := c.Begin()
	c.w.must(err)
	for i := range count {
		c.SendIn(tx, c.message(to, strconv.Itoa(i), options...), nil)
	}
	c.do(func(r session.Reply) { c.Commit(tx, 0, r) })
}

func TestACrashMarksOnlyWhatConsumersCouldHaveHad(t *testing.T) {
	urgent := func(m *segment.Message) { m.Priority = 9 }
	const prefetch, backlog = 20, 2000
	for name, tc := range map[string]struct {
		consume func(*client)
		most    int
	}{
		"an urgent message": {func(c *client) {
			c.flood("q", backlog)
			c.send("q", "urgent", urgent)
			c.subscribe("q", link.Subscribe{Prefetch: 1}).expect("urgent")
		}, 1},
		"a selector": {func(c *client) {
			c.flood("q", backlog)
			sub := c.subscribe("q", link.Subscribe{Selector: "colour = 'red'"})
			c.send("q", "red", with("colour", "red"))
			c.send("q", "blue", with("colour", "blue"))
			sub.expect("red")
		}, 1},
		"a group whose owner is stuck": {func(c *client) {
			c.subscribe("q", link.Subscribe{Prefetch: 1})
			c.flood("q", backlog, inGroup("stuck", 0))
			other := c.subscribe("q", link.Subscribe{Prefetch: prefetch})
			c.send("q", "free")
			other.expect("free")
		}, 2 * prefetch},
		"a burst": {func(c *client) {
			c.subscribe("q", link.Subscribe{Prefetch: prefetch})
			c.flood("q", backlog)
		}, 3 * prefetch},
		"a quick consumer that has stopped": {func(c *client) {
			c.flood("q", backlog)
			sub := c.subscribe("q", link.Subscribe{Prefetch: prefetch})
			for consumed := 0; consumed < backlog/2; c.w.run(time.Millisecond / 10) {
				if taken := sub.take(); len(taken) > 0 {
					consumed += len(taken)
					sub.Ack(session.Ack{Last: taken[len(taken)-1].Tag}, nil)
					c.Flush()
				}
			}
		}, 3 * prefetch},
		"a consumer that has left": {func(c *client) {
			c.flood("q", backlog)
			sub := c.subscribe("q", link.Subscribe{Prefetch: prefetch})
			c.w.run(aWhile)
			c.do(func(r session.Reply) { sub.Close(0, r) })
			c.w.run(time.Minute)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policies(`<policyEntry queue="q" prioritizedMessages="true"/>`), func(w *world) {
				tc.consume(w.connect())
				w.run(time.Second)
				out := w.figures("q").InFlight
				w.crashAll()
				if marked := len(w.marked("q")); marked < out || marked > tc.most {
					w.Errorf("%d messages are marked, want the %d that were out and at most %d", marked, out, tc.most)
				}
			})
		})
	}
}

func TestDeliveriesThatMayHaveBeenSeenDoNotAddUp(t *testing.T) {
	for name, tc := range map[string]struct {
		mishap func(*world)
		want   int
	}{
		"a mended link": {func(w *world) { w.relink() }, 0},
		"a crash":       {(*world).crashAll, 1},
		"a lost instance": {func(w *world) {
			w.killSessions()
			w.shard.Lost(w.hubName)
			w.run(link.Grace)
			w.newHub()
			w.relink()
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, "", func(w *world) {
				w.connect().send("q", "prefetched")
				for range 8 {
					sub := w.connect().subscribe("q")
					sub.expect("prefetched")
					tc.mishap(w)
					if !sub.client.Closed() {
						sub.client.do(func(r session.Reply) { sub.Close(0, r) })
					}
				}
				w.equal("deliveries before", w.drain("q", "prefetched")[0].Deliveries, tc.want)
			})
		})
	}
}

func TestWhatWasSeenWhileTheLinkWasDownIsMarked(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", "seen unseen")
		sub := c.subscribe("q")
		got := sub.expect("seen unseen")
		w.hub.Detach()
		sub.Close(got[0].Tag, nil)
		w.relink()
		w.equal("marked", w.marked("q"), "[seen]")
	})
}

func TestAPollingConsumerWaitsForNoCommit(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", series("m", 50))
		for i := range 5 {
			sub := c.subscribe("q", link.Subscribe{Prefetch: 1})
			if i == 0 {
				w.run(aWhile)
			}
			w.equal("delivered at once in round "+strconv.Itoa(i), len(sub.take()), 1)
			sub.Ack(session.Ack{Last: session.AllSeen}, nil)
			c.do(func(r session.Reply) { sub.Close(0, r) })
			w.run(time.Second)
		}
	})
}

func TestATemporaryQueueNeedsNoStore(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		w.run(aWhile)
		before, name := w.requestCount(objstore.OpCreate), "temp-queue://"+c.ID()+":1"
		c.do(func(r session.Reply) { c.Create(named(name), r) })
		c.send(name, "reply")
		sub := c.subscribe(name)
		sub.expect("reply")
		sub.ackAll()
		sub.close()
		c.do(func(r session.Reply) { c.Delete(named(name), r) })
		c.subscribe("new").close()
		w.run(aWhile)
		w.equal("writes", w.requestCount(objstore.OpCreate)-before, 0)
	})
}

func TestAHandOverMarksTheNonPersistentMessagesThatConsumersHave(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", "delivered waiting", transient)
		c.subscribe("q", link.Subscribe{Prefetch: 1}).expect("delivered")
		w.killSessions()
		w.newHub()
		w.handOver()
		w.equal("marked", w.marked("q"), "[delivered]")
	})
}

func TestACrashAndThenAStopMarkAPrefetchedMessageOnce(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.connect().send("q", "prefetched")
		w.connect().subscribe("q").expect("prefetched")
		w.crashOwner()
		go func() { _ = w.hub.Drain(w.Context()) }()
		w.run(aWhile)
		w.shard.Lost(w.hubName)
		w.newHub()
		w.relink()
		w.equal("deliveries before", w.drain("q", "prefetched")[0].Deliveries, 1)
	})
}
