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
	harms  harm
}

// harm is what a fault takes away.
type harm int

const (
	theInstance harm = iota // or as good as: it could not take over in time
	linksToIt
	storeRequests // which fail quickly
)

var faultKinds = []faultKind{
	{name: "kill -9", inject: (*instance).kill},
	{name: "SIGTERM", inject: (*instance).terminate},
	{name: "SIGSTOP", inject: (*instance).freeze},
	{name: "links cut", inject: func(in *instance) { in.links.Cut() }, harms: linksToIt},
	{name: "links refused", inject: func(in *instance) { in.links.Refuse() }, harms: linksToIt},
	{name: "links stalled", inject: func(in *instance) { in.links.Stall() }, harms: linksToIt},
	{name: "store errors", inject: storeFault(storeproxy.Faults{FailBefore: 0.15, FailAfter: 0.15}), harms: storeRequests},
	// The slow PUTs outlast a takeover, and so land in an epoch that is over.
	{name: "store delays", inject: storeFault(storeproxy.Faults{Latency: 150 * time.Millisecond, SlowPutEvery: 4, SlowPut: 4 * time.Second})},
	{name: "store outage", inject: storeFault(storeproxy.Faults{Blackout: true}), harms: storeRequests},
}

func storeFault(f storeproxy.Faults) func(*instance) {
	return func(in *instance) { in.store.SetFaults(f) }
}

// target is whom a fault hits. The owner is looked up at that moment or, with a standby, when the round begins.
type target string

const (
	theOwner   target = "the owner"
	theNext    target = "the next instance"
	theLast    target = "the last instance"
	theStandby target = "the standby"
	theThird   target = "the third instance"
	everyPlace target = "every instance"
)

func (t target) among(ranked cluster) cluster {
	switch t {
	case theOwner:
		return ranked[:1]
	case theNext, theStandby:
		return ranked[1:2]
	case theLast, theThird:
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
