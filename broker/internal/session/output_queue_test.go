package session

import (
	"math/rand/v2"
	"testing"
)

func TestOutputsLeaveInTheOrderTheyCame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q outputQueue
	var pushed, popped Tag
	for range 2000 {
		for range random.IntN(40) {
			pushed++
			q.push(Output{Tag: pushed})
		}
		for range min(random.IntN(44), q.length) {
			if popped++; q.pop().Tag != popped {
				t.Fatalf("output %d came out of turn", popped)
			}
		}
		if q.length != int(pushed-popped) || (q.length == 0) != (q.first == nil) {
			t.Fatalf("with %d outputs left, the length is %d and the first block %p", pushed-popped, q.length, q.first)
		}
	}
}
