package main

import (
	"context"
	"encoding/json"
	"net/http"
)

type routesCommand struct {
	List listFlags `embed:""`
}

type route struct {
	From, To, Rule, Selector string
	Passed, Refused          uint64
}

type bridgeTraffic struct {
	Demand, InFlight, Forwarded, Received int64
	Problem                               string
}

type bridge struct {
	Name, Instance, Broker, Address, Direction string
	Open                                       bool
	bridgeTraffic
	Destinations []struct {
		Destination string
		bridgeTraffic
	}
}

func (c *routesCommand) Run(ctx context.Context, stdio Stdio) error {
	api := &c.List.API
	routes, err := readListing[route](ctx, api, "routes", query(), c.List.Limit)
	if err != nil {
		return err
	}
	var found struct {
		Items   []json.RawMessage
		Warning string
	}
	// An instance of the first release has no such route, and no bridges.
	if _, err := api.get(ctx, "bridges", nil, &found); err != nil && statusOf(err) != http.StatusNotFound {
		return err
	}
	var bridges listing[bridge]
	if err := bridges.add(found.Items); err != nil {
		return err
	}
	answer := struct {
		listing[route]
		Bridges []json.RawMessage `json:"bridges,omitempty"`
	}{routes, found.Items}
	return api.show(stdio.Out, answer, func(r *report) {
		routes.tabulate(r, "route", "FROM,TO,RULE,PASSED,REFUSED,SELECTOR", func(r route) []any {
			return []any{r.From, r.To, r.Rule, r.Passed, r.Refused, r.Selector}
		})
		for _, b := range bridges.items {
			b.describe(r, c.List.Limit)
		}
		if found.Warning != "" {
			r.line("Bridges may be missing: %s", found.Warning)
		}
	})
}

func (b *bridge) describe(r *report, limit uint) {
	way := map[string]string{"in": "from", "out": "to", "both": "to and from"}[b.Direction]
	if r.line(""); !b.Open {
		r.line("Bridge %s %s %s is down: %s", b.Name, way, b.Address, b.Problem)
		return
	}
	r.line("Bridge %s %s %s (%s) is open on %s: %s there, %d forwarded, %d in flight, %d received",
		b.Name, way, b.Broker, b.Address, b.Instance, count(b.Demand, "consumer"), b.Forwarded, b.InFlight, b.Received)
	var rows [][]any
	for _, d := range b.Destinations {
		if limit == 0 || uint(len(rows)) < limit {
			rows = append(rows, []any{d.Destination, d.Demand, d.Forwarded, d.InFlight, d.Received, d.Problem})
		}
	}
	if len(rows) > 0 {
		r.table("DESTINATION,DEMAND,FORWARDED,IN FLIGHT,RECEIVED,PROBLEM", rows)
	}
}
