package shard

import (
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// letters knows which messages of topics have become dead letters by expiry or eviction. Each subscriber has the same
// message, and one letter says it all.
type letters struct {
	holdings *holdings
	pager    *pager

	// Subscribers share a message's number, which is kept as long as any of them has it.
	numbers     map[letterRoute]*roaring64.Bitmap
	count, kept uint64 // of those; now, and after the last pruning
	// A copy that was forwarded or replayed has a number of its own, and is known by its id for a while.
	recent *simplelru.LRU[letterID, struct{}]
}

type letterRoute struct{ from, to segment.Destination }

type letterID struct {
	letterRoute
	id segment.MessageID
}

const recentLetters = 8192

func newLetters(holdings *holdings, pager *pager) *letters {
	recent, _ := simplelru.NewLRU[letterID, struct{}](recentLetters, nil) // the size is valid
	return &letters{holdings: holdings, pager: pager, numbers: map[letterRoute]*roaring64.Bitmap{}, recent: recent}
}

// isFirst reports whether no other subscriber has made the same letter.
func (ls *letters) isFirst(number uint64, id segment.MessageID, route letterRoute) bool {
	if known := ls.numbers[route]; known != nil && known.Contains(number) {
		return false
	}
	if ls.count++; ls.count > 2*ls.kept+8*recentLetters {
		ls.prune()
	}
	if ls.numbers[route] == nil {
		ls.numbers[route] = roaring64.New()
	}
	ls.numbers[route].Add(number)
	id.Producer = strings.Clone(id.Producer) // or it keeps all of the message's headers alive
	first := !ls.recent.Contains(letterID{route, id})
	ls.recent.Add(letterID{route, id}, struct{}{})
	return first
}

// prune forgets the numbers that no subscription has any more.
func (ls *letters) prune() {
	held := roaring64.New()
	for _, h := range ls.holdings.byID {
		if h.Kind == state.Durable || h.Kind == state.Subscriber {
			for _, numbers := range h.numbers(true) {
				held.Or(numbers)
			}
		}
	}
	for _, b := range ls.pager.moves {
		for _, m := range b.moves {
			held.Add(m.slot.Number)
		}
	}
	ls.kept = 0
	for route, numbers := range ls.numbers {
		if numbers.And(held); numbers.IsEmpty() {
			delete(ls.numbers, route)
		}
		ls.kept += numbers.GetCardinality()
	}
	ls.count = ls.kept
}
