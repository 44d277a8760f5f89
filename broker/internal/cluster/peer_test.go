package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

func withKey(key string) func(*host, *Options) {
	return func(_ *host, o *Options) { o.PeerKey = []byte(key) }
}

// callByHand makes a TLS connection to an instance, and leaves the rest to the test.
func callByHand(t *testing.T, to *host, settings *tls.Config) secureSocket {
	t.Helper()
	raw, err := new(host{world: to.world}).dial(t.Context(), "tcp", to.Address())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = raw.Close() })
	return secure(raw, tls.Client, settings)
}

func linkByHand(t *testing.T, to *host, greeting hello) *peer {
	t.Helper()
	settings, err := to.keys.load(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	secured := callByHand(t, to, settings)
	if err := secured.Handshake(); err != nil {
		t.Fatal(err)
	}
	p := to.newPeer(secured)
	p.tell(note{Hello: &greeting, About: &Instance{ID: "x", Epoch: 1, Version: "9.9"}})
	return p
}

func TestLinksThatBreakLoseNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b", "c")
		traffic := startTraffic(t, hosts[1], hosts[2], true)
		for i := range 6 {
			// What is sent meanwhile is still on the wire when that breaks.
			hosts[i%3].network.shut()
			time.Sleep(100 * time.Millisecond)
			hosts[0].resetSockets()
			hosts[i%3].network.open()
			time.Sleep(1100 * time.Millisecond)
		}
		wantOwner(t, 1, hosts...)
		traffic.audit(500 * time.Millisecond)
	})
}

func TestADeadFollowersMessagesComeBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b")
		s := connect(t, hosts[1].hub)
		await(t, s, func(reply session.Reply) {
			s.Subscribe(link.Subscribe{Destination: orders, Prefetch: 1}, false, nil, reply)
		})
		await(t, s, func(reply session.Reply) { s.Send(message(s, orders, 1, true, nil), 1, reply) })
		s.Next(nil)
		hosts[1].freeze()
		earlier := make(chan uint32, 1)
		consume(t, hosts[0].hub, orders, func(o *session.Output) { earlier <- o.Deliveries })
		select {
		case deliveries := <-earlier:
			if deliveries == 0 {
				t.Error("the message is not marked as redelivered")
			}
		case <-time.After(silenceLimit + link.Grace + time.Second):
			t.Error("the message did not come back")
		}
	})
}

func TestALargeMessageCrossesOnceForAllSubscribers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b")
		prices, body := segment.Destination{Kind: segment.Topic, Name: "prices"}, bytes.Repeat([]byte("tick"), 2<<20)
		var intact atomic.Int32
		for range 5 {
			consume(t, hosts[1].hub, prices, func(o *session.Output) {
				if bytes.Equal(o.Message.Body, body) {
					intact.Add(1)
				}
			})
		}
		s := connect(t, hosts[1].hub)
		await(t, s, func(reply session.Reply) { s.Send(message(s, prices, 1, false, body), 1, reply) })
		time.Sleep(time.Second)
		if sent := hosts[0].sent.Load(); intact.Load() != 5 || sent > int64(len(body))*11/10 {
			t.Errorf("%d of 5 subscribers got %d bytes, for which the owner sent %d", intact.Load(), len(body), sent)
		}
	})
}

func TestAPeerThatStopsReadingIsDropped(t *testing.T) {
	for want, load := range map[string]link.Events{
		"read nothing for 3s": {Results: []link.Result{{Answer: make([]byte, 1<<20)}}},
		"backlog limit":       {Results: make([]link.Result, backlogLimit/2)},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			a := w.start("a")[0]
			linkByHand(t, a, hello{Protocol: link.Version, Owner: "a"})
			time.Sleep(time.Second)
			o, _ := a.role()
			p := o.followers()[0]
			for range 5 {
				p.sendEvents(load)
				synctest.Wait()
			}
			time.Sleep(stallLimit + time.Second)
			a.wantLogged(want, 1)
			if len(o.followers()) > 0 {
				t.Error("the peer is still linked")
			}
		})
	}
}

func TestALinkThatWasGivenUpCannotReplaceALaterOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.start("a")[0]
		for _, tc := range []struct {
			dial     uint64
			accepted bool
		}{{2, true}, {1, false}, {3, true}} {
			_, said, err := linkByHand(t, a, hello{Protocol: link.Version, Owner: "a", Dial: tc.dial}).receive()
			if err != nil || (said.Refusal == "") != tc.accepted {
				t.Errorf("dial %d: refusal %q, error %v", tc.dial, said.Refusal, err)
			}
		}
	})
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.start("a")[0]
		_, said, err := linkByHand(t, a, hello{Protocol: 99, Owner: "a"}).receive()
		want := fmt.Sprintf("x (WeirMQ 9.9) speaks version 99 of the link, and a (WeirMQ 1.0) version %d", link.Version)
		if err != nil || !strings.Contains(said.Refusal, want) {
			t.Errorf("refusal %q, error %v", said.Refusal, err)
		}
		a.wantLogged(want, 1)
	})
}

func TestAWrongKeyIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.launch("a", withKey("a long and secret key")).ready(time.Second)
		w.launch("b", withKey("a long and secret key\r\n")).ready(time.Second)
		c := w.launch("c")
		time.Sleep(10 * time.Second)
		c.wantUnready("different peer keys")
		a.wantLogged("different peer keys", 1)
		wantOwner(t, 1, a)
	})
}

func TestAShortKeyIsRefused(t *testing.T) {
	_, err := Start(t.Context(), Options{PeerKey: []byte("secret")})
	if err == nil || !strings.Contains(err.Error(), "needs at least 16") {
		t.Errorf("Start returned %v", err)
	}
}

func TestTheOwnerChecksTheCallersKeyItself(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.start("a")[0]
		wrongKey, err := LinkSettings([]byte("wrong"))
		if err != nil {
			t.Fatal(err)
		}
		wrongKey.VerifyConnection = nil
		noKey := wrongKey.Clone()
		noKey.Certificates = nil
		for _, settings := range []*tls.Config{wrongKey, noKey} {
			secured := callByHand(t, a, settings)
			if _, err := secured.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate") {
				t.Errorf("reading from the owner: %v", err)
			}
		}
	})
}

func TestAReplacedKeyIsPickedUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b")
		old, err := journal.PeerKey(t.Context(), w.store)
		if err != nil {
			t.Fatal(err)
		}
		if err := w.store.Delete(t.Context(), "peer-key"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(keyFreshness)
		stale := w.launch("c", withKey(string(old)))
		hosts[0].resetSockets()
		time.Sleep(2 * time.Second)
		wantOwner(t, 1, append(hosts, w.start("d")...)...)
		stale.wantUnready("different peer keys")
	})
}

func TestAnUnusableReplacementKeyIsLoggedAndNotUsed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b")
		if err := w.store.Delete(t.Context(), "peer-key"); err != nil {
			t.Fatal(err)
		}
		if _, err := w.store.Create(t.Context(), "peer-key", []byte("short")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(keyFreshness)
		hosts[0].resetSockets()
		time.Sleep(time.Second)
		wantOwner(t, 1, hosts...)
		hosts[0].wantLogged("needs at least 16", 1)
	})
}

func TestHealthProbesLeaveNoTrace(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		b := w.start("a", "b")[1]
		time.Sleep(time.Minute) // past the first checkpoint
		logged, readAt := b.log.String(), b.keys.readAt
		for _, probe := range []string{"", "GET / HTTP/1.0\r\n\r\n"} {
			socket := callByHand(t, b, nil).raw
			_, _ = socket.Write([]byte(probe))
			_ = socket.Close()
		}
		callByHand(t, b, nil) // and says nothing
		if secured := callByHand(t, b, &tls.Config{ServerName: "b"}); secured.Handshake() == nil {
			t.Error("a TLS client that is no peer finished its handshake")
		}
		requests := w.requestsIn(5 * time.Second)
		if b.log.String() != logged || b.keys.readAt != readAt || len(requests) > 1 || requests[objstore.OpGet] > 11 {
			t.Errorf("probes caused the requests %v and the log %q", requests, strings.TrimPrefix(b.log.String(), logged))
		}
	})
}

func TestAnyInstanceSeesTheWholeCluster(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("c", "b", "a")
		for _, h := range hosts {
			instances, err := h.Instances(t.Context())
			var got []string
			for _, i := range instances {
				got = append(got, fmt.Sprint(i.ID, " ", i.Address, " ", i.Owner, " ", i.Epoch, " ", i.Version))
			}
			want := []string{"c 192.0.2.99:61617 true 1 1.0", "a 192.0.2.97:61617 false 1 1.0", "b 192.0.2.98:61617 false 1 1.0"}
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s lists %q, %v", h.id, got, err)
			}
			answers, err := h.Gather(t.Context(), []byte("I am"))
			if got := fmt.Sprintf("%s", answers); err != nil || got != "map[a:I am a b:I am b c:I am c]" {
				t.Errorf("%s gathered %s, %v", h.id, got, err)
			}
			if _, ok := h.Figures(t.Context()); ok != (h == hosts[0]) {
				t.Errorf("%s has figures: %v", h.id, ok)
			}
		}
	})
}

func TestGatherNamesWhoDidNotAnswer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		b := w.start("a", "b")[1]
		w.launch("slow", func(_ *host, o *Options) {
			o.Answer = func(context.Context, []byte) []byte { <-t.Context().Done(); return nil }
		}).ready(time.Second)
		answers, err := b.Gather(t.Context(), nil)
		if len(answers) != 2 || err == nil || !strings.Contains(err.Error(), "slow did not answer") {
			t.Errorf("gathered %s, %v", answers, err)
		}
	})
}

func TestDifferentConfigurationsAreLoggedOnBothSides(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		other := config.Default()
		other.Digest = "0ther"
		hosts := append(w.start("a", "b"), w.launch("c", func(_ *host, o *Options) { o.Config = other }).ready(time.Second))
		want := func(times ...int) {
			t.Helper()
			synctest.Wait()
			for i, h := range hosts {
				h.wantLogged("different configuration", times[i])
			}
		}
		want(1, 0, 1)
		hosts[0].Configure(other)
		want(2, 1, 1)
		hosts[1].Configure(other)
		want(2, 1, 1)
		if instances, err := hosts[2].Instances(t.Context()); err != nil || instances[1].ConfigDigest != other.Digest {
			t.Errorf("instances %+v, %v", instances, err)
		}
	})
}

func TestAdvertisedAddress(t *testing.T) {
	for _, tc := range []struct{ given, listening, interfaces, want string }{
		{"", "127.0.0.1:61617", "10.0.0.5", "127.0.0.1:61617"},
		{"", "0.0.0.0:61617", "fe80::1 169.254.0.1 fd00::5 10.0.0.5 10.0.1.5", "10.0.0.5:61617"},
		{"", "[::]:61617", "fe80::1 fd00::5", "[fd00::5]:61617"},
		{"", "[::]:61617", "", "127.0.0.1:61617"},
		{" broker-1 ", "[::]:61617", "", "broker-1:61617"},
		{"broker-1:7000", "[::]:61617", "", "broker-1:7000"},
		{"fd00::5", "[::]:61617", "", "[fd00::5]:61617"},
		{"[fd00::5]", "[::]:61617", "", "[fd00::5]:61617"},
		{"0.0.0.0:61617", "[::]:61617", "", ""},
		{":61617", "[::]:61617", "", ""},
		{"broker-1:0", "[::]:61617", "", ""},
		{"tcp://broker-1:61617", "[::]:61617", "", ""},
	} {
		got, err := advertised(tc.given, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(tc.listening)), func() (found []netip.Addr) {
			for ip := range strings.FieldsSeq(tc.interfaces) {
				found = append(found, netip.MustParseAddr(ip))
			}
			return found
		})
		if got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}
