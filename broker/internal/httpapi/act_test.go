package httpapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/objstore"
)

var staff = []string{"root:root:admins", "reader:reader:readers", "team:team:team"}

func TestRightsToSeeAndAct(t *testing.T) {
	t.Parallel()
	in := start(t, rights, broker.Options{Users: staff})
	root, reader, team := in.as("root"), in.as("reader"), in.as("team")
	root.send("open.q", "m")
	root.send("secret", "m")
	root.send("secret?AMQ_SCHEDULED_DELAY=3600000", "m")
	root.stomp("client-id:secret\n")
	team.stomp("client-id:mine\n")

	root.ok("GET connections?protocol=STOMP", `"total":2`)
	lacks(t, team.ok("GET connections", `"total":1`, `"mine"`), "secret")
	for _, line := range []string{
		"DELETE connections?clientId=secret", "DELETE connections?clientId=mine", "DELETE connections?user=root&dryRun=true",
		"POST destinations/pause?destination=secret", "POST destinations/resume?destination=secret",
		"POST messages/purge?destination=secret&dryRun=true", "DELETE destinations?destination=secret&dryRun=true",
		"POST messages/move?destination=open.q&to=secret&dryRun=true", "DELETE messages?destination=secret&entry=1",
	} {
		team.expect(line, "", http.StatusForbidden)
	}
	job := decode[page](t, root.ok("GET schedule")).Items[0]
	for _, which := range []string{fmt.Sprint("entry=", job.Entry), "id=" + job.ID} {
		team.holds("schedule?"+which, "")
		team.expect("DELETE schedule?"+which, "", http.StatusNotFound)
	}
	root.holds("schedule?", "m")
	reader.expect("POST destinations/pause?destination=open.q", "", http.StatusForbidden)
	reader.expect("POST messages/purge?destination=open.q&dryRun=true", "", http.StatusForbidden)
	team.expect("POST destinations/pause?destination=open.q", "", http.StatusNoContent)
	root.ok("DELETE connections?user=team", `"count":1`)
}

func TestOnlyAPauseThatHoldsRaisesTheFormat(t *testing.T) {
	t.Parallel()
	store := objstore.NewMemory()
	in := start(t, "", broker.Options{Store: store})
	head := func() string {
		text, _, err := store.Get(t.Context(), "shards/0/head")
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	in.send("q", "m")
	in.send("t?type=topic", "m")
	in.expect("POST destinations/pause?destination=absent", "", http.StatusNotFound)
	in.expect("POST destinations/pause?destination=topic://t", "", http.StatusBadRequest, "only a queue")
	in.expect("POST destinations/pause?destination=>", "", http.StatusBadRequest)
	in.expect("POST destinations/resume?destination=q", "", http.StatusNoContent)
	contains(t, head(), `"format":1`)
	in.expect("POST destinations/pause?destination=q", "", http.StatusNoContent)
	contains(t, head(), `"format":2`)
	in.expect("GET /api/message/q?readTimeout=0", "", http.StatusNoContent)
	in.ok("GET /api/jolokia/read/"+brokerBean+",destinationType=Queue,destinationName=q/Paused", `"value":true`)
}

func TestHTTPClientsAreSeenAndALeaseIsKicked(t *testing.T) {
	t.Parallel()
	owner, follower := startPair(t, "")
	for range 3 {
		follower.send("q", "m")
	}
	owner.ok("GET connections?sort=sendRate", `"total":1`, `"id":"http:@127.0.0.1"`, `"sent":3`, `"lastSentTo":"queue://q"`)
	owner.expect("DELETE connections?id=http:@127.0.0.1", "", http.StatusNotFound, "only sends over HTTP")

	lease := follower.expect("GET /api/message/q?lease=600000", "", http.StatusOK).header.Get("Weirmq-Lease")
	holder := decode[operate.Page[operate.Consumer]](t, owner.ok("GET consumers")).Items[0].Connection
	owner.ok("DELETE connections?id="+holder, `"count":1`, `"inFlight":1`)
	owner.ok("GET destinations?destination=q", `"waiting":3,`)
	follower.expect("POST leases/"+lease+"/ack", "", http.StatusGone)
}

// gate lets a test decide when some writes go ahead.
type gate struct {
	shut    atomic.Bool
	reached chan struct{}
	open    func()
}

func writesSegment(op objstore.Op) bool {
	return op.Kind == objstore.OpCreate && journal.IsSegment(op.Key)
}

func newGate(t *testing.T, holds func(objstore.Op) bool) (*gate, objstore.Store) {
	opened := make(chan struct{})
	g := &gate{reached: make(chan struct{}, 1), open: sync.OnceFunc(func() { close(opened) })}
	return g, objstore.WithFaults(objstore.NewMemory(), func(op objstore.Op) objstore.Fault {
		if g.shut.Load() && holds(op) {
			select {
			case g.reached <- struct{}{}:
			default:
			}
			select {
			case <-opened:
			case <-t.Context().Done():
			}
		}
		return objstore.Fault{}
	})
}

func TestAChangeIsCancelledThroughAnyInstance(t *testing.T) {
	t.Parallel()
	const total = 3000
	g, store := newGate(t, writesSegment)
	o := broker.Options{Store: store, Users: staff}
	owner, follower := start(t, rights, o).as("root"), start(t, rights, o).as("root")
	owner.expect("POST import", strings.Repeat(`{"message":{"destination":"open.q","body":"m"}}`+"\n", total), http.StatusOK)
	owner.send("open.r", "there")
	follower.ok("POST messages/move?destination=open.q&to=open.r&dryRun=true", fmt.Sprintf(`"count":%d`, total))

	g.shut.Store(true)
	answered := make(chan string, 1)
	go func() {
		answered <- follower.try("POST messages/move?destination=open.q&to=open.r&change=mine", "").body
	}()
	<-g.reached
	owner.eventually("GET changes", `"total":1`)
	owner.ok("GET changes", `"id":"mine"`, `"action":"move"`, `"user":"root"`, `"target":"destination=open.q&to=open.r"`)
	owner.as("team").ok("GET changes", `"total":0`)
	owner.as("team").expect("DELETE changes?id=mine", "", http.StatusNotFound)
	owner.expect("DELETE changes?id=mine", "", http.StatusNoContent)
	g.open()

	moved := decode[struct {
		Count     int
		Cancelled bool
	}](t, <-answered)
	if !moved.Cancelled || moved.Count == total {
		t.Errorf("the move ended with %+v", moved)
	}
	owner.ok("GET destinations?destination=open.r", fmt.Sprintf(`"waiting":%d,`, 1+moved.Count))
	owner.ok("GET destinations?destination=open.q", fmt.Sprintf(`"waiting":%d,`, total-moved.Count))
	owner.ok("GET changes", `"total":0`)
}

func TestSeriesOfSubscriptionsTakeAnyName(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	for _, clientID := range []string{"plain", `quo"te`, "not-utf8-\xff", "not-utf8-\xfe"} {
		c := in.stomp("client-id:" + clientID + "\n")
		c.ask("SUBSCRIBE\nid:1\ndestination:/topic/ev.>\nack:client\nactivemq.subscriptionName:all")
	}
	in.send("ev.a?type=topic", "m")
	in.eventually("GET /metrics", `weirmq_subscription_in_flight{client_id="plain",destination="ev.>",subscription="all"} 1`)
	in.eventually("GET /metrics", `weirmq_subscription_active{client_id="quo\"te",destination="ev.>",subscription="all"} 1`)
}

func TestAStoreWithoutAPaceIsPricedAsS3WouldBatchIt(t *testing.T) {
	t.Parallel()
	const sends = 200
	in := start(t, "", broker.Options{})
	began := time.Now()
	for range sends {
		in.send("q", "m")
	}
	paced := int(time.Since(began)/(50*time.Millisecond)) + 2
	var merged int
	for _, use := range decode[struct{ Store []struct{ Mergeable int } }](t, in.ok("GET overview")).Store {
		merged += use.Mergeable
	}
	if sends-merged > paced {
		t.Errorf("%d of %d writes are priced, and S3 would have had %d at most", sends-merged, sends, paced)
	}
}
