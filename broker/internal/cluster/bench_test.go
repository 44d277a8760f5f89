package cluster

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

// startOnLoopback runs an instance on a real socket and the real clock.
func startOnLoopback(t testing.TB, store objstore.Store, id string) *session.Hub {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	settings := config.Default()
	hub := session.NewHub(session.Options{Instance: id, Config: func() *config.Config { return settings }, Memory: 256 << 20})
	node, err := Start(t.Context(), Options{Store: store, Instance: id, Listener: listener, Config: settings, Memory: 256 << 20, Sessions: hub})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := hub.Drain(context.Background()); err != nil {
			t.Error(err)
		}
		if err := node.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	if err := node.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	return hub
}

// BenchmarkQueue moves messages from a session to a session, on the owner and on another instance.
func BenchmarkQueue(b *testing.B) {
	for _, tc := range []struct {
		name                 string
		follower, persistent bool
		size                 int
	}{
		{"owner/persistent", false, true, 1 << 10},
		{"follower/persistent", true, true, 1 << 10},
		{"owner/non-persistent", false, false, 1 << 10},
		{"follower/non-persistent", true, false, 1 << 10},
		{"follower/100MB", true, false, 100 << 20},
	} {
		b.Run(tc.name, func(b *testing.B) {
			store := objstore.NewMemory()
			hub := startOnLoopback(b, store, "a")
			if tc.follower {
				hub = startOnLoopback(b, store, "b")
			}
			// A window keeps the producer from running ahead, which would measure paging.
			window := make(chan struct{}, 6400)
			var pending sync.WaitGroup
			pending.Add(b.N)
			consume(b, hub, orders, func(*session.Output) { <-window; pending.Done() })
			s, body := connect(b, hub), make([]byte, tc.size)
			b.ResetTimer()
			for i := range b.N {
				window <- struct{}{}
				if s.Send(message(s, orders, i+1, tc.persistent, body), 1, nil); i%32 == 0 {
					s.Flush()
				}
			}
			s.Flush()
			pending.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
