package network_test

import (
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
)

func TestMessagesFollowConsumersBothWaysUnchanged(t *testing.T) {
	const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	b := plain(t, "b")
	a := plain(t, "a", connector(b, `name="move" duplex="true"`))
	for queue, way := range map[string][2]*site{"out": {a, b}, "in": {b, a}} {
		here, there := way[0], way[1]
		sent := here.connect().send("/queue/"+queue, "x", "priority:7", "expires:9000000000000", "traceparent:"+traceparent).
			subscribe("/queue/"+queue, "browser:true").next()
		here.await("/api/v1/why?destination="+queue, "Bridge move to "+there.name+" forwards nothing")
		got := there.connect().subscribe("/queue/" + queue).next()
		for _, header := range []string{"body", "message-id", "timestamp", "priority", "expires", "traceparent", "redelivered"} {
			if got[header] != sent[header] {
				t.Errorf("%s: %s was %q and is %q", queue, header, sent[header], got[header])
			}
		}
	}
	a.await("/api/v1/bridges", `"broker":"b"`, `"direction":"both"`, `"dialled":true`,
		`{"destination":"queue://in","demand":0,"inFlight":0,"forwarded":0,"received":1}`,
		`{"destination":"queue://out","demand":1,"inFlight":0,"forwarded":1,"received":0}`)
	a.await("/metrics", `weirmq_bridges{state="open"} 1`, "weirmq_bridge_demand 1", `weirmq_bridge_messages_total{direction="out"} 1`)
	b.await("/api/v1/traces/"+strings.Split(traceparent, "-")[1], `"network.protocol.name":"bridge"`, "move_a_inbound_b")
}

func TestIncludedExcludedAndStaticDestinations(t *testing.T) {
	b := plain(t, "b")
	a := plain(t, "a", connector(b, "",
		`<dynamicallyIncludedDestinations><queue physicalName="shop.>"/></dynamicallyIncludedDestinations>`,
		`<excludedDestinations><queue physicalName="shop.secret"/></excludedDestinations>`,
		`<staticallyIncludedDestinations><queue physicalName="pushed"/></staticallyIncludedDestinations>`))
	sender := a.connect().send("/queue/other", "stays").send("/queue/shop.secret", "stays").send("/queue/pushed", "unasked")
	b.await("/api/v1/destinations?destination=pushed", `"waiting":1`)
	far := b.connect().subscribe("/queue/other").subscribe("/queue/shop.>")
	sender.send("/queue/shop.new", "crosses")
	far.expect("crosses")
	for _, queue := range []string{"other", "shop.secret"} {
		a.await("/api/v1/why?destination="+queue, `"waiting":1`, "does not carry it")
	}
}

func TestAPlainBridgeCarriesOneWay(t *testing.T) {
	b := plain(t, "b")
	a := plain(t, "a", connector(b, `prefetchSize="7"`))
	b.connect().send("/queue/back", "stays").subscribe("/queue/forth")
	a.connect().subscribe("/queue/back")
	a.await("/api/v1/consumers?destination=forth", `"protocol":"bridge"`, `"prefetch":7`)
	b.await("/api/v1/bridges", `"direction":"in"`)
	b.await("/api/v1/destinations?destination=back", `"waiting":1`, `"consumers":0`)
}

func TestTTLsBoundAChain(t *testing.T) {
	c := plain(t, "c")
	b := plain(t, "b", connector(c, `networkTTL="2"`))
	a := plain(t, "a", connector(b, `networkTTL="1"`))
	far := c.connect().subscribe("/queue/q")
	b.awaitDemand("queue://q", 1)
	b.connect().subscribe("/queue/later") // news that comes after that of the bridge's consumer
	a.awaitDemand("queue://later", 1)
	a.awaitDemand("queue://q", 0)

	a.reload(connector(b, `consumerTTL="2"`))
	a.connect().send("/queue/q", "two hops")
	far.expect("two hops")
	b.await("/api/v1/destinations?destination=q", `"dequeued":1`) // or the reload would give it back

	b.reload(connector(c, `name="short" consumerTTL="2" messageTTL="1"`))
	b.await("/api/v1/bridges", `"name":"short"`, `"total":2`)
	a.connect().send("/queue/q", "stops at b")
	b.await("/api/v1/destinations?destination=q", `"waiting":1`)
	b.connect().send("/queue/q", "one hop")
	far.expect("one hop")
}

func TestANearConsumerIsNotHiddenBehindAFarOne(t *testing.T) {
	d := plain(t, "d")
	c := plain(t, "c", connector(d, `networkTTL="2"`))
	b := plain(t, "b", connector(c, `networkTTL="2"`))
	a := plain(t, "a", connector(b, `networkTTL="2"`))
	d.connect().subscribe("/queue/q") // too far for a
	b.awaitDemand("queue://q", 1)
	c.connect().subscribe("/queue/q")
	a.awaitDemand("queue://q", 1)
}

func TestNothingCirclesInARing(t *testing.T) {
	ring := []*site{plain(t, "a"), plain(t, "b"), plain(t, "c")}
	var listeners []*client
	for i, s := range ring {
		s.reload(connector(ring[(i+1)%3], `networkTTL="-1"`))
		listeners = append(listeners, s.connect().subscribe("/topic/t"))
	}
	for _, s := range ring {
		s.awaitDemand("topic://t", 2)
	}
	for _, body := range []string{"one", "two", "three"} {
		ring[0].connect().send("/topic/t", body)
		for _, l := range listeners {
			l.expect(body)
		}
	}
	ring[0].await("/api/v1/bridges", `"forwarded":3`)
	ring[2].await("/metrics", `weirmq_bridge_messages_total{direction="out"} 0`)
}

func TestSelectorsCrossOnlyWithoutConduits(t *testing.T) {
	for conduit, stays := range map[string]string{"true": `"waiting":0`, "false": `"waiting":1`} {
		b := plain(t, "b")
		a := plain(t, "a", connector(b, `conduitSubscriptions="`+conduit+`"`))
		a.connect().send("/queue/q", "blue", "colour:blue").send("/queue/q", "red", "colour:red")
		b.connect().subscribe("/queue/q", "selector:colour = 'red'").expect("red")
		a.await("/api/v1/destinations?destination=q", stays, `"inFlight":0`)
	}
}

func TestALocalConsumerComesFirstWithDecreasedPriority(t *testing.T) {
	b := plain(t, "b")
	a := plain(t, "a", connector(b, `decreaseNetworkConsumerPriority="true"`))
	b.connect().subscribe("/queue/q")
	a.await("/api/v1/consumers?destination=q", `"priority":-5`)
	a.connect().subscribe("/queue/q").send("/queue/q", "1").send("/queue/q", "2").send("/queue/q", "3").expect("1", "2", "3")
}

func TestADurableSubscriberMissesNothingWhileTheBridgeIsDown(t *testing.T) {
	const durable = "activemq.subscriptionName:d"
	for _, attributes := range []string{"", `dynamicOnly="true"`} {
		b := plain(t, "b")
		a := plain(t, "a", connector(b, attributes))
		b.connect("client-id:app").subscribe("/topic/t", durable).call("DISCONNECT")
		a.await("/api/v1/subscriptions", "NC-DS_a_t", `"active":true`)
		a.reload("")
		a.await("/api/v1/bridges", `"total":0`)
		a.connect().send("/topic/t", "while").send("/topic/t", "down")
		a.reload(connector(b, attributes))
		back := b.connect("client-id:app").subscribe("/topic/t", durable).expect("while", "down")

		back.call("UNSUBSCRIBE", "id:/topic/t").call("UNSUBSCRIBE", "id:/topic/t", durable)
		a.await("/api/v1/subscriptions", `"total":0`)
	}
}

func TestAReplyFindsItsTemporaryQueue(t *testing.T) {
	b := plain(t, "b")
	a := plain(t, "a", connector(b, `duplex="true"`))
	asker := a.connect().subscribe("/temp-queue/r").send("/queue/q", "question", "reply-to:/temp-queue/r")
	server := b.connect().subscribe("/queue/q")
	replyTo := server.next()["reply-to"]
	b.await("/api/v1/destinations?kind=temp-queue", `"consumers":1`)
	server.send(strings.ReplaceAll(replyTo, ":", `\c`), "answer")
	asker.expect("answer").call("DISCONNECT")
	b.await("/api/v1/destinations?kind=temp-queue", `"total":0`)
}

func TestAMessageGoesBackOnlyWithReplay(t *testing.T) {
	const replay = `<destinationPolicy><policyMap><policyEntries><policyEntry queue="replayed"><networkBridgeFilterFactory>
		<conditionalNetworkBridgeFilterFactory replayWhenNoConsumers="true"/>
	</networkBridgeFilterFactory></policyEntry></policyEntries></policyMap></destinationPolicy>`
	b := start(t, "b", replay, broker.Options{})
	a := plain(t, "a", replay, connector(b, `duplex="true"`))
	strand := func(from, to *site, queue string) {
		to.connect().subscribe("/queue/"+queue, "ack:client").expect("m").call("DISCONNECT")
		from.awaitDemand("queue://"+queue, 0)
	}
	a.connect().send("/queue/stuck", "m").send("/queue/replayed", "m")
	strand(a, b, "stuck")
	a.connect().subscribe("/queue/stuck")
	b.await("/api/v1/why?destination=stuck", `"waiting":1`, "replayWhenNoConsumers is off")

	strand(a, b, "replayed")
	strand(b, a, "replayed")
	strand(a, b, "replayed") // b has seen it before, and it is no repeat
}
