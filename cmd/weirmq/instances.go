package main

import (
	"cmp"
	"context"
	"time"
)

type instancesCommand struct {
	API apiFlags `embed:""`
}

// confirmation is how the owner confirms.
type confirmation struct {
	Mode, Standby, Fallback string
	TailBytes               size
	TailAge                 float64
	LostTails               []struct {
		Standby string
		Noticed int64
	}
}

func (c *instancesCommand) Run(ctx context.Context, stdio Stdio) error {
	var page struct {
		Items []struct {
			ID, Address, Zone, Version, Confirm, ConfigDigest, Problem string

			Owner        bool
			Started      time.Time
			Connections  int
			Confirmation confirmation
		}
	}
	answer, err := c.API.get(ctx, "instances", nil, &page)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, func(r *report) {
		var rows [][]any
		var owner confirmation
		for _, in := range page.Items {
			if in.Owner { // it comes first
				owner = in.Confirmation
			}
			rows = append(rows, []any{in.ID, choose(in.Owner, "owner", choose(in.ID == owner.Standby, "standby", "follower")), in.Address, in.Zone,
				in.Version, in.Started.UTC().Format(time.RFC3339), in.Connections, shorten(in.ConfigDigest, 16), in.Problem})
		}
		r.table("INSTANCE,ROLE,PEER ADDRESS,ZONE,VERSION,STARTED,CONNECTIONS,CONFIGURATION,PROBLEM", rows)
		owner.report(r)
		for _, in := range page.Items {
			if cmp.Or(in.Confirm, "store") != cmp.Or(owner.Mode, "store") {
				r.line("%s has --confirm %s, and follows the owner's mode.", in.ID, in.Confirm)
			}
		}
	})
}

func (c confirmation) report(r *report) {
	switch {
	case c.Mode != "standby":
		r.line("The bucket confirms.")
	case c.Fallback != "":
		r.line("The bucket confirms in place of a standby: %s.", c.Fallback)
	default:
		r.line("The standby confirms. The bucket is %s and %.1f s behind.", c.TailBytes, c.TailAge)
	}
	for _, lost := range c.LostTails {
		r.line("At %s an owner took over without the standby, %s. What was confirmed just before may be lost; see the queue lost+found.",
			time.UnixMilli(lost.Noticed).UTC().Format(time.RFC3339), lost.Standby)
	}
}
