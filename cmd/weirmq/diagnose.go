package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

type traceCommand struct {
	ID          string   `arg:"" optional:"" help:"A trace, message or correlation id. Without it, the latest traced messages are listed."`
	Destination string   `placeholder:"NAME" help:"List only the messages sent to this destination."`
	Limit       uint     `default:"20" placeholder:"N" help:"How many to list, up to 1000 (default 20)."`
	API         apiFlags `embed:""`
}

type span struct {
	TraceID, SpanID, ParentSpanID, Instance, Name, Error string
	Start, End                                           time.Time
	Attributes                                           map[string]any
}

const stampFormat = "2006-01-02T15:04:05.000Z07:00"

func (c *traceCommand) Run(ctx context.Context, stdio Stdio) error {
	path, parameters := "traces/"+url.PathEscape(strings.TrimSpace(c.ID)), url.Values{}
	if c.ID == "" {
		path, parameters = "traces", query("destination", c.Destination, "limit", strconv.Itoa(pageSize(c.Limit, 0)))
	}
	var found struct {
		Spans   []span
		Warning string
	}
	answer, err := c.API.get(ctx, path, parameters, &found)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, func(r *report) {
		if c.ID == "" {
			listTraces(r, found.Spans)
		}
		for rest := found.Spans; c.ID != "" && len(rest) > 0; {
			id := rest[0].TraceID
			describeTrace(r, slices.DeleteFunc(slices.Clone(rest), func(s span) bool { return s.TraceID != id }))
			if rest = slices.DeleteFunc(rest, func(s span) bool { return s.TraceID == id }); len(rest) > 0 {
				r.line("")
			}
		}
		if found.Warning != "" {
			r.line("Spans may be missing: %s", found.Warning)
		}
	})
}

func (s *span) text(key string) string {
	switch value := s.Attributes[key].(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

func (s *span) destination() string {
	if kind := s.text("weirmq.destination.kind"); kind != "" {
		return kind + "://" + s.text("messaging.destination.name")
	}
	return ""
}

func listTraces(r *report, spans []span) {
	if len(spans) == 0 {
		r.line("No message has been traced lately.")
		return
	}
	var rows [][]any
	for _, s := range spans {
		rows = append(rows, []any{s.Start.UTC().Format(stampFormat), s.TraceID, s.destination(), s.text("messaging.message.id"), s.text("messaging.message.conversation_id")})
	}
	r.table("TIME,TRACE,DESTINATION,MESSAGE,CORRELATION", rows)
}

// describeTrace shows each step at its end, which is when it happened: a delivery's span covers the wait before it.
func describeTrace(r *report, spans []span) {
	start := spans[0].Start
	r.line("Trace %s, from %s", spans[0].TraceID, start.UTC().Format(stampFormat))
	moment := func(s span) time.Time {
		if s.text("messaging.operation.name") == "accept" || s.destination() == "" {
			return s.Start
		}
		return s.End
	}
	slices.SortStableFunc(spans, func(a, b span) int { return moment(a).Compare(moment(b)) })
	var rows [][]any
	for _, s := range spans {
		step := s.text("messaging.operation.name")
		rows = append(rows, []any{"+" + brief(moment(s).Sub(start)), choose(step != "", step, s.Name), s.destination(), s.Instance, s.detail()})
	}
	r.table("AT,STEP,DESTINATION,INSTANCE,DETAIL", rows)
}

func brief(d time.Duration) string {
	if d >= time.Second {
		return d.Round(time.Millisecond).String()
	}
	return fmt.Sprintf("%.1fms", d.Seconds()*1000)
}

// spanPhrases puts the attributes that tell the story into words, in this order.
var spanPhrases = [][2]string{
	{"network.protocol.name", "over %s"}, {"weirmq.route.rule", "%s"}, {"weirmq.route.from", "from %s"}, {"weirmq.selector", "selector %s"},
	{"weirmq.limit", "held by %s"}, {"weirmq.segment", "segment %s"},
	{"weirmq.standby", "by the standby %s"}, {"weirmq.standby.fallback", "not by a standby: %s"},
	{"weirmq.store.key", "key %s"}, {"weirmq.consumer.id", "consumer %s"},
	{"messaging.client.id", "client %s"}, {"messaging.destination.subscription.name", "subscription %s"}, {"weirmq.delivery.count", "delivery %s"},
	{"weirmq.due", "due %s"}, {"weirmq.target", "to %s"}, {"weirmq.reason", "%s"},
}

func (s *span) detail() string {
	var phrases []string
	if s.text("messaging.operation.name") == "accept" {
		phrases = append(phrases, s.text("messaging.message.id"))
	}
	for _, phrase := range spanPhrases {
		if value := s.text(phrase[0]); value != "" {
			phrases = append(phrases, fmt.Sprintf(phrase[1], value))
		}
	}
	if s.End.After(s.Start) {
		phrases = append(phrases, "took "+brief(s.End.Sub(s.Start)))
	}
	if s.Error != "" {
		phrases = append(phrases, "failed: "+s.Error)
	}
	return map[string]string{"true": "taken: ", "false": "NOT TAKEN: "}[s.text("weirmq.route.matched")] + strings.Join(phrases, ", ")
}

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
		Reasons                      []struct{ Text string }
	}
	answer, err := c.API.get(ctx, "why", query("destination", c.Destination), &why)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, func(r *report) {
		r.line("%s: %d waiting%s, %d in flight, %s", why.Destination, why.Waiting,
			choose(why.Waiting > 0 && why.OldestAgeSeconds > 0, " for up to "+why.OldestAgeSeconds.String(), ""), why.InFlight, count(why.Consumers, "consumer"))
		for _, reason := range why.Reasons {
			r.line("- %s", reason.Text)
		}
		if len(why.Reasons) == 0 {
			r.line("%s", choose(why.Waiting == 0, "Nothing is waiting.", "Nothing holds them up: the consumers have room and are being served."))
		}
	})
}
