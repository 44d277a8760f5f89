package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/internal/moment"
)

// instant is a time as an operator writes it, in their zone unless it names one.
type instant struct{ at time.Time }

func (i *instant) UnmarshalText(text []byte) (err error) {
	i.at, err = moment.Parse(string(text), time.Now())
	return err
}

func (i instant) parameter() string {
	if i.at.IsZero() {
		return ""
	}
	return i.at.Format(time.RFC3339Nano)
}

// pastFlags pick events of the history.
type pastFlags struct {
	Since    instant `placeholder:"TIME" help:"From this time on: an age such as 2d, 14:30, 2026-03-01, or RFC 3339. It is in your zone unless it names one."`
	Until    instant `placeholder:"TIME" help:"Before this time."`
	Selector *string `placeholder:"EXPR" help:"Only the messages that match this JMS selector."`
}

// query also says in words what it picks.
func (f *pastFlags) query(destination string, events *string) (parameters url.Values, words string, err error) {
	parameters = query("destination", destination, "since", f.Since.parameter(), "until", f.Until.parameter())
	if events != nil {
		parameters.Set("event", *events)
	}
	words, err = filterFlags{Selector: f.Selector}.addTo(parameters)
	return parameters, choose(f.Since.at.IsZero(), "", " since "+stamp(f.Since.at)) + choose(f.Until.at.IsZero(), "", " before "+stamp(f.Until.at)) + words, err
}

type keeper struct{ Destination, Subscription string }

func (k keeper) String() string { return k.Destination + prefixed(" ", k.Subscription) }

// event is a row of the history.
type event struct {
	keeper
	Time                                                              time.Time
	Event, MessageID, CorrelationID, TraceID, ReplayOf, Actor, Reason string
	Holders                                                           []keeper
	Message                                                           *listedMessage
	BodyDropped                                                       bool
}

// details gives each line of the reason, and then where the message is kept unless that goes without saying.
func (e *event) details() []string {
	details := strings.FieldsFunc(e.Reason, func(r rune) bool { return r == '\n' })
	if len(e.Holders) == 0 || len(e.Holders) == 1 && e.Holders[0] == e.keeper {
		return details
	}
	var names []string
	for _, h := range e.Holders {
		names = append(names, h.String())
	}
	return append(details, "kept by "+strings.Join(names, ", "))
}

func (e *event) content() string {
	var properties []string
	for _, p := range e.Message.Properties {
		properties = append(properties, p.Name+"="+p.Value)
	}
	body := choose(e.BodyDropped, "(body not kept)", cmp.Or(e.Message.Body, "("+e.Message.Encoding+")"))
	return strings.TrimSpace(shorten(strings.Join(properties, " "), 80) + " " + shorten(body, 60))
}

func prefixed(prefix, text string) string { return choose(text == "", "", prefix+text) }

func noteGaps(r *report, gaps []string) {
	for _, gap := range gaps {
		r.line("This may be incomplete: %s.", gap)
	}
}

type historyCommand struct {
	Destination string    `arg:"" optional:"" help:"A name or pattern, such as orders.> or topic://news."`
	Event       *string   `placeholder:"EVENT,..." help:"Only these events: accepted, unrouted, acknowledged, redelivered, expired, dead-lettered, moved, purged, replayed."`
	Past        pastFlags `embed:""`
	Limit       uint      `default:"100" placeholder:"N" help:"How many of the latest to list, or 0 for all (default 100)."`
	API         apiFlags  `embed:""`
}

// Run lists oldest first. All events come page by page, and the latest few are gathered backwards.
func (c *historyCommand) Run(ctx context.Context, stdio Stdio) error {
	parameters, _, err := c.Past.query(c.Destination, c.Event)
	if err != nil {
		return err
	}
	parameters.Set("maxBody", choose(c.API.JSON, "0", "256"))
	parameters.Set("order", choose(c.Limit == 0, "oldest", "newest"))
	var latest []json.RawMessage
	var gaps []string
	for read := 0; ; {
		var page struct {
			Items      []json.RawMessage
			Next       string
			Incomplete []string
		}
		parameters.Set("limit", strconv.Itoa(pageSize(c.Limit, read)))
		if _, err = c.API.get(ctx, "history", parameters, &page); err == nil && c.Limit == 0 {
			err = c.print(stdio, page.Items)
		} else {
			latest = append(latest, page.Items...)
		}
		if read += len(page.Items); err != nil {
			return err
		}
		gaps = slices.Compact(slices.Sorted(slices.Values(append(gaps, page.Incomplete...))))
		if page.Next == "" || c.Limit > 0 && uint(read) >= c.Limit {
			slices.Reverse(latest)
			return cmp.Or(c.print(stdio, latest), c.conclude(stdio, read, page.Next != "", gaps))
		}
		parameters.Set("after", page.Next)
	}
}

func (c *historyCommand) print(stdio Stdio, items []json.RawMessage) (err error) {
	if c.API.JSON || len(items) == 0 {
		for i := 0; i < len(items) && err == nil; i++ {
			err = printJSON(stdio.Out, items[i])
		}
		return err
	}
	var events listing[event]
	if err := events.add(items); err != nil {
		return err
	}
	return c.API.show(stdio.Out, nil, func(r *report) {
		events.tabulate(r, "event", "TIME,EVENT,DESTINATION,MESSAGE,BY,DETAIL", func(e event) []any {
			detail := shorten(strings.Join(e.details(), "; "), 120)
			if e.Message != nil {
				detail = e.content()
			}
			return []any{stamp(e.Time), e.Event, e.keeper, e.MessageID, e.Actor, detail}
		})
	})
}

// conclude keeps its notes out of JSON.
func (c *historyCommand) conclude(stdio Stdio, listed int, more bool, gaps []string) error {
	var r report
	notes := stdio.Out
	switch {
	case c.API.JSON:
		notes = stdio.Err
	case listed == 0:
		r.line("No events.")
	case more:
		r.line("There may be earlier ones; --limit 0 shows all.")
	}
	noteGaps(&r, gaps)
	_, err := fmt.Fprint(notes, r.String())
	return err
}

type historyStatus struct {
	KeepSeconds      float64
	LagSeconds       age
	Files            int
	StoredBytes      size
	Oldest           time.Time
	Problem, Waiting string
}

// usualLag is above the minute for which a file is made.
const usualLag = 120

func (s *historyStatus) String() string {
	return fmt.Sprintf("%s in %s", s.StoredBytes, count(s.Files, "file")) + choose(s.Oldest.IsZero(), "", " since "+stamp(s.Oldest)) +
		prefixed("; it is not kept yet: ", s.Waiting) + choose(s.LagSeconds > usualLag, "; it is "+s.LagSeconds.String()+" behind", "") +
		prefixed("; it cannot be written: ", s.Problem)
}
