package cluster

import (
	"context"
	"time"
)

// Survey returns once the next Figures have true ages and sizes, or the store has taken too long over that.
func (n *Node) Survey(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a shard that ends meanwhile says nothing
	defer cancel()
	done := make(chan struct{})
	if _, owns := askLoop(ctx, n, func(o *owner) any { o.shard.Survey(func() { close(done) }); return nil }); owns {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
