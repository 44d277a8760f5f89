package main

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// report is text for a terminal. Whatever it is given stays in its line and column.
type report struct{ strings.Builder }

func (r *report) line(format string, args ...any) {
	r.WriteString(cell(fmt.Sprintf(format, args...)) + "\n")
}

// table adds rows under a heading whose columns are separated by commas.
func (r *report) table(heading string, rows [][]any) {
	table := tabwriter.NewWriter(r, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(heading, ",", "\t"))
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = cmp.Or(cell(fmt.Sprint(value)), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	table.Flush()
}

// size is a number of bytes.
type size uint64

func (s size) String() string { return humanize.IBytes(uint64(s)) }

// shorten cuts text to about so many characters.
func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return text
}

func choose(holds bool, yes, no string) string {
	if holds {
		return yes
	}
	return no
}
