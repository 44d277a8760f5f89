package simulation

import (
	"context"
	"crypto/tls"
	"io"
	"sync"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
)

// tap stands between an owner and its end of a link, so that a defeat can change what the two instances say.
type tap struct {
	*world
	owner, follower     *instance
	toOwner, toFollower *frameWriter
	lastShipped         uint64
}

// frameWriter passes frames on, and a heart-beat for any bytes that come, so silence stays silence.
type frameWriter struct {
	mu sync.Mutex
	*link.Writer
}

func (w *frameWriter) send(frame *link.Frame) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if frame == nil {
		w.HeartBeat()
	} else {
		w.Write(*frame)
	}
	_ = w.Flush() // the reading side notices
}

type echoing struct {
	io.Reader
	to *frameWriter
}

func (e echoing) Read(b []byte) (int, error) {
	n, err := e.Reader.Read(b)
	if n > 0 {
		e.to.send(nil)
	}
	return n, err
}

// tapped returns the socket that the owner accepts in place of its end of a new link.
func (w *world) tapped(outer *socket) *socket {
	inner, accepted := w.network.join(outer.owner, outer.owner)
	key, _ := journal.PeerKey(context.Background(), w.bucket.objects) // the caller has made it
	settings, _ := cluster.LinkSettings(key)
	follower, owner := tls.Server(outer, settings), tls.Client(inner, settings)
	t := &tap{world: w, owner: outer.owner, follower: outer.other.owner,
		toOwner: &frameWriter{Writer: link.NewWriter(owner)}, toFollower: &frameWriter{Writer: link.NewWriter(follower)}}
	pass := func(from io.Reader, to *frameWriter) {
		frames := link.NewReader(echoing{from, to})
		frames.Agree(link.AllFeatures)
		for frame, err := frames.Read(); err == nil; frame, err = frames.Read() {
			if s := frame.Shipment; s != nil {
				w.defeat.shipped(t, s)
				t.lastShipped = max(t.lastShipped, s.Last)
			}
			to.send(&frame)
		}
	}
	t.toOwner.Agree(link.AllFeatures)
	t.toFollower.Agree(link.AllFeatures)
	go func() {
		defer outer.Close()
		defer inner.Close()
		if owner.Handshake() != nil || follower.Handshake() != nil {
			return
		}
		go func() {
			if pass(follower, t.toOwner); !w.defeat.outlivesLinks {
				_ = inner.Close()
			}
		}()
		pass(owner, t.toFollower)
	}()
	return accepted
}
