package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

func list(op operate.Op) func(*request) error {
	return func(r *request) error {
		q, err := r.question(op)
		if err != nil {
			return err
		}
		return r.relay(q)
	}
}

// relay answers with what the shard answers.
func (r *request) relay(q operate.Request) error {
	var answer json.RawMessage
	if err := r.ask(q, &answer); err != nil {
		return err
	}
	return r.answer(answer)
}

// administered returns the one lasting destination that the request names, if its user may administer it.
func (r *request) administered() (segment.Destination, error) {
	d := operate.ParseDestination(r.query.Get("destination"))
	if !isSingle(d) || d.Kind.IsTemporary() {
		return d, invalid("destination must be the name of one queue or topic")
	}
	if !r.access.Has(auth.Admin, d) {
		return d, failure(http.StatusForbidden, "user %q lacks the admin right on %s", r.access.User, d)
	}
	return d, nil
}

func isSingle(d segment.Destination) bool {
	return slices.Equal(d.Parts(), []segment.Destination{d}) && !dispatch.IsPattern(d.Name)
}

func createDestination(r *request) error {
	d, err := r.administered()
	if err == nil {
		_, err = r.await(func(reply session.Reply) { r.session.Create(d, reply) })
	}
	return r.done(err)
}

func deleteDestination(r *request) error {
	d, err := r.administered()
	if err != nil {
		return err
	}
	return r.destroy(operate.Request{Op: operate.Delete, Destination: d}, func() error {
		if err := r.checkExists(d); err != nil {
			return err
		}
		_, err := r.await(func(reply session.Reply) { r.session.Delete(d, reply) })
		if statusOf(err) == http.StatusBadRequest {
			return failure(http.StatusConflict, "%v", err)
		}
		return err
	})
}

// pauseQueue raises the store's format, since an owner of format 1 would dispatch all the same.
func pauseQueue(r *request) error {
	d, err := r.administered()
	if err != nil {
		return err
	}
	// A mistake must not cost the way back to the older release.
	if err := r.checkExists(d); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTime)
	defer cancel()
	if d.Kind == segment.Queue {
		if err := r.api.Hub.RequireFormat(ctx, 2, "pause"); ctx.Err() != nil {
			return fmt.Errorf("the store's format was not raised in %v; see /readyz", answerTime)
		} else if err != nil {
			return failure(http.StatusConflict, "%v", err)
		}
	}
	return r.done(r.ask(operate.Request{Op: operate.Pause, Destination: d}, nil))
}

func resumeQueue(r *request) error {
	d, err := r.administered()
	if err == nil {
		err = r.ask(operate.Request{Op: operate.Resume, Destination: d}, nil)
	}
	return r.done(err)
}

// checkExists leaves the refusal to the shard if the user may not know.
func (r *request) checkExists(d segment.Destination) error {
	_, exists, err := r.figures(d)
	if err == nil && !exists && r.access.Reads(d) {
		return failure(http.StatusNotFound, "%s does not exist", d)
	}
	return err
}

func (r *request) figures(d segment.Destination) (figures shard.DestinationFigures, exists bool, err error) {
	var page operate.Page[shard.DestinationFigures]
	if err = r.ask(operate.Request{Op: operate.Destinations, Destination: d, Limit: 1}, &page); len(page.Items) == 0 {
		return figures, false, err
	}
	return page.Items[0], true, err
}

func deleteSubscription(r *request) error {
	q, err := r.question(operate.Unsubscribe)
	if err != nil {
		return err
	}
	return r.destroy(q, func() error { return r.ask(q, nil) })
}

func explain(r *request) error {
	m, err := r.message()
	if err != nil {
		return err
	}
	m.Body, m.BodyBase64 = "", nil // no route looks at it
	return r.relay(operate.Request{Op: operate.Explain, Message: &m})
}

func why(r *request) error {
	q, err := r.question(operate.Why)
	if err != nil {
		return err
	}
	var diagnosis operate.Diagnosis
	if err := r.ask(q, &diagnosis); err != nil {
		return err
	}
	if !slices.ContainsFunc(diagnosis.Reasons, func(reason operate.Reason) bool { return reason.Code == "store-trouble" }) {
		diagnosis.Reasons = append(diagnosis.Reasons, r.bridgeReasons(q.Destination)...)
		// The schedule is not kept by destination, so it takes a search.
		q.Op, q.Schedule, q.Fresh = operate.Browse, true, false
		if page, err := r.browse(q, 1, time.Second/4); err != nil {
			diagnosis.Reasons = append(diagnosis.Reasons, operate.Reason{Code: "damage", Text: fmt.Sprintf("The schedule cannot be read: %v.", err)})
		} else if len(page.Items) > 0 {
			diagnosis.Reasons = append(diagnosis.Reasons, describeScheduled(page))
		}
	}
	return r.answer(diagnosis)
}

func describeScheduled(page messagePage) operate.Reason {
	first := slices.MinFunc(page.Items, func(a, b operate.Message) int { return a.Due.Compare(b.Due) })
	count := fmt.Sprint(len(page.Items))
	if page.Next != "" {
		count += " or more"
	}
	return operate.Reason{Code: "scheduled", Text: fmt.Sprintf("Messages in the schedule for it: %s. One is due at %s.", count, first.Due.Format(time.RFC3339))}
}
