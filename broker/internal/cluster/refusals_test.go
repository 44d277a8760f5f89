package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

// strictStore refuses objects over a size, and writes that would take it over a quota. 0 is no limit.
type strictStore struct {
	objstore.Store
	largest, quota atomic.Int64
	writing        sync.Mutex
	// beforeRefusing, if set, is shown the first object that is too large.
	beforeRefusing atomic.Pointer[func(key string, data []byte)]
}

func (w *world) makeStrict(largest, quota int64) *strictStore {
	s := &strictStore{Store: w.store}
	s.largest.Store(largest)
	s.quota.Store(quota)
	w.store = s
	return s
}

func (s *strictStore) used(part string) (bytes int64) {
	for o := range s.List(context.Background(), "") {
		if strings.Contains(o.Key, part) {
			bytes += o.Size
		}
	}
	return bytes
}

func (s *strictStore) write(key string, data []byte, write func() (string, error)) (string, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	size := int64(len(data))
	if largest := s.largest.Load(); largest > 0 && size > largest {
		if see := s.beforeRefusing.Swap(nil); see != nil {
			(*see)(key, data)
		}
		return "", objstore.ErrTooLarge
	}
	if quota := s.quota.Load(); quota > 0 && s.used("")+size > quota {
		return "", objstore.ErrFull
	}
	return write()
}

func (s *strictStore) Create(ctx context.Context, key string, data []byte) (string, error) {
	return s.write(key, data, func() (string, error) { return s.Store.Create(ctx, key, data) })
}

func (s *strictStore) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	return s.write(key, data, func() (string, error) { return s.Store.Swap(ctx, key, data, version) })
}

func noise(sequence, size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(sequence)}).Read(body)
	return body
}

// sender sends bodies that do not compress, and remembers which were confirmed.
type sender struct {
	t         *testing.T
	session   *session.Session
	sent      int
	confirmed []int64
}

// send sends so many at once, and returns how many were refused for want of space.
func (s *sender) send(count, size int) (refused int) {
	s.t.Helper()
	first, outcomes := s.sent, make([]chan error, count)
	for i := range outcomes {
		s.sent++
		outcomes[i] = make(chan error, 1)
		s.session.Send(message(s.session, orders, s.sent, true, noise(s.sent, size)), uint64(i%4), session.Callback(func(_ []byte, err error) { outcomes[i] <- err }))
	}
	s.session.Flush()
	for i, outcome := range outcomes {
		select {
		case err := <-outcome:
			if refusal, is := errors.AsType[*link.Error](err); is && refusal.Code == link.NoSpace {
				refused++
			} else if s.confirmed = append(s.confirmed, int64(first+i+1)); err != nil {
				s.t.Fatal(err)
			}
		case <-time.After(time.Minute):
			s.t.Fatalf("message %d got no answer", first+i+1)
		}
	}
	return refused
}

// wantConsumed adds a consumer, which must get each confirmed message once and whole, and no other.
func (s *sender) wantConsumed(hub *session.Hub) {
	s.t.Helper()
	var mu sync.Mutex
	var got []int64
	consume(s.t, hub, orders, func(o *session.Output) {
		mu.Lock()
		defer mu.Unlock()
		m := o.Message
		if got = append(got, m.ID.Sequence); !slices.Equal(m.Body, noise(int(m.ID.Sequence), len(m.Body))) {
			s.t.Errorf("message %d has changed", m.ID.Sequence)
		}
	})
	time.Sleep(20 * time.Second)
	mu.Lock()
	defer mu.Unlock()
	if slices.Sort(got); !slices.Equal(got, s.confirmed) {
		s.t.Fatalf("consumed %v, want %v", got, s.confirmed)
	}
}

func TestStoreThatRefusesLargeObjects(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		store := w.makeStrict(100<<10, 0)
		hosts := w.start("a", "b")
		s := &sender{t: t, session: connect(t, hosts[1].hub)}
		s.send(100, 10<<10)
		time.Sleep(10 * time.Second) // a checkpoint has those, and the next owner replays the rest
		s.send(1, 1<<20)
		s.send(1, 1)
		hosts[0].wantLogged("limit_at_least=65536 limit_below=131072", 1)
		if hosts[0].epoch() != 1 || hosts[0].Format() != 2 {
			t.Errorf("the owner has epoch %d and format %d", hosts[0].epoch(), hosts[0].Format())
		}
		hosts[0].kill()
		time.Sleep(5 * time.Second)
		s.wantConsumed(hosts[1].hub)
		if left := store.used(""); left > 10<<10 {
			t.Errorf("%d bytes stay in the store, %d of them in pieces", left, store.used("pieces/"))
		}
	})
}

func TestRefusedWriteMayHaveLandedAllTheSame(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		store := w.makeStrict(100<<10, 0)
		store.beforeRefusing.Store(new(func(key string, data []byte) { _, _ = store.Store.Create(t.Context(), key, data) }))
		a := w.start("a")[0]
		s := &sender{t: t, session: connect(t, a.hub)}
		s.send(1, 300<<10)
		if s.wantConsumed(a.hub); a.epoch() != 1 {
			t.Errorf("the owner took its own segment for another's, and has epoch %d", a.epoch())
		}
	})
}

func failingSends(_ *host, o *Options) {
	o.Config = config.Default()
	o.Config.Usage.FailIfNoSpace = true
}

func TestFullStoreRefusesSendsAndLetsConsumersFreeSpace(t *testing.T) {
	for name, tc := range map[string]struct {
		atOnce, size int
		epoch        uint64
	}{
		"the reserve takes what is on its way": {1, 50 << 10, 1},
		"more than that is on its way":         {30, 100 << 10, 2},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.makeStrict(0, 5<<20)
				a := w.launch("a", failingSends).ready(time.Second)
				s := &sender{t: t, session: connect(t, a.hub)}
				for s.send(tc.atOnce, tc.size) == 0 {
					time.Sleep(100 * time.Millisecond)
				}
				time.Sleep(time.Minute)
				if s.send(1, 4<<20) != 1 || a.Ready() != nil {
					t.Fatalf("a large send was not refused, or the instance is not ready: %v", a.Ready())
				}
				s.wantConsumed(a.hub)
				if refused := s.send(10, 100<<10); refused > 0 || a.epoch() != tc.epoch {
					t.Errorf("after consuming, %d sends were refused; the epoch is %d, want %d", refused, a.epoch(), tc.epoch)
				}
			})
		})
	}
}

func TestHeldSendGoesOnWhenSpaceIsAdded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		store := w.makeStrict(0, 3<<20)
		a := w.start("a")[0]
		s := &sender{t: t, session: connect(t, a.hub)}
		start := time.Now()
		time.AfterFunc(40*time.Second, func() { store.quota.Store(8 << 20) })
		for range 40 {
			s.send(1, 100<<10)
		}
		if took := time.Since(start); took < 40*time.Second || took > 45*time.Second || a.epoch() != 1 {
			t.Errorf("the sends took %v, and the epoch is %d", took, a.epoch())
		}
		a.wantLogged("the store is full", 1)
	})
}

func TestInstanceStartsOnAStoreWithNoByteFree(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		store := w.makeStrict(0, 0)
		a := w.start("a")[0]
		s := &sender{t: t, session: connect(t, a.hub)}
		s.send(20, 100<<10)
		time.Sleep(10 * time.Second)
		a.kill()
		store.quota.Store(store.used(""))
		s.wantConsumed(w.launch("b").ready(10 * time.Second).hub)
	})
}

func TestReserveThatWasWrittenInPartGoesToo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		store := w.makeStrict(0, 0)
		w.store = objstore.WithFaults(store, func(op objstore.Op) (fault objstore.Fault) {
			if op.Kind == objstore.OpCreate && strings.Contains(op.Key, "reserve/0") {
				fault.FailBefore = errors.New("connection reset")
			}
			return fault
		})
		a := w.start("a")[0]
		s := &sender{t: t, session: connect(t, a.hub)}
		s.send(20, 100<<10)
		if s.wantConsumed(a.hub); store.used("reserve/") > 0 {
			t.Errorf("%d bytes of the reserve stay in an empty store", store.used("reserve/"))
		}
	})
}
