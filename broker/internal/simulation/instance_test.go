package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

// instance is one broker process. A machine runs one after another, at the same address.
type instance struct {
	world         *world
	name, address string
	machine       int
	node          *cluster.Node
	hub           *session.Hub
	listener      *listener

	stopping   bool
	dead       atomic.Bool
	freezes    int
	storeFails map[objstore.OpKind]int
	putting    sync.Map // the keys of segments that have not landed
	// troubledUntil is when the last fault ends that may make an owner give the instance up while it lives.
	troubledUntil time.Time
	// impairedUntil is that without the faults which strike all alike.
	impairedUntil time.Time
	epoch         atomic.Uint64 // of its latest link
}

func (w *world) launch(machine int) {
	in := &instance{world: w, machine: machine, storeFails: map[objstore.OpKind]int{}, name: fmt.Sprintf("%c%d", 'a'+machine, 1+len(w.everybody)), address: fmt.Sprintf("192.0.2.%d:61617", 1+machine)}
	in.hub = session.NewHub(session.Options{Instance: in.name, Config: func() *config.Config { return w.config }, Memory: 1 << 30})
	in.listener = w.network.listen(in)
	if former := w.machines[machine]; former != nil {
		in.troubledUntil, in.impairedUntil, in.storeFails = former.troubledUntil, former.impairedUntil, former.storeFails
		if w.defeat.launched != nil {
			w.defeat.launched(w, former, in)
		}
	}
	w.machines[machine], w.everybody[in.name] = in, in
	w.note("%s starts", in.name)
	options := cluster.Options{
		Store: bucketView{w.bucket, in}, Instance: in.name, Listener: in.listener, Config: w.config, Memory: w.memory,
		CommitInterval: w.commitInterval, Sessions: in, Features: link.AllFeatures, Logger: slog.New(logbook{in}),
		Confirm: w.confirm, Zone: []string{"east", "east", "west"}[machine], StandbyInterval: standbyInterval, StandbyWait: standbyWait,
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			return w.network.dial(ctx, in, address)
		},
		Yield: func(task string, number uint64) { w.yield(fmt.Sprint(in.name, " ", task, " ", number), in.isFrozen) },
	}
	var err error
	if in.node, err = cluster.Start(context.Background(), options); err != nil {
		panic(err) // the store does not fail yet
	}
}

func (in *instance) isFrozen() bool { return in.freezes > 0 }
func (in *instance) isDead() bool   { return in.dead.Load() }

func (in *instance) putsUnderWay() bool {
	for range in.putting.Range {
		return true
	}
	return false
}

// serves reports whether clients can talk to the instance.
func (in *instance) serves() bool { return !in.isDead() && !in.isFrozen() && !in.stopping }

func (in *instance) addr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(in.address))
}

// kill lets nothing more out, and then clears the goroutines away.
func (in *instance) kill() {
	if in.dead.Swap(true) {
		return
	}
	w := in.world
	w.note("%s ends", in.name)
	_ = in.listener.Close()
	w.network.hangUp(in)
	in.freezes = 0
	w.release()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	go func() {
		_ = in.node.Close(ctx)
		_ = in.hub.Drain(ctx)
	}()
}

// stop does what SIGTERM does.
func (in *instance) stop(ended func()) {
	in.stopping = true
	within := func(limit time.Duration, stage func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		in.world.yield(in.name+" stops", in.isFrozen)
		_ = stage(ctx) // the model sees what comes of a failure
	}
	go func() {
		within(5*time.Second, in.hub.Drain)
		within(20*time.Second, in.node.Close)
		in.world.soon(in.name+" exits", in.isFrozen, ended)
	}()
}

// Attach implements cluster.Sessions, and puts all that crosses the link into the history.
func (in *instance) Attach(epoch uint64, up link.Uplink) link.Downlink {
	in.epoch.Store(epoch)
	if !in.world.recording {
		return in.hub.Attach(epoch, up)
	}
	down := in.hub.Attach(epoch, func(batch link.Commands) {
		var text strings.Builder
		for _, command := range batch.List {
			fmt.Fprintf(&text, " %T%v", command, *command.Head())
		}
		in.note("sends to epoch %d, resuming: %t:%s", epoch, batch.Resume != nil, strings.ReplaceAll(text.String(), "*link.", ""))
		up(batch)
	})
	return func(events link.Events) {
		var text strings.Builder
		for _, r := range events.Results {
			fmt.Fprintf(&text, " result{%d %v}", r.Seq, r.Err)
		}
		for _, d := range events.Deliveries {
			fmt.Fprintf(&text, " delivery{%d %x count %d}", d.Consumer, d.Number, d.Deliveries)
		}
		in.note("hears from epoch %d, handed over: %t:%s %v", events.Epoch, events.HandedOver, text.String(), events.Evictions)
		down(events)
	}
}

// Detach implements cluster.Sessions.
func (in *instance) Detach() { in.hub.Detach() }

// HandedOver implements cluster.Sessions.
func (in *instance) HandedOver(epoch uint64) { in.hub.HandedOver(epoch) }

func (in *instance) note(format string, args ...any) {
	if !in.isDead() {
		in.world.note(in.name+" "+format, args...)
	}
}

// logbook puts an instance's log into the history, and reports its errors to the world.
type logbook struct{ *instance }

func (l logbook) Handle(_ context.Context, record slog.Record) error {
	l.note("logs: %s", record.Message)
	if record.Level >= slog.LevelError && !l.isDead() {
		text := record.Message
		for attr := range record.Attrs {
			text += " " + attr.String()
		}
		l.world.soon(l.name+" logs an error", never, func() { l.world.loggedErrors = append(l.world.loggedErrors, text) })
	}
	return nil
}

func (logbook) Enabled(context.Context, slog.Level) bool { return true }
func (l logbook) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l logbook) WithGroup(string) slog.Handler          { return l }
