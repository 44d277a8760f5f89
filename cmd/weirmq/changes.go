package main

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// runningChanges is the changes that are under way, on all instances.
type runningChanges struct {
	Items []struct {
		ID, Action, Target, User, Instance string
		DryRun                             bool
		Started                            time.Time
		Count                              int
	}
	Warning string
}

type changesCommand struct {
	API apiFlags `embed:""`
}

func (c *changesCommand) Run(ctx context.Context, stdio Stdio) error {
	var running runningChanges
	answer, err := c.API.get(ctx, "changes", nil, &running)
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, answer, func(r *report) {
		var rows [][]any
		for _, c := range running.Items {
			rows = append(rows, []any{c.ID, c.Action + choose(c.DryRun, " (dry run)", ""), c.User, c.Instance, c.Started.Format(time.RFC3339), c.Count, shorten(c.Target, 120)})
		}
		if len(rows) == 0 {
			r.line("No change is under way.")
		} else {
			r.table("CHANGE,ACTION,USER,INSTANCE,STARTED,SO FAR,TARGET", rows)
		}
		if running.Warning != "" {
			r.line("Changes may be missing: %s", running.Warning)
		}
	})
}

type cancelCommand struct {
	Change string   `arg:"" help:"A change's id, as weirmq changes lists it."`
	API    apiFlags `embed:""`
}

func (c *cancelCommand) Run(ctx context.Context, stdio Stdio) error {
	if err := cancelChange(ctx, &c.API, c.Change); err != nil {
		return err
	}
	return c.API.show(stdio.Out, map[string]bool{"cancelled": true}, func(r *report) { r.line("Cancelled %s. What it has done stays done.", c.Change) })
}

func cancelChange(ctx context.Context, api *apiFlags, id string) error {
	_, err := api.call(ctx, http.MethodDelete, "changes", query("id", id), nil, nil)
	return err
}

// showProgress tells a change's count now and then, until stop is called.
func showProgress(ctx context.Context, api *apiFlags, id string, tell func(count int)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ticks := time.Tick(progressEvery); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			var running runningChanges
			_, _ = api.get(ctx, "changes", nil, &running) // the change itself reports a failure
			for _, c := range running.Items {
				if c.ID == id {
					tell(c.Count)
				}
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}
