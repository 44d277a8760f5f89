package httpapi_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
)

func TestOtherSitesAreRefused(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{AllowOrigins: []string{"https://App.example/"}})
	in.send("q", "m")
	const browser, language = "User-Agent: Mozilla/5.0", "Accept-Language: en"
	for _, tc := range []struct {
		line    string
		headers []string
		want    int
	}{
		{"POST messages/purge?destination=q", []string{"Sec-Fetch-Site: cross-site"}, 403},
		{"POST messages/purge?destination=q", []string{"Origin: https://app.example"}, 403},
		{"POST /api/message/q", []string{"Sec-Fetch-Site: same-site"}, 403},
		{"GET /api/message/q", []string{"Sec-Fetch-Site: cross-site"}, 403},
		{"GET /api/message/q", []string{browser, language}, 403},
		{"HEAD /api/message/q", nil, 405},
		{"GET /api/message/empty?readTimeout=0", []string{browser, language, "Sec-Fetch-Site: same-origin"}, 204},
		{"GET overview", []string{"Host: rebound.example:8161"}, 403},
		{"GET /stomp", []string{"Host: rebound.example"}, 403},
		{"GET /", []string{"Host: localhost.rebound.example"}, 403},
		{"GET /", []string{"Host: LocalHost:1"}, 200},
		{"GET /", []string{"Host: [::1]:8161", "Sec-Fetch-Site: cross-site"}, 200},
		{"GET /readyz", []string{"Host: balancer.example"}, 200},
	} {
		if got := in.try(tc.line, "", tc.headers...); got.status != tc.want {
			t.Errorf("%s with %v: %d %s, want %d", tc.line, tc.headers, got.status, got.body, tc.want)
		}
	}
	in.holds("messages?destination=q", "m")
	for origin, want := range map[string]int{"https://app.example": 101, "http://" + in.HTTPAddr(): 101, "http://app.example": 403, "null": 403} {
		if _, got := in.webSocket(origin); got != want {
			t.Errorf("a WebSocket from %s: %d, want %d", origin, got, want)
		}
	}
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	in.send("q", "m")
	for _, tc := range []struct{ line, body, want string }{
		{"POST messages/purge?destination=q&selecter=a=1", "", "no parameter"},
		{"POST messages/purge?destination=q&selector= ", "", "is empty"},
		{"POST messages/purge?destination=q&selector=a LIKE '5%'", "", "malformed"},
		{"POST messages/purge?destination=q", "selector=a=1", "takes no body"},
		{"POST messages/purge?destination=q&selector=a==", "", "selector"},
		{"POST messages/purge?destination=q&destination=r", "", "twice"},
		{"POST messages/purge?destination=>", "", "one destination"},
		{"POST messages/purge", "", "no name"},
		{"POST messages/move?destination=q&to=q", "", "already"},
		{"DELETE messages?destination=q", "", "id is needed"},
		{"DELETE destinations?destination=>", "", "one queue or topic"},
		{"GET destinations?limit=1001", "", "from 1 to 1000"},
		{"GET destinations?sort=size", "", "must be one of"},
		{"GET messages?destination=topic://t", "", "durable subscriptions"},
		{"POST messages", `{"destination":"q","due":"2999-01-01T00:00:00Z"}`, "AMQ_SCHEDULED_DELAY"},
		{"POST messages", `[]`, "JSON object"},
		{"POST /api/message/q?JMSPriority=high", "m", "whole number"},
		{"GET /api/message/q?lease=0", "", "from 1 to"},
	} {
		in.expect(tc.line, tc.body, http.StatusBadRequest, tc.want)
	}
	in.holds("messages?destination=q", "m")
	in.expect("GET nothing", "", http.StatusNotFound, "openapi.yaml")

	conn, err := net.Dial("tcp", in.HTTPAddr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST /api/message/q HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000000\r\n\r\n")
	status, _ := bufio.NewReader(conn).ReadString('\n') // a failure leaves it empty
	contains(t, status, "413")
}

const rights = `<plugins><authorizationPlugin><map><authorizationMap><authorizationEntries>
	<authorizationEntry queue=">" read="admins" write="admins" admin="admins"/>
	<authorizationEntry topic=">" read="admins" write="admins" admin="admins"/>
	<authorizationEntry queue="open.>" read="readers,team" write="team" admin="team"/>
	<authorizationEntry topic="open.>" read="readers"/>
	<authorizationEntry queue="Consumer.>" read="team" write="team" admin="team"/>
</authorizationEntries></authorizationMap></map></authorizationPlugin></plugins>`

func TestRights(t *testing.T) {
	t.Parallel()
	in := start(t, rights+strings.NewReplacer(`"orders"`, `"open.in"`, "orders.eu", "secret").Replace(orderRoutes),
		broker.Options{Users: []string{"root:root:admins", "reader:reader:readers", "team:team:team"}})
	root, reader, team := in.as("root"), in.as("reader"), in.as("team")
	const fed = "Consumer.A.VirtualTopic.secret"
	root.expect("POST destinations?destination="+fed, "", http.StatusNoContent)
	root.expect("GET /api/message/open.t?type=topic&clientId=secret&readTimeout=0", "", http.StatusNoContent)
	hidden := root.send("secret", "secret")
	routed := root.send("open.in?region=eu", "m")
	root.send("VirtualTopic.secret?type=topic", "secret")
	root.send("secret?AMQ_SCHEDULED_DELAY=3600000", "secret")
	root.send("open.q", "open")
	root.stomp("").do("SUBSCRIBE\nid:1\ndestination:/temp-queue/secret")
	temporary := decode[struct {
		Items []struct{ Destination string }
	}](t, root.ok("GET destinations?kind=temp-queue")).Items[0].Destination

	for _, line := range []string{"GET /", "GET /metrics", "GET overview", "GET openapi.yaml", "POST /api/message/open.q"} {
		contains(t, in.expect(line, "", http.StatusUnauthorized).header.Get("WWW-Authenticate"), "Basic")
	}
	in.as("nobody").expect("GET overview", "", http.StatusUnauthorized)
	in.ok("GET /readyz")
	for _, line := range []string{"destinations", "consumers", "routes", "subscriptions", "usage", "schedule", "traces", "export", "traces/" + routed} {
		root.ok("GET "+line, map[bool]string{true: "temp-queue", false: "secret"}[line == "consumers"])
		for _, user := range []instance{reader, team} {
			text := user.ok("GET " + line)
			lacks(t, text, "secret")
			lacks(t, text, "temp-queue")
		}
	}
	lacks(t, team.expect("POST explain", `{"destination":"open.in","properties":[{"name":"region","value":"eu"}]}`, http.StatusOK, "Left out").body, "secret")
	reader.ok("GET overview", `"waiting":1,`, `"scheduled":0`)
	reader.expect("GET traces/"+hidden, "", http.StatusNotFound)
	reader.expect("GET messages?clientId=secret&subscription=http", "", http.StatusNotFound)
	reader.holds("messages?destination=open.q", "open")
	for _, line := range []string{"POST messages/purge?destination=open.q", "POST messages/retry?destination=open.q", "POST /api/message/open.q", "DELETE destinations?destination=open.q"} {
		reader.expect(line, "", http.StatusForbidden)
	}
	for _, line := range []string{
		"GET /metrics", "GET messages?destination=secret", "GET why?destination=secret", "GET /api/message/secret", "GET /api/message/>",
		"GET messages?destination=" + fed, "POST messages/move?to=open.q&destination=" + fed, "POST messages/move?destination=open.q&to=secret",
		"GET messages?destination=" + temporary, "POST messages/purge?destination=" + temporary,
		"GET /api/jolokia/read/o:destinationType=Queue,destinationName=secret/QueueSize",
	} {
		team.expect(line, "", http.StatusForbidden)
	}
	team.expect("POST import", `{"message":{"destination":"secret"}}`, http.StatusForbidden)
	team.expect("POST import", `{"message":{"destination":"open.q","userId":"root"}}`, http.StatusForbidden, "in the name of")
	team.ok("DELETE schedule?all=true", `"count":0`)
	contains(t, team.stomp("").ask("SEND\ndestination:/topic/ActiveMQ.Scheduler.Management\nAMQ_SCHEDULER_ACTION:REMOVEALL"), "ERROR", "not authorized")
	root.holds("schedule?", "secret")

	lease := "POST leases/" + reader.expect("GET /api/message/open.q?lease=600000", "", http.StatusOK).header.Get("Weirmq-Lease")
	team.expect(lease+"/ack", "", http.StatusGone)
	reader.expect(lease+"/release", "", http.StatusNoContent)
	team.ok("POST messages/move?destination=open.q&to=open.r", `"count":1`)
}
