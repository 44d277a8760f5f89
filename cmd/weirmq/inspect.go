package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/weirmq/weirmq/broker"
)

// shownIDs is how many lost messages of a holder are named outside JSON.
const shownIDs = 10

// storeFlags are those of the commands that work on a store without a broker.
type storeFlags struct {
	Store string `default:"${store}" placeholder:"URL" help:"The store, as given to serve (default ${store})."`
	JSON  bool   `name:"json" help:"Print the report as JSON."`
}

type inspectCommand struct {
	Flags storeFlags `embed:""`
}

func (c *inspectCommand) Run(ctx context.Context, stdio Stdio) error {
	report, err := broker.Inspect(ctx, broker.Options{StoreURL: c.Flags.Store})
	if err != nil {
		return err
	}
	if err := c.Flags.print(stdio.Out, report); err != nil {
		return err
	}
	if len(report.Damage) > 0 {
		return errors.New(`the store is damaged; restore the objects from a backup, or accept the loss with "weirmq repair"`)
	}
	return nil
}

type repairCommand struct {
	Flags storeFlags `embed:""`
	Yes   bool       `short:"y" help:"Accept the loss without being asked."`
}

func (c *repairCommand) Run(ctx context.Context, stdio Stdio) error {
	log := slog.New(slog.NewTextHandler(stdio.Err, &slog.HandlerOptions{Level: slog.LevelWarn}))
	var damaged bool
	var printErr error
	err := broker.Repair(ctx, broker.Options{StoreURL: c.Flags.Store, Logger: log}, func(report *broker.Inspection) bool {
		damaged, printErr = true, c.Flags.print(stdio.Out, report)
		return printErr == nil && (c.Yes || confirm(ctx, stdio, "Give up what is lost, for good?"))
	})
	switch {
	case errors.Is(err, broker.ErrDeclined):
		return errors.Join(printErr, fmt.Errorf(`%w; answer "yes", or give --yes`, err))
	case err != nil:
		return err
	case damaged:
		fmt.Fprintln(stdio.Err, "The store is repaired. Instances can be started.")
	default:
		fmt.Fprintln(stdio.Err, "No damage was found, so there is nothing to repair.")
	}
	return nil
}

// confirm asks before something that cannot be undone.
func confirm(ctx context.Context, stdio Stdio, question string) bool {
	fmt.Fprint(stdio.Err, question, ` Type "yes" to go on: `)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stdio.In).ReadString('\n') // no answer is a no
		answer <- strings.Trim(line, "\uFEFF \t\r\n")
	}()
	select {
	case line := <-answer:
		return strings.EqualFold(line, "yes")
	case <-ctx.Done():
		return false
	}
}

func (f *storeFlags) print(w io.Writer, report *broker.Inspection) error {
	if f.JSON {
		return printJSON(w, report)
	}
	var text strings.Builder
	state := "is running or has crashed"
	if report.Released {
		state = "stopped gracefully"
	}
	if report.Owner != "" {
		fmt.Fprintf(&text, "The last owner, %s, %s.\n", report.Owner, state)
	}
	fmt.Fprintf(&text, "Messages take %s in %s.\n", humanize.IBytes(uint64(report.Bytes)), count(report.Objects, "object"))
	if h := report.History; h != nil {
		fmt.Fprintf(&text, "The history takes %s in %s, with %s since %s.\n", size(h.Bytes), count(h.Files, "file"), count(h.Events, "event"), stamp(h.Oldest))
	}
	text.WriteByte('\n')
	if len(report.Holders) > 0 {
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "HOLDER\tMESSAGES\tSTORED")
		for _, h := range report.Holders {
			fmt.Fprintf(table, "%s\t%d\t%s\n", cell(h.Name), h.Messages, humanize.IBytes(uint64(h.Bytes)))
		}
		table.Flush()
		text.WriteByte('\n')
	}
	for _, d := range report.Damage {
		describeDamage(&text, d)
	}
	if len(report.Damage) == 0 {
		text.WriteString("No damage.\n")
	}
	_, err := io.WriteString(w, printable(text.String()))
	return err
}

func describeDamage(w io.Writer, d broker.Damage) {
	fmt.Fprintf(w, "DAMAGED %s: %s\n", d.Key, d.Problem)
	for _, loss := range d.Losses {
		fmt.Fprintf(w, "  %s loses %s\n", cell(loss.Holder), count(loss.Messages, "message"))
		for _, id := range loss.IDs[:min(len(loss.IDs), shownIDs)] {
			fmt.Fprintf(w, "    %s\n", cell(id))
		}
		if more := len(loss.IDs) - shownIDs; more > 0 {
			fmt.Fprintf(w, "    and %d more, which --json names\n", more)
		}
	}
	switch {
	case d.History != "":
		fmt.Fprintf(w, "  Lost with it: %s.\n", d.History)
	case d.Unknown != "":
		fmt.Fprintf(w, "  Not known: %s\n", d.Unknown)
	case len(d.Losses) == 0:
		fmt.Fprintln(w, "  No message is lost.")
	}
}
