package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// clientFlags pick connections. They have no variables: WEIRMQ_USER is the operator, who is not to be kicked.
type clientFlags struct {
	ClientID *string  `name:"client-id" env:"-" placeholder:"ID" help:"Only the connection with this client id."`
	Users    []string `name:"user" env:"-" sep:"none" placeholder:"NAME" help:"Only this user's connections. With a password it is your login, as elsewhere; give it twice for both, or log in by WEIRMQ_USER."`
	askFlags
	proofFlags
}

// resolve tells the user who logs in from the one whose connections are meant.
func (f *clientFlags) resolve() (api apiFlags, parameters url.Values, words string, err error) {
	login, others := os.Getenv("WEIRMQ_USER"), []string{}
	for _, user := range f.Users {
		if strings.Contains(user, ":") {
			login = user
		} else {
			others = append(others, user)
		}
	}
	if login == "" && f.Password != "" && len(others) > 0 {
		login, others = others[0], others[1:]
	}
	var meant *string
	if len(others) > 1 {
		return api, nil, "", errors.New("--user names several users; give one, and your own login as NAME:PASSWORD")
	} else if len(others) == 1 {
		meant = &others[0]
	}
	parameters = url.Values{}
	words, err = narrow(parameters, filter{"client-id", "clientId", " of client ", f.ClientID}, filter{"user", "user", " of user ", meant})
	return apiFlags{askFlags: f.askFlags, Login: loginFlags{login, f.proofFlags}}, parameters, words, err
}

type connection struct {
	ID, ClientID, User, Protocol, Remote, Instance, LastSentTo string

	Since                                 time.Time
	SendRate, SendByteRate, DeliveryRate  float64
	Consumers, InFlight, BlockedProducers int
	HeldSeconds                           age
	Holds                                 []string
}

const connectionHeading = "CONNECTION,CLIENT ID,USER,FROM,INSTANCE,AGE,SENDS,LAST TO,RECEIVES,CONSUMERS,IN FLIGHT,HELD,HOLDS"

func (c connection) row() []any {
	var connected age
	if !c.Since.IsZero() {
		connected = age(max(time.Since(c.Since), time.Millisecond).Seconds())
	}
	sends := perSecond(c.SendRate)
	if sends != "" {
		sends += fmt.Sprintf(" (%s/s)", size(c.SendByteRate))
	}
	if c.BlockedProducers > 0 {
		sends = strings.TrimSpace(sends + " blocked")
	}
	return []any{c.ID, c.ClientID, c.User, c.Protocol + " " + c.Remote, c.Instance, connected,
		sends, c.LastSentTo, perSecond(c.DeliveryRate), c.Consumers, c.InFlight, c.HeldSeconds, strings.Join(c.Holds, " ")}
}

func perSecond(rate float64) string {
	return choose(rate == 0, "", fmt.Sprintf(choose(rate < 10, "%.1f/s", "%.0f/s"), rate))
}

type connectionsCommand struct {
	Destination string      `arg:"" optional:"" help:"Only the clients that consume from or send to this name or pattern."`
	Sort        string      `enum:"age,sends,bytes,receives,in-flight,held" default:"age" help:"age, sends, bytes, receives, in-flight or held. The largest comes first."`
	Search      string      `placeholder:"TEXT" help:"Only those with this text in their id, client id, user or address."`
	Protocol    string      `placeholder:"NAME" help:"Only those of openwire, stomp, amqp, mqtt or http."`
	Instance    string      `placeholder:"ID" help:"Only those of this instance."`
	Limit       uint        `default:"100" placeholder:"N" help:"How many to list, or 0 for all (default 100)."`
	Clients     clientFlags `embed:""`
}

var connectionOrders = map[string]string{
	"age": "age", "sends": "sendRate", "bytes": "sendByteRate", "receives": "deliveryRate", "in-flight": "inFlight", "held": "held",
}

func (c *connectionsCommand) Run(ctx context.Context, stdio Stdio) error {
	api, parameters, _, err := c.Clients.resolve()
	if err != nil {
		return err
	}
	maps.Copy(parameters, query("destination", c.Destination, "sort", connectionOrders[c.Sort], "search", c.Search, "protocol", c.Protocol, "instance", c.Instance))
	return printListing(ctx, stdio, &listFlags{c.Limit, api}, "connection", parameters, connectionHeading, connection.row)
}

type kickCommand struct {
	Connection *string     `arg:"" optional:"" help:"A connection's id, as connections, consumers and why give it."`
	DryRun     bool        `help:"Only list what it would close."`
	Yes        bool        `short:"y" help:"Do not ask first."`
	Clients    clientFlags `embed:""`
}

// kicked is the connections that a kick has closed, or would.
type kicked struct {
	outcome
	Connections []connection
}

func (c *kickCommand) Run(ctx context.Context, stdio Stdio) error {
	api, parameters, words, err := c.Clients.resolve()
	switch {
	case err != nil:
		return err
	case c.Connection != nil && strings.TrimSpace(*c.Connection) == "":
		return errors.New("the connection's id is empty")
	case c.Connection != nil:
		parameters.Set("id", *c.Connection)
	case len(parameters) == 0:
		return errors.New("name the connections by id, --client-id or --user; a --user with a password only logs in")
	}
	kick := func(dryRun bool) (k kicked, err error) {
		if parameters.Del("dryRun"); dryRun {
			parameters.Set("dryRun", "true")
		}
		k.raw, err = api.call(ctx, http.MethodDelete, "connections", parameters, nil, &k)
		return k, err
	}
	if !c.Yes && !c.DryRun {
		planned, err := kick(true)
		if err != nil {
			return err
		}
		var r report
		planned.tabulate(&r)
		fmt.Fprint(stdio.Err, r.String())
		question := fmt.Sprintf("Close %s%s, with %s in flight?", count(planned.Count, "connection"), words, count(planned.InFlight, "message"))
		if err := new(orderFlags).agree(ctx, stdio, question); err != nil {
			return err
		}
	}
	k, err := kick(c.DryRun)
	if err == nil {
		err = api.show(stdio.Out, k.raw, func(r *report) { k.describe(r, c.DryRun) })
	}
	if err == nil && k.Skipped > 0 {
		return fmt.Errorf("%s cannot be closed; the first because %s", count(k.Skipped, "connection"), k.Reason)
	}
	return err
}

func (k *kicked) describe(r *report, planned bool) {
	if planned {
		k.tabulate(r)
	}
	r.line("%s %s, with %s in flight.", choose(planned, "Would close", "Closed"), count(k.Count, "connection"), count(k.InFlight, "message"))
	if k.Skipped == 0 && k.Reason != "" {
		r.line("Note: %s.", k.Reason)
	}
}

func (k *kicked) tabulate(r *report) {
	shown := listing[connection]{items: k.Connections}
	if shown.tabulate(r, "connection", connectionHeading, connection.row); k.Count > len(k.Connections) {
		r.line("And %d more.", k.Count-len(k.Connections))
	}
}
