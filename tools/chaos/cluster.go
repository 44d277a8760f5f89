//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"github.com/weirmq/weirmq/objstore/storetest"
	"github.com/weirmq/weirmq/tools/internal/relay"
	"github.com/weirmq/weirmq/tools/internal/rig"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

// lab is what clusters are made of.
type lab struct {
	binary  string
	minio   *storetest.Server
	dir     string
	standby bool // the instances run --confirm standby
}

// instance is a place in a cluster, held by one process after another.
type instance struct {
	*rig.Broker
	name   string
	bucket *rig.Bucket
	store  *storeproxy.Proxy
	links  *relay.Relay
	ended  bool // by a fault, and not yet started again
}

// cluster is instances on one bucket. Each has its own way to the store, and to each leads a relay.
type cluster []*instance

// startCluster gives every second instance the s3:// driver. The cluster must be closed, even after an error.
func (l lab) startCluster(ctx context.Context, size int, seed uint64, flags ...string) (c cluster, err error) {
	bucket, err := rig.NewBucket(ctx, l.minio)
	if err != nil {
		return nil, err
	}
	if l.standby {
		flags = append([]string{"--confirm", "standby"}, flags...)
	}
	for i := range size {
		in := &instance{name: fmt.Sprint("instance-", i+1), bucket: bucket}
		if in.store, err = storeproxy.Start(l.minio.Addr(), seed+uint64(i)); err != nil {
			return c, err
		}
		c = append(c, in)
		options := rig.Options{Store: bucket.MinIO(in.store.Addr()), Flags: flags}
		if i%2 == 1 {
			options.Store = bucket.S3(in.store.Addr())
		}
		dir := filepath.Join(l.dir, in.name)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return c, err
		}
		if in.Broker, err = rig.NewWeirMQ(l.binary, dir, options); err != nil {
			return c, err
		}
		if in.links, err = in.BehindRelay(); err != nil {
			return c, err
		}
		if err := in.Start(ctx); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c cluster) close() {
	for _, in := range c {
		if in.Broker != nil && in.Process != nil {
			in.Kill()
		}
		if in.links != nil {
			in.links.Refuse()
		}
		in.store.Close()
	}
}

// from returns the instances, beginning at the nth and going round.
func (c cluster) from(n int) cluster { return slices.Concat(c[n%len(c):], c[:n%len(c)]) }

var (
	ownership = regexp.MustCompile(`this instance owns the shard" .*epoch=(\d+)`)
	crash     = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE).*`)
)

// byRole returns the instances with the latest owner first, and that owner's epoch.
func (c cluster) byRole() (ranked cluster, epoch int, err error) {
	for i, in := range c {
		log, err := in.Log()
		if err != nil {
			return nil, 0, err
		}
		for _, match := range ownership.FindAllSubmatch(log, -1) {
			if owned, _ := strconv.Atoi(string(match[1])); owned > epoch {
				ranked, epoch = c.from(i), owned
			}
		}
	}
	if ranked == nil {
		return nil, 0, errors.New("no instance's log says that it owns the shard")
	}
	return ranked, epoch, nil
}

// heal ends every fault, starts what a fault has ended, and waits until all
// are ready. An instance that has ended by itself, or has crashed, is an error.
func (c cluster) heal(ctx context.Context) error {
	for _, in := range c {
		in.store.SetFaults(storeproxy.Faults{})
		if err := in.links.Mend(); err != nil {
			return err
		}
		_ = in.Signal(syscall.SIGCONT) // fails only if it has ended
	}
	for _, in := range c {
		if !in.ended {
			continue
		}
		if err := in.Stop(); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		if err := in.Launch(); err != nil {
			return err
		}
		in.ended = false
	}
	for _, in := range c {
		if err := in.Await(ctx, in.Ready); err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
	}
	return c.crashed()
}

// crashed returns an error if any log tells of a crash.
func (c cluster) crashed() error {
	for _, in := range c {
		log, err := in.Log()
		if err != nil {
			return err
		}
		if line := crash.Find(log); line != nil {
			return fmt.Errorf("%s has crashed: %s", in.name, line)
		}
	}
	return nil
}

// kill also closes the relay's port, which stands for the process's own.
func (in *instance) kill() {
	in.ended = true
	in.freeze()
	in.links.Refuse()
	in.Kill()
}

func (in *instance) terminate() {
	in.ended = true
	_ = in.Signal(syscall.SIGTERM) // fails only if it has ended
}

func (in *instance) freeze() { _ = in.Freeze() } // fails only if it has ended
