package cluster

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

var orders = segment.Destination{Kind: segment.Queue, Name: "orders"}

func connect(t testing.TB, hub *session.Hub) *session.Session {
	t.Helper()
	s := hub.Open()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := s.Connect(ctx, session.Login{Protocol: "test"}); err != nil {
		t.Fatal(err)
	}
	return s
}

func message(from *session.Session, to segment.Destination, sequence int, persistent bool, body []byte) *segment.Message {
	return &segment.Message{
		ID:          segment.MessageID{Producer: from.ID() + ":1:1", Sequence: int64(sequence)},
		Destination: to, Persistent: persistent, Priority: segment.DefaultPriority, Body: body,
	}
}

func await(t testing.TB, s *session.Session, request func(session.Reply)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := s.Await(ctx, request); err != nil {
		t.Fatal(err)
	}
}

// consume subscribes, and acknowledges each delivery after it has shown it to see.
func consume(t testing.TB, hub *session.Hub, from segment.Destination, see func(*session.Output)) {
	t.Helper()
	s := connect(t, hub)
	await(t, s, func(reply session.Reply) {
		s.Subscribe(link.Subscribe{ID: s.ID() + ":1:1", Destination: from, Prefetch: 1000}, false, nil, reply)
	})
	go func() {
		for batch := s.Next(nil); len(batch) > 0; batch = s.Next(batch) {
			for i := range batch {
				if o := &batch[i]; o.Message != nil {
					see(o)
					o.Consumer.Ack(session.Ack{First: o.Tag, Last: o.Tag}, nil)
				}
			}
		}
	}()
}

// traffic is a steady stream of numbered messages through a queue.
type traffic struct {
	t    *testing.T
	stop chan struct{}
	sent chan int

	mu        sync.Mutex
	confirmed int
	received  []int64
	last      time.Time
	longest   time.Duration // between two deliveries
}

func startTraffic(t *testing.T, producer, consumer *host, persistent bool) *traffic {
	t.Helper()
	tr := &traffic{t: t, stop: make(chan struct{}), sent: make(chan int, 1), last: time.Now()}
	consume(t, consumer.hub, orders, func(o *session.Output) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.received = append(tr.received, o.Message.ID.Sequence)
		tr.longest, tr.last = max(tr.longest, time.Since(tr.last)), time.Now()
	})
	s := connect(t, producer.hub)
	confirm := session.Callback(func(_ []byte, err error) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if err == nil {
			tr.confirmed++
		}
	})
	go func() {
		for sent := 1; t.Context().Err() == nil; sent++ {
			s.Send(message(s, orders, sent, persistent, []byte("order")), 1, confirm)
			s.Flush()
			select {
			case <-time.After(37 * time.Millisecond):
			case <-tr.stop:
				tr.sent <- sent
				return
			case <-t.Context().Done():
			}
		}
	}()
	time.Sleep(time.Second)
	return tr
}

// audit ends the traffic, and wants every message confirmed, and received once and in order.
func (tr *traffic) audit(longestPause time.Duration) {
	tr.t.Helper()
	close(tr.stop)
	sent := <-tr.sent
	time.Sleep(time.Second)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.confirmed != sent || len(tr.received) != sent {
		tr.t.Errorf("of %d messages, %d were confirmed and %d received", sent, tr.confirmed, len(tr.received))
	}
	for i, sequence := range tr.received {
		if sequence != int64(i+1) {
			tr.t.Errorf("delivery %d was message %d", i+1, sequence)
			break
		}
	}
	tr.t.Logf("longest pause: %v", tr.longest)
	if tr.longest >= longestPause {
		tr.t.Errorf("deliveries paused for %v, want under %v", tr.longest, longestPause)
	}
}
