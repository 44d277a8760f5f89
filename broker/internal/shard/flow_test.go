package shard_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/shard"
)

var smallVMQueue = policies(`<policyEntry queue="small" memoryLimit="64kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`)

func systemUsage(attributes, limits string) string {
	return "<systemUsage><systemUsage " + attributes + ">" + limits + "</systemUsage></systemUsage>"
}

func TestHeldSendsKeepTheirOrderAndHoldNobodyElse(t *testing.T) {
	scenario(t, smallVMQueue, func(w *world) {
		c := w.connect()
		for _, word := range strings.Fields(series("m", 10)) {
			c.post("small", word, padded(32<<10))
		}
		c.send("elsewhere", "free")
		w.equal("blocked producers", w.figures("small").Blocked, map[shard.Limit]int{shard.DestinationMemory: 1})
		w.equal("log lines", w.noticed("a producer is blocked"), 1)

		w.crashOwner() // the held sends come again, and those applied do not
		sub, got := c.subscribe("small"), []string{}
		for range 10 {
			w.run(aWhile)
			for _, o := range sub.take() {
				got = append(got, text(o))
			}
			sub.ackAll()
		}
		w.equal("messages", strings.Join(got, " "), series("m", 10))
	})
}

func TestVMQueueLeavesMemoryForOthers(t *testing.T) {
	scenario(t, policies(`<policyEntry queue="vm"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`), func(w *world) {
		c := w.connect()
		for range 45 {
			c.post("vm", "m", padded(100<<10), transient)
		}
		w.run(aWhile)
		w.equal("blocked producers", w.figures("vm").Blocked, map[shard.Limit]int{shard.BrokerMemory: 1})
		w.connect().send("other", series("m", 2000), padded(4000), transient)
	})
}

func TestBacklogStaysWithinMemory(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		for _, options := range [][]option{{padded(8000)}, {padded(8000), transient}} {
			c.send("q", series("m", 2000), options...)
			if used := w.shard.Figures().MemoryUsed; used > w.memory {
				t.Errorf("%d bytes are in use, of %d", used, w.memory)
			}
			w.drain("q", series("m", 2000))
		}
		w.equal("paged bytes left", w.shard.Figures().PagedBytes, 0)
	})
}

func TestStoreAndTempLimits(t *testing.T) {
	limits := `<storeUsage><storeUsage limit="1kb"/></storeUsage><tempUsage><tempUsage limit="1mb"/></tempUsage>`
	scenario(t, systemUsage(`sendFailIfNoSpace="true"`, limits), func(w *world) {
		c := w.connect()
		for limit, mode := range map[shard.Limit]option{shard.StoreSpace: padded(0), shard.TempSpace: transient} {
			var err error
			for i := 0; err == nil && i < 200; i++ {
				err = w.await(c.post("q", "m", padded(64<<10), mode))
				w.run(50 * time.Millisecond)
			}
			if w.refused(err, link.NoSpace); !strings.Contains(err.Error(), string(limit)) {
				t.Errorf("%q does not name %s", err, limit)
			}
		}
	})
}

func TestStoreOutageDelaysSendsAndThenFailsThem(t *testing.T) {
	scenario(t, systemUsage(`sendFailIfNoSpaceAfterTimeout="2000"`, ""), func(w *world) {
		c := w.connect()
		w.setFault(outage)
		inDoubt := c.post("q", "delayed")
		w.run(20 * time.Second)
		w.refused(w.await(c.post("q", "refused")), link.NoSpace)
		w.setFault(nil)
		w.must(w.await(inDoubt))
		w.run(3 * time.Second)
		w.drain("q", "delayed")
	})
}

func TestSessionLimits(t *testing.T) {
	scenario(t, "", func(w *world) {
		c := w.connect()
		tx, err := c.Begin()
		w.must(err)
		big := c.message("q", "m", padded(1<<20))
		for range session.MaxTransactionBytes >> 20 {
			again := *big
			c.SendIn(tx, &again, nil)
		}
		w.refused(c.try(func(r session.Reply) { c.Commit(tx, 0, r) }), link.RolledBack)
		w.equal("bytes still buffered", w.hub.Figures().TransactionBytes, 0)

		for range session.MaxTransactions + 1 {
			_, err = c.Begin()
		}
		w.refused(err, link.OverLimit)

		_, err = w.login(session.Login{ClientID: strings.Repeat("x", session.MaxNameLength+1)})
		w.refused(err, link.OverLimit)

		for i, id := range strings.Fields(series("p", session.MaxProducers)) {
			c.AddProducer(id, named("topic://t"), nil)
			c.Subscribe(link.Subscribe{Destination: named("topic://" + id)}, true, nil, nil)
			if i%1000 == 0 {
				c.Flush()
				w.settle()
			}
		}
		w.refused(c.try(func(r session.Reply) { c.AddProducer("one more", named("q"), r) }), link.OverLimit)
		_, err = c.trySubscribe("q", link.Subscribe{})
		w.refused(err, link.OverLimit)
	})
}
