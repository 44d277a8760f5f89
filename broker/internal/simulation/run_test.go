package simulation

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/session"
)

const (
	steps     = 700
	unlimited = math.MaxInt16 // as a prefetch
	// settling covers a takeover, the grace for a lost instance, and a round of checkpoint, collection and compaction.
	settling = 15 * time.Second
)

// plan says which run to make.
type plan struct {
	seed    uint64
	confirm cluster.Confirm
	script  script
	defeat  defeat
	// cramped has backlogs paged out and read back all the time. That hurries the bucket, and leaves a standby little to do.
	cramped   bool
	recording bool
}

type script func(*applications)

// outcome is what came of a run.
type outcome struct {
	violations []violation
	history    []line
	missing    int
}

func simulate(t *testing.T, p plan) (result outcome) {
	t.Helper()
	limit := "64mb"
	if p.cramped {
		limit = "64kb"
	}
	path := filepath.Join(t.TempDir(), "activemq.xml")
	if err := os.WriteFile(path, fmt.Appendf(nil, brokerXML, limit), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, report, err := config.Load(path, config.Options{})
	if err != nil || report.Refused() {
		t.Fatalf("loading the configuration: %v %v", err, report)
	}
	synctest.Test(t, func(*testing.T) {
		a := &applications{model: &model{world: newWorld(p, settings)}}
		a.start()
		a.pass(recovery)
		a.drain(news) // makes the durable subscription
		p.script(a)
		result = outcome{a.violations, a.history, a.missing}
		for _, c := range a.clients {
			c.giveUp()
		}
		a.world.end()
	})
	return result
}

// atRandom is the script in which anything may happen.
func atRandom(a *applications) {
	a.bucket.flaky = a.random.IntN(2) == 0
	for step := 0; step < steps && len(a.violations) == 0; step++ {
		switch n := a.random.IntN(200); {
		case n < 135:
			a.act()
		case n < 186:
			a.pass(between(a.random, 0, 10*a.bucket.slowest))
		case n < 192:
			a.pass(between(a.random, 0, 2*time.Second))
		case n < 199:
			a.strike()
		default:
			a.settle()
		}
		a.pass(between(a.random, time.Microsecond, 500*time.Microsecond))
	}
	if len(a.violations) == 0 {
		a.finish()
	}
}

// pass lets time pass while clients listen.
func (a *applications) pass(d time.Duration) {
	for ; d > 0; d -= time.Second / 2 {
		a.run(min(d, time.Second/2))
		a.observe()
	}
	a.checkLog()
}

// settle waits for the faults to heal, and then wants everything done that can be.
func (a *applications) settle() {
	flaky := a.bucket.flaky
	for a.bucket.flaky = false; a.unhealed > 0; {
		a.pass(time.Second)
	}
	for _, c := range a.clients {
		if c.admitted {
			a.sync(c)
		}
	}
	if a.pass(settling); a.confirm == cluster.ByStandby {
		a.pass(standbyWait)
	}
	a.checkProgress()
	a.bucket.flaky = flaky
}

// finish drains every place, and compares what comes out with what the model has.
func (a *applications) finish() {
	a.bucket.flaky = false
	a.settle()
	for len(a.failingOver) > 0 {
		a.failOver(a.failingOver[0])
	}
	a.settle()
	a.drainAll()
	a.audit()

	a.pass(2 * settling)
	used, stored := askOwner(a, (*cluster.Node).Figures).MemoryUsed, a.bucket.size()
	a.expect(used == 0, leaked, "%d bytes of memory are in use with no message left", used)
	a.expect(stored < a.written/20+16<<10, leaked, "the store keeps %d of %d bytes with no message left", stored, a.written)
}

func (a *applications) drainAll() {
	for _, c := range slices.Clone(a.clients) {
		a.hangUp(c)
	}
	c := a.connect(session.Login{})
	a.pass(recovery)
	a.decide(c)
	a.pass(recovery)
	a.expect(len(a.undecided) == 0, stuck, "%d branches cannot be decided", len(a.undecided))
	for _, place := range slices.Concat(queues, []string{news, deadLetters}) {
		a.drain(place)
	}
}

func (a *applications) drain(place string) {
	c := a.connect(session.Login{ClientID: durableID})
	if a.pass(3 * time.Second); !a.expect(c.admitted, stuck, "%s cannot log in", c.name) {
		return
	}
	r := a.subscribe(c, &reader{place: place, prefetch: unlimited})
	a.pass(5 * time.Second)
	a.expect(r.subscribed, stuck, "%s cannot subscribe", r.name)
	a.checkDrainOrder(r)
	for _, d := range r.prefetched {
		d.drained = true
	}
	r.Ack(session.Ack{Last: session.AllSeen}, nil)
	a.hangUp(c)
	a.pass(time.Second)
}
