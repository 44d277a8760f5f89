package cluster

import (
	"slices"
	"testing"
	"time"
)

func TestSurvivorsRememberWhoLeftAndHow(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		hosts := w.start("a", "b", "c", "d", "e")
		hosts[4].stop()
		time.Sleep(time.Second)
		hosts[3].kill()
		time.Sleep(time.Second)
		want := func(witnesses []*host, want ...Departure) {
			t.Helper()
			var all []Departure
			for _, h := range witnesses {
				all = append(all, h.Departures()...)
			}
			if got := MergeDepartures(all); !slices.EqualFunc(got, want, func(a, b Departure) bool { a.Time = b.Time; return a == b }) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
		want(hosts[:3], Departure{Instance: "d"}, Departure{Instance: "e", Graceful: true})

		hosts[0].kill()
		time.Sleep(5 * time.Second)
		second := wantOwner(t, 2, hosts[1:3]...)
		crash := Departure{Instance: "a", Successor: second.id, Epoch: 2}
		want(hosts[1:3], crash)

		second.stop()
		time.Sleep(5 * time.Second)
		last := slices.DeleteFunc(slices.Clone(hosts[1:3]), func(h *host) bool { return h == second })
		want(last, Departure{Instance: second.id, Graceful: true, Successor: last[0].id, Epoch: 3}, crash)
	})
}
