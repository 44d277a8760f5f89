package cluster

import (
	"strings"
	"testing"
	"time"
)

func TestAFullStoreTakesWhatTheStandbyHasConfirmed(t *testing.T) {
	for name, tc := range map[string]struct {
		atOnce, size int
		epoch        uint64
	}{
		"a second of traffic is in the tail": {3, 100 << 10, 1},
		"a message is larger than any tail":  {1, 7 << 20, 2},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				store := w.makeStrict(0, 14<<20)
				small := func(_ *host, o *Options) { o.Memory = 8 << 20 }
				a := w.launch("a", failingSends, inZone("a"), small).ready(time.Second)
				b := w.launch("b", failingSends, inZone("b"), small).ready(time.Second)
				time.Sleep(time.Second)
				a.wantStandby("b")
				s := &sender{t: t, session: connect(t, b.hub)}
				for s.send(1, 1)+s.send(tc.atOnce, tc.size) == 0 {
					time.Sleep(100 * time.Millisecond)
				}
				time.Sleep(5 * time.Second)
				if c := a.confirmation(); !strings.Contains(c.Fallback, "full") || a.epoch() != tc.epoch {
					t.Errorf("the owner confirms as %+v in epoch %d, want %d", c, a.epoch(), tc.epoch)
				}
				s.wantConsumed(b.hub)
				store.quota.Store(0)
				time.Sleep(time.Minute)
				a.wantStandby("b")
				a.wantLogged("the store has room again", 1)
			})
		})
	}
}
