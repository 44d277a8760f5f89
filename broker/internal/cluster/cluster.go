// Package cluster decides which instance owns the shard, runs the shard there,
// and links every instance's sessions to it.
//
// The bucket is the only arbiter. An instance reads head and either takes the
// shard over or follows the owner that head names. A follower watches the owner
// over its link and leaves the store alone; without a link it writes a
// challenge, and replaces an owner that does not answer. Nothing here guards
// against loss, which is the journal's job: these rules only settle how soon
// a takeover is tried.
package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/shard"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

// Sessions is an instance's end of the link.
type Sessions interface {
	// Attach starts a new link, and sends its Resume through up.
	Attach(epoch uint64, up link.Uplink) link.Downlink
	// Detach says that the link has ended.
	Detach()
	// HandedOver says that an epoch did not end in a crash, in case its own word of that was lost.
	HandedOver(epoch uint64)
}

// Options describes an instance. Store, Instance, Config and Sessions are required.
type Options struct {
	Store    objstore.Store
	Instance string // never used by another process, even a later one
	Version  string
	Features link.Features // link.AllFeatures, unless a test plays an older release

	// Listener takes the links of other instances, and is closed with the node.
	// Without one, the instance can own the shard or follow, but cannot be followed.
	Listener net.Listener
	// Advertise is where others reach Listener, as HOST or HOST:PORT. The default
	// is its own address or, if it listens on all interfaces, that of one of them.
	Advertise string
	// PeerKey, if set, is used in place of the key in the bucket.
	PeerKey []byte

	Config         *config.Config
	Memory         int64
	CommitInterval time.Duration

	Confirm Confirm
	Zone    string
	// StandbyInterval is how soon the bucket follows the standby.
	StandbyInterval time.Duration
	// StandbyWait is how long a takeover is left to the standby that head names.
	StandbyWait time.Duration

	History HistoryOptions

	Sessions Sessions
	// Facts must not block.
	Facts func([]telemetry.Fact)
	// Answer is this instance's part in a Gather.
	Answer func(ctx context.Context, question []byte) []byte

	Logger *slog.Logger
	Tracer trace.Tracer
	Meter  metric.Meter

	// These two are for a simulation. Dial stands in for the network. Yield is called by a goroutine that
	// another may have woken, holding no lock, so that they can be made to run one at a time.
	Dial  func(ctx context.Context, network, address string) (net.Conn, error)
	Yield func(task string, number uint64)
}

// ErrStopping is why a node is not ready once it has been closed.
var ErrStopping = errors.New("this instance is stopping")

// Node is one instance's part in the cluster.
type Node struct {
	opts    Options
	log     *slog.Logger
	address string // empty without a listener
	storeID string
	started time.Time
	keys    *keyring
	dials   uint64 // links tried so far; one goroutine dials at a time
	format  atomic.Int64
	fullAt  time.Time // when it last gave up an epoch for want of space
	custody custody

	departures departures

	// stopping ends when Close begins, and life when it has finished or gives up.
	stopping, life context.Context
	stop, abort    context.CancelFunc
	tasks          sync.WaitGroup
	retired        chan struct{} // closed when the node neither owns nor follows any more
	handOverErr    error         // set before that
	failed         chan error

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when one of these changes
	config   *config.Config
	unready  error
	fatal    error
	claiming bool   // a takeover is under way
	owner    *owner // while this instance owns the shard
	upstream *peer  // while it is linked to another that does
}

// Start checks the store and joins its cluster. It does not wait for the node
// to be ready, and ctx bounds only the check.
func Start(ctx context.Context, opts Options) (*Node, error) {
	if length := len(bytes.TrimSpace(opts.PeerKey)); len(opts.PeerKey) > 0 && length < minPeerKey {
		return nil, fmt.Errorf("--peer-key has %d characters and needs at least %d, or it could be guessed; "+
			"leave it out to use the key in the bucket", length, minPeerKey)
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if opts.Dial == nil {
		opts.Dial = new(net.Dialer).DialContext
	}
	if opts.Yield == nil {
		opts.Yield = func(string, uint64) {}
	}
	n := &Node{
		opts:    opts,
		log:     opts.Logger,
		started: time.Now(),
		keys:    newKeyring(opts.Store, opts.PeerKey, opts.Logger),
		retired: make(chan struct{}),
		failed:  make(chan error, 1),
		changed: make(chan struct{}),
		config:  opts.Config,
		unready: errors.New("this instance is starting"),
	}
	if opts.Listener != nil {
		var err error
		if n.address, err = advertised(opts.Advertise, opts.Listener.Addr(), interfaceAddresses); err != nil {
			return nil, err
		}
	} else if opts.Advertise != "" {
		n.log.Warn("--advertise has no effect while --peer is off")
	}
	if err := journal.Prepare(ctx, opts.Store); err != nil {
		return nil, err
	}
	var err error
	if n.storeID, err = journal.StoreID(ctx, opts.Store); err != nil {
		return nil, err
	}
	n.life, n.abort = context.WithCancel(context.Background())
	n.stopping, n.stop = context.WithCancel(n.life)
	if opts.Listener != nil {
		n.tasks.Go(n.listen)
	}
	go func() {
		defer close(n.retired)
		n.elect()
	}()
	return n, nil
}

// Address is where other instances reach this one. It is empty without a listener.
func (n *Node) Address() string { return n.address }

// Ready returns nil if the instance can serve clients, and otherwise why not.
func (n *Node) Ready() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.readiness()
}

func (n *Node) readiness() error {
	switch {
	case n.fatal != nil:
		return n.fatal
	case n.stopping.Err() != nil:
		return ErrStopping
	}
	return n.unready
}

// WaitReady waits until the instance is ready, or never will be.
func (n *Node) WaitReady(ctx context.Context) error {
	var why error
	settled := n.await(ctx, func() bool {
		why = n.readiness()
		return why == nil || n.stopping.Err() != nil
	})
	if !settled {
		return fmt.Errorf("%w: %w", why, ctx.Err())
	}
	return why
}

// Failed yields the error, such as damage in the store, that ended the node's
// work for good. The node must still be closed.
func (n *Node) Failed() <-chan error { return n.failed }

// failOn reports whether err is one that no retry mends, and if so stops the node.
func (n *Node) failOn(err error) bool {
	if _, damaged := errors.AsType[*journal.DamageError](err); !damaged && !errors.Is(err, segment.ErrNewerFormat) {
		return false
	}
	n.update(func() {
		if n.fatal == nil {
			n.fatal = err
			n.failed <- err
		}
		n.stop()
	})
	return true
}

// Configure replaces the settings. The shard follows those of its owner.
func (n *Node) Configure(settings *config.Config) {
	n.update(func() { n.config = settings })
	switch o, upstream := n.role(); {
	case o != nil:
		o.inbox.call(func() { o.shard.Configure(n.settings()) })
		for _, p := range o.followers() {
			n.announceSettings(p)
		}
	case upstream != nil:
		n.announceSettings(upstream)
	}
}

// Figures returns a snapshot of the shard if this instance owns it.
func (n *Node) Figures(ctx context.Context) (shard.Figures, bool) {
	return askLoop(ctx, n, func(o *owner) shard.Figures { return o.shard.Figures() })
}

// askLoop returns what a function gives in the owner's loop, if this instance owns the shard.
func askLoop[T any](ctx context.Context, n *Node, ask func(*owner) T) (answer T, ok bool) {
	o, _ := n.role()
	if o == nil {
		return answer, false
	}
	answers := make(chan T, 1)
	o.inbox.call(func() { answers <- ask(o) })
	select {
	case answer = <-answers:
		return answer, true
	case <-o.ended:
	case <-ctx.Done():
	}
	return answer, false
}

// Close leaves the cluster. An owner first hands the shard over, and gives that
// up, losing only what a crash would, when ctx ends. A standby first has the owner store everything.
func (n *Node) Close(ctx context.Context) error {
	n.resign(ctx)
	n.update(n.stop)
	select {
	case <-n.retired:
	case <-ctx.Done():
	}
	n.abort()
	if n.opts.Listener != nil {
		_ = n.opts.Listener.Close() // fails only if it is closed already
	}
	<-n.retired
	n.tasks.Wait()
	return n.handOverErr
}

// update changes the fields under mu, and wakes those that await them.
func (n *Node) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	close(n.changed)
	n.changed = make(chan struct{})
}

// await reports whether a condition on the fields under mu held before ctx ended.
func (n *Node) await(ctx context.Context, holds func() bool) bool {
	for {
		n.mu.Lock()
		met, changed := holds(), n.changed
		n.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (n *Node) setUnready(why error) { n.update(func() { n.unready = why }) }

func (n *Node) settings() *config.Config {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.config
}

func (n *Node) role() (*owner, *peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.owner, n.upstream
}
