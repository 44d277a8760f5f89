package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const progressEvery = time.Second

type replayCommand struct {
	Destination string     `arg:"" help:"A queue's name, or topic://NAME."`
	Event       *string    `placeholder:"EVENT" help:"Pick the messages by this event, such as purged, expired or dead-lettered (default: their arrival)."`
	Past        pastFlags  `embed:""`
	To          *string    `placeholder:"NAME" help:"Send them to this destination, through its routes (default: to where each was held)."`
	Again       bool       `xor:"again" help:"Also send what earlier replays have sent."`
	AgainAsOf   instant    `xor:"again" placeholder:"TIME" help:"Also send what replays before this time have sent. It takes up an interrupted --again."`
	DryRun      bool       `help:"Only count."`
	Order       orderFlags `embed:""`
}

// tally is a line of a replay's answer.
type tally struct {
	Count, Earlier, Bodiless, Skipped int
	BodilessIDs, Incomplete           []string
	Reason, Error                     string
	AsOf                              time.Time
	Done                              bool

	raw json.RawMessage
}

func (c *replayCommand) Run(ctx context.Context, stdio Stdio) error {
	parameters, words, err := c.Past.query(c.Destination, c.Event)
	if err != nil {
		return err
	}
	where := "where they were held"
	if c.To != nil {
		parameters.Set("to", *c.To)
		where = *c.To
	}
	if again := choose(c.Again, "now", c.AgainAsOf.parameter()); again != "" {
		parameters.Set("again", again)
	}
	parameters.Set("dryRun", "true")
	planned, err := c.follow(ctx, parameters, stdio, func(t tally) string { return fmt.Sprintf("Counting: %d so far.", t.Count) })
	if err != nil {
		return err
	}
	if c.DryRun || planned.Count == 0 {
		return c.conclude(stdio, planned, choose(c.DryRun, "Would replay", "Replayed"))
	}
	if !c.Order.Yes {
		var r report
		planned.describe(&r)
		fmt.Fprint(stdio.Err, r.String())
	}
	question := fmt.Sprintf("Send %s of %s, %s%s, again to %s?", count(planned.Count, "message"), c.Destination, cmp.Or(parameters.Get("event"), "accepted"), words, where)
	if err := c.Order.agree(ctx, stdio, question); err != nil {
		return err
	}

	// The owner's clock holds the replay to what was counted.
	asOf, resume := planned.AsOf.Format(time.RFC3339Nano), "the same command"
	if parameters.Del("dryRun"); c.Past.Until.at.IsZero() || c.Past.Until.at.After(planned.AsOf) {
		parameters.Set("until", asOf)
	}
	if c.Again {
		parameters.Set("again", asOf)
		resume += " with --again-as-of " + asOf + " in place of --again"
		fmt.Fprintf(stdio.Err, "If this is interrupted, %s goes on.\n", resume)
	}
	sent, err := c.follow(ctx, parameters, stdio, func(t tally) string { return fmt.Sprintf("Replayed %d of %d.", t.Count, planned.Count) })
	if err != nil {
		return fmt.Errorf("%w; at least %d of %d were sent, and %s sends the rest and none twice", err, sent.Count, planned.Count, resume)
	}
	return c.conclude(stdio, sent, "Replayed")
}

// follow makes the request and shows its progress. It returns the last tally, even after an error.
func (c *replayCommand) follow(ctx context.Context, parameters url.Values, stdio Stdio, progress func(tally) string) (last tally, err error) {
	stream, err := c.Order.API.open(ctx, http.MethodPost, "history/replay", parameters, nil)
	if err != nil {
		return last, err
	}
	defer stream.Close()
	for lines, shown := json.NewDecoder(stream), time.Now(); ; {
		var t tally
		if err = lines.Decode(&t.raw); err == nil {
			err = json.Unmarshal(t.raw, &t)
		}
		switch {
		case err != nil && ctx.Err() != nil:
			return last, errInterrupted
		case err != nil:
			return last, fmt.Errorf("the answer broke off: %w", err)
		case t.Error != "":
			return t, errors.New(t.Error)
		case t.Done:
			return t, nil
		}
		if last = t; time.Since(shown) >= progressEvery {
			shown = time.Now()
			fmt.Fprintln(stdio.Err, progress(t))
		}
	}
}

func (c *replayCommand) conclude(stdio Stdio, t tally, done string) error {
	err := c.Order.API.show(stdio.Out, t.raw, func(r *report) {
		r.line("%s %s.", done, count(t.Count, "message"))
		t.describe(r)
	})
	if unsent := t.Bodiless + t.Skipped; err == nil && unsent > 0 && !c.DryRun {
		return fmt.Errorf("%s could not be replayed", count(unsent, "message"))
	}
	return err
}

// describe says what is not in the count.
func (t *tally) describe(r *report) {
	if t.Earlier > 0 {
		r.line("Left out, because an earlier replay sent them there: %d. --again sends them once more.", t.Earlier)
	}
	if t.Bodiless > 0 {
		r.line("Left out, because the history does not have their bodies: %d (%s%s).", t.Bodiless,
			strings.Join(t.BodilessIDs, ", "), choose(t.Bodiless > len(t.BodilessIDs), ", …", ""))
	}
	if t.Skipped > 0 {
		r.line("Left out, because %s: %d.", t.Reason, t.Skipped)
	} else if t.Reason != "" {
		r.line("Note: %s.", t.Reason)
	}
	noteGaps(r, t.Incomplete)
}
