package simulation

import (
	"math/rand/v2"
	"time"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/objstore"
)

// world is the machines, their network and their bucket, and what goes wrong with them.
type world struct {
	*scheduler
	random         *rand.Rand // only for the test's goroutine
	config         *config.Config
	confirm        cluster.Confirm
	defeat         defeat
	memory         int64
	commitInterval time.Duration
	network        *network
	bucket         *bucket
	machines       [3]*instance
	everybody      map[string]*instance // that has ever run
	loggedErrors   []string

	faults    []func() // the kinds that this seed has
	unhealed  int
	lastFault time.Time // when one last struck or healed
}

// recovery is how long the cluster may take to notice that a fault has healed.
const recovery = 6 * time.Second

func newWorld(p plan, settings *config.Config) *world {
	s := newScheduler(p.seed, p.recording)
	w := &world{scheduler: s, random: rand.New(rand.NewPCG(s.seed, 0)), config: settings, network: newNetwork(s),
		memory: 64 << 20, confirm: p.confirm, defeat: p.defeat, everybody: map[string]*instance{}}
	if p.cramped {
		w.memory = 512 << 10
	}
	w.bucket = &bucket{scheduler: s, objects: objstore.NewMemory(), slowest: pick(w.random, 2*time.Millisecond, 30*time.Millisecond), owners: map[uint64]string{}}
	w.bucket.swapped = func(before journal.Head) {
		if w.defeat.swapped != nil {
			w.defeat.swapped(w, before)
		}
	}
	w.commitInterval = pick(w.random, 0, 50*time.Millisecond)
	// With only some kinds in a run, the harsh ones do not excuse what the mild ones must not do.
	for _, fault := range []func(){w.killOne, w.killAll, w.stopOne, w.freeze, w.resetLink, w.stallLink, w.rejectLink, w.cutStore} {
		if w.random.IntN(2) == 0 {
			w.faults = append(w.faults, fault)
		}
	}
	return w
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) start() {
	for machine := range w.machines {
		w.launch(machine)
		w.run(between(w.random, time.Microsecond, 300*time.Millisecond))
	}
}

// end leaves no goroutine behind.
func (w *world) end() {
	w.recording = false
	for w.run(0); w.unhealed > 0; {
		w.run(time.Second)
	}
	for _, in := range w.machines {
		in.kill()
	}
	w.run(time.Minute)
}

func (w *world) isCalm() bool { return w.isCalmSince(time.Now()) }

func (w *world) isCalmSince(t time.Time) bool {
	return w.unhealed == 0 && !w.lastFault.Add(recovery).After(t)
}
