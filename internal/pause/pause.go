// Package pause waits in a way that can be called off.
package pause

import (
	"context"
	"time"
)

// For returns after d, or sooner if ctx ends. Its error is the cause of ctx, if that has ended.
func For(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
