package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var (
	seeds       = flag.Uint64("seeds", 2, "how many seeds each test runs")
	firstSeed   = flag.Uint64("from", 1, "the first seed")
	showHistory = flag.Bool("history", false, "print all that happens")
)

func forSeeds(t *testing.T, test func(*testing.T, uint64)) {
	for i := range *seeds {
		t.Run(fmt.Sprint("seed", *firstSeed+i), func(t *testing.T) { test(t, *firstSeed+i) })
	}
}

func TestPromisesHold(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		result := simulate(t, plan{seed: seed, recording: *showHistory})
		for _, l := range result.history {
			fmt.Println(l)
		}
		for _, v := range result.violations[:min(3, len(result.violations))] {
			t.Error(v)
		}
	})
}

func TestASeedReplaysExactly(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		first, second := historyOf(t, seed), historyOf(t, seed)
		if len(first) < steps {
			t.Fatalf("the history has only %d lines", len(first))
		}
		same := 0
		for same < min(len(first), len(second)) && first[same] == second[same] {
			same++
		}
		if same < max(len(first), len(second)) {
			t.Errorf("after\n%sone run has\n%sand the other\n%s", excerpt(first[max(0, same-12):same]), excerpt(first[same:]), excerpt(second[same:]))
		}
	})
}

// historyOf sorts the lines of each nanosecond, which goroutines that do not touch each other write in any order.
func historyOf(t *testing.T, seed uint64) []line {
	history := simulate(t, plan{seed: seed, recording: true}).history
	slices.SortFunc(history, func(a, b line) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.text, b.text)) })
	return history
}

func excerpt(history []line) string {
	var text strings.Builder
	for _, l := range history[:min(12, len(history))] {
		fmt.Fprintf(&text, "%.200v\n", l)
	}
	return text.String()
}
