package main

import (
	"context"
	"fmt"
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

// stamp shows a time in the operator's zone, as --since takes it.
func stamp(t time.Time) string { return t.Local().Format("2006-01-02T15:04:05.000Z07:00") }

// lives is what the history knows of the messages that have an id.
type lives struct {
	Events []event
	Now    []struct {
		keeper
		MessageID, State, Consumer string
		Deliveries                 int
		Due                        time.Time
	}
	Incomplete []string
}

func (l *lives) describe(r *report) {
	for rest := slices.Clone(l.Events); len(rest) > 0; {
		id := rest[0].MessageID
		l.describeOne(r, slices.DeleteFunc(slices.Clone(rest), func(e event) bool { return e.MessageID != id }))
		if rest = slices.DeleteFunc(rest, func(e event) bool { return e.MessageID == id }); len(rest) > 0 {
			r.line("")
		}
	}
}

func (l *lives) describeOne(r *report, events []event) {
	first := events[0]
	r.line("Message %s%s%s%s", first.MessageID, prefixed(", correlation id ", first.CorrelationID), prefixed(", trace ", first.TraceID),
		prefixed(", a replay of ", first.ReplayOf))
	if first.Message != nil {
		r.line("%s, %s", first.Message.Size, first.content())
	}
	var rows [][]any
	for _, e := range events {
		details := e.details()
		rows = append(rows, []any{stamp(e.Time), e.Event, e.keeper, e.Actor, strings.Join(details[:min(1, len(details))], "")})
		for i := 1; i < len(details); i++ {
			rows = append(rows, []any{" ", " ", " ", " ", details[i]})
		}
	}
	r.table("TIME,EVENT,DESTINATION,BY,DETAIL", rows)
	held := false
	for _, w := range l.Now {
		if w.MessageID == first.MessageID {
			held = true
			r.line("Now %s in %s%s%s%s.", strings.ReplaceAll(w.State, "-", " "), w.keeper, prefixed(", with ", w.Consumer),
				choose(w.Due.IsZero(), "", ", due "+stamp(w.Due)), choose(w.Deliveries == 0, "", ", delivered "+count(w.Deliveries, "time")+" before"))
		}
	}
	if !held && len(l.Incomplete) == 0 {
		r.line("Now in no queue or subscription.")
	}
}

func (c *traceCommand) Run(ctx context.Context, stdio Stdio) error {
	path, parameters := "traces/"+url.PathEscape(strings.TrimSpace(c.ID)), url.Values{}
	if c.ID == "" {
		path, parameters = "traces", query("destination", c.Destination, "limit", strconv.Itoa(pageSize(c.Limit, 0)))
	}
	var found struct {
		Spans   []span
		Warning string
		lives
	}
	answer, err := c.API.get(ctx, path, parameters, &found)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, func(r *report) {
		if c.ID == "" {
			listTraces(r, found.Spans)
		}
		if found.describe(r); len(found.Events) > 0 && len(found.Spans) > 0 {
			r.line("")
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
		noteGaps(r, found.Incomplete)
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
		rows = append(rows, []any{stamp(s.Start), s.TraceID, s.destination(), s.text("messaging.message.id"), s.text("messaging.message.conversation_id")})
	}
	r.table("TIME,TRACE,DESTINATION,MESSAGE,CORRELATION", rows)
}

// describeTrace shows each step at its end, which is when it happened: a delivery's span covers the wait before it.
func describeTrace(r *report, spans []span) {
	start := spans[0].Start
	r.line("Trace %s, from %s", spans[0].TraceID, stamp(start))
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
