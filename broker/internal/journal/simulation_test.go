package journal

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/objstore"
)

const (
	simulatedTime = 40 * time.Second
	instances     = 3
)

var seeds = flag.Uint64("seeds", 20, "how many seeds the simulation runs")

// simulation runs instances that seize one shard from each other, without
// waiting for any challenge, on a store that loses replies and holds up PUTs.
type simulation struct {
	*world
	seed   uint64
	defeat func(objstore.Store) objstore.Store

	mu        sync.Mutex
	sent      map[uint64]bool // appended by anybody; false once an acknowledgement is appended
	owed      map[uint64]bool // confirmed, and not acknowledged since
	settled   map[uint64]bool // whose acknowledgement was confirmed
	problems  []string
	leftovers []string // objects that outlast the last message
	takeovers int
}

func (s *simulation) complain(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

// weather decides an instance's faults. During a stall, its requests freeze on their way there or back.
func weather(random *rand.Rand) func(objstore.Op) objstore.Fault {
	var stalledUntil time.Time
	upTo := func(d time.Duration) time.Duration { return time.Duration(1 + random.Int64N(int64(d))) }
	return func(objstore.Op) objstore.Fault {
		if random.IntN(150) == 0 {
			stalledUntil = time.Now().Add(upTo(9 * time.Second))
		}
		fault := objstore.Fault{DelayBefore: upTo(30 * time.Millisecond), DelayAfter: upTo(30 * time.Millisecond)}
		if stall := time.Until(stalledUntil); stall > 0 && random.IntN(2) == 0 {
			fault.DelayBefore += stall
		} else if stall > 0 {
			fault.DelayAfter += stall
		}
		switch random.IntN(30) {
		case 0, 1:
			fault.FailBefore = errInjected
		case 2:
			fault.FailAfter = errInjected
		case 3:
			fault.FailBefore, fault.Late = errInjected, upTo(20*time.Second)
		}
		return fault
	}
}

func (s *simulation) instance(ctx context.Context, id uint64) {
	random, v := rand.New(rand.NewPCG(s.seed, id)), s.view()
	v.spoil(weather(rand.New(rand.NewPCG(s.seed, id+instances))))
	store := s.defeat(v)
	for pause.For(ctx, time.Duration(random.Int64N(int64(16*time.Second)))) == nil {
		head, err := ReadHead(ctx, store)
		if err != nil {
			continue
		}
		j, recovered, err := Takeover(ctx, store, head, Options{Instance: fmt.Sprint(id), CommitInterval: latency})
		if err == nil {
			s.own(ctx, &owner{Journal: j, w: s.world, recovered: recovered, number: j.Epoch() << 40}, random)
		} else if isDamage(err) {
			s.complain("takeover: %v", err)
		}
	}
}

// own sends, pages out, reads and acknowledges until the owner is fenced, crashes or releases.
func (s *simulation) own(ctx context.Context, o *owner, random *rand.Rand) {
	defer o.Abandon()
	s.mu.Lock()
	s.takeovers++
	s.mu.Unlock()
	var held []uint64
	if h := o.recovered.Holders[1]; h != nil {
		held = h.Numbers().ToArray()
	}
	o.add(&state.Batch{Records: []state.Record{declare(1), declare(2)}})

	sends, acks := map[uint64][]uint64{}, map[uint64][]uint64{}
	for seen := uint64(0); ctx.Err() == nil && o.fenced == nil; {
		s.mu.Lock()
		switch action := random.IntN(200); {
		case action == 0:
			s.mu.Unlock()
			return
		case action == 1:
			s.mu.Unlock()
			_ = o.Release(ctx) // a failure is one more way to crash
			return
		case action < 10:
			o.add(paged(2, o.batch(2, 2, 64).Messages))
		case action < 30 && len(held) > 0:
			o.Read(state.Read{Numbers: roaring64.BitmapOf(held...), MaxBytes: 1 << 20})
		case action < 110 && len(held) > 0:
			at := random.IntN(len(held))
			numbers := slices.Clone(held[at:min(at+4, len(held))])
			held = slices.Delete(held, at, at+len(numbers))
			acks[o.add(&state.Batch{Records: []state.Record{state.Lose{Holder: 1, Numbers: numbers}}})] = numbers
			for _, n := range numbers {
				delete(s.owed, n)
				s.sent[n] = false
			}
		default:
			b := o.batch(1, 3, 64)
			sends[o.add(b)] = numbersOf(b.Messages)
			for _, e := range b.Messages {
				s.sent[e.Number] = true
			}
		}
		s.mu.Unlock()

		o.idle(time.Duration(random.Int64N(int64(150 * time.Millisecond))))
		for _, page := range o.pages {
			if page.Err != nil {
				s.complain("read: %v", page.Err)
			}
		}
		o.pages = nil
		s.mu.Lock()
		for ; seen < o.committed; seen++ {
			held = append(held, sends[seen+1]...)
			for _, n := range sends[seen+1] {
				if s.sent[n] { // unless a later owner has acknowledged it meanwhile
					s.owed[n] = true
				}
			}
			for _, n := range acks[seen+1] {
				s.settled[n] = true
			}
		}
		s.mu.Unlock()
	}
}

// audit takes over on a sound store, and compares what it finds with what was confirmed.
func (s *simulation) audit() {
	o, err := s.tryTakeover(s.view(), 0)
	if err != nil {
		s.complain("last takeover: %v", err)
		return
	}
	var held []uint64
	if h := o.recovered.Holders[1]; h != nil {
		held = h.Numbers().ToArray()
	}
	readable, err := o.drain(held, 1<<20)
	if err != nil || len(readable) != len(held) {
		s.complain("read %d of %d messages: %v", len(readable), len(held), err)
	}
	for _, n := range held {
		if _, sent := s.sent[n]; !sent || s.settled[n] {
			s.complain("message %x was never sent, or was acknowledged", n)
		}
		delete(s.owed, n)
	}
	if len(s.owed) > 0 {
		s.complain("confirmed and lost: %x", slices.Sorted(maps.Keys(s.owed)))
	}

	o.ack(1, held)
	o.idle(15 * time.Second)
	for _, key := range slices.Concat(s.keys(logPrefix), s.keys(packedPrefix)) {
		if !s.isSeal(key) {
			s.leftovers = append(s.leftovers, key)
		}
	}
}

func simulate(t *testing.T, seed uint64, defeat func(objstore.Store) objstore.Store) (s *simulation) {
	inWorld(t, func(w *world) {
		s = &simulation{world: w, seed: seed, defeat: defeat, sent: map[uint64]bool{}, owed: map[uint64]bool{}, settled: map[uint64]bool{}}
		ctx, cancel := context.WithTimeoutCause(w.Context(), simulatedTime, errors.New("the simulation is over"))
		defer cancel()
		var running sync.WaitGroup
		for id := range uint64(instances) {
			running.Go(func() { s.instance(ctx, id) })
		}
		running.Wait()
		pass(time.Minute) // for the last late PUTs
		s.audit()
	})
	return s
}

func TestSimulationLosesNothing(t *testing.T) {
	var takeovers, settled int
	for seed := range *seeds {
		s := simulate(t, seed, func(store objstore.Store) objstore.Store { return store })
		if len(s.problems)+len(s.leftovers) > 0 {
			t.Fatalf("seed %d: %q; left over: %v", seed, s.problems, s.leftovers)
		}
		takeovers, settled = takeovers+s.takeovers, settled+len(s.settled)
	}
	if takeovers < 3*int(*seeds) || settled < 50*int(*seeds) {
		t.Errorf("only %d takeovers and %d acknowledged messages", takeovers, settled)
	}
}

func TestSimulationFindsLossWhenARuleIsOff(t *testing.T) {
	for rule, defeat := range map[string]func(objstore.Store) objstore.Store{
		"a create must be conditional":           func(s objstore.Store) objstore.Store { return overwriting{s} },
		"a swap must be conditional":             func(s objstore.Store) objstore.Store { return unconditional{s} },
		"a PUT in doubt must be repeated":        func(s objstore.Store) objstore.Store { return hopeful{s} },
		"an existing object must be read":        func(s objstore.Store) objstore.Store { return credulous{s} },
		"seals must stay":                        func(s objstore.Store) objstore.Store { return sealless{s} },
		"head must be seen to name a checkpoint": func(s objstore.Store) objstore.Store { return boastful{s} },
	} {
		t.Run(rule, func(t *testing.T) {
			for seed := range uint64(1000) {
				if s := simulate(t, seed, defeat); len(s.problems) > 0 {
					t.Logf("seed %d: %.150s", seed, s.problems[0])
					return
				}
			}
			t.Error("no loss was found")
		})
	}
}
