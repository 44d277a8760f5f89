package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
)

// question is what one instance asks of all. With no field set, it asks how they are.
type question struct {
	Traces  *traceQuery  `json:",omitempty"`
	Bridges *bridgeQuery `json:",omitempty"`
	Changes *changeQuery `json:",omitempty"`
	Verdict *verdict     `json:",omitempty"`
	Lender  string       `json:",omitempty"` // the instance that the verdict is for
}

type answer struct {
	Spans      []telemetry.Span `json:",omitempty"`
	Bridges    []network.Status `json:",omitempty"`
	Reasons    []operate.Reason `json:",omitempty"`
	Changes    []progress       `json:",omitempty"`
	Store      []storeUse       `json:",omitempty"`
	Sessions   int              `json:",omitempty"`
	LeaseEnded bool             `json:",omitempty"`
	Problem    string           `json:",omitempty"`

	Departures []cluster.Departure `json:",omitempty"`
}

// Answer is this instance's part in a cluster.Node's Gather.
func (a *API) Answer(ctx context.Context, encoded []byte) []byte {
	var q question
	var own answer
	err := json.Unmarshal(encoded, &q)
	switch {
	case err != nil:
	case q.Traces != nil:
		own.Spans = a.ownSpans(*q.Traces)
	case q.Bridges != nil:
		own = a.ownBridges(*q.Bridges)
	case q.Changes != nil:
		own.Changes = a.changes.answer(*q.Changes)
	case q.Verdict == nil:
		own.Store, own.Sessions = a.rates.since(a.billedUse(), time.Now()), a.Hub.Figures().Sessions
		own.Departures, err = a.Node.Departures(), a.Ready()
	case q.Lender == a.Hub.Instance():
		err = a.leases.settle(ctx, *q.Verdict)
		own.LeaseEnded = errors.Is(err, errLeaseEnded)
	}
	if err != nil {
		own.Problem = err.Error()
	}
	encoded, _ = json.Marshal(own) // it has only plain fields
	return encoded
}

// gather returns the answers that came, and an error if some did not. Cut off from the others, an instance still answers itself.
func (a *API) gather(ctx context.Context, q question) (map[string]answer, error) {
	encoded, _ := json.Marshal(q) // it has only plain fields
	raw, err := a.Node.Gather(ctx, encoded)
	if len(raw) == 0 {
		raw = map[string][]byte{a.Hub.Instance(): a.Answer(ctx, encoded)}
	}
	answers := map[string]answer{}
	for instance, text := range raw {
		var one answer
		if json.Unmarshal(text, &one) == nil { // an instance that is still starting says nothing
			answers[instance] = one
		}
	}
	return answers, err
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

type overview struct {
	BrokerName string    `json:"brokerName"`
	Instance   string    `json:"instance"`
	Version    string    `json:"version"`
	User       string    `json:"user,omitempty"`
	Time       time.Time `json:"time"`
	Instances  int       `json:"instances"`

	Departures []cluster.Departure `json:"departures,omitempty"`
	shard.Totals
	Store   []storeUse      `json:"store"`
	History *history.Status `json:"history,omitempty"`
	Costs   []cost          `json:"costs"`
	Warning string          `json:"warning,omitempty"`
}

func (a *API) overview(r *request) error {
	o := overview{BrokerName: a.Config().BrokerName, Instance: a.Hub.Instance(), Version: a.Version, User: r.access.User}
	if err := r.ask(operate.Request{Op: operate.Totals}, &o.Totals); err != nil {
		return err
	}
	o.Time = time.Now().UTC()
	answers, err := a.gather(r.Context(), question{})
	o.Instances, o.Warning = len(answers), textOf(err)
	for _, one := range answers {
		o.Store, o.Departures = addUse(o.Store, one.Store), append(o.Departures, one.Departures...)
	}
	o.Departures = cluster.MergeDepartures(o.Departures)
	o.Store = slices.DeleteFunc(o.Store, func(u storeUse) bool { return u.Operation == toStandby && u.Bytes == 0 })
	stored := o.StoredBytes
	if o.History = a.historyStatus(r); o.History != nil {
		stored += o.History.StoredBytes
	}
	o.Costs = estimate(o.Store, stored)
	return r.answer(o)
}

type instance struct {
	cluster.Instance
	Connections int    `json:"connections"`
	Problem     string `json:"problem,omitempty"`
}

func (a *API) instances(r *request) error {
	members, err := a.Node.Instances(r.Context())
	if err != nil {
		return err
	}
	answers, err := a.gather(r.Context(), question{})
	page := operate.Page[instance]{Total: len(members)}
	for _, member := range members {
		one, answered := answers[member.ID]
		if !answered {
			one.Problem = cmp.Or(textOf(err), "it is starting")
		}
		page.Items = append(page.Items, instance{member, one.Sessions, one.Problem})
	}
	return r.answer(page)
}
