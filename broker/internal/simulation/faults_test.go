package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weirmq/objstore"
)

var (
	writes   = []objstore.OpKind{objstore.OpCreate, objstore.OpSwap, objstore.OpDelete}
	requests = append([]objstore.OpKind{objstore.OpGet, objstore.OpGetRange, objstore.OpList}, writes...)
)

func (w *world) strike() {
	if len(w.faults) > 0 && w.unhealed < 3 {
		w.lastFault = time.Now()
		pick(w.random, w.faults...)()
	}
}

// victim is the owner half of the time.
func (w *world) victim() *instance {
	if owner := w.everybody[w.bucket.head.Owner]; slices.Contains(w.machines[:], owner) && w.random.IntN(4) == 0 {
		return owner
	}
	return pick(w.random, w.machines[:]...)
}

// duration falls on either side of each of the cluster's time limits.
func (w *world) duration() time.Duration {
	return between(w.random, time.Millisecond, pick(w.random, 200*time.Millisecond, 3*time.Second, 3*time.Second, 9*time.Second, 20*time.Second))
}

func (w *world) healAfter(d time.Duration, what string, heal func()) {
	w.note("fault: %s for %v", what, d)
	w.unhealed++
	w.after(d, what, never, func() {
		w.note("healed: %s", what)
		w.unhealed, w.lastFault = w.unhealed-1, time.Now()
		heal()
		w.release()
	})
}

// impair notes that a fault singles instances out for so long.
func impair(d time.Duration, instances ...*instance) {
	for _, in := range instances {
		extend(&in.troubledUntil, d)
		extend(&in.impairedUntil, d)
	}
}

func extend(until *time.Time, d time.Duration) {
	if end := time.Now().Add(d + recovery); end.After(*until) {
		*until = end
	}
}

func (w *world) restart(in *instance) {
	if !in.isDead() {
		in.kill()
		w.healAfter(w.duration(), in.name+" is down", func() { w.launch(in.machine) })
	}
}

func (w *world) killOne() {
	if in := w.victim(); w.mayTake(in) {
		w.restart(in)
	}
}

// killAll spares only what the promise needs.
func (w *world) killAll() {
	for _, machine := range w.random.Perm(len(w.machines)) {
		if in := w.machines[machine]; w.mayTake(in) {
			w.restart(in)
		}
	}
}

func (w *world) stopOne() {
	if in := w.victim(); in.serves() && w.mayTake(in) {
		w.note("fault: %s is told to stop", in.name)
		w.unhealed++
		in.stop(func() {
			w.unhealed--
			w.restart(in)
		})
	}
}

func (w *world) freeze() {
	if in := w.victim(); !in.isDead() && w.mayTake(in) {
		w.freezeFor(w.duration(), in)
	}
}

func (w *world) freezeFor(d time.Duration, in *instance) {
	impair(d, in)
	in.freezes++
	w.healAfter(d, in.name+" is frozen", func() { in.freezes = max(0, in.freezes-1) })
}

func (w *world) anyLink() (a, b *instance) {
	a = w.victim()
	return a, w.machines[(a.machine+1+w.random.IntN(len(w.machines)-1))%len(w.machines)]
}

func (w *world) resetLink() {
	a, b := w.anyLink()
	w.note("fault: the link between %s and %s breaks", a.name, b.name)
	w.network.reset(routeBetween(a.address, b.address))
}

func (w *world) stallLink() {
	a, b := w.anyLink()
	d, way := w.duration(), routeBetween(a.address, b.address)
	impair(d, a, b)
	w.network.stalled[way]++
	w.healAfter(d, "nothing passes between "+a.name+" and "+b.name, func() { w.network.stalled[way]-- })
}

func (w *world) rejectLink() {
	a, b := w.anyLink()
	w.rejectFor(w.duration(), a, b)
}

func (w *world) rejectFor(d time.Duration, a, b *instance) {
	way := routeBetween(a.address, b.address)
	impair(d, a, b)
	w.network.rejecting[way]++
	if w.network.reset(way); w.defeat.linkReset != nil {
		w.defeat.linkReset(w)
	}
	w.healAfter(d, "calls are refused between "+a.name+" and "+b.name, func() { w.network.rejecting[way]-- })
}

func (w *world) cutStore() {
	d, kinds := w.duration(), pick(w.random, requests, writes)
	if w.random.IntN(2) == 0 {
		w.failStore(d, kinds, w.machines[:]...)
	} else if in := w.victim(); w.mayTake(in) {
		impair(d, in)
		w.failStore(d, kinds, in)
	}
}

// failStore strikes machines, so it also holds for an instance that starts on one meanwhile.
func (w *world) failStore(d time.Duration, kinds []objstore.OpKind, instances ...*instance) {
	var names []string
	instances = slices.Clone(instances)
	count := func(change int) {
		for _, in := range instances {
			for _, kind := range kinds {
				in.storeFails[kind] += change
			}
		}
	}
	for _, in := range instances {
		names = append(names, in.name)
		extend(&in.troubledUntil, d)
	}
	count(+1)
	w.healAfter(d, fmt.Sprintf("the store fails %v for %v", kinds, names), func() { count(-1) })
}
