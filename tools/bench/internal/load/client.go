package load

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/weirmq/weirmq/tools/internal/payload"
)

// connection is a protocol's part in a load.
type connection interface {
	io.Closer
	SetReadDeadline(time.Time) error
	// send asks for a receipt unless its id is 0.
	send(lane []string, body []byte, receipt uint64)
	receipt() (receipt, error)
	// consume subscribes, calls subscribed, and takes deliveries until the read deadline.
	consume(subscriptions [][]string, subscribed func(), see func(body []byte, arrived time.Time)) error
}

type receipt struct {
	id      uint64
	arrived time.Time
}

// client is one producer or consumer, with what it measured.
type client struct {
	load *Load
	conn connection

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
		finished := exhausted() || l.finished.Load() || spec.Count == 0 && max(now.Sub(began), due.Sub(began)) >= spec.Duration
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
				c.conn.send(lane, body, receipt)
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
		r, err := c.conn.receipt()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		} else if err != nil {
			return err
		}
		awaited--
		l.receipts[producer].Add(1)
		c.last = r.arrived
		c.receipt.record(r.arrived.Sub(l.epoch) - time.Duration(r.id))
	}
}

// consume subscribes, calls subscribed, and audits deliveries until stop.
func (c *client) consume(consumer int, subscribed func()) error {
	witness := c.load.audit.witness(consumer)
	return c.conn.consume(witness.consumer.subscriptions, subscribed, func(body []byte, arrived time.Time) {
		if id, ok := witness.see(body); ok {
			c.last = arrived
			c.delivery.record(arrived.Sub(c.load.epoch) - id.Sent)
		}
	})
}

// stop ends consume from another goroutine.
func (c *client) stop() { _ = c.conn.SetReadDeadline(time.Now()) }
