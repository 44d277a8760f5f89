package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
)

func TestAStandbyKeepsTheBillLow(t *testing.T) {
	// The prices are those of S3 Standard, in USD for a month of one request a second.
	const period, write, read = 60, 12.96, 1.04
	for _, rate := range []int{1, 100} {
		for _, consumed := range []bool{true, false} {
			t.Run(fmt.Sprintf("%d a second, consumed %v", rate, consumed), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					a := w.startStandbys("a", "b")[0]
					if consumed {
						consume(t, a.hub, orders, func(*session.Output) {})
					}
					s := &sender{t: t, session: connect(t, a.hub)}
					go func() {
						for n := range rate * period {
							s.session.Send(message(s.session, orders, n+1, true, noise(n, 400)), 1, nil)
							s.session.Flush()
							time.Sleep(time.Second / time.Duration(rate))
						}
					}()
					requests := w.requestsIn(period * time.Second)
					writes := float64(requests[objstore.OpCreate]+requests[objstore.OpSwap]+requests[objstore.OpList]) / period
					reads := float64(requests[objstore.OpGet]+requests[objstore.OpGetRange]) / period
					t.Logf("%.2f writes and %.2f reads a second cost $%.0f", writes, reads, writes*write+reads*read)
					if writes*write+reads*read > 25 {
						t.Error("that is over $25")
					}
					time.Sleep(time.Second)
				})
			})
		}
	}
}
