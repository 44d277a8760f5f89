package payload

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
)

func smallPool(size int) *Pool {
	random := rand.New(rand.NewPCG(1, 2))
	p := &Pool{}
	for range 50 {
		p.tails = append(p.tails, order(random, size-stampSize))
	}
	return p
}

func TestBodiesAreJSONOfTheExactSize(t *testing.T) {
	for _, size := range []int{MinSize, 100, 1024, 5000} {
		pool := smallPool(size)
		for seq := range uint32(50) {
			id := ID{Run: 1, Producer: 2, Seq: seq, Sent: 4}
			body := pool.Append(nil, id)
			got, intact := pool.Checker().Check(body)
			if len(body) != size || !json.Valid(body) || !intact || got != id {
				t.Fatalf("size %d: %d bytes, identity %v, intact %v: %s", size, len(body), got, intact, body)
			}
		}
	}
}

func TestEveryDamagedByteIsNoticed(t *testing.T) {
	pool := smallPool(1024)
	body, checker := pool.Append(nil, ID{Seq: 7}), pool.Checker()
	for i := range body {
		body[i] ^= 1
		if _, intact := checker.Check(body); intact {
			t.Errorf("a flipped bit in byte %d passed", i)
		}
		body[i] ^= 1
		if _, intact := checker.Check(body[:i]); intact {
			t.Errorf("a body cut to %d bytes passed", i)
		}
	}
}

func TestNoAllocationPerBody(t *testing.T) {
	pool := smallPool(1024)
	body, checker := pool.Append(nil, ID{}), pool.Checker()
	if allocs := testing.AllocsPerRun(100, func() { checker.Check(pool.Append(body[:0], ID{Seq: 1})) }); allocs > 0 {
		t.Errorf("%v allocations per body", allocs)
	}
}
