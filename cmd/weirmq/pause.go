package main

import (
	"context"
	"net/http"
)

// queueSwitch is what pause and resume take.
type queueSwitch struct {
	Queue string   `arg:"" help:"A queue's name."`
	API   apiFlags `embed:""`
}

type (
	pauseCommand  struct{ queueSwitch }
	resumeCommand struct{ queueSwitch }
)

func (c *pauseCommand) Run(ctx context.Context, stdio Stdio) error {
	return c.set(ctx, stdio, true, "Paused %s. It takes messages and gives out none, until weirmq resume.")
}

func (c *resumeCommand) Run(ctx context.Context, stdio Stdio) error {
	return c.set(ctx, stdio, false, "Resumed %s.")
}

func (s *queueSwitch) set(ctx context.Context, stdio Stdio, paused bool, done string) error {
	if _, err := s.API.call(ctx, http.MethodPost, choose(paused, "destinations/pause", "destinations/resume"), query("destination", s.Queue), nil, nil); err != nil {
		return err
	}
	return s.API.show(stdio.Out, map[string]bool{"paused": paused}, func(r *report) { r.line(done, s.Queue) })
}
