package mqtt_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/objstore"
)

// bare is a client that answers nothing by itself. A packet is a string of its first byte and its body.
type bare struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

const (
	puback, pubrec, pubrel, pubcomp = "\x40", "\x50", "\x62", "\x70"
	qos1, qos2, qos2Again           = "\x32", "\x34", "\x3c"
	ping, pong                      = "\xc0", "\xd0"
)

func counted(text string) string {
	return string(binary.BigEndian.AppendUint16(nil, uint16(len(text)))) + text
}

// resume opens a lasting session of version 3.1.1.
func resume(t *testing.T, b *broker.Broker, clientID string) *bare {
	t.Helper()
	c := dialBare(t, b)
	c.write("\x10" + counted("MQTT") + "\x04\x00\x00\x00" + counted(clientID))
	equal(t, "the return code", c.read()[2], 0)
	return c
}

func dialBare(t *testing.T, b *broker.Broker) *bare {
	conn := dial(t, b.MQTTAddr())
	return &bare{t, conn, bufio.NewReader(conn)}
}

func (c *bare) write(packets ...string) {
	c.t.Helper()
	for _, p := range packets {
		_, err := c.conn.Write(append(binary.AppendUvarint([]byte(p[:1]), uint64(len(p)-1)), p[1:]...))
		must(c.t, err)
	}
}

// read returns the next packet, or "" at the end.
func (c *bare) read() string {
	c.t.Helper()
	first, err := c.in.ReadByte()
	if errors.Is(err, io.EOF) {
		return ""
	}
	must(c.t, err)
	size, err := binary.ReadUvarint(c.in)
	must(c.t, err)
	body := make([]byte, size)
	_, err = io.ReadFull(c.in, body)
	must(c.t, err)
	return string(append([]byte{first}, body...))
}

func (c *bare) expect(packets ...string) {
	c.t.Helper()
	for _, want := range packets {
		equal(c.t, "the next packet", fmt.Sprintf("%q", c.read()), fmt.Sprintf("%q", want))
	}
}

func (c *bare) subscribe(filter string, qos string) *bare {
	c.t.Helper()
	c.write("\x82\x00\x01" + counted(filter) + qos)
	c.expect("\x90\x00\x01" + qos)
	return c
}

// take reads a PUBLISH on the topic t, and returns its identifier.
func (c *bare) take(body string) (id string) {
	c.t.Helper()
	p := c.read()
	equal(c.t, "the message", p[6:], body)
	return p[4:6]
}

func TestQoS2IsExactlyOnceAcrossInstancesAndOwners(t *testing.T) {
	o := broker.Options{Store: objstore.NewMemory()}
	owner, other := start(t, o, ""), start(t, o, "")
	reader, writer := resume(t, owner, "reader").subscribe("t", "\x02"), resume(t, owner, "writer")
	writer.write(qos2+counted("t")+"\x00\x01received", qos2+counted("t")+"\x00\x02unanswered")
	writer.expect(pubrec+"\x00\x01", pubrec+"\x00\x02")
	received, unanswered := reader.take("received"), reader.take("unanswered")
	reader.write(pubrec + received)
	reader.expect(pubrel + received)
	must(t, owner.Close())

	writer = resume(t, other, "writer")
	writer.write(qos2Again+counted("t")+"\x00\x01received", pubrel+"\x00\x01")
	writer.expect(pubrec+"\x00\x01", pubcomp+"\x00\x01")
	writer.write(qos2 + counted("t") + "\x00\x01new")
	reader = resume(t, other, "reader")
	reader.expect(pubrel+received, qos2Again+counted("t")+unanswered+"unanswered")
	if id := reader.take("new"); id == received || id == unanswered {
		t.Errorf("the identifier %q is in use", id)
	}
}

func TestAGroupsMessageAtQoS2StaysWithItsMember(t *testing.T) {
	b := start(t, broker.Options{}, "")
	member, boss := resume(t, b, "first").subscribe("$share/g/t", "\x02"), connectFive(t, b, paho.Connect{})
	boss.send(paho.Publish{Topic: "t", QoS: 2, Payload: []byte("begun")})
	id := member.take("begun")
	member.leave()

	second := resume(t, b, "second").subscribe("$share/g/t", "\x02")
	boss.publish("t", "later")
	second.take("later")
	resume(t, b, "first").expect(qos2Again + counted("t") + id + "begun")
}

func TestAFailureThatHasNoCodeClosesTheConnection(t *testing.T) {
	b := start(t, broker.Options{}, connector("mqtt://127.0.0.1:1883?wireFormat.maxFrameSize=1000"))
	for _, wrong := range []string{qos1 + counted("$SYS/a") + "\x00\x01", qos1 + counted("t") + "\x00\x01" + strings.Repeat("x", 1000)} {
		c := resume(t, b, "c")
		c.write("\x30"+counted("$SYS/a"), ping) // at QoS 0 nothing is claimed
		c.expect(pong)
		c.write(wrong)
		c.expect("")
	}
}

func TestConnectorOptions(t *testing.T) {
	b := start(t, broker.Options{}, connector("mqtt://127.0.0.1:1883?allowLinkStealing=false&amp;transport.publishDollarTopics=true"+
		"&amp;transport.activeMQSubscriptionPrefetch=1"))
	c := resume(t, b, "c").subscribe("$", "\x01")
	rival := dialBare(t, b)
	rival.write("\x10" + counted("MQTT") + "\x04\x02\x00\x00" + counted("c"))
	rival.expect("\x20\x00\x02", "")

	connectFive(t, b, paho.Connect{}).publish("$", "a", "b")
	id := c.take("a")
	c.unsubscribe("nothing")
	c.write(puback + id)
	c.take("b")

	b = start(t, broker.Options{}, connector("mqtt://127.0.0.1:1883?transport.defaultKeepAlive=50"))
	resume(t, b, "silent").expect("")
	b = start(t, broker.Options{}, connector("mqtt://127.0.0.1:1883?transport.connectAttemptTimeout=50"))
	dialBare(t, b).expect("")
}
