package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/weirmq/weirmq/objstore/storetest"
	"github.com/weirmq/weirmq/tools/internal/relay"
	"github.com/weirmq/weirmq/tools/internal/rig"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

// labFlags are common to the commands that start brokers.
type labFlags struct {
	Binary string `name:"weirmq" type:"existingfile" placeholder:"PATH" help:"The weirmq binary. By default it is built from the clone that you are in."`
	Dir    string `type:"existingdir" placeholder:"DIR" help:"Where brokers and MinIO keep their data, in a folder that is removed afterwards. It should be a real disk. By default the system's temporary folder."`
}

// lab holds what targets share. Each part is made when first needed.
type lab struct {
	dir, binary string
	minio       *storetest.Server
}

func openLab(flags labFlags) (*lab, error) {
	dir, err := os.MkdirTemp(flags.Dir, "weirmq-bench-")
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	return &lab{dir: dir, binary: flags.Binary}, err
}

func (l *lab) close() {
	if l.minio != nil {
		l.minio.Stop()
	}
	os.RemoveAll(l.dir)
}

// product is a broker and its settings.
type product interface {
	name() string
	start(context.Context, *target) error
}

// target is a running product.
type target struct {
	lab     *lab
	dir     string
	brokers []*rig.Broker     // the owner first
	entry   int               // the broker that clients reach
	links   []*relay.Relay    // empty unless the links are counted
	bucket  *rig.Bucket       // nil unless the store is MinIO
	proxy   *storeproxy.Proxy // nil unless the store URL is s3://
	natsURL string
}

func (l *lab) start(ctx context.Context, p product) (*target, error) {
	dir, err := os.MkdirTemp(l.dir, p.name()+"-")
	if err != nil {
		return nil, err
	}
	t := &target{lab: l, dir: dir}
	if err := p.start(ctx, t); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *target) front() *rig.Broker { return t.brokers[t.entry] }
func (t *target) owner() *rig.Broker { return t.brokers[0] }

func (t *target) add(ctx context.Context, b *rig.Broker) error {
	if err := b.Start(ctx); err != nil {
		return err
	}
	t.brokers = append(t.brokers, b)
	return nil
}

func (t *target) close() {
	for _, b := range slices.Backward(t.brokers) {
		b.Kill()
	}
	for _, link := range t.links {
		link.Refuse()
	}
	if t.proxy != nil {
		t.proxy.Close()
	}
	if t.bucket != nil {
		_ = t.bucket.Remove(context.Background()) // frees the disk early; the lab's folder goes in any case
	}
	os.RemoveAll(t.dir)
}

// explain adds the broker's last words to an error.
func (t *target) explain(err error) error {
	if err == nil || errors.Is(err, rig.ErrNotInstalled) || errors.Is(err, context.Canceled) {
		return err
	}
	return t.front().Explain(err)
}

// storedBytes returns the size of the bucket.
func (t *target) storedBytes(ctx context.Context) (int64, error) {
	if t.bucket == nil {
		return 0, errors.New("this broker has no bucket to measure")
	}
	return t.bucket.Size(ctx)
}

type storeKind int

const (
	onMinIO     storeKind = iota // minio://, directly
	onS3                         // s3://, to MinIO through the proxy
	onDirectory                  // file://
)

type weirMQ struct {
	store      storeKind
	faults     storeproxy.Faults // onS3 only
	policy     string
	flags, env []string
	peers      int  // instances beside the owner
	viaPeer    bool // clients reach the last of them
	standby    bool // --confirm standby, with each instance in a zone of its own
	countLinks bool // at the price of a relay on every link
}

func (weirMQ) name() string { return "WeirMQ" }

func (w weirMQ) start(ctx context.Context, t *target) (err error) {
	if t.lab.binary == "" {
		if t.lab.binary, err = rig.BuildWeirMQ(ctx, t.lab.dir); err != nil {
			return err
		}
	}
	store, err := w.openStore(ctx, t)
	if err != nil {
		return err
	}
	// The first instance is ready, and so the owner, before a second one starts.
	for range 1 + w.peers {
		if err := w.startInstance(ctx, t, store); err != nil {
			return err
		}
		if w.standby && len(t.brokers) == 2 { // so that a third is not the standby
			if _, err := t.owner().AwaitStandby(ctx); err != nil {
				return err
			}
		}
	}
	if w.viaPeer {
		t.entry = w.peers
	}
	return nil
}

func (w weirMQ) startInstance(ctx context.Context, t *target, store rig.Store) error {
	dir, err := os.MkdirTemp(t.dir, "instance-")
	if err != nil {
		return err
	}
	flags := w.flags
	if w.standby {
		flags = append([]string{"--confirm", "standby", "--zone", fmt.Sprint("zone-", len(t.brokers))}, flags...)
	}
	b, err := rig.NewWeirMQ(t.lab.binary, dir, rig.Options{Store: store, Policy: w.policy, Flags: flags, Env: w.env})
	if err != nil {
		return err
	}
	if w.countLinks {
		link, err := b.BehindRelay()
		if err != nil {
			return err
		}
		t.links = append(t.links, link)
	}
	return t.add(ctx, b)
}

func (w weirMQ) openStore(ctx context.Context, t *target) (_ rig.Store, err error) {
	if w.store == onDirectory {
		return rig.Store{URL: "file://" + filepath.Join(t.dir, "data")}, nil
	}
	if t.lab.minio == nil {
		if t.lab.minio, err = storetest.StartMinIO(ctx, filepath.Join(t.lab.dir, "minio")); err != nil {
			return rig.Store{}, err
		}
	}
	if t.bucket, err = rig.NewBucket(ctx, t.lab.minio); err != nil {
		return rig.Store{}, err
	}
	if w.store == onMinIO {
		return t.bucket.MinIO(t.lab.minio.Addr()), nil
	}
	if t.proxy, err = storeproxy.Start(t.lab.minio.Addr(), 1); err != nil {
		return rig.Store{}, err
	}
	t.proxy.SetFaults(w.faults)
	return t.bucket.S3(t.proxy.Addr()), nil
}

type activeMQ struct {
	policy string
	mqtt   bool
}

func (activeMQ) name() string { return "ActiveMQ" }

func (a activeMQ) start(ctx context.Context, t *target) error {
	prepare := rig.NewActiveMQ
	if a.mqtt {
		prepare = rig.NewActiveMQWithMQTT
	}
	b, err := prepare(t.dir, a.policy)
	if err != nil {
		return err
	}
	return t.add(ctx, b)
}
