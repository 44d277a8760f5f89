//go:build unix

package main

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/weirmq/weirmq/tools/internal/rig"
)

// upgrade is a loaded cluster of the last release, with a spare place for the next instance.
// Until something crashes, the audit demands every non-persistent message too.
type upgrade struct {
	*testing.T
	old     string // its binary
	places  cluster
	spare   *instance
	traffic *load
}

func startLastRelease(t *testing.T, l lab, build func() (string, error)) *upgrade {
	old, err := build()
	if errors.Is(err, rig.ErrNoHistory) {
		t.Skip(err)
	}
	must(t, err)
	l.binary, l.dir = old, t.TempDir()
	u := &upgrade{T: t, old: old, places: startInstances(t, l, 4)}
	u.spare = u.places[3]
	must(t, u.spare.Stop())
	u.traffic = startClients(t, u.places)
	return u
}

// running returns the instances with the owner first.
func (u *upgrade) running() cluster {
	ranked, _, err := u.places.byRole()
	must(u.T, err)
	return slices.DeleteFunc(ranked, func(in *instance) bool { return in == u.spare })
}

// roll replaces every instance, each only once its successor is ready.
// The owner goes last, and so first serves a cluster of the other release.
func (u *upgrade) roll(binary string, flags ...string) {
	for _, old := range u.running().from(1) {
		u.spare.Install(binary, flags...)
		must(u.T, u.spare.Start(u.Context()))
		must(u.T, old.Stop())
		u.spare = old
		must(u.T, u.traffic.awaitProgress(u.Context(), 10))
	}
}

func (u *upgrade) finish() {
	finishClean(u.T, u.traffic)
	must(u.T, u.places.crashed())
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	shared, dir := newLab(t), t.TempDir()
	build := sync.OnceValues(func() (string, error) { return rig.BuildLastRelease(t.Context(), dir) })

	t.Run("forward and back", func(t *testing.T) {
		u := startLastRelease(t, shared, build)
		u.roll(shared.binary)
		u.roll(u.old)
		u.finish()
	})
	t.Run("into confirmation by a standby", func(t *testing.T) {
		u := startLastRelease(t, shared, build)
		u.roll(shared.binary, "--confirm", "standby")
		_, err := u.running().recovered(t.Context())
		must(t, err)
		must(t, u.traffic.awaitProgress(t.Context(), 10))
		u.running()[0].kill() // what only the standby has must last
		must(t, u.traffic.awaitProgress(t.Context(), window+1))
		u.traffic.noteCrash()
		u.finish()
	})
}
