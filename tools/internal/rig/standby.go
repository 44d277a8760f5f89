package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weirmq/internal/pause"
)

// Backing is a cluster's standby, while that confirms.
type Backing struct {
	Standby   string // the address that it advertises
	LostTails int    // that the cluster has announced so far
}

// AwaitStandby waits until the instance's cluster confirms by a standby.
func (b *Broker) AwaitStandby(ctx context.Context) (Backing, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for why := error(nil); ; {
		backing, err := b.backing(ctx)
		if err == nil {
			return backing, nil
		}
		if ctx.Err() == nil {
			why = err
		}
		if err := pause.For(ctx, 20*time.Millisecond); err != nil {
			return backing, fmt.Errorf("no standby confirms: %w", errors.Join(why, err))
		}
	}
}

func (b *Broker) backing(ctx context.Context) (Backing, error) {
	page, err := b.get(ctx, "/api/v1/instances")
	if err != nil {
		return Backing{}, err
	}
	type confirmation struct {
		Standby, Fallback string
		LostTails         []any
	}
	var instances struct {
		Items []struct {
			ID, Address, Problem string
			Confirmation         *confirmation
		}
	}
	if err := json.Unmarshal([]byte(page), &instances); err != nil {
		return Backing{}, err
	}
	var owners confirmation
	for _, in := range instances.Items {
		if in.Confirmation != nil {
			owners = *in.Confirmation
		}
	}
	for _, in := range instances.Items {
		if in.ID == owners.Standby && in.Problem == "" && owners.Fallback == "" {
			return Backing{in.Address, len(owners.LostTails)}, nil
		}
	}
	return Backing{}, fmt.Errorf("the instances are %s", page)
}
