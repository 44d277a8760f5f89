package shard_test

import (
	"testing"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

func (c *consumer) allow(total int64) {
	c.Allow(total)
	c.client.Flush()
}

func TestCreditFromTheClientSurvivesAChangeOfOwner(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		sub := c.subscribe("q", link.Subscribe{Prefetch: -1})
		c.send("q", "a b c")
		sub.allow(2)
		sub.expect("a b")
		sub.ackAll()
		sub.expect("")
		sub.allow(9)
		sub.expect("c")
		sub.allow(4)
		w.crashOwner()
		c.send("q", "d e")
		sub.expect("d")
	})
}

func TestADrainWaitsForColdMessages(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.connect().send("q", "a b", with("kind", "wanted"))
		w.connect().send("q", "other")
		w.crashAll()
		sub := w.connect().subscribe("q", link.Subscribe{Prefetch: -1, Selector: "kind = 'wanted'"})
		for _, step := range []struct {
			total int64
			want  string
		}{{1, "a (end)"}, {9, "b (end)"}, {9, "(end)"}} {
			sub.Allow(step.total)
			tag := sub.Drain()
			sub.client.Flush()
			got := sub.expect(step.want)
			w.equal("the tag of the end", got[len(got)-1].Tag, tag)
		}
	})
}

func TestAMessageThatIsGivenBackGoesToWhoeverHasRoom(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.send("q", "a b c")
		first := c.subscribe("q", link.Subscribe{Prefetch: -1})
		first.allow(3)
		got := first.expect("a b c")
		note := segment.Properties("").With("note", segment.StringValue("tried"))
		c.do(func(r session.Reply) {
			first.Ack(session.Ack{First: got[0].Tag, Last: got[0].Tag, Outcome: link.Failed, Amendment: note}, r)
		})
		first.settle(got[2], link.Failed)
		first.settle(got[1], link.Released)
		again := w.drain("q", "b c a")
		w.equal("counts and note", []any{again[0].Deliveries, again[1].Deliveries, again[2].Deliveries, property(again[2], "note")}, "[0 1 1 tried]")
	})
}
