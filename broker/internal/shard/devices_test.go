package shard_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

func (w *world) device(clientID string, d link.Device) (*client, link.Recollection) {
	w.Helper()
	d.Steals = true
	c, err := w.login(session.Login{ClientID: clientID, Device: &d})
	w.must(err)
	recalled, err := c.Recollection()
	w.must(err)
	return c, recalled
}

func will(body string) *segment.Message {
	return &segment.Message{Destination: named("wills"), Body: []byte(body), Persistent: true}
}

func retainedByDevice(m *segment.Message) {
	with(link.QoSProperty, "0")(m)
	with("ActiveMQ.Retain", "true")(m)
}

func TestWillsOfADeadInstanceArePublishedOnce(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.device("dead", link.Device{Will: will("dead")})
		w.device("delayed", link.Device{Will: will("delayed"), WillDelay: 60, Expiry: 100})
		w.device("returns", link.Device{Will: will("returns"), WillDelay: 60, Expiry: 100})
		polite, _ := w.device("polite", link.Device{Will: will("polite")})
		w.crashOwner()
		w.run(2 * link.Grace)
		w.drain("wills", "")

		polite.Part(0, false)
		polite.Close(nil)
		w.crashOwner() // before it has heard the goodbye
		w.run(aWhile)
		w.crashAll()
		w.run(2 * link.Grace)
		w.drain("wills", "dead")
		w.device("returns", link.Device{Expiry: 1})
		w.crashAll()
		w.run(time.Minute)
		w.drain("wills", "delayed")
		w.run(time.Minute)
		w.equal("what is left", w.shard.Figures().MQTT, shard.MQTTFigures{Wills: 1})
	})
}

func TestAPublishIsTakenOnceUntilItIsReleased(t *testing.T) {
	scenario(t, "", func(w *world) {
		lasting := link.Device{Expiry: link.Forever}
		c, _ := w.device("c", lasting)
		once := func(body string) *outcome {
			return c.start(func(r session.Reply) { c.SendOnce(c.message("q", body), 7, 1, r) })
		}
		sent := once("first")
		w.settle()
		w.crashOwner()
		w.must(w.await(sent))
		w.crashAll()
		c, recalled := w.device("c", lasting)
		w.equal("the session", recalled, link.Recollection{Present: true, Notes: []link.Recalled{{Subject: state.Subject{Packet: 7}}}})
		w.must(w.await(once("repeat")))
		c.do(func(r session.Reply) { c.Note(link.Note{Subject: state.Subject{Packet: 7}, Erase: true}, nil, r) })
		w.crashOwner()
		w.must(w.await(once("second")))
		w.drain("q", "first second")
	})
}

func TestAConnectionThatWasOutOfReachHasLostItsSession(t *testing.T) {
	scenario(t, "", func(w *world) {
		stale, _ := w.device("c", link.Device{Expiry: link.Forever})
		hub, name := w.hub, w.hubName
		hub.Detach()
		stale.SendOnce(stale.message("q", "stale"), 7, 1, nil)
		w.newHub()
		w.relink()
		current, _ := w.device("c", link.Device{Expiry: link.Forever})
		current.do(current.Close)

		w.hub, w.hubName = hub, name
		w.crashOwner()
		w.run(link.Grace)
		w.equal("closed", stale.Closed(), true)
		w.drain("q", "")
	})
}

func TestAStormOfLoginsSharesCommits(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.run(aWhile)
		before := w.requestCount(objstore.OpCreate)
		for i := range 500 {
			go func() {
				_ = w.hub.Open().Connect(w.Context(), session.Login{ClientID: fmt.Sprint(i), Device: &link.Device{Expiry: 60}})
			}()
		}
		w.run(aWhile)
		w.equal("sessions and PUTs", []int{w.shard.Figures().MQTT.Sessions, w.requestCount(objstore.OpCreate) - before}, "[500 1]")
	})
}

func TestAFleetsTopicsCostNothingButTheirRetainedMessages(t *testing.T) {
	scenario(t, "", func(w *world) {
		const topics = 6000
		c, _ := w.device("c", link.Device{})
		held := c.subscribe("topic://fleet.7.state")
		for i := range topics {
			c.Send(c.message(fmt.Sprintf("topic://fleet.%d.state", i), fmt.Sprint("s", i), padded(1000), transient, retainedByDevice), 1, nil)
			if i%500 == 499 {
				c.do(c.Sync)
			}
		}
		held.expect("s7")
		if f := w.shard.Figures(); len(f.Destinations) >= topics-1000 || f.MemoryUsed > w.memory {
			t.Errorf("there are %d destinations in %d bytes", len(f.Destinations), f.MemoryUsed)
		}
		w.run(3 * time.Minute)
		w.equal("destinations", len(w.shard.Figures().Destinations), 1)
		held.ackAll()
		for range 2 {
			w.run(3 * time.Minute)
			w.equal("destinations", len(w.shard.Figures().Destinations), 0)
			w.connect().send("topic://fleet.7.state", "order")
			held.expect("order")
			held.ackAll()
		}

		w.crashAll()
		w.run(time.Minute)
		c = w.connect()
		w.equal("destinations and retained messages", []int{len(w.shard.Figures().Destinations), w.shard.Figures().MQTT.Retained}, []int{0, topics})
		before := w.requestCount(objstore.OpGetRange)
		c.subscribe("topic://fleet.4321.>", link.Subscribe{Retroactive: true}).expect("s4321")
		if gets := w.requestCount(objstore.OpGetRange) - before; gets < 1 || gets > 2 {
			t.Errorf("one message took %d GETs", gets)
		}
		all := c.subscribe("topic://*.*.state", link.Subscribe{Retroactive: true})
		w.run(5 * time.Second)
		all.expect(series("s", topics))
	})
}

func TestATopicHasOneRetainedMessageWhoeverSetsIt(t *testing.T) {
	scenario(t, "", func(w *world) {
		device, _ := w.device("c", link.Device{})
		byApplication := with("ActiveMQ.Retain", "true")
		device.send("topic://a", "application", byApplication)
		device.post("topic://a", "replaced", retainedByDevice)
		device.send("topic://a", "device", retainedByDevice)
		device.send("topic://b", "device", retainedByDevice)
		device.send("topic://b", "application", byApplication)
		device.send("topic://c", "expires", retainedByDevice, expiring(time.Second))
		device.send("topic://d", "deleted", retainedByDevice)
		device.do(func(r session.Reply) { device.Delete(named("topic://d"), r) })
		w.crashAll()
		w.run(time.Minute)
		w.equal("retained by devices", w.shard.Figures().MQTT.Retained, 1)
		for topic, want := range map[string]string{"a": "device", "b": "application", "c": "", "d": ""} {
			w.connect().subscribe("topic://"+topic, link.Subscribe{Retroactive: true}).expect(want)
		}
		w.drain("ActiveMQ.DLQ", "")
	})
}

func TestRetainedNamesAreBounded(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.memory = 256 << 10
		w.crashOwner()
		c, _ := w.device("c", link.Device{})
		topic := func(i int) string { return fmt.Sprint("topic://", i, strings.Repeat("x", 1000)) }
		var err error
		for i := 0; err == nil && i < 200; i++ {
			err = w.await(c.post(topic(i), "new", retainedByDevice))
		}
		w.refused(err, link.OverLimit)
		c.send(topic(0), "replaced", retainedByDevice)
	})
}

func TestATopicThatWasSweptAwayNeedsNoRightToCreateIt(t *testing.T) {
	scenario(t, strings.ReplaceAll(secured, `admin="all"`, `admin="staff"`), func(w *world) {
		ann, err := w.login(session.Login{User: "ann", Password: "a", ClientID: "c", Device: &link.Device{}})
		w.must(err)
		orders := ann.subscribe("topic://open.named")
		ann.send("topic://open.retained", "state", retainedByDevice)
		ann.send("topic://open.forgotten", "m")
		w.run(3 * time.Minute)
		w.equal("destinations", len(w.shard.Figures().Destinations), 0)

		bob := w.as("bob", "")
		bob.send("topic://open.named", "order")
		orders.expect("order")
		bob.subscribe("topic://open.retained", link.Subscribe{Retroactive: true}).expect("state")
		w.refused(w.await(bob.post("topic://open.forgotten", "m")), link.Forbidden)
	})
}
