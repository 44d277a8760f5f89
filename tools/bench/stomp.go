package main

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/bench/internal/load"
)

// driver loads a target for about the given time.
type driver func(context.Context, *target, time.Duration) ([]figure, error)

// persistent is the main load, which most others vary.
func persistent(changes ...func(*load.Spec)) load.Spec {
	s := load.Spec{Shape: load.Queue, Name: "bench", Queues: 1, Producers: 64, Window: 100, Consumers: 4, Persistent: true, Size: 1024}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func runLoad(ctx context.Context, addr string, spec load.Spec) (load.Result, error) {
	l, err := load.New(spec)
	if err != nil {
		return load.Result{}, err
	}
	return l.Run(ctx, addr)
}

func loadFigures(r load.Result) []figure {
	return []figure{
		{deliveryRate, float64(r.Delivered) / r.Elapsed.Seconds()},
		{receiptP50, millis(r.Receipt.Percentile(50))},
		{receiptP99, millis(r.Receipt.Percentile(99))},
		{"delivery p50, ms", millis(r.Delivery.Percentile(50))},
		{"delivery p99, ms", millis(r.Delivery.Percentile(99))},
		{"delivery p99.9, ms", millis(r.Delivery.Percentile(99.9))},
	}
}

func stomp(spec load.Spec) driver {
	return func(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
		spec.Duration = d
		l, err := load.New(spec)
		if err != nil {
			return nil, err
		}
		addr := t.front().STOMP
		if spec.AMQP {
			addr = t.front().AMQP
		}
		before := t.readSelf()
		result, err := l.Run(ctx, addr)
		if err != nil {
			return nil, err
		}
		used, err := t.used(before, t.readSelf(), result.Sent)
		return append(loadFigures(result), used...), err
	}
}

// cost counts the store requests at a steady rate of sends, which may be 0.
func cost(rate int) driver {
	return func(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
		d *= 3 // to take in checkpoints and collection
		spec := persistent(func(s *load.Spec) { s.Producers, s.Window, s.Rate, s.Duration = 1, 10_000, rate, d })
		load.Pool(spec.Size) // made outside the measured time
		before := t.readSelf()
		var result load.Result
		var err error
		if rate > 0 {
			if result, err = runLoad(ctx, t.front().STOMP, spec); err != nil {
				return nil, err
			}
		}
		err = pause.For(ctx, d-time.Since(before.at))
		after := t.readSelf()
		requests, seconds := after.requests.Since(before.requests), after.at.Sub(before.at).Seconds()
		figures := append(requestRates(requests, seconds),
			figure{deliveryRate, float64(result.Delivered) / seconds},
			figure{"kB PUT/s", float64(requests["PUT"].Up) / 1000 / seconds},
			figure{standardCost, s3Standard.monthly(requests, seconds)},
			figure{"S3 Express, USD a month", s3Express.monthly(requests, seconds)},
		)
		if linked := after.linkBytes - before.linkBytes; t.links != nil {
			figures = append(figures, figure{"kB between zones/s", float64(linked) / 1000 / seconds},
				figure{"between zones, USD a month", monthlyBetweenZones(linked, seconds)},
				figure{"S3 Standard and zones, USD a month", s3Standard.monthly(requests, seconds) + monthlyBetweenZones(linked, seconds)})
		}
		return figures, errors.Join(err, after.err)
	}
}

// backlog stores messages from one producer, kills the broker, and drains them from a new process.
func backlog(count, consumers int) driver {
	return func(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
		l, err := load.New(persistent(func(s *load.Spec) { s.Producers, s.Window, s.Consumers, s.Count = 1, 10_000, consumers, count }))
		if err != nil {
			return nil, err
		}
		b := t.front()
		fill, err := l.Fill(ctx, b.STOMP)
		if err != nil {
			return nil, err
		}
		filled := t.readSelf()
		b.Kill()
		var stored int64
		if t.bucket != nil {
			if stored, err = t.bucket.Size(ctx); err != nil {
				return nil, err
			}
		}
		if err := b.Start(ctx); err != nil {
			return nil, err
		}
		drain, err := l.Drain(ctx, b.STOMP)
		if err != nil {
			return nil, err
		}
		drained := t.readSelf()

		figures := []figure{
			{"messages", float64(drain.Delivered)},
			{"sends/s while filling", float64(fill.Sent) / fill.Elapsed.Seconds()},
			{"peak RSS while filling, MB", megabytes(filled.broker.PeakRSS)},
			{"ready after kill -9, ms", millis(b.StartedIn)},
			{deliveryRate, float64(drain.Delivered) / drain.Elapsed.Seconds()},
			{"peak RSS while draining, MB", megabytes(drained.broker.PeakRSS)},
		}
		if t.bucket != nil {
			figures = append(figures, figure{"stored, MB", megabytes(stored)})
		}
		if t.proxy != nil {
			gets := drained.requests.Since(filled.requests)["GET"]
			figures = append(figures, figure{"GETs since the kill", float64(gets.Requests)},
				figure{"bytes read per byte stored", float64(gets.Down) / float64(stored)})
		}
		return figures, errors.Join(filled.err, drained.err)
	}
}
