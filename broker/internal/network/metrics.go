package network

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// counts are messages that the side that got them has confirmed.
type counts struct{ forwarded, received atomic.Int64 }

// Measure reports the bridges as metrics. The counts are the instance's, since other brokers choose their bridges' names.
func (n *Network) Measure(meter metric.Meter) error {
	with := func(key, value string) metric.ObserveOption {
		return metric.WithAttributes(attribute.String(key, value))
	}
	_, bridgesErr := meter.Int64ObservableUpDownCounter("weirmq.bridges", metric.WithUnit("{bridge}"),
		metric.WithDescription("Bridges to other brokers on this instance, by state."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			byOpen := map[bool]int64{}
			for _, s := range n.statuses(false) {
				byOpen[s.Open]++
			}
			o.Observe(byOpen[true], with("state", "open"))
			o.Observe(byOpen[false], with("state", "down"))
			return nil
		}))
	_, demandErr := meter.Int64ObservableUpDownCounter("weirmq.bridge.demand", metric.WithUnit("{consumer}"),
		metric.WithDescription("Consumers at other brokers that this instance's bridges serve."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			var total int64
			for _, s := range n.statuses(false) {
				total += int64(s.Demand)
			}
			o.Observe(total)
			return nil
		}))
	_, messagesErr := meter.Int64ObservableCounter("weirmq.bridge.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that have crossed this instance's bridges, by direction."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(n.counts.forwarded.Load(), with("direction", "out"))
			o.Observe(n.counts.received.Load(), with("direction", "in"))
			return nil
		}))
	return errors.Join(bridgesErr, demandErr, messagesErr)
}
