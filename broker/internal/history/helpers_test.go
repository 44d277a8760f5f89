package history

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

var (
	queue  = segment.Destination{Kind: segment.Queue, Name: "q"}
	anyone = operate.Access{Config: &config.Config{}, Identity: auth.Identity{}}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a bucket on fake time, and the messages that its owners have confirmed.
type world struct {
	t     *testing.T
	store objstore.Store
	keep  time.Duration
	sent  []string

	mu       sync.Mutex
	log      bytes.Buffer
	fault    func(objstore.Op) objstore.Fault
	requests map[objstore.OpKind]int // of the history
}

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, keep: 24 * time.Hour, requests: map[objstore.OpKind]int{}}
		w.store = objstore.WithFaults(objstore.NewMemory(), func(op objstore.Op) (fault objstore.Fault) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if strings.HasPrefix(op.Key, "history/") {
				w.requests[op.Kind]++
			}
			if w.fault != nil {
				fault = w.fault(op)
			}
			return fault
		})
		must(t, journal.Prepare(t.Context(), w.store))
		test(w)
	})
}

func (w *world) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *world) hasLogged(text string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !strings.Contains(w.log.String(), text) {
		w.t.Errorf("no %q in the log:\n%s", text, &w.log)
	}
}

// onCreate makes a fault of each create under a prefix, and of nothing else.
func (w *world) onCreate(prefix string, fault objstore.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = func(op objstore.Op) objstore.Fault {
		if op.Kind == objstore.OpCreate && strings.HasPrefix(op.Key, prefix) {
			return fault
		}
		return objstore.Fault{}
	}
}

// counted returns the history's requests since it was last called.
func (w *world) counted() (requests map[objstore.OpKind]int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	requests, w.requests = w.requests, map[objstore.OpKind]int{}
	return requests
}

func (w *world) keys(prefix string) []string {
	keys, err := list(w.t.Context(), w.store, prefix, func(o objstore.Object) (string, bool) { return o.Key, true })
	must(w.t, err)
	slices.Sort(keys)
	return keys
}

func (w *world) corrupt(key string, at func(size int) int) {
	data, version, err := w.store.Get(w.t.Context(), key)
	must(w.t, err)
	data = bytes.Clone(data)
	data[at(len(data))] ^= 0x55
	_, err = w.store.Swap(w.t.Context(), key, data, version)
	must(w.t, err)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// owner is a journal with its scribe. It stands in for the shard.
type owner struct {
	*world
	*Scribe
	ticket, number uint64
	holder         state.HolderID
	skipped        int64 // sequence numbers
}

func (w *world) takeOver() *owner {
	head, err := journal.ReadHead(w.t.Context(), w.store)
	must(w.t, err)
	log := slog.New(slog.NewTextHandler(w, nil))
	j, _, err := journal.Takeover(w.t.Context(), w.store, head, journal.Options{Instance: fmt.Sprint(head.Epoch), Logger: log})
	must(w.t, err)
	o := &owner{world: w, Scribe: Start(Options{Store: w.store, Journal: j, Keep: w.keep, Memory: 16 << 20, Logger: log}), number: j.Epoch() << 40}
	w.t.Cleanup(o.crash)
	return o
}

func (o *owner) crash() {
	o.Journal.Abandon()
	o.Abandon()
}

func (o *owner) handOver() {
	o.Close(o.t.Context())
	must(o.t, o.Journal.Release(o.t.Context()))
}

func (o *owner) commit(messages []segment.Entry, records ...state.Record) {
	o.ticket++
	o.Journal.Append(&state.Batch{Ticket: o.ticket, Messages: messages, Records: records, Urgent: true})
	_, err := o.Journal.Flush(o.t.Context())
	must(o.t, err)
}

// carry commits messages with random bodies, and then their acknowledgements, which know no ids.
func (o *owner) carry(count, size int) {
	if o.holder == 0 {
		o.number++
		o.holder = state.HolderID(o.number)
		o.commit(nil, state.Declare{Holder: o.holder, Kind: state.Destination, Destination: queue})
	}
	accepted := state.Event{Time: time.Now().UnixMicro(), Kind: state.Accepted, Destination: queue, Takers: []state.HolderID{o.holder}}
	acknowledged := state.Event{Time: accepted.Time, Kind: state.Acknowledged, Holder: o.holder}
	var messages []segment.Entry
	var numbers []uint64
	random := rand.NewChaCha8([32]byte{byte(o.ticket)})
	for range count {
		o.number++
		m := &segment.Message{ID: segment.MessageID{Producer: "ID:p", Sequence: o.skipped + int64(len(o.sent))}, Destination: queue, Persistent: true,
			CorrelationID: fmt.Sprint("c", len(o.sent)), Body: make([]byte, size)}
		_, _ = random.Read(m.Body) // it cannot fail
		messages, numbers, o.sent = append(messages, segment.Entry{Number: o.number, Message: m}), append(numbers, o.number), append(o.sent, m.ID.String())
		accepted.Items, acknowledged.Items = append(accepted.Items, state.Item{Number: o.number, ID: m.ID}), append(acknowledged.Items, state.Item{Number: o.number})
	}
	o.commit(messages, state.Gain{Holder: o.holder, Numbers: numbers}, accepted)
	o.commit(nil, state.Lose{Holder: o.holder, Numbers: numbers}, acknowledged)
}

func (o *owner) view() *View {
	v, err := Open(o.t.Context(), o.Store, o.Answer)
	must(o.t, err)
	return v
}

func (o *owner) trace(id string) Trace {
	trace, err := o.view().Trace(o.t.Context(), id, anyone, func([]operate.Whereabouts) ([]operate.Whereabouts, error) { return nil, context.Canceled })
	must(o.t, err)
	return trace
}

func (o *owner) tracesWhole(id string) {
	o.t.Helper()
	if trace := o.trace(id); len(trace.Events) != 2 || trace.Events[0].Event != Accepted || len(trace.Incomplete) > 0 {
		o.t.Errorf("%s: %+v, want it accepted and acknowledged", id, trace)
	}
}

// audit reads the files alone, which must have each message's two rows once and in order.
func (w *world) audit() {
	w.t.Helper()
	ids := map[string][]string{}
	for _, key := range w.keys(eventsPrefix) {
		data, err := get(w.t.Context(), w.store, key)
		must(w.t, err)
		table, err := openBytes(key, data)
		must(w.t, err)
		for group := range table.groups() {
			rows, err := table.read(group, true)
			must(w.t, err)
			for _, r := range rows {
				ids[r.Event] = append(ids[r.Event], r.MessageID)
			}
		}
	}
	if !slices.Equal(ids[Accepted], w.sent) || !slices.Equal(ids[Acknowledged], w.sent) {
		w.t.Errorf("of %d messages, the files have %d accepted and %d acknowledged, or not in order", len(w.sent), len(ids[Accepted]), len(ids[Acknowledged]))
	}
}
