package stomp_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
)

func TestHeadersFromSendToMessage(t *testing.T) {
	c := connect(t, start(t, broker.Options{}), "1.2")
	c.call("SUBSCRIBE|id:s|destination:/queue/q")
	for _, tc := range []struct{ sent, got string }{
		{"||text", "|destination:/queue/q|subscription:s|priority:4|expires:0|!persistent|!content-length|!ack||text"},
		{"|content-length:3||a\x00b", "|content-length:3||a\x00b"},
		{"|amq-msg-type:bytes||ab", "|content-length:2"},
		{"|amq-msg-type:text|content-length:2||ab", "|content-length:2|amq-msg-type:text"},
		{"|persistent:true|priority:12|timestamp:5|expires:99999999999999", "|persistent:true|priority:9|timestamp:5|expires:99999999999999"},
		{"|type:t|correlation-id:|reply-to:/topic/r", "|type:t|correlation-id:|reply-to:/topic/r"},
		{"|reply-to:anything", "|reply-to:anything"},
		{"|JMSType:t|JMSPriority:7|JMSReplyTo:topic://r", "|type:t|priority:7|reply-to:/topic/r|!JMSType"},
		{"|JMSXGroupID:g|JMSXGroupSeq:-1", "|JMSXGroupID:g|JMSXGroupSeq:-1"},
		{`|a\cb: x\ny\\|k:1|k:2`, `|a\cb: x\ny\\|k:1`},
		{"|redelivered:true|JMSXUserID:root|original-destination:/queue/x|browser:end|subscription:x|ack:x",
			"|!redelivered|!JMSXUserID|!original-destination|!browser|subscription:s|!ack"},
		{`|transformation:jms-map-xml||<map>`, "|transformation-error:XML syntax error on line 1\\c unexpected EOF||<map>"},
	} {
		c.send("SEND|destination:/queue/q" + tc.sent)
		c.expect("MESSAGE" + tc.got)
	}
}

func TestDestinationNames(t *testing.T) {
	b := start(t, broker.Options{})
	c := connect(t, b, "1.2")
	c.call("SUBSCRIBE|id:s|destination:/topic/t")
	for _, name := range []string{"q", " /queue/q ", "/queue/q?a=b", "/queue/other,/queue/q,"} {
		c.call("SEND|destination:" + name + "||" + name)
		drain(t, b, "/queue/q", "|destination:/queue/q||"+name)
	}
	c.send("SEND|destination:/topic/t, q||both")
	c.expect("MESSAGE|destination:/topic/t||both")
	drain(t, b, "/queue/q", "||both")
}

func TestTemporaryNamesAreLocalToAConnection(t *testing.T) {
	b := start(t, broker.Options{})
	for _, kind := range []string{"temp-queue", "temp-topic"} {
		caller, server := connect(t, b, "1.2"), connect(t, b, "1.2")
		server.call("SUBSCRIBE|id:s|destination:/queue/" + kind)
		caller.send("SUBSCRIBE|id:s|destination:/"+kind+"/r", "SEND|destination:/queue/"+kind+"|reply-to:/"+kind+"/r")
		address := server.expect("MESSAGE").headers["reply-to"]
		if !strings.HasPrefix(address, "/remote-"+kind+"/") {
			t.Fatalf("reply-to is %q", address)
		}
		server.send("SEND|destination:/"+kind+"/r||its own", "SEND|destination:"+address+"|reply-to:"+address+"||answer")
		caller.expect("MESSAGE|destination:/" + kind + "/r|reply-to:/" + kind + "/r||answer")
	}
}

func naming(version string, f frame) string {
	return map[string]string{
		"1.0": "|message-id:" + f.headers["message-id"],
		"1.1": "|subscription:s|message-id:" + f.headers["message-id"],
		"1.2": "|id:" + f.headers["ack"],
	}[version]
}

func TestAcknowledgement(t *testing.T) {
	b := start(t, broker.Options{})
	const a, second, c = "|redelivered:true||a", "|redelivered:true||b", "|redelivered:true||c"
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		for i, tc := range []struct {
			mode, frames string // @ names the second of three messages
			left         []string
		}{
			{"client", "ACK@", []string{c}},
			{"client-individual", "ACK@", []string{a, c}},
			{"client", "NACK@", []string{a, c}},
			{"client", "BEGIN|transaction:t ACK@|transaction:t COMMIT|transaction:t", []string{c}},
			{"client", "BEGIN|transaction:t ACK@|transaction:t", []string{a, second, c}},
			{"client-individual", "BEGIN|transaction:t ACK@|transaction:t ABORT|transaction:t ACK@", []string{a, c}},
		} {
			queue := fmt.Sprintf("/queue/%s.%d", version, i)
			consumer := connect(t, b, version)
			consumer.send("SUBSCRIBE|id:s|ack:" + tc.mode + "|destination:" + queue)
			var names []string
			for _, body := range []string{"a", "b", "c"} {
				consumer.send("SEND|persistent:true|destination:" + queue + "||" + body)
				names = append(names, naming(version, consumer.expect("MESSAGE||"+body)))
			}
			if version == "1.0" && tc.frames == "NACK@" {
				consumer.send("NACK" + names[1])
				consumer.expect("ERROR|message:needs STOMP 1.1")
				continue
			}
			for f := range strings.FieldsSeq(tc.frames) {
				consumer.call(strings.ReplaceAll(f, "@", names[1]))
			}
			if len(tc.left) < 3 {
				consumer.send("ACK" + names[1])
				consumer.expect("ERROR|message:not awaiting")
			}
			consumer.call("DISCONNECT")
			drain(t, b, queue, tc.left...)
		}
	}
	drain(t, b, "/queue/ActiveMQ.DLQ", "|original-destination:/queue/1.1.2||b", "|original-destination:/queue/1.2.2||b")
}

func TestSubscriptionOptions(t *testing.T) {
	b := start(t, broker.Options{})
	for i, tc := range []struct{ options, gets, left string }{
		{"|ack:client|activemq.prefetchSize:1", "1", "10"},
		{"?consumer.prefetchSize=1|ack:client", "1", "10"},
		{"|selector:n > 9", "10", "1"},
		{"?consumer.selector=n%3D10", "10", "1"},
	} {
		queue := fmt.Sprint("/queue/q", i)
		c := connect(t, b, "1.2")
		c.send("SEND|n:1|destination:"+queue+"||1", "SEND|n:10|destination:"+queue+"||10", "SUBSCRIBE|id:s|destination:"+queue+tc.options)
		c.expect("MESSAGE||" + tc.gets)
		drain(t, b, queue, "||"+tc.left)
	}
}

func TestBrowser(t *testing.T) {
	b := start(t, broker.Options{})
	c := connect(t, b, "1.1")
	c.call("SEND|destination:/queue/q||a")
	c.send("SUBSCRIBE|id:s|destination:/queue/q|browser:true")
	c.expect("MESSAGE|!browser||a")
	c.expect("MESSAGE|browser:end|subscription:s|destination:/queue/q||")
	drain(t, b, "/queue/q", "|!redelivered||a")
}

func TestDurableSubscriptionUnderEachName(t *testing.T) {
	b := start(t, broker.Options{})
	for _, header := range []string{"activemq.subscriptionName", "activemq.subcriptionName", "durable-subscriber-name", "durable-subscription-name"} {
		c := connect(t, b, "1.2", "client-id:"+header)
		subscribe := "SUBSCRIBE|id:s|destination:/topic/t|" + header + ":d"
		c.call(subscribe)
		c.call("UNSUBSCRIBE|id:s")
		c.call("SEND|destination:/topic/t|persistent:true||kept")
		c.call(subscribe)
		c.expect("MESSAGE||kept")
		c.call("UNSUBSCRIBE|id:s")
		c.call("SEND|destination:/topic/t|persistent:true||deleted")
		c.call("UNSUBSCRIBE|id:s|" + header + ":d")
		c.send(subscribe, "SEND|destination:/topic/t||fresh")
		c.expect("MESSAGE||fresh")
	}
}

func TestReceiptsKeepTheirOrder(t *testing.T) {
	b := start(t, broker.Options{})
	c := connect(t, b, "1.2")
	frames := []string{
		"SEND|destination:/queue/q|persistent:true", "BEGIN|transaction:t", "SEND|destination:/queue/q|persistent:true",
		"SEND|destination:/queue/q|transaction:t|persistent:true", "COMMIT|transaction:t", "DISCONNECT",
	}
	for i := range frames {
		frames[i] += fmt.Sprint("|receipt:", i)
	}
	c.send(frames...)
	for i := range frames {
		c.expect(fmt.Sprint("RECEIPT|receipt-id:", i))
	}
	c.expectClosed()
	drain(t, b, "/queue/q", "", "", "")
}

func TestUnheardRefusalDoomsItsTransaction(t *testing.T) {
	b := start(t, broker.Options{})
	c := connect(t, b, "1.2")
	c.send("BEGIN|transaction:t", "SEND|destination:q|transaction:t", "SEND|destination:q|transaction:t|priority:x")
	c.expect("ERROR|message:priority")
	c.send("COMMIT|transaction:t|receipt:r")
	c.expect("ERROR|receipt-id:r|message:rolled back")
	drain(t, b, "/queue/q")
}

func TestHeldSendStopsNoOtherDestination(t *testing.T) {
	file := filepath.Join(t.TempDir(), "activemq.xml")
	if err := os.WriteFile(file, []byte(`<broker><destinationPolicy><policyMap><policyEntries>
		<policyEntry queue="full" memoryLimit="64kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>
		</policyEntries></policyMap></destinationPolicy></broker>`), 0o600); err != nil {
		t.Fatal(err)
	}
	b := start(t, broker.Options{ConfigFile: file})
	c, body := connect(t, b, "1.2"), "||"+strings.Repeat("x", 40<<10)
	c.send("SEND|destination:full"+body, "SEND|destination:full"+body, "SEND|destination:full|receipt:held"+body)
	c.call("SEND|destination:other")
	taker := connect(t, b, "1.2")
	taker.send("SUBSCRIBE|id:s|destination:full")
	for range 3 {
		taker.expect("MESSAGE" + body)
	}
	taker.call("DISCONNECT")
	c.expect("RECEIPT|receipt-id:held")
	drain(t, b, "/queue/full") // only now, since its own message could pass the held one
}

func BenchmarkSendAndReceive(b *testing.B) {
	const batch = 100
	running := start(b, broker.Options{})
	producer, consumer := connect(b, running, "1.2"), connect(b, running, "1.2")
	consumer.call("SUBSCRIBE|id:s|destination:q")
	sends := []byte(strings.Repeat(string(expand("SEND|destination:q||"+strings.Repeat("x", 1024))), batch))
	b.ReportAllocs()
	for b.Loop() {
		producer.write(sends)
		for range batch {
			if _, err := consumer.in.ReadSlice(0); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.N*batch)/b.Elapsed().Seconds(), "messages/s")
}
