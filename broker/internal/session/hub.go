// Package session is a client connection, whatever its protocol. It
// authenticates, keeps the books of what each consumer holds, buffers
// transactions and talks to the shard through the link.
//
// A protocol reads frames on one goroutine, turns each into a call, and calls
// Flush before it waits for more bytes. On a second goroutine it takes
// answers and deliveries from Next and writes them. No call but Connect and
// Await waits for the shard, so requests are pipelined.
package session

import (
	"cmp"
	"context"
	"crypto/x509"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/segment"
)

// Options is what a Hub needs of its instance.
type Options struct {
	Instance string
	Config   func() *config.Config
	// Memory is how many bytes of unconfirmed sends all sessions may have before each is slowed.
	Memory int64
	// Accept, if set, decides whether a message is traced. If so it sets the
	// message's Trace and returns the span, which ends with the send; else nil.
	Accept func(m *segment.Message, protocol, clientID string) trace.Span
	// LoginFailed and Audit, if set, are told of each refused login, and of what a client deletes.
	LoginFailed func(Login)
	Audit       *slog.Logger
	// RequireFormat, if set, returns once the store has a format, or says why it cannot.
	RequireFormat func(ctx context.Context, format int) error
}

// Hub holds an instance's sessions and its end of the link. One lock guards
// them all, so that a Resume describes one moment; nothing slow happens under it.
type Hub struct {
	options  Options
	logins   auth.Throttle
	auditing sync.WaitGroup

	mu        sync.Mutex
	sessions  map[uint64]*Session
	consumers map[uint64]*Consumer
	branches  map[string]*Tx // XA branches that are open, or were prepared from here
	lastID    uint64
	lastTag   Tag
	draining  bool
	emptied   chan struct{}
	farewells []chan struct{} // as Session.told, of the sessions that Drain has ended

	up         link.Uplink     // nil while there is no owner
	generation uint64          // of the link
	linked     context.Context // ends with the generation
	unlink     context.CancelFunc
	epoch      uint64
	handedOver bool
	heard      time.Time // when the latest events came

	lastSeq        uint64
	transmitted    uint64                // the last command that a link has been given
	givenToCrashed uint64                // as in link.Resume
	requests       cursors.List[request] // by number
	outbox         []link.Command
	owing          []*Consumer // whose credit has changed since the last flush
	unconfirmed    int64       // bytes
	buffered       int64       // bytes in open transactions
	overdraft      int64       // as last sent
}

// request is a command that has not been confirmed.
type request struct {
	command link.Command
	session *Session
	reply   Reply
	bytes   int // of messages
	text    int // of all else that the client chose
	span    trace.Span
	then    func(failed bool)
	refusal *link.Error // the outcome, if that is known and the command only keeps its place
}

// NewHub returns a hub with no link yet. Sessions can already use it, and wait.
func NewHub(options Options) *Hub {
	h := &Hub{
		options:   options,
		sessions:  map[uint64]*Session{},
		consumers: map[uint64]*Consumer{},
		branches:  map[string]*Tx{},
		emptied:   make(chan struct{}),
		// A client that reconnects still quotes its old tags, which should stay below the new.
		lastTag: Tag(time.Now().UnixMicro()) << 4,
	}
	h.linked, h.unlink = context.WithCancel(context.Background())
	return h
}

// Instance returns the name of the hub's instance.
func (h *Hub) Instance() string { return h.options.Instance }

// AdmitsAnybody reports whether a client can log in without proving anything.
func (h *Hub) AdmitsAnybody() bool { return h.options.Config().Users.Anonymous() }

// Knows reports whether a client's certificate, which may be nil, is enough for a login.
func (h *Hub) Knows(certificate *x509.Certificate) bool {
	if certificate == nil {
		return false
	}
	_, known := h.options.Config().Users.ByCertificate(certificate)
	return known
}

// RequireFormat returns once all instances know what a storage format brings, after which none that does
// not can join. It comes before the first use of any of that. Errors are *link.Error or the context's.
func (h *Hub) RequireFormat(ctx context.Context, format int, feature string) error {
	if h.options.RequireFormat == nil {
		return nil
	}
	err := h.options.RequireFormat(ctx, format)
	if err != nil && ctx.Err() == nil {
		return link.Errorf(link.Unavailable, "%s cannot be used yet: %v", feature, err)
	}
	return err
}

// Drain ends every session, lets the commands already taken finish, and refuses new logins.
func (h *Hub) Drain(ctx context.Context) error {
	h.mu.Lock()
	h.draining = true
	for _, id := range slices.Sorted(maps.Keys(h.sessions)) {
		s := h.sessions[id]
		if s.told == nil && !s.connect.Quiet { // the API takes no outputs
			s.told = make(chan struct{})
			h.farewells = append(h.farewells, s.told)
		}
		s.evict(errStopping)
	}
	h.noteEmpty()
	h.flush()
	h.mu.Unlock()
	select {
	case <-h.emptied:
		return nil
	case <-ctx.Done():
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, s := range h.sessions {
			s.end(nil)
		}
		return ctx.Err()
	}
}

// AwaitFarewells follows Drain. It returns once the sessions' last outputs have been written, or the context ends.
func (h *Hub) AwaitFarewells(ctx context.Context) {
	h.mu.Lock()
	farewells := h.farewells
	h.mu.Unlock()
	for _, told := range farewells {
		select {
		case <-told:
		case <-ctx.Done():
			return
		}
	}
}

var errStopping = link.Errorf(link.Unavailable, "this instance is stopping; connect again")

func (h *Hub) noteEmpty() {
	select {
	case <-h.emptied:
	default:
		if h.draining && len(h.sessions) == 0 {
			close(h.emptied)
		}
	}
}

// Figures is a snapshot of a hub, for metrics.
type Figures struct {
	Sessions, Consumers                int
	UnconfirmedBytes, TransactionBytes int64
}

// Figures returns the current figures.
func (h *Hub) Figures() Figures {
	h.mu.Lock()
	defer h.mu.Unlock()
	return Figures{len(h.sessions), len(h.consumers), h.unconfirmed, h.buffered}
}

func (h *Hub) newID() uint64 {
	h.lastID++
	return h.lastID
}

// submit numbers a command and keeps it until it is confirmed.
func (h *Hub) submit(r request) {
	h.lastSeq++
	r.text = textOf(r.command) + SizeOf(r.reply)
	*r.command.Head() = link.Header{Seq: h.lastSeq, Conn: r.session.id}
	h.requests.Add(h.lastSeq, r)
	h.unconfirmed += int64(r.bytes)
	r.session.charge(r, 1)
	r.session.barrier = h.lastSeq
	h.post(r.command)
}

// post queues a command for the current link. Without a link, the next Resume says the same.
func (h *Hub) post(command link.Command) {
	if h.up != nil {
		h.outbox = append(h.outbox, command)
	}
}

func (h *Hub) flush() {
	for _, c := range h.owing {
		c.giveCredit()
	}
	clear(h.owing)
	h.owing = h.owing[:0]
	const step = 1 << 20
	overdraft := max(0, h.buffered-h.options.Memory) / step * step
	if len(h.outbox) > 0 || overdraft != h.overdraft && h.up != nil {
		h.transmitted, h.overdraft = h.lastSeq, overdraft
		h.up(link.Commands{List: h.outbox, Overdraft: overdraft})
		h.outbox = make([]link.Command, 0, min(len(h.outbox), 256))
	}
}

func (h *Hub) receive(events link.Events) {
	defer events.Recycle()
	h.heard = time.Now()
	for _, forfeit := range events.Forfeits {
		if c := h.consumers[forfeit.Consumer]; c != nil {
			c.forfeit(forfeit.Refs)
		}
	}
	for _, result := range events.Results {
		h.finish(result)
	}
	var c *Consumer
	for i := range events.Deliveries {
		d := &events.Deliveries[i]
		if c == nil || c.id != d.Consumer {
			c = h.consumers[d.Consumer]
		}
		if c != nil {
			c.receive(d)
		}
	}
	for _, eviction := range events.Evictions {
		if s := h.sessions[eviction.Conn]; s != nil {
			s.obey(eviction)
		}
	}
	if events.HandedOver {
		h.handedOver = true
		h.detach()
	}
	h.flush()
}

func (h *Hub) finish(result link.Result) {
	r, ok := h.requests.Remove(result.Seq)
	if !ok {
		return
	}
	h.unconfirmed -= int64(r.bytes)
	r.session.charge(r, -1)
	h.noteSettled(r.command)
	if result.Err != nil {
		h.post(&link.Forget{Failed: result.Seq})
	}
	endSpan(r.span, result.Err)
	r.session.answer(r.reply, result.Answer, cmp.Or(r.refusal, result.Err))
	if r.then != nil {
		r.then(result.Err != nil)
	}
}

var errorTypes = map[link.Code]string{
	link.Invalid: "invalid", link.Forbidden: "forbidden", link.BadDestination: "bad_destination", link.OverLimit: "over_limit",
	link.NoSpace: "no_space", link.RolledBack: "rolled_back", link.Unavailable: "unavailable",
}

func endSpan(span trace.Span, err *link.Error) {
	if span == nil {
		return
	}
	if err != nil {
		telemetry.Fail(span, errorTypes[err.Code], err.Text)
	}
	span.End()
}
