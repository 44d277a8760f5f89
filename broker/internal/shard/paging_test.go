package shard_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// backlog is how many messages of 1 KiB are well beyond the world's memory and its cache.
const backlog = 5000

// meter counts what the journal reads of messages.
type meter struct {
	objstore.Store
	w           *world
	gets, bytes atomic.Int64
	stored      int64
}

func (m *meter) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	m.gets.Add(1)
	m.bytes.Add(length)
	return m.Store.GetRange(ctx, key, offset, length)
}

// metered starts a new owner, with everything cold, and counts its reads.
func (w *world) metered() *meter {
	m := &meter{Store: w.store, w: w}
	w.store = m
	w.crashAll()
	m.restart()
	return m
}

func (m *meter) restart() {
	m.stored = m.w.storedBytes()
	m.gets.Store(0)
	m.bytes.Store(0)
}

// atMost checks that no more than so many times the stored bytes were read, with a GET for ten messages.
func (m *meter) atMost(times float64, messages int) {
	m.w.Helper()
	ratio := float64(m.bytes.Load()) / float64(m.stored)
	if m.w.Logf("%d GETs, %.2f times the %d bytes stored", m.gets.Load(), ratio, m.stored); ratio > times || m.gets.Load() > int64(messages/10) {
		m.w.Errorf("want at most %d GETs and %v times", messages/10, times)
	}
}

// fill sends messages that do not compress, numbered from 0 in their correlation ids, a few hundred to a commit.
func (c *client) fill(count, size int, shape func(i int, m *segment.Message)) {
	c.w.Helper()
	noise := rand.NewChaCha8([32]byte{})
	for i := 0; i < count; {
		c.do(func(r session.Reply) {
			for end := min(count, i+max(1, 300<<10/(size+200))); i < end; i++ {
				m := c.message("q", "")
				m.Body, m.CorrelationID = make([]byte, size), strconv.Itoa(i)
				_, _ = noise.Read(m.Body)
				if shape(i, m); i < end-1 {
					c.Send(m, 0, nil)
				} else {
					c.Send(m, 0, r)
				}
			}
		})
	}
}

func to(name string, options ...option) func(int, *segment.Message) {
	return func(_ int, m *segment.Message) {
		m.Destination = named(name)
		for _, change := range options {
			change(m)
		}
	}
}

func inTurn(queues int) func(int, *segment.Message) {
	return func(i int, m *segment.Message) { m.Destination = named(fmt.Sprint("q.", i%queues)) }
}

// consume has each consumer take and acknowledge so many messages, and returns the numbers that the first got.
func (w *world) consume(count int, subs ...*consumer) []int {
	w.Helper()
	got := make([][]int, len(subs))
	for deadline := time.Now().Add(time.Minute); slices.ContainsFunc(got, func(g []int) bool { return len(g) < count }); {
		idle := true
		for i, sub := range subs {
			taken := sub.take()
			for _, o := range taken {
				n, _ := strconv.Atoi(o.Message.CorrelationID)
				got[i] = append(got[i], n)
			}
			if len(taken) > 0 {
				idle = false
				sub.Ack(session.Ack{Last: taken[len(taken)-1].Tag}, nil)
				sub.client.Flush()
			}
		}
		if w.settle(); idle {
			w.run(storeLatency)
		}
		if time.Now().After(deadline) {
			w.Fatalf("%d of %d messages came", len(got[0]), count)
		}
	}
	for _, g := range got {
		w.equal("distinct messages", len(slices.Compact(slices.Sorted(slices.Values(g)))), count)
	}
	return got[0]
}

func (w *world) withinMemory() {
	w.Helper()
	if used := w.shard.Figures().MemoryUsed; used > w.memory {
		w.Fatalf("%d bytes in use, of %d", used, w.memory)
	}
}

func (w *world) offlineDurables(count int) {
	c := w.connect("id")
	for i := range count {
		c.subscribe("topic://t", link.Subscribe{Durable: strconv.Itoa(i)}).close()
	}
	c.do(c.Close)
}

func TestEachSubscriptionsEntryCountsAsMemory(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.offlineDurables(100)
		c := w.connect()
		c.fill(100, 100, to("topic://t"))
		if used := w.shard.Figures().MemoryUsed; used < 100*100*40 {
			w.Errorf("10,000 entries count for %d bytes", used)
		}
		c.fill(1000, 100, to("topic://t"))
		w.withinMemory()
		w.equal("waiting", w.figures("topic://t").Waiting, 100*1100)
	})
}

func TestABacklogThatExpiresForManySubscriptionsIsReadOnceAndLetteredOnce(t *testing.T) {
	scenario(t, "", func(w *world) {
		const count = 10_000 // more than are remembered by id
		w.offlineDurables(3)
		w.connect().fill(count, 400, to("topic://t", expiring(20*time.Second)))
		m := w.metered()
		w.run(time.Minute)
		w.equal("dead letters", w.figures("ActiveMQ.DLQ").Waiting, count)
		w.equal("waiting", w.figures("topic://t").Waiting, 0)
		m.atMost(2, count)
	})
}

func TestSubscribersThatLagShareWhatIsPagedOutAndIn(t *testing.T) {
	scenario(t, "", func(w *world) {
		m := w.metered()
		var subs []*consumer
		for range 5 {
			subs = append(subs, w.connect().subscribe("topic://t", link.Subscribe{Prefetch: 100}))
		}
		w.connect().fill(backlog, 1024, to("topic://t", transient))
		if m.restart(); m.stored > backlog*1200 {
			w.Errorf("%d bytes were paged out", m.stored)
		}
		w.equal("in order", slices.IsSorted(w.consume(backlog, subs...)), true)
		m.atMost(1.2, backlog)
	})
}

func TestPrioritiesAreReadOnce(t *testing.T) {
	scenario(t, policies(`<policyEntry queue="q" prioritizedMessages="true"/>`), func(w *world) {
		w.connect().fill(backlog, 1024, func(i int, m *segment.Message) { m.Priority = uint8(i % 10) })
		m := w.metered()
		got := w.consume(backlog, w.connect().subscribe("q", link.Subscribe{Prefetch: 100}))
		w.equal("by priority", slices.IsSortedFunc(got, func(a, b int) int { return (b%10-a%10)*backlog + a - b }), true)
		m.atMost(2, backlog)
	})
}

func TestAWildcardConsumerReadsOnlyWhatItCanTake(t *testing.T) {
	const queues = 25
	for name, shape := range map[string]func(int, *segment.Message){
		"written in turn":        inTurn(queues),
		"written queue by queue": func(i int, m *segment.Message) { inTurn(queues)(i*queues/backlog, m) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, "", func(w *world) {
				w.connect().fill(backlog, 1024, shape)
				m := w.metered()
				w.consume(backlog, w.connect().subscribe("q.>", link.Subscribe{Prefetch: 10}))
				m.atMost(3, backlog)
			})
		})
	}
}

func TestQueuesThatWereWrittenInTurnAreRegrouped(t *testing.T) {
	scenario(t, "", func(w *world) {
		const queues = 40
		w.connect().fill(backlog, 1024, inTurn(queues))
		m := w.metered()
		w.run(2 * time.Second)
		c := w.connect()
		for i := range queues {
			w.consume(backlog/queues, c.subscribe(fmt.Sprint("q.", i)))
		}
		m.atMost(3, backlog)
	})
}

func delayed(delay time.Duration) option {
	return with("AMQ_SCHEDULED_DELAY", strconv.FormatInt(delay.Milliseconds(), 10))
}

func TestAColdScheduleIsReadByDueTime(t *testing.T) {
	scenario(t, "", func(w *world) {
		start, order := time.Now().Add(20*time.Second), rand.New(rand.NewPCG(1, 1)).Perm(backlog)
		w.connect().fill(backlog, 1024, func(i int, m *segment.Message) {
			delayed(time.Until(start.Add(time.Duration(order[i]) * 2 * time.Millisecond)))(m)
		})
		m := w.metered()
		w.setFault(func(objstore.Op) objstore.Fault { return objstore.Fault{DelayBefore: 30 * time.Millisecond} })
		got := w.consume(backlog, w.connect().subscribe("q"))
		if late := time.Since(start) - backlog*2*time.Millisecond; late > time.Second {
			w.Errorf("the last came %v late", late)
		}
		w.equal("by due time", slices.IsSortedFunc(got, func(a, b int) int { return order[a] - order[b] }), true)
		m.atMost(2.1, backlog)
	})
}

func TestWhatIsDueForAFullQueueWaitsUnreadAndInOrder(t *testing.T) {
	scenario(t, policies(`<policyEntry queue="q" memoryLimit="256kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`), func(w *world) {
		m := w.metered()
		w.connect().fill(backlog, 1024, to("q", delayed(time.Second)))
		m.restart()
		w.connect().send("other", "passes", delayed(2*time.Second))
		w.run(20 * time.Second)
		w.drain("other", "passes")
		before := m.gets.Load()
		w.run(20 * time.Second)
		w.equal("reads while the queue is full", m.gets.Load(), before)
		w.equal("in order", slices.IsSorted(w.consume(backlog, w.connect().subscribe("q"))), true)
		m.atMost(2, backlog)
	})
}

func TestANewEqualitySelectorDoesNotScanAgain(t *testing.T) {
	scenario(t, "", func(w *world) {
		// Long headers, so that the cache cannot stand in for the index.
		w.connect().fill(backlog, 1024, func(_ int, m *segment.Message) { m.Type, m.Body = string(m.Body), nil })
		m := w.metered()
		c := w.connect()
		request := func(n int) {
			sub := c.subscribe("q", link.Subscribe{Selector: fmt.Sprintf("JMSCorrelationID = '%d'", n)})
			w.equal("the reply", w.consume(1, sub), []int{n})
			w.run(aWhile)
			sub.close()
		}
		request(backlog - 1)
		m.restart()
		for n := range 10 {
			request(n * backlog / 10)
		}
		if gets := m.gets.Load(); gets > 2*10 {
			w.Errorf("%d GETs for 10 requests", gets)
		}
	})
}

func TestColdMessagesAreRejectedWithFewReads(t *testing.T) {
	scenario(t, "", func(w *world) {
		m := w.metered()
		c := w.connect()
		sub := c.subscribe("q")
		c.fill(backlog, 1024, to("q"))
		w.run(aWhile)
		w.equal("in flight", w.figures("q").InFlight, backlog)
		w.withinMemory()
		m.restart()
		c.do(func(r session.Reply) { sub.Ack(session.Ack{Last: session.AllSeen, Outcome: link.Rejected}, r) })
		w.equal("dead letters", w.figures("ActiveMQ.DLQ").Waiting, backlog)
		m.atMost(1.2, backlog)
	})
}

func TestColdMessagesAreEvictedWithFewReads(t *testing.T) {
	scenario(t, pendingLimit(strconv.Itoa(backlog)), func(w *world) {
		m := w.metered()
		c := w.connect()
		c.subscribe("topic://t", link.Subscribe{Prefetch: 1})
		c.fill(2*backlog+1, 1024, to("topic://t", transient))
		w.run(aWhile)
		w.equal("evicted", w.figures("topic://t").Evicted, backlog)
		w.withinMemory()
		m.stored = backlog * 1100 // what was evicted has left the store
		m.atMost(2, backlog)
	})
}

func TestABurstOfJobsKeepsItsTimeOnADistantStore(t *testing.T) {
	scenario(t, "", func(w *world) {
		const count, span = backlog, 3 * time.Second
		m := w.metered()
		w.setFault(func(objstore.Op) objstore.Fault { return objstore.Fault{DelayBefore: 30 * time.Millisecond} })
		w.connect().fill(count, 1024, func(i int, m *segment.Message) { delayed(span * time.Duration(i*7919%count) / count)(m) })
		filled := time.Now()
		w.withinMemory()
		w.consume(count, w.connect().subscribe("q"))
		if late := time.Since(filled) - span; late > time.Second {
			w.Errorf("the last came %v late", late)
		}
		m.stored = count * 1100
		m.atMost(2, count)
	})
}

func TestAnOpenTransactionTakesItsMemoryFromBacklogs(t *testing.T) {
	scenario(t, "", func(w *world) {
		w.connect().fill(2000, 1024, to("q"))
		usedAfter := func(instance string) int64 {
			w.shard.Handle(instance, link.Commands{Overdraft: w.memory})
			w.run(aWhile)
			return w.shard.Figures().MemoryUsed
		}
		w.equal("it stays for a transaction in another process", usedAfter(w.hubName) > 2<<20, true)
		w.equal("in memory beside one in the owner's", usedAfter("owner"), 0)
		w.equal("in order", slices.IsSorted(w.consume(2000, w.connect().subscribe("q"))), true)
	})
}

func TestALargeScheduleTakesItsMemoryFromBacklogs(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		c.fill(20_000, 1, to("later", delayed(time.Hour)))
		c.fill(1000, 1024, to("q"))
		w.run(aWhile)
		if used := w.shard.Figures().MemoryUsed; used > w.memory/16 {
			w.Errorf("%d bytes are in use beside a schedule as large as the memory", used)
		}
		w.equal("in order", slices.IsSorted(w.consume(1000, c.subscribe("q"))), true)
	})
}
