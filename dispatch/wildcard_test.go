package dispatch

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/segment"
)

func queue(name string) segment.Destination { return segment.ParseDestination(name, segment.Queue) }

func TestMatches(t *testing.T) {
	for _, tc := range []struct {
		pattern, name string
		want          bool
	}{
		{"a.b", "a.b", true}, {"a.b", "a", false}, {"a", "a.b", false}, {"a", "A", false},
		{"a.*", "a.b", true}, {"a.*", "a", false}, {"a.*", "a.b.c", false}, {"a*", "ab", false},
		{"a.>", "a", true}, {"a.>", "a.b.c", true}, {"a.>", "ab", false}, {"a.>.", "a.b", true}, {"a.>.x", "a.b", true},
		{">", "topic://a", false}, {">", "temp-queue://a", false},
		{"a.>", "a.*", true}, {"a.*", "a.*", true}, {"a.*", "a.>", false}, {"a.b", "a.*", false}, {"a.*.>", "a.>", false},
	} {
		if got := Matches(queue(tc.pattern), queue(tc.name)); got != tc.want {
			t.Errorf("%s covers %s = %v, want %v", tc.pattern, tc.name, got, tc.want)
		}
	}
}

func TestIsPattern(t *testing.T) {
	for name, want := range map[string]bool{"a.*": true, ">": true, "a.>.": true, "a": false, "a*.b>": false} {
		if IsPattern(name) != want {
			t.Errorf("IsPattern(%q) = %v", name, !want)
		}
	}
}

// Two patterns overlap if some name matches both, which a small alphabet lets us settle by trying all names.
func TestIndexAgreesWithMatches(t *testing.T) {
	names := []string{"a", "b"}
	for i := 0; strings.Count(names[i], ".") < 2; i++ {
		names = append(names, names[i]+".a", names[i]+".b")
	}
	overlap := func(x, y segment.Destination) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			d := segment.Destination{Kind: x.Kind, Name: name}
			return Matches(x, d) && Matches(y, d)
		})
	}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		pattern := func() segment.Destination {
			words := make([]string, 1+random.IntN(3))
			for i := range words {
				words[i] = []string{"a", "b", "a", "b", "*", ">"}[random.IntN(6)]
			}
			return segment.Destination{Kind: segment.Queue + segment.Kind(random.IntN(2)), Name: strings.Join(words, ".")}
		}
		var index Index[segment.Destination]
		var filed []segment.Destination
		for range 100 {
			if d := pattern(); slices.Contains(filed, d) {
				index.Remove(d, d)
				filed = slices.DeleteFunc(filed, func(other segment.Destination) bool { return other == d })
			} else {
				index.Add(d, d)
				filed = append(filed, d)
			}
			query := pattern()
			want := slices.DeleteFunc(slices.Clone(filed), func(d segment.Destination) bool { return !overlap(d, query) })
			if got := index.Find(query); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %s finds %v, want %v", seed, query, got, want)
			}
		}
		for _, d := range filed {
			index.Remove(d, d)
		}
		if len(index.root.children) != 0 {
			t.Fatalf("seed %d: an emptied index keeps nodes", seed)
		}
	}
}

func TestIndexFindsAValueOnce(t *testing.T) {
	var index Index[int]
	index.Add(queue("a.*"), 1)
	index.Add(queue("a.>"), 1)
	if got := index.Find(queue("a.b")); !slices.Equal(got, []int{1}) {
		t.Errorf("got %v", got)
	}
}
