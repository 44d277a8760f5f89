package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weirmq/internal/pause"
	"github.com/weirmq/weirmq/tools/bench/internal/load"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

type backupCheck struct {
	Backups int           `default:"3" help:"How many to take, each over the one before. The last is restored."`
	Every   time.Duration `default:"5s" help:"The pause before each."`
}

func (b *backupCheck) Run(ctx context.Context, c *capacityCommand) error {
	if c.Broker != "weirmq" || b.Backups < 1 {
		return errors.New("this check is for WeirMQ, and needs at least one backup")
	}
	return c.check(ctx, weirMQ{}, b.drive, 0)
}

// backedUp is a load with what the latest backup must have of it.
type backedUp struct {
	*load.Load
	queue  string
	backup load.Backup
}

func (b *backupCheck) drive(ctx context.Context, t *target, _ time.Duration) ([]figure, error) {
	// The main load's consumers keep up and leave little to copy, so a backlog grows in the same segments.
	busy, busyErr := load.New(persistent(func(s *load.Spec) { s.Duration = time.Hour }))
	unread, unreadErr := load.New(persistent(func(s *load.Spec) { s.Name, s.Producers, s.Rate, s.Duration = "unread", 4, 2000, time.Hour }))
	if err := errors.Join(busyErr, unreadErr); err != nil {
		return nil, err
	}
	loads, vault := []*backedUp{{Load: busy, queue: "bench"}, {Load: unread, queue: "unread"}}, "file://"+filepath.Join(t.dir, "backup")
	var ran load.Result
	var figures []figure
	tasks, running := errgroup.WithContext(ctx)
	tasks.Go(func() (err error) { ran, err = busy.Run(running, t.front().STOMP); return err })
	tasks.Go(func() (err error) { _, err = unread.Fill(running, t.front().STOMP); return err })
	tasks.Go(func() (err error) {
		defer busy.Finish()
		defer unread.Finish()
		figures, err = b.takeBackups(running, t, vault, loads)
		return err
	})
	if err := tasks.Wait(); err != nil {
		return figures, err
	}
	audited, err := auditBackup(ctx, t, vault, loads)
	return append(append(figures, figure{deliveryRate, float64(ran.Delivered) / ran.Elapsed.Seconds()}), audited...), err
}

func (b *backupCheck) takeBackups(ctx context.Context, t *target, vault string, loads []*backedUp) (figures []figure, err error) {
	for n := 1; n <= b.Backups; n++ {
		if err := pause.For(ctx, b.Every); err != nil {
			return figures, err
		}
		for _, l := range loads {
			l.backup.Began = l.Moment()
		}
		began, command := time.Now(), exec.CommandContext(ctx, t.lab.binary, "backup", vault, "--json", "--url", t.front().HTTP)
		command.Env, command.Stderr = []string{}, os.Stderr
		out, err := command.Output()
		var report struct{ Bytes, CopiedBytes, Rounds int64 }
		if err == nil {
			err = json.Unmarshal(out, &report)
		}
		if err != nil {
			return figures, fmt.Errorf("backup %d: %w", n, err)
		}
		for _, l := range loads {
			l.backup.Ended = l.Moment()
		}
		name := fmt.Sprintf("backup %d, ", n)
		figures = append(figures, figure{name + "ms", millis(time.Since(began))}, figure{name + "rounds", float64(report.Rounds)},
			figure{name + "MB", megabytes(report.Bytes)}, figure{name + "MB copied", megabytes(report.CopiedBytes)})
	}
	return figures, nil
}

func auditBackup(ctx context.Context, t *target, vault string, loads []*backedUp) (figures []figure, err error) {
	if err := (weirMQ{}).startInstance(ctx, t, rig.Store{URL: vault}); err != nil {
		return nil, err
	}
	restored := t.brokers[len(t.brokers)-1]
	for _, l := range loads {
		var listing struct{ Items []struct{ Waiting int64 } }
		if err := restored.Ask(ctx, http.MethodGet, "destinations?destination="+l.queue, &listing); err != nil {
			return figures, err
		}
		for _, queue := range listing.Items {
			l.backup.Messages += queue.Waiting
		}
		drained, err := l.DrainBackup(ctx, restored.STOMP, l.backup)
		if err != nil {
			return figures, fmt.Errorf("the restored queue %s: %w", l.queue, err)
		}
		figures = append(figures, figure{"restored to " + l.queue + ", all correct", float64(drained.Delivered)})
	}
	return figures, nil
}
