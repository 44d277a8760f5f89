package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

var errInjected = errors.New("injected failure")

// world is a store in memory, on fake time, with the owners that a test starts on it.
type world struct {
	*testing.T
	store objstore.Store // without faults
}

func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(&world{t, objstore.NewMemory()})
		synctest.Wait() // for a takeover that a timer has started
	})
}

// pass lets fake time go by.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) head() Head { return must(ReadHead(w.Context(), w.store)) }

func (w *world) sizes(prefix string) map[string]int64 {
	sizes := map[string]int64{}
	for o, err := range w.store.List(w.Context(), prefix) {
		sizes[must(o, err).Key] = o.Size
	}
	return sizes
}

func (w *world) keys(prefix string) []string { return slices.Sorted(maps.Keys(w.sizes(prefix))) }

func (w *world) stored(prefix string) (total int64) {
	for _, size := range w.sizes(prefix) {
		total += size
	}
	return total
}

func (w *world) get(key string) []byte {
	data, _, err := w.store.Get(w.Context(), key)
	if err != nil {
		return nil
	}
	return bytes.Clone(data)
}

// set replaces an object, or with nil deletes it.
func (w *world) set(key string, data []byte) {
	must(0, w.store.Delete(w.Context(), key))
	if data != nil {
		must(w.store.Create(w.Context(), key, data))
	}
}

// view is one instance's way to the store, which a test can spoil and watch.
type view struct {
	objstore.Store
	mu     sync.Mutex
	decide func(objstore.Op) objstore.Fault
	ops    []objstore.Op
	ranged int64 // bytes
}

func (w *world) view() *view {
	v := new(view)
	v.Store = objstore.WithFaults(w.store, func(op objstore.Op) objstore.Fault {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.ops = append(v.ops, op); v.decide == nil {
			return objstore.Fault{}
		}
		return v.decide(op)
	})
	return v
}

func (v *view) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	v.mu.Lock()
	v.ranged += length
	v.mu.Unlock()
	return v.Store.GetRange(ctx, key, offset, length)
}

func (v *view) spoil(decide func(objstore.Op) objstore.Fault) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.decide = decide
}

// on spoils the next few calls of a kind below a prefix, or all of them if times is negative.
func (v *view) on(kind objstore.OpKind, prefix string, times int, fault objstore.Fault) {
	v.spoil(func(op objstore.Op) objstore.Fault {
		if times == 0 || op.Kind != kind || !strings.HasPrefix(op.Key, prefix) {
			return objstore.Fault{}
		}
		times--
		return fault
	})
}

func (v *view) delay(d time.Duration) {
	v.spoil(func(objstore.Op) objstore.Fault { return objstore.Fault{DelayBefore: d} })
}

func (v *view) forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ops, v.ranged = nil, 0
}

func (v *view) count(kind objstore.OpKind, prefix string) (n int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, op := range v.ops {
		if op.Kind == kind && strings.HasPrefix(op.Key, prefix) {
			n++
		}
	}
	return n
}

// owner stands in for a shard.
type owner struct {
	*Journal
	*view
	w         *world
	recovered *state.State

	ticket, number uint64

	// What the events have said so far.
	committed, pagedOut uint64
	lastKey             string
	permit              time.Time
	usage               state.Usage
	trouble, fenced     error
	pages               []state.Page
}

func (w *world) tryTakeover(v *view, interval time.Duration) (*owner, error) {
	head, err := ReadHead(w.Context(), w.store)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("instance-", head.Epoch+1)
	j, recovered, err := Takeover(w.Context(), v, head, Options{Instance: name, Address: name + ":1", CommitInterval: interval})
	if err != nil {
		return nil, err
	}
	w.Cleanup(j.Abandon)
	return &owner{Journal: j, view: v, w: w, recovered: recovered, number: j.Epoch() << 40}, nil
}

func (w *world) takeover() *owner { return w.takeoverAt(0) }

func (w *world) takeoverAt(interval time.Duration) *owner {
	w.Helper()
	o, err := w.tryTakeover(w.view(), interval)
	if err != nil {
		w.Fatalf("takeover: %v", err)
	}
	return o
}

// first returns an owner of a new store with the queues 1 and 2.
func (w *world) first() *owner {
	o := w.takeover()
	o.commit(&state.Batch{Records: []state.Record{declare(1), declare(2)}})
	return o
}

func queue(holder state.HolderID) segment.Destination {
	return segment.Destination{Kind: segment.Queue, Name: fmt.Sprint("q", holder)}
}

func declare(holder state.HolderID) state.Declare {
	return state.Declare{Holder: holder, Kind: state.Destination, Destination: queue(holder)}
}

// body follows from a message's number, and up to a MiB does not compress.
func body(number uint64, size int) []byte {
	if size > 1<<20 {
		return bytes.Repeat(body(number, 1<<20), size>>20)
	}
	b, random := make([]byte, size), rand.NewPCG(number, 1)
	for i := 0; i+8 <= size; i += 8 {
		binary.LittleEndian.PutUint64(b[i:], random.Uint64())
	}
	return b
}

func message(holder state.HolderID, number uint64, size int) segment.Entry {
	return segment.Entry{Number: number, Message: &segment.Message{
		ID: segment.MessageID{Producer: "test:1:1", Sequence: int64(number)}, Destination: queue(holder),
		Persistent: true, Body: body(number, size),
	}}
}

func numbersOf(entries []segment.Entry) (numbers []uint64) {
	for _, e := range entries {
		numbers = append(numbers, e.Number)
	}
	return numbers
}

// batch returns an urgent batch in which a holder gains new messages.
func (o *owner) batch(holder state.HolderID, count, size int) *state.Batch {
	b := &state.Batch{Urgent: true}
	for range count {
		o.number++
		b.Messages = append(b.Messages, message(holder, o.number, size))
	}
	b.Records = []state.Record{state.Gain{Holder: holder, Numbers: numbersOf(b.Messages)}}
	return b
}

// paged returns a batch that pages messages out for a holder.
func paged(holder state.HolderID, entries []segment.Entry) *state.Batch {
	return &state.Batch{PageOut: entries, Records: []state.Record{state.Gain{Holder: holder, Paged: true, Numbers: numbersOf(entries)}}}
}

func (o *owner) add(b *state.Batch) uint64 {
	o.ticket++
	b.Ticket = o.ticket
	o.Append(b)
	return b.Ticket
}

func (o *owner) commit(b *state.Batch) {
	o.w.Helper()
	b.Urgent = true
	ticket := o.add(b)
	o.await("a commit", func() bool { return o.committed >= ticket })
}

func (o *owner) send(holder state.HolderID, count, size int) []uint64 {
	o.w.Helper()
	b := o.batch(holder, count, size)
	o.commit(b)
	return numbersOf(b.Messages)
}

func (o *owner) ack(holder state.HolderID, numbers []uint64) {
	o.w.Helper()
	o.commit(&state.Batch{Records: []state.Record{state.Lose{Holder: holder, Numbers: numbers}}})
}

func (o *owner) hear(event Event) {
	if o.fenced != nil {
		o.w.Errorf("%T came after Fenced", event)
	}
	switch e := event.(type) {
	case Committed:
		if e.Ticket <= o.committed {
			o.w.Errorf("ticket %d was committed after %d", e.Ticket, o.committed)
		}
		o.committed, o.lastKey = e.Ticket, e.Key
	case PagedOut:
		if e.Ticket <= o.pagedOut || e.Ticket > o.committed {
			o.w.Errorf("ticket %d was paged out after %d, with %d committed", e.Ticket, o.pagedOut, o.committed)
		}
		o.pagedOut = e.Ticket
	case Permitted:
		o.permit = e.Until
	case state.Usage:
		o.usage = e
	case state.Page:
		o.pages = append(o.pages, e)
	case Trouble:
		o.trouble = e.Err
	case Fenced:
		o.fenced = e.Err
	}
}

// listen hears events until done says so or time is up, and reports which.
func (o *owner) listen(limit time.Duration, done func() bool) bool {
	for timeout := time.After(limit); !done(); {
		select {
		case event := <-o.Events():
			o.hear(event)
		case <-timeout:
			return false
		}
	}
	return true
}

func (o *owner) await(what string, done func() bool) {
	o.w.Helper()
	if !o.listen(time.Minute, done) {
		o.w.Fatalf("waited a minute for %s; fenced: %v, trouble: %v", what, o.fenced, o.trouble)
	}
}

func (o *owner) idle(d time.Duration) { o.listen(d, func() bool { return false }) }

func (o *owner) awaitFenced() {
	o.w.Helper()
	o.await("Fenced", func() bool { return o.fenced != nil })
}

func (o *owner) nextPage() state.Page {
	o.w.Helper()
	o.await("a page", func() bool { return len(o.pages) > 0 })
	page := o.pages[0]
	o.pages = o.pages[1:]
	return page
}

func (o *owner) page(read state.Read, numbers []uint64) state.Page {
	o.w.Helper()
	read.Numbers = roaring64.BitmapOf(numbers...)
	o.Read(read)
	return o.nextPage()
}

// drain reads the numbers page by page, and returns those that came with the right bodies.
func (o *owner) drain(numbers []uint64, maxBytes int) (got []uint64, err error) {
	o.w.Helper()
	for len(numbers) > 0 {
		page := o.page(state.Read{MaxBytes: maxBytes}, numbers)
		if page.Err != nil {
			return got, page.Err
		}
		for _, e := range page.Entries {
			if e.Message.ID.Sequence == int64(e.Number) && bytes.Equal(e.Message.Body, body(e.Number, len(e.Message.Body))) {
				got = append(got, e.Number)
			}
		}
		at, _ := slices.BinarySearch(numbers, page.Through+1)
		numbers = numbers[at:]
	}
	return got, nil
}

func (o *owner) wantReadable(numbers []uint64) {
	o.w.Helper()
	if got, err := o.drain(numbers, 1<<20); err != nil || !slices.Equal(got, numbers) {
		o.w.Errorf("read %d of %d messages, error %v", len(got), len(numbers), err)
	}
}

// wantRecovered checks that a holder was recovered with exactly these messages, and that they can be read.
func (o *owner) wantRecovered(holder state.HolderID, numbers ...[]uint64) {
	o.w.Helper()
	want := slices.Concat(numbers...)
	if o.recovered.Holders[holder] == nil {
		o.w.Fatalf("holder %d was not recovered", holder)
	}
	if got := o.recovered.Holders[holder].Numbers().ToArray(); !slices.Equal(got, want) {
		o.w.Fatalf("holder %d has %d messages, want %d:\n%x\n%x", holder, len(got), len(want), got[:min(9, len(got))], want[:min(9, len(want))])
	}
	o.wantReadable(want)
}

func wantDamage(t *testing.T, err error, key string) {
	t.Helper()
	damage, is := errors.AsType[*DamageError](err)
	if !is || damage.Key != key || !strings.Contains(err.Error(), key) || !strings.Contains(err.Error(), "weirmq repair") {
		t.Fatalf("got %v, want damage to %s", err, key)
	}
}
