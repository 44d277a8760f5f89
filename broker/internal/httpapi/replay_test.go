package httpapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/httpapi"
)

type replayed struct {
	history.Tally
	Done  bool
	Error string
}

func (in instance) replay(query string) replayed {
	in.t.Helper()
	lines := strings.Split(strings.TrimSpace(in.ok("POST history/replay?"+query)), "\n")
	return decode[replayed](in.t, lines[len(lines)-1])
}

// replays checks how many a whole replay sends, and how many it leaves out as sent before.
func (in instance) replays(query string, count, earlier int) replayed {
	in.t.Helper()
	got := in.replay(query)
	if !got.Done || got.Count != count || got.Earlier != earlier || len(got.Incomplete) > 0 {
		in.t.Errorf("%s: %+v, want %d sent and %d earlier", query, got, count, earlier)
	}
	return got
}

func TestReplayGoesWhereMessagesWereHeld(t *testing.T) {
	t.Parallel()
	o := withHistory()
	in := start(t, orderRoutes, o)
	id := in.send("orders?region=eu", "a")
	in.send("orders?region=us", "b")
	in.send("orders?region=eu", "c")
	in.ok("POST messages/purge?destination=orders.eu")
	in.stop()
	in = start(t, orderRoutes, o) // so that the queue is deleted with messages that are only in the store
	in.expect("DELETE destinations?destination=orders.us", "", http.StatusNoContent)

	in.replays("destination=orders.eu&event=purged&dryRun=true", 2, 0)
	in.holds("messages?destination=orders.eu", "")
	in.replays("destination=orders.eu&event=purged", 2, 0)
	in.replays("destination=orders.eu&event=purged", 0, 2)
	in.replays("destination=orders.us&event=purged", 1, 0)
	in.holds("messages?destination=orders.eu", "a c")
	in.holds("messages?destination=orders.us", "b")
	lacks(t, in.ok("GET messages?destination=orders.eu", `"weirmqReplayed"`, `"weirmqReplayOf","type":"string","value":"`+id), `"id":"`+id)
	in.traces(id, "accepted orders, purged orders.eu, accepted orders, replayed orders.eu")

	in.replays("destination=orders&selector=region='eu'", 2, 0)
	in.replays("destination=orders", 1, 2)
	in.replays("destination=orders&to=again", 3, 0)
	in.replays("destination=orders&to=again&again=now", 3, 0)
	in.holds("messages?destination=orders.eu", "a c a c")
	in.holds("messages?destination=again", "a b c a b c")

	for query, want := range map[string]string{
		"": "one queue or topic", "destination=>": "one queue or topic", "destination=orders&to=a,b": "one queue or topic",
		"destination=orders&event=redelivered": "one event", "destination=orders&event=purged,moved": "one event", "destination=orders&dryRun=yes": "true",
	} {
		in.expect("POST history/replay?"+query, "", http.StatusBadRequest, want)
	}
}

func TestReplayToSubscriptionsAndTheSchedule(t *testing.T) {
	t.Parallel()
	in := start(t, "", withHistory())
	for _, client := range []string{"a", "b"} {
		in.expect("GET /api/message/news?type=topic&readTimeout=0&clientId="+client, "", http.StatusNoContent)
	}
	id := in.send("news?type=topic", "m")
	in.ok("POST messages/purge?clientId=a&subscription=http")
	in.traces(id, "accepted topic://news, purged topic://news a:http")
	in.replays("destination=topic://news&event=purged", 1, 0)
	in.holds("messages?clientId=a&subscription=http", "m")
	in.holds("messages?clientId=b&subscription=http", "m")
	in.expect("DELETE subscriptions?clientId=b&subscription=http", "", http.StatusNoContent)
	if got := in.replays("destination=topic://news&event=purged", 0, 1); got.Skipped != 1 || !strings.Contains(got.Reason, "no longer exists") {
		t.Errorf("got %+v, want the deleted subscription's message skipped", got)
	}

	later := in.send("q?AMQ_SCHEDULED_DELAY=3600000", "later")
	if now := in.traces(later, "accepted q").Now; len(now) != 1 || now[0].State != "scheduled" || now[0].Due.IsZero() {
		t.Errorf("it is %+v, want it scheduled", now)
	}
	in.ok("DELETE schedule?all=true")
	in.replays("destination=q&event=purged", 1, 0)
	in.holds("schedule?", "later")
}

func TestAReplayIsCancelledAndTakenUp(t *testing.T) {
	t.Parallel()
	const total = 5000 // more than a step
	o := withHistory()
	g, store := newGate(t, writesSegment)
	o.Store = store
	in := start(t, "", o)
	in.expect("POST import", strings.Repeat(`{"message":{"destination":"q","body":"m"}}`+"\n", total), http.StatusOK)
	in.expect("POST destinations?destination=redo", "", http.StatusNoContent)
	g.shut.Store(true)
	answered := make(chan string, 1)
	go func() { answered <- in.try("POST history/replay?destination=q&to=redo", "").body }()
	<-g.reached
	in.eventually("GET changes", `"action":"replay"`)
	id := decode[struct{ Items []struct{ ID string } }](t, in.ok("GET changes")).Items[0].ID
	in.expect("DELETE changes?id="+id, "", http.StatusNoContent)
	g.open()
	contains(t, <-answered, "the replay was cancelled")
	if rest := in.replay("destination=q&to=redo"); rest.Count == 0 || rest.Count+rest.Earlier != total {
		t.Errorf("the second run: %+v", rest)
	}
	in.ok("GET destinations?destination=redo", fmt.Sprintf(`"waiting":%d,`, total))
}

func TestBodiesThatAreNotKept(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]string{"": "a b", "none": " ", "a.>": "a ", "!a.>": " b", "All, !b": "a ", "topic://>": " "} {
		o := withHistory()
		o.HistoryBodies = strings.FieldsFunc(rule, func(r rune) bool { return r == ',' })
		in := start(t, "", o)
		in.send("a.1", "a")
		id := in.send("b", "b")
		in.finds("", want)
		if got := in.replay("destination=b"); !strings.HasSuffix(want, "b") && (got.Count != 0 || got.Bodiless != 1 || got.BodilessIDs[0] != id) {
			t.Errorf("%s: %+v, want it reported and not sent", rule, got)
		}
		in.stop()
	}
}

// A queue that takes no more stops the first run part of the way. The owner then changes, and the second run finishes.
func TestAnInterruptedReplayDoublesNothing(t *testing.T) {
	t.Parallel()
	const total, limited = 24, `<destinationPolicy><policyMap><policyEntries><policyEntry queue="to" memoryLimit="3 mb">
		<pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry></policyEntries></policyMap></destinationPolicy>`
	for _, confirm := range []broker.Confirm{broker.ConfirmStore, broker.ConfirmStandby} {
		t.Run(string(confirm), func(t *testing.T) {
			t.Parallel()
			o := withHistory()
			o.Confirm = confirm
			owner, in := start(t, limited, o), start(t, "", o)
			if confirm == broker.ConfirmStandby {
				in.eventually("GET instances", `"mode":"standby"`)
			}
			var want []string
			for n := range total {
				want = append(want, fmt.Sprintf("%02d", n))
				in.send("from", want[n]+strings.Repeat(" ", 256<<10))
			}
			first := in.replay("destination=from&to=to")
			if first.Done || first.Count == 0 || first.Count == total || first.Error == "" {
				t.Fatalf("got %+v, want it stopped part of the way", first)
			}
			owner.stop()
			in.awaitOwner()
			in.replays("destination=from&to=to", total-first.Count, first.Count)
			in.holds("messages?destination=to&maxBody=2", strings.Join(want, " "))
		})
	}
}

func TestUsersSeeOnlyTheHistoryThatTheyMayRead(t *testing.T) {
	t.Parallel()
	o := withHistory()
	o.Users = []string{"root:root:admins", "reader:reader:readers", "team:team:team"}
	in := start(t, rights+strings.NewReplacer(`"orders"`, `"open.in"`, "orders.eu", "secret").Replace(orderRoutes), o)
	root, reader, team := in.as("root"), in.as("reader"), in.as("team")
	hidden := root.send("secret", "secret")
	routed := root.send("open.in?region=eu", "routed")
	root.send("open.q", "open")
	root.ok("POST messages/move?destination=open.q&to=secret")
	root.ok("POST messages/purge?destination=secret")

	root.finds("", "secret routed open moved purged purged purged")
	reader.finds("", "routed open moved")
	for _, line := range []string{"history", "history?destination=>", "traces/" + routed} {
		root.ok("GET "+line, "secret")
		lacks(t, reader.ok("GET "+line), "secret")
	}
	reader.expect("GET traces/"+hidden, "", http.StatusNotFound)
	reader.expect("GET history?destination=secret", "", http.StatusForbidden)
	reader.expect("POST history/replay?destination=open.q", "", http.StatusForbidden)
	for _, query := range []string{"destination=secret&to=open.q", "destination=open.q&to=secret"} {
		team.expect("POST history/replay?"+query, "", http.StatusForbidden)
	}
	// This refusal comes with the first step. If a line of progress was due before that, the status has gone out with it.
	began := time.Now()
	refused := team.try("POST history/replay?destination=open.in", "")
	if late := time.Since(began) >= httpapi.ProgressEvery; refused.status != http.StatusForbidden && (refused.status != http.StatusOK || !late) {
		t.Errorf("got %d %s, want it forbidden", refused.status, refused.body)
	}
	contains(t, refused.body, `"error":"user \"team\" lacks the rights`)
	lacks(t, refused.body, "secret")
	root.holds("messages?destination=secret", "")
	team.replays("destination=open.q", 1, 0)
}
