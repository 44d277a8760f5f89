//go:build unix

package main

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

func TestARoundWithAStandbyHasOneVictim(t *testing.T) {
	rounds := schedule(1, 300, time.Second)
	isolate(rounds)
	hit := map[target]bool{}
	for _, r := range rounds {
		victims := map[target]bool{}
		for _, f := range r {
			if hit[f.target] = true; f.harms == theInstance || f.harms == storeRequests && f.target != everyPlace {
				victims[f.target] = true
			}
		}
		if len(victims) > 1 || victims[everyPlace] {
			t.Errorf("this round harms several instances: %v", r)
		}
	}
	if !hit[theOwner] || !hit[theStandby] || !hit[theThird] || !hit[everyPlace] {
		t.Errorf("only these are ever hit: %v", hit)
	}
}

// castBacklog leaves all consuming for the end, so that a lost tail holds nothing but sends.
func castBacklog(_ context.Context, l *load) error {
	left, right := l.queue("left", audit.Holder{Ordered: true}), l.queue("right", audit.Holder{Ordered: true})
	l.add(playSTOMP, role{to: each(left)}, role{to: each(right)}, role{to: each(left, right)},
		role{from: left, late: true}, role{from: right, late: true})
	return nil
}

func ownerAndStandbyKilled(t *testing.T, l lab) {
	// With this interval, the tail is stored only when the standby changes.
	l.standby = true
	c := startInstances(t, l, 3, "--commit-interval", "1m", "--standby-wait", "1s")
	ranked, err := c.recovered(t.Context())
	must(t, err)
	traffic := startCast(t, c, castBacklog)
	must(t, traffic.awaitProgress(t.Context(), 5))
	must(t, ranked[1].replace(t.Context()))
	_, err = c.recovered(t.Context())
	must(t, err)
	must(t, traffic.awaitProgress(t.Context(), window+1))

	ranked = strandTail(t, c, traffic)
	ranked[1].freeze()
	ranked[0].kill()
	ranked[1].kill()
	killed, confirmed := time.Now(), confirmedSince(traffic, time.Time{})
	must(t, c.heal(t.Context()))
	must(t, traffic.awaitProgress(t.Context(), window+1))
	traffic.record(func() { // only now, since the last receipts of the old owner may have been read late
		for _, w := range traffic.history.Work {
			if w.Outcome == audit.Confirmed && w.Began.Before(killed) {
				w.Outcome = audit.InDoubt // it may be lost, though never in part
			}
		}
	})
	finishClean(t, traffic)
	wantWholeTailLost(t, confirmed, traffic.history.Deliveries)

	ranked, lostTails, err := c.byBacking(t.Context())
	must(t, err)
	log, err := ranked[0].Log()
	must(t, err)
	if lostTails != 1 || !bytes.Contains(log, []byte("taking over without the standby")) {
		t.Errorf("the API tells of %d lost tails, want 1; and the owner should have logged it:\n%s", lostTails, log)
	}
}

// strandTail cuts all instances off from the store at a moment when that lacks confirmed work, and returns them as byBacking does.
// It has to wait for such a moment, because the owner stores the tail whenever the standby is slow to answer.
func strandTail(t *testing.T, c cluster, traffic *load) cluster {
	ctx, cancel := context.WithTimeout(t.Context(), stuckAfter)
	defer cancel()
	puts := func() (n int64) {
		for _, in := range c {
			n += in.store.Counts()["PUT"].Requests
		}
		return n
	}
	blackout := func(on bool) {
		for _, in := range c {
			in.store.SetFaults(storeproxy.Faults{Blackout: on})
		}
	}
	for {
		before, since := puts(), time.Now()
		ranked, err := c.recovered(ctx)
		must(t, err)
		for len(confirmedSince(traffic, since)) == 0 {
			must(t, pause.For(ctx, pollInterval))
		}
		if blackout(true); puts() == before {
			return ranked
		}
		blackout(false)
	}
}

// confirmedSince returns the confirmed work that began after a time.
func confirmedSince(traffic *load, since time.Time) (confirmed []*audit.Work) {
	traffic.record(func() {
		for _, w := range traffic.history.Work {
			if w.Outcome == audit.Confirmed && w.Began.After(since) {
				confirmed = append(confirmed, w)
			}
		}
	})
	return confirmed
}

// wantWholeTailLost demands that nothing is kept which began after a loss had been confirmed.
func wantWholeTailLost(t *testing.T, confirmed []*audit.Work, deliveries []audit.Delivery) {
	var kept, lost []*audit.Work
	for _, w := range confirmed {
		if slices.ContainsFunc(deliveries, func(d audit.Delivery) bool { return d.ID == w.Sends[0].ID }) {
			kept = append(kept, w)
		} else {
			lost = append(lost, w)
		}
	}
	if len(kept) == 0 || len(lost) == 0 {
		t.Fatalf("%d sends and transactions are kept and %d lost, want some of each", len(kept), len(lost))
	}
	latest := slices.MaxFunc(kept, func(a, b *audit.Work) int { return a.Began.Compare(b.Began) })
	for _, w := range lost {
		if w.Settled.Before(latest.Began) {
			t.Errorf("%v is lost, and was confirmed before %v was sent, which is kept", w.Sends[0].ID, latest.Sends[0].ID)
		}
	}
}
