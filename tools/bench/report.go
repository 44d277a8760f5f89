package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// figure is one measurement. Its name holds the unit.
type figure struct {
	name  string
	value float64
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
func megabytes(n int64) float64      { return float64(n) / 1e6 }

// median returns the middle value, or the mean of the middle two.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// number keeps three significant digits, and all those before the point.
func number(v float64) string {
	if math.Abs(v) >= 100 {
		return humanize.Comma(int64(math.Round(v)))
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func tableHead(cells ...string) string {
	return tableRow(cells...) + "|" + strings.Repeat("---|", len(cells)) + "\n"
}

func printFigures(figures []figure) {
	fmt.Print(tableHead("Figure", "Measured"))
	for _, f := range figures {
		fmt.Print(tableRow(f.name, number(f.value)))
	}
}

// column holds the runs of one side of a comparison.
type column struct {
	label string
	runs  [][]figure
	err   error // why it has no figures
}

func (c column) values(name string) []float64 {
	var values []float64
	for _, f := range slices.Concat(c.runs...) {
		if f.name == name && c.err == nil {
			values = append(values, f.value)
		}
	}
	return values
}

// cells returns each column's median of a figure, and its ratio to the last column's if asked.
func cells(columns []column, name string, ratios bool) []string {
	base := columns[len(columns)-1].values(name)
	row := make([]string, len(columns))
	for i, c := range columns {
		values := c.values(name)
		if len(values) == 0 {
			row[i] = "–"
			continue
		}
		row[i] = number(median(values))
		if ratios && i < len(columns)-1 && len(base) > 0 && median(base) > 0 {
			row[i] += fmt.Sprintf(" (%s×)", number(median(values)/median(base)))
		}
	}
	return row
}

// comparison returns the table of medians, and the range of the headline figure.
func comparison(columns []column, headline string, ratios bool) string {
	var names []string
	head, spread := []string{"Median"}, []string{headline + ", range"}
	for _, c := range columns {
		head = append(head, c.label)
		for _, f := range slices.Concat(c.runs...) {
			if !slices.Contains(names, f.name) {
				names = append(names, f.name)
			}
		}
		if values := c.values(headline); len(values) > 0 {
			spread = append(spread, number(slices.Min(values))+" to "+number(slices.Max(values)))
		} else {
			spread = append(spread, "–")
		}
	}
	if len(names) == 0 {
		return ""
	}
	table := tableHead(head...)
	for _, name := range names {
		table += tableRow(append([]string{name}, cells(columns, name, ratios)...)...)
	}
	return table + tableRow(spread...)
}
