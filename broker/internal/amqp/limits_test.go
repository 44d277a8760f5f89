package amqp_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/internal/amqp/amqpclient"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

func TestBadFramesEndTheirConnectionWithTheRightCondition(t *testing.T) {
	b := plainBroker(t)
	frame := func(channel uint16, p codec.Composite) string { return string(codec.AppendFrame(nil, channel, p, 0)) }
	sender := frame(0, new(amqpclient.To("q")))
	for _, tc := range [][2]string{
		{"\x7f\xff\xff\xff\x02\x00\x00\x00", "amqp:connection:framing-error"},
		{"\x00\x00\x00\x04\x02\x00\x00\x00", "amqp:connection:framing-error"},
		{frame(0, &codec.SASLInit{Mechanism: "PLAIN"}), "amqp:connection:framing-error"},
		{frame(60000, &codec.Begin{}), "amqp:connection:framing-error"},
		{"\x00\x00\x00\x09\x02\x00\x00\x00\xff", "amqp:decode-error"},
		{"\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x16\x45", "amqp:decode-error"},
		{frame(0, &codec.Declare{}), "amqp:decode-error"},
		{frame(0, &codec.Open{ContainerID: "again"}), "amqp:illegal-state"},
		{frame(0, &codec.Begin{}), "amqp:illegal-state"},
		{frame(1, &codec.End{}), "amqp:illegal-state"},
		{frame(0, &codec.Transfer{Handle: 5}), "amqp:session:unattached-handle"},
		{sender + sender, "amqp:session:handle-in-use"},
		{sender + frame(0, &codec.Transfer{}), "amqp:invalid-field"},
		{frame(0, &codec.Attach{Name: strings.Repeat("n", 5000)}), "amqp:resource-limit-exceeded"},
	} {
		c := connect(t, b)
		_, err := io.WriteString(c.Conn.Conn, tc[0])
		must(t, err)
		c.ends(codec.IsClose, tc[1])
	}
	connect(t, b).holds("q", "")
}

func TestBadMessagesAndLinksSpareTheirConnection(t *testing.T) {
	c := connect(t, start(t, broker.Options{}, "wireFormat.maxFrameSize=100000&amp;transport.producerCredit=2", ""))
	relay := c.Attach(amqpclient.To(""))
	var answer codec.Attach
	c.await(&answer)
	equal(t, "max-message-size", answer.MaxMessageSize, 100000)
	equal(t, "outcome without an address", condition(c.outcome(relay, text("nowhere"), nil)), "amqp:invalid-field")
	equal(t, "outcome of no message", condition(c.outcome(relay, []byte("plain text"), nil)), "amqp:decode-error")
	relay.Send(text(strings.Repeat("x", 100_000)), codec.Transfer{})
	c.ends(codec.IsDetach, "amqp:link:message-size-exceeded")

	for range 2 {
		c.attach(amqpclient.To("q")).Send(make([]byte, 90_000), codec.Transfer{More: true})
	}
	c.Attach(amqpclient.To("q")).Send(make([]byte, 10), codec.Transfer{More: true})
	c.ends(codec.IsDetach, "amqp:resource-limit-exceeded")

	c.refused(from("q?consumer.colour=red"), "amqp:invalid-field")
	c.send("q", "longer-than-ten-bytes")
	small := from("q")
	small.MaxMessageSize = 10
	c.attach(small).Flow(1, false)
	c.ends(codec.IsDetach, "amqp:link:message-size-exceeded")
	c.holds("q", "longer-than-ten-bytes")
}

func TestASenderWithoutCreditIsDetached(t *testing.T) {
	c := connect(t, start(t, broker.Options{}, "transport.producerCredit=1", `<destinationPolicy><policyMap><policyEntries>
		<policyEntry queue="narrow" memoryLimit="1b"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>
		</policyEntries></policyMap></destinationPolicy>`))
	l := c.attach(amqpclient.To("narrow"))
	for range 3 {
		l.Send(text("x"), codec.Transfer{})
	}
	c.ends(codec.IsDetach, "amqp:link:transfer-limit-exceeded")
}

func TestASilentClientIsClosed(t *testing.T) {
	b := start(t, broker.Options{}, "transport.wireFormat.idleTimeout=50", "")
	connect(t, b).ends(codec.IsClose, "amqp:resource-limit-exceeded")
}

// FuzzConversation checks that no frames after the opening make the broker panic or hang.
func FuzzConversation(f *testing.F) {
	var seed []byte
	post := func(p codec.Composite, payload []byte) {
		seed = append(codec.AppendFrame(seed, 0, p, len(payload)), payload...)
	}
	for handle, attach := range []codec.Attach{amqpclient.To("topic://t"), durable("s", "topic://t", "TRUE", "shared"), amqpclient.Coordinator(), {Receiver: true}} {
		attach.Handle, attach.Name = uint32(handle), string(rune('a'+handle))
		post(&attach, nil)
	}
	post(&codec.Flow{IncomingWindow: 9, Handle: codec.Some(1), LinkCredit: codec.Some(9), Drain: true}, nil)
	post(&codec.Transfer{Handle: 2, DeliveryID: codec.Some(0)}, amqpclient.Request(&codec.Declare{}))
	post(&codec.Transfer{DeliveryID: codec.Some(1)}, text("a"))
	post(&codec.Disposition{Receiver: true, State: codec.Encode(&codec.Modified{})}, nil)
	post(&codec.Detach{Handle: 1, Closed: true}, nil)
	post(&codec.End{}, nil)
	f.Add(seed)
	b := start(noPanics{f}, broker.Options{}, "", "")
	f.Fuzz(func(t *testing.T, frames []byte) {
		c := connect(t, b)
		socket := c.Conn.Conn.(*net.TCPConn)
		_, _ = socket.Write(frames) // the broker may hang up first
		_ = socket.CloseWrite()
		began := time.Now()
		if _, err := io.Copy(io.Discard, socket); time.Since(began) > patience/2 {
			t.Errorf("the connection did not end: %v", err)
		}
	})
}

// noPanics reports by panicking, since a fuzz target may not use its F.
type noPanics struct{ testing.TB }

func (noPanics) Errorf(_ string, args ...any) { panic(fmt.Sprintf("%s", args...)) }
