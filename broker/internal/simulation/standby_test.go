package simulation

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/state"
)

const (
	standbyInterval = time.Second
	standbyWait     = 10 * time.Second
	// oldestTail is how long before the owner's end a batch may have been confirmed, and not be stored.
	oldestTail = standbyInterval + 2*time.Second
	// announcement is how the log says that a tail may be lost.
	announcement = "taking over without the standby"
)

// ownerAndStandby returns the standby that head names, and the owner that named it. The promise needs one of the two.
func (w *world) ownerAndStandby() (owner, standby *instance) {
	named := w.bucket.head.Standby
	if named.Instance == "" {
		return nil, nil
	}
	return w.everybody[w.bucket.owners[named.Epoch]], w.everybody[named.Instance]
}

func (in *instance) isSound() bool { return in.serves() && !time.Now().Before(in.impairedUntil) }

// mayTake reports whether a fault would leave the other of owner and standby to keep the tail.
func (w *world) mayTake(in *instance) bool {
	switch owner, standby := w.ownerAndStandby(); in {
	case owner:
		return standby.isSound()
	case standby:
		return owner.isSound() && w.bucket.head.Owner == owner.name
	}
	return true
}

// A blow strikes a busy cluster whose standby confirms.
type blow func(a *applications, owner, standby *instance)

// busyFor keeps the clients at work.
func (a *applications) busyFor(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		a.act()
		a.pass(between(a.random, time.Microsecond, 60*time.Millisecond))
	}
}

func (a *applications) leadUpTo(strike blow) {
	a.busyFor(between(a.random, 4*time.Second, 6*time.Second))
	owner := a.everybody[a.bucket.head.Owner]
	a.lastFault = time.Now()
	strike(a, owner, a.everybody[a.confirmation().Standby])
}

func (a *applications) confirmation() cluster.Confirmation {
	return askOwner(a, (*cluster.Node).Confirmation)
}

func askOwner[T any](a *applications, ask func(*cluster.Node, context.Context) (T, bool)) T {
	answers, owner := make(chan T, 1), a.everybody[a.bucket.head.Owner]
	go func() {
		answer, _ := ask(owner.node, context.Background())
		answers <- answer
	}()
	for len(answers) == 0 {
		a.run(time.Millisecond)
	}
	return <-answers
}

// surviving plays a blow that must lose nothing.
func surviving(strike blow) script {
	return func(a *applications) {
		a.leadUpTo(strike)
		a.busyFor(2 * time.Second)
		a.finish()
	}
}

// losingTheTail plays a blow that takes owner and standby, and wants no more lost than a whole tail, and that announced.
func losingTheTail(strike blow) script {
	return func(a *applications) {
		var struck time.Time
		var passedOver *instance
		a.leadUpTo(func(a *applications, owner, standby *instance) {
			struck, passedOver, a.tailAtRisk = time.Now(), standby, true
			for _, w := range a.works {
				w.promised = w.state == confirmed && w.branch == nil
			}
			strike(a, owner, standby)
		})
		for a.unhealed > 0 {
			a.pass(time.Second)
		}
		a.pass(standbyWait + settling)
		a.drainAll()

		missing := a.auditTail(struck)
		announced := len(a.announcements) > 0 && len(a.confirmation().LostTails) > 0
		a.expect(announced || len(missing) == 0, lost, "%d messages are lost, and nobody says so", len(missing))
		if !passedOver.isDead() {
			a.wantFound(missing)
		}
		a.missing = len(missing)
	}
}

// auditTail returns the confirmed messages that are gone.
func (m *model) auditTail(struck time.Time) (missing []*entry) {
	kept, undone := map[*work]bool{}, map[*work]bool{}
	for _, e := range m.entries {
		if !e.persistent || e.subscriber != nil || e.expiration != 0 || e.work.branch != nil {
			continue
		}
		var ends []*work
		for _, d := range e.deliveries {
			if d.end != nil && (d.end.state != failed || d.end.branch != nil) {
				ends = append(ends, d.end)
			}
		}
		switch there := e.drained || e.dead; {
		case there:
			kept[e.work] = true
		case len(ends) == 0:
			if undone[e.work] = true; e.work.promised {
				missing = append(missing, e)
			}
		}
		if len(ends) == 1 && ends[0].transacted && ends[0].branch == nil {
			if e.drained {
				undone[ends[0]] = true
			} else if e.work.promised && struck.Sub(e.work.answered) > oldestTail {
				kept[ends[0]] = true
			}
		}
	}
	for _, w := range m.works {
		m.expect(!kept[w] || !undone[w], torn, "only a part of %s is left", w.name)
		if !undone[w] || !w.promised {
			continue
		}
		m.expect(struck.Sub(w.answered) <= oldestTail, lost, "%s is gone, though it was confirmed %v before the blow", w.name, struck.Sub(w.answered))
		if i := slices.IndexFunc(m.works, func(later *work) bool { return kept[later] && later.promised && later.asked.After(w.answered) }); i >= 0 {
			m.expect(false, torn, "%s is gone, and the later %s is not", w.name, m.works[i].name)
		}
	}
	return missing
}

func (a *applications) wantFound(missing []*entry) {
	c := a.connect(session.Login{})
	a.pass(time.Second)
	a.subscribe(c, &reader{place: state.LostAndFound, prefetch: unlimited})
	a.pass(5 * time.Second)
	for _, e := range missing {
		a.expect(e.found, lost, "%v is not in %s", e, state.LostAndFound)
	}
}

// checkLog takes an error for a broken promise, unless it announces a tail whose standby has really gone.
func (m *model) checkLog() {
	for _, text := range m.loggedErrors {
		if strings.HasPrefix(text, announcement) && (m.tailAtRisk || m.namesTheDead(text)) {
			m.announcements = append(m.announcements, text)
		} else {
			m.expect(false, alarmed, "%s", text)
		}
	}
	m.loggedErrors = nil
}

// namesTheDead covers an instance that died while the swap that names it was on its way, and so held nothing.
func (w *world) namesTheDead(announced string) bool {
	_, rest, _ := strings.Cut(announced, " standby=")
	name, _, _ := strings.Cut(rest, " ")
	return w.everybody[name].isDead()
}

func killBoth(a *applications, owner, standby *instance) {
	a.restart(owner)
	a.restart(standby)
}

func killOwnerAndFreezeStandby(a *applications, owner, standby *instance) {
	a.restart(owner)
	a.freezeFor(2*standbyWait, standby)
}

func TestOwnerAndStandbyTakeOnlyAWholeTailWithThem(t *testing.T) {
	for name, strike := range map[string]blow{"both killed": killBoth, "standby frozen": killOwnerAndFreezeStandby} {
		t.Run(name, func(t *testing.T) {
			var missing int
			forSeeds(t, func(t *testing.T, seed uint64) {
				missing += wantNoViolation(t, plan{seed: seed, confirm: cluster.ByStandby, script: losingTheTail(strike)}).missing
			})
			if missing == 0 {
				t.Error("no tail was lost, so nothing was shown")
			}
		})
	}
}
