package cluster

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

// wantOwner wants all to be ready, and exactly one to own the shard, in that epoch.
func wantOwner(t *testing.T, epoch uint64, hosts ...*host) (owner *host) {
	t.Helper()
	for _, h := range hosts {
		if err := h.Ready(); err != nil {
			t.Fatalf("%s is not ready: %v", h.id, err)
		}
		if owned := h.epoch(); owned != 0 && (owned != epoch || owner != nil) {
			t.Fatalf("%s owns epoch %d, want one owner of epoch %d", h.id, owned, epoch)
		} else if owned != 0 {
			owner = h
		}
	}
	if owner == nil {
		t.Fatal("nobody owns the shard")
	}
	return owner
}

func withoutListener(_ *host, o *Options) { o.Listener = nil }

func TestASingleInstanceServes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.launch("a", withoutListener).ready(time.Second)
		startTraffic(t, a, a, true).audit(200 * time.Millisecond)
		if _, ok := a.Figures(t.Context()); !ok {
			t.Error("the owner has no figures")
		}
		a.stop()
		if !errors.Is(a.Ready(), ErrStopping) {
			t.Errorf("after Close, Ready() = %v", a.Ready())
		}
	})
}

func TestInstancesThatStartTogetherElectOneOwner(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.latency = 0
		hosts := []*host{w.launch("a"), w.launch("b"), w.launch("c")}
		time.Sleep(time.Second)
		wantOwner(t, 1, hosts...)
	})
}

func TestAnIdleClusterOnlyReadsHead(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b", "c")
		time.Sleep(time.Minute)
		if got := w.requestsIn(time.Minute); len(got) != 1 || got[objstore.OpGet] > 3*60 {
			t.Errorf("requests in an idle minute: %v", got)
		}
		wantOwner(t, 1, hosts...)
		hosts[1].wantLogged("level=WARN", 0)
	})
}

func TestAKilledOwnerIsReplaced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.latency = 30 * time.Millisecond
		hosts := w.start("a", "b", "c")
		traffic := startTraffic(t, hosts[1], hosts[2], true)
		hosts[0].kill()
		time.Sleep(5 * time.Second)
		wantOwner(t, 2, hosts[1:]...)
		traffic.audit(3 * time.Second)
	})
}

func TestAFrozenOwnerIsReplacedAndThenFollows(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.latency = 30 * time.Millisecond
		hosts := w.start("a", "b", "c")
		traffic := startTraffic(t, hosts[1], hosts[2], true)
		hosts[0].freeze()
		time.Sleep(15 * time.Second)
		hosts[0].thaw()
		time.Sleep(3 * time.Second)
		if wantOwner(t, 2, hosts...) == hosts[0] {
			t.Error("the woken owner took the shard back")
		}
		traffic.audit(5 * time.Second)
		connect(t, hosts[0].hub)
	})
}

func TestARollingRestartLosesNothing(t *testing.T) {
	for name, persistent := range map[string]bool{"persistent": true, "non-persistent": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				hosts := w.start("a", "b", "c")
				traffic := startTraffic(t, hosts[1], hosts[2], persistent)
				owner := hosts[0]
				for i, id := range []string{"d", "e", "f"} {
					young := w.start(id)[0]
					owner.stop()
					time.Sleep(time.Second)
					if owner = wantOwner(t, uint64(i+2), hosts[1], hosts[2], young); owner != young {
						t.Fatalf("%s took over, want the youngest, %s", owner.id, id)
					}
				}
				traffic.audit(500 * time.Millisecond)
				hosts[1].wantLogged("level=WARN", 0)
			})
		})
	}
}

func TestAnOwnerThatRunsOutOfNumbersSucceedsItself(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b")
		traffic := startTraffic(t, hosts[0], hosts[1], false)
		o, _ := hosts[0].role()
		o.inbox.call(o.handOver) // as Effects.Exhausted does
		time.Sleep(time.Second)
		if wantOwner(t, 2, hosts...) != hosts[0] {
			t.Error("another instance took over")
		}
		traffic.audit(500 * time.Millisecond)
	})
}

func TestASuccessorThatDiesIsNotAwaitedForLong(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b", "c")
		hosts[2].bucket.shut()
		hosts[0].stop()
		time.Sleep(time.Second)
		wantOwner(t, 2, hosts[1])
	})
}

func TestTheClusterScalesToZeroAndBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b")
		s := connect(t, hosts[1].hub)
		await(t, s, func(reply session.Reply) { s.Send(message(s, orders, 1, false, nil), 1, reply) })
		hosts[1].stop()
		hosts[0].stop()
		hosts[0].wantLogged("level=WARN", 0)

		received := make(chan struct{}, 1)
		consume(t, w.start("c")[0].hub, orders, func(*session.Output) { received <- struct{}{} })
		select {
		case <-received:
		case <-time.After(500 * time.Millisecond):
			t.Error("the non-persistent message did not come")
		}
	})
}

func TestARestartAtTheSameAddressTakesOverAtOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start("a1")[0].kill()
		wantOwner(t, 2, w.launch("a2").ready(journal.ChallengePatience/4))
	})
}

func TestInstancesThatBothAdvertiseLoopbackDoNotDuel(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		loopback := func(h *host, _ *Options) { h.addr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 61617} }
		a := w.launch("a", loopback).ready(time.Second)
		b := w.launch("b", loopback)
		time.Sleep(30 * time.Second)
		wantOwner(t, 2, b)
		a.wantUnready("leads back to this instance")
	})
}

func TestACutOffInstanceDoesNotDuel(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b", "c", "d")
		traffic := startTraffic(t, hosts[0], hosts[1], true)
		hosts[2].network.shut()
		hosts[3].network.shut()
		if swaps := w.requestsIn(30 * time.Second)[objstore.OpSwap]; swaps > 30 {
			t.Errorf("head was written %d times in 30 s", swaps)
		}
		hosts[2].wantUnready("cut off from an owner that is alive")
		hosts[2].wantLogged("cut off", 1)
		hosts[2].network.open()
		hosts[3].network.open()
		hosts[2].ready(4 * time.Second)
		hosts[3].ready(4 * time.Second)
		wantOwner(t, 1, hosts...)
		traffic.audit(time.Second)
	})
}

func TestAnOwnerWithoutAListenerIsReplacedOnlyWhenItGoes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.launch("a", withoutListener).ready(time.Second)
		b := w.launch("b")
		time.Sleep(12 * time.Second)
		b.wantUnready("its --peer is off")
		a.stop()
		wantOwner(t, 2, b.ready(time.Second))
	})
}

func TestAnInstanceThatCanBeFollowedWinsTheTakeover(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := append(w.start("a", "b"), w.launch("c", withoutListener).ready(time.Second))
		hosts[0].kill()
		time.Sleep(3 * time.Second)
		if wantOwner(t, 2, hosts[1:]...) != hosts[1] {
			t.Error("the instance without a listener took over")
		}
	})
}

func TestAnOwnerThatLosesTheStoreIsReplaced(t *testing.T) {
	for name, busy := range map[string]bool{"busy": true, "idle": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				hosts := w.start("a", "b")
				if busy {
					defer startTraffic(t, hosts[1], hosts[1], true).audit(10 * time.Second)
				}
				hosts[0].storeDown.Store(true)
				time.Sleep(10 * time.Second)
				wantOwner(t, 2, hosts[1])
				hosts[0].wantUnready("store is out of reach")
				hosts[0].storeDown.Store(false)
				time.Sleep(5 * time.Second)
				wantOwner(t, 2, hosts...)
			})
		})
	}
}

func TestTheClusterRidesOutAStoreOutage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b", "c")
		traffic := startTraffic(t, hosts[0], hosts[2], true)
		for _, h := range hosts {
			h.storeDown.Store(true)
		}
		time.Sleep(10 * time.Second)
		for _, h := range hosts {
			h.wantUnready("store is out of reach")
			h.storeDown.Store(false)
		}
		time.Sleep(8 * time.Second)
		for _, h := range hosts {
			h.ready(0)
		}
		traffic.audit(18 * time.Second)
	})
}

func TestCloseGivesUpWhileTheStoreIsDown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.start("a")[0]
		a.storeDown.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		err := a.Close(ctx)
		if took := time.Since(began); err == nil || !strings.Contains(err.Error(), "gave up") || took > 3100*time.Millisecond {
			t.Errorf("Close returned %v after %v", err, took)
		}
	})
}

func TestDamageIsFatal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.start("a")[0]
		a.stop()
		for object, err := range w.store.List(t.Context(), "shards/0/checkpoints/") {
			if err := errors.Join(err, w.store.Delete(t.Context(), object.Key)); err != nil {
				t.Fatal(err)
			}
		}
		b := w.launch("b")
		err := b.WaitReady(t.Context())
		if _, damaged := errors.AsType[*journal.DamageError](err); !damaged || !errors.Is(<-b.Failed(), err) {
			t.Errorf("WaitReady returned %v, want the damage that Failed yields", err)
		}
	})
}
