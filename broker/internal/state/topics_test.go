package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTopicsAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var topics Topics
	model := map[string]uint64{}
	for step := range uint64(20_000) {
		name, number := fmt.Sprintf("site%d.%d%s", random.IntN(5), random.IntN(300), strings.Repeat("x", random.IntN(4)/3*900)), 1<<42+step
		if random.IntN(10) < int(step/2000) {
			number = 0
		}
		if former := topics.Set(name, number); former != model[name] || topics.Get(name) != number {
			t.Fatalf("step %d: %s had %d and has %d, want %d and %d", step, name, former, topics.Get(name), model[name], number)
		}
		if model[name] = number; number == 0 {
			delete(model, name)
		}
		if step%1000 != 999 {
			continue
		}
		var stored Topics
		for _, leaf := range topics.leaves {
			if !stored.extend(leaf) {
				t.Fatalf("step %d: leaf %q is refused", step, leaf)
			}
		}
		want := maps.Clone(model)
		maps.DeleteFunc(want, func(name string, _ uint64) bool { return !strings.HasPrefix(name, "site3.1") })
		if got := maps.Collect(stored.Starting("site3.1")); !maps.Equal(got, want) || topics.Len() != len(model) || stored.Bytes() != topics.Bytes() {
			t.Fatalf("step %d: found %d of %d, counted %d of %d", step, len(got), len(want), topics.Len(), len(model))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(model)) {
		topics.Set(name, 0)
	}
	if topics.Bytes() != 0 || topics.Len() != 0 {
		t.Fatalf("%d topics and %d bytes are left", topics.Len(), topics.Bytes())
	}
}
