package shard

import "github.com/weirmq/weirmq/cursors"

// memory is the account of the messages that the shard has.
type memory struct {
	*turn
	cursors.Memory
	arrivingBytes int64 // of held, what is not yet confirmed or not yet stored
	pagingBytes   int64 // beside held, what waits to be paged out
	indexBytes    int64
	jobBytes      int64
	recentBytes   int64
	nameBytes     int64 // of retained topics
	overdraft     int64 // beside held, what open transactions in this process have taken
	pagedBytes    int64 // in the store only to save memory
	stuck         bool  // what fills the memory cannot leave it
}

// Shares of the memory limit. Above highPercent, messages leave memory until
// lowPercent is reached. Producers for vm cursors stop at pinnedPercent, so
// they cannot take the room that other destinations need.
const (
	lowPercent    = 55
	highPercent   = 70
	pinnedPercent = 80
)

// entrySize is what each holder of a message counts for after the first, which the message's size covers.
const entrySize = 96

// held returns what the hot messages take.
func (m *memory) held() int64 { return m.Used() + m.Shares()*entrySize }

// reported returns what operators are shown as in use.
func (m *memory) reported() int64 { return m.held() + m.pagingBytes + m.recentBytes }

// cached returns what counts towards shedding.
func (m *memory) cached() int64 {
	return m.held() - m.arrivingBytes + m.recentBytes + m.indexBytes + min(m.jobBytes, m.limit()/4) + m.nameBytes
}

// lent returns what cannot be shed and may be of any size. It pushes backlogs out, but never what consumers are about to take.
func (m *memory) lent() int64 { return m.overdraft + max(0, m.jobBytes-m.limit()/4) }

func (m *memory) isShort() bool { return m.cached() > m.limit()*highPercent/100 }

// isWritingMuch reports whether the broker's own work should wait for the store.
func (m *memory) isWritingMuch() bool { return m.arrivingBytes > m.limit()/8 }

func (m *memory) limit() int64 {
	limit, usage := m.options.Memory, &m.config.Usage
	if usage.MemoryLimit > 0 {
		return min(limit, usage.MemoryLimit)
	}
	if usage.MemoryPercent > 0 {
		return limit * int64(min(usage.MemoryPercent, 100)) / 100
	}
	return limit
}

// lacksRoom reports whether a store that has been full cannot take so many bytes more.
func (m *memory) lacksRoom(bytes int64) bool {
	u := &m.usage
	return u.Capacity > 0 && u.StoredBytes+m.arrivingBytes+m.pagingBytes+bytes > u.Capacity
}
