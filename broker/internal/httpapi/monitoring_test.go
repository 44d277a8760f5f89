package httpapi_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
)

const brokerBean = "org.apache.activemq:type=Broker,brokerName=localhost"

func TestJolokia(t *testing.T) {
	_, in := startPair(t, "")
	in.send("?destination=jobs:eu/a=b", "one")
	in.send("plain", "one")
	in.send("plain", "two")
	const queue = brokerBean + ",destinationType=Queue,destinationName="
	const canonical = "org.apache.activemq:brokerName=localhost,destinationName=plain,destinationType=Queue,type=Broker"
	for path, want := range map[string]string{
		"": `"protocol":"7.2"`,
		"/read/" + queue + "jobs_eu!/a&amp;b/QueueSize":         `"value":1,`,
		"/read/" + queue + "not_yet/QueueSize":                  `"value":0,`,
		"/read/" + queue + "plain/QueueSize,Name":               `"value":{"Name":"plain","QueueSize":2}`,
		"/read/" + queue + "pl*/QueueSize":                      `"value":{"` + canonical + `":{"QueueSize":2}}`,
		"/read/org.apache.activemq:*/TotalMessageCount":         `type=Broker":{"TotalMessageCount":3}}`,
		"/read/" + brokerBean:                                   `{"objectName":"` + canonical + `"}`,
		"/read/" + brokerBean + "/Slave":                        `"value":false`,
		"/read/" + brokerBean + ",service=Health/CurrentStatus": `"value":"Good"`,
		"/exec/" + brokerBean + ",service=Health/healthStatus":  `"value":"Good"`,
		"/search/*:destinationName=plain,*":                     `"value":["` + canonical + `"]`,
	} {
		in.ok("GET /api/jolokia"+path, want, `"status":200`)
	}
	in.expect("GET /api/jolokia/read/"+queue+"plain/Nothing", "", http.StatusNotFound)
	in.expect("GET /api/jolokia/exec/"+queue+"plain/purge", "", http.StatusBadRequest)

	read := `{"type":"read","mbean":"` + queue + `plain","attribute":["QueueSize"],"config":{}}`
	contains(t, in.try("POST /api/jolokia", read, "Origin: http://elsewhere").body, `{"request":{`, `"value":{"QueueSize":2}`)
	bulk := decode[[]struct{ Status int }](t, in.expect("POST /api/jolokia/", `[`+read+`,{"type":"read","mbean":"java.lang:type=Memory"},{"type":"write"}]`, http.StatusOK).body)
	if len(bulk) != 3 || bulk[0].Status != 200 || bulk[1].Status != 404 || bulk[2].Status != 400 {
		t.Errorf("a list was answered with %v", bulk)
	}
	in.expect("POST /api/jolokia/", "", http.StatusBadRequest)
	in.expect("POST /api/jolokia/", "["+strings.Repeat("{},", 1000)+"{}]", http.StatusRequestEntityTooLarge, "1000 requests")
}

func TestXMLPages(t *testing.T) {
	in := start(t, "", broker.Options{})
	c := in.stomp("client-id:shop\n")
	c.do("SUBSCRIBE\nid:1\ndestination:/topic/news\nactivemq.subscriptionName:all")
	c.do("DISCONNECT")
	in.send("news?type=topic", "one")
	in.send("a<b", "one")
	in.ok("GET /admin/xml/queues.jsp", "<queues>", `<queue name="a&lt;b">`, `<stats size="1" consumerCount="0" enqueueCount="1" dequeueCount="0">`)
	lacks(t, in.ok("GET /admin/xml/topics.jsp", `<topic name="news">`), "a&lt;b")
	in.ok("GET /admin/xml/subscribers.jsp", `clientId="shop" subscriptionName="all"`, `active="no"`, `pendingQueueSize="1"`)
}
