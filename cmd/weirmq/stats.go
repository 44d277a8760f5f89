package main

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// operatorCommands work through the HTTP API of any instance.
type operatorCommands struct {
	Trace   traceCommand   `cmd:"" help:"Print a message's story as a timeline."`
	History historyCommand `cmd:"" help:"List and search what has happened to messages."`
	Explain explainCommand `cmd:"" help:"Show where a message would go, without sending it."`
	Why     whyCommand     `cmd:"" help:"Say why a destination's messages are waiting."`

	Stats         statsCommand         `cmd:"" help:"Show the cluster's totals and its destinations."`
	Connections   connectionsCommand   `cmd:"" help:"List clients, with their rates and what they hold."`
	Consumers     consumersCommand     `cmd:"" help:"List consumers."`
	Routes        routesCommand        `cmd:"" help:"List the routes and the bridges, with their traffic."`
	Subscriptions subscriptionsCommand `cmd:"" help:"List durable subscriptions."`
	Instances     instancesCommand     `cmd:"" help:"List the instances."`
	Usage         usageCommand         `cmd:"" help:"Show what keeps the bucket's bytes."`

	Kick    kickCommand    `cmd:"" help:"Close connections, so that their messages return."`
	Pause   pauseCommand   `cmd:"" help:"Stop a queue's dispatch. It still takes messages."`
	Resume  resumeCommand  `cmd:"" help:"Restart a paused queue's dispatch."`
	Changes changesCommand `cmd:"" help:"List the purges, moves, retries and replays that are under way."`
	Cancel  cancelCommand  `cmd:"" help:"Stop one of those."`

	Browse browseCommand `cmd:"" help:"List messages without consuming them."`
	Purge  purgeCommand  `cmd:"" help:"Delete waiting messages."`
	Move   moveCommand   `cmd:"" help:"Move waiting messages to another destination."`
	Retry  retryCommand  `cmd:"" help:"Move dead letters back to where they came from."`
	Replay replayCommand `cmd:"" help:"Send messages of the history again."`
	Delete deleteCommand `cmd:"" help:"Delete a destination, a durable subscription or one message."`
	Backup backupCommand `cmd:"" help:"Copy one committed state of the broker to another store, which serve can then run on."`
	Export exportCommand `cmd:"" help:"Write messages and durable subscriptions as JSON Lines."`
	Import importCommand `cmd:"" help:"Add what an export holds, apart from what is already there."`
}

type listFlags struct {
	Limit uint     `default:"100" placeholder:"N" help:"How many to list, or 0 for all (default 100)."`
	API   apiFlags `embed:""`
}

type statsCommand struct {
	Destination string    `arg:"" optional:"" help:"A name or pattern, such as orders.> or topic://news."`
	Sort        string    `enum:"name,waiting,age,enqueued,stored" default:"name" help:"name, waiting, age, enqueued or stored."`
	List        listFlags `embed:""`
}

type overview struct {
	BrokerName, StoreTrouble, Warning                              string
	Instances, Connections, Waiting, InFlight, Scheduled, Prepared int
	Unrouted                                                       int
	MemoryUsed, MemoryLimit, StoredBytes                           size
	History                                                        *historyStatus
	MQTT                                                           *struct{ Clients, Sessions, Away, Retained int }
	Costs                                                          []struct {
		Class string
		Total float64
	}
}

type destinationFigures struct {
	Destination                                                    string
	Waiting, InFlight, Consumers, Enqueued, Dequeued, DeadLettered int
	OldestAgeSeconds                                               age
	StoredBytes                                                    size
	Paused                                                         bool
	BlockedProducers                                               map[string]int
}

func (c *statsCommand) Run(ctx context.Context, stdio Stdio) error {
	api := &c.List.API
	var o overview
	totals, err := api.get(ctx, "overview", nil, &o)
	if err != nil {
		return err
	}
	all, err := readListing[destinationFigures](ctx, api, "destinations", query("destination", c.Destination, "sort", c.Sort), c.List.Limit)
	if err != nil {
		return err
	}
	return api.show(stdio.Out, map[string]any{"overview": totals, "destinations": all}, func(r *report) {
		o.describe(r)
		r.line("")
		all.tabulate(r, "destination", "DESTINATION,WAITING,IN FLIGHT,OLDEST,CONSUMERS,ENQUEUED,DEQUEUED,DEAD,BLOCKED,STORED", func(d destinationFigures) []any {
			var blocked []string
			for _, limit := range slices.Sorted(maps.Keys(d.BlockedProducers)) {
				blocked = append(blocked, fmt.Sprintf("%d by %s", d.BlockedProducers[limit], limit))
			}
			return []any{d.Destination, d.Waiting, d.InFlight, d.OldestAgeSeconds, d.Consumers, d.Enqueued, d.Dequeued, d.DeadLettered, strings.Join(blocked, ", "), d.StoredBytes}
		})
		for _, d := range all.items {
			if d.Paused {
				r.line("%s is paused.", d.Destination)
			}
		}
	})
}

func (o *overview) describe(r *report) {
	r.line("Broker    %s: %s, %s", o.BrokerName, count(o.Instances, "instance"), count(o.Connections, "connection"))
	r.line("Messages  %d waiting, %d in flight, %d scheduled, %d dropped for want of a target", o.Waiting, o.InFlight, o.Scheduled, o.Unrouted)
	r.line("Memory    %s of %s", o.MemoryUsed, o.MemoryLimit)
	var costs []string
	for _, c := range o.Costs {
		costs = append(costs, fmt.Sprintf("$%.2f on %s", c.Total, c.Class))
	}
	r.line("Bucket    %s; a month at this rate costs %s", o.StoredBytes, strings.Join(costs, " or "))
	if o.History != nil {
		r.line("History   %s", o.History)
	}
	if m := o.MQTT; m != nil {
		r.line("MQTT      %s, %s (%d away), %s", count(m.Clients, "client"), count(m.Sessions, "lasting session"), m.Away, count(m.Retained, "retained message"))
	}
	if o.Prepared > 0 {
		r.line("Prepared  %s", count(o.Prepared, "transaction"))
	}
	for _, warning := range []string{o.StoreTrouble, o.Warning} {
		if warning != "" {
			r.line("Warning   %s", warning)
		}
	}
}

// printListing is all that a command does that only lists.
func printListing[T any](ctx context.Context, stdio Stdio, f *listFlags, noun string, parameters url.Values, heading string, row func(T) []any) error {
	all, err := readListing[T](ctx, &f.API, noun+"s", parameters, f.Limit)
	if err != nil {
		return err
	}
	return f.API.show(stdio.Out, all, func(r *report) { all.tabulate(r, noun, heading, row) })
}

type consumersCommand struct {
	Destination string    `arg:"" optional:"" help:"A name or pattern."`
	List        listFlags `embed:""`
}

func (c *consumersCommand) Run(ctx context.Context, stdio Stdio) error {
	type consumer struct {
		ID, Destination, Selector, ClientID, User, Protocol, Remote, Connection string
		Prefetch, InFlight                                                      int
		HeldSeconds                                                             age
	}
	return printListing(ctx, stdio, &c.List, "consumer", query("destination", c.Destination), "DESTINATION,CONSUMER,CLIENT,USER,FROM,IN FLIGHT,PREFETCH,SELECTOR,HELD,CONNECTION", func(c consumer) []any {
		return []any{c.Destination, c.ID, c.ClientID, c.User, c.Protocol + " " + c.Remote, c.InFlight, c.Prefetch, shorten(c.Selector, 80), c.HeldSeconds, c.Connection}
	})
}

type subscriptionsCommand struct {
	Topic string    `arg:"" optional:"" help:"A topic or pattern, such as topic://news."`
	Sort  *string   `enum:"name,waiting,age,stored" help:"name, waiting, age or stored."`
	List  listFlags `embed:""`
}

func (c *subscriptionsCommand) Run(ctx context.Context, stdio Stdio) error {
	type subscription struct {
		ClientID, Name, Destination, Selector string
		Active                                bool
		OfflineSince                          time.Time
		Waiting, InFlight                     int
		OldestAgeSeconds                      age
		StoredBytes                           size
	}
	topic := c.Topic
	if topic != "" && !strings.Contains(topic, "://") && !strings.HasPrefix(topic, "/topic/") {
		topic = "topic://" + topic
	}
	parameters := query("destination", topic)
	if c.Sort != nil {
		parameters.Set("sort", *c.Sort)
	}
	return printListing(ctx, stdio, &c.List, "subscription", parameters, "CLIENT ID,SUBSCRIPTION,TOPIC,STATE,WAITING,IN FLIGHT,SELECTOR,OLDEST,STORED", func(s subscription) []any {
		state := choose(s.Active, "active", "offline")
		if !s.OfflineSince.IsZero() {
			state += " since " + s.OfflineSince.Format(time.RFC3339)
		}
		return []any{s.ClientID, s.Name, s.Destination, state, s.Waiting, s.InFlight, shorten(s.Selector, 80), s.OldestAgeSeconds, s.StoredBytes}
	})
}

type usageCommand struct {
	Limit uint     `default:"100" placeholder:"N" help:"How many of the largest to list, up to 1000 (default 100)."`
	API   apiFlags `embed:""`
}

func (c *usageCommand) Run(ctx context.Context, stdio Stdio) error {
	var usage struct {
		StoredBytes size
		History     *historyStatus
		Total       int
		Items       []struct {
			Kind, Destination, ClientID, Name string
			Messages                          int
			StoredBytes                       size
			OldestAgeSeconds                  age
		}
	}
	answer, err := c.API.get(ctx, "usage", query("limit", strconv.Itoa(pageSize(c.Limit, 0))), &usage)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, func(r *report) {
		r.line("The bucket holds %s.", usage.StoredBytes)
		if usage.History != nil {
			r.line("Beside that, the history takes %s.", usage.History)
		}
		var rows [][]any
		for _, h := range usage.Items {
			rows = append(rows, []any{h.Kind, h.Destination, strings.TrimSpace(h.ClientID + " " + h.Name), h.Messages, h.StoredBytes, h.OldestAgeSeconds})
		}
		if len(rows) > 0 {
			r.table("KIND,DESTINATION,NAME,MESSAGES,STORED,OLDEST", rows)
		}
		if usage.Total > len(rows) {
			r.line("These are the largest %d of %d.", len(rows), usage.Total)
		}
	})
}
