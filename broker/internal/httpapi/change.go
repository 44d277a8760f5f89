package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/operate"
)

// outcome is what a change has done, or with dryRun would do.
type outcome struct {
	operate.Changed
	// Through, given to the change itself, keeps it to the messages that its dry run has seen.
	Through   uint64 `json:"through,omitempty,string"`
	Cancelled bool   `json:"cancelled,omitempty"`
}

func change(op operate.Op) func(*request) error {
	return func(r *request) error {
		q, err := r.question(op)
		if err != nil {
			return err
		}
		return r.change(q)
	}
}

func deleteMessage(r *request) error {
	if !r.query.Has("id") && !r.query.Has("entry") {
		return invalid("entry or id is needed; to delete many messages, purge")
	}
	return change(operate.Purge)(r)
}

func removeScheduled(r *request) error {
	q, err := r.question(operate.Purge)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc([]string{"entry", "id", "destination", "selector", "all"}, r.query.Has) {
		return invalid("give an entry, an id, a destination, a selector or all=true")
	}
	q.Schedule = true
	return r.change(q)
}

func rehearsalOf(q operate.Request) operate.Request {
	q.Op, q.Of = operate.Rehearse, q.Op
	return q
}

// dryRun reports whether the request only asks what it would do.
func (r *request) dryRun() (bool, error) {
	return r.query.Get("dryRun") == "true", r.oneOf("dryRun", "true", "false")
}

// change runs an order's steps to their end, or until it is cancelled or its client leaves.
func (r *request) change(q operate.Request) error {
	dryRun, err := r.dryRun()
	if err = cmp.Or(err, r.oneOf("all", "true")); err != nil {
		return err
	}
	running, err := r.api.changes.begin(r, string(q.Op), dryRun)
	if err != nil {
		return err
	}
	defer r.api.changes.end(running)
	// A step that has been asked for takes effect, so its answer is awaited for the audit log's count.
	r.Request = r.WithContext(context.WithoutCancel(r.Context()))
	if q.ID != "" && !r.query.Has("all") && !r.query.Has("entry") {
		err = r.narrowToEntry(running, &q)
	}
	if dryRun {
		q = rehearsalOf(q)
	}
	var total outcome
	if err == nil {
		total, err = r.runSteps(running, q)
	}
	switch {
	case err != nil:
		return err
	case total.Count+total.Skipped > 0 || total.Reason != "" || total.Cancelled:
	case q.ID != "":
		return errNotWaiting(q.ID)
	case r.query.Has("entry"):
		return failure(http.StatusNotFound, "no waiting message is entry %s; it may be consumed, or in flight to a consumer", r.query.Get("entry"))
	}
	if !dryRun {
		total.Through = 0
	}
	return r.answer(total)
}

func errNotWaiting(id string) error {
	return failure(http.StatusNotFound, "no waiting message has the id %.200q; it may be consumed, or in flight to a consumer", id)
}

func (r *request) runSteps(running *runningChange, q operate.Request) (total outcome, _ error) {
	r.tally(0)
	for more := true; more; {
		if total.Cancelled = running.life.Err() != nil; total.Cancelled {
			break
		}
		var step operate.Step
		if err := r.askPatiently(q, &step); err != nil {
			if total.Count > 0 {
				err = fmt.Errorf("stopped after %d messages: %w", total.Count, err)
			}
			return total, err
		}
		r.tally(step.Count)
		running.count.Add(int64(step.Count))
		total.Count, total.Skipped = total.Count+step.Count, total.Skipped+step.Skipped
		total.Reason, total.InFlight, total.Through = cmp.Or(total.Reason, step.Reason), step.InFlight, step.Through
		q.After, q.Through, more = step.After, step.Through, step.More
	}
	return total, nil
}

// maxCopiesNamed is how many of the entries with one id a refusal names.
const maxCopiesNamed = 10

// narrowToEntry keeps an order to the one entry that has its id, and refuses it if there are more.
func (r *request) narrowToEntry(running *runningChange, order *operate.Request) error {
	q := *order
	q.Op, q.Limit = operate.Browse, maxCopiesNamed
	var copies []string
	var entry uint64
	for more := true; more && len(copies) < maxCopiesNamed; {
		if running.life.Err() != nil {
			return nil // the order will take no step
		}
		var step operate.Step
		if err := r.ask(q, &step); err != nil {
			return err
		}
		for _, m := range step.Messages {
			entry, copies = m.Entry, append(copies, describeCopy(m))
		}
		q.After, q.Through, more = step.After, step.Through, step.More
	}
	switch {
	case len(copies) == 0:
		return errNotWaiting(q.ID)
	case len(copies) > 1:
		return failure(http.StatusConflict, "several messages have the id %.200q (%s); name one by its entry, or ask for all", q.ID, strings.Join(copies, "; "))
	case entry > 0: // an older owner does not say
		order.After, order.Through = entry-1, entry
	}
	return nil
}

func describeCopy(m operate.Message) string {
	text := "one"
	if m.Entry > 0 {
		text = fmt.Sprint("entry ", m.Entry)
	}
	if m.Original != "" {
		text += " from " + m.Original
	}
	for _, p := range m.Properties {
		if p.Name == operate.ClientIDProperty || p.Name == operate.SubscriptionProperty {
			text += fmt.Sprintf(", %s %.100q", p.Name, p.Value)
		}
	}
	return text
}

// destroy deletes a destination or a subscription, after counting the messages that go with it.
func (r *request) destroy(q operate.Request, carryOut func() error) error {
	dryRun, err := r.dryRun()
	if err != nil {
		return err
	}
	var lost operate.Changed
	counting := r.ask(rehearsalOf(q), &lost)
	switch {
	case dryRun && counting == nil:
		return r.answer(lost)
	case dryRun || counting != nil && statusOf(counting) == http.StatusServiceUnavailable:
		return counting
	}
	if err = carryOut(); err == nil && !errors.Is(counting, errOlderOwner) {
		r.tally(lost.Count)
	}
	return r.done(err)
}
