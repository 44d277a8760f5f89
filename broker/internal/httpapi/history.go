package httpapi

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/internal/moment"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/selector"
)

const (
	// maxHistoryReads is how many requests read the history at once. Each holds a row group or two.
	maxHistoryReads = 4
	progressEvery   = 250 * time.Millisecond
	// catchUpTries is how often a replay looks at a history that is behind before it gives up.
	catchUpTries = 30
)

// viewHistory waits its turn among the readers, until the request ends.
func (a *API) viewHistory(r *request) (*history.View, error) {
	if !r.readsHistory {
		select {
		case a.historyReads <- struct{}{}:
			r.readsHistory = true
			context.AfterFunc(r.Context(), func() { <-a.historyReads })
		case <-time.After(answerTime):
			return nil, failure(http.StatusTooManyRequests, "over the limit of %d requests that read the history at once", maxHistoryReads)
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
	return history.Open(r.Context(), a.Store, a.Node.AskHistory)
}

func errNoHistory(v *history.View) error {
	if v.Status.Waiting != "" {
		return failure(http.StatusServiceUnavailable, "the history is not kept yet: %s", v.Status.Waiting)
	}
	return failure(http.StatusConflict, "the history is off; %s", history.HowToEnable)
}

// moment reads a time, which is in UTC unless it names a zone.
func (r *request) moment(name string) (time.Time, error) {
	if !r.query.Has(name) {
		return time.Time{}, nil
	}
	t, err := moment.Parse(r.query.Get(name), time.Now().UTC())
	if err != nil {
		return t, invalid("%s: %v", name, err)
	}
	return t, nil
}

func (r *request) historyFilter() (history.Filter, error) {
	f := history.Filter{Destination: operate.ParseDestination(r.query.Get("destination")), Access: r.access}
	var sinceErr, untilErr, selectorErr error
	f.Since, sinceErr = r.moment("since")
	f.Until, untilErr = r.moment("until")
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		untilErr = invalid("since is %s, which is not before until, %s", f.Since.Format(time.RFC3339), f.Until.Format(time.RFC3339))
	}
	if f.Selector, selectorErr = selector.Compile(r.query.Get("selector")); selectorErr != nil {
		selectorErr = invalid("%v", selectorErr)
	}
	if r.query.Has("event") {
		for event := range strings.SplitSeq(strings.ToLower(r.query.Get("event")), ",") {
			if f.Events = append(f.Events, strings.TrimSpace(event)); !slices.Contains(history.Events, strings.TrimSpace(event)) {
				return f, invalid("event is %.100q, and must be among %s", event, strings.Join(history.Events, ", "))
			}
		}
	}
	return f, cmp.Or(sinceErr, untilErr, selectorErr)
}

func (a *API) searchHistory(r *request) error {
	f, err := r.historyFilter()
	limit, limitErr := r.number("limit", usualPage, 1, 10*maxPage)
	maxBody, bodyErr := r.number("maxBody", usualBody, 0, math.MaxInt32)
	if err = cmp.Or(err, limitErr, bodyErr, r.oneOf("order", "oldest", "newest")); err != nil {
		return err
	}
	if d := f.Destination; isSingle(d) && !d.IsZero() && !r.access.Reads(d) {
		return failure(http.StatusForbidden, "user %q lacks the read right on %s", r.access.User, d)
	}
	view, err := a.viewHistory(r)
	if err != nil {
		return err
	}
	if view.IsOff() {
		return errNoHistory(view)
	}
	page, err := view.Search(r.Context(), f, r.query.Get("after"), r.query.Get("order") == "newest", limit)
	if errors.Is(err, history.ErrCursor) {
		return invalid("%v", err)
	} else if err != nil {
		return err
	}
	presentEvents(page.Items, maxBody)
	return r.answer(page)
}

func presentEvents(events []history.Event, maxBody int) {
	for _, e := range events {
		if m := e.Message; m != nil && len(m.BodyBase64) > 0 {
			present(m, maxBody)
		} else if m != nil && m.Size > 0 && !e.BodyDropped {
			m.Truncated = true
		}
	}
}

// traceHistory returns what the history knows of an id, and if that is nothing, why.
func (a *API) traceHistory(r *request, id string) (trace history.Trace, whyNot string) {
	view, err := a.viewHistory(r)
	if err == nil {
		trace, err = view.Trace(r.Context(), id, r.access, func(expected []operate.Whereabouts) (found []operate.Whereabouts, err error) {
			err = r.ask(operate.Request{Op: operate.Locate, Whereabouts: expected}, &found)
			return found, err
		})
	}
	if err != nil {
		whyNot = "the history cannot be read: " + err.Error()
		return history.Trace{Events: []history.Event{}, Now: []operate.Whereabouts{}, Incomplete: []string{whyNot}}, whyNot
	}
	presentEvents(trace.Events, usualBody)
	if len(trace.Events) == 0 {
		whyNot = view.NotFound()
		trace.Incomplete = []string{"it has only the recent spans of sampled messages: " + whyNot}
	}
	return trace, whyNot
}

// replayLine is one line of a replay's answer. The last has Done or Error.
type replayLine struct {
	history.Tally
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`
}

func (r *request) replayOrder() (order history.Order, err error) {
	order.Filter, err = r.historyFilter()
	again, againErr := r.moment("again")
	order.To, order.Again = operate.ParseDestination(r.query.Get("to")), again
	switch d := order.Destination; {
	case err != nil || againErr != nil:
		return order, cmp.Or(err, againErr)
	case d.IsZero() || !isSingle(d) || r.query.Has("to") && (order.To.IsZero() || !isSingle(order.To)):
		return order, invalid("destination, and to if it is given, must each name one queue or topic")
	case len(order.Events) > 1 || slices.Contains(order.Events, history.Redelivered) || slices.Contains(order.Events, history.Replayed):
		return order, invalid("a replay goes by one event that a message has once, so not by redelivered or replayed")
	case !r.access.Has(auth.Admin, d) || !r.access.Reads(d):
		return order, failure(http.StatusForbidden, "user %q lacks the admin or the read right on %s", r.access.User, d)
	case !order.To.IsZero() && (!r.access.Has(auth.Admin, order.To) || !r.access.Has(auth.Write, order.To)):
		return order, failure(http.StatusForbidden, "user %q lacks the admin or the write right on %s", r.access.User, order.To)
	}
	return order, r.oneOf("dryRun", "true")
}

// viewForReplay insists on a history that has caught up, since only that knows all that earlier replays have sent.
func (a *API) viewForReplay(r *request) (*history.View, error) {
	for range catchUpTries {
		switch view, err := a.viewHistory(r); {
		case err != nil:
			return nil, err
		case !view.Behind && (view.Status.KeepSeconds == 0 || view.Status.Waiting != ""):
			return nil, errNoHistory(view)
		case !view.Behind:
			return view, nil
		}
		if err := pause.For(r.Context(), 2*spacePause); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the history is behind, so it cannot tell what has been replayed already; try again later")
}

// replay answers in JSON Lines, with the tally so far. A client that leaves, or a cancel, stops it after the step under way.
func (a *API) replay(r *request) error {
	order, err := r.replayOrder()
	if err != nil {
		return err
	}
	running, err := a.changes.begin(r, string(operate.Replay), r.query.Has("dryRun"))
	if err != nil {
		return err
	}
	defer a.changes.end(running)
	view, err := a.viewForReplay(r)
	if err == nil && !r.query.Has("dryRun") {
		var begun operate.Step
		if err = r.ask(operate.Request{Op: operate.Replay, Destination: order.Destination}, &begun); err == nil {
			view, err = a.viewForReplay(r) // with all that the run before has sent
		}
		order.Send = func(parcels []operate.Parcel) (operate.Changed, error) {
			if err := running.life.Err(); err != nil {
				return operate.Changed{}, err
			}
			var step operate.Step
			err := r.askPatiently(operate.Request{Op: operate.Replay, Destination: order.Destination, Run: begun.Through, Parcels: parcels}, &step)
			r.tally(step.Count)
			running.count.Add(int64(step.Count))
			return step.Changed, err
		}
	}
	if err != nil {
		return err
	}
	told, started := time.Now(), false
	tell := func(line replayLine) {
		told, started = time.Now(), true
		allowWriting(r.w, 0)
		r.w.Header().Set("Content-Type", "application/jsonl")
		_ = encodeJSON(r.w, line) // if the client has left, the request's context ends
		_ = http.NewResponseController(r.w).Flush()
	}
	order.Progress = func(tally history.Tally) {
		if time.Since(told) >= progressEvery {
			tell(replayLine{Tally: tally})
		}
	}
	tally, err := view.Replay(running.life, order)
	if errors.Is(err, context.Canceled) {
		err = failure(http.StatusConflict, "the replay was cancelled")
	}
	if err != nil && !started && tally.Count == 0 {
		return err
	}
	tell(replayLine{Tally: tally, Done: err == nil, Error: textOf(err)})
	if err != nil {
		return toldError{err}
	}
	return nil
}

// historyStatus returns nil while no history is kept.
func (a *API) historyStatus(r *request) *history.Status {
	answer, err := a.Node.AskHistory(r.Context(), history.Question{})
	if err != nil || answer.Status == (history.Status{}) {
		return nil
	}
	return &answer.Status
}

type usage struct {
	operate.Holdings
	History *history.Status `json:"history,omitempty"`
}

func (a *API) usage(r *request) error {
	q, err := r.question(operate.Usage)
	if err != nil {
		return err
	}
	var u usage
	if err := r.ask(q, &u.Holdings); err != nil {
		return err
	}
	u.History = a.historyStatus(r)
	return r.answer(u)
}

var historyMeasures = []measure[history.Status]{
	{"history.lag", "s", "The age of the oldest event that is in no file of the history.", false, func(s history.Status) float64 { return s.LagSeconds }},
	{"history.stored", "By", "The history's files and indexes in the bucket.", false, func(s history.Status) float64 { return float64(s.StoredBytes) }},
	{"history.files", "{file}", "The history's files.", false, func(s history.Status) float64 { return float64(s.Files) }},
	{"history.failing", "", "1 while the history cannot be written.", false, func(s history.Status) float64 { return oneIf(s.Problem != "") }},
}

func (a *API) measureHistory(r *registry) func(metric.Observer) {
	observe := register(r, historyMeasures)
	return func(o metric.Observer) {
		if status, kept := a.Node.HistoryStatus(); kept {
			observe(o, status)
		}
	}
}
