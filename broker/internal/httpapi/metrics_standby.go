package httpapi

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/weirmq/weirmq/broker/internal/cluster"
)

type (
	ofConfirmation = cluster.Confirmation
	ofShipments    struct{ all, acrossZones int64 }
)

var (
	confirmationMeasures = []measure[ofConfirmation]{
		{"standby.wanted", "", "1 if the owner runs with --confirm standby.", false, func(c ofConfirmation) float64 { return oneIf(c.Mode == cluster.ByStandby) }},
		{"standby.confirming", "", "1 while the standby confirms, and 0 while the bucket does.", false,
			func(c ofConfirmation) float64 { return oneIf(c.Mode == cluster.ByStandby && c.Fallback == "") }},
		{"standby.tail", "By", "Batches that the standby has and the bucket does not.", false, func(c ofConfirmation) float64 { return float64(c.TailBytes) }},
		{"standby.tail_age", "s", "Age of the oldest of those.", false, func(c ofConfirmation) float64 { return c.TailAge }},
		{"standby.tail_lost_time", "s", "When an owner last took over without the standby's tail, since 1970; 0 if none ever has.", false, lastLoss},
	}
	shipmentMeasures = []measure[ofShipments]{
		{"standby.received", "By", "What this instance has been sent as the standby, compressed.", true, func(s ofShipments) float64 { return float64(s.all) }},
		{"standby.received_across_zones", "By", "Of that, what did not come from the same --zone.", true, func(s ofShipments) float64 { return float64(s.acrossZones) }},
	}
)

func lastLoss(c ofConfirmation) float64 {
	if len(c.LostTails) == 0 {
		return 0
	}
	return float64(c.LostTails[len(c.LostTails)-1].Noticed) / 1000
}

// measureStandby returns the function that observes the standby's metrics.
func (a *API) measureStandby(r *registry) func(context.Context, metric.Observer) {
	observeConfirmation, observeShipments := register(r, confirmationMeasures), register(r, shipmentMeasures)
	return func(ctx context.Context, o metric.Observer) {
		var s ofShipments
		s.all, s.acrossZones = a.Node.Shipped()
		observeShipments(o, s)
		if confirmation, owner := a.Node.Confirmation(ctx); owner {
			observeConfirmation(o, confirmation)
		}
	}
}
