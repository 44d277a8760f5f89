//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/payload"
	"github.com/weirmq/weirmq/tools/internal/stompclient"
)

const (
	window       = 32 // sends and transactions that a client has unanswered at most
	prefetch     = 50
	abortEvery   = 7 // transactions
	loginTimeout = 2 * time.Second
)

var bodies = sync.OnceValue(func() *payload.Pool { return payload.NewPool(1024) })

// role is what a client does. One that both consumes and sends is a forwarder.
type role struct {
	from          *audit.Holder
	to            []*audit.Holder // it sends one message to each, in a transaction if there are several
	durable, late bool
}

// client plays a role over one connection after another.
type client struct {
	role
	load   *load
	number uint32
	seq    uint32 // of its last message
	serial uint64 // of its last piece of work

	// The load's lock guards these.
	progress    []time.Time
	disconnects int
	lastErr     error
}

func (c *client) String() string {
	if c.from != nil {
		return fmt.Sprintf("client %d, a consumer of %s,", c.number, c.from.Name)
	}
	return fmt.Sprintf("client %d, a producer to %s,", c.number, c.to[0].Destination)
}

func (c *client) login() []string {
	if c.durable {
		return []string{"client-id:" + c.from.Name}
	}
	return nil
}

func (c *client) subscription() []string {
	headers := []string{"id:0", "destination:" + c.from.Destination, "ack:client-individual", fmt.Sprint("activemq.prefetchSize:", prefetch)}
	if c.durable {
		return append(headers, "activemq.subscriptionName:audit")
	}
	return append(headers, fmt.Sprint("activemq.exclusive:", c.from.Ordered))
}

func (c *client) run(ctx context.Context) {
	for turn := int(c.number); ; turn++ {
		loggedIn, err := c.connect(ctx, c.load.addrs[turn%len(c.load.addrs)])
		if ctx.Err() != nil {
			return
		}
		c.load.record(func() {
			if c.lastErr = err; loggedIn {
				c.disconnects++
			}
		})
		_ = sleep(ctx, pollInterval) // the next dial notices the end
	}
}

func (c *client) connect(ctx context.Context, addr string) (loggedIn bool, err error) {
	v := visit{client: c, id: &audit.Connection{Opened: time.Now()}, checker: bodies().Checker(), pending: map[uint64]*audit.Work{}}
	dialling, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if v.conn, err = stompclient.Dial(dialling, addr, c.login()...); err != nil {
		return false, err
	}
	defer v.conn.Close()
	defer context.AfterFunc(ctx, func() { v.conn.Close() })()
	return true, v.work()
}

// visit is one connection of a client. What is pending when it ends stays in doubt.
type visit struct {
	*client
	conn    *stompclient.Conn
	id      *audit.Connection
	checker *payload.Checker
	pending map[uint64]*audit.Work
	held    []heldMessage // for the next transaction
}

type heldMessage struct {
	audit.Copy
	ack []byte
}

func (v *visit) work() error {
	if v.from != nil {
		v.conn.Write("SUBSCRIBE", v.subscription()...)
	}
	for due := time.Now(); ; {
		if now := time.Now(); !now.Before(due) {
			due = now.Add(time.Second / time.Duration(v.load.rate))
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
				v.settle(refusal.Receipt, audit.Refused)
			}
			return err
		case f.Is("RECEIPT"):
			v.settle(f.Receipt(), audit.Confirmed)
		case f.Is("MESSAGE"):
			v.receive(f)
		}
	}
}

// act starts the next piece of work, if there is any.
func (v *visit) act() error {
	for _, w := range v.pending {
		if patience := v.load.patience; patience > 0 && v.number%2 == 1 && time.Since(w.Began) > patience {
			return fmt.Errorf("no answer within %v", patience)
		}
	}
	var finishing bool
	v.load.record(func() { finishing = v.load.finishing })
	if len(v.pending) >= window || v.from == nil && finishing || v.from != nil && len(v.held) == 0 {
		return nil
	}
	v.serial++
	w := &audit.Work{Connection: v.id, Began: time.Now()}
	for _, h := range v.to {
		v.seq++
		w.Sends = append(w.Sends, audit.Send{ID: audit.ID{Producer: v.number, Seq: v.seq}, Destination: h.Destination})
	}
	for _, m := range v.held {
		w.Consumes = append(w.Consumes, m.Copy)
	}
	transacted := v.from != nil || len(v.to) > 1
	if transacted && v.serial%abortEvery == 0 {
		w.Outcome = audit.Aborted
	} else {
		v.pending[v.serial] = w
	}
	v.load.record(func() { v.load.history.Work = append(v.load.history.Work, w) })
	if transacted {
		v.transact(w)
	} else {
		v.send(w, v.serial)
	}
	return nil
}

func (v *visit) transact(w *audit.Work) {
	name := strconv.FormatUint(v.serial, 10)
	v.conn.Write("BEGIN", "transaction:"+name)
	for _, m := range v.held {
		v.conn.Ack(m.ack, "transaction:"+name)
	}
	v.send(w, 0, "transaction:"+name)
	if w.Outcome == audit.Aborted {
		v.conn.Write("ABORT", "transaction:"+name) // what it held stays with the consumer
		return
	}
	v.conn.Write("COMMIT", "transaction:"+name, "receipt:"+name)
	v.held = nil
}

func (v *visit) send(w *audit.Work, receipt uint64, headers ...string) {
	for i, s := range w.Sends {
		body := bodies().Append(nil, payload.ID{Producer: s.ID.Producer, Seq: s.ID.Seq})
		v.conn.Send(body, receipt, append([]string{"destination:" + s.Destination, fmt.Sprint("persistent:", !v.to[i].Volatile)}, headers...)...)
	}
}

func (v *visit) settle(receipt uint64, outcome audit.Outcome) {
	w := v.pending[receipt]
	if w == nil {
		return
	}
	delete(v.pending, receipt)
	v.load.record(func() {
		if w.Outcome = outcome; outcome == audit.Confirmed {
			v.progress = append(v.progress, time.Now())
		}
	})
}

func (v *visit) receive(f *stompclient.Frame) {
	id, intact := v.checker.Check(f.Body)
	d := audit.Delivery{
		Copy:       audit.Copy{Holder: v.from, ID: audit.ID{Producer: id.Producer, Seq: id.Seq}},
		Connection: v.id, At: f.Arrived, Redelivered: f.Redelivered(), Damaged: !intact,
	}
	v.load.record(func() {
		v.load.history.Deliveries = append(v.load.history.Deliveries, d)
		v.progress = append(v.progress, time.Now())
	})
	if v.from.Transacted {
		v.held = append(v.held, heldMessage{d.Copy, append([]byte(nil), f.Header("ack")...)})
	} else {
		v.conn.Ack(f.Header("ack"))
	}
}
