package shard_test

import (
	"math"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// interruptions are the ways in which the shard hears of living connections anew.
var interruptions = map[string]func(*world){"new link": (*world).relink, "crash": (*world).crashOwner, "hand-over": (*world).handOver}

func eachInterruption(t *testing.T, xml string, body func(w *world, interrupt func())) {
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) { scenario(t, xml, func(w *world) { body(w, func() { interrupt(w) }) }) })
	}
}

func (c *client) connections(request operate.Request) []operate.Connection {
	c.w.Helper()
	request.Op, request.Limit = operate.Connections, 100
	return answerTo[operate.Page[operate.Connection]](c.w, c.order(request)).Items
}

func (c *client) kick(request operate.Request) operate.Kicked {
	c.w.Helper()
	request.Op = operate.Kick
	return answerTo[operate.Kicked](c.w, c.order(request))
}

func minutes(seconds float64) int { return int(math.Round(seconds / 60)) }

func TestAConsumerThatSitsOnMessagesIsKnownToTheNextOwner(t *testing.T) {
	eachInterruption(t, "", func(w *world, interrupt func()) {
		operator, hung := w.connect(), w.connect("hung")
		w.run(time.Minute)
		operator.send("q", "a b")
		hung.subscribe("q").expect("a b")
		w.run(2 * time.Minute)
		interrupt()

		c := operator.connections(operate.Request{Sort: "held"})[0]
		w.equal("the first", []any{c.ClientID, c.InFlight, c.Holds, minutes(c.Held), minutes(time.Since(c.Since).Seconds())}, "[hung 2 [queue://q] 2 3]")
		operator.expectReason("q", "consumer-holds", "has 2 messages, and has left the first unacknowledged for 2m")
		w.equal("the oldest age", minutes(operator.freshFigures("q").OldestAge), 2)
		w.equal("what came back", operator.kick(operate.Request{ID: c.ID}).InFlight, 2)
		interrupt()
		w.equal("its connections", operator.connections(operate.Request{ClientID: "hung"}), "[]")
		w.equal("marked as redelivered", w.drain("q", "a b")[0].Deliveries, 1)
	})
}

func TestAConsumerThatWorksThroughItsPrefetchDoesNotSit(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", "a b c")
		sub := c.subscribe("q")
		taken := sub.expect("a b c")
		w.run(time.Minute)
		sub.settle(taken[2], link.Consumed)
		w.equal("with the first passed over", minutes(w.figures("q").Held), 1)
		sub.settle(taken[0], link.Consumed)
		w.equal("held and oldest", []int{minutes(w.figures("q").Held), minutes(w.figures("q").OldestAge)}, "[0 1]")
	})
}

func TestRatesFindAFloodAndForgetIt(t *testing.T) {
	scenario(t, "", func(w *world) {
		calm, flood := w.connect("calm"), w.connect("flood")
		for range 12 {
			calm.post("large", "m", padded(10_000))
			for range 50 {
				flood.post("small", "m")
			}
			w.run(time.Second)
		}
		first := calm.connections(operate.Request{Sort: "sendRate"})[0]
		w.equal("by messages", []any{first.ClientID, first.Sent, math.Round(first.SendRate / 10), first.LastSentTo}, "[flood 600 5 queue://small]")
		w.equal("by bytes", calm.connections(operate.Request{Sort: "sendByteRate"})[0].ClientID, "calm")
		w.run(10 * time.Second)
		w.equal("later", calm.connections(operate.Request{Destination: named("small")})[0].SendRate, 0)
	})
}

func TestAKickFailsTheSendsThatFlowControlHolds(t *testing.T) {
	scenario(t, policies(`<policyEntry queue="q" memoryLimit="10kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`), func(w *world) {
		operator, flood := w.connect(), w.connect("flood")
		flood.send("q", "fits", padded(12<<10))
		held := flood.post("q", "held", padded(12<<10))
		w.run(aWhile)
		w.equal("blocked", operator.connections(operate.Request{ClientID: "flood"})[0].BlockedProducers, 1)
		operator.kick(operate.Request{ClientID: "flood"})
		w.refused(w.await(held), link.Unavailable)
		w.drain("q", "fits")
	})
}

func TestAKickReturnsWhatAnOpenTransactionHasTaken(t *testing.T) {
	scenario(t, "", func(w *world) {
		operator, hung := w.connect(), w.connect("hung")
		operator.send("q", "a")
		sub := hung.subscribe("q")
		tx, err := hung.Branch("xid", true)
		w.must(err)
		sub.Ack(session.Ack{Last: sub.expect("a")[0].Tag, Tx: tx}, nil)
		sub.close()
		operator.expectReason("q", "consumer-holds", "has 1 message")
		w.equal("what came back", operator.kick(operate.Request{ClientID: "hung"}).InFlight, 1)
		w.drain("q", "a")
	})
}

func (c *client) setPaused(op operate.Op, queue string) {
	c.w.Helper()
	c.w.must(c.w.await(c.order(operate.Request{Op: op, Destination: named(queue)})))
}

func TestAPausedQueueGivesNothingOut(t *testing.T) {
	eachInterruption(t, "", func(w *world, interrupt func()) {
		c := w.connect()
		c.send("q", "taken")
		sub := c.subscribe("q")
		taken := sub.expect("taken")
		c.setPaused(operate.Pause, "q")
		c.send("q", "later")
		interrupt()
		wide := c.subscribe(">")
		c.send("other", "elsewhere")
		wide.expect("elsewhere")
		wide.close()
		sub.settle(taken[0], link.Consumed)
		sub.expect("")
		c.subscribe("q", link.Subscribe{Browser: true}).expect("later (end)")
		c.expectReason("q", "paused", "weirmq resume")
		c.setPaused(operate.Resume, "q")
		sub.expect("later")
	})
}

func TestPauseAndResumeOutliveCrashesAndIdleness(t *testing.T) {
	scenario(t, `schedulePeriodForDestinationPurge="1000">`+policies(`<policyEntry queue=">" gcInactiveDestinations="true" inactiveTimeoutBeforeGC="5000"/>`), func(w *world) {
		c := w.connect()
		c.subscribe("q,idle").close()
		c.setPaused(operate.Pause, "q")
		w.crashAll()
		w.run(10 * time.Minute)
		w.equal("the queue that was not paused", w.figures("idle").Destination, "")
		w.handOver()
		c = w.connect()
		c.send("q", "m")
		w.drain("q", "")
		c.setPaused(operate.Resume, "q")
		w.crashAll()
		w.drain("q", "m")
	})
}

func TestAPausedQueueKeepsItsMessagesUnmarkedOverACrash(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		sub := c.subscribe("q", link.Subscribe{Prefetch: 1})
		c.send("q", "taken next")
		sub.expect("taken")
		c.setPaused(operate.Pause, "q")
		c.send("q", "later")
		w.run(time.Minute)
		w.crashAll()
		w.connect().setPaused(operate.Resume, "q")
		got := w.drain("q", "taken next later")
		w.equal("deliveries before", []uint32{got[0].Deliveries, got[1].Deliveries, got[2].Deliveries}, "[1 0 0]")
	})
}

func (c *client) changeAll(request operate.Request) (total operate.Changed) {
	c.w.Helper()
	for more := true; more; {
		step := answerTo[operate.Step](c.w, c.order(request))
		total.Count, total.Skipped, total.Reason = total.Count+step.Count, total.Skipped+step.Skipped, total.Reason+step.Reason
		request.After, request.Through, more = step.After, step.Through, step.More
	}
	return total
}

func TestEachSubscriptionGetsItsOwnDeadLetterBack(t *testing.T) {
	scenario(t, "", func(w *world) {
		subscribe := func(clientID, topic string) *consumer {
			return w.connect(clientID).subscribe(topic, link.Subscribe{Durable: "d"})
		}
		subs := []*consumer{subscribe("one", "topic://t.a"), subscribe("wide", "topic://t.>"), subscribe("gone", "topic://t.a"), subscribe("content", "topic://t.a")}
		w.connect().send("topic://t.a", "m")
		for i, outcome := range []link.Outcome{link.Rejected, link.Rejected, link.Rejected, link.Consumed} {
			subs[i].settle(subs[i].expect("m")[0], outcome)
		}
		w.crashAll()
		c := w.connect()
		w.must(w.await(c.order(operate.Request{Op: operate.Unsubscribe, ClientID: "gone", Subscription: "d"})))
		retry := operate.Request{Op: operate.Rehearse, Of: operate.Retry, Destination: named("ActiveMQ.DLQ")}
		planned := c.changeAll(retry)
		retry.Op = operate.Retry
		done := c.changeAll(retry)
		w.equal("retried and left", []int{done.Count, done.Skipped}, "[2 1]")
		w.equal("the dry run", planned, done)

		w.crashAll()
		subscribe("content", "topic://t.a").expect("")
		subscribe("wide", "topic://t.>").expect("m")
		again := subscribe("one", "topic://t.a")
		m := again.expect("m")[0]
		_, marked := m.Message.Properties.Get(operate.SubscriptionProperty)
		w.equal("it still names a subscription", marked, false)
		again.settle(m, link.Rejected)
		letters := w.drain("ActiveMQ.DLQ", "m m")
		w.equal("whose", []string{property(letters[0], operate.ClientIDProperty), property(letters[1], operate.ClientIDProperty)}, "[gone one]")
	})
}

func TestARepeatingJobIsCancelledByTheEntryThatWasListed(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		repeating := []option{with("AMQ_SCHEDULED_DELAY", "60000"), with("AMQ_SCHEDULED_PERIOD", "60000"), with("AMQ_SCHEDULED_REPEAT", "2")}
		c.send("q", "wrong right", repeating...)
		entry := answerTo[operate.Step](w, c.order(operate.Request{Op: operate.Browse, Schedule: true, Limit: 1})).Messages[0].Entry
		w.run(90 * time.Second)
		w.crashOwner()
		w.equal("cancelled", c.changeAll(operate.Request{Op: operate.Purge, Schedule: true, After: entry - 1, Through: entry}).Count, 1)
		w.crashAll()
		w.run(5 * time.Minute)
		w.drain("q", "wrong right right right")
	})
}
