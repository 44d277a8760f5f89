package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/cluster"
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
	forModes(t, func(t *testing.T, p plan) { wantNoViolation(t, p) })
}

func forModes(t *testing.T, test func(*testing.T, plan)) {
	for _, confirm := range []cluster.Confirm{cluster.ByStore, cluster.ByStandby} {
		t.Run(string(confirm), func(t *testing.T) {
			forSeeds(t, func(t *testing.T, seed uint64) {
				test(t, plan{seed: seed, confirm: confirm, script: atRandom, cramped: seed%2 == 1 || confirm == cluster.ByStore && seed%4 != 0})
			})
		})
	}
}

func wantNoViolation(t *testing.T, p plan) outcome {
	t.Helper()
	p.recording = *showHistory
	result := simulate(t, p)
	for _, l := range result.history {
		fmt.Println(l)
	}
	for _, v := range result.violations[:min(3, len(result.violations))] {
		t.Errorf("seed %d: %v", p.seed, v)
	}
	return result
}

func TestASeedReplaysExactly(t *testing.T) {
	forModes(t, func(t *testing.T, p plan) {
		first, second := historyOf(t, p), historyOf(t, p)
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
func historyOf(t *testing.T, p plan) []line {
	p.recording = true
	history := simulate(t, p).history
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
