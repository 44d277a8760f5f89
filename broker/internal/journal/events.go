package journal

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/state"
)

// Event is a [Committed], [PagedOut], [state.Page], [state.Usage], [Permitted], [Named], [Trouble] or [Fenced].
type Event any

// Committed says that all batches up to Ticket are durable.
type Committed struct {
	Ticket uint64
	Key    string            // of the segment; empty if the batches needed none
	Span   trace.SpanContext // of its PUT
}

// PagedOut says that a batch's PageOut can be read and is in the log. These come in ticket order.
type PagedOut struct{ Ticket uint64 }

// Permitted says that no challenger replaces this owner before Until.
type Permitted struct{ Until time.Time }

// Trouble says that the store has been failing for some seconds or, with a nil Err, that it works again.
type Trouble struct{ Err error }

// Fenced is the last event: another instance owns the shard, or a full store has ended the epoch.
// What was not committed may or may not have taken effect.
type Fenced struct{ Err error }

const eventBuffer = 256

// outbox hands events over in order, and never makes their sender wait.
type outbox struct {
	events chan Event
	wake   chan struct{}

	mu       sync.Mutex
	overflow []Event // the first is the one that forward is sending
	closed   bool
}

func newOutbox() *outbox {
	return &outbox{events: make(chan Event, eventBuffer), wake: make(chan struct{}, 1)}
}

func (o *outbox) send(event Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || len(o.overflow) == 0 && o.offer(event) {
		return
	}
	switch event.(type) {
	case Permitted, state.Usage, Trouble:
		// Nobody asked for these, so only the latest is kept while nobody reads.
		waiting := o.overflow[min(1, len(o.overflow)):]
		if i := slices.IndexFunc(waiting, func(e Event) bool { return reflect.TypeOf(e) == reflect.TypeOf(event) }); i >= 0 {
			waiting[i] = event
			return
		}
	}
	o.overflow = append(o.overflow, event)
	signal(o.wake)
}

func (o *outbox) offer(event Event) bool {
	select {
	case o.events <- event:
		return true
	default:
		return false
	}
}

// forward moves the overflow into the channel until ctx ends.
func (o *outbox) forward(ctx context.Context) {
	for {
		var events chan Event
		var first Event
		o.mu.Lock()
		if len(o.overflow) > 0 {
			events, first = o.events, o.overflow[0]
		}
		o.mu.Unlock()
		select {
		case events <- first:
			o.mu.Lock()
			o.overflow = slices.Delete(o.overflow, 0, 1)
			o.mu.Unlock()
		case <-o.wake:
		case <-ctx.Done():
			return
		}
	}
}

// close follows forward. If last does not fit, it takes the place of all that is unread.
func (o *outbox) close(last Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed, o.overflow = true, nil
	if last == nil || o.offer(last) {
		return
	}
	for len(o.events) > 0 {
		select {
		case <-o.events:
		default:
		}
	}
	o.events <- last
}

// mailbox is a queue whose senders never wait. The shard's memory limit bounds it.
type mailbox[T any] struct {
	wake  chan struct{}
	mu    sync.Mutex
	items []T
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{wake: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	signal(m.wake)
}

func (m *mailbox[T]) take() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = nil
	return items
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
