package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// subscriptionFlags name a durable subscription in place of a queue.
type subscriptionFlags struct {
	ClientID     string `name:"client-id" and:"subscription" placeholder:"ID" help:"The client id of a durable subscription."`
	Subscription string `and:"subscription" placeholder:"NAME" help:"That subscription's name."`
}

// source is the queue, subscription or schedule whose messages a command is about.
type source struct {
	destination string
	subscriptionFlags
	scheduled bool
}

func (s source) validate() error {
	if s.destination == "" && s.Subscription == "" && !s.scheduled {
		return errors.New("name a queue, or give --client-id and --subscription")
	}
	if s.scheduled && s.Subscription != "" {
		return errors.New("--scheduled and --subscription do not go together")
	}
	return nil
}

func (s source) query(more ...string) url.Values {
	return query(append(more, "destination", s.destination, "clientId", s.ClientID, "subscription", s.Subscription)...)
}

func (s source) String() string {
	switch {
	case s.scheduled:
		return "the schedule" + choose(s.destination == "", "", " for "+s.destination)
	case s.Subscription != "":
		return fmt.Sprintf("subscription %q of client %q", s.Subscription, s.ClientID)
	}
	return s.destination
}

// filterFlags pick some of the messages. They are pointers so that an empty one, as from an unset variable, never means all.
type filterFlags struct {
	Selector *string `placeholder:"EXPR" help:"Only the messages that match this JMS selector."`
	ID       *string `name:"id" placeholder:"ID" help:"Only the message with this id."`
}

func (f filterFlags) addTo(parameters url.Values) (words string, err error) {
	for _, filter := range []struct {
		name, words string
		value       *string
	}{{"id", " with the id ", f.ID}, {"selector", " that match ", f.Selector}} {
		if filter.value == nil {
			continue
		}
		if strings.TrimSpace(*filter.value) == "" {
			return "", fmt.Errorf("--%s is empty", filter.name)
		}
		parameters.Set(filter.name, *filter.value)
		words += filter.words + *filter.value
	}
	return words, nil
}

type browseCommand struct {
	Queue     string            `arg:"" optional:"" help:"A queue's name."`
	Durable   subscriptionFlags `embed:""`
	Scheduled bool              `help:"The messages that wait for their time, of all destinations or the one named."`
	Filter    filterFlags       `embed:""`
	List      listFlags         `embed:""`
}

type listedMessage struct {
	ID, Destination, Body, Encoding, HeldBy string
	Size                                    size
	Timestamp                               int64
	Due                                     time.Time
	Properties                              []struct{ Name, Value string }
}

func (c *browseCommand) source() source  { return source{c.Queue, c.Durable, c.Scheduled} }
func (c *browseCommand) Validate() error { return c.source().validate() }

func (c *browseCommand) Run(ctx context.Context, stdio Stdio) error {
	api, limit := &c.List.API, c.List.Limit
	parameters := c.source().query("maxBody", choose(api.JSON, "0", "256"))
	if _, err := c.Filter.addTo(parameters); err != nil {
		return err
	}
	var all listing[listedMessage]
	for read := 0; ; {
		var page struct {
			Depth int
			Items []json.RawMessage
			Next  string
		}
		parameters.Set("limit", strconv.Itoa(pageSize(limit, read)))
		_, err := api.get(ctx, choose(c.Scheduled, "schedule", "messages"), parameters, &page)
		if err == nil && !api.JSON {
			err = all.add(page.Items)
		}
		for i := 0; err == nil && api.JSON && i < len(page.Items); i++ {
			err = printJSON(stdio.Out, page.Items[i])
		}
		if read += len(page.Items); err != nil {
			return err
		}
		if page.Next == "" || limit > 0 && uint(read) >= limit {
			if api.JSON {
				return nil
			}
			return api.show(stdio.Out, nil, func(r *report) { c.describe(r, &all, page.Next != "") })
		}
		parameters.Set("after", page.Next)
	}
}

func (c *browseCommand) describe(r *report, all *listing[listedMessage], more bool) {
	all.tabulate(r, "message", choose(c.Scheduled, "ID,DUE,DESTINATION,SIZE,PROPERTIES,BODY", "ID,SENT,STATE,SIZE,PROPERTIES,BODY"), func(m listedMessage) []any {
		var properties []string
		for _, p := range m.Properties {
			properties = append(properties, p.Name+"="+p.Value)
		}
		when, state := time.UnixMilli(m.Timestamp).UTC().Format(time.RFC3339), choose(m.HeldBy == "", "waiting", "in flight")
		if c.Scheduled {
			when, state = m.Due.Format(time.RFC3339), m.Destination
		} else if m.Timestamp == 0 {
			when = ""
		}
		return []any{m.ID, when, state, m.Size, shorten(strings.Join(properties, " "), 80), shorten(cmp.Or(m.Body, "("+m.Encoding+")"), 60)}
	})
	if more {
		r.line("There may be more; --limit 0 shows all.")
	}
}

// orderFlags belong to every command that destroys or moves something.
type orderFlags struct {
	Yes bool     `short:"y" help:"Do not ask first."`
	API apiFlags `embed:""`
}

func (f *orderFlags) agree(ctx context.Context, stdio Stdio, question string) error {
	if f.Yes || confirm(ctx, stdio, cell(question)) {
		return nil
	}
	return errors.New("nothing was changed; --yes goes on without asking")
}

// change asks "VERB the waiting messages REST?", gives the order and says what it has done.
func (f *orderFlags) change(ctx context.Context, stdio Stdio, method, path string, parameters url.Values, filter filterFlags, verb, rest, done string) error {
	words, err := filter.addTo(parameters)
	if err == nil {
		err = f.agree(ctx, stdio, verb+choose(words == "", " all waiting messages", " the waiting messages"+words)+rest+"?")
	}
	if err != nil {
		return err
	}
	var changed struct {
		Count, Skipped, InFlight int
		Reason                   string
	}
	answer, err := f.API.call(ctx, method, path, parameters, nil, &changed)
	if err != nil {
		return err
	}
	err = f.API.show(stdio.Out, answer, func(r *report) {
		r.line("%s %s.", done, count(changed.Count, "message"))
		if changed.InFlight > 0 {
			r.line("In flight to consumers, and left alone: %d.", changed.InFlight)
		}
		if changed.Skipped == 0 && changed.Reason != "" {
			r.line("Note: %s.", changed.Reason)
		}
	})
	if err == nil && changed.Skipped > 0 {
		return fmt.Errorf("%s stayed; the first because %s", count(changed.Skipped, "message"), changed.Reason)
	}
	return err
}

type purgeCommand struct {
	Queue     string            `arg:"" optional:"" help:"A queue's name."`
	Durable   subscriptionFlags `embed:""`
	Scheduled bool              `help:"The messages that wait for their time, of all destinations or the one named."`
	Filter    filterFlags       `embed:""`
	Order     orderFlags        `embed:""`
}

func (c *purgeCommand) source() source  { return source{c.Queue, c.Durable, c.Scheduled} }
func (c *purgeCommand) Validate() error { return c.source().validate() }

func (c *purgeCommand) Run(ctx context.Context, stdio Stdio) error {
	method, path, parameters := http.MethodPost, "messages/purge", c.source().query()
	switch {
	case c.Scheduled:
		method, path = http.MethodDelete, "schedule"
		parameters.Set("all", "true")
	case c.Filter.ID != nil:
		method, path = http.MethodDelete, "messages"
	}
	return c.Order.change(ctx, stdio, method, path, parameters, c.Filter, "Delete", " from "+c.source().String(), "Deleted")
}

type moveCommand struct {
	From    string            `arg:"" help:"A queue's name, or the topic of a durable subscription."`
	To      string            `arg:"" help:"A queue's name, or topic://NAME. Its routes apply."`
	Durable subscriptionFlags `embed:""`
	Filter  filterFlags       `embed:""`
	Order   orderFlags        `embed:""`
}

func (c *moveCommand) Run(ctx context.Context, stdio Stdio) error {
	from := source{destination: c.From, subscriptionFlags: c.Durable}
	return c.Order.change(ctx, stdio, http.MethodPost, "messages/move", from.query("to", c.To), c.Filter, "Move", fmt.Sprintf(" from %s to %s", from, c.To), "Moved")
}

type retryCommand struct {
	Queue  string      `arg:"" optional:"" default:"ActiveMQ.DLQ" help:"The dead letter queue (default ActiveMQ.DLQ)."`
	Filter filterFlags `embed:""`
	Order  orderFlags  `embed:""`
}

func (c *retryCommand) Run(ctx context.Context, stdio Stdio) error {
	return c.Order.change(ctx, stdio, http.MethodPost, "messages/retry", query("destination", c.Queue), c.Filter, "Move", " from "+c.Queue+" back to where they came from", "Retried")
}

type deleteCommand struct {
	Destination string            `arg:"" optional:"" help:"A queue's name, or topic://NAME."`
	Durable     subscriptionFlags `embed:""`
	ID          *string           `name:"id" placeholder:"ID" help:"Delete only the message with this id."`
	Order       orderFlags        `embed:""`
}

func (c *deleteCommand) source() source {
	return source{destination: c.Destination, subscriptionFlags: c.Durable}
}

func (c *deleteCommand) Validate() error {
	if c.Destination != "" && c.Durable.Subscription != "" {
		return errors.New("name either a destination or a subscription")
	}
	return c.source().validate()
}

func (c *deleteCommand) Run(ctx context.Context, stdio Stdio) error {
	doomed := c.source()
	if c.ID != nil {
		return c.Order.change(ctx, stdio, http.MethodDelete, "messages", doomed.query(), filterFlags{ID: c.ID}, "Delete", " from "+doomed.String(), "Deleted")
	}
	path, along := "subscriptions", "all its messages"
	if c.Destination != "" {
		path, along = "destinations", "all its messages and idle durable subscriptions"
	}
	err := c.Order.agree(ctx, stdio, fmt.Sprintf("Delete %s with %s?", doomed, along))
	if err == nil {
		_, err = c.Order.API.call(ctx, http.MethodDelete, path, doomed.query(), nil, nil)
	}
	if err != nil {
		return err
	}
	return c.Order.API.show(stdio.Out, map[string]bool{"deleted": true}, func(r *report) { r.line("Deleted %s.", doomed) })
}
