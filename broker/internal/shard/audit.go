package shard

import (
	"maps"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// producerAudit remembers the highest sequence stored for each fault-tolerant
// producer, so that a send repeated after a reconnect is stored once. It keeps
// two generations and forgets the older when the newer is full.
type producerAudit struct {
	stored, older map[string]int64
	unlogged      map[string]int64
}

// committedBranch is how the audit remembers an XA branch.
func committedBranch(xid string) segment.MessageID {
	return segment.MessageID{Producer: "branch " + xid}
}

func (a *producerAudit) has(id segment.MessageID) bool {
	high, ok := a.stored[id.Producer]
	if !ok {
		high, ok = a.older[id.Producer]
	}
	return ok && id.Sequence <= high
}

func (a *producerAudit) note(id segment.MessageID) {
	if a.has(id) {
		return
	}
	if a.stored == nil || len(a.stored) >= state.MaxProducers {
		a.stored, a.older = map[string]int64{}, a.stored
	}
	if a.unlogged == nil || len(a.unlogged) >= state.MaxProducers {
		a.unlogged = map[string]int64{}
	}
	a.stored[id.Producer], a.unlogged[id.Producer] = id.Sequence, id.Sequence
}

// log adds the sequences to a batch that is written anyway, as the one with their messages is.
func (a *producerAudit) log(l *logWriter) {
	if len(a.unlogged) == 0 || l.writes == l.sealed {
		return
	}
	for _, producer := range slices.Sorted(maps.Keys(a.unlogged)) {
		l.record(state.Produced{Producer: producer, Sequence: a.unlogged[producer]})
	}
	clear(a.unlogged)
}
