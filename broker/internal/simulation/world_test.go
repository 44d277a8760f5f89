package simulation

import (
	"math/rand/v2"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/objstore"
)

// world is the machines, their network and their bucket, and what goes wrong with them.
type world struct {
	*scheduler
	random         *rand.Rand // only for the test's goroutine
	config         *config.Config
	commitInterval time.Duration
	network        *network
	bucket         *bucket
	machines       [3]*instance
	launched       int
	loggedErrors   []string

	faults    []func() // the kinds that this seed has
	unhealed  int
	lastFault time.Time // when one last struck or healed
}

// recovery is how long the cluster may take to notice that a fault has healed.
const recovery = 6 * time.Second

func newWorld(s *scheduler, settings *config.Config) *world {
	w := &world{scheduler: s, random: rand.New(rand.NewPCG(s.seed, 0)), config: settings, network: newNetwork(s)}
	w.bucket = &bucket{scheduler: s, objects: objstore.NewMemory(), slowest: pick(w.random, 2*time.Millisecond, 30*time.Millisecond)}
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
	w.bucket.flaky = w.random.IntN(2) == 0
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

func (w *world) strike() {
	if len(w.faults) > 0 && w.unhealed < 3 {
		w.lastFault = time.Now()
		pick(w.random, w.faults...)()
	}
}

// victim is the owner half of the time.
func (w *world) victim() *instance {
	if owner := w.named(w.bucket.head.Owner); owner != nil && w.random.IntN(4) == 0 {
		return owner
	}
	return pick(w.random, w.machines[:]...)
}

func (w *world) named(name string) *instance {
	for _, in := range w.machines {
		if in.name == name {
			return in
		}
	}
	return nil
}

// duration falls on either side of each of the cluster's time limits.
func (w *world) duration() time.Duration {
	return between(w.random, time.Millisecond, pick(w.random, 200*time.Millisecond, 3*time.Second, 9*time.Second))
}

func (w *world) healAfter(d time.Duration, what string, heal func(), troubled ...*instance) {
	w.note("fault: %s for %v", what, d)
	for _, in := range troubled {
		if until := time.Now().Add(d + recovery); until.After(in.troubledUntil) {
			in.troubledUntil = until
		}
	}
	w.unhealed++
	w.after(d, what, never, func() {
		w.note("healed: %s", what)
		w.unhealed, w.lastFault = w.unhealed-1, time.Now()
		heal()
		w.release()
	})
}

func (w *world) restart(in *instance) {
	if !in.isDead() {
		in.kill()
		w.healAfter(w.duration(), in.name+" is down", func() { w.launch(in.machine) })
	}
}

func (w *world) killOne() { w.restart(w.victim()) }

func (w *world) killAll() {
	for _, in := range w.machines {
		w.restart(in)
	}
}

func (w *world) stopOne() {
	if in := w.victim(); in.serves() {
		w.note("fault: %s is told to stop", in.name)
		w.unhealed++
		in.stop(func() {
			w.unhealed--
			w.restart(in)
		})
	}
}

func (w *world) freeze() {
	if in := w.victim(); !in.isDead() {
		in.freezes++
		w.healAfter(w.duration(), in.name+" is frozen", func() { in.freezes = max(0, in.freezes-1) }, in)
	}
}

func (w *world) anyLink() (a, b *instance, way route) {
	a = w.victim()
	b = w.machines[(a.machine+1+w.random.IntN(len(w.machines)-1))%len(w.machines)]
	return a, b, routeBetween(a.address, b.address)
}

func (w *world) resetLink() {
	a, b, way := w.anyLink()
	w.note("fault: the link between %s and %s breaks", a.name, b.name)
	w.network.reset(way)
}

func (w *world) stallLink() {
	a, b, way := w.anyLink()
	w.network.stalled[way]++
	w.healAfter(w.duration(), "nothing passes between "+a.name+" and "+b.name, func() { w.network.stalled[way]-- }, a, b)
}

func (w *world) rejectLink() {
	a, b, way := w.anyLink()
	w.network.rejecting[way]++
	w.network.reset(way)
	w.healAfter(w.duration(), "calls are refused between "+a.name+" and "+b.name, func() { w.network.rejecting[way]-- }, a, b)
}

func (w *world) cutStore() {
	d, victims := w.duration(), w.machines[:]
	if w.random.IntN(2) == 0 {
		victims = []*instance{w.victim()}
	}
	for _, in := range victims {
		in.storeOutages++
		w.healAfter(d, "the store fails for "+in.name, func() { in.storeOutages-- }, in)
	}
}

func (w *world) isCalm() bool { return w.isCalmSince(time.Now()) }

func (w *world) isCalmSince(t time.Time) bool {
	return w.unhealed == 0 && !w.lastFault.Add(recovery).After(t)
}
