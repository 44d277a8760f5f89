package shard_test

import (
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
)

const advisories = "topic://ActiveMQ.Advisory."

func pendingLimit(limit string) string {
	return policies(`<policyEntry topic="t" advisoryForDiscardingMessages="true"><pendingMessageLimitStrategy>
		<constantPendingMessageLimitStrategy limit="` + limit + `"/></pendingMessageLimitStrategy></policyEntry>`)
}

func TestEvictedMessagesAreAdvisedAndDeadLettered(t *testing.T) {
	scenario(t, pendingLimit("1"), func(w *world) {
		c := w.connect()
		discards, slow := c.subscribe(advisories+"MessageDiscarded.Topic.t"), c.subscribe("topic://t", link.Subscribe{Prefetch: 1})
		c.send("topic://t", "a b")
		c.send("topic://t", "c d", transient)
		slow.expect("a")
		slow.ackAll()
		slow.expect("d")
		told := discards.take()
		w.equal("advisories", len(told), 2)
		w.equal("count and consumer", []any{property(told[1], "discardedCount"), property(told[1], "consumerId") != ""}, "[2 true]")
		w.drain(deadLetters, "b")
	})
}

func TestPendingLimitOfZeroAndOfNone(t *testing.T) {
	for limit, rest := range map[string]string{"0": "", "-1": "c d"} {
		scenario(t, pendingLimit(limit), func(w *world) {
			slow := w.connect().subscribe("topic://t", link.Subscribe{Prefetch: 2})
			w.connect().send("topic://t", "a b c d", transient)
			slow.expect("a b")
			slow.ackAll()
			slow.expect(rest)
		})
	}
}

func TestOnlyADurableSubscriberRejectsIntoDeadLetters(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect("id")
		for name, durable := range map[string]string{"plain": "", "durable": "d"} {
			sub := c.subscribe("topic://"+name, link.Subscribe{Durable: durable})
			c.send("topic://"+name, name)
			sub.settle(sub.expect(name)[0], link.Rejected)
		}
		w.drain(deadLetters, "durable")
	})
}

func TestNoLocalHoldsWhileADurableSubscriptionIsDetached(t *testing.T) {
	scenario(t, "", func(w *world) {
		c, deaf := w.connect("id"), link.Subscribe{Durable: "d", NoLocal: true}
		c.subscribe("topic://t", deaf).close()
		c.send("topic://t", "own")
		w.connect().send("topic://t", "foreign")
		c.subscribe("topic://t", deaf).expect("foreign")
	})
}

func TestArrivalsAreAdvisedOnceAndUnheardOnesForwarded(t *testing.T) {
	scenario(t, policies(`<policyEntry topic="t" advisoryForDelivery="true" sendAdvisoryIfNoConsumers="true"/>`), func(w *world) {
		c := w.connect()
		arrivals, unheard := c.subscribe(advisories+"MessageDelivered.Topic.t"), c.subscribe(advisories+"NoConsumer.Topic.t")
		c.send("topic://t", "lonely", transient, with("colour", "red"))
		c.send("topic://t", "persistent")
		c.subscribe("topic://t")
		c.subscribe("topic://t")
		c.send("topic://t", "heard", transient)
		w.equal("colour", property(unheard.expect("lonely")[0], "colour"), "red")
		w.equal("arrivals", len(arrivals.take()), 3)
	})
}

func TestQuietTopicsStaleHistoryMakesRoom(t *testing.T) {
	xml := policies(`<policyEntry topic=">"><subscriptionRecoveryPolicy>
		<timedSubscriptionRecoveryPolicy recoverDuration="5000"/></subscriptionRecoveryPolicy></policyEntry>`)
	scenario(t, xml, func(w *world) {
		c := w.connect()
		c.send("topic://quiet", series("m", 20), transient, padded(100<<10))
		w.run(10 * time.Second)
		c.send("topic://t", "kept", transient, padded(100<<10))
		c.subscribe("topic://t", link.Subscribe{Retroactive: true}).expect("kept")
	})
}

func TestEvictedDeadLetterMakesNoOther(t *testing.T) {
	xml := policies(`<policyEntry topic="t.>">
		<pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="0"/></pendingMessageLimitStrategy>
		<deadLetterStrategy><individualDeadLetterStrategy topicPrefix="t.dead." useQueueForTopicMessages="false"/></deadLetterStrategy></policyEntry>`)
	scenario(t, xml, func(w *world) {
		c := w.connect()
		slow, dead := c.subscribe("topic://t.>", link.Subscribe{Prefetch: 1}), c.subscribe("topic://t.dead.>")
		c.send("topic://t", "a b")
		slow.expect("a")
		dead.expect("b")
	})
}
