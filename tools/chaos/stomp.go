//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
)

// window is how many sends and transactions a STOMP client has unanswered at most.
const window = 32

// castSTOMP adds these clients:
//
//	2 producers ─▶ plain ─▶ an exclusive consumer
//	a transacted producer ─▶ in ─▶ 2 transacted forwarders ─▶ out and events
//	out ─▶ an exclusive, transacted consumer
//	a producer ─▶ the topic events ─▶ durable subscribers: plain, transacted and late
//	2 non-persistent producers ─▶ volatile and parked ─▶ a consumer, and a late one
func castSTOMP(_ context.Context, l *load) error {
	plain := l.queue("plain", audit.Holder{Ordered: true})
	in := l.queue("in", audit.Holder{Transacted: true})
	out := l.queue("out", audit.Holder{Ordered: true, Transacted: true})
	events := l.subscription("events", "plain", audit.Holder{Ordered: true})
	volatile := l.queue("volatile", audit.Holder{Ordered: true, Volatile: true})
	parked := l.queue("parked", audit.Holder{Ordered: true, Volatile: true})
	l.add(playSTOMP,
		role{to: each(plain)},
		role{to: each(plain)},
		role{from: plain},
		role{to: each(in, in)},
		role{from: in, to: each(out, events)},
		role{from: in, to: each(out, events)},
		role{from: out},
		role{to: each(events)},
		role{from: events, durable: true},
		role{from: l.subscription("events", "transacted", audit.Holder{Ordered: true, Transacted: true}), durable: true},
		role{from: l.subscription("events", "late", audit.Holder{Ordered: true}), durable: true, late: true},
		role{to: each(volatile)},
		role{from: volatile},
		role{to: each(parked)},
		role{from: parked, late: true})
	return nil
}

func playSTOMP(ctx context.Context, c *client, instances cluster) error {
	v := stompVisit{client: c, pending: map[uint64]*audit.Work{}}
	return v.play(ctx, instances[0].STOMP, v.receive)
}

// readDeadLetters plays the consumer of the dead letter queue.
func readDeadLetters(ctx context.Context, c *client, instances cluster) error {
	v := stompVisit{client: c}
	return v.play(ctx, instances[0].STOMP, func(f *stompclient.Frame) {
		id, _ := c.identify(f.Body)
		cause := f.Headers()["dlqDeliveryFailureCause"]
		letter := audit.DeadLetter{ID: id, At: time.Now(), Cause: cause, WornOut: strings.Contains(cause, "redelivery policy")}
		c.load.record(func() { c.load.history.DeadLetters = append(c.load.history.DeadLetters, letter) })
		v.conn.Ack(f.Header("ack"))
	})
}

// stompVisit is one connection of a client. What is pending when it ends stays in doubt.
type stompVisit struct {
	*client
	conn    *stompclient.Conn
	pending map[uint64]*audit.Work

	// For the next transaction.
	held []audit.Copy
	acks [][]byte
}

func (v *stompVisit) play(ctx context.Context, addr string, receive func(*stompclient.Frame)) (err error) {
	var login []string
	if v.durable {
		login = []string{"client-id:" + v.from.Name}
	}
	dialling, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if v.conn, err = stompclient.Dial(dialling, addr, login...); err != nil {
		return err
	}
	defer v.conn.Close()
	defer context.AfterFunc(ctx, func() { v.conn.Close() })()
	if v.from != nil {
		if err := v.conn.Call(receive, "SUBSCRIBE", v.subscription()...); err != nil {
			return err
		}
	}
	v.ready()
	return v.work(receive)
}

func (v *stompVisit) subscription() []string {
	headers := []string{"id:0", "destination:" + v.from.Destination, "ack:client-individual", fmt.Sprint("activemq.prefetchSize:", prefetch)}
	if v.durable {
		return append(headers, "activemq.subscriptionName:audit")
	}
	return append(headers, fmt.Sprint("activemq.exclusive:", v.from.Ordered))
}

func (v *stompVisit) work(receive func(*stompclient.Frame)) error {
	for due := time.Now(); ; {
		if now := time.Now(); !now.Before(due) {
			due = now.Add(v.interval())
			if err := errors.Join(v.act(), v.conn.SetReadDeadline(due)); err != nil {
				return err
			}
		}
		f, err := v.conn.Read()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
		case err != nil:
			// The messages of a refused transaction stay with the connection, so end it.
			if refusal, ok := errors.AsType[*stompclient.Error](err); ok {
				v.answered(refusal.Receipt, audit.Refused)
			}
			return err
		case f.Is("RECEIPT"):
			v.answered(f.Receipt(), audit.Confirmed)
		case f.Is("MESSAGE"):
			receive(f)
		}
	}
}

// act starts the next piece of work, if there is any.
func (v *stompVisit) act() error {
	for _, w := range v.pending {
		if patience := v.patience(); patience > 0 && time.Since(w.Began) > patience {
			return fmt.Errorf("no answer within %v", patience)
		}
	}
	if len(v.pending) >= window {
		return nil
	}
	w := v.begin(v.held)
	if w == nil {
		return nil
	}
	if w.Outcome != audit.Aborted {
		v.pending[v.serial] = w
	}
	if v.transacted() {
		v.transact(w)
	} else {
		v.send(w, v.serial)
	}
	return nil
}

func (v *stompVisit) transact(w *audit.Work) {
	name := strconv.FormatUint(v.serial, 10)
	v.conn.Write("BEGIN", "transaction:"+name)
	for _, ack := range v.acks {
		v.conn.Ack(ack, "transaction:"+name)
	}
	v.send(w, 0, "transaction:"+name)
	if w.Outcome == audit.Aborted {
		v.conn.Write("ABORT", "transaction:"+name) // what it held stays with the consumer
		return
	}
	v.conn.Write("COMMIT", "transaction:"+name, "receipt:"+name)
	v.held, v.acks = nil, nil
}

func (v *stompVisit) send(w *audit.Work, receipt uint64, headers ...string) {
	for i, s := range w.Sends {
		v.conn.Send(bodyOf(s), receipt, append([]string{"destination:" + s.Destination, fmt.Sprint("persistent:", !v.to[i].Volatile)}, headers...)...)
	}
}

func (v *stompVisit) answered(receipt uint64, outcome audit.Outcome) {
	if w := v.pending[receipt]; w != nil {
		delete(v.pending, receipt)
		v.settle(w, outcome)
	}
}

func (v *stompVisit) receive(f *stompclient.Frame) {
	if seen := v.see(f.Body, f.Redelivered()); v.from.Transacted {
		v.held, v.acks = append(v.held, seen), append(v.acks, bytes.Clone(f.Header("ack")))
	} else {
		v.conn.Ack(f.Header("ack"))
	}
}
