package main

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

const (
	longestWait  = "longest wait for a receipt, ms"
	takeoverGoal = "under 500 ms killed, under 3,000 ms frozen"
)

// takeover harms the owner half way through the sends of a waiting producer on another instance.
func takeover(harm func(owner *rig.Process) error) driver {
	return func(ctx context.Context, t *target, d time.Duration) ([]figure, error) {
		spec := persistent(waiting(1), func(s *load.Spec) { s.Duration = d })
		load.Pool(spec.Size) // made before the time runs
		harmed := make(chan error, 1)
		time.AfterFunc(d/2, func() { harmed <- harm(t.owner().Process) })
		result, err := runLoad(ctx, t.front().STOMP, spec)
		return []figure{
			{longestWait, millis(result.Receipt.Percentile(100))},
			{receiptP50, millis(result.Receipt.Percentile(50))},
		}, errors.Join(err, <-harmed)
	}
}

func kill(p *rig.Process) error {
	p.Kill()
	return nil
}
