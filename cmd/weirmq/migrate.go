package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker"
)

type migrateCommand struct {
	ActiveMQ    string   `arg:"" name:"activemq" help:"ActiveMQ's OpenWire address: tcp://HOST:PORT or ssl://HOST:PORT."`
	Destination []string `placeholder:"PATTERN" help:"Move only these, such as orders.> or topic://news. May be repeated."`
	Back        bool     `help:"Move queues and the schedule from WeirMQ to ActiveMQ."`
	DryRun      bool     `help:"List what would move and what cannot, and change nothing."`
	Yes         bool     `short:"y" help:"Do not ask first."`
	JSON        bool     `name:"json" help:"Print JSON."`

	WeirMQ string     `group:"Connection" name:"broker" default:"tcp://127.0.0.1:61616" placeholder:"ADDR" help:"The OpenWire address of any WeirMQ instance (default tcp://127.0.0.1:61616)."`
	Login  loginFlags `embed:""`

	OldUser       string `group:"Connection to ActiveMQ" placeholder:"NAME" help:"User name, or NAME:PASSWORD."`
	OldPassword   string `group:"Connection to ActiveMQ" placeholder:"SECRET" help:"Password."`
	OldCA         string `group:"Connection to ActiveMQ" name:"old-ca" placeholder:"FILE" help:"PEM authorities to trust in place of the system's."`
	OldClientCert string `group:"Connection to ActiveMQ" placeholder:"FILE" help:"PEM certificate to show."`
	OldClientKey  string `group:"Connection to ActiveMQ" placeholder:"FILE" help:"PEM key of that certificate."`
}

// migrationEnd takes an address without a scheme or a port too.
func migrationEnd(address string, login loginFlags) (end broker.MigrationEnd, err error) {
	scheme, host, hasScheme := strings.Cut(strings.TrimSpace(address), "://")
	if !hasScheme {
		scheme, host = "tcp", scheme
	}
	if _, _, err := net.SplitHostPort(host); err != nil {
		host = net.JoinHostPort(strings.Trim(host, "[]/"), "61616")
	}
	if end.TLS, err = login.tlsConfig(); end.TLS != nil || strings.EqualFold(scheme, "tls") {
		scheme = "ssl"
	}
	end.URL = strings.ToLower(scheme) + "://" + host
	end.User, end.Password = login.credentials()
	return end, err
}

func (c *migrateCommand) plan(ctx context.Context) (*broker.Migration, error) {
	old, err := migrationEnd(c.ActiveMQ, loginFlags{User: c.OldUser,
		proofFlags: proofFlags{Password: c.OldPassword, CA: c.OldCA, ClientCert: c.OldClientCert, ClientKey: c.OldClientKey}})
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "--c", "--old-c"))
	}
	own, err := migrationEnd(c.WeirMQ, c.Login)
	if err != nil {
		return nil, err
	}
	return broker.PlanMigration(ctx, broker.MigrationOptions{ActiveMQ: old, WeirMQ: own, Back: c.Back, Destinations: c.Destination})
}

func (c *migrateCommand) sides() (source, target string) {
	if c.Back {
		return "WeirMQ", "ActiveMQ"
	}
	return "ActiveMQ", "WeirMQ"
}

func (c *migrateCommand) Run(ctx context.Context, stdio Stdio) error {
	m, err := c.plan(ctx)
	if ctx.Err() != nil {
		err = errInterrupted
	}
	if err != nil {
		return fmt.Errorf("%w; nothing was moved", err)
	}
	defer m.Close()
	source, target := c.sides()
	if c.DryRun {
		return errors.Join(c.print(stdio.Out, m.Items(), c.describePlan), staying(m.Items(), "would stay at "+source))
	}
	if !c.Yes {
		var r report
		c.describePlan(&r, m.Items())
		if fmt.Fprint(stdio.Err, r.String()); !confirm(ctx, stdio, fmt.Sprintf("Move these from %s to %s?", source, target)) {
			return errors.New("nothing was moved; --yes goes on without asking")
		}
	}
	stop := showMoved(stdio.Err, m)
	err = m.Run(ctx)
	if stop(); err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	if err != nil {
		err = fmt.Errorf("%w; nothing is lost, and the same command goes on from here", err)
	}
	return errors.Join(c.print(stdio.Out, m.Items(), c.describeOutcome), err, staying(m.Items(), "stayed at "+source))
}

func showMoved(w io.Writer, m *broker.Migration) (stop func()) {
	done, began := make(chan struct{}), time.Now()
	var showing sync.WaitGroup
	showing.Go(func() {
		for ticks := time.Tick(2 * time.Second); ; {
			select {
			case <-ticks:
				fmt.Fprintf(w, "%s moved in %v\n", count(m.Moved(), "message"), time.Since(began).Round(time.Second))
			case <-done:
				return
			}
		}
	})
	return func() { close(done); showing.Wait() }
}

func staying(items []broker.MigrationItem, what string) error {
	n := 0
	for _, it := range items {
		if it.Stays != "" {
			n++
		}
	}
	if n == 0 {
		return nil
	}
	return fmt.Errorf("%d of %s %s, wholly or in part", n, count(len(items), "item"), what)
}

func (c *migrateCommand) print(w io.Writer, items []broker.MigrationItem, describe func(*report, []broker.MigrationItem)) error {
	return (&apiFlags{askFlags: askFlags{JSON: c.JSON}}).show(w, map[string]any{"items": items}, func(r *report) { describe(r, items) })
}

func nameOfItem(it broker.MigrationItem) string {
	if it.ClientID != "" {
		return fmt.Sprintf("%s/%s on %s", it.ClientID, it.Name, it.Destination)
	}
	return it.Destination + it.Name
}

func (c *migrateCommand) describePlan(r *report, items []broker.MigrationItem) {
	var rows [][]any
	for _, it := range items {
		rows = append(rows, []any{it.Kind, nameOfItem(it), it.Found, shorten(it.Selector, 40), choose(it.Stays == "", "moves", "STAYS: "+it.Stays)})
	}
	tabulateItems(r, "KIND,NAME,MESSAGES,SELECTOR,PLAN", rows)
}

func (c *migrateCommand) describeOutcome(r *report, items []broker.MigrationItem) {
	source, target := c.sides()
	var rows [][]any
	moved := 0
	for _, it := range items {
		rows, moved = append(rows, []any{it.Kind, nameOfItem(it), it.Moved, it.Left, it.Target, it.Stays}), moved+it.Moved
	}
	tabulateItems(r, strings.ToUpper("kind,name,moved,left at "+source+",now at "+target+",why it stays"), rows)
	r.line("Moved %s to %s.", count(moved, "message"), target)
}

func tabulateItems(r *report, heading string, rows [][]any) {
	if len(rows) == 0 {
		r.line("There is nothing to move.")
	} else {
		r.table(heading, rows)
	}
}
