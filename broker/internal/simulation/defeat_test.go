package simulation

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/standby"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// defeat makes one mistake on the instances' behalf, in the bucket or on their links. Each field may be left out.
type defeat struct {
	swapped   func(w *world, before journal.Head) // after each write of head
	linkReset func(w *world)
	launched  func(w *world, former, in *instance)

	shipped       func(t *tap, s *standby.Shipment) // on its way to the standby
	outlivesLinks bool                              // the owner does not learn that a link has ended
}

// rename changes the name in head. Only a challenge can write head from outside, and the owner just answers it.
func (w *world) rename(named journal.Standby) {
	head := w.bucket.head
	head.Standby, head.Challenge = named, ""
	w.bucket.head, _ = journal.Challenge(context.Background(), w.bucket.objects, head, "defeat")
}

// mistakes pairs each defeat with a script that it does not survive.
var mistakes = []struct {
	name   string
	defeat defeat
	script script
}{{
	"confirming before the name has landed",
	defeat{swapped: func(w *world, before journal.Head) {
		if w.bucket.head.Standby.Instance != "" { // the owner hears of a success, and head is as if the swap were still on its way
			w.rename(before.Standby)
		}
	}},
	surviving(killOwner),
}, {
	"renaming before storing",
	defeat{linkReset: func(w *world) { w.rename(journal.Standby{}) }},
	surviving(func(a *applications, owner, standby *instance) {
		a.failStore(time.Second, writes, owner)
		a.rejectFor(time.Second, owner, standby)
		a.pass(5 * time.Millisecond)
		a.restart(owner)
	}),
}, {
	"acknowledging after swapping head",
	defeat{outlivesLinks: true, shipped: func(t *tap, s *standby.Shipment) {
		if s.Last > 0 && t.bucket.head.Owner == t.follower.name {
			t.toOwner.send(&link.Frame{Mirrored: s.Last})
		}
	}},
	surviving(func(a *applications, owner, standby *instance) { a.rejectFor(3*time.Second, owner, standby) }),
}, {
	"dropping a batch whose PUT has only started",
	defeat{shipped: func(t *tap, s *standby.Shipment) {
		if t.owner.putsUnderWay() {
			s.Stored = max(s.Stored, t.lastShipped)
		}
	}},
	surviving(func(a *applications, owner, _ *instance) {
		a.failStore(3*time.Second, writes, owner)
		a.busyFor(1500 * time.Millisecond)
		a.restart(owner)
	}),
}, {
	"acknowledging beyond a hole",
	defeat{shipped: func(t *tap, s *standby.Shipment) {
		if s.Last > 0 && s.First%4 == 0 { // the standby gets the tickets of these batches, and not what is in them
			s.Batches = slices.Repeat([]*state.Batch{{}}, int(1+s.Last-s.First))
		}
	}},
	surviving(killOwner),
}, {
	"taking a restarted process for the standby",
	defeat{launched: func(w *world, former, in *instance) {
		if named := w.bucket.head.Standby; named.Instance == former.name {
			w.rename(journal.Standby{Instance: in.name, Epoch: named.Epoch})
		}
	}},
	losingTheTail(killBoth),
}, {
	"clearing the name at a claim",
	defeat{swapped: func(w *world, before journal.Head) {
		if w.bucket.head.Epoch > before.Epoch && before.Standby.Instance != "" {
			w.rename(journal.Standby{})
		}
	}},
	losingTheTail(func(a *applications, owner, standby *instance) {
		for a.restart(owner); a.bucket.head.Owner != standby.name; {
			a.run(100 * time.Microsecond)
		}
		a.restart(standby)
	}),
}}

func killOwner(a *applications, owner, _ *instance) { a.restart(owner) }

func TestEachStandbyMistakeLosesMessages(t *testing.T) {
	const tries = 20
	for _, mistake := range mistakes {
		t.Run(mistake.name, func(t *testing.T) {
			for seed := *firstSeed; seed < *firstSeed+tries; seed++ {
				p := plan{seed: seed, confirm: cluster.ByStandby, script: mistake.script, defeat: mistake.defeat}
				found := simulate(t, p).violations
				if i := slices.IndexFunc(found, func(v violation) bool { return v.rule == lost }); i >= 0 {
					t.Logf("seed %d: %v", seed, found[i])
					p.defeat = defeat{shipped: func(*tap, *standby.Shipment) {}} // neither the script nor the tap is to blame
					wantNoViolation(t, p)
					return
				}
			}
			t.Errorf("%d seeds show no loss", tries)
		})
	}
}
