package main

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/segment"
)

type browseCommand struct {
	Queue     string            `arg:"" optional:"" help:"A queue's name."`
	Durable   subscriptionFlags `embed:""`
	Scheduled bool              `help:"The messages that wait for their time, of all destinations or the one named."`
	Filter    filterFlags       `embed:""`
	Full      bool              `help:"Print each message with all its headers and its body, in place of a table."`
	List      listFlags         `embed:""`
}

type listedMessage struct {
	Original string `json:"originalDestination"`

	ID, Entry, Destination, HeldBy                string
	CorrelationID, ReplyTo, Type, GroupID, UserID string
	Body, BodyBase64, Encoding                    string
	Size                                          size
	Priority, Deliveries, Repeats                 int
	Persistent                                    bool
	Timestamp, Expiration                         int64
	Due                                           time.Time
	Properties                                    []struct{ Name, Value string }
}

func (c *browseCommand) source() source  { return source{c.Queue, c.Durable, c.Scheduled} }
func (c *browseCommand) Validate() error { return c.source().validate() }

func (c *browseCommand) Run(ctx context.Context, stdio Stdio) error {
	api, limit := &c.List.API, c.List.Limit
	whole := api.JSON || c.Full // such messages are printed as they come, since they may be large
	parameters := c.source().query("maxBody", choose(whole, "0", "256"))
	if _, err := c.Filter.addTo(parameters); err != nil {
		return err
	}
	var all listing[listedMessage]
	for read := 0; ; {
		var page struct {
			Items []json.RawMessage
			Next  string
		}
		parameters.Set("limit", strconv.Itoa(pageSize(limit, read)))
		_, err := api.get(ctx, choose(c.Scheduled, "schedule", "messages"), parameters, &page)
		if err == nil && !whole {
			err = all.add(page.Items)
		}
		for i := 0; err == nil && whole && i < len(page.Items); i++ {
			err = c.printWhole(stdio, page.Items[i])
		}
		if read += len(page.Items); err != nil {
			return err
		}
		if more := page.Next != ""; !more || limit > 0 && uint(read) >= limit {
			if api.JSON {
				return nil
			}
			return api.show(stdio.Out, nil, func(r *report) {
				if !whole || read == 0 {
					c.tabulate(r, &all)
				}
				if more {
					r.line("There may be more; --limit 0 shows all.")
				}
			})
		}
		parameters.Set("after", page.Next)
	}
}

func (c *browseCommand) tabulate(r *report, all *listing[listedMessage]) {
	ids := map[string]bool{}
	for _, m := range all.items {
		ids[m.ID] = true
	}
	copies := len(ids) < len(all.items)
	heading := "ID," + choose(copies, "ENTRY,FROM,", "") + choose(c.Scheduled, "DUE,DESTINATION", "SENT,STATE") + ",SIZE,PROPERTIES,BODY"
	all.tabulate(r, "message", heading, func(m listedMessage) []any {
		row := []any{m.ID}
		if copies {
			row = append(row, m.Entry, m.origin())
		}
		if c.Scheduled {
			row = append(row, m.Due.Format(time.RFC3339), m.Destination)
		} else {
			row = append(row, millisecondTime(m.Timestamp), choose(m.HeldBy == "", "waiting", "in flight"))
		}
		var properties []string
		for _, p := range m.Properties {
			if p.Name != segment.ArrivalStamp { // most dead letters have it, and it would crowd out their cause
				properties = append(properties, p.Name+"="+p.Value)
			}
		}
		return append(row, m.Size, shorten(strings.Join(properties, " "), 80), shorten(cmp.Or(m.Body, "("+m.Encoding+")"), 60))
	})
}

// origin names where a message was before, with the subscription if it is one's dead letter.
func (m *listedMessage) origin() string {
	origin := m.Original
	for _, p := range m.Properties {
		if p.Name == "dlqClientId" || p.Name == "dlqSubscription" {
			origin += " " + p.Value
		}
	}
	return origin
}

func (c *browseCommand) printWhole(stdio Stdio, raw json.RawMessage) error {
	var m listedMessage
	if err := json.Unmarshal(raw, &m); err != nil {
		return err
	}
	return c.List.API.show(stdio.Out, raw, m.describe)
}

func (m *listedMessage) describe(r *report) {
	var due, repeats string
	if !m.Due.IsZero() {
		due, repeats = m.Due.Format(time.RFC3339), choose(m.Repeats < 0, "without end", strconv.Itoa(m.Repeats))
	}
	for _, field := range [][2]string{
		{"ID", m.ID}, {"Entry", m.Entry}, {"Destination", m.Destination}, {"From", m.Original}, {"Due", due}, {"Repeats", repeats},
		{"Sent", millisecondTime(m.Timestamp)}, {"Expires", millisecondTime(m.Expiration)}, {"Sender", m.UserID},
		{"Priority", strconv.Itoa(m.Priority)}, {"Persistent", strconv.FormatBool(m.Persistent)},
		{"Correlation", m.CorrelationID}, {"Reply to", m.ReplyTo}, {"Type", m.Type}, {"Group", m.GroupID},
		{"Deliveries", strconv.Itoa(m.Deliveries)}, {"Held by", m.HeldBy},
	} {
		if field[1] != "" {
			r.line("%-12s %s", field[0], field[1])
		}
	}
	for _, p := range m.Properties {
		r.line("%-12s %s=%s", "Property", p.Name, p.Value)
	}
	r.line("%-12s %s, %s%s", "Body", m.Encoding, m.Size, choose(m.Body == "" && m.BodyBase64 != "", ", in base64", ""))
	for line := range strings.Lines(printable(cmp.Or(m.Body, m.BodyBase64))) {
		r.WriteString("  " + strings.TrimSuffix(line, "\n") + "\n") // indented, so that it cannot pass for a header
	}
	r.line("")
}

// millisecondTime is empty for 0.
func millisecondTime(since1970 int64) string {
	return choose(since1970 == 0, "", time.UnixMilli(since1970).UTC().Format(time.RFC3339))
}
