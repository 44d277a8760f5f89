package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// acknowledge handles ACK and NACK.
func (c *connection) acknowledge(f *frame, reject bool) error {
	if reject && c.parser.version == v10 {
		return errors.New("NACK needs STOMP 1.1 or later")
	}
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	if reject && t != nil {
		return errors.New("NACK cannot be part of a transaction")
	}
	s, tag, err := c.findDelivery(f)
	if err != nil {
		return err
	}
	ack := session.Ack{First: tag, Last: tag}
	if reject {
		ack.Outcome, ack.Cause = link.Rejected, "NACK from a STOMP client"
	} else if s.mode == ackCumulative {
		ack.First = 0
	}
	if t == nil {
		s.consumer.Ack(ack, receiptFor(f))
		return nil
	}
	ack.Tx, ack.Extend = t.tx, true
	return c.enlist(f, func(reply session.Reply) { s.consumer.Ack(ack, reply) })
}

// findDelivery returns the outstanding delivery that an ACK or NACK names.
func (c *connection) findDelivery(f *frame) (s *subscription, tag session.Tag, err error) {
	header := "message-id"
	if c.parser.version == v12 {
		header = "id"
	}
	name, ok := f.get(header)
	if !ok {
		return nil, 0, fmt.Errorf("%s needs the header %q in STOMP %s", f.command, header, versionNames[c.parser.version])
	}
	id, hasSubscription := f.get("subscription")
	switch {
	case c.parser.version == v12:
		s, tag = c.findByAckID(name)
	case c.parser.version == v11 && !hasSubscription:
		return nil, 0, fmt.Errorf("%s needs the header \"subscription\" in STOMP 1.1", f.command)
	default:
		s, tag = c.findByMessageID(name, id, hasSubscription)
	}
	if s == nil {
		return nil, 0, fmt.Errorf("unexpected %s: message %q is not awaiting acknowledgement on this connection", f.command, clip(name))
	}
	return s, tag, nil
}

// appendAckID appends the value of a 1.2 ack header: the subscription's number and the delivery's tag.
func appendAckID(b []byte, s *subscription, tag session.Tag) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(b, s.number, 16), '-'), uint64(tag), 16)
}

func (c *connection) findByAckID(name []byte) (*subscription, session.Tag) {
	first, second, _ := bytes.Cut(name, []byte("-"))
	number, badNumber := strconv.ParseUint(string(first), 16, 64)
	hint, badTag := strconv.ParseUint(string(second), 16, 64)
	if s := c.subscriptions.numbered(number); s != nil && badNumber == nil && badTag == nil {
		if tag, ok := s.consumer.Find(session.Tag(hint), segment.MessageID{}); ok {
			return s, tag
		}
	}
	return nil, 0
}

func (c *connection) findByMessageID(name, subscriptionID []byte, hasSubscription bool) (s *subscription, tag session.Tag) {
	colon := bytes.LastIndexByte(name, ':')
	sequence, err := strconv.ParseInt(string(name[colon+1:]), 10, 64)
	if colon <= 0 || err != nil {
		return nil, 0
	}
	id := segment.MessageID{Producer: string(name[:colon]), Sequence: sequence}
	holds := func(s *subscription) bool {
		found, ok := s.consumer.Find(0, id)
		if ok {
			tag = found
		}
		return ok
	}
	if hasSubscription {
		s = c.subscriptions.named(subscriptionID, holds)
	} else {
		s = c.subscriptions.oldest(holds)
	}
	return s, tag
}
