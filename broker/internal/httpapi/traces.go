package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// traceQuery asks for the traces with an id or, without one, for the first spans of the latest.
type traceQuery struct {
	ID          string
	Work        bool
	Destination segment.Destination
	Limit       int
	Identity    auth.Identity
}

type spans struct {
	Spans   []telemetry.Span `json:"spans"`
	Warning string           `json:"warning,omitempty"`
}

// searchedSpans is how many recent messages an instance looks through for those that match.
const searchedSpans = 4096

func (a *API) ownSpans(q traceQuery) []telemetry.Span {
	access := operate.Access{Config: a.Config(), Identity: q.Identity}
	seesAll := access.Everywhere(auth.Read)
	var found []telemetry.Span
	switch {
	case q.ID != "":
		found = a.Telemetry.Find(q.ID)
	case q.Work:
		found = a.Telemetry.RecentWork(q.Limit)
	case !q.Destination.IsZero():
		found = a.Telemetry.RecentSteps()
	case seesAll:
		found = a.Telemetry.RecentMessages(q.Limit)
	default:
		found = a.Telemetry.RecentMessages(searchedSpans)
	}
	found = slices.DeleteFunc(found, func(s telemetry.Span) bool {
		at := segment.ParseDestination(textAttribute(s, "weirmq.destination.kind")+"://"+textAttribute(s, "messaging.destination.name"), 0)
		return !q.Destination.IsZero() && !cameTo(q.Destination, s, at) || !seesAll && (at.IsZero() || !access.Reads(at))
	})
	if !q.Destination.IsZero() {
		found = firstOfEachMessage(found)
	}
	for _, s := range found {
		for _, key := range []string{string(telemetry.FromKey), string(telemetry.TargetKey)} {
			if other := textAttribute(s, key); other != "" && !access.Reads(segment.ParseDestination(other, segment.Queue)) {
				delete(s.Attributes, key)
			}
		}
	}
	return found[:min(len(found), cmp.Or(q.Limit, len(found)))]
}

// cameTo reports whether a step shows its message at a destination that the pattern matches, or on its way there as a dead letter or by a move.
func cameTo(pattern segment.Destination, s telemetry.Span, at segment.Destination) bool {
	target := segment.ParseDestination(textAttribute(s, string(telemetry.TargetKey)), segment.Queue)
	return s.Attributes[string(telemetry.MatchedKey)] != false &&
		slices.ContainsFunc(append(at.Parts(), target), func(d segment.Destination) bool { return d.Name != "" && dispatch.Matches(pattern, d) })
}

// firstOfEachMessage keeps the earliest of each message's spans. It returns them newest first.
func firstOfEachMessage(all []telemetry.Span) []telemetry.Span {
	slices.SortStableFunc(all, func(a, b telemetry.Span) int { return a.Start.Compare(b.Start) })
	seen := map[[2]string]bool{}
	all = slices.DeleteFunc(all, func(s telemetry.Span) bool {
		message := [2]string{s.TraceID, textAttribute(s, "messaging.message.id")}
		later := seen[message]
		seen[message] = true
		return later
	})
	slices.Reverse(all)
	return all
}

func textAttribute(s telemetry.Span, key string) string {
	text, _ := s.Attributes[key].(string)
	return text
}

// gatherSpans returns the spans of all instances, by start.
func (a *API) gatherSpans(r *request, q traceQuery) spans {
	q.Identity = r.access.Identity
	answers, err := a.gather(r.Context(), question{Traces: &q})
	all := spans{Spans: []telemetry.Span{}, Warning: textOf(err)}
	for _, one := range answers {
		all.Spans = append(all.Spans, one.Spans...)
	}
	slices.SortStableFunc(all.Spans, func(a, b telemetry.Span) int { return a.Start.Compare(b.Start) })
	return all
}

func (a *API) recentTraces(r *request) error {
	if r.query.Has("id") {
		return a.findTrace(r)
	}
	asked, err := r.question("")
	if err = cmp.Or(err, r.oneOf("of", "messages", "work")); err != nil {
		return err
	}
	recent := a.gatherSpans(r, traceQuery{Work: r.query.Get("of") == "work", Destination: asked.Destination, Limit: asked.Limit})
	recent.Spans = firstOfEachMessage(recent.Spans)
	recent.Spans = recent.Spans[:min(len(recent.Spans), asked.Limit)]
	return r.answer(recent)
}

// maxFollowed is how many traces of one message or correlation id are completed.
const maxFollowed = 16

func (a *API) findTrace(r *request) error {
	id := cmp.Or(r.PathValue("id"), r.query.Get("id"))
	if id == "" {
		return invalid("give a trace, message or correlation id")
	}
	found := a.gatherSpans(r, traceQuery{ID: id})
	past, whyNot := a.traceHistory(r, id)
	if len(found.Spans)+len(past.Events) == 0 && found.Warning == "" {
		return failure(http.StatusNotFound, "no recent trace has the id %.200q, as the message was not sampled or newer spans have replaced its own; %s", id, whyNot)
	}
	// Only the instances that saw the message know its id. Others may have more of the same traces.
	known, followed := map[string]bool{}, map[string]bool{id: true}
	for _, s := range found.Spans {
		known[s.SpanID] = true
	}
	for _, s := range found.Spans {
		if followed[s.TraceID] || len(followed) > maxFollowed {
			continue
		}
		followed[s.TraceID] = true
		for _, more := range a.gatherSpans(r, traceQuery{ID: s.TraceID}).Spans {
			if !known[more.SpanID] {
				found.Spans = append(found.Spans, more)
			}
		}
	}
	slices.SortStableFunc(found.Spans, func(a, b telemetry.Span) int { return a.Start.Compare(b.Start) })
	return r.answer(struct {
		spans
		history.Trace
	}{found, past})
}
