//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/weirmq/weirmq/internal/amqp/amqpclient"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
)

// castAMQP adds these clients:
//
//	an AMQP and a STOMP producer ─▶ plain ─▶ an exclusive consumer
//	a transacted producer ─▶ in ─▶ 2 transacted forwarders ─▶ out and events
//	out ─▶ an exclusive, transacted STOMP consumer
//	a producer ─▶ the topic events ─▶ durable subscribers: plain, late, and two that share one
//	a non-persistent producer ─▶ volatile ─▶ a consumer
func castAMQP(_ context.Context, l *load) error {
	plain := l.queue("amqp.plain", audit.Holder{Ordered: true})
	in := l.queue("amqp.in", audit.Holder{Transacted: true})
	out := l.queue("amqp.out", audit.Holder{Ordered: true, Transacted: true})
	events := l.subscription("amqp.events", "plain", audit.Holder{Ordered: true})
	shared := l.subscription("amqp.events", "shared", audit.Holder{Transacted: true})
	volatile := l.queue("amqp.volatile", audit.Holder{Ordered: true, Volatile: true})
	l.add(playSTOMP, role{to: each(plain)}, role{from: out})
	l.add(playAMQP,
		role{to: each(plain)},
		role{from: plain},
		role{to: each(in, in)},
		role{from: in, to: each(out, events)},
		role{from: in, to: each(out, events)},
		role{to: each(events)},
		role{from: events, durable: true},
		role{from: shared, durable: true},
		role{from: shared, durable: true},
		role{from: l.subscription("amqp.events", "late", audit.Holder{Ordered: true}), durable: true, late: true},
		role{to: each(volatile)},
		role{from: volatile})
	return nil
}

// amqpVisit is one connection of a client. What is pending when it ends stays in doubt.
type amqpVisit struct {
	*client
	conn                         *amqpclient.Conn
	relay, coordinator, receiver *amqpclient.Link
	pending                      map[uint32]*audit.Work // by the delivery whose outcome decides

	// For the next transaction.
	transaction []byte // nil until it is declared
	held        []audit.Copy
	deliveries  []uint32
}

func playAMQP(ctx context.Context, c *client, instances cluster) (err error) {
	v := amqpVisit{client: c, pending: map[uint32]*audit.Work{}}
	var container string
	if c.durable && c.from.Ordered {
		container = c.from.Name
	}
	dialling, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if v.conn, err = amqpclient.Dial(dialling, instances[0].AMQP, container); err != nil {
		return err
	}
	defer v.conn.Close()
	defer context.AfterFunc(ctx, func() { v.conn.Close() })()
	if err := v.attach(); err != nil {
		return err
	}
	v.ready()
	for due := time.Now(); ; {
		if now := time.Now(); !now.Before(due) {
			due = now.Add(v.interval())
			if err := errors.Join(v.act(), v.conn.SetReadDeadline(due)); err != nil {
				return err
			}
		}
		f, err := v.conn.Next()
		if err == nil {
			err = v.hear(&f)
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

func amqpAddress(destination string) string { return strings.Replace(destination[1:], "/", "://", 1) }

func (v *amqpVisit) attach() error {
	v.relay, v.coordinator = v.conn.Attach(amqpclient.To("")), v.conn.Attach(amqpclient.Coordinator())
	if v.from != nil {
		source, name := amqpclient.Source(amqpAddress(v.from.Destination), ""), v.from.Name
		if !v.durable {
			source.Address += fmt.Sprint("?consumer.exclusive=", v.from.Ordered)
		} else if source.Durable = 2; !v.from.Ordered {
			source.Capabilities, name = []string{"shared", "global"}, name+"|global"
		}
		attach := amqpclient.From(source)
		attach.Name = name
		v.receiver = v.conn.Attach(attach)
		v.receiver.Flow(0, true)
	}
	for drained := v.from == nil; !drained || v.relay.Credit() <= 0 || v.coordinator.Credit() <= 0; {
		f, err := v.conn.Next()
		if err != nil {
			return err
		}
		var flow codec.Flow
		drained = drained || f.Performative.Decode(&flow) == nil && flow.Drain // so the link was granted
	}
	if v.transacted() {
		v.coordinator.Send(amqpclient.Request(&codec.Declare{}), codec.Transfer{})
	}
	return nil
}

// act starts the next piece of work, if there is any.
func (v *amqpVisit) act() error {
	for _, w := range v.pending {
		if patience := v.patience(); patience > 0 && time.Since(w.Began) > patience {
			return fmt.Errorf("no answer within %v", patience)
		}
	}
	if v.receiver != nil && len(v.held) < prefetch {
		v.receiver.Flow(uint32(prefetch-len(v.held)), false)
	}
	if len(v.pending) >= window || v.transacted() && v.transaction == nil {
		return nil
	}
	w := v.begin(v.held)
	if w == nil {
		return nil
	}
	var state codec.Value
	if v.transacted() {
		state = codec.Encode(&codec.Transactional{Transaction: v.transaction})
	}
	var last uint32
	for i, s := range w.Sends {
		message := codec.Append(codec.Encode(&codec.Header{Durable: !v.to[i].Volatile}), &codec.Properties{To: []byte(amqpAddress(s.Destination))})
		last = v.relay.Send(amqpclient.AppendData(message, bodyOf(s)), codec.Transfer{State: state})
	}
	if v.transacted() {
		last = v.discharge(w.Outcome == audit.Aborted)
	}
	if w.Outcome != audit.Aborted {
		v.pending[last] = w
	}
	return nil
}

// discharge ends the transaction and declares the next. What is rolled back was not settled, so it stays with the consumer.
func (v *amqpVisit) discharge(fail bool) uint32 {
	accepted := codec.Encode(&codec.Transactional{Transaction: v.transaction, Outcome: codec.Accepted})
	for _, id := range v.deliveries {
		v.conn.Post(&codec.Disposition{Receiver: true, First: id, Settled: !fail, State: accepted})
	}
	id := v.coordinator.Send(amqpclient.Request(&codec.Discharge{Transaction: v.transaction, Fail: fail}), codec.Transfer{})
	v.coordinator.Send(amqpclient.Request(&codec.Declare{}), codec.Transfer{})
	if v.transaction = nil; !fail {
		v.held, v.deliveries = nil, nil
	}
	return id
}

func (v *amqpVisit) hear(f *amqpclient.Frame) error {
	if f.Kind == codec.IsTransfer {
		v.receive(f)
	}
	var d codec.Disposition
	var declared codec.Declared
	if f.Kind != codec.IsDisposition {
		return nil
	} else if err := f.Performative.Decode(&d); err != nil || !d.Receiver {
		return err
	} else if d.State.Decode(&declared) == nil {
		v.transaction = bytes.Clone(declared.Transaction)
	}
	outcome, refusal := audit.Confirmed, error(nil)
	if kind, _ := d.State.Described(); kind == codec.IsRejected {
		outcome, refusal = audit.Refused, fmt.Errorf("rejected: %q", d.State)
	}
	for id := d.First; id <= d.Last.Or(d.First); id++ {
		if w := v.pending[id]; w != nil {
			delete(v.pending, id)
			v.settle(w, outcome)
		}
	}
	return refusal
}

func (v *amqpVisit) receive(f *amqpclient.Frame) {
	var m codec.Message
	var body []byte
	if m.Read(f.Payload) == nil {
		body = m.Content().Bytes()
	}
	if seen := v.see(body, m.Header.DeliveryCount.N > 0); v.from.Transacted {
		v.held, v.deliveries = append(v.held, seen), append(v.deliveries, f.Transfer.DeliveryID.N)
	} else {
		v.conn.Settle(f.Transfer.DeliveryID.N, codec.Accepted)
	}
}
