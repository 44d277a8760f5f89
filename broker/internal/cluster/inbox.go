package cluster

import (
	"sync"

	"github.com/weirmq/weirmq/broker/internal/link"
)

// inboxBytes is how much of what peers have sent may wait for the owner's next
// turn. The sessions at home bound their own commands, and must never wait.
const inboxBytes = 16 << 20

// input is a batch from a link, or else something to call in the owner's loop.
type input struct {
	from     *channel
	commands link.Commands
	mirrored uint64 // a standby's acknowledgement, in place of commands
	call     func()
}

// inbox is what waits for the owner's next turn, which takes all of it at once.
type inbox struct {
	filled chan struct{}

	mu      sync.Mutex
	emptied sync.Cond
	inputs  []input
	bytes   int64
	closed  bool
}

func newInbox() *inbox {
	b := &inbox{filled: make(chan struct{}, 1)}
	b.emptied.L = &b.mu
	return b
}

func (b *inbox) call(f func()) { b.post(input{call: f}) }

func (b *inbox) post(in input) {
	b.mu.Lock()
	first := len(b.inputs) == 0
	if !b.closed {
		b.inputs = append(b.inputs, in)
	}
	b.mu.Unlock()
	if first {
		signal(b.filled)
	}
}

// reserve waits until there is room for a peer's batch.
func (b *inbox) reserve(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.bytes >= inboxBytes && len(b.inputs) > 0 {
		b.emptied.Wait()
	}
	b.bytes += bytes
}

// exchange returns all that waits, and collects what comes next in spare.
func (b *inbox) exchange(spare []input) []input {
	b.mu.Lock()
	defer b.mu.Unlock()
	inputs := b.inputs
	b.inputs, b.bytes = spare[:0], 0
	select {
	case <-b.filled: // or the next turn would find nothing
	default:
	}
	b.emptied.Broadcast()
	return inputs
}

// close drops what waits and what comes later.
func (b *inbox) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inputs, b.closed = nil, true
	b.emptied.Broadcast()
}

// signal leaves a token in a channel that holds one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
