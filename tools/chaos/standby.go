//go:build unix

package main

import (
	"context"
	"errors"
	"slices"
)

// isolate makes each round take one instance at most: the owner, the standby or the third, as they were when it began.
// Meanwhile the store may fail for all, and so may the links, which all lead to the owner.
func isolate(rounds []round) {
	victims := []target{theOwner, theStandby, theOwner, theThird, theOwner, theStandby, theOwner}
	for i, faults := range rounds {
		for j, f := range faults {
			switch {
			case f.harms == linksToIt:
				faults[j].target = theOwner
			case f.harms == storeRequests && f.target != theOwner:
				faults[j].target = everyPlace
			default:
				faults[j].target = victims[i%len(victims)]
			}
		}
	}
}

// byBacking waits until a standby confirms, and returns the owner, the standby and then the others.
// It also returns how many tails the cluster says that it may have lost.
func (c cluster) byBacking(ctx context.Context) (ranked cluster, lostTails int, err error) {
	backing, err := c[0].AwaitStandby(ctx)
	if err != nil {
		return nil, 0, err
	}
	if ranked, _, err = c.byRole(); err != nil {
		return nil, 0, err
	}
	i := slices.IndexFunc(ranked, func(in *instance) bool { return in.links.Addr() == backing.Standby })
	if i < 1 { // the owner has changed just now
		return c.byBacking(ctx)
	}
	ranked[1], ranked[i] = ranked[i], ranked[1]
	return ranked, backing.LostTails, nil
}

// recovered is byBacking for a cluster that has had no reason to lose a tail.
func (c cluster) recovered(ctx context.Context) (cluster, error) {
	ranked, lostTails, err := c.byBacking(ctx)
	if lostTails > 0 {
		return nil, errors.New("an owner has taken over without the standby, although only one instance was harmed at a time")
	}
	return ranked, err
}
