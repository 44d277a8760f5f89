package httpapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/objstore"
)

func withHistory() broker.Options {
	return broker.Options{Store: objstore.NewMemory(), History: time.Hour}
}

// story is events in short, as in "accepted orders, acknowledged orders.eu".
func story(events []history.Event) string {
	var told []string
	for _, e := range events {
		told = append(told, strings.TrimSpace(e.Event+" "+strings.TrimPrefix(e.Destination, "queue://")+" "+e.Subscription))
	}
	return strings.Join(told, ", ")
}

// traces checks an id's story, and that nothing is said to be missing.
func (in instance) traces(id, want string) history.Trace {
	in.t.Helper()
	trace := decode[history.Trace](in.t, in.ok("GET traces/"+id))
	if got := story(trace.Events); got != want || len(trace.Incomplete) > 0 {
		in.t.Errorf("%s: %s %q, want %s", id, got, trace.Incomplete, want)
	}
	return trace
}

// search returns the events of all pages.
func (in instance) search(query string) (events []history.Event) {
	in.t.Helper()
	for after := ""; ; {
		p := decode[history.Page](in.t, in.ok("GET history?"+query+after))
		if events, after = append(events, p.Items...), "&after="+p.Next; p.Next == "" {
			return events
		}
	}
}

// finds checks the bodies of the messages that a search finds, or else the names of the events.
func (in instance) finds(query, want string) {
	in.t.Helper()
	var found []string
	for _, e := range in.search(query) {
		if e.Message != nil {
			e.Event = e.Message.Body
		}
		found = append(found, e.Event)
	}
	if got := strings.Join(found, " "); got != want {
		in.t.Errorf("%s finds %q, want %q", query, got, want)
	}
}

func (in instance) stop() {
	in.t.Helper()
	if err := in.Close(); err != nil {
		in.t.Fatal(err)
	}
}

func TestAMessagesLifeOutlastsARestart(t *testing.T) {
	t.Parallel()
	o := withHistory()
	o.Users = []string{"ann:ann", "bob:bob"}
	in := start(t, orderRoutes, o).as("ann")
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	id := in.send("orders?region=eu&JMSCorrelationID=order-17&traceparent=00-"+traceID+"-00f067aa0ba902b7-00", "seventeen")
	lease := in.expect("GET /api/message/orders.eu?lease=600000", "", http.StatusOK).header.Get("Weirmq-Lease")
	if now := in.traces(id, "accepted orders").Now; len(now) != 1 || now[0].State != "in-flight" {
		t.Errorf("it is %+v, want it in flight", now)
	}
	in.expect("POST leases/"+lease+"/reject", "", http.StatusNoContent)
	lost := in.send("orders?region=mars", "lost")

	for range 2 { // from memory, then from a file
		for _, alias := range []string{id, "order-17", traceID} {
			trace := in.traces(alias, "accepted orders, dead-lettered orders.eu")
			contains(t, fmt.Sprint(trace.Now), "queue://ActiveMQ.DLQ")
			contains(t, trace.Events[0].Actor, "ann")
			contains(t, trace.Events[0].Reason, `"queue://orders.eu" took it`, `"queue://orders.us" passed it over`, "region = 'us'")
			contains(t, trace.Events[0].Message.Body, "seventeen")
		}
		in.traces(lost, "unrouted orders")
		in.stop()
		in = start(t, orderRoutes, o).as("ann")
	}
	in.as("bob").ok("GET /api/message/ActiveMQ.DLQ", "seventeen")
	trace := in.traces("order-17", "accepted orders, dead-lettered orders.eu, acknowledged ActiveMQ.DLQ")
	if len(trace.Now) != 0 || !strings.HasPrefix(trace.Events[2].Actor, "bob") {
		t.Errorf("got %+v, want it acknowledged by bob and held nowhere", trace)
	}
	in.expect("GET traces/unknown", "", http.StatusNotFound, "the history does not have it either")
}

func TestWithoutAHistoryTheAnswersSayHowToGetOne(t *testing.T) {
	t.Parallel()
	_, in := startPair(t, "")
	in.ok("GET traces/"+in.send("q", "m"), `"incomplete"`, "--history 7d")
	in.expect("GET traces/unknown", "", http.StatusNotFound, "--history 7d")
	in.expect("GET history", "", http.StatusConflict, "--history 7d")
	in.expect("POST history/replay?destination=q", "", http.StatusConflict, "--history 7d")
	lacks(t, in.ok("GET overview"), "history")
}

func TestSearchingTheHistory(t *testing.T) {
	t.Parallel()
	o := withHistory()
	first := start(t, "", o)
	in := start(t, "", o)
	in.send("a.1?n=1", "one")
	in.send("a.2?n=2", "two")
	in.send("a.1?JMSDeliveryMode=1", "fleeting")
	third := start(t, "", o)
	first.stop()
	third.awaitOwner()
	in.send("b?n=3", "three")
	in.ok("GET /api/message/a.1", "one")
	in.ok("POST messages/purge?destination=a.2")
	in.ok("POST messages/move?destination=b&to=c")
	middle := in.search("destination=b")[0].Time.Format(time.RFC3339Nano)

	for _, in := range []instance{in, third} { // one is the owner
		for query, want := range map[string]string{
			"":                                  "one two three acknowledged purged moved",
			"limit=1":                           "one two three acknowledged purged moved",
			"limit=2&order=newest":              "moved purged acknowledged three two one",
			"destination=a.*":                   "one two acknowledged purged",
			"destination=c":                     "moved",
			"event=Purged, moved":               "purged moved",
			"selector=n='1'":                    "one acknowledged",
			"selector=n<>'1'&event=moved":       "moved",
			"event=accepted&since=" + middle:    "three",
			"since=2d&until=" + middle:          "one two",
			"since=2001-01-01&until=2001-01-02": "",
		} {
			in.finds(query, want)
		}
	}
	for query, want := range map[string]string{
		"since=yesterdayish": "is not a time", "since=1h&until=2h": "not before", "event=eaten": "must be among",
		"selector=a==": "selector", "after=7": "an earlier page", "order=random": "must be one of",
	} {
		in.expect("GET history?"+query, "", http.StatusBadRequest, want)
	}
	status := func() string { // the first owner has left a file, and midnight or a minute's end makes another
		files := 0
		for range o.Store.List(t.Context(), "history/events/") {
			files++
		}
		return fmt.Sprintf(`"history":{"keepSeconds":3600,"files":%d,`, max(files, 1))
	}
	in.eventuallyHas("GET usage", status)
	in.eventuallyHas("GET overview", status)
	contains(t, in.ok("GET /metrics")+third.ok("GET /metrics"), "weirmq_history_lag_seconds", "weirmq_history_stored_bytes", "weirmq_history_failing")
}
