package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

var errCopiesNeedID = errors.New("--all-copies needs --id")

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

// changeFlags belong to the commands that change waiting messages.
type changeFlags struct {
	AllCopies bool       `help:"With --id, every message that has it. Without this, several are refused."`
	DryRun    bool       `help:"Only say how many it would touch."`
	Order     orderFlags `embed:""`
}

// change is a request that goes through messages, and the words for it: "VERB 3 messages REST?" and "DONE 3 messages."
type change struct {
	method, path     string
	parameters       url.Values
	filter           filterFlags
	verb, done, rest string
}

// outcome is what a change has done, or would do.
type outcome struct {
	Count, Skipped, InFlight int
	Reason, Through          string
	Cancelled                bool

	raw json.RawMessage
}

// ask makes the change's request, with more parameters.
func (c change) ask(ctx context.Context, api *apiFlags, more ...string) (o outcome, err error) {
	parameters := query(more...)
	maps.Copy(parameters, c.parameters)
	o.raw, err = api.call(ctx, c.method, c.path, parameters, nil, &o)
	if statusOf(err) == http.StatusConflict && parameters.Has("id") {
		err = fmt.Errorf("%w, with --entry or --all-copies", err)
	}
	return o, err
}

// rehearse counts what a change would touch. It returns nil if nobody would see the count, or an older release cannot give it.
func (f *changeFlags) rehearse(ctx context.Context, c change) (*outcome, error) {
	if f.Order.Yes && !f.DryRun {
		return nil, nil
	}
	planned, err := c.ask(ctx, &f.Order.API, "dryRun", "true")
	switch older := lacks(err, "dryRun") || statusOf(err) == http.StatusNotImplemented; {
	case older && f.DryRun:
		return nil, errors.New("an instance has an older release, which cannot count first; weirmq instances shows which")
	case older:
		return nil, nil
	}
	return &planned, err
}

// carryOut counts, asks, makes the change and says what it has done.
func (f *changeFlags) carryOut(ctx context.Context, stdio Stdio, c change) error {
	words, err := c.filter.addTo(c.parameters)
	if err != nil {
		return err
	}
	if f.AllCopies {
		if c.parameters.Set("all", "true"); c.filter.ID == nil {
			return errCopiesNeedID
		}
	}
	planned, err := f.rehearse(ctx, c)
	which := choose(words == "", "all waiting messages", "the waiting messages")
	switch {
	case err != nil:
		return err
	case planned == nil:
	case planned.Cancelled:
		return errors.New("the count was cancelled, and nothing was changed")
	case f.DryRun || planned.Count == 0:
		return f.conclude(stdio, c, *planned)
	default:
		var r report
		planned.describeRest(&r, true)
		fmt.Fprint(stdio.Err, r.String())
		which = count(planned.Count, "message")
		c.parameters.Set("through", planned.Through) // what comes while the question waits was not counted
	}
	if err := f.Order.agree(ctx, stdio, c.verb+" "+which+words+c.rest+"?"); err != nil {
		return err
	}
	done, err := c.follow(ctx, stdio, &f.Order.API)
	if err != nil {
		return err
	}
	return f.conclude(stdio, c, done)
}

// follow makes the change and shows its progress. An interrupt has the broker stop it, which then still says how far it came.
func (c change) follow(ctx context.Context, stdio Stdio, api *apiFlags) (outcome, error) {
	if ctx.Err() != nil {
		return outcome{}, errInterrupted
	}
	if err := api.prepare(); err != nil { // before two goroutines use it
		return outcome{}, err
	}
	id := rand.Text()[:10]
	waiting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(interruptLimit, giveUp)
		_ = cancelChange(waiting, api, id) // hanging up stops it too
	})()
	defer showProgress(ctx, api, id, func(n int) { fmt.Fprintf(stdio.Err, "%s %d so far; Ctrl-C stops it.\n", c.done, n) })()

	done, err := c.ask(waiting, api, "change", id)
	if lacks(err, "change") {
		done, err = c.ask(ctx, api)
	}
	if errors.Is(err, errInterrupted) {
		err = fmt.Errorf("%w; each message is in its old place or its new one, and the same command does the rest", err)
	}
	return done, err
}

func (f *changeFlags) conclude(stdio Stdio, c change, o outcome) error {
	err := f.Order.API.show(stdio.Out, o.raw, func(r *report) {
		r.line("%s %s.", choose(f.DryRun, "Would "+strings.ToLower(c.verb), c.done), count(o.Count, "message"))
		o.describeRest(r, f.DryRun)
	})
	switch {
	case err != nil:
		return err
	case o.Cancelled:
		return errors.New("cancelled before the end; the same command does the rest")
	case o.Skipped > 0 && !f.DryRun:
		return fmt.Errorf("%s stayed; the first because %s", count(o.Skipped, "message"), o.Reason)
	}
	return nil
}

// describeRest says what is not in the count.
func (o *outcome) describeRest(r *report, planned bool) {
	if o.InFlight > 0 {
		r.line("In flight to consumers, and left alone: %d. weirmq why says who has them.", o.InFlight)
	}
	if o.Skipped > 0 && planned {
		r.line("%s would stay; the first because %s.", count(o.Skipped, "message"), o.Reason)
	} else if o.Skipped == 0 && o.Reason != "" {
		r.line("Note: %s.", o.Reason)
	}
}
