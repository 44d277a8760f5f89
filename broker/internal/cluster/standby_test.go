package cluster

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

const standbyWait = 10 * time.Second

func inZone(zone string) func(*host, *Options) {
	return func(_ *host, o *Options) {
		o.Confirm, o.Zone, o.StandbyInterval, o.StandbyWait, o.CommitInterval = ByStandby, zone, time.Second, standbyWait, 50*time.Millisecond
	}
}

// startStandbys starts instances in zones of their own. The first is the owner, and the second its standby.
func (w *world) startStandbys(ids ...string) (hosts []*host) {
	w.latency = 50 * time.Millisecond
	for _, id := range ids {
		hosts = append(hosts, w.launch(id, inZone(id)).ready(2*time.Second))
	}
	time.Sleep(time.Second)
	hosts[0].wantStandby(ids[1])
	return hosts
}

func (h *host) confirmation() Confirmation {
	h.world.t.Helper()
	c, owner := h.Confirmation(h.world.t.Context())
	if !owner {
		h.world.t.Fatalf("%s is not the owner", h.id)
	}
	return c
}

func (h *host) wantStandby(id string) {
	h.world.t.Helper()
	head, _ := journal.ReadHead(h.world.t.Context(), h.world.store)
	if c := h.confirmation(); c.Standby != id || head.Standby.Instance != id || (c.Fallback == "") != (id != "") {
		h.world.t.Fatalf("%s confirms as %+v, and head names %q; want the standby %q", h.id, c, head.Standby.Instance, id)
	}
}

// send returns how long it takes for the messages of these sequences to be confirmed, one after another.
func (h *host) send(sequences ...int) time.Duration {
	s := connect(h.world.t, h.hub)
	defer s.Close(nil)
	began := time.Now()
	for _, n := range sequences {
		await(h.world.t, s, func(reply session.Reply) { s.Send(message(s, orders, n, true, []byte("order")), 1, reply) })
	}
	return time.Since(began)
}

// wantQueue consumes a queue. Negative sequences are those that come as redelivered.
func (h *host) wantQueue(from segment.Destination, want ...int64) {
	h.world.t.Helper()
	var mu sync.Mutex
	var got []int64
	consume(h.world.t, h.hub, from, func(o *session.Output) {
		mu.Lock()
		defer mu.Unlock()
		got = append(got, o.Message.ID.Sequence*(1-2*int64(min(1, o.Deliveries))))
	})
	time.Sleep(5 * time.Second)
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(got, want) {
		h.world.t.Errorf("%s has %v, want %v", from, got, want)
	}
}

func TestAStandbyConfirmsWithoutWaitingForTheBucket(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.startStandbys("a", "b", "c")
		for _, h := range hosts {
			if took := h.send(1, 2, 3); took > 0 {
				t.Errorf("sends through %s took %v", h.id, took)
			}
		}
		if c := hosts[0].confirmation(); c.TailBytes == 0 {
			t.Errorf("the tail is %+v", c)
		}
		hosts[0].wantQueue(orders, 1, 2, 3, 1, 2, 3, 1, 2, 3)
		if c := hosts[0].confirmation(); c.TailBytes > 0 {
			t.Errorf("the tail is still %+v", c)
		}

		traffic := startTraffic(t, hosts[2], hosts[1], true)
		requests := w.requestsIn(100 * time.Second)
		if puts := requests[objstore.OpCreate] + requests[objstore.OpSwap]; puts > 165 {
			t.Errorf("%d PUTs in 100 s", puts)
		}
		close(traffic.stop)
	})
}

func TestTheStandbyAdoptsItsTailEvenAfterAnOutage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.startStandbys("a", "b", "c")
		hosts[2].send(1)
		time.Sleep(2 * time.Second)
		for _, h := range hosts {
			h.storeDown.Store(true)
		}
		hosts[2].send(2, 3)
		hosts[0].kill()
		time.Sleep(time.Minute)
		hosts[1].storeDown.Store(false)
		hosts[2].storeDown.Store(false)
		time.Sleep(5 * time.Second)
		hosts[1].wantStandby("c")
		hosts[2].wantQueue(orders, 1, 2, 3)
		hosts[1].wantLogged("level=ERROR", 0)
	})
}

func TestTrafficPausesBrieflyWhenTheOwnerGoes(t *testing.T) {
	for _, tc := range []struct {
		name  string
		fault func(*host)
		pause time.Duration
	}{{"killed", (*host).kill, 500 * time.Millisecond}, {"frozen", (*host).freeze, 3 * time.Second}, {"stopped", (*host).stop, 500 * time.Millisecond}} {
		for _, mode := range []Confirm{ByStore, ByStandby} {
			t.Run(tc.name+" with "+string(mode), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					var hosts []*host
					if mode == ByStandby {
						hosts = w.startStandbys("a", "b", "c")
					} else {
						hosts = w.start("a", "b", "c")
					}
					w.mu.Lock()
					w.latency = 10 * time.Millisecond
					w.mu.Unlock()
					traffic := startTraffic(t, hosts[1], hosts[2], true)
					tc.fault(hosts[0])
					time.Sleep(5 * time.Second)
					wantOwner(t, 2, hosts[1:]...).wantLogged("level=ERROR", 0)
					traffic.audit(tc.pause)
				})
			})
		}
	}
}

func TestARejectingFirewallStartsNoDuel(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b")
		time.Sleep(2 * time.Second)
		for _, h := range hosts {
			_ = listener{h}.Close()
		}
		hosts[0].resetSockets()
		time.Sleep(time.Minute)
		wantOwner(t, 2, hosts[1])
		hosts[0].wantUnready("cut off from an owner that is alive")
	})
}

func TestAnInstanceThatIsRejectedDoesNotPassTheStandbyOver(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.startStandbys("a", "b", "c")
		_ = listener{hosts[0]}.Close()
		_, upstream := hosts[2].role()
		upstream.close(ErrStopping)
		time.Sleep(time.Minute)
		wantOwner(t, 1, hosts[:2]...)
	})
}

func TestATailThatIsPassedOverIsAnnouncedAndFoundAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.startStandbys("a", "b", "c")
		hosts[0].send(1)
		time.Sleep(2 * time.Second)
		hosts[0].send(2, 3)
		hosts[1].freeze()
		hosts[0].kill()
		time.Sleep(standbyWait)
		hosts[2].wantUnready("its standby, b,")
		time.Sleep(8 * time.Second)
		if lost := hosts[2].confirmation().LostTails; len(lost) != 1 || lost[0].Standby != "b" {
			t.Errorf("the lost tails are %+v", lost)
		}
		hosts[2].wantLogged("level=ERROR", 1)
		hosts[2].wantQueue(orders, -1)

		hosts[1].thaw()
		hosts[2].wantQueue(segment.Destination{Kind: segment.Queue, Name: state.LostAndFound}, 2, 3)
		hosts[2].wantStandby("b")
	})
}

func TestARestartedOwnerLeavesTheTakeoverToTheStandby(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.startStandbys("a1", "b")
		hosts[0].send(1)
		hosts[1].freeze()
		hosts[0].kill()
		again := w.launch("a2", inZone("a"))
		time.Sleep(standbyWait / 2)
		hosts[1].thaw()
		time.Sleep(4 * time.Second)
		hosts[1].wantStandby("a2")
		again.wantQueue(orders, 1)
	})
}

func TestAStandbyThatStopsHasTheOwnerStoreEverything(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.startStandbys("a", "b")
		hosts[0].send(1)
		hosts[1].stop()
		hosts[0].wantStandby("")
		if took := hosts[0].send(2); took < w.latency || took > 3*w.latency {
			t.Errorf("without a standby, a send took %v", took)
		}
		hosts[0].kill()
		w.launch("a2", inZone("a")).ready(2*time.Second).wantQueue(orders, 1, 2)
	})
}

func TestAStandbyInAnotherZoneIsPreferred(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.launch("a", inZone("east")).ready(time.Second)
		b := w.launch("b", inZone("east")).ready(time.Second)
		traffic := startTraffic(t, a, b, true)
		a.wantStandby("b")
		c := w.launch("c", inZone("west"), func(_ *host, o *Options) { o.Confirm = ByStore })
		time.Sleep(2 * time.Second)
		a.wantStandby("c")
		c.wantLogged("different --confirm", 1)
		_, fromB := b.Shipped()
		if _, fromC := c.Shipped(); fromB > 0 || fromC == 0 || !b.custody.isEmpty() {
			t.Errorf("%d and %d bytes crossed zones; b's custody is empty: %v", fromB, fromC, b.custody.isEmpty())
		}
		traffic.audit(200 * time.Millisecond)
	})
}

func TestAFrozenStandbyOnlySlowsTheSends(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.startStandbys("a", "b", "c")
		traffic := startTraffic(t, hosts[0], hosts[2], true)
		hosts[1].freeze()
		time.Sleep(3 * time.Second)
		hosts[0].wantStandby("c")
		traffic.audit(300 * time.Millisecond)
	})
}

func TestAnOlderReleaseKeepsTheBucketConfirming(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.launch("a", inZone("a")).ready(time.Second)
		old := w.launch("b", ofFirstRelease).ready(time.Second)
		w.launch("c", inZone("c")).ready(time.Second)
		time.Sleep(time.Second)
		if why := a.confirmation().Fallback; !strings.Contains(why, "the release on b") {
			t.Errorf("the fallback is %q", why)
		}
		w.wantFormat(1)
		old.stop()
		time.Sleep(time.Second)
		a.wantStandby("c")
		w.wantFormat(2)
	})
}

func TestWaitingSendersKeepInStepOnASlowStore(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.latency = 52 * time.Millisecond
		a := w.launch("a", func(_ *host, o *Options) { o.CommitInterval = 50 * time.Millisecond }).ready(2 * time.Second)
		var senders sync.WaitGroup
		for i := range 8 {
			senders.Go(func() {
				s := connect(t, a.hub)
				time.Sleep(time.Duration(i) * 13 * time.Millisecond)
				began := time.Now()
				for n := range 50 {
					await(t, s, func(reply session.Reply) { s.Send(message(s, orders, n+1, true, nil), 1, reply) })
					time.Sleep(time.Duration(i+1) * 100 * time.Microsecond)
				}
				if each := time.Since(began) / 50; each > w.latency*11/10 {
					t.Errorf("a send took %v", each)
				}
			})
		}
		senders.Wait()
	})
}

func TestAnOutageDoesNotUseUpTheStandbysTime(t *testing.T) {
	for name, failing := range map[string][]objstore.OpKind{"all": {objstore.OpGet, objstore.OpCreate, objstore.OpSwap}, "writes": {objstore.OpCreate, objstore.OpSwap}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				var down atomic.Bool
				w.store = objstore.WithFaults(w.store, func(op objstore.Op) (fault objstore.Fault) {
					if down.Load() && slices.Contains(failing, op.Kind) {
						fault.FailBefore = errors.New("503 Service Unavailable")
					}
					return fault
				})
				hosts := w.startStandbys("a", "b", "c")
				hosts[0].send(1)
				hosts[0].freeze()
				time.Sleep(1500 * time.Millisecond) // a challenge stands
				down.Store(true)
				hosts[1].storeDown.Store(true)
				time.Sleep(3 * standbyWait)
				down.Store(false)
				time.Sleep(time.Second)
				hosts[1].storeDown.Store(false)
				time.Sleep(5 * time.Second)
				hosts[2].wantLogged("level=ERROR", 0)
				hosts[2].wantQueue(orders, 1)
			})
		})
	}
}

func TestAHandOverThatAnInstanceMissesLosesNoSend(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b", "c")
		s := connect(t, hosts[1].hub)
		hosts[1].network.shut()
		s.Send(message(s, orders, 1, false, []byte("order")), 1, nil)
		s.Flush()
		hosts[0].stop()
		hosts[0].resetSockets()
		hosts[1].network.open()
		hosts[2].wantQueue(orders, 1)
	})
}
