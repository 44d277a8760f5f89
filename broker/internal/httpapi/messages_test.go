package httpapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/objstore"
)

func TestBrowseMovePurgeAndDeleteThroughAFollower(t *testing.T) {
	t.Parallel()
	_, in := startPair(t, orderRoutes)
	var ids []string
	for i, region := range []string{"eu", "us", "eu", "asia", "us", "eu"} {
		ids = append(ids, in.send("inbox?region="+region, fmt.Sprint(i)))
	}
	in.holds("messages?destination=inbox&limit=2", "0 1 2 3 4 5")
	in.holds("messages?destination=queue://inbox&limit=1&selector=region='eu'", "0 2 5")
	in.ok("DELETE messages?destination=inbox&id="+ids[2], `"count":1`)
	in.expect("DELETE messages?destination=inbox&id="+ids[2], "", http.StatusNotFound, "no waiting message")
	in.ok("POST messages/purge?destination=inbox&selector=region='us'", `"count":2`)

	// No route takes the one for Asia, and a move must not drop it.
	in.ok("POST messages/move?destination=inbox&to=orders", `"count":2`, `"skipped":1`, "would keep")
	in.holds("messages?destination=inbox", "3")
	in.holds("messages?destination=orders.eu", "0 5")
	in.ok("GET traces/"+ids[0], `"name":"move inbox"`, `"weirmq.target":"queue://orders"`)
	in.ok("GET traces/"+ids[1], "deleted by an operator")
	in.ok("GET routes", `"to":"queue://orders.eu","rule":"composite","selector":"region = 'eu'","configured":true,"forwardOnly":true,"passed":2,"refused":0`)
	in.ok("GET destinations?sort=waiting&limit=1", `"items":[{"destination":"queue://orders.eu","waiting":2,`)
	in.ok("GET usage", `"kind":"queue","destination":"queue://inbox","messages":1`)

	in.stomp("").do("SUBSCRIBE\nid:1\ndestination:/queue/orders.eu\nack:client\nactivemq.prefetchSize:1")
	in.eventually("GET messages?destination=orders.eu", `"heldBy"`)
	in.ok("POST messages/purge?destination=orders.eu", `"count":1`, `"inFlight":1`)
	in.ok("GET consumers?destination=orders.>", `"total":1`, `"inFlight":1`)
	in.expect("DELETE destinations?destination=orders.eu", "", http.StatusConflict, "active consumer")
	in.expect("DELETE destinations?destination=inbox", "", http.StatusNoContent)
	in.expect("GET messages?destination=inbox", "", http.StatusNotFound, "does not exist")
}

func TestPagesOfAListingFollowEachOther(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	var lines strings.Builder
	for i := range 100 {
		fmt.Fprintf(&lines, `{"destination":"queue://Q%02d"}`+"\n", i)
	}
	in.expect("POST import", lines.String(), http.StatusOK)
	for offset := 0; offset < 110; offset += 7 {
		p := decode[struct {
			Items []struct{ Destination string }
		}](t, in.ok(fmt.Sprint("GET destinations?search=q&limit=7&offset=", offset), `"total":100`))
		if len(p.Items) != max(0, min(7, 100-offset)) {
			t.Errorf("%d items from %d", len(p.Items), offset)
		}
		for i, item := range p.Items {
			if want := fmt.Sprintf("queue://Q%02d", offset+i); item.Destination != want {
				t.Errorf("%s in place of %s", item.Destination, want)
			}
		}
	}
}

func TestABacklogLargerThanMemoryMovesWholeAndInOrder(t *testing.T) {
	t.Parallel()
	const total = 6000
	o := broker.Options{Store: objstore.NewMemory(), Memory: 2 << 20}
	first := start(t, "", o)
	var lines strings.Builder
	var even []string
	sent := time.Now().Add(-time.Hour).UnixMilli()
	for i := range total {
		fmt.Fprintf(&lines, `{"message":{"destination":"from","timestamp":%d,"body":"%d","properties":[{"name":"odd","type":"int","value":"%d"}]}}`+"\n", sent, i, i%2)
		if i%2 == 0 {
			even = append(even, fmt.Sprint(i))
		}
	}
	first.expect("POST import", lines.String(), http.StatusOK, fmt.Sprintf(`"messages":%d`, total))
	first.Close()

	in := start(t, "", o) // every message is only in the store now
	in.eventually("GET destinations?destination=from", `"oldestAgeSeconds":36`)
	in.ok("POST messages/move?destination=from&to=to&selector=odd=0", fmt.Sprintf(`"count":%d`, total/2))
	in.holds("messages?destination=to&limit=1000", strings.Join(even, " "))
	in.ok("POST messages/purge?destination=from", fmt.Sprintf(`"count":%d`, total/2))
	in.Close()
	start(t, "", o).ok("GET overview", fmt.Sprintf(`"waiting":%d,`, total/2))
}

func TestRetryReturnsADeadLetterWithoutRoutingItAgain(t *testing.T) {
	t.Parallel()
	in := start(t, strings.Replace(orderRoutes, `name="orders"`, `name="orders" forwardOnly="false"`, 1), broker.Options{})
	in.expect("GET /api/message/news?type=topic&clientId=c&readTimeout=0", "", http.StatusNoContent)
	in.send("orders?region=eu", "order")
	in.send("news?type=topic", "news")
	in.send("ActiveMQ.DLQ", "stray")
	for range 2 { // a message that dies again must be a dead letter again
		for _, from := range []string{"orders?", "news?type=topic&clientId=c&"} {
			got := in.expect("GET /api/message/"+from+"lease=60000", "", http.StatusOK)
			if got.header.Get("dlqDeliveryFailureCause") != "" {
				t.Errorf("a retried message is still marked as dead: %v", got.header)
			}
			in.expect("POST leases/"+got.header.Get("Weirmq-Lease")+"/reject", "", http.StatusNoContent)
		}
		in.holds("messages?destination=ActiveMQ.DLQ", "stray order news")
		in.ok("POST messages/retry?destination=ActiveMQ.DLQ", `"count":2`, `"skipped":1`, "not a dead letter")
	}
	in.holds("messages?destination=orders.eu", "order")
	in.holds("messages?clientId=c&subscription=http", "news")
	in.ok("GET subscriptions", `"clientId":"c","name":"http","destination":"topic://news"`, `"waiting":1`)
	in.expect("DELETE subscriptions?clientId=c&subscription=http", "", http.StatusNoContent)
	in.ok("GET subscriptions", `"total":0`)
}

func TestScheduleOverHTTPAndByTheManagementTopic(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	in.ok("GET schedule", `"items":[]`)
	var ids []string
	for i, to := range []string{"a", "a", "b", "b", "c"} {
		ids = append(ids, in.send(fmt.Sprintf("%s?AMQ_SCHEDULED_DELAY=%d", to, (i+1)*3_600_000), fmt.Sprint(i)))
	}
	in.holds("schedule?destination=b", "2 3")
	in.ok("GET why?destination=a", `"code":"scheduled"`, "for it: 2.")
	in.expect("DELETE schedule", "", http.StatusBadRequest, "all=true")
	in.ok("DELETE schedule?id="+ids[0], `"count":1`)

	const manage = "SEND\ndestination:/topic/ActiveMQ.Scheduler.Management\nAMQ_SCHEDULER_ACTION:"
	browser, c := in.stomp(""), in.stomp("")
	browser.do("SUBSCRIBE\nid:1\ndestination:/queue/jobs")
	c.do(manage + "REMOVE\nscheduledJobId:" + strings.ReplaceAll(ids[1], ":", `\c`))
	c.do(manage + fmt.Sprint("REMOVEALL\nACTION_START_TIME:", time.Now().Add(270*time.Minute).UnixMilli()))
	c.do(manage + "BROWSE\nreply-to:/queue/jobs")
	for _, i := range []int{2, 3} {
		contains(t, browser.next(), "scheduledJobId:"+strings.ReplaceAll(ids[i], ":", `\c`), fmt.Sprint("\n\n", i))
	}
	in.holds("schedule?", "2 3")
	contains(t, c.ask(manage+"LIST"), "ERROR", "BROWSE, REMOVE or REMOVEALL")
	c.do(manage + "REMOVEALL")
	in.eventually("GET overview", `"scheduled":0`)
}

func TestAnExportImportsExactly(t *testing.T) {
	t.Parallel()
	const file = `{"destination":"queue://orders"}
{"message":{"id":"ID:h-1:1:1:1","destination":"queue://orders","originalDestination":"topic://x","replyTo":"queue://r","correlationId":"c","type":"t","groupId":"g","userId":"ann","groupSequence":2,"priority":0,"persistent":false,"timestamp":5,"expiration":99999999999999,"properties":[{"name":"n","type":"long","value":"9223372036854775807"},{"name":"f","type":"float","value":"0.1"}],"encoding":"text","body":"<é>","size":4,"deliveries":3}}
{"message":{"id":"ID:h-1:1:1:2","destination":"queue://orders","priority":4,"persistent":true,"encoding":"text","bodyBase64":"/wA=","size":2}}
{"message":{"id":"ID:h-1:1:1:3","destination":"queue://orders","priority":4,"persistent":true,"encoding":"jms-text","body":"hi","bodyBase64":"AAAAAmhp","size":6}}
{"message":{"id":"ID:h-1:1:1:4","destination":"queue://orders","priority":4,"persistent":true,"encoding":"jms-map","body":"{\"k\":7}","bodyBase64":"AAAAAQABawUAAAAH","size":12}}
{"destination":"topic://news.a"}
{"subscription":{"clientId":"c","name":"s","destination":"topic://news.>","selector":"a = 1","noLocal":true,"user":"ann"}}
{"subscription":{"clientId":"c","name":"s","destination":"topic://news.>"},"message":{"id":"ID:h-1:1:1:5","destination":"topic://news.a","priority":4,"persistent":true,"encoding":"bytes","bodyBase64":"AQI=","size":2}}
{"message":{"id":"ID:h-1:1:1:6","destination":"queue://later","priority":4,"persistent":true,"properties":[{"name":"AMQ_SCHEDULED_PERIOD","type":"long","value":"1000"}],"encoding":"text","size":0,"due":"2999-01-01T00:00:00Z","repeats":-1}}
{"end":{"destinations":2,"subscriptions":1,"messages":6}}
`
	owner, in := startPair(t, orderRoutes) // the routes must not apply
	in.expect("POST import", "\uFEFF"+strings.ReplaceAll(file, "\n", " \r\n\r\n"), http.StatusOK, `{"destinations":2,"subscriptions":1,"messages":6}`)
	owner.Close()
	if got := in.ok("GET export"); got != file {
		t.Errorf("the export is:\n%s", got)
	}
	in.ok("GET export?destination=topic://news.a", `"end":{"destinations":1,"subscriptions":1,"messages":1}`)
	in.ok("GET messages?destination=orders&maxBody=2&limit=1", `"body":"<","size":4,"truncated":true`)
}

func TestImportNamesTheLineAndKeepsThoseBefore(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	const good = `{"message":{"destination":"q","body":"good"}}` + "\n"
	for bad, want := range map[string]string{
		`{"message":{"destination":"q","bdoy":"x"}}`:              "unknown field",
		`{"message":{"destination":"q","body":"x"`:                "unexpected EOF",
		`{"message":{"destination":"q","body":5}}`:                "cannot be a JSON number",
		"{\"message\":{\"destination\":\"q\",\"body\":\"\xe9\"}}": "not UTF-8",
		`{"destination":"queue://a"}{"destination":"queue://b"}`:  "more after",
		`{}`: "a line has one of",
		`{"message":{"destination":"topic://t"}}`:                                "needs the subscription",
		`{"message":{"destination":"q.>"}}`:                                      "one destination",
		`{"subscription":{"clientId":"c","name":"s","destination":"queue://q"}}`: "needs a topic",
	} {
		in.expect("POST import?firstLine=11", good+good+"\n"+bad+"\n"+good, http.StatusBadRequest, "line 14: ", want)
		in.ok("POST messages/purge?destination=q", `"count":2`)
	}
}
