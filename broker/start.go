package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/httpapi"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/objstore"
)

// patience is how long a start waits before it logs why it is not ready.
const patience = 5 * time.Second

// newInstanceID starts with the host's name, by which an operator finds the container.
func newInstanceID() string {
	host, err := os.Hostname()
	if host, _, _ = strings.Cut(host, "."); err != nil || host == "" {
		host = "weirmq"
	}
	return host + "-" + strings.ToLower(rand.Text()[:10])
}

// start does first what can fail without touching the store.
func (b *Broker) start(ctx context.Context) error {
	settings, err := b.options.loadSettings(b.log, &b.files.configuration.Watch)
	if err != nil {
		return err
	}
	b.settings.Store(settings)
	if b.endpoints, err = b.options.planEndpoints(settings, b.log); err != nil {
		return err
	}
	if err := b.options.checkExposure(settings, b.endpoints); err != nil {
		return err
	}
	if b.options.AllowAnonymous && !settings.Users.Anonymous() {
		b.log.Warn("--allow-anonymous has no effect: there are users, so every client must log in")
	}
	b.warnOfAccess(settings)
	b.files.watchCertificates(b.endpoints)
	if err := b.bind(); err != nil {
		return err
	}
	settings.URLs = b.urls()
	if b.telemetry, err = telemetry.New(ctx, telemetry.Options{Instance: b.instance, Version: Version(), Logger: b.log}); err != nil {
		return err
	}
	if err := b.join(ctx); err != nil {
		return err
	}
	if err := errors.Join(b.prepareNetwork(), b.measureConnections(), b.files.measure(b.telemetry.Meter())); err != nil {
		return err
	}
	if err := b.prepareHTTP(); err != nil {
		return err
	}
	b.serve()
	b.tasks.Go(func() { b.watchFiles(b.life) })
	return b.awaitReady(ctx)
}

// bind opens the optional endpoints last, so that they take no other's port.
func (b *Broker) bind() error {
	open := func(e endpoint) error {
		socket, err := e.listen()
		switch {
		case err != nil:
		case e.Protocol == peerProtocol:
			b.peer = socket
		default:
			b.listeners = append(b.listeners, b.newListener(e, socket))
		}
		return err
	}
	for _, e := range b.endpoints {
		if e.optional {
			continue
		}
		if err := open(e); err != nil {
			return err
		}
	}
	b.endpoints = dropOptional(b.endpoints, b.log, open)
	return nil
}

// join opens the store and becomes part of its cluster.
func (b *Broker) join(ctx context.Context) error {
	o := &b.options
	store, name, err := o.openStore(ctx, objstore.Open)
	if err != nil {
		return err
	}
	interval := o.commitInterval()
	if o.Confirm == ConfirmStandby {
		interval = o.standbyInterval()
	}
	logRelease(b.log)
	b.log.Info("starting", "version", Version(), "instance", b.instance, "store", name,
		"memory_mib", o.Memory>>20, "commit_interval", interval.String(), "confirm", cmp.Or(o.Confirm, ConfirmStore))
	b.tasks.Go(func() {
		for _, warning := range objstore.Warnings(b.life, store) {
			b.log.Warn(warning)
		}
	})
	if b.store, err = b.telemetry.Watch(store); err != nil {
		return err
	}
	if o.CommitInterval == 0 && o.commitInterval() == 0 { // the estimate of cost is for S3, which gets its writes in batches
		b.store.CountMergeable(journal.IsSegment, s3CommitInterval, journal.FullSegment)
	}
	sessionMemory := o.Memory / 4
	loginFailed, err := b.watchLogins()
	if err != nil {
		return err
	}
	b.hub = session.NewHub(session.Options{
		LoginFailed: loginFailed, Audit: o.auditLogger(),
		Instance: b.instance, Config: b.settings.Load, Memory: sessionMemory, Accept: b.telemetry.Accept,
		RequireFormat: func(ctx context.Context, format int) error { return b.node.RequireFormat(ctx, format) },
	})
	history, _ := o.history() // the options are valid
	joining := cluster.Options{
		Store: b.store, Instance: b.instance, Version: Version(), Features: link.AllFeatures,
		Listener: b.peer, Advertise: o.Advertise,
		Config: b.settings.Load(), Memory: o.Memory - sessionMemory - history.Memory, CommitInterval: o.commitInterval(),
		Confirm: cluster.Confirm(o.Confirm), Zone: strings.TrimSpace(o.Zone),
		StandbyInterval: o.standbyInterval(), StandbyWait: orDefault(o.StandbyWait, defaultStandbyWait),
		History: history, Sessions: b.hub, Facts: b.telemetry.Report, Answer: b.answerPeer,
		Logger: b.log, Tracer: b.telemetry.Tracer(), Meter: b.telemetry.Meter(),
	}
	// A key from a file or a secret store often comes with a line end.
	if key := strings.TrimSpace(o.PeerKey); key != "" {
		joining.PeerKey = []byte(key)
	}
	b.node, err = cluster.Start(ctx, joining)
	return err
}

// serve starts taking clients, who wait until the instance is ready.
func (b *Broker) serve() {
	toHTTP := newHandoff()
	b.tasks.Go(func() { _ = b.http.Serve(toHTTP) })            // it ends only by being closed
	b.budget = wire.NewBudget(min(b.options.Memory/4, 16<<20)) // one whole frame comes on top
	for _, l := range b.listeners {
		wireOptions := func(c client) wire.Options {
			o := b.wireOptions(c.conn)
			o.MaxFrameSize, o.HeartBeatGrace, o.Connector, o.Certificate = l.MaxFrameSize, l.HeartBeatGrace, l.Connector, c.certificate
			return o
		}
		group := &b.clients
		if p := l.protocol(); p.Converse != nil {
			l.serve = func(ctx context.Context, c client) { p.Serve(ctx, c.conn, wireOptions(c)) }
		} else {
			group = &b.tasks
			l.serve = func(ctx context.Context, c client) {
				toHTTP.lend(ctx, httpapi.Client{Conn: c.conn, Wire: wireOptions(c), Loopback: l.bind.IP.IsLoopback(), WebSocketOnly: l.Protocol == webSocketProtocol})
			}
		}
		l.log.Info("listening", "tls", l.TLS)
		group.Go(func() { l.accept(b.life, group) })
	}
	b.tasks.Go(func() { b.network.Run(b.life) })
	if b.peer != nil {
		b.log.Info("listening", "protocol", peerProtocol, "address", b.peer.Addr().String(), "advertise", b.node.Address())
	}
}

func (b *Broker) awaitReady(ctx context.Context) error {
	for wait := patience; ; wait = min(2*wait, time.Minute) {
		waiting, cancel := context.WithTimeout(ctx, wait)
		err := b.node.WaitReady(waiting)
		timedOut := waiting.Err() != nil
		cancel()
		switch {
		case err == nil:
			b.log.Info("ready")
			return nil
		case !timedOut || ctx.Err() != nil:
			return err
		}
		b.log.Warn("not ready yet, and still trying", "reason", b.node.Ready())
	}
}

func (b *Broker) measureConnections() error {
	byListener := func(value func(*listener) int64) metric.Int64Callback {
		return func(_ context.Context, o metric.Int64Observer) error {
			totals := map[string]int64{}
			for _, l := range b.listeners {
				totals[l.Protocol] += value(l)
			}
			for protocol, total := range totals {
				o.Observe(total, metric.WithAttributes(attribute.String("protocol", protocol)))
			}
			return nil
		}
	}
	meter := b.telemetry.Meter()
	_, openErr := meter.Int64ObservableUpDownCounter("weirmq.connections", metric.WithUnit("{connection}"),
		metric.WithDescription("Client connections that are open on this instance."),
		metric.WithInt64Callback(byListener(func(l *listener) int64 { return l.open.Load() })))
	_, refusedErr := meter.Int64ObservableCounter("weirmq.connections.refused", metric.WithUnit("{connection}"),
		metric.WithDescription("Client connections that were over a listener's limit."),
		metric.WithInt64Callback(byListener(func(l *listener) int64 { return l.refused.Load() })))
	return errors.Join(openErr, refusedErr)
}
