package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/internal/mqttclient"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

type fleetCheck struct {
	Devices int `default:"10000" help:"How many devices connect."`
}

func (f fleetCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{store: onS3, peers: 1}, f.drive, 0)
}

func deviceTopic(device int, leaf string) string { return fmt.Sprintf("fleet/%07d/%s", device, leaf) }

// drive connects the devices to the owner, kills that, and has them all come back at once to the other instance.
func (f fleetCheck) drive(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
	ctx, hangUp := context.WithTimeout(ctx, 10*time.Minute)
	defer hangUp()
	conns := make([]*mqttclient.Conn, f.Devices)
	each := func(atOnce int, do func(device int) error) error {
		var group errgroup.Group
		group.SetLimit(atOnce)
		for i := range conns {
			group.Go(func() error { return do(i) })
		}
		return group.Wait()
	}
	connect := func(b *rig.Broker, i int) (err error) {
		conns[i], err = dialMQTT(ctx, b, mqttclient.Login{ClientID: fmt.Sprint("device-", i), Lasting: true, Buffer: 256})
		return err
	}
	if err := each(1000, func(i int) error {
		if err := connect(t.owner(), i); err != nil {
			return err
		}
		return conns[i].Subscribe(deviceTopic(i, "orders"), 1, nil)
	}); err != nil {
		return nil, err
	}
	rss, err := t.settledRSS(ctx)
	figures := []figure{{"devices", float64(f.Devices)}, {"RSS with all connected, MB", rss}}
	if err != nil || len(t.brokers) < 2 {
		return figures, err
	}

	before, killed := t.proxy.Counts(), time.Now()
	t.owner().Kill()
	t.entry = 1
	if err := each(-1, func(i int) error {
		conns[i].Close()
		for connect(t.front(), i) != nil {
			if err := pause.For(ctx, 100*time.Millisecond); err != nil {
				return err
			}
		}
		if !conns[i].Resumed {
			return fmt.Errorf("device %d has lost its session", i)
		}
		return nil
	}); err != nil {
		return figures, err
	}
	figures = append(figures, figure{"all back after kill -9, ms", millis(time.Since(killed))},
		figure{"PUTs meanwhile", float64(t.proxy.Counts().Since(before)["PUT"].Requests)})

	if err := publishEach(ctx, t.front(), f.Devices, func(i int) mqttclient.Packet {
		return mqttclient.Packet{Topic: []byte(deviceTopic(i, "orders")), Payload: []byte("report")}
	}); err != nil {
		return figures, err
	}
	err = each(100, func(i int) error {
		if p, err := conns[i].Read(); err != nil || string(p.Topic) != deviceTopic(i, "orders") {
			return errors.Join(fmt.Errorf("device %d did not get its order", i), err)
		}
		return nil
	})
	usage, usageErr := t.front().Usage()
	return append(figures, figure{"peak RSS of the instance that they came to, MB", megabytes(usage.PeakRSS)}), errors.Join(err, usageErr)
}

// publishEach publishes so many messages at QoS 1, and waits until all are acknowledged.
func publishEach(ctx context.Context, b *rig.Broker, count int, message func(i int) mqttclient.Packet) error {
	const window = 5000
	conn, err := dialMQTT(ctx, b, mqttclient.Login{ClientID: "filler"})
	if err != nil {
		return err
	}
	defer conn.Close()
	for sent, done := 0, 0; done < count && err == nil; done++ {
		for ; sent < count && sent-done < window; sent++ {
			p := message(sent)
			p.ID, p.QoS = uint16(sent%(2*window)+1), 1
			conn.Publish(p)
		}
		_, err = conn.Read()
	}
	return err
}

type retainedCheck struct {
	Topics int    `default:"1000000" help:"Topics, each with a retained message of about 100 bytes."`
	Memory string `default:"64MiB" help:"WeirMQ's --memory."`
}

func (r retainedCheck) Run(ctx context.Context, c *capacityCommand) error {
	return c.check(ctx, weirMQ{store: onS3, flags: []string{"--memory", r.Memory}}, r.drive, 0)
}

func deviceState(device int) []byte {
	random := rand.New(rand.NewPCG(1, uint64(device)))
	return fmt.Appendf(nil, `{"device":%d,"firmware":"4.%d","battery":%d,"position":[%f,%f],"token":"%016x"}`,
		device, random.IntN(20), random.IntN(100), 90*random.Float64(), 180*random.Float64(), random.Uint64())
}

func (r retainedCheck) drive(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
	ctx, hangUp := context.WithTimeout(ctx, 10*time.Minute)
	defer hangUp()
	if t.proxy == nil {
		return nil, errors.New("this broker has no bucket to measure")
	}
	b, order, began := t.front(), rand.New(rand.NewPCG(2, 3)).Perm(r.Topics), time.Now()
	if err := publishEach(ctx, b, r.Topics, func(i int) mqttclient.Packet {
		return mqttclient.Packet{Topic: []byte(deviceTopic(order[i], "state")), Retain: true, Payload: deviceState(order[i])}
	}); err != nil {
		return nil, err
	}
	rate, filled := float64(r.Topics)/time.Since(began).Seconds(), t.readSelf()
	b.Kill()
	if err := b.Start(ctx); err != nil {
		return nil, err
	}
	figures := []figure{{"retained topics", float64(r.Topics)}, {"publishes/s while filling", rate},
		{"peak RSS while filling, MB", megabytes(filled.broker.PeakRSS)}, {"ready after kill -9, ms", millis(b.StartedIn)}}
	gets, err := lookUp(ctx, t, min(r.Topics, 200), r.Topics)
	if err != nil {
		return figures, err
	}
	after := t.readSelf()
	return append(figures, figure{"GETs to find one, median", median(gets)}, figure{"the most, whatever else was read meanwhile", slices.Max(gets)},
		figure{"peak RSS since the kill, MB", megabytes(after.broker.PeakRSS)}), errors.Join(filled.err, after.err)
}

// lookUp subscribes to some of the topics, and returns the GETs that the broker made during each, for whatever reason.
func lookUp(ctx context.Context, t *target, count, topics int) (gets []float64, err error) {
	conn, err := dialMQTT(ctx, t.front(), mqttclient.Login{ClientID: "reader"})
	for i := 0; i < count && err == nil; i++ {
		device, before := i*(topics/count), t.proxy.Counts()
		var p mqttclient.Packet
		if err = conn.Subscribe(deviceTopic(device, "state"), 0, nil); err == nil {
			p, err = conn.Read()
		}
		if err == nil && (!p.Retain || string(p.Payload) != string(deviceState(device))) {
			err = fmt.Errorf("device %d has the state %q", device, p.Payload)
		}
		gets = append(gets, float64(t.proxy.Counts().Since(before)["GET"].Requests))
	}
	return gets, err
}
