package amqp

import (
	"bytes"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// unsettled is a delivery to the client that has no outcome yet, or only one in a transaction.
type unsettled struct {
	link     *outbound
	tag      session.Tag
	enlisted bool
}

// verdict is the state that a client gives its deliveries.
type verdict struct {
	final       bool // it is an outcome
	outcome     link.Outcome
	cause       string
	amendment   segment.Properties
	transaction string
}

func readVerdict(state codec.Value) (v verdict, err error) {
	kind, _ := state.Described()
	if kind == codec.IsTransactional {
		var transactional codec.Transactional
		if err := decode(state, &transactional); err != nil {
			return v, err
		}
		v.transaction, state = transactionKey(transactional.Transaction), transactional.Outcome
		kind, _ = state.Described()
	}
	switch v.final = true; kind {
	case codec.IsAccepted:
	case codec.IsReleased:
		v.outcome = link.Released
	case codec.IsRejected:
		var rejected codec.Rejected
		var reason codec.Error
		v.outcome, v.cause = link.Rejected, "rejected by an AMQP client"
		if err = decode(state, &rejected); rejected.Error.Decode(&reason) == nil {
			v.cause += ": " + reason.Error()
		}
	case codec.IsModified:
		var modified codec.Modified
		err = decode(state, &modified)
		if v.outcome, v.amendment = link.Released, amendment(modified.Annotations); modified.UndeliverableHere {
			v.outcome, v.cause = link.Rejected, "an AMQP client found it undeliverable"
		} else if modified.Failed {
			v.outcome = link.Failed
		}
	default:
		v.final = false
	}
	return v, err
}

// deliveries returns the range of a disposition in the channel's own numbers.
func (ch *channel) deliveries(d *codec.Disposition) (first, last uint64) {
	first = ch.nextDelivery - uint64(uint32(ch.nextDelivery)-d.First)
	return first, first + uint64(d.Last.Or(d.First)-d.First)
}

func (ch *channel) disposition(v codec.Value) error {
	c, d := ch.c, &ch.c.received.disposition
	if err := decode(v, d); err != nil || !d.Receiver { // the broker keeps nothing of what a client has sent
		return err
	}
	given, err := readVerdict(d.State)
	if err != nil || !given.final && !d.Settled {
		return err
	}
	t := c.transactions[given.transaction]
	if t == nil && given.transaction != "" {
		ch.failAll(d, errUnknownTransaction)
	}
	var run settlement
	for id, u := range ch.unsettled.Between(ch.deliveries(d)) {
		if !u.enlisted {
			if u.link != run.link {
				run.apply(given, t)
				run = settlement{link: u.link, first: u.tag}
			}
			if run.last = u.tag; t != nil {
				t.retired, u.enlisted = append(t.retired, retired{u.link, id, u.tag}), true
			}
		}
		if d.Settled || !u.enlisted {
			ch.settle(id)
		}
	}
	if run.apply(given, t); !d.Settled && given.transaction == "" {
		answer := &codec.Disposition{First: d.First, Last: d.Last, Settled: true, State: bytes.Clone(d.State)}
		c.session.Sync(settling{ch, answer})
	}
	return nil
}

// settling is the reply after which the broker settles what the client has not.
type settling struct {
	ch          *channel
	disposition *codec.Disposition
}

func (s settling) Size() int { return len(s.disposition.State) }

func (s settling) answer(o *session.Output) {
	if o.Err == nil {
		s.ch.post(s.disposition)
	}
}

// settlement is a run of one link's deliveries.
type settlement struct {
	link        *outbound
	first, last session.Tag
}

func (s settlement) apply(v verdict, t *transaction) {
	if s.link == nil {
		return
	}
	if !v.final {
		v = s.link.byDefault
	}
	ack := session.Ack{First: s.first, Last: s.last, Outcome: v.outcome, Cause: v.cause, Amendment: v.amendment}
	if t != nil {
		ack.Tx = t.tx
	}
	s.link.consumer.Ack(ack, nil)
}

// settle forgets a delivery, and reports whether it was unsettled.
func (ch *channel) settle(id uint64) bool {
	u, ok := ch.unsettled.Remove(id)
	if ok {
		u.link.unsettled--
	}
	return ok
}

// forget drops the deliveries of a link that has ended. Dispositions for them may still come.
func (ch *channel) forget(l *outbound) {
	for id, u := range ch.unsettled.All() {
		if l.unsettled == 0 {
			break
		}
		if u.link == l {
			ch.settle(id)
		}
	}
}

// failAll closes the links of the deliveries that a disposition names, which returns their messages.
func (ch *channel) failAll(d *codec.Disposition, err error) {
	var links []*outbound
	for _, u := range ch.unsettled.Between(ch.deliveries(d)) {
		if !u.enlisted { // or its transaction is just being committed
			links = append(links, u.link)
		}
	}
	for _, l := range links {
		fail(l, err)
	}
}
