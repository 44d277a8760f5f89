package mqtt_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
)

const (
	disconnect = "\xe0"
	forAnHour  = "\x11\x00\x00\x0e\x10"
	oneAtATime = "\x21\x00\x01"
)

// bareFive connects in version 5, with these properties and without a clean start.
func bareFive(t *testing.T, b *broker.Broker, clientID, properties string) *bare {
	t.Helper()
	c := dialBare(t, b)
	c.write("\x10" + counted("MQTT") + "\x05\x00\x00\x00" + string(byte(len(properties))) + properties + counted(clientID))
	equal(t, "the reason", c.read()[2], 0)
	return c
}

func (c *bare) subscribeFive(filter, qos string) *bare {
	c.t.Helper()
	c.write("\x82\x00\x01\x00" + counted(filter) + qos)
	c.expect("\x90\x00\x01\x00" + qos)
	return c
}

// unsubscribe returns when all earlier packets have taken effect.
func (c *bare) unsubscribe(filter string) {
	c.t.Helper()
	c.write("\xa2\x00\x02" + counted(filter))
	c.expect("\xb0\x00\x02")
}

func (c *bare) leave() {
	c.t.Helper()
	c.write(disconnect)
	c.expect("")
}

func (c *bare) publishOnce(body string) {
	c.t.Helper()
	c.write(qos2+counted("t")+"\x00\x01"+body, pubrel+"\x00\x01")
	c.expect(pubrec+"\x00\x01", pubcomp+"\x00\x01")
}

func TestMessagesOfSeveralFiltersComeInTheOrderOfTheirPublishing(t *testing.T) {
	b := start(t, broker.Options{}, "")
	resume(t, b, "reader").subscribe("a", "\x01").subscribe("b", "\x01").leave()
	writer := resume(t, b, "writer")
	for i := range 10 {
		writer.write(qos1 + counted("ab"[i%2:][:1]) + "\x00\x01" + fmt.Sprint(i))
		writer.expect(puback + "\x00\x01")
	}
	// Any other session's flush could send the shard one subscription ahead of the other, which would then have fallen behind.
	writer.leave()
	for range 2 { // the second time as repeats
		reader := resume(t, b, "reader")
		for i := range 10 {
			reader.take(fmt.Sprint(i))
		}
		reader.leave()
	}
}

func TestAMessageExpiresWhileTheClientHasNoRoom(t *testing.T) {
	b := start(t, broker.Options{}, "")
	reader, writer := bareFive(t, b, "reader", oneAtATime).subscribeFive("t", "\x01"), connectSTOMP(t, b)
	stale := time.Now().Add(300 * time.Millisecond)
	for _, m := range [][]string{{"first"}, {"stale", fmt.Sprint("expires:", stale.UnixMilli())}, {"fresh"}} {
		writer.Send([]byte(m[0]), 0, append(m[1:], "destination:/topic/t")...)
	}
	must(t, writer.Call(nil, "DISCONNECT"))
	id := reader.take("\x00first")
	reader.write(ping) // the pong comes once the other two wait for room
	reader.expect(pong)
	<-time.After(time.Until(stale) + time.Millisecond)
	reader.write(puback + id)
	reader.take("\x00fresh")
}

func TestOnlyWhatWasSentComesAgainAsARepeat(t *testing.T) {
	b := start(t, broker.Options{}, "")
	reader, writer := bareFive(t, b, "reader", forAnHour+oneAtATime).subscribeFive("t", "\x01"), resume(t, b, "writer")
	writer.publishOnce("sent")
	writer.publishOnce("unsent")
	id := reader.take("\x00sent")
	reader = resume(t, b, "reader")
	reader.expect("\x3a" + counted("t") + id + "sent")
	equal(t, "the flags of the second", reader.read()[:1], qos1)
}

func TestEveryStepOfQoS2IsAnsweredInOrder(t *testing.T) {
	c := bareFive(t, start(t, broker.Options{}, ""), "c", "")
	c.write(qos2+counted("t")+"\x00\x01\x00", pubrel+"\x00\x01")
	c.expect(pubrec+"\x00\x01", pubcomp+"\x00\x01")
	c.write(pubrec + "\x00\x07")
	c.expect(pubrel + "\x00\x07\x92\x00")
}

func TestAMemberThatLeavesItsGroupFinishesItsQoS2Message(t *testing.T) {
	const group = "$share/g/t"
	b := start(t, broker.Options{}, "")
	member, writer := resume(t, b, "member").subscribe(group, "\x02"), resume(t, b, "writer")
	writer.publishOnce("begun")
	id := member.take("begun")
	other := resume(t, b, "other").subscribe(group, "\x02")
	member.unsubscribe(group)
	member.write(pubrec + id)
	member.expect(pubrel + id)
	member.leave()
	writer.publishOnce("later")
	other.take("later")
}

func TestAGroupsQoS2MessageIsADeadLetterWhenItsMembersSessionEnds(t *testing.T) {
	for name, session := range map[string]string{"with the connection": "", "by a clean start": forAnHour} {
		t.Run(name, func(t *testing.T) {
			b := start(t, broker.Options{}, "")
			member, writer := bareFive(t, b, "member", session).subscribeFive("$share/g/t", "\x02"), resume(t, b, "writer")
			writer.publishOnce("in doubt")
			member.take("\x00in doubt")
			other := resume(t, b, "other").subscribe("$share/g/t", "\x02")
			member.leave()
			successor := dialBare(t, b)
			successor.write("\x10" + counted("MQTT") + "\x04\x02\x00\x00" + counted("member"))
			successor.expect("\x20\x00\x00")
			writer.publishOnce("later")
			other.take("later")
			body, _ := readSTOMP(t, connectSTOMP(t, b, "destination:/queue/ActiveMQ.DLQ"))
			equal(t, "the dead letter", body, "in doubt")
		})
	}
}

func TestTheLongestNameCanBeSubscribedToForGood(t *testing.T) {
	name := strings.Repeat("n", 1024)
	c := resume(t, start(t, broker.Options{}, ""), "c").subscribe(name, "\x01")
	c.write("\x30" + counted(name))
	c.expect("\x30" + counted(name))
}

func TestTheClientIDOfSharedSubscriptionsIsReserved(t *testing.T) {
	c := dialBare(t, start(t, broker.Options{}, ""))
	c.write("\x10" + counted("MQTT") + "\x04\x02\x00\x00" + counted("(global)"))
	c.expect("\x20\x00\x02", "")
}
