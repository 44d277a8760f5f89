package shard_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/segment"
)

// freshFigures are those that an operator is shown.
func (c *client) freshFigures(name string) shard.DestinationFigures {
	c.w.Helper()
	return answerTo[operate.Page[shard.DestinationFigures]](c.w, c.order(operate.Request{Op: operate.Destinations, Destination: named(name), Fresh: true})).Items[0]
}

func (c *client) subscriptionOf(clientID string) operate.Subscription {
	c.w.Helper()
	return answerTo[operate.Page[operate.Subscription]](c.w, c.order(operate.Request{Op: operate.Subscriptions, ClientID: clientID, Fresh: true})).Items[0]
}

func incompressible(size int) option {
	return func(m *segment.Message) {
		m.Body = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(m.ID.Sequence), byte(m.ID.Sequence >> 8)}).Read(m.Body) // it cannot fail
	}
}

func TestAgesOutliveARestart(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect("away")
		c.subscribe("topic://t.>", link.Subscribe{Durable: "d"}).close()
		w.connect("there").subscribe("topic://other", link.Subscribe{Durable: "d"})
		c.send("plain,topic://t.a,moved", "m")
		c.send("unstamped", "m", stampedAt(time.UnixMilli(0)))
		c.send("clock-behind", "m", stampedAt(time.Now().Add(-time.Hour)))
		c.send("clock-ahead", "m", stampedAt(time.Now().Add(time.Hour)))
		c.send("scheduled", "m", with("AMQ_SCHEDULED_DELAY", "240000"))
		c.send("expired", "m", expiring(6*time.Minute+50*time.Second))
		w.run(5 * time.Minute)
		c.changeAll(operate.Request{Op: operate.Move, Destination: named("moved"), To: named("target")})
		w.run(3 * time.Minute)
		w.crashAll()
		w.run(2 * time.Minute)
		w.crashAll()

		c = w.connect()
		ages := map[string]int{}
		for _, queue := range []string{"plain", "unstamped", "clock-behind", "clock-ahead", "scheduled", "target", "ActiveMQ.DLQ"} {
			ages[queue] = int(c.freshFigures(queue).OldestAge+10) / 60
		}
		away, there := c.subscriptionOf("away"), c.subscriptionOf("there")
		w.equal("oldest, and offline since", []int{minutes(away.OldestAge), minutes(time.Since(away.OfflineSince).Seconds())}, "[10 10]")
		w.equal("offline since the first crash", minutes(time.Since(there.OfflineSince).Seconds()), 2)
		w.equal("ages in minutes", ages, "map[ActiveMQ.DLQ:3 clock-ahead:10 clock-behind:10 plain:10 scheduled:6 target:5 unstamped:10]")
	})
}

func TestStoredBytesAreTrueAtOnceAndAfterCompaction(t *testing.T) {
	scenario(t, "", func(w *world) {
		const large, small = 600 << 10, 100
		c := w.connect()
		for i := range 3 {
			w.connect(fmt.Sprint("c", i)).subscribe("topic://t", link.Subscribe{Durable: "d"}).close()
			c.send("mixed", series("m", 700), incompressible(small))
			c.send("mixed", "m", incompressible(large))
			c.send("small", series("m", 700), incompressible(small))
		}
		c.send("topic://t", "m", incompressible(large))
		check := func(when string, want map[string]int64) {
			t.Helper()
			var sum int64
			for name, least := range want {
				got := c.freshFigures(name).StoredBytes
				if sum += got; got < least*9/10 || got > least*13/10 {
					t.Errorf("%s, %s shows %d bytes and has %d", when, name, got, least)
				}
			}
			if stored := w.storedBytes(); sum > stored*11/10 {
				t.Errorf("%s, the shares are %d bytes of %d", when, sum, stored)
			}
		}
		want := map[string]int64{"mixed": 3*large + 2100*small, "small": 2100 * small, "topic://t": large}
		check("when fresh", want)
		w.run(10 * time.Minute)
		w.crashAll()
		c = w.connect()
		check("after a restart", want)
		c.changeAll(operate.Request{Op: operate.Purge, Destination: named("small")})
		want["small"] = 0
		check("after a purge", want)
	})
}

func TestASubscriptionCountsWhatItLoses(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect("c")
		sub := c.subscribe("topic://t", link.Subscribe{Durable: "d"})
		c.send("topic://t", "consumed rejected")
		taken := sub.expect("consumed rejected")
		sub.settle(taken[0], link.Consumed)
		sub.settle(taken[1], link.Rejected)
		sub.close()
		c.send("topic://t", "late late", expiring(time.Second))
		c.send("topic://t", "purged purged purged")
		w.run(2 * time.Minute)
		c.changeAll(operate.Request{Op: operate.Purge, ClientID: "c", Subscription: "d"})
		w.equal("drops", c.subscriptionOf("c").Dropped, operate.Drops{Expired: 2, Rejected: 1, Deleted: 3})
	})
}

func stampedAt(t time.Time) option { return func(m *segment.Message) { m.Timestamp = t.UnixMilli() } }
