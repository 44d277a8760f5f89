package shard_test

import (
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

func TestASharedSubscriptionDealsOutItsMessagesWhileItHasAConsumer(t *testing.T) {
	scenario(t, "", func(w *world) {
		shared := link.Subscribe{Shared: "s", Global: true}
		sender, one, two := w.connect(), w.connect("a").subscribe("topic://t", shared), w.connect("b").subscribe("topic://t", shared)
		own := w.connect("c").subscribe("topic://t", link.Subscribe{Shared: "s"})
		_, err := sender.trySubscribe("topic://other", shared)
		w.refused(err, link.Invalid)

		sender.send("topic://t", "a b c d")
		one.expect("a c")
		two.expect("b d")
		own.expect("a b c d")
		w.relink()
		w.handOver()
		w.run(2 * link.Grace)
		one.close()
		two.expect("a c")
		two.close()
		sender.send("topic://t", "missed")
		sender.subscribe("topic://t", shared).expect("")
	})
}

func TestASharedDurableSubscriptionOutlastsItsConsumersAndTheOwner(t *testing.T) {
	scenario(t, "", func(w *world) {
		shared := link.Subscribe{Shared: "s", Durable: "s", Global: true, Prefetch: 1}
		w.connect().subscribe("topic://t", shared).close()
		w.connect().send("topic://t", "a b")
		w.crashAll()
		c := w.connect()
		one, two := c.subscribe("topic://t", shared), w.connect().subscribe("topic://t", shared)
		one.expect("a")
		two.expect("b")
		w.crashOwner()
		remove := func(r session.Reply) { c.RemoveShared("s", true, r) }
		one.ackAll()
		one.close()
		w.refused(c.try(remove), link.Invalid)
		two.expect("")
		two.close()
		c.do(remove)
		w.refused(c.try(remove), link.BadDestination)
	})
}

func TestASubscriptionInUseAloneIsNotShared(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect("id")
		c.subscribe("topic://t", link.Subscribe{Durable: "s"})
		_, err := c.trySubscribe("topic://t", link.Subscribe{Durable: "s", Shared: "s"})
		w.refused(err, link.Invalid)
	})
}
