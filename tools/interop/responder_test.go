package interop

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weirmq/weirmq/tools/internal/rig"
)

// testResponder has AMQP and MQTT clients ask a JMS application, and reply to its answers in turn.
func testResponder(t *testing.T, broker *rig.Broker, classes string) {
	if *onActiveMQ {
		t.Skip("Debian's ActiveMQ has no AMQP, and none has MQTT 5")
	}
	responder := java(t, classes, "Responder", "tcp://"+broker.OpenWire, "6")
	stdout, err := responder.StdoutPipe()
	must(t, errors.Join(err, responder.Start()))
	lines := bufio.NewScanner(stdout)
	prints := func(want string) {
		t.Helper()
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("the responder printed %q, want %q", lines.Text(), want)
		}
	}
	prints("ready")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	askOverAMQP(ctx, t, broker.AMQP, prints)
	askOverMQTT(ctx, t, broker.MQTT, prints)
	must(t, responder.Wait())
}

func askOverAMQP(ctx context.Context, t *testing.T, addr string, responderPrints func(string)) {
	conn, err := amqp.Dial(ctx, "amqp://"+addr, nil)
	must(t, err)
	defer conn.Close()
	s, err := conn.NewSession(ctx, nil)
	must(t, err)
	answers, receiverErr := s.NewReceiver(ctx, "", &amqp.ReceiverOptions{DynamicAddress: true})
	relay, senderErr := s.NewSender(ctx, "", nil)
	must(t, errors.Join(receiverErr, senderErr))
	id := amqp.UUID{15: 7}
	for want, body := range map[string]any{
		"text é😀": "é😀", "bytes é": []byte("é"), "map 7": map[string]any{"n": int64(7)}, "stream a 1": []any{"a", int32(1)},
	} {
		must(t, relay.Send(ctx, &amqp.Message{Value: body, ApplicationProperties: map[string]any{"colour": "red"},
			Properties: &amqp.MessageProperties{To: new("topic://ask"), ReplyTo: new(answers.Address()), CorrelationID: id}}, nil))
		answer, err := answers.Receive(ctx, nil)
		must(t, err)
		if answer.Value != want || answer.Properties.CorrelationID != id {
			t.Errorf("got the answer %q to %v, want %q", answer.Value, answer.Properties.CorrelationID, want)
		}
		must(t, answers.AcceptMessage(ctx, answer))
		must(t, relay.Send(ctx, &amqp.Message{Value: "thanks", Properties: &amqp.MessageProperties{To: answer.Properties.ReplyTo}}, nil))
		responderPrints("text thanks")
	}
}

func askOverMQTT(ctx context.Context, t *testing.T, addr string, responderPrints func(string)) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	must(t, err)
	defer socket.Close()
	answers := make(chan *paho.Publish, 1)
	c := paho.NewClient(paho.ClientConfig{Conn: socket, PacketTimeout: time.Minute})
	c.AddOnPublishReceived(func(r paho.PublishReceived) (bool, error) {
		answers <- r.Packet
		return true, nil
	})
	_, err = c.Connect(ctx, &paho.Connect{CleanStart: true})
	must(t, err)
	_, err = c.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "device/v1.2", QoS: 1}}})
	must(t, err)
	id := []byte{0xff, 0}
	for format, want := range []string{"bytes é😀", "text é😀"} {
		_, err = c.Publish(ctx, &paho.Publish{Topic: "ask", QoS: 1, Payload: []byte("é😀"), Properties: &paho.PublishProperties{
			PayloadFormat: new(byte(format)), ResponseTopic: "device/v1.2", CorrelationData: id, User: paho.UserProperties{{Key: "colour", Value: "red"}}}})
		must(t, err)
		select {
		case answer := <-answers:
			if string(answer.Payload) != want || !bytes.Equal(answer.Properties.CorrelationData, id) {
				t.Errorf("got the answer %q to %q, want %q", answer.Payload, answer.Properties.CorrelationData, want)
			}
			_, err = c.Publish(ctx, &paho.Publish{Topic: answer.Properties.ResponseTopic, QoS: 1, Payload: []byte("thanks")})
			must(t, err)
		case <-ctx.Done():
			t.Fatal("no answer came")
		}
		responderPrints("bytes thanks")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
