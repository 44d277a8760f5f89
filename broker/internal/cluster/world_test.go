package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

// world is a bucket and a network in memory, with real instances on them and time that is fake.
type world struct {
	t       *testing.T
	store   objstore.Store
	latency time.Duration // of a store request

	mu       sync.Mutex
	hosts    map[string]*host // by the address on which they listen
	requests map[objstore.OpKind]int
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &world{
			t: t, store: objstore.NewMemory(), latency: 10 * time.Millisecond,
			hosts: map[string]*host{}, requests: map[objstore.OpKind]int{},
		})
	})
}

// host is an instance, with the switches of its machine.
type host struct {
	*Node
	world *world
	id    string
	hub   *session.Hub
	log   transcript

	calls     chan net.Conn
	deaf      chan struct{} // closed with its listener
	addr      net.Addr
	network   gate // shut, it swallows traffic without an error
	bucket    gate
	storeDown atomic.Bool
	killed    atomic.Bool
	sent      atomic.Int64 // bytes

	mu      sync.Mutex
	sockets []net.Conn
}

// launch starts an instance, at an address of its own unless an option says otherwise.
func (w *world) launch(id string, changes ...func(*host, *Options)) *host {
	w.t.Helper()
	h := &host{world: w, id: id, calls: make(chan net.Conn, 16), deaf: make(chan struct{})}
	h.addr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, id[0]}), 61617))
	settings := config.Default()
	h.hub = session.NewHub(session.Options{Instance: id, Config: func() *config.Config { return settings }, Memory: 64 << 20})
	opts := Options{
		Store: objstore.WithFaults(w.store, h.decide), Instance: id, Version: "1.0", Features: link.AllFeatures, Listener: listener{h},
		Config: settings, Memory: 64 << 20, Sessions: h.hub, Dial: h.dial,
		Logger: slog.New(slog.NewTextHandler(&h.log, nil)),
		Answer: func(_ context.Context, question []byte) []byte { return fmt.Appendf(nil, "%s %s", question, id) },
	}
	for _, change := range changes {
		change(h, &opts)
	}
	w.mu.Lock()
	w.hosts[h.addr.String()] = h
	w.mu.Unlock()
	var err error
	if h.Node, err = Start(w.t.Context(), opts); err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Logf("log of %s:\n%s", id, h.log.String())
		}
		h.kill()
		_ = h.hub.Drain(expired())
	})
	return h
}

// start launches instances in turn, each once the one before is ready. The first is the owner.
func (w *world) start(ids ...string) []*host {
	w.t.Helper()
	var hosts []*host
	for _, id := range ids {
		hosts = append(hosts, w.launch(id).ready(time.Second))
	}
	return hosts
}

// requestsIn lets time pass, and counts the store requests in it.
func (w *world) requestsIn(d time.Duration) map[objstore.OpKind]int {
	w.mu.Lock()
	w.requests = map[objstore.OpKind]int{}
	w.mu.Unlock()
	time.Sleep(d)
	w.mu.Lock()
	defer w.mu.Unlock()
	counted := w.requests
	w.requests = map[objstore.OpKind]int{}
	return counted
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (h *host) ready(within time.Duration) *host {
	h.world.t.Helper()
	ctx, cancel := context.WithTimeout(h.world.t.Context(), within)
	defer cancel()
	if err := h.WaitReady(ctx); err != nil {
		h.world.t.Fatalf("%s is not ready within %v: %v", h.id, within, err)
	}
	return h
}

func (h *host) wantUnready(because string) {
	h.world.t.Helper()
	if err := h.Ready(); err == nil || !strings.Contains(err.Error(), because) {
		h.world.t.Errorf("%s: Ready() = %v, want %q", h.id, err, because)
	}
}

func (h *host) wantLogged(text string, times int) {
	h.world.t.Helper()
	if got := strings.Count(h.log.String(), text); got != times {
		h.world.t.Errorf("%s logged %q %d times, want %d", h.id, text, got, times)
	}
}

// epoch is the one that the instance owns, or 0.
func (h *host) epoch() uint64 {
	if o, _ := h.role(); o != nil {
		return o.epoch
	}
	return 0
}

// stop is what SIGTERM does.
func (h *host) stop() {
	h.world.t.Helper()
	ctx, cancel := context.WithTimeout(h.world.t.Context(), 10*time.Second)
	defer cancel()
	if err := errors.Join(h.hub.Drain(ctx), h.Close(ctx)); err != nil {
		h.world.t.Fatalf("stopping %s: %v", h.id, err)
	}
}

// kill lets nothing more out, as after kill -9.
func (h *host) kill() {
	h.killed.Store(true)
	h.storeDown.Store(true)
	_ = listener{h}.Close()
	h.resetSockets()
	h.thaw()
	_ = h.Close(expired())
}

func (h *host) freeze() { h.network.shut(); h.bucket.shut() }
func (h *host) thaw()   { h.network.open(); h.bucket.open() }

func (h *host) resetSockets() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, socket := range h.sockets {
		_ = socket.Close()
	}
	h.sockets = nil
}

func (h *host) decide(op objstore.Op) objstore.Fault {
	h.bucket.pass()
	w := h.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests[op.Kind]++
	if h.storeDown.Load() {
		return objstore.Fault{DelayBefore: w.latency, FailBefore: errors.New("503 Service Unavailable")}
	}
	return objstore.Fault{DelayBefore: w.latency}
}

func (h *host) dial(_ context.Context, _, address string) (net.Conn, error) {
	h.world.mu.Lock()
	to := h.world.hosts[address]
	h.world.mu.Unlock()
	if strings.HasPrefix(address, "127.") {
		to = h
	}
	refused := syscall.ECONNREFUSED
	if to == nil {
		return nil, refused
	}
	to.mu.Lock()
	defer to.mu.Unlock()
	if to.isDeaf() {
		return nil, refused
	}
	ours, near := net.Pipe()
	far, theirs := net.Pipe()
	select {
	case to.calls <- theirs:
	default:
		return nil, refused
	}
	to.sockets = append(to.sockets, near, far)
	go h.carry(near, to, far)
	go to.carry(far, h, near)
	return ours, nil
}

// carry is the wire from one host to another.
func (h *host) carry(in net.Conn, to *host, out net.Conn) {
	defer out.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := in.Read(buffer)
		h.network.pass()
		to.network.pass()
		if err != nil || h.killed.Load() {
			return
		}
		h.sent.Add(int64(n))
		if _, err := out.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (h *host) isDeaf() bool {
	select {
	case <-h.deaf:
		return true
	default:
		return false
	}
}

type listener struct{ *host }

func (l listener) Addr() net.Addr { return l.addr }

func (l listener) Accept() (net.Conn, error) {
	select {
	case socket := <-l.calls:
		return socket, nil
	case <-l.deaf:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isDeaf() {
		close(l.deaf)
	}
	return nil
}

// gate holds goroutines up while it is shut.
type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() { g.opened.Store(new(make(chan struct{}))) }

func (g *gate) open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

func (g *gate) pass() {
	if opened := g.opened.Load(); opened != nil {
		<-*opened
	}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
