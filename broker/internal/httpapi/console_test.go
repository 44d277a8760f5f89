package httpapi_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
)

const chainedRoutes = `<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
	<compositeQueue name="open.in" sendWhenNotMatched="true"><forwardTo>
		<filteredDestination selector="n = 1" queue="stage.one"/><filteredDestination selector="n = 2" queue="svc.*"/>
	</forwardTo></compositeQueue>
	<compositeQueue name="stage.>" forwardOnly="false"><forwardTo><topic physicalName="VirtualTopic.Done"/></forwardTo></compositeQueue>
	<virtualTopic name="VirtualTopic.>" prefix="Consumer.*."/>
</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>`

func TestRoutesShowEveryPathBeforeAnyTraffic(t *testing.T) {
	t.Parallel()
	in := start(t, rights+chainedRoutes, broker.Options{Users: []string{"root:root:admins", "reader:reader:readers"}})
	root := in.as("root")
	for _, queue := range []string{"svc.a", "Consumer.A.VirtualTopic.Done", "Consumer.B.VirtualTopic.Other"} {
		root.expect("POST destinations?destination="+queue, "", http.StatusNoContent)
	}
	var got []string
	for _, r := range decode[operate.RouteTable](t, root.ok("GET routes")).Items {
		got = append(got, fmt.Sprint(r.From.Name, " ", r.Rule, " ", r.To.Name, " ", r.ForwardOnly, r.KeepsUnmatched))
	}
	if want := []string{
		"open.in composite stage.one false true", "open.in composite svc.* false true", "stage.> composite VirtualTopic.Done false false",
		"VirtualTopic.> virtual-topic Consumer.*.VirtualTopic.> false false", "stage.one composite VirtualTopic.Done false false", "svc.* wildcard svc.a false false",
		"VirtualTopic.Done virtual-topic Consumer.A.VirtualTopic.Done false false", "VirtualTopic.Other virtual-topic Consumer.B.VirtualTopic.Other false false",
	}; !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	in.as("reader").ok("GET routes", `"total":0`, `"hidden":8,"hiddenFrom":["queue://open.in"]}`)
	lacks(t, root.ok("GET why?destination=open.in", "keeps only those that no route takes"), "no copy")
}

func TestASendSaysWhatItReached(t *testing.T) {
	t.Parallel()
	_, in := startPair(t, orderRoutes)
	in.send("svc.a", "m")
	in.send("svc.b", "m")
	for message, want := range map[string]string{
		`{"destination":"orders"}`:       `{"holders":0}`,
		`{"destination":"topic://void"}`: `{"holders":0}`,
		`{"destination":"svc.>"}`:        `{"holders":2}`,
		`{"destination":"later","properties":[{"name":"AMQ_SCHEDULED_DELAY","value":"3600000"}]}`:                          `{"holders":0,"scheduled":true}`,
		`{"destination":"topic://t","body":"m","properties":[{"name":"ActiveMQ.Retain","type":"boolean","value":"true"}]}`: `{"holders":0,"retained":true}`,
	} {
		in.expect("POST messages", message, http.StatusOK, `"reached":`+want)
	}
	in.expect("POST explain", `{"destination":"svc.>"}`, http.StatusOK, `"copies":2`)
}

func TestRoutedAndDeadMessagesHaveRecentTraces(t *testing.T) {
	t.Parallel()
	_, in := startPair(t, orderRoutes)
	routed := in.send("orders?region=eu", "routed")
	in.send("other", "other")
	for _, queue := range []string{"orders.eu", "other"} {
		in.expect("POST leases/"+in.expect("GET /api/message/"+queue+"?lease=600000", "", http.StatusOK).header.Get("Weirmq-Lease")+"/reject", "", http.StatusNoContent)
	}
	for queue, want := range map[string]int{"orders": 1, "orders.eu": 1, "orders.us": 0, "ActiveMQ.DLQ": 2} {
		if want > 0 {
			in.eventually("GET traces?destination="+queue, routed)
		}
		if got := decode[struct{ Spans []telemetry.Span }](t, in.ok("GET traces?destination="+queue)).Spans; len(got) != want {
			t.Errorf("%s has %d recent traces, want %d: %+v", queue, len(got), want, got)
		}
	}
	in.holds("messages?destination=ActiveMQ.DLQ&selector=JMS_WeirMQ_OriginalDestination = 'queue://orders.eu'", "routed")
}

func TestABrowseGivesTheBytesThatTheProducerWrote(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	payload, stored := []byte{0, 255, 1, 254}, bytes.NewBuffer([]byte{0, 0, 0, 4})
	deflater := zlib.NewWriter(stored)
	_, _ = deflater.Write(payload)
	deflater.Close()
	in.expect("POST messages", fmt.Sprintf(`{"destination":"q","encoding":"jms-bytes","compressed":true,"bodyBase64":%q}`,
		base64.StdEncoding.EncodeToString(stored.Bytes())), http.StatusOK)
	if m := decode[page](t, in.ok("GET messages?destination=q")).Items[0]; !bytes.Equal(m.PayloadBase64, payload) {
		t.Errorf("got %v, want %v", m.PayloadBase64, payload)
	}
	lacks(t, in.ok("GET export"), "payloadBase64")
}

func TestMQTTSessionsAreListed(t *testing.T) {
	t.Parallel()
	in := start(t, rights, broker.Options{MQTT: "127.0.0.1:0", Users: []string{"root:root:admins", "reader:reader:readers"}})
	conn, err := net.Dial("tcp", in.MQTTAddr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "\x10\x1d\x00\x04MQTT\x04\xc0\x00\x00\x00\x05Pump1\x00\x04root\x00\x04root", "\x82\x0b\x00\x01\x00\x06jobs/#\x01")
	if _, err := io.ReadFull(conn, make([]byte, 4+5)); err != nil { // CONNACK and SUBACK
		t.Fatal(err)
	}
	root := in.as("root")
	root.ok("GET mqtt/sessions?search=pump", `"clientId":"Pump1","user":"root","connection":`, `"subscriptions":1,"filters":["jobs/#"]`)
	conn.Close()
	root.eventually("GET mqtt/sessions", "awaySince")
	root.send("jobs.a?type=topic", "m")
	root.ok("GET mqtt/sessions", `"waiting":1`)
	root.ok("GET mqtt/sessions?search=valve", `"total":0`)
	in.as("reader").ok("GET mqtt/sessions", `"total":0`)
}

func TestAnIDNeedNotFitInAPath(t *testing.T) {
	t.Parallel()
	in := start(t, "", broker.Options{})
	in.eventually("GET traces?id=..", in.send("q?JMSCorrelationID=..", "m"))
	in.expect("GET traces?id=.", "", http.StatusNotFound, "no recent trace")
}

func TestAUserLearnsWhetherTheyHaveARightAnywhere(t *testing.T) {
	t.Parallel()
	advisories := `<authorizationEntry topic="ActiveMQ.Advisory.>" read="*" write="*" admin="*"/></authorizationEntries>`
	in := start(t, strings.Replace(rights, "</authorizationEntries>", advisories, 1), broker.Options{Users: []string{"reader:reader:readers", "team:team:team"}})
	in.as("reader").ok("GET me", `"somewhere":{"read":true,"write":false,"admin":false}`)
	in.as("team").ok("GET me", `"everywhere":{"read":false,"write":false,"admin":false},"somewhere":{"read":true,"write":true,"admin":true}`)
}
