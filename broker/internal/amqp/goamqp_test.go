package amqp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/weirmq/weirmq/broker"
)

func dialLibrary(t *testing.T, b *broker.Broker, options *amqp.ConnOptions) (context.Context, *amqp.Session) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	conn, err := amqp.Dial(ctx, "amqp://"+b.AMQPAddr(), options)
	must(t, err)
	t.Cleanup(func() {
		defer cancel()
		must(t, conn.Close())
	})
	s, err := conn.NewSession(ctx, nil)
	must(t, err)
	return ctx, s
}

func TestGoAMQPInEverySettleMode(t *testing.T) {
	ctx, s := dialLibrary(t, plainBroker(t), &amqp.ConnOptions{MaxFrameSize: 512})
	for _, send := range []amqp.SenderSettleMode{amqp.SenderSettleModeUnsettled, amqp.SenderSettleModeSettled, amqp.SenderSettleModeMixed} {
		for _, receive := range []amqp.ReceiverSettleMode{amqp.ReceiverSettleModeFirst, amqp.ReceiverSettleModeSecond} {
			queue := fmt.Sprint("q", uint8(send), uint8(receive))
			sender, err := s.NewSender(ctx, queue, &amqp.SenderOptions{SettlementMode: &send, RequestedReceiverSettleMode: &receive})
			must(t, err)
			receiver, err := s.NewReceiver(ctx, queue, &amqp.ReceiverOptions{Credit: 2, SettlementMode: &receive, RequestedSenderSettleMode: &send})
			must(t, err)
			for _, size := range []int{1, 400, 20_000, 1, 1} {
				body := bytes.Repeat([]byte{byte(size)}, size)
				must(t, sender.Send(ctx, amqp.NewMessage(body), nil))
				m, err := receiver.Receive(ctx, nil)
				must(t, err)
				equal(t, "the body is the same", bytes.Equal(m.GetData(), body), true)
				must(t, receiver.AcceptMessage(ctx, m))
			}
			must(t, errors.Join(sender.Close(ctx), receiver.Close(ctx)))
		}
	}
}

func TestGoAMQPRequestsAndReplies(t *testing.T) {
	ctx, s := dialLibrary(t, plainBroker(t), &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	replies, err := s.NewReceiver(ctx, "", &amqp.ReceiverOptions{DynamicAddress: true, Credit: -1})
	must(t, err)
	requests, err := s.NewReceiver(ctx, "requests", &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("size > 10")}})
	must(t, err)
	relay, err := s.NewSender(ctx, "", nil)
	must(t, err)
	for _, size := range []int{5, 50} {
		must(t, relay.Send(ctx, &amqp.Message{Value: bytes.Repeat([]byte("x"), 300_000), ApplicationProperties: map[string]any{"size": size},
			Properties: &amqp.MessageProperties{To: new("requests"), ReplyTo: new(replies.Address())}}, nil))
	}
	request, err := requests.Receive(ctx, nil)
	must(t, err)
	must(t, relay.Send(ctx, &amqp.Message{Value: request.ApplicationProperties["size"], Properties: &amqp.MessageProperties{To: request.Properties.ReplyTo}}, nil))
	must(t, replies.IssueCredit(10))
	reply, err := replies.Receive(ctx, nil)
	must(t, errors.Join(err, replies.DrainCredit(ctx, nil)))
	equal(t, "reply", reply.Value, 50)
}

func TestGoAMQPWithUsers(t *testing.T) {
	b := start(t, broker.Options{Users: []string{"ann:secret"}}, "", "")
	for name, sasl := range map[string]amqp.SASLType{"no SASL": nil, "ANONYMOUS": amqp.SASLTypeAnonymous(), "a wrong password": amqp.SASLTypePlain("ann", "guess")} {
		if conn, err := amqp.Dial(t.Context(), "amqp://"+b.AMQPAddr(), &amqp.ConnOptions{SASLType: sasl}); err == nil {
			conn.Close()
			t.Errorf("a client with %s was let in", name)
		}
	}
	ctx, s := dialLibrary(t, b, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("ann", "secret")})
	sender, err := s.NewSender(ctx, "q", nil)
	must(t, err)
	must(t, sender.Send(ctx, &amqp.Message{Value: 1, Properties: &amqp.MessageProperties{UserID: []byte("ann")}}, nil))
	err = sender.Send(ctx, &amqp.Message{Value: 1, Properties: &amqp.MessageProperties{UserID: []byte("bob")}}, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Condition != amqp.ErrCondUnauthorizedAccess {
		t.Errorf("another's user-id gives %v", err)
	}
}
