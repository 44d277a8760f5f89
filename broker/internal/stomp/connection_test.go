package stomp_test

import (
	"net"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker"
)

func TestLogin(t *testing.T) {
	b := start(t, broker.Options{Users: []string{"ann:secret"}})
	const ann = "|login:ann|passcode:secret"
	for sent, want := range map[string]string{
		"CONNECT" + ann: "CONNECTED|version:1.0|heart-beat:0,0",
		"STOMP|accept-version:1.1,7.0,1.0|client-id:a:b|request-id:7" + ann: "CONNECTED|version:1.1|session:a:b|response-id:7",
		"CONNECT|accept-version:1.2|heart-beat:60000,1" + ann:               "CONNECTED|heart-beat:50,60000",
		"CONNECT|accept-version:7.0" + ann:                                  "ERROR|version:1.0,1.1,1.2",
		"CONNECT|heart-beat:5" + ann:                                        "ERROR|message:two numbers",
		"CONNECT|login:ann|passcode:wrong|receipt:r":                        "ERROR|receipt-id:r|message:invalid",
		"CONNECT|content-length:70000":                                      "ERROR|message:65536 bytes before the login",
		"GET / HTTP/1.1":                                                    "ERROR|message:unknown STOMP command",
	} {
		c := dial(t, b)
		c.send(sent)
		if c.expect(want).command == "ERROR" {
			c.expectClosed()
		}
	}
	c := dial(t, b)
	c.send("SEND|destination:q|receipt:r", "CONNECT"+ann)
	c.expect("ERROR|receipt-id:r|message:not connected")
	c.expect("CONNECTED")
}

func TestRefusalsLeaveTheConnectionOpen(t *testing.T) {
	c := connect(t, start(t, broker.Options{}), "1.2")
	c.call("BEGIN|transaction:t")
	for _, tc := range [][2]string{
		{"CONNECT", "already connected"},
		{"SEND", "destination header"},
		{"SEND|destination:/queue/", "has no name"},
		{"SEND|destination:q|expires:soon", "expires must be a whole number"},
		{"SEND|destination:q|AMQ_SCHEDULED_DELAY:1s", "AMQ_SCHEDULED_DELAY must be"},
		{"SEND|destination:q|amq-msg-type:map", "text or bytes"},
		{"SEND|destination:q|transaction:x", "has not begun"},
		{"SEND|destination:/temp-queue/" + strings.Repeat("x", 2000), "limit of 1024"},
		{"SUBSCRIBE|destination:q", "id header"},
		{"SUBSCRIBE|id:s", "destination header"},
		{"SUBSCRIBE|id:s|destination:q|selector:a = = 1", "column 5"},
		{"UNSUBSCRIBE|id:s", "no subscription"},
		{"SUBSCRIBE|id:s|destination:q|activemq.subscriptionName:d", "topic"},
		{"SUBSCRIBE|id:s|destination:/topic/t|browser:true", "only a queue"},
		{"ACK|message-id:1", `header "id"`},
		{"ACK|id:1-1", "not awaiting"},
		{"NACK|id:1-1|transaction:t", "part of a transaction"},
		{"BEGIN|transaction:t", "already begun"},
		{"COMMIT", "transaction header"},
	} {
		c.send(tc[0] + "|receipt:r")
		c.expect("ERROR|receipt-id:r|message:" + tc[1])
	}
	c.call("COMMIT|transaction:t")
}

func TestEarlierFramesCountHoweverAConnectionEnds(t *testing.T) {
	b := start(t, broker.Options{})
	for ending, complaint := range map[string]string{
		"":                                   "",
		"SEND\ndestination:q\n\ncut off":     "",
		"JUGGLE\n\n\x00":                     "JUGGLE",
		"SEND\ncontent-length:999999999\n\n": "maxFrameSize",
	} {
		c := connect(t, b, "1.2")
		c.write(append(expand("SEND|destination:q|persistent:true|receipt:r||kept"), ending...))
		if err := c.conn.(*net.TCPConn).CloseWrite(); err != nil {
			t.Fatal(err)
		}
		c.expect("RECEIPT|receipt-id:r")
		if complaint != "" {
			c.expect("ERROR|message:" + complaint)
		}
		c.expectClosed()
		drain(t, b, "q", "||kept")
	}
}

func TestLargeMessagePasses(t *testing.T) {
	b := start(t, broker.Options{})
	c, body := connect(t, b, "1.2"), "||"+strings.Repeat("0123456789", 300_000)
	c.call("SEND|destination:q" + body)
	c.call("SEND|destination:q|content-length:3000000" + body)
	drain(t, b, "q", "|!content-length"+body, "|content-length:3000000"+body)
}

func TestStoppingBrokerSaysSo(t *testing.T) {
	b := start(t, broker.Options{})
	c := connect(t, b, "1.2")
	go b.Close()
	c.expect("ERROR|message:stopping")
	c.expectClosed()
}
