package shard_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/history"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// Format 2's fixture has everything twice, under these names: once in its checkpoint, and once in the log after that.
const checkpointed, logged = "checkpointed", "logged"

const fixturePiece = 4 << 10

var amqpBody = []byte("\x00\x53\x77\xa1\x04amqp")

func sharedAs(name string) link.Subscribe {
	return link.Subscribe{Shared: name, Durable: name, Global: true}
}

func inAMQP(m *segment.Message) {
	m.Encoding, m.Body = segment.AMQP, amqpBody
	with(segment.OwnIDProperty, "own")(m)
}

// overAPiece makes a message that no compression fits into one piece.
func overAPiece(m *segment.Message) {
	m.Body = make([]byte, fixturePiece+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.Body) // it never fails
}

// bringOver sends a queue the same message from another broker each time.
func (w *world) bringOver(queue string) {
	c, err := w.login(session.Login{Peer: "far"})
	w.must(err)
	m := c.message(queue, "crossed")
	m.ID, m.Properties = segment.MessageID{Producer: "ID:far:1:1", Sequence: 1}, m.Properties.WithStamps(segment.Stamps{Path: "[far]"})
	c.do(func(r session.Reply) { c.Bring(m, &link.Crossing{Way: "w"}, 1, r) })
	c.do(c.Close)
}

func (w *world) startScribe(store objstore.Store) *history.Scribe {
	return history.Start(history.Options{Store: store, Journal: w.journal, Memory: w.memory, Logger: slog.New(slog.DiscardHandler)})
}

func TestFormat2Opens(t *testing.T) {
	scenario(t, fixtureXML, func(w *world) {
		time.Sleep(10 * time.Minute) // fake time starts where it did for the writer
		w.openFixture("testdata/format2")
		// One is from the checkpoint, one from the log, and one from head and the last segment.
		w.equal("lost tails, as epoch, standby and last batch", lostTails(w), "[2:standby:2 3:standby:31 4:standby:30]")
		scribe := w.startScribe(w.store)
		defer scribe.Abandon()
		w.run(2 * link.Grace)
		for _, part := range []string{checkpointed, logged} {
			w.checkHistory(scribe, part)
			w.checkDevices(part)
			w.checkQueues(part)
		}
	})
}

func lostTails(w *world) (tails []string) {
	for _, lost := range w.lostTails {
		tails = append(tails, fmt.Sprint(lost.Epoch, ":", lost.Standby, ":", lost.LastBatch))
	}
	return tails
}

func (w *world) checkHistory(scribe *history.Scribe, part string) {
	view, err := history.Open(w.Context(), w.store, scribe.Answer)
	w.must(err)
	page, err := view.Search(w.Context(), history.Filter{Destination: named(part + ".past.>"), Access: operate.Access{Config: w.config}}, "", false, 100)
	w.must(err)
	var events []string
	for _, e := range page.Items {
		if events = append(events, e.Event); e.Message != nil {
			events = append(events, string(e.Message.BodyBase64))
		}
	}
	w.equal("the history", events, "[accepted filed acknowledged accepted unfiled redelivered moved purged]")
}

func (w *world) checkDevices(part string) {
	c, recalled := w.device(part, link.Device{Expiry: link.Forever})
	sent := c.subscribe("topic://"+part+".commands", link.Subscribe{Durable: link.QoSNames[2] + "commands"}).expect("command")[0].Ref
	w.equal("the session", recalled, link.Recollection{Present: true, Notes: []link.Recalled{
		{Subject: state.Subject{Packet: 3, Outbound: true}, Ref: state.Ref{Holder: sent.Holder, Number: sent.Number}},
		{Subject: state.Subject{Packet: 7}},
		{Subject: state.Subject{Filter: "commands"}, Options: 2, Destination: named("topic://" + part + ".commands")},
	}})
	_, recalled = w.device(part+".ended", link.Device{})
	w.equal("the session that had ended", recalled.Present, false)
	c.subscribe("topic://"+part+".state.>", link.Subscribe{Retroactive: true}).expect("retained")
	w.drain(part+".wills", "will")
	w.drain(part+".once", "once")
}

func (w *world) checkQueues(part string) {
	c := w.connect()
	paused := c.subscribe(part + ".paused")
	paused.expect("")
	w.must(w.await(c.order(operate.Request{Op: operate.Resume, Destination: named(part + ".paused")})))
	paused.expect("paused")
	c.subscribe("topic://"+part+".shared", sharedAs(part)).expect("shared")

	got := w.drain(part+".amqp", string(amqpBody))[0].Message
	w.equal("the AMQP message", []any{got.Encoding, got.JMSMessageID()}, []any{segment.AMQP, "own"})

	w.bringOver(part + ".bridged") // a repeat
	w.equal("the path", link.PathOf(w.drain(part+".bridged", "crossed")[0].Message), "[far]")

	large := c.subscribe(part + ".pieces")
	w.run(aWhile)
	taken := large.take()
	w.equal("the message in pieces is whole", len(taken) == 1 && string(taken[0].Message.Body) == string(c.message("", "", overAPiece).Body), true)
}

// narrow refuses what is larger than a piece, as a proxy may.
type narrow struct{ objstore.Store }

func (n narrow) Create(ctx context.Context, key string, data []byte) (string, error) {
	if len(data) > fixturePiece {
		return "", objstore.ErrTooLarge
	}
	return n.Store.Create(ctx, key, data)
}

// fillFormat2 leaves what a crash would, with all that format 2 has added.
func fillFormat2(w *world) {
	whole := w.store
	w.store = narrow{whole}
	loseTail := func() {
		w.crashAll()
		w.shard.KeepHistory(func(d segment.Destination) bool { return !strings.HasSuffix(d.Name, ".pieces") })
		w.journal.Name("standby", 1<<20)
		w.run(2 * time.Second)
	}
	loseTail()
	w.connect().send("first", "batch")
	loseTail()
	w.fillPart(checkpointed, whole)
	w.run(20 * time.Second)

	w.setFault(func(op objstore.Op) objstore.Fault {
		if op.Kind == objstore.OpCreate && strings.Contains(op.Key, "checkpoints/") {
			return objstore.Fault{DelayBefore: time.Hour}
		}
		return objstore.Fault{}
	})
	loseTail()
	w.fillPart(logged, whole)
	w.run(aWhile)
	w.journal.Abandon()
}

func (w *world) fillPart(part string, files objstore.Store) {
	c := w.connect()
	c.send(part+".paused", "paused")
	w.must(w.await(c.order(operate.Request{Op: operate.Pause, Destination: named(part + ".paused")})))
	c.subscribe("topic://"+part+".shared", sharedAs(part)).close()
	c.send("topic://"+part+".shared", "shared")
	c.send(part+".amqp", "amqp", inAMQP)
	c.send(part+".pieces", "large", overAPiece)
	w.bringOver(part + ".bridged")
	w.fillDevices(part)

	c.send(part+".past.a", "filed")
	w.drain(part+".past.a", "filed")
	scribe := w.startScribe(files)
	w.run(aWhile)
	scribe.Close(w.Context())
	c.send(part+".past.a", "unfiled")
	sub := c.subscribe(part + ".past.a")
	sub.expect("unfiled")
	sub.close()
	w.must(w.await(c.order(c.begin(operate.Request{Op: operate.Move, Destination: named(part + ".past.a"), To: named(part + ".past.b")}))))
	w.must(w.await(c.order(c.begin(operate.Request{Op: operate.Purge, Destination: named(part + ".past.b")}))))
}

func (w *world) fillDevices(part string) {
	last := will("will")
	last.Destination = named(part + ".wills")
	c, _ := w.device(part, link.Device{Expiry: link.Forever, Will: last, WillDelay: 300})
	note := func(n link.Note, of *session.Consumer) { c.do(func(r session.Reply) { c.Note(n, of, r) }) }
	sub := c.subscribe("topic://"+part+".commands", link.Subscribe{Durable: link.QoSNames[2] + "commands"})
	note(link.Note{Subject: state.Subject{Filter: "commands"}, Options: 2}, sub.Consumer)
	c.send("topic://"+part+".commands", "command")
	note(link.Note{Subject: state.Subject{Packet: 3, Outbound: true}, Ref: sub.expect("command")[0].Ref}, nil)
	note(link.Note{Subject: state.Subject{Packet: 5}}, nil)
	note(link.Note{Subject: state.Subject{Packet: 5}, Erase: true}, nil)
	c.do(func(r session.Reply) { c.SendOnce(c.message(part+".once", "once"), 7, 1, r) })

	c.send("topic://"+part+".state.kept", "replaced retained", retainedByDevice)
	c.send("topic://"+part+".state.gone", "cleared", retainedByDevice)
	c.do(func(r session.Reply) { c.Delete(named("topic://"+part+".state.gone"), r) })
	c.Part(link.Forever, true)
	c.do(c.Close)

	w.device(part+".ended", link.Device{Expiry: link.Forever})
	ended, _ := w.device(part+".ended", link.Device{Clean: true})
	ended.Part(0, false)
	ended.do(ended.Close)
}
