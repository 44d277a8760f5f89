// Package cursors keeps track of which messages are pending and which of them
// are in memory. A message that is only in the store costs a bit in a
// compressed bitmap, so a backlog can be far larger than memory.
//
// One Cursor serves as all of ActiveMQ's: it is a store or file cursor for an
// owner that calls Shed, and a vm cursor for one that does not. It says which
// pages it lacks, and does no I/O.
package cursors

import (
	"time"

	"github.com/weirmq/weirmq/segment"
)

// Item is a message in memory, shared by all the cursors that it went to.
type Item struct {
	Message *segment.Message
	Since   time.Time // when it began to wait

	size int64
	refs int
}

// NewItem returns an item that nothing holds yet.
func NewItem(m *segment.Message, since time.Time) *Item {
	return &Item{Message: m, Since: since, size: int64(m.Size())}
}

// Size returns the size of the message.
func (item *Item) Size() int64 { return item.size }

// Memory counts the bytes of the items that are held, each once. The zero value is empty.
type Memory struct{ used, shares int64 }

// Used returns the bytes held.
func (m *Memory) Used() int64 { return m.used }

// Shares returns how many holds there are besides the first on each item.
func (m *Memory) Shares() int64 { return m.shares }

// Hold counts an item as in use until a matching Release.
func (m *Memory) Hold(item *Item) {
	if item.refs++; item.refs == 1 {
		m.used += item.size
	} else {
		m.shares++
	}
}

// Release undoes Hold.
func (m *Memory) Release(item *Item) {
	if item.refs--; item.refs == 0 {
		m.used -= item.size
	} else {
		m.shares--
	}
}
