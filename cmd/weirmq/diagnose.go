package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type explainCommand struct {
	Destination   string            `arg:"" help:"A queue's name, or topic://NAME."`
	Header        []header          `short:"H" sep:"none" placeholder:"NAME=VALUE" help:"A header of the message, as for send."`
	Type          map[string]string `short:"T" placeholder:"NAME=TYPE" help:"A header's type if it is not a string, as a JMS client could send it: int, long, double, boolean and so on."`
	NonPersistent bool              `help:"Explain a non-persistent message."`
	API           apiFlags          `embed:""`
}

type explanation struct {
	Destination string
	Due         time.Time
	Hops        []struct{ From, To, Rule, Selector, Refusal string }
	Targets     []struct {
		Destination string
		Exists      bool
		Policy      map[string]string
		Takers      []struct {
			Name, Selector, Reason string
			Takes                  bool
		}
	}
	Notes []string
}

// messageFields are the headers that are not properties, by their names in STOMP and in JMS.
var messageFields = map[string]string{
	"correlation-id": "correlationId", "JMSCorrelationID": "correlationId", "type": "type", "JMSType": "type", "JMSXGroupID": "groupId",
	"reply-to": "replyTo", "JMSReplyTo": "replyTo", "priority": "priority", "JMSPriority": "priority", "persistent": "persistent",
	"expires": "expiration", "JMSExpiration": "expiration", "timestamp": "timestamp", "JMSTimestamp": "timestamp", "JMSXGroupSeq": "groupSequence",
}

func (c *explainCommand) message() ([]byte, error) {
	message := map[string]any{"destination": c.Destination, "persistent": !c.NonPersistent, "timestamp": time.Now().UnixMilli()}
	var properties []map[string]string
	for _, h := range c.Header {
		switch field := messageFields[h.name]; field {
		case "":
			properties = append(properties, map[string]string{"name": h.name, "type": c.Type[h.name], "value": h.value})
		case "persistent":
			message[field] = strings.EqualFold(strings.TrimSpace(h.value), "true")
		case "priority", "expiration", "timestamp", "groupSequence":
			n, err := strconv.ParseInt(strings.TrimSpace(h.value), 10, 64)
			if err != nil {
				return nil, fmt.Errorf("the header %s must be a whole number", h.name)
			}
			message[field] = n
		default:
			message[field] = h.value
		}
	}
	for name := range c.Type {
		if !slices.ContainsFunc(properties, func(p map[string]string) bool { return p["name"] == name }) {
			return nil, fmt.Errorf("--type names %s, which is not a property given with -H", name)
		}
	}
	message["properties"] = properties
	return json.Marshal(message)
}

func (c *explainCommand) Run(ctx context.Context, stdio Stdio) error {
	message, err := c.message()
	if err != nil {
		return err
	}
	var e explanation
	answer, err := c.API.call(ctx, http.MethodPost, "explain", nil, message, &e)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, e.describe)
}

func (e *explanation) describe(r *report) {
	r.line("A message to %s would reach %s.", e.Destination, count(len(e.Targets), "destination"))
	if !e.Due.IsZero() {
		r.line("It would first wait in the schedule until %s.", e.Due.Format(time.RFC3339))
	}
	if len(e.Hops) > 0 {
		var rows [][]any
		for _, hop := range e.Hops {
			rows = append(rows, []any{hop.From, hop.To, hop.Rule, hop.Selector, choose(hop.Refusal == "", "taken", "NOT TAKEN: "+hop.Refusal)})
		}
		r.line("")
		r.table("FROM,TO,RULE,SELECTOR,VERDICT", rows)
	}
	for _, target := range e.Targets {
		r.line("")
		r.line("%s%s", target.Destination, choose(target.Exists, "", " (would be created)"))
		var settings []string
		for _, name := range slices.Sorted(maps.Keys(target.Policy)) {
			if name != "entry" {
				settings = append(settings, name+"="+target.Policy[name])
			}
		}
		r.line("  policy: %s (%s)", target.Policy["entry"], strings.Join(settings, ", "))
		if len(target.Takers) == 0 {
			r.line("  no consumer")
		}
		for _, t := range target.Takers {
			r.line("  %s %s%s%s", choose(t.Takes, "for", "not for"), t.Name, choose(t.Selector == "", "", ", selector "+t.Selector), choose(t.Reason == "", "", ": "+t.Reason))
		}
	}
	for _, note := range e.Notes {
		r.line("")
		r.line("%s", note)
	}
}

type whyCommand struct {
	Destination string   `arg:"" help:"A queue's name, or topic://NAME."`
	API         apiFlags `embed:""`
}

func (c *whyCommand) Run(ctx context.Context, stdio Stdio) error {
	var why struct {
		Destination                  string
		Waiting, InFlight, Consumers int
		OldestAgeSeconds             age
		Reasons                      []struct{ Code, Text string }
	}
	answer, err := c.API.get(ctx, "why", query("destination", c.Destination), &why)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, func(r *report) {
		oldest := choose(why.OldestAgeSeconds > 0, " for up to "+why.OldestAgeSeconds.String(), "")
		r.line("%s: %d waiting%s, %d in flight%s, %s", why.Destination, why.Waiting, choose(why.Waiting > 0, oldest, ""),
			why.InFlight, choose(why.Waiting == 0 && why.InFlight > 0, oldest, ""), count(why.Consumers, "consumer"))
		held := false
		for _, reason := range why.Reasons {
			r.line("- %s", reason.Text)
			held = held || reason.Code == "consumer-holds"
		}
		if held {
			r.line("If a consumer hangs, weirmq kick CONNECTION brings its messages back.")
		}
		if len(why.Reasons) == 0 {
			r.line("%s", choose(why.Waiting == 0, "Nothing is waiting.", "Nothing holds them up: the consumers have room and are being served."))
		}
	})
}
