package shard_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// world is a real shard between real sessions and a real journal, on fake time
// and a store in memory. The test's goroutine gives the shard its turns.
type world struct {
	*testing.T
	config *config.Config
	memory int64
	store  objstore.Store

	journal *journal.Journal
	shard   *shard.Shard
	stopped bool
	broken  error
	hub     *session.Hub
	hubName string
	down    link.Downlink
	notices []shard.Notice

	lostTails []state.LostTail // as the owner recovered them

	mu       sync.Mutex
	inbox    []link.Commands
	requests map[objstore.OpKind]int // other than those for head
	fault    func(objstore.Op) objstore.Fault
}

const storeLatency = 3 * time.Millisecond

// scenario runs a test in a world configured by what goes inside <broker>.
func scenario(t *testing.T, xml string, body func(*world)) {
	t.Helper()
	settings := load(t, xml)
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, config: settings, memory: 4 << 20, requests: map[objstore.OpKind]int{}}
		w.store = objstore.WithFaults(objstore.NewMemory(), w.onRequest)
		if err := journal.Prepare(t.Context(), w.store); err != nil {
			t.Fatal(err)
		}
		defer func() {
			w.killSessions()
			w.journal.Abandon()
			time.Sleep(time.Minute) // for the store calls under way
		}()
		w.newHub()
		w.takeOver("")
		body(w)
	})
}

func load(t *testing.T, xml string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "activemq.xml")
	if err := os.WriteFile(path, []byte(`<broker schedulerSupport="true" `+attributesAndBody(xml)+`</broker>`), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, report, err := config.Load(path, config.Options{})
	if err != nil || report.Refused() {
		t.Fatalf("loading the configuration: %v %v", err, report)
	}
	return settings
}

// attributesAndBody lets a scenario start with attributes of the broker element, ended by ">".
func attributesAndBody(xml string) string {
	if trimmed := strings.TrimSpace(xml); trimmed == "" || trimmed[0] == '<' {
		return ">" + xml
	}
	return xml
}

func policies(entries string) string {
	return "<destinationPolicy><policyMap><policyEntries>" + entries + "</policyEntries></policyMap></destinationPolicy>"
}

func routes(destinations string) string {
	return "<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>" + destinations +
		"</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>"
}

func (w *world) onRequest(op objstore.Op) objstore.Fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !strings.HasSuffix(op.Key, "head") {
		w.requests[op.Kind]++
	}
	if w.fault != nil {
		return w.fault(op)
	}
	return objstore.Fault{DelayBefore: storeLatency / 2, DelayAfter: storeLatency / 2}
}

func (w *world) setFault(fault func(objstore.Op) objstore.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = fault
}

func outage(objstore.Op) objstore.Fault { return objstore.Fault{FailBefore: errors.New("outage")} }

func (w *world) requestCount(kinds ...objstore.OpKind) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, kind := range kinds {
		count += w.requests[kind]
	}
	return count
}

func (w *world) storedBytes() (bytes int64) {
	for object, err := range w.store.List(w.Context(), "") {
		if err != nil {
			w.Fatal(err)
		}
		bytes += object.Size
	}
	return bytes
}

func (w *world) newHub() {
	w.hubName = fmt.Sprintf("i%d", time.Now().UnixNano())
	w.hub = session.NewHub(session.Options{Instance: w.hubName, Memory: 1 << 30, Config: func() *config.Config { return w.config }})
}

// takeOver starts a new owner. The sessions' instance is a peer of it.
func (w *world) takeOver(replaced string) {
	w.Helper()
	var recovered *state.State
	for {
		head, err := journal.ReadHead(w.Context(), w.store)
		if err == nil {
			w.journal, recovered, err = journal.Takeover(w.Context(), w.store, head, journal.Options{Instance: "owner", Memory: w.memory, Logger: slog.New(slog.DiscardHandler)})
		}
		if err == nil {
			break
		}
		if _, damaged := errors.AsType[*journal.DamageError](err); damaged {
			w.Fatal(err)
		}
	}
	w.lostTails = recovered.LostTails
	options := shard.Options{Epoch: w.journal.Epoch(), Instance: "owner", Replaced: replaced, Config: w.config, Memory: w.memory}
	w.shard, w.stopped, w.broken = shard.New(options, recovered, time.Now()), false, nil
	w.shard.Handle("owner", link.Commands{Resume: &link.Resume{}})
	w.relink()
}

// relink gives the sessions a new link. What was under way on the old one is lost.
func (w *world) relink() {
	w.hub.Detach()
	w.shard.Lost(w.hubName)
	w.inbox = nil
	w.down = w.hub.Attach(w.journal.Epoch(), func(batch link.Commands) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.inbox = append(w.inbox, batch)
	})
	w.settle()
}

// crashOwner replaces the owner while the sessions live on.
func (w *world) crashOwner() {
	w.journal.Abandon()
	w.takeOver("")
}

// handOver replaces the owner gracefully while the sessions live on.
func (w *world) handOver() {
	w.Helper()
	w.shard.HandOver()
	for deadline := time.Now().Add(time.Minute); !w.stopped; w.run(storeLatency) {
		if time.Now().After(deadline) {
			w.Fatal("the hand-over does not end")
		}
	}
	if err := w.journal.Release(w.Context()); err != nil {
		w.Fatal(err)
	}
	w.takeOver("")
}

// crashAll replaces the owner and the sessions' instance.
func (w *world) crashAll() {
	former := w.hubName
	w.journal.Abandon()
	w.killSessions()
	w.newHub()
	w.takeOver(former)
}

func (w *world) killSessions() {
	w.hub.Detach()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = w.hub.Drain(ctx)
	synctest.Wait()
}

func (w *world) turn() (busy bool) {
	if synctest.Wait(); w.broken != nil {
		return false
	}
	w.shard.Tick(time.Now())
	for more := true; more; {
		select {
		case event := <-w.journal.Events():
			busy = true
			w.hear(event)
		default:
			more = false
		}
	}
	w.mu.Lock()
	inbox := w.inbox
	w.inbox = nil
	w.mu.Unlock()
	for _, batch := range inbox {
		w.shard.Handle(w.hubName, batch)
	}
	effects := w.shard.Effects()
	if effects.Batch != nil {
		w.journal.Append(effects.Batch)
	}
	for _, read := range effects.Reads {
		w.journal.Read(read)
	}
	events, spoke := effects.Events[w.hubName]
	if spoke {
		w.down(events)
	}
	w.notices, w.stopped, w.broken = append(w.notices, effects.Notices...), w.stopped || effects.Stopped, effects.Broken
	return busy || spoke || len(inbox) > 0 || effects.Batch != nil || len(effects.Reads) > 0
}

func (w *world) hear(event journal.Event) {
	switch e := event.(type) {
	case journal.Committed:
		w.shard.Confirmed(e.Ticket, shard.Voucher{Key: e.Key, Span: e.Span})
		w.shard.Stored(e.Ticket)
	case journal.PagedOut:
		w.shard.PagedOut(e.Ticket)
	case state.Page:
		w.shard.Loaded(e)
	case state.Usage:
		w.shard.SetUsage(e)
	case journal.Permitted:
		w.shard.Permit(e.Until)
	case journal.Trouble:
		w.shard.Trouble(e.Err)
	case journal.Fenced:
		w.Fatal(e.Err)
	}
}

// settle does all that can be done without time passing.
func (w *world) settle() {
	for w.turn() {
	}
}

// run lets time pass, in small steps while anything happens.
func (w *world) run(d time.Duration) {
	step := time.Millisecond
	for end := time.Now().Add(d); time.Now().Before(end); {
		if w.turn() {
			w.settle()
			step = time.Millisecond
		} else {
			step = min(2*step, 100*time.Millisecond)
		}
		time.Sleep(min(step, time.Until(end)))
	}
	w.settle()
}

// aWhile is long enough for any command, and for a few pages.
const aWhile = 400 * time.Millisecond

func (w *world) figures(name string) shard.DestinationFigures {
	for _, f := range w.shard.Figures().Destinations {
		if f.Destination == named(name) {
			return f
		}
	}
	return shard.DestinationFigures{}
}

func (w *world) noticed(text string) int {
	return len(slices.DeleteFunc(slices.Clone(w.notices), func(n shard.Notice) bool { return !strings.Contains(n.Text, text) }))
}

func named(name string) segment.Destination { return segment.ParseDestination(name, segment.Queue) }
