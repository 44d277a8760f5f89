package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

type purgeCommand struct {
	Queue     string            `arg:"" optional:"" help:"A queue's name."`
	Durable   subscriptionFlags `embed:""`
	Scheduled bool              `help:"The messages that wait for their time, of all destinations or the one named."`
	Filter    filterFlags       `embed:""`
	Change    changeFlags       `embed:""`
}

func (c *purgeCommand) source() source  { return source{c.Queue, c.Durable, c.Scheduled} }
func (c *purgeCommand) Validate() error { return c.source().validate() }

func (c *purgeCommand) Run(ctx context.Context, stdio Stdio) error {
	return c.Change.carryOut(ctx, stdio, removal(c.source(), c.Filter))
}

func removal(from source, filter filterFlags) change {
	c := change{http.MethodPost, "messages/purge", from.query(), filter, "Delete", "Deleted", " from " + from.String()}
	switch {
	case from.scheduled:
		if c.method, c.path = http.MethodDelete, "schedule"; !filter.given() {
			c.parameters.Set("all", "true")
		}
	case filter.given():
		c.method, c.path = http.MethodDelete, "messages"
	}
	return c
}

type moveCommand struct {
	From    string            `arg:"" help:"A queue's name, or the topic of a durable subscription."`
	To      string            `arg:"" help:"A queue's name, or topic://NAME. Its routes apply."`
	Durable subscriptionFlags `embed:""`
	Filter  filterFlags       `embed:""`
	Change  changeFlags       `embed:""`
}

func (c *moveCommand) Run(ctx context.Context, stdio Stdio) error {
	from := source{destination: c.From, subscriptionFlags: c.Durable}
	return c.Change.carryOut(ctx, stdio,
		change{http.MethodPost, "messages/move", from.query("to", c.To), c.Filter, "Move", "Moved", fmt.Sprintf(" from %s to %s", from, c.To)})
}

type retryCommand struct {
	Queue  string      `arg:"" optional:"" default:"ActiveMQ.DLQ" help:"The dead letter queue (default ActiveMQ.DLQ)."`
	Filter filterFlags `embed:""`
	Change changeFlags `embed:""`
}

func (c *retryCommand) Run(ctx context.Context, stdio Stdio) error {
	return c.Change.carryOut(ctx, stdio,
		change{http.MethodPost, "messages/retry", query("destination", c.Queue), c.Filter, "Retry", "Retried", " from " + c.Queue})
}

type deleteCommand struct {
	Destination string            `arg:"" optional:"" help:"A queue's name, or topic://NAME."`
	Durable     subscriptionFlags `embed:""`
	Scheduled   bool              `help:"Cancel the scheduled message that --id or --entry names."`
	Message     pickFlags         `embed:""`
	Change      changeFlags       `embed:""`
}

func (c *deleteCommand) source() source { return source{c.Destination, c.Durable, c.Scheduled} }

func (c *deleteCommand) Validate() error {
	switch {
	case c.Destination != "" && c.Durable.Subscription != "":
		return errors.New("name either a destination or a subscription")
	case c.Scheduled && !c.Message.given():
		return errors.New("--scheduled needs --id or --entry; purge --scheduled cancels many")
	case c.Change.AllCopies && c.Message.ID == nil:
		return errCopiesNeedID
	}
	return c.source().validate()
}

func (c *deleteCommand) Run(ctx context.Context, stdio Stdio) error {
	doomed, api := c.source(), &c.Change.Order.API
	if c.Message.given() {
		return c.Change.carryOut(ctx, stdio, removal(doomed, filterFlags{pickFlags: c.Message}))
	}
	whole := change{method: http.MethodDelete, path: choose(c.Destination == "", "subscriptions", "destinations"), parameters: doomed.query()}
	planned, err := c.Change.rehearse(ctx, whole)
	if err != nil {
		return err
	}
	along := "all its messages"
	if planned != nil {
		along = count(planned.Count, "message")
	}
	if isTopic(c.Destination) {
		along += " and its idle durable subscriptions"
	}
	if c.Change.DryRun {
		return api.show(stdio.Out, planned.raw, func(r *report) { r.line("Would delete %s with %s.", doomed, along) })
	}
	if err = c.Change.Order.agree(ctx, stdio, fmt.Sprintf("Delete %s with %s?", doomed, along)); err == nil {
		_, err = api.call(ctx, whole.method, whole.path, whole.parameters, nil, nil)
	}
	if err != nil {
		return err
	}
	return api.show(stdio.Out, map[string]bool{"deleted": true}, func(r *report) { r.line("Deleted %s.", doomed) })
}
