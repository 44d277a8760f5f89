package state

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCoalescedRecordsHaveTheSameEffect(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		records := []Record{Declare{Holder: 0}, Declare{Holder: 1}, Declare{Holder: 2}}
		for n := uint64(1); n < 300; n++ {
			holder, old := HolderID(random.IntN(3)), []uint64{1 + random.Uint64N(n)}
			records = append(records, Gain{Holder: holder, Lane: uint8(random.IntN(2)), Paged: random.IntN(2) == 0, Numbers: []uint64{n}},
				[]Record{Lose{holder, old}, Redelivered{holder, 2, old}, Dispatched{holder, old[0]}, Progress{Instance: "a", High: n}}[random.IntN(4)])
		}
		fewer := Coalesce(records)
		if len(fewer) > len(records)/3 || !bytes.Equal(replayed(records), replayed(fewer)) {
			t.Fatalf("seed %d: %d records became %d, with the same effect: %v", seed, len(records), len(fewer), bytes.Equal(replayed(records), replayed(fewer)))
		}
	}
}

func replayed(records []Record) []byte {
	s := New()
	for _, r := range records {
		s.Apply(r)
	}
	return AppendState(nil, s)
}
