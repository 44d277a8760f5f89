package broker

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weirmq/weirmq/broker/internal/audit"
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/textfile"
)

// pollInterval is how often the files are looked at. A change takes effect at the second look.
const pollInterval = 500 * time.Millisecond

// reloadable is what an instance has from files.
type reloadable struct {
	sync.Mutex         // for a whole reload
	configuration, tls fileSet
	certificates       *auth.Certificates // nil without TLS
}

// fileSet is files that are read together.
type fileSet struct {
	textfile.Watch
	failures atomic.Int64
	failing  atomic.Bool
}

// Reload reads the configuration, user and TLS files again, as happens by itself when one
// changes, and applies their policies, routes, users, rights and certificates. After an error
// the old ones stay in force. Clients stay connected, unless their user is gone or has left a group.
func (b *Broker) Reload() error {
	b.files.Lock()
	defer b.files.Unlock()
	if b.closing.Load() {
		return errStopping
	}
	err := b.reload(&b.files.configuration, b.files.configuration.Paths(), b.reloadSettings)
	if b.files.certificates != nil {
		err = errors.Join(err, b.reload(&b.files.tls, b.files.tls.Paths(), b.reloadCertificates))
	}
	return err
}

// watchFiles reloads what changes, since a mounted secret sends no signal.
func (b *Broker) watchFiles(ctx context.Context) {
	for ticks := time.Tick(pollInterval); b.pollFiles(); {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// pollFiles reports whether there is anything left to watch.
func (b *Broker) pollFiles() bool {
	b.files.Lock()
	defer b.files.Unlock()
	if b.closing.Load() {
		return false
	}
	poll := func(set *fileSet, apply func() error) bool {
		if changed := set.Poll(); len(changed) > 0 {
			if err := b.reload(set, changed, apply); err != nil {
				b.log.Error("the reload failed, so the old settings stay in force", "error", err)
			}
		}
		return len(set.Paths()) > 0
	}
	configured, secured := poll(&b.files.configuration, b.reloadSettings), poll(&b.files.tls, b.reloadCertificates)
	return configured || secured
}

func (b *Broker) reload(set *fileSet, paths []string, apply func() error) error {
	set.Reading()
	err := apply()
	if set.failing.Store(err != nil); err != nil {
		set.failures.Add(1)
	}
	audit.Entry{Action: "reload", Target: strings.Join(paths, " "), Err: err}.Write(b.options.auditLogger())
	return err
}

func (b *Broker) reloadSettings() error {
	settings, err := b.options.loadSettings(b.log, &b.files.configuration.Watch)
	if err != nil {
		return err
	}
	if err := b.options.checkExposure(settings, b.endpoints); err != nil {
		return err
	}
	settings.URLs = b.urls()
	old := b.settings.Swap(settings)
	b.node.Configure(settings)
	b.dismiss(old.Users, settings.Users)
	if !reflect.DeepEqual(old.Bridges, settings.Bridges) {
		b.network.Redial()
	}
	sameConnector := func(a, b config.Connector) bool {
		a.Line = b.Line
		return a == b
	}
	if !slices.EqualFunc(old.Connectors, settings.Connectors, sameConnector) || !reflect.DeepEqual(old.KeyStores, settings.KeyStores) {
		b.log.Warn("changes to transportConnectors and sslContext take effect only at the next start")
	}
	b.warnOfAccess(settings)
	b.log.Info("configuration reloaded")
	return nil
}

func (b *Broker) reloadCertificates() error {
	err := b.files.certificates.Reload()
	if err == nil {
		b.log.Info("TLS files reloaded")
	}
	return err
}

// watchCertificates starts from the files that the TLS endpoints have read.
func (r *reloadable) watchCertificates(endpoints []endpoint) {
	for _, e := range endpoints {
		if e.certificates != nil {
			r.certificates = e.certificates
			r.tls.Set(e.certificates.Paths()...)
		}
	}
}

func (r *reloadable) measure(meter metric.Meter) error {
	bySet := func(value func(*fileSet) int64) metric.Int64Callback {
		return func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(value(&r.configuration), metric.WithAttributes(attribute.String("files", "configuration")))
			o.Observe(value(&r.tls), metric.WithAttributes(attribute.String("files", "tls")))
			return nil
		}
	}
	_, failuresErr := meter.Int64ObservableCounter("weirmq.reloads.failed", metric.WithUnit("{reload}"),
		metric.WithDescription("Reloads that left the old settings in force."),
		metric.WithInt64Callback(bySet(func(s *fileSet) int64 { return s.failures.Load() })))
	_, failingErr := meter.Int64ObservableGauge("weirmq.reload.failing",
		metric.WithDescription("1 while the files cannot be loaded, so that a restart would fail."),
		metric.WithInt64Callback(bySet(func(s *fileSet) int64 {
			if s.failing.Load() {
				return 1
			}
			return 0
		})))
	_, expiryErr := meter.Int64ObservableGauge("weirmq.certificate.expiry_time", metric.WithUnit("s"),
		metric.WithDescription("When the first certificate of the chain that clients are shown expires, since 1970."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			if r.certificates != nil {
				o.Observe(r.certificates.Expiry().Unix())
			}
			return nil
		}))
	return errors.Join(failuresErr, failingErr, expiryErr)
}
