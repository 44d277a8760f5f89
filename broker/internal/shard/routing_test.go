package shard_test

import (
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

func TestWildcardTargetCopiesToEveryExistingMatch(t *testing.T) {
	scenario(t, routes(`<compositeQueue name="in"><forwardTo><queue physicalName="out.>"/></forwardTo></compositeQueue>`), func(w *world) {
		c := w.connect()
		c.send("in", "nowhere nowhere")
		w.equal("unrouted messages", w.shard.Figures().Unrouted, 2)
		w.equal("log lines about them", w.noticed("reached no target"), 1)
		w.drain("out.a", "")
		w.drain("out.b.c", "")
		c.send("in", "both")
		w.crashAll()
		w.equal("origin", w.drain("out.a", "both")[0].Original(), "queue://in")
		w.drain("out.b.c", "both")
	})
}

func TestMissingTargetGetsNothingWhenCreationIsOff(t *testing.T) {
	xml := `<destinationInterceptors><virtualDestinationInterceptor autoCreateTargets="false"><virtualDestinations>
		<compositeQueue name="in"><forwardTo><queue physicalName="there"/><queue physicalName="absent"/></forwardTo></compositeQueue>
		</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
		<destinations><queue physicalName="there"/></destinations>`
	scenario(t, xml, func(w *world) {
		w.connect().send("in", "m")
		w.drain("there", "m")
		w.drain("absent", "")
	})
}

func TestWildcardSubscriberSeesTheTopicThatACopyCameThrough(t *testing.T) {
	scenario(t, routes(`<compositeQueue name="in"><forwardTo><topic physicalName="t.a"/><topic physicalName="t.b"/></forwardTo></compositeQueue>`), func(w *world) {
		w.connect("id").subscribe("topic://t.>", link.Subscribe{Durable: "d"}).close()
		w.connect().send("in", "m")
		w.crashAll()
		got := w.connect("id").subscribe("topic://t.>", link.Subscribe{Durable: "d"}).expect("m m")
		w.equal("destinations", []any{got[0].Destination, got[1].Destination, got[1].Original()}, "[topic://t.a topic://t.b queue://in]")
	})
}

func TestSelectorCacheOutlivesConsumerAndCrash(t *testing.T) {
	xml := routes(`<virtualTopic name="V.>" prefix="C.*." selectorAware="true"/>`) + `<plugins><virtualSelectorCacheBrokerPlugin/></plugins>`
	scenario(t, xml, func(w *world) {
		w.connect().subscribe("C.a.V.x", link.Subscribe{Selector: "colour = 'red'"}).close()
		w.crashAll()
		c := w.connect()
		c.send("topic://V.x", "red", with("colour", "red"))
		c.send("topic://V.x", "blue", with("colour", "blue"))
		w.drain("C.a.V.x", "red")
	})
}

func TestMirroredQueue(t *testing.T) {
	scenario(t, `useMirroredQueues="true">`, func(w *world) {
		tap := w.connect().subscribe("topic://VirtualTopic.Mirror.orders")
		w.connect().send("orders", "m")
		tap.expect("m")
		w.drain("orders", "m")
	})
}

func TestUnusedDestinationsAndSubscriptionsAreRemoved(t *testing.T) {
	xml := `schedulePeriodForDestinationPurge="1000" offlineDurableSubscriberTimeout="5000" offlineDurableSubscriberTaskSchedule="1000">` +
		policies(`<policyEntry queue=">" gcInactiveDestinations="true" inactiveTimeoutBeforeGC="3000"/>`)
	scenario(t, xml, func(w *world) {
		c := w.connect("id")
		c.send("full", "m")
		c.subscribe("watched")
		c.subscribe("idle").close()
		c.subscribe("topic://t", link.Subscribe{Durable: "gone"}).close()
		c.subscribe("topic://t", link.Subscribe{Durable: "online"})
		w.run(8 * time.Second)
		w.equal("queues left", []any{w.figures("full").Destination, w.figures("watched").Destination, w.figures("idle").Destination}, "[queue://full queue://watched ]")
		w.crashAll()
		c = w.connect("id")
		w.refused(c.try(func(r session.Reply) { c.RemoveDurable("gone", r) }), link.BadDestination)
		c.do(func(r session.Reply) { c.RemoveDurable("online", r) })
	})
}

func TestTemporaryQueueIsItsConnectionsAlone(t *testing.T) {
	scenario(t, "", func(w *world) {
		owner, other := w.connect(), w.connect()
		name := "temp-queue://" + owner.ID() + ":1"
		w.refused(other.try(func(r session.Reply) { other.Create(named(name), r) }), link.Forbidden)
		owner.do(func(r session.Reply) { owner.Create(named(name), r) })
		_, err := other.trySubscribe(name, link.Subscribe{})
		w.refused(err, link.Forbidden)
		_, err = other.trySubscribe("temp-queue://>", link.Subscribe{})
		w.refused(err, link.BadDestination)

		w.crashOwner()
		other.send(name, "reply")
		w.handOver()
		w.run(2 * link.Grace)
		owner.subscribe(name).expect("reply")
		owner.do(owner.Close)
		w.refused(w.await(other.post(name, "late")), link.BadDestination)
	})
}

func TestMalformedDestinationsAreRefused(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		for name, code := range map[string]link.Code{
			"": link.BadDestination, " , ": link.BadDestination, "a\nb": link.BadDestination, "\xff": link.BadDestination,
			string(make([]byte, 1025)): link.OverLimit, commaList(1025): link.OverLimit,
		} {
			w.refused(w.await(c.post(name, "m")), code)
		}
		w.equal("destinations made", len(w.shard.Figures().Destinations), 0)
	})
}

func TestNonPersistentTrafficCostsNoRequest(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		w.run(time.Minute)
		before := w.requestCount(objstore.OpCreate, objstore.OpGet, objstore.OpGetRange, objstore.OpList)
		sub := c.subscribe("topic://t")
		c.send("topic://t", "a b", transient)
		c.send("topic://t", "c") // persistent, but nothing durable keeps it
		c.send("new", "d", transient)
		sub.expect("a b c")
		sub.ackAll()
		w.run(time.Minute)
		w.equal("requests", w.requestCount(objstore.OpCreate, objstore.OpGet, objstore.OpGetRange, objstore.OpList), before)
	})
}

func TestWildcardConsumerOfVirtualTopicsMakesItsQueues(t *testing.T) {
	const pattern = "Consumer.a.VirtualTopic.>"
	scenario(t, "", func(w *world) {
		c := w.connect()
		sub, everybody := c.subscribe(pattern), c.subscribe("Consumer.*.VirtualTopic.>", link.Subscribe{Selector: "FALSE"})
		c.send("topic://VirtualTopic.x", "first second")
		w.equal("destination", sub.expect("first second")[0].Destination, "queue://Consumer.a.VirtualTopic.x")
		sub.ackAll()
		sub.close()
		everybody.close()
		w.crashAll()

		c = w.connect()
		c.send("topic://VirtualTopic.y", "offline")
		c.send("Consumer.*.VirtualTopic.z", "unrouted")
		c.do(func(r session.Reply) { c.Delete(named("Consumer.a.VirtualTopic.x"), r) })
		c.send("topic://VirtualTopic.z", "unwanted")
		w.drain("Consumer.>", "offline")
	})
}

func TestWildcardConsumerOfSelectorAwareTopics(t *testing.T) {
	xml := routes(`<virtualTopic name="V.>" prefix="C.*." selectorAware="true"/>`) + `<plugins><virtualSelectorCacheBrokerPlugin/></plugins>`
	scenario(t, xml, func(w *world) {
		c := w.connect()
		c.subscribe("C.a.V.*", link.Subscribe{Selector: "colour = 'red'"}).close()
		c.send("topic://V.x", "red1 red2", with("colour", "red"))
		c.send("topic://V.x", "blue", with("colour", "blue"))
		c.send("topic://V.x.deeper", "red3", with("colour", "red"))
		w.drain("C.>", "red1 red2")
	})
}

func TestChainedCopyNamesTheLastLink(t *testing.T) {
	scenario(t, routes(`<compositeQueue name="a"><forwardTo><queue physicalName="b"/><queue physicalName="side"/></forwardTo></compositeQueue>
		<compositeQueue name="b"><forwardTo><queue physicalName="c"/></forwardTo></compositeQueue>`), func(w *world) {
		w.connect().send("a", "m")
		w.crashAll()
		w.equal("origins", []any{w.drain("side", "m")[0].Original(), w.drain("c", "m")[0].Original()}, "[queue://a queue://b]")
	})
}
