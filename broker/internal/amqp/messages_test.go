package amqp_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/internal/amqp/amqpclient"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/objstore"
)

func section(kind codec.Descriptor, key codec.Type, name string, value []byte) []byte {
	return append(codec.AppendDescriptor(nil, kind), codec.Enclose(append(codec.AppendText(nil, key, name), value...), codec.Map, 0)...)
}

func TestTheBareMessageNeverChanges(t *testing.T) {
	store := objstore.NewMemory()
	b := start(t, broker.Options{Store: store}, "transport.transformer=jms", "")
	bare := slices.Concat(
		codec.Encode(&codec.Properties{MessageID: codec.AppendUint(nil, codec.Ulong, 7), To: []byte("elsewhere")}),
		section(codec.IsApplicationProperties, codec.String, "id", codec.AppendUUID(nil, [16]byte{15: 1})),
		[]byte("\x00\x53\x75\xb0\x00\x00\x00\x03one"), // wider than it need be
		amqpclient.AppendData(nil, []byte("two")),
		section(codec.IsFooter, codec.Symbol, "x-sum", codec.AppendBool(nil, true)))
	const hour = 3_600_000
	connect(t, b).sendEncoded("q", append(codec.Encode(&codec.Header{Durable: true, Priority: codec.Some(200), TTL: codec.Some(hour)}), bare...))
	must(t, b.Close())

	c := connect(t, start(t, broker.Options{Store: store}, "", ""))
	take := func(l *amqpclient.Link) delivery {
		t.Helper()
		got := c.drain(l)
		if len(got) != 1 || !bytes.Equal(got[0].Bare, bare) {
			t.Fatalf("got %+v", got)
		}
		return got[0]
	}
	l := c.attach(amqpclient.From(amqpclient.Source("q", "id LIKE '0%-000000000001' AND JMSPriority = 9 AND JMSMessageID = 'ID:AMQP_ULONG:7'")))
	first := take(l)
	if ttl := first.Header.TTL.N; ttl > hour || ttl < hour/2 || first.Header.Priority.N != 200 {
		t.Errorf("the header is %+v", first.Header)
	}
	c.Settle(first.id, codec.Encode(&codec.Modified{Failed: true}))
	c.Settle(take(l).id, codec.Encode(&codec.Rejected{Error: codec.Encode(&codec.Error{Condition: "app:bad"})}))
	c.detach(l, true)

	dead := take(c.attach(from("ActiveMQ.DLQ")))
	origin, cause := dead.Annotations.Get("x-opt-original-destination"), dead.Annotations.Get("x-opt-failure-cause")
	equal(t, "ttl, origin and cause", []any{dead.Header.TTL.Set, string(origin.Bytes()), bytes.Contains(cause, []byte("app:bad"))}, "[false queue://q true]")
}

func TestTheTimeToLiveIsWhatIsLeft(t *testing.T) {
	c := connect(t, plainBroker(t))
	c.sendEncoded("q", codec.Append(codec.Encode(&codec.Header{TTL: codec.Some(9_000_000)}), &codec.Properties{Expiry: time.Now().UnixMilli() + 60_000}))
	if ttl := c.drain(c.attach(from("q")))[0].Header.TTL.N; ttl == 0 || ttl > 60_000 {
		t.Errorf("got %d", ttl)
	}
}

func TestADeliveryTimeMayBeATimestamp(t *testing.T) {
	c := connect(t, plainBroker(t))
	at := codec.AppendInt(nil, codec.Timestamp, time.Now().Add(time.Hour).UnixMilli())
	c.sendEncoded("q", amqpclient.AppendData(section(codec.IsMessageAnnotations, codec.Symbol, "x-opt-delivery-time", at), []byte("later")))
	c.send("q", "now")
	c.holds("q", "now")
}

// overSTOMP returns the next message of a queue, and the connection that has it.
func overSTOMP(t *testing.T, b *broker.Broker, queue string) (*stompclient.Conn, *stompclient.Frame) {
	t.Helper()
	conn, err := stompclient.Dial(t.Context(), b.STOMPAddr())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	conn.Write("SUBSCRIBE", "id:0", "destination:/queue/"+queue, "ack:client")
	f, err := conn.Read()
	must(t, err)
	return conn, f
}

func TestOthersGetTheConvertedBodyUnlessTheConnectorSaysOtherwise(t *testing.T) {
	message := amqpclient.AppendData(codec.Encode(&codec.Properties{
		MessageID: codec.AppendText(nil, codec.String, "mine"), Subject: []byte("order"), ContentType: []byte("text/plain")}), []byte("body"))
	for options, want := range map[string][]string{
		"":                             {"body", "order", "", ""},
		"transport.transformer=native": {string(message), "order", "true", ""},
		"transport.transformer=raw":    {string(message), "", "true", "true"},
	} {
		b := start(t, broker.Options{}, options, "")
		c := connect(t, b)
		c.sendEncoded("for.stomp,for.amqp", message)
		equal(t, "bare message", c.drain(c.attach(from("for.amqp")))[0].Bare, message)
		conn, f := overSTOMP(t, b, "for.stomp")
		headers := f.Headers()
		equal(t, "body, type, mark and persistence", []string{string(f.Body), headers["type"], headers["JMS_AMQP_NATIVE"], headers["persistent"]}, want)
		equal(t, "the sender's id is shown", headers["message-id"] == "ID:mine", want[1] != "")
		conn.Ack(f.Header("ack"))
		must(t, conn.Call(nil, "DISCONNECT"))
		c.holds("for.stomp", "")
	}
}

func TestAReplyFindsTheIDOfItsRequest(t *testing.T) {
	b := plainBroker(t)
	c := connect(t, b)
	replies := c.attach(from("replies"))
	for _, id := range []codec.Value{
		codec.AppendUUID(nil, [16]byte{0xab}), codec.AppendUint(nil, codec.Ulong, 1<<63), codec.AppendText(nil, codec.Binary, "\x01\xab"),
		codec.AppendText(nil, codec.String, "ID:plain"), codec.AppendText(nil, codec.String, "AMQP_ULONG:1"),
	} {
		c.sendEncoded("requests", codec.Encode(&codec.Properties{MessageID: id}))
		conn, f := overSTOMP(t, b, "requests")
		conn.Ack(f.Header("ack"))
		conn.Send(nil, 0, "destination:/queue/replies", "correlation-id:"+strings.ReplaceAll(f.Headers()["message-id"], ":", `\c`))
		must(t, conn.Call(nil, "DISCONNECT"))
		equal(t, "correlation id", c.drain(replies)[0].Properties.CorrelationID, id)
	}
}

func TestOperatorsAndTracesSeeAnAMQPMessage(t *testing.T) {
	const trace = "0af7651916cd43dd8448eb211c80319c"
	b := plainBroker(t)
	parent := codec.AppendText(nil, codec.String, "00-"+trace+"-b7ad6b7169203331-01")
	connect(t, b).sendEncoded("q", append(section(codec.IsApplicationProperties, codec.String, "traceparent", parent),
		codec.AppendText(codec.AppendDescriptor(nil, codec.IsValue), codec.String, "legible")...))
	for path, want := range map[string]string{"messages?destination=q": `"body":"legible"`, "traces/" + trace: "amqp"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+b.HTTPAddr()+"/api/v1/"+path, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		page, _ := io.ReadAll(response.Body) // what is missing fails the test
		if response.Body.Close(); !strings.Contains(string(page), want) {
			t.Errorf("%s lacks %s: %s", path, want, page)
		}
	}
}

func TestAnAnonymousClientCannotClaimAUser(t *testing.T) {
	c := connect(t, start(t, broker.Options{}, "", `<plugins><simpleAuthenticationPlugin anonymousAccessAllowed="true"><users>
		<authenticationUser username="ann" password="secret" groups="staff"/></users></simpleAuthenticationPlugin></plugins>`))
	claim := codec.Encode(&codec.Properties{UserID: []byte("ann")})
	equal(t, "outcome", condition(c.outcome(c.attach(amqpclient.To("q")), claim, nil)), "amqp:unauthorized-access")
}
