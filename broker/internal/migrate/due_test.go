package migrate

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDueTimesAreFoundWhateverTheHeadersSay(t *testing.T) {
	const now, jobCount = 1_800_000_000_000, 200
	for seed := range uint64(20) {
		random, truth := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
		var jobs []guess
		for i := range jobCount {
			id, due := fmt.Sprint(i), now+random.Int64N(1<<(10+seed))
			off := []int64{random.Int64N(500), random.Int64N(5000) - 2500, -due, 1 << 35}[random.IntN(1+int(seed%4))]
			jobs, truth[id] = append(jobs, guess{id, due + off}), due
		}
		slices.SortFunc(jobs, func(a, b guess) int { return cmp.Compare(truth[a.id], truth[b.id]) })
		fired := jobs[jobCount/2].id
		delete(truth, fired)

		requests := 0
		found, err := findDueTimes(jobs, func(within span) (map[string]bool, error) {
			requests++
			ids := map[string]bool{}
			for id, due := range truth {
				ids[id] = within.from <= due && due <= within.to
			}
			return ids, nil
		})
		if _, has := found[fired]; err != nil || has || len(found) != len(truth) {
			t.Fatalf("seed %d: found %d of %d, and %v", seed, len(found), len(truth), err)
		}
		for id, due := range truth {
			if off := found[id] - due; max(off, -off) > 2*slack {
				t.Errorf("seed %d: job %s is off by %d ms", seed, id, off)
			}
		}
		if seed%4 == 0 && requests > jobCount+25 {
			t.Errorf("seed %d: good guesses took %d requests", seed, requests)
		}
	}
}
