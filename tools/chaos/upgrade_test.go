//go:build unix

package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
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
	mixed   func(owner, newcomer *instance) // if set, the next roll calls it after its first step
}

func startLastRelease(t *testing.T, l lab, old string) *upgrade {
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
	owner := u.running()[0]
	for _, old := range u.running().from(1) {
		u.spare.Install(binary, flags...)
		must(u.T, u.spare.Start(u.Context()))
		must(u.T, old.Stop())
		if u.mixed != nil {
			u.mixed(owner, u.spare)
		}
		u.spare, u.mixed = old, nil
		must(u.T, u.traffic.awaitProgress(u.Context(), 10))
	}
}

// hang leaves a client on an instance with a message of its own queue, and another behind that.
func (u *upgrade) hang(in *instance, name string) *stompclient.Conn {
	c, err := stompclient.Dial(u.Context(), in.STOMP, "client-id:"+name)
	must(u.T, err)
	u.Cleanup(func() { c.Close() })
	must(u.T, c.SetDeadline(time.Now().Add(time.Minute)))
	for range 2 {
		must(u.T, c.Call(nil, "SEND", "destination:/queue/"+name, "persistent:true"))
	}
	c.Write("SUBSCRIBE", "id:1", "destination:/queue/"+name, "ack:client", "activemq.prefetchSize:1")
	_, err = c.Read()
	must(u.T, err)
	return c
}

func (u *upgrade) refuses(in *instance, method, path, why string) {
	u.Helper()
	if err := in.Ask(u.Context(), method, path, new(any)); err == nil || !strings.Contains(err.Error(), why) {
		u.Errorf("%s %s: got %v, want a refusal with %q", method, path, err, why)
	}
}

func (u *upgrade) touches(in *instance, method, path string, want int) {
	u.Helper()
	var changed struct{ Count int }
	if err := in.Ask(u.Context(), method, path, &changed); err != nil || changed.Count != want {
		u.Errorf("%s %s: touched %d, want %d (%v)", method, path, changed.Count, want, err)
	}
}

func (u *upgrade) operateUnderAnOlderOwner(_, newer *instance) {
	u.hang(newer, "early")
	u.refuses(newer, "POST", "messages/purge?destination=early&dryRun=true", "older release")
	u.refuses(newer, "DELETE", "connections?clientId=early", "older release")
	u.refuses(newer, "POST", "destinations/pause?destination=early", "409")
	u.touches(newer, "POST", "messages/purge?destination=early", 1)
}

func (u *upgrade) operateOnAnOlderFollower(owner, older *instance) {
	c := u.hang(older, "late")
	u.refuses(owner, "POST", "destinations/pause?destination=late", "409")
	u.touches(owner, "DELETE", "connections?clientId=late", 1)
	if _, err := c.Read(); err == nil || !strings.Contains(err.Error(), "an operator has closed") {
		u.Errorf("the kicked client read %v", err)
	}
	u.touches(older, "POST", "messages/purge?destination=late", 2)
}

func (u *upgrade) finish() {
	finishClean(u.T, u.traffic)
	must(u.T, u.places.crashed())
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	shared := newLab(t)
	old, err := rig.BuildLastRelease(t.Context(), t.TempDir())
	if errors.Is(err, rig.ErrNoHistory) {
		t.Skip(err)
	}
	must(t, err)

	t.Run("back with a store that this release has made", func(t *testing.T) { storeOfThisRelease(t, shared.binary, old) })
	t.Run("forward and back", func(t *testing.T) {
		u := startLastRelease(t, shared, old)
		u.mixed = u.operateUnderAnOlderOwner
		u.roll(shared.binary)
		u.mixed = u.operateOnAnOlderFollower
		u.roll(u.old)
		u.finish()
	})
	t.Run("into confirmation by a standby", func(t *testing.T) {
		u := startLastRelease(t, shared, old)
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
