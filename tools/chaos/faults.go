//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

// faultKind is something that goes wrong with an instance, until the cluster is healed.
type faultKind struct {
	name   string
	inject func(*instance)
}

var faultKinds = []faultKind{
	{"kill -9", (*instance).kill},
	{"SIGTERM", (*instance).terminate},
	{"SIGSTOP", (*instance).freeze},
	{"links cut", func(in *instance) { in.links.Cut() }},
	{"links refused", func(in *instance) { in.links.Refuse() }},
	{"links stalled", func(in *instance) { in.links.Stall() }},
	{"store errors", storeFault(storeproxy.Faults{FailBefore: 0.15, FailAfter: 0.15})},
	// The slow PUTs outlast a takeover, and so land in an epoch that is over.
	{"store delays", storeFault(storeproxy.Faults{Latency: 150 * time.Millisecond, SlowPutEvery: 4, SlowPut: 4 * time.Second})},
	{"store outage", storeFault(storeproxy.Faults{Blackout: true})},
}

func storeFault(f storeproxy.Faults) func(*instance) {
	return func(in *instance) { in.store.SetFaults(f) }
}

// target is whom a fault hits. The owner is looked up at that moment.
type target string

const (
	theOwner   target = "the owner"
	theNext    target = "the next instance"
	theLast    target = "the last instance"
	everyPlace target = "every instance"
)

func (t target) among(ranked cluster) cluster {
	switch t {
	case theOwner:
		return ranked[:1]
	case theNext:
		return ranked[1:2]
	case theLast:
		return ranked[len(ranked)-1:]
	}
	return ranked
}

type fault struct {
	faultKind
	target target
	then   time.Duration // until the next fault, or the healing
}

// round is faults that pile up, and are then healed together.
type round []fault

func (r round) String() string {
	var parts []string
	for _, f := range r {
		parts = append(parts, fmt.Sprintf("%s: %s, %v", f.name, f.target, f.then))
	}
	return strings.Join(parts, "; ")
}

// schedule deals so many faults into rounds. Every kind comes up once before any comes again.
func schedule(seed uint64, faults int, longest time.Duration) []round {
	random := rand.New(rand.NewPCG(seed, 0))
	targets := []target{theOwner, theOwner, theOwner, theOwner, theOwner, theNext, theLast, everyPlace}
	var (
		rounds []round
		deck   []int
	)
	for faults > 0 {
		r := make(round, min(faults, 1+random.IntN(3)))
		for i := range r {
			if len(deck) == 0 {
				deck = random.Perm(len(faultKinds))
			}
			// Many are short, to land inside the takeover that the fault before has set off.
			share := random.Float64()
			then := time.Duration(share * share * float64(longest)).Round(time.Millisecond)
			r[i], deck = fault{faultKinds[deck[0]], targets[random.IntN(len(targets))], then}, deck[1:]
		}
		rounds, faults = append(rounds, r), faults-len(r)
	}
	return rounds
}
