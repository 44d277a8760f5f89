package mqtt_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/objstore"
)

func TestPropertiesArriveAsSentAndAsHeaders(t *testing.T) {
	b := start(t, broker.Options{}, "")
	application := connectSTOMP(t, b, "destination:/topic/plant.v1/2")
	c := connectFive(t, b, paho.Connect{}).subscribe("plant/+", 1)
	sent := paho.PublishProperties{
		CorrelationData: []byte{0xff, 0}, ContentType: "text/csv", ResponseTopic: "answers/a,b", PayloadFormat: new(byte(1)),
		User: paho.UserProperties{{Key: "k", Value: "1"}, {Key: "AMQ_SCHEDULED_DELAY", Value: "99999"}, {Key: "k", Value: "2"}},
	}
	c.send(paho.Publish{Topic: "plant/v1.2", QoS: 1, Retain: true, Payload: []byte("1;2"), Properties: &sent})
	got := *c.expect("1;2").Properties
	equal(t, "the format", *got.PayloadFormat, 1)
	got.PayloadFormat = sent.PayloadFormat
	equal(t, "the properties", got, sent)

	_, headers := readSTOMP(t, application)
	for name, want := range map[string]string{
		"correlation-id": "base64:/wA=", "content-type": "text/csv", "reply-to": "/topic/answers.a%2Cb", "k": "1",
		"AMQ_SCHEDULED_DELAY": "", "ActiveMQ.Retain": "", "ActiveMQ.MQTT.QoS": "1",
	} {
		equal(t, name, headers[name], want)
	}
}

func TestRequestsCrossProtocols(t *testing.T) {
	b := start(t, broker.Options{}, "")
	device := connectFive(t, b, paho.Connect{}).subscribe("device/#", 1)

	service := connectSTOMP(t, b, "destination:/topic/service")
	device.send(paho.Publish{Topic: "service", Properties: &paho.PublishProperties{ResponseTopic: "device/answers", CorrelationData: []byte{0x80}}})
	_, request := readSTOMP(t, service)
	service.SendText([]byte("answer"), 0, "destination:"+request["reply-to"], "correlation-id:"+request["correlation-id"])
	must(t, service.Flush())
	equal(t, "the correlation data", device.expect("answer").Properties.CorrelationData, []byte{0x80})

	caller := connectSTOMP(t, b, "destination:/temp-queue/mine")
	caller.SendText([]byte("question"), 0, "destination:/topic/device.ask", "reply-to:/temp-queue/mine", "correlation-id:c-1", "colour:red")
	must(t, caller.Flush())
	asked := device.expect("question").Properties
	equal(t, "the user properties", asked.User, "[{colour red}]")
	device.send(paho.Publish{Topic: asked.ResponseTopic, QoS: 1, Payload: []byte("reply"), Properties: &paho.PublishProperties{CorrelationData: asked.CorrelationData}})
	body, headers := readSTOMP(t, caller)
	equal(t, "the reply", []string{body, headers["correlation-id"]}, "[reply c-1]")
}

const secured = `<plugins><authorizationPlugin><map><authorizationMap><authorizationEntries>
	<authorizationEntry topic="open.>" read="*" write="*" admin="*"/><authorizationEntry topic="news.>" read="*" write="staff" admin="*"/>
	<authorizationEntry topic="secret.>" read="staff" write="staff" admin="*"/>
	</authorizationEntries></authorizationMap></map></authorizationPlugin></plugins>`

func as(user string, connect paho.Connect) paho.Connect {
	connect.Username, connect.Password = user, []byte("secret")
	return connect
}

func TestRefusalsHaveReasons(t *testing.T) {
	b := start(t, broker.Options{Users: []string{"ann:secret:staff", "bob:secret"}, MQTT: "127.0.0.1:0"}, secured)
	ann := connectFive(t, b, as("ann", lasting("ann's"))).subscribe("news/#", 1)
	will := as("bob", paho.Connect{WillMessage: &paho.WillMessage{Topic: "news/will", Payload: []byte("forbidden")}})
	bob := connectFive(t, b, will)
	for topic, want := range map[string]byte{"news/a": 0x87, "$SYS/a": 0x87, "open/" + strings.Repeat("a", 2000): 0x90} {
		for _, qos := range []byte{1, 2} {
			answer, _ := bob.Publish(t.Context(), &paho.Publish{Topic: topic, QoS: qos, Retain: true, Payload: []byte("refused")})
			equal(t, "the reason", answer.ReasonCode, want)
		}
	}
	granted, _ := bob.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "#"}, {Topic: "open/#", QoS: 2}}})
	equal(t, "the SUBACK", granted.Reasons, []byte{0x87, 2})
	must(t, bob.Disconnect(&paho.Disconnect{ReasonCode: 4}))

	for name, tc := range map[string]struct {
		connect paho.Connect
		want    byte
	}{
		"no password":            {paho.Connect{}, 0x86},
		"another user's session": {as("bob", paho.Connect{ClientID: "ann's", CleanStart: true}), 0x87},
		"a method":               {paho.Connect{Properties: &paho.ConnectProperties{AuthMethod: "SCRAM-SHA-1"}}, 0x8c},
	} {
		refused, _ := tryFive(t, b, tc.connect)
		equal(t, name, refused.connack.ReasonCode, tc.want)
	}
	ann.publish("news/a", "allowed")
	ann.expect("allowed")
}

func TestAFilterBringsOnlyWhatItsUserMayRead(t *testing.T) {
	b := start(t, broker.Options{Users: []string{"ann:secret:staff", "bob:secret"}, MQTT: "127.0.0.1:0"}, secured)
	ann := connectFive(t, b, as("ann", paho.Connect{}))
	ann.send(paho.Publish{Topic: "secret/a", QoS: 1, Retain: true, Payload: []byte("retained")})
	connectFive(t, b, as("bob", lasting("bob's"))).subscribe("+/a", 1).leave()
	ann.publish("secret/a", "collected")
	ann.publish("open/a", "first")
	bob := connectFive(t, b, as("bob", lasting("bob's")))
	bob.expect("first")
	ann.publish("secret/a", "live")
	ann.publish("news/a", "second")
	bob.expect("second")
	// A member could only sift a group's messages by taking them from the others.
	granted, _ := bob.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "secret/+"}, {Topic: "$share/g/+/a"}}})
	equal(t, "the SUBACK", granted.Reasons, []byte{0x87, 0x87})
}

func TestASessionMovesBetweenInstancesAndOutlivesThemAll(t *testing.T) {
	o := broker.Options{Store: objstore.NewMemory()}
	owner, other := start(t, o, ""), start(t, o, "")
	watcher := connectFive(t, other, paho.Connect{}).subscribe("gone", 1)
	mortal := lasting("device")
	mortal.WillMessage = &paho.WillMessage{Topic: "gone", Payload: []byte("will"), QoS: 1, Retain: true}
	first := connectFive(t, owner, mortal).subscribe("orders", 1).subscribe("chatter", 0)

	second := connectFive(t, other, lasting("device"))
	equal(t, "present, and the reason for the first", []any{second.connack.SessionPresent, next(t, first.farewell)}, []any{true, 0x8e})
	watcher.expect("will")
	must(t, owner.Close())
	watcher.publish("orders", "across owners")
	second.expect("across owners")
	second.subscribe("orders", 2).leave()

	watcher.publish("chatter", "missed")
	watcher.publish("orders", "kept")
	must(t, other.Close())
	equal(t, "the reason at a stop", next(t, watcher.farewell), 0x8b)
	third := connectFive(t, start(t, o, ""), lasting("device"))
	for string(next(t, third.messages).Payload) != "kept" { // the client acknowledges in its own time
	}
	third.publish("chatter", "heard")
	third.expect("heard")
	equal(t, "the retain flag", third.subscribe("gone", 0).expect("will").Retain, true)
}

func TestAGroupLastsAsLongAsAMembersSession(t *testing.T) {
	b := start(t, broker.Options{}, "")
	const jobs = "$share/workers/jobs"
	boss := connectFive(t, b, paho.Connect{})
	connectFive(t, b, lasting("worker")).subscribe(jobs, 1).leave()
	boss.publish("jobs", "waited")
	helper := connectFive(t, b, paho.Connect{}).subscribe(jobs, 0)
	helper.expect("waited")
	helper.leave()

	boss.publish("jobs", "for nobody")
	connectFive(t, b, paho.Connect{ClientID: "worker", CleanStart: true}).subscribe(jobs, 1).leave()
	boss.publish("jobs", "for nobody either")
	newcomer := connectFive(t, b, paho.Connect{}).subscribe(jobs, 1)
	boss.publish("jobs", "fresh")
	newcomer.expect("fresh")
}

func TestVirtualTopicStrategy(t *testing.T) {
	b := start(t, broker.Options{}, connector("mqtt://127.0.0.1:1883?transport.subscriptionStrategy=mqtt-virtual-topic-subscriptions"))
	c := connectFive(t, b, paho.Connect{})
	c.send(paho.Publish{Topic: "plant/old", QoS: 1, Retain: true, Payload: []byte("retained")})
	device := connectFive(t, b, lasting("a.b/c")).subscribe("plant/+", 1)
	equal(t, "the topic", device.expect("retained").Topic, "plant/old")
	device.subscribe("other", 0).leave()

	c.publish("plant/new", "queued")
	body, _ := readSTOMP(t, connectSTOMP(t, b, "destination:/queue/Consumer.*.VirtualTopic.plant.new", "browser:true"))
	equal(t, "the queue's message", body, "queued")
	device = connectFive(t, b, lasting("a.b/c"))
	for string(next(t, device.messages).Payload) != "queued" {
	}
	connectFive(t, b, paho.Connect{ClientID: "a.b/c", CleanStart: true})
	if listing := get(t, b, "/api/v1/destinations"); strings.Contains(listing, "Consumer.") {
		t.Errorf("a clean start has left queues: %s", listing)
	}
}

func get(t *testing.T, b *broker.Broker, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+b.HTTPAddr()+path, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

func TestOperatorsSeeClientsAndSessions(t *testing.T) {
	b := start(t, broker.Options{}, "")
	connectFive(t, b, lasting("away")).subscribe("a/b", 1).leave()
	c := connectFive(t, b, paho.Connect{ClientID: "here"}).subscribe("a/+", 0)
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	c.send(paho.Publish{Topic: "a/b", QoS: 1, Retain: true, Payload: []byte("traced"),
		Properties: &paho.PublishProperties{User: paho.UserProperties{{Key: "traceparent", Value: "00-" + trace + "-00f067aa0ba902b7-01"}}}})
	c.expect("traced")
	for path, want := range map[string]string{
		"/api/v1/overview":                    `"mqtt":{"clients":1,"sessions":1,"away":1,"retained":1,"wills":0}`,
		"/api/v1/consumers":                   `"protocol":"mqtt"`,
		"/api/v1/subscriptions":               `"name":"AT_LEAST_ONCE:a/b"`,
		"/api/v1/why?destination=topic://a.b": "AT_LEAST_ONCE:a/b",
		"/api/v1/traces/" + trace:             `"mqtt"`,
		"/metrics":                            "weirmq_mqtt_sessions_away 1",
	} {
		if got := get(t, b, path); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s: %.500s", path, want, got)
		}
	}
}
