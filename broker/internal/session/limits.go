package session

import (
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Limits past which a request is refused.
const (
	MaxConsumers        = 32768     // per connection
	MaxProducers        = 32768     // per connection
	MaxTransactions     = 4096      // open at once per connection
	MaxTransactionBytes = 128 << 20 // in one transaction, and in all of an instance's unless its memory is larger
	MaxNameLength       = 1024      // of a client id, connection id, subscription name, group id or XID
	MaxRegisteredBytes  = 32 << 20  // in the names and selectors of a connection's consumers and producers
)

// Bounds past which a session stops taking requests until earlier ones finish.
const (
	producerWindow   = 4 << 20
	connectionWindow = 16 << 20
	// leastWindow is left to each connection when the instance as a whole has too much unconfirmed.
	leastWindow = 32 << 10
	maxRequests = 32768
	maxOutputs  = 65536
	// maxText is for the names, receipts, answers and errors in those requests and outputs.
	maxText = 8 << 20
)

// maxGroups bounds the message groups that a consumer keeps across a change of owner.
const maxGroups = 65536

func overLimit(what string, limit int) *link.Error {
	return link.Errorf(link.OverLimit, "over the limit of %d %s", limit, what)
}

// listedSize is what each further name in a list counts for, since the shard keeps a record for each.
const listedSize = 256

// textOf returns the bytes of a client's choosing that a command has besides its messages.
func textOf(command link.Command) int {
	list := func(d segment.Destination) int { return len(d.Name) + listedSize*strings.Count(d.Name, ",") }
	switch c := command.(type) {
	case *link.Subscribe:
		return len(c.ID) + len(c.Durable) + len(c.Shared) + len(c.Selector) + list(c.Destination)
	case *link.Announce:
		return len(c.ID) + list(c.Destination)
	case *link.Create:
		return len(c.Destination.Name)
	case *link.Delete:
		return len(c.Destination.Name)
	case *link.RemoveDurable:
		return len(c.Name)
	case *link.FindDurable:
		return len(c.Name) + maxText/8 // for the selector in its answer
	case *link.Sync:
		return len(c.Rejoined) + len(c.Replayed)
	case *link.Decide:
		return len(c.XID)
	case *link.Ack:
		return len(c.Cause) + len(c.Amendment)
	case *link.Recover:
		return maxText // its answer may be that large, so they go one at a time
	}
	return 0
}

var errRegistered = overLimit("bytes in the names and selectors of a connection's consumers and producers", MaxRegisteredBytes)

// checkMessage refuses what a queue would keep of a message after the message has gone.
func checkMessage(m *segment.Message) *link.Error {
	if len(m.GroupID) > MaxNameLength {
		return overLimit("bytes in a group id", MaxNameLength)
	}
	return nil
}

// refuse fails a request that does not go to the shard, after the answers to those before it.
func (s *Session) refuse(reply Reply, err *link.Error) {
	if s.requests == 0 {
		s.answer(reply, nil, err)
	} else {
		s.hub.submit(request{command: &link.Sync{}, session: s, reply: reply, refusal: err})
	}
}

// admit waits until the session may make another request, and reports whether
// it is still open. The wait is what slows a client that outruns the broker.
func (s *Session) admit(reply Reply) bool {
	s.waitWhile(func() bool { return s.requests >= maxRequests || s.backedUp() })
	if s.connect == nil && !s.closed {
		s.answer(reply, nil, link.Errorf(link.Invalid, "the connection has not logged in"))
		return false
	}
	if callback, ok := reply.(Callback); ok && s.closed {
		callback(nil, errClosed)
	}
	return !s.closed
}

func (s *Session) backedUp() bool { return s.outputs.length >= maxOutputs || s.text >= maxText }

// admitSend is admit for a request that carries messages.
func (s *Session) admitSend(producer uint64, reply Reply) bool {
	s.waitWhile(func() bool {
		own := s.sending[producer]
		return own >= producerWindow || s.unconfirmed >= connectionWindow ||
			own > 0 && s.unconfirmed >= leastWindow && s.hub.unconfirmed >= s.hub.options.Memory
	})
	return s.admit(reply)
}

// NeverBlock makes every request return at once, so that a protocol can make one from
// any goroutine and under a lock of its own. It must call AwaitRoom before it reads on.
func (s *Session) NeverBlock() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.neverBlocks = true
}

// AwaitRoom waits while the connection as a whole has too much under way.
func (s *Session) AwaitRoom() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.await(s.isFull)
}

// HasRoom reports whether AwaitRoom would return at once.
func (s *Session) HasRoom() bool {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return !s.isFull()
}

func (s *Session) isFull() bool {
	return s.requests >= maxRequests || s.backedUp() || s.unconfirmed >= connectionWindow ||
		s.unconfirmed >= leastWindow && s.hub.unconfirmed >= s.hub.options.Memory
}

func (s *Session) waitWhile(full func() bool) {
	if !s.neverBlocks {
		s.await(full)
	}
}

func (s *Session) await(full func() bool) {
	for !s.closed && full() {
		s.hub.flush()
		s.room.Wait()
	}
}

// charge counts a request in (sign 1) or out (sign -1).
func (s *Session) charge(r request, sign int) {
	s.requests += sign
	s.text += sign * r.text
	if sign < 0 {
		s.room.Broadcast()
	}
	if r.bytes == 0 {
		return
	}
	var producer uint64
	switch c := r.command.(type) {
	case *link.Send:
		producer = c.Producer
	case *link.Commit:
		producer = c.Producer
	}
	s.unconfirmed += sign * r.bytes
	if own := s.sending[producer] + sign*r.bytes; own == 0 {
		delete(s.sending, producer)
	} else {
		s.sending[producer] = own
	}
}
