//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"

	"github.com/parquet-go/parquet-go"

	"github.com/weirmq/weirmq/tools/chaos/internal/audit"
)

// parquetRow is the columns of docs/history.md that the audit needs.
type parquetRow struct {
	Event        string `parquet:"event"`
	MessageID    string `parquet:"message_id,optional"`
	Destination  string `parquet:"destination"`
	Subscription string `parquet:"subscription,optional"`
	Holders      []struct {
		Destination  string `parquet:"destination"`
		Subscription string `parquet:"subscription,optional"`
	} `parquet:"holders,list"`
	Body []byte `parquet:"body,optional"`
}

// isEmpty reports whether every message has met its fate, and so has a row for that.
func (c cluster) isEmpty(ctx context.Context) bool {
	var held struct{ Waiting, InFlight, Scheduled, Prepared int }
	return c[0].Ask(ctx, http.MethodGet, "overview", &held) == nil && held.Waiting+held.InFlight+held.Scheduled+held.Prepared == 0
}

// auditHistory stops the cluster, which writes the last file, and adds to a report what the files get wrong.
func (c cluster) auditHistory(ctx context.Context, seen *audit.History, report audit.Report, out io.Writer) error {
	ranked, _, err := c.byRole()
	if err != nil {
		return err
	}
	for _, in := range ranked.from(1) { // the owner last
		if err := in.Stop(); err != nil {
			return err
		}
	}
	var rows []audit.Row
	files, checker := 0, bodies().Checker()
	err = c[0].bucket.Read(ctx, "history/events/", func(data []byte) error {
		read, err := parquet.Read[parquetRow](bytes.NewReader(data), int64(len(data)))
		for _, r := range read {
			id, intact := checker.Check(r.Body)
			row := audit.Row{Event: r.Event, MessageID: r.MessageID, At: r.Destination + " " + r.Subscription,
				ID: audit.ID{Producer: id.Producer, Seq: id.Seq}, Intact: intact}
			for _, h := range r.Holders {
				row.Holders = append(row.Holders, h.Destination+" "+h.Subscription)
			}
			rows = append(rows, row)
		}
		files++
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "The history has %d rows in %d files.\n", len(rows), files)
	maps.Copy(report.Findings, audit.CheckRows(seen, rows))
	return c.crashed()
}
