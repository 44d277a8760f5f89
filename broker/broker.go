// Package broker runs a WeirMQ instance inside a Go program. A test needs no more than this:
//
//	b, err := broker.Start(t.Context(), broker.Options{StoreURL: "mem://", FreePorts: true})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer b.Close()
//
// Clients then connect to b.STOMPAddr() or b.OpenWireAddr(). The package
// changes nothing about the process: it handles no signals and leaves the
// garbage collector and OpenTelemetry's global providers alone.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/broker/internal/amqp"
	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/httpapi"
	"github.com/weirmq/weirmq/broker/internal/mqtt"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/stomp"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/internal/pause"
)

// The steps of Close are bounded so that all fit in the 30 s that container platforms allow.
const (
	drainLimit    = 5 * time.Second
	handOverLimit = 20 * time.Second
	farewellLimit = 3 * time.Second
	hangUpLimit   = 250 * time.Millisecond
)

var errStopping = cluster.ErrStopping

// Broker is one running instance. Its methods are safe for concurrent use.
type Broker struct {
	options  Options
	instance string
	log      *slog.Logger

	settings atomic.Pointer[config.Config]
	files    reloadable

	telemetry *telemetry.Telemetry
	store     *telemetry.Store
	hub       *session.Hub
	node      *cluster.Node
	network   *network.Network
	budget    *wire.Budget

	endpoints []endpoint
	listeners []*listener
	peer      net.Listener // nil if it is off
	http      *http.Server
	api       atomic.Pointer[httpapi.API] // peers may ask before it is there

	life    context.Context // ends with Close
	end     context.CancelFunc
	tasks   sync.WaitGroup // all goroutines but those of clients
	clients sync.WaitGroup // the accept loops of the client protocols, with their connections

	closing atomic.Bool
	closed  func() error
}

// Start starts an instance, and returns once it can serve clients. While the
// store's owner is out of reach it keeps trying, and /readyz says why. The
// context bounds only the start.
func Start(ctx context.Context, o Options) (*Broker, error) {
	o.Memory = cmp.Or(o.Memory, DefaultMemory)
	if err := o.validate(); err != nil {
		return nil, err
	}
	b := &Broker{options: o, instance: newInstanceID(), log: telemetry.WithTraceIDs(cmp.Or(o.Logger, slog.Default()))}
	b.life, b.end = context.WithCancel(context.Background())
	b.closed = sync.OnceValue(b.stop)
	if err := b.start(ctx); err != nil {
		b.options.DrainWait = 0 // no balancer has seen it ready
		if closeErr := b.Close(); closeErr != nil {
			b.log.Debug("stopping after a failed start", "error", closeErr)
		}
		return nil, err
	}
	return b, nil
}

// OpenWireAddr returns the HOST:PORT of the first OpenWire listener, or "" if there is none.
func (b *Broker) OpenWireAddr() string { return b.address(openwire.Protocol.Name) }

// STOMPAddr returns the HOST:PORT of the first STOMP listener, or "" if there is none.
func (b *Broker) STOMPAddr() string { return b.address(stomp.Protocol.Name) }

// AMQPAddr returns the HOST:PORT of the first AMQP listener, or "" if there is none.
func (b *Broker) AMQPAddr() string { return b.address(amqp.Protocol.Name) }

// MQTTAddr returns the HOST:PORT of the first MQTT listener, or "" if there is none.
func (b *Broker) MQTTAddr() string { return b.address(mqtt.Protocol.Name) }

// HTTPAddr returns the HOST:PORT of the first HTTP listener, or "" if there is none.
func (b *Broker) HTTPAddr() string { return b.address(httpProtocol) }

func (b *Broker) address(protocol string) string {
	for _, l := range b.listeners {
		if l.Protocol == protocol {
			return l.socket.Addr().String()
		}
	}
	return ""
}

// Ready returns nil if the instance can serve clients now, and otherwise why not.
func (b *Broker) Ready() error {
	if b.closing.Load() {
		return errStopping
	}
	return b.node.Ready()
}

// Failed yields, once, an error that has ended the instance's work for good,
// such as damage in the store. The broker must still be closed.
func (b *Broker) Failed() <-chan error { return b.node.Failed() }

// Close stops gracefully: it turns not ready, waits for Options.DrainWait,
// closes its clients and hands its messages over, the non-persistent ones too.
// An error means that the hand-over failed, which loses only what a crash would.
// Further calls return the same.
func (b *Broker) Close() error { return b.closed() }

// stop also undoes a start that failed half way.
func (b *Broker) stop() (err error) {
	b.files.Lock()
	b.closing.Store(true)
	b.files.Unlock()
	if b.node != nil {
		b.log.Info("stopping", "drain_wait", b.options.DrainWait.String())
		_ = pause.For(b.life, b.options.DrainWait)
		err = b.handOver()
	}
	b.end()
	for _, l := range b.listeners {
		l.socket.Close()
	}
	if b.peer != nil {
		b.peer.Close()
	}
	if b.http != nil {
		b.http.Close()
	}
	b.clients.Wait()
	b.tasks.Wait()
	if b.telemetry != nil {
		if err := b.telemetry.Close(); err != nil {
			b.log.Warn("the last spans and metrics may not have been exported", "error", err)
		}
	}
	if b.node != nil {
		b.log.Info("stopped")
	}
	return err
}

// handOver leaves the cluster. HTTP stays up meanwhile, so that /healthz keeps passing.
func (b *Broker) handOver() error {
	for _, l := range b.listeners {
		if l.flag() != httpProtocol {
			l.socket.Close()
		}
	}
	if err := within(drainLimit, b.hub.Drain); err != nil {
		b.log.Warn("some clients' requests were cut short, and stay unconfirmed", "waited", drainLimit.String())
	}
	err := within(handOverLimit, b.node.Close)
	b.hub.AwaitAudit()

	// Sessions write their last answers, and then connections get a moment to end. Those that never logged in use that up.
	farewells, done := context.WithTimeout(context.Background(), farewellLimit)
	defer done()
	b.tasks.Go(func() {
		b.clients.Wait()
		if api := b.api.Load(); api != nil {
			api.Drain()
		}
		done()
	})
	b.hub.AwaitFarewells(farewells)
	_ = pause.For(farewells, hangUpLimit)
	if err != nil && !errors.Is(err, errStopping) {
		return fmt.Errorf("the hand-over failed, so non-persistent messages may be lost: %w", err)
	}
	return nil
}

func within(limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return step(ctx)
}
