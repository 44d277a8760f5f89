package httpapi

import (
	"cmp"
	"net/http"

	"github.com/weirmq/weirmq/broker/internal/operate"
)

var connectionOrders = []string{"age", "sendRate", "sendByteRate", "deliveryRate", "inFlight", "held"}

func (r *request) aboutConnections(op operate.Op) (operate.Request, error) {
	q, err := r.question(op)
	q.Login, q.Protocol, q.Instance = r.query.Get("user"), r.query.Get("protocol"), r.query.Get("instance")
	return q, err
}

func listConnections(r *request) error {
	q, err := r.aboutConnections(operate.Connections)
	if err != nil {
		return err
	}
	return r.relay(q)
}

func kick(r *request) error {
	q, err := r.aboutConnections(operate.Kick)
	dryRun, dryErr := r.dryRun()
	if err = cmp.Or(err, dryErr); err != nil {
		return err
	}
	if dryRun {
		q = rehearsalOf(q)
	}
	var kicked operate.Kicked
	if err := r.ask(q, &kicked); err != nil {
		return err
	}
	if r.tally(kicked.Count); kicked.Count == 0 && kicked.Reason == "" {
		return failure(http.StatusNotFound, "no open connection matches; it may have closed, and a client that only sends over HTTP has none")
	}
	return r.answer(kicked)
}
