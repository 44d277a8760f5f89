// Package load drives a STOMP broker with producers and consumers, and audits
// every message.
package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/tools/internal/payload"
)

// patience is how long a broker may make no progress before the load gives up.
const patience = 30 * time.Second

var errStalled = fmt.Errorf("nothing was confirmed or delivered for %v", patience)

// Result is what a load measured.
type Result struct {
	Sent, Delivered int64
	Elapsed         time.Duration // from the first send to the last receipt or delivery
	Receipt         Latencies     // from send to RECEIPT
	Delivery        Latencies     // from send to MESSAGE
}

// Load is one set of messages. Call Run, or Fill and later Drain.
type Load struct {
	spec   Spec
	audit  *audit
	epoch  time.Time // send times count from here
	sent   []uint32  // by producer
	backup *Backup   // set if the broker is a restored one

	receipts []atomic.Uint32 // by producer
	finished atomic.Bool
}

// New prepares a load.
func New(spec Spec) (*Load, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	return &Load{
		spec:     spec,
		audit:    newAudit(rand.Uint32(), spec.Producers, spec.plan(), Pool(spec.Size)),
		epoch:    time.Now(),
		sent:     make([]uint32, spec.Producers),
		receipts: make([]atomic.Uint32, spec.Producers),
	}, nil
}

// Finish ends the sending before its time.
func (l *Load) Finish() { l.finished.Store(true) }

var pools sync.Map

// Pool returns the bodies of one size, made only once.
func Pool(size int) *payload.Pool {
	pool, _ := pools.LoadOrStore(size, sync.OnceValue(func() *payload.Pool { return payload.NewPool(size) }))
	return pool.(func() *payload.Pool)()
}

// Run sends and consumes at once. A failed audit is an AuditError.
func (l *Load) Run(ctx context.Context, addr string) (Result, error) {
	return l.run(ctx, addr, l.spec.Producers, l.spec.Consumers)
}

// Fill only sends.
func (l *Load) Fill(ctx context.Context, addr string) (Result, error) {
	return l.run(ctx, addr, l.spec.Producers, 0)
}

// Drain consumes and audits what Fill sent.
func (l *Load) Drain(ctx context.Context, addr string) (Result, error) {
	return l.run(ctx, addr, 0, l.spec.Consumers)
}

func (l *Load) run(ctx context.Context, addr string, producers, consumers int) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	clients := make([]client, producers+consumers)
	dial := dialSTOMP
	if l.spec.AMQP {
		dial = dialAMQP
	}
	for i := range clients {
		conn, err := dial(ctx, addr, l.spec)
		if err != nil {
			return Result{}, err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		clients[i] = client{load: l, conn: conn}
	}
	senders, receivers := clients[:producers], clients[producers:]
	go l.watch(ctx, cancel)

	// The first failure closes every connection, which ends the other clients.
	var sending, receiving sync.WaitGroup
	spawn := func(group *sync.WaitGroup, role string, i int, work func() error) {
		group.Go(func() {
			if err := work(); err != nil {
				cancel(fmt.Errorf("%s %d: %w", role, i, err))
			}
		})
	}
	began := time.Now()
	var subscribed sync.WaitGroup
	subscribed.Add(consumers)
	for i := range receivers {
		spawn(&receiving, "consumer", i, func() error { return receivers[i].consume(i, subscribed.Done) })
	}
	subscribed.Wait()
	if producers > 0 {
		began = time.Now()
	}
	for i := range senders {
		spawn(&sending, "producer", i, func() error { return senders[i].produce(i, began) })
	}
	sending.Wait()
	allSent := ctx.Err() == nil

	result := Result{}
	for _, n := range l.sent {
		result.Sent += int64(n)
	}
	due, verdict := result.Sent*int64(l.audit.plan.audiences), (*audit).verdict
	if l.backup != nil {
		due, verdict = l.backup.Messages, l.backup.verdict
	}
	if consumers > 0 {
		l.awaitDeliveries(ctx, due)
	}
	for i := range receivers {
		receivers[i].stop()
	}
	receiving.Wait()

	result.Delivered = l.audit.distinct.Load()
	for i := range clients {
		result.Elapsed = max(result.Elapsed, clients[i].last.Sub(began))
		result.Receipt.merge(clients[i].receipt)
		result.Delivery.merge(clients[i].delivery)
	}
	err := context.Cause(ctx)
	if consumers > 0 && allSent && (err == nil || errors.Is(err, errStalled)) {
		err = errors.Join(verdict(l.audit, l.sent), err)
	}
	return result, err
}

func (l *Load) awaitDeliveries(ctx context.Context, want int64) {
	for tick := time.Tick(10 * time.Millisecond); l.audit.distinct.Load() < want && ctx.Err() == nil; {
		<-tick
	}
}

// watch cancels a load that has stalled.
func (l *Load) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	progress, since := int64(0), time.Now()
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		now, n := <-tick, l.audit.distinct.Load()
		for i := range l.receipts {
			n += int64(l.receipts[i].Load())
		}
		if n > progress {
			progress, since = n, now
		} else if now.Sub(since) > patience {
			cancel(errStalled)
		}
	}
}
