package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/mqttclient"
	"github.com/weirmq/weirmq/tools/internal/payload"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

func mqttScenarios() []scenario {
	sides := func(l mqttLoad) []side {
		return []side{{"WeirMQ", weirMQ{}, l.drive}, {"mosquitto", mosquitto{}, l.drive}, {"ActiveMQ", activeMQ{mqtt: true}, l.drive}}
	}
	return []scenario{
		{name: "mqtt-qos1", about: "MQTT at QoS 1, 64 publishers with 100 outstanding, 4 persistent subscribers that each take a quarter; mosquitto stores nothing before it acknowledges",
			goal: "5× ActiveMQ", headline: deliveryRate, sides: sides(mqttLoad{qos: 1, publishers: 64, window: 100, subscribers: 4, topics: 4})},
		{name: "mqtt-qos0", about: "MQTT at QoS 0, one publisher that stays at most 10,000 ahead of 10 subscribers",
			goal: "ahead of both", headline: deliveryRate, sides: sides(mqttLoad{publishers: 1, window: 10_000, subscribers: 10, topics: 1})},
	}
}

type mosquitto struct{}

func (mosquitto) name() string { return "mosquitto" }

func (mosquitto) start(ctx context.Context, t *target) error {
	b, err := rig.NewMosquitto(t.dir)
	if err != nil {
		return err
	}
	return t.add(ctx, b)
}

// mqttLoad spreads publishers and subscribers evenly over some topics. Every
// subscriber must get each message of its topic once, intact and in order.
type mqttLoad struct {
	qos                             uint8
	publishers, subscribers, topics int
	window                          int // unacknowledged, or at QoS 0 undelivered
}

// mqttRun is one run of a load.
type mqttRun struct {
	mqttLoad
	pool      *payload.Pool
	until     time.Time
	sent      atomic.Int64
	delivered []atomic.Int64 // by subscriber
}

func (l mqttLoad) drive(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	r := &mqttRun{mqttLoad: l, pool: load.Pool(1024), delivered: make([]atomic.Int64, l.subscribers)}
	for i := range l.subscribers {
		conn, err := dialMQTT(ctx, t.front(), mqttclient.Login{ClientID: fmt.Sprint("subscriber-", i), Lasting: l.qos > 0})
		if err == nil {
			err = conn.Subscribe(r.topic(i), l.qos, nil)
		}
		if err != nil {
			return nil, err
		}
		go func() { hangUp(r.receive(conn, i)) }()
	}
	var publishers []*mqttclient.Conn
	for i := range l.publishers {
		conn, err := dialMQTT(ctx, t.front(), mqttclient.Login{ClientID: fmt.Sprint("publisher-", i)})
		if err != nil {
			return nil, err
		}
		publishers = append(publishers, conn)
	}
	before := t.readSelf()
	r.until = before.at.Add(d)
	var group errgroup.Group
	for i, conn := range publishers {
		group.Go(func() error { return r.publish(ctx, conn, i) })
	}
	err := group.Wait()
	deliveries := r.sent.Load() * int64(l.subscribers/l.topics)
	if err == nil {
		err = r.await(ctx, deliveries)
	}
	if err != nil {
		return nil, errors.Join(context.Cause(ctx), err)
	}
	after := t.readSelf()
	used, err := t.used(before, after, r.sent.Load())
	// The last acknowledgements must arrive, or the next run would get their messages.
	return append([]figure{{deliveryRate, float64(deliveries) / after.at.Sub(before.at).Seconds()}}, used...), errors.Join(err, pause.For(ctx, min(d, time.Second)))
}

// dialMQTT returns a connection that lasts as long as the context.
func dialMQTT(ctx context.Context, b *rig.Broker, login mqttclient.Login) (*mqttclient.Conn, error) {
	conn, err := mqttclient.Dial(ctx, b.MQTT, login)
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
	}
	return conn, err
}

func (r *mqttRun) topic(client int) string { return fmt.Sprint("bench/", client%r.topics) }

func (r *mqttRun) publish(ctx context.Context, conn *mqttclient.Conn, publisher int) error {
	const burst = 64 // messages in one write at QoS 0
	p := mqttclient.Packet{Topic: []byte(r.topic(publisher)), QoS: r.qos}
	for sent, done := 0, 0; ; {
		going := time.Now().Before(r.until)
		for n := 0; going && sent-done < r.window && (r.qos > 0 || n < burst); n++ {
			p.ID, p.Payload = uint16(sent%30_000+1), r.pool.Append(p.Payload[:0], payload.ID{Producer: uint32(publisher), Seq: uint32(sent)})
			conn.Publish(p)
			sent++
		}
		switch err := conn.Flush(); {
		case err != nil || !going && (r.qos == 0 || done == sent):
			r.sent.Add(int64(sent))
			return err
		case r.qos > 0:
			for more := true; more; more = conn.Waiting() {
				if _, err := conn.Read(); err != nil {
					return err
				}
				done++
			}
		default:
			if done = r.slowest(); sent-done >= r.window {
				_ = pause.For(ctx, time.Millisecond) // the end of the context closes the connection
			}
		}
	}
}

func (r *mqttRun) slowest() int {
	least := r.delivered[0].Load()
	for i := range r.delivered {
		least = min(least, r.delivered[i].Load())
	}
	return int(least)
}

func (r *mqttRun) receive(conn *mqttclient.Conn, subscriber int) error {
	checker, next := r.pool.Checker(), make([]uint32, r.publishers)
	for {
		p, err := conn.Read()
		if err != nil {
			return err
		}
		id, intact := checker.Check(p.Payload)
		if !intact || int(id.Producer)%r.topics != subscriber%r.topics || id.Seq != next[id.Producer] || p.QoS != r.qos {
			return fmt.Errorf("audit failed: subscriber %d got message %d of publisher %d damaged, out of turn or at QoS %d", subscriber, id.Seq, id.Producer, p.QoS)
		}
		if next[id.Producer]++; p.QoS > 0 {
			conn.Answer(mqttclient.Puback, p.ID)
		}
		r.delivered[subscriber].Add(1)
	}
}

// await waits for so many deliveries, as long as any keep coming.
func (r *mqttRun) await(ctx context.Context, deliveries int64) error {
	const patience = 30 * time.Second
	for last, since := int64(-1), time.Now(); ; {
		var total int64
		for i := range r.delivered {
			total += r.delivered[i].Load()
		}
		switch {
		case total == deliveries:
			return nil
		case total != last:
			last, since = total, time.Now()
		case time.Since(since) > patience:
			return fmt.Errorf("audit failed: %d of %d deliveries came", total, deliveries)
		}
		if err := pause.For(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}
