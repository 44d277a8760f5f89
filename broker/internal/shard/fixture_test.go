package shard_test

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// A fixture is written once, when its format is new, and never again: every later release must open it.
var writeFixture = flag.String("write-fixture", "", "write a store to this new folder, such as testdata/format2")

var fixtureXML = policies(`<policyEntry queue="ranked" prioritizedMessages="true"/>`) +
	routes(`<virtualTopic name="V.>" prefix="C.*." selectorAware="true"/>`) + `<plugins><virtualSelectorCacheBrokerPlugin/></plugins>`

// dressed sets every field that a message has.
func dressed(m *segment.Message) {
	m.ID = segment.MessageID{Producer: "ID:fixture:1:1", Sequence: 7}
	m.ReplyTo, m.CorrelationID, m.Type, m.GroupID, m.GroupSequence = named("topic://replies"), "c-1", "invoice", "g", 3
	m.Timestamp, m.Expiration, m.Priority, m.Encoding, m.Compressed = 946684800000, 4102444800000, 7, segment.JMSBytes, true
	for t := segment.Null; t <= segment.Nested; t++ {
		m.Properties = m.Properties.With(string(rune('a'+t)), segment.Value{Type: t, Number: -int64(t), Text: "grüße"})
	}
}

// openFixture replaces the store with a copy of a folder, and takes it over.
func (w *world) openFixture(folder string) {
	w.journal.Abandon()
	w.store = objstore.NewMemory()
	files := os.DirFS(folder)
	w.must(fs.WalkDir(files, ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, key)
		if err == nil {
			_, err = w.store.Create(w.Context(), key, data)
		}
		return err
	}))
	w.must(journal.Prepare(w.Context(), w.store))
	report, err := journal.Inspect(w.Context(), w.store)
	w.must(err)
	w.equal("damage", report.Damage, "[]")
	w.crashAll()
}

func TestFormat1Opens(t *testing.T) {
	scenario(t, fixtureXML, func(w *world) {
		w.openFixture("testdata/format1")

		c, err := w.login(session.Login{ConnectionID: "ID:fixture", ClientID: "id", FaultTolerant: true, Reconnected: true})
		w.must(err)
		c.send("plain", "repeated", dressed)
		got := w.drain("plain", "dressed returned after-checkpoint")
		w.equal("every field", *got[0].Message, *c.message("plain", "dressed", dressed))
		w.equal("deliveries before", []uint32{got[1].Deliveries, got[2].Deliveries}, "[2 0]")
		w.drain("ranked", "high low")
		w.drain("transient", "handed-over")
		w.drain("compacted", "unread")
		c.subscribe("topic://t", link.Subscribe{Durable: "d", Selector: "n = '1'"}).expect("subscribed")

		c.sent = 100
		c.send("topic://V.x", "cached", with("n", "1"))
		c.send("topic://V.x", "filtered")
		w.drain("C.a.V.x", "cached")

		w.drain("locked,prepared,later", "")
		c.do(func(r session.Reply) { c.Decide("xid", true, r) })
		w.run(2 * time.Hour)
		w.drain("locked,prepared", "prepared")
		w.drain("later", "tick tick")
	})
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("only with -write-fixture FOLDER")
	}
	fill := map[string]func(*world){"format1": fillFormat1, "format2": fillFormat2}[filepath.Base(*writeFixture)]
	if fill == nil {
		t.Fatal("the folder must be named after a format, as in testdata/format2")
	}
	scenario(t, fixtureXML, func(w *world) {
		fill(w)
		for object, err := range w.store.List(w.Context(), "") {
			w.must(err)
			data, _, err := w.store.Get(w.Context(), object.Key)
			w.must(err)
			path := filepath.Join(*writeFixture, object.Key)
			w.must(os.MkdirAll(filepath.Dir(path), 0o755))
			w.must(os.WriteFile(path, data, 0o644))
		}
	})
}

// fillFormat1 leaves a sealed epoch, a checkpoint, packed objects, and log segments with every kind of record.
func fillFormat1(w *world) {
	c, err := w.login(session.Login{ConnectionID: "ID:fixture", ClientID: "id", FaultTolerant: true})
	w.must(err)
	c.send("plain", "dressed", dressed)
	c.send("plain", "returned")
	for range 2 {
		sub := c.subscribe("plain")
		sub.expect("dressed returned")
		sub.close()
	}
	w.handOver()

	for range 3 {
		c.post("busy", "consumed", padded(200<<10))
	}
	c.send("compacted", "unread")
	w.drain("busy", "consumed consumed consumed")
	c.send("ranked", "low", prioritized(1))
	c.send("ranked", "high", prioritized(9))
	c.subscribe("topic://t", link.Subscribe{Durable: "d", Selector: "n = '1'"}).close()
	c.send("topic://t", "subscribed", with("n", "1"))
	c.subscribe("C.a.V.x", link.Subscribe{Selector: "n = '1'"}).close()
	c.send("later", "tick", with("AMQ_SCHEDULED_DELAY", "3600000"), with("AMQ_SCHEDULED_PERIOD", "1000"), with("AMQ_SCHEDULED_REPEAT", "1"))
	w.run(time.Minute)

	c.send("locked", "locked")
	sub := c.subscribe("locked")
	tx, err := c.Branch("xid", true)
	w.must(err)
	sub.Ack(session.Ack{Last: sub.expect("locked")[0].Tag, Tx: tx}, nil)
	c.SendIn(tx, c.message("prepared", "prepared"), nil)
	c.do(func(r session.Reply) { c.Prepare(tx, 0, r) })
	c.send("plain", "after-checkpoint")
	c.send("transient", "handed-over", transient)
	c.do(c.Close)
	for w.shard.HandOver(); !w.stopped; {
		w.run(storeLatency)
	}
	w.journal.Abandon()
}
