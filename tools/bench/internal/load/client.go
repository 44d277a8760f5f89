package load

import (
	"errors"
	"os"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/internal/payload"
)

// client is one producer or consumer, with what it measured.
type client struct {
	load *Load
	conn *stompclient.Conn

	last              time.Time // of the latest receipt or delivery
	receipt, delivery Latencies
}

// produce keeps a window of sends outstanding, and returns when all are confirmed.
func (c *client) produce(producer int, began time.Time) error {
	l, spec, plan := c.load, c.load.spec, c.load.audit.plan
	batch := 1 // sends per receipt
	if !spec.Persistent && spec.Rate == 0 {
		batch = max(1, spec.Window/4)
	}
	id := payload.ID{Run: l.audit.run, Producer: uint32(producer)}
	defer func() { l.sent[producer] = id.Seq }()
	// turn is the next message's place among those of all producers.
	turn := func() int { return int(id.Seq)*spec.Producers + producer }
	exhausted := func() bool { return spec.Count > 0 && turn() >= spec.Count }

	var body []byte
	for awaited := 0; ; {
		now, due := time.Now(), began
		if spec.Rate > 0 {
			due = began.Add(time.Duration(float64(turn()) / float64(spec.Rate) * float64(time.Second)))
		}
		finished := exhausted() || spec.Count == 0 && max(now.Sub(began), due.Sub(began)) >= spec.Duration
		hasRoom := !finished && (awaited+1)*batch <= spec.Window
		if finished && awaited == 0 {
			return nil
		}
		if hasRoom && !due.After(now) {
			// The receipt's id is the send time, so nothing has to be remembered.
			id.Sent = max(now.Sub(l.epoch), id.Sent+1)
			for n, receipt := 1, uint64(0); receipt == 0; n++ {
				body = l.audit.pool.Append(body[:0], id)
				lane := plan.lanes[plan.laneOf(id)]
				if id.Seq++; n == batch || exhausted() {
					receipt = uint64(id.Sent)
				}
				c.conn.Send(body, receipt, lane...)
			}
			awaited++
			continue
		}

		if spec.Rate > 0 {
			if !hasRoom {
				due = time.Time{}
			}
			_ = c.conn.SetReadDeadline(due) // on a closed connection, Read fails too
		}
		f, err := c.conn.Read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		} else if err != nil {
			return err
		}
		awaited--
		l.receipts.Add(1)
		c.last = f.Arrived
		c.receipt.record(f.Arrived.Sub(l.epoch) - time.Duration(f.Receipt()))
	}
}

// consume subscribes, calls subscribed, and audits deliveries until stop.
func (c *client) consume(consumer int, subscribed func()) error {
	l := c.load
	witness := l.audit.witness(consumer)
	see := func(f *stompclient.Frame) {
		if id, ok := witness.see(f.Body); ok {
			c.last = f.Arrived
			c.delivery.record(f.Arrived.Sub(l.epoch) - id.Sent)
		}
	}
	take := func(f *stompclient.Frame) {
		see(f)
		if l.spec.Persistent {
			c.conn.Ack(f.Header("ack"))
		}
	}

	// A connection's frames take effect in order, so the last receipt stands for all.
	subscriptions := witness.consumer.subscriptions
	for _, headers := range subscriptions[1:] {
		c.conn.Write("SUBSCRIBE", headers...)
	}
	err := c.conn.Call(take, "SUBSCRIBE", subscriptions[0]...)
	subscribed()
	for err == nil {
		var f *stompclient.Frame
		if f, err = c.conn.Read(); err == nil {
			take(f)
		}
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	// The receipt proves that the acknowledgements arrived. A message before it is one too many.
	_ = c.conn.SetReadDeadline(time.Time{})
	return c.conn.Call(see, "DISCONNECT")
}

// stop ends consume from another goroutine.
func (c *client) stop() { _ = c.conn.SetReadDeadline(time.Now()) }
