package shard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/objstore"
)

// stalled subscribes on a connection that never reads.
func (w *world) stalled(from string, prefetch int) *session.Session {
	s := w.hub.Open()
	go func() {
		_ = s.Connect(w.Context(), session.Login{})
		s.Subscribe(link.Subscribe{Destination: named(from), Prefetch: prefetch}, false, nil, nil)
		s.Flush()
	}()
	w.run(aWhile)
	return s
}

func TestHugeMessagesAreReadOnlyAsClientsTakeThem(t *testing.T) {
	scenario(t, "", func(w *world) {
		const queues, size = 5, 6 << 20
		w.connect().fill(queues, size, inTurn(queues))
		m := w.metered()
		for i := range queues - 1 {
			w.stalled(fmt.Sprint("q.", i), 1)
		}
		last := w.connect().subscribe(fmt.Sprint("q.", queues-1))
		last.expect("")
		w.equal("messages read for clients that take none", m.bytes.Load()/size, 3)
		// Those clients are closed, so that the others get their turn.
		w.consume(1, last)
		w.equal("messages read in all", m.bytes.Load()/size, queues)
		w.withinMemory()
	})
}

func TestSubscribersShareAHugeMessageThatWasPagedOut(t *testing.T) {
	scenario(t, "", func(w *world) {
		const count, size = 3, 5 << 20
		m := w.metered()
		var subs []*consumer
		for range 4 {
			subs = append(subs, w.connect().subscribe("topic://t", link.Subscribe{Prefetch: 1}))
		}
		w.connect().fill(count, size, to("topic://t", transient))
		if w.consume(count, subs...); m.bytes.Load()/size > count-1 {
			w.Errorf("%d messages were read", m.bytes.Load()/size)
		}
	})
}

func TestWindowsNarrowWhenManyClientsStopReading(t *testing.T) {
	scenario(t, "", func(w *world) {
		const queues, size = 6, 64 << 10
		w.connect().fill(queues*link.Window/size, size, inTurn(queues))
		for i := range queues {
			w.stalled(fmt.Sprint("q.", i), 1000)
		}
		if got := w.figures(fmt.Sprint("q.", queues-1)).InFlight; got == 0 || got*size > link.Window/4 {
			w.Errorf("%d messages are on their way to the last", got)
		}
	})
}

func TestAConsumerThatSettlesNothingIsStoppedUntilItDoes(t *testing.T) {
	scenario(t, "", func(w *world) {
		const count = 40_000
		w.memory = 1 << 20
		w.crashAll()
		c := w.connect()
		c.fill(count, 1, to("q"))
		sub := c.subscribe("q", link.Subscribe{Prefetch: count})
		w.run(10 * time.Second)
		if got := len(sub.take()); got < 32<<10 || got == count {
			w.Fatalf("it got %d of %d", got, count)
		}
		sub.ackAll()
		w.run(2 * time.Second)
		w.equal("waiting", w.figures("q").Waiting, 0)
	})
}

// fireAndForget sends non-persistent messages without waiting for any.
func (c *client) fireAndForget(name string, count int) *outcome {
	sent := new(outcome)
	go func() {
		for i := range count {
			m := c.message(name, "", transient, padded(1024))
			if m.CorrelationID = fmt.Sprint(i); i < count-1 {
				c.Send(m, 0, nil)
			} else {
				c.Send(m, 0, sent.reply())
			}
		}
		c.Flush()
	}()
	return sent
}

func TestAProducerIsSlowedForAConsumerThatKeepsUp(t *testing.T) {
	scenario(t, "", func(w *world) {
		sub := w.connect().subscribe("q", link.Subscribe{Prefetch: 100})
		w.connect().fireAndForget("q", 2*backlog)
		w.consume(2*backlog, sub)
		w.equal("reads", w.requestCount(objstore.OpGetRange), 0)
		w.equal("it was paced", w.shard.Figures().Blocks[shard.ConsumerPace] > 0, true)
	})
}

func TestAStalledConsumerDoesNotHoldAProducer(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.stalled("topic://t", 100)
		sent := w.connect().fireAndForget("topic://t", 2*backlog)
		w.run(aWhile)
		done, err := sent.result()
		w.must(err)
		w.equal("all were taken", done, true)
	})
}
