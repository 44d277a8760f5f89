package shard

import (
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// limits says when memory or the store has no room for a message.
type limits struct {
	*turn
	memory *memory
}

// Limit names what holds a producer back.
type Limit string

// The limits, by their names in activemq.xml where they have one.
const (
	DestinationMemory Limit = "memoryLimit"
	BrokerMemory      Limit = "memoryUsage"
	StoreSpace        Limit = "storeUsage"
	TempSpace         Limit = "tempUsage"
	StoreFull         Limit = "the store's capacity"
	StoreOutage       Limit = "store outage"
	// StoreBacklog is memory that the store will free as it catches up, so it never fails a send.
	StoreBacklog Limit = "store backlog"
	// ConsumerPace holds a producer for a moment, so that a consumer that keeps up is served from memory.
	ConsumerPace Limit = "consumer pace"
)

// passes reports whether the limit eases by itself, so that nobody need be told.
func (l Limit) passes() bool { return l == StoreBacklog || l == ConsumerPace }

// obstacle is why a message cannot be admitted now.
type obstacle struct {
	limit       Limit
	holder      *holder
	durable     bool
	destination segment.Destination
}

// on returns what keeps a holder from taking another message, if anything does.
func (ls *limits) on(h *holder, durable bool) Limit {
	usage, own, limit := &ls.config.Usage, h.cursor.Bytes()+h.arrivingBytes, ls.memory.limit()
	overOwn := h.policy.MemoryLimit > 0 && own >= h.policy.MemoryLimit
	switch {
	case h.dropped:
		return ""
	case durable && ls.trouble != nil:
		return StoreOutage
	case durable && ls.memory.lacksRoom(1):
		return StoreFull
	case durable && usage.StoreLimit > 0 && ls.usage.StoredBytes >= usage.StoreLimit:
		return StoreSpace
	case h.pinned && overOwn:
		return DestinationMemory
	case h.pinned && own > 0 && ls.memory.cached() >= limit*pinnedPercent/100:
		return BrokerMemory
	case !durable && !h.pinned && h.paged != nil && usage.TempLimit > 0 && ls.memory.pagedBytes >= usage.TempLimit:
		return TempSpace
	case ls.memory.held()+ls.memory.pagingBytes < limit:
		return ""
	case ls.trouble != nil:
		return StoreOutage
	case ls.memory.stuck:
		return BrokerMemory
	default:
		return StoreBacklog
	}
}

// spareRoom is how far beyond the capacity the broker's own moves may go, and non-persistent messages, should they be paged out.
const spareRoom = 256 << 10

// onMessage is on, given the bytes that a command has up to this message. A full store refuses whole writes, so there size counts.
func (ls *limits) onMessage(h *holder, durable bool, bytes int64, moves bool) Limit {
	limit := ls.on(h, durable)
	if ls.usage.Capacity == 0 || h.dropped || limit != "" && limit != StoreFull {
		return limit
	}
	switch {
	case !durable && (h.pinned || h.cursor.Len() == 0):
		return ""
	case !durable:
		bytes += h.cursor.Bytes() - spareRoom
	case moves:
		bytes -= spareRoom
	}
	if (durable || bytes > 0) && ls.memory.lacksRoom(bytes) {
		return StoreFull
	}
	return ""
}

func errNoSpace(d segment.Destination, limit Limit) *link.Error {
	return link.Errorf(link.NoSpace, "%s cannot take more: %s reached", d, limit)
}
