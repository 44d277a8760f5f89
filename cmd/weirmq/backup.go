package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weirmq/weirmq/broker"
)

type backupCommand struct {
	To        string   `arg:"" name:"store-url" help:"An empty store, or an earlier backup of this one: file://DIR, s3://BUCKET/PREFIX or minio://HOST:PORT/BUCKET/PREFIX."`
	Store     string   `placeholder:"URL" help:"Read this store itself in place of --url, with no need of a running broker."`
	NoHistory bool     `help:"Leave out the history's files."`
	API       apiFlags `embed:""`
}

// readsStore chooses between --store and --url. One that was typed beats the other's variable, and of two variables the URL wins.
func (c *backupCommand) readsStore(parsed *kong.Context) (bool, error) {
	typed := func(name string) bool {
		return slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == name && !p.Resolved })
	}
	if typed("store") && typed("url") {
		return false, errors.New("--store and --url both say what to back up; give one of them")
	}
	return typed("store") || c.Store != "" && !typed("url") && os.Getenv("WEIRMQ_URL") == "", nil
}

func (c *backupCommand) Run(ctx context.Context, parsed *kong.Context, stdio Stdio) error {
	direct, err := c.readsStore(parsed)
	if err != nil {
		return err
	}
	source, name := broker.Options{StoreURL: c.Store}, c.Store
	if !direct {
		c.API.keepAlive = true
		if err := c.API.prepare(); err != nil {
			return err
		}
		defer c.API.client.CloseIdleConnections()
		source, name = broker.Options{Store: apiStore{&c.API}}, "the broker at "+c.API.base.Host
	}
	told := time.Now()
	done, err := broker.Backup(ctx, source, broker.BackupOptions{StoreURL: c.To, NoHistory: c.NoHistory, Progress: func(r broker.BackupReport) {
		if time.Since(told) >= progressInterval {
			told = time.Now()
			fmt.Fprintf(stdio.Err, "%s of %s so far, in round %d\n", size(r.Bytes), size(r.TotalBytes), r.Rounds)
		}
	}})
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; any earlier backup is still usable, and the same command goes on from here")
	} else if err != nil {
		return err
	}
	return c.API.show(stdio.Out, done, func(r *report) {
		history := choose(done.HistoryFiles > 0, " and "+count(done.HistoryFiles, "file")+" of history", "")
		r.line("Backed up %s%s from %s: %s, for which %s were copied.", count(done.Messages, "message"), history, name, size(done.Bytes), size(done.CopiedBytes))
		r.line("To restore: weirmq serve --store %s", c.To)
	})
}
