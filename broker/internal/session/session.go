package session

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Session is one client connection. Its methods are safe for concurrent use.
// Once it is closed, further requests are dropped.
type Session struct {
	hub          *Hub
	id           uint64
	connect      *link.Connect // nil before the login
	opened       time.Time
	admitted     bool // the shard has confirmed connect
	closed       bool
	recollection []byte // the answer to connect, until it is asked for
	ended        bool   // no more outputs will come

	consumers    map[uint64]*Consumer
	producers    map[string]*link.Announce
	temporary    map[segment.Destination]bool
	transactions map[*Tx]bool
	registered   int // bytes of text in consumers and producers

	requests    int
	text        int // bytes in requests and outputs, besides messages
	unconfirmed int
	sending     map[uint64]int // unconfirmed bytes by producer
	barrier     uint64         // the latest command that an acknowledgement must not pass
	room        sync.Cond
	neverBlocks bool

	outputs   outputQueue
	wake      func() // as NextOrRest was given it
	ready     sync.Cond
	unflushed int // bytes of deliveries that count against the link's window
	taken     int // of those, what Next last returned
	withheld  int // and what the protocol keeps from before
	flushed   int // bytes that the shard has yet to hear are out of the window
	farewell  *link.Error
	told      chan struct{} // during a Drain, to be closed when the last output has been written
}

// Open starts a session. It costs the shard nothing until Connect, and must be closed.
func (h *Hub) Open() *Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &Session{
		hub: h, id: h.newID(), opened: time.Now(),
		consumers:    map[uint64]*Consumer{},
		producers:    map[string]*link.Announce{},
		temporary:    map[segment.Destination]bool{},
		transactions: map[*Tx]bool{},
		sending:      map[uint64]int{},
	}
	s.room.L, s.ready.L = &h.mu, &h.mu
	return s
}

// ID returns the connection's id, which is unique in the cluster. It is valid after Connect.
func (s *Session) ID() string { return s.connect.ID }

// VerifiedUser returns the user that was admitted, or nothing on a broker that takes any name on trust.
func (s *Session) VerifiedUser() string {
	if s.hub.options.Config().Users == nil {
		return ""
	}
	return s.connect.User
}

// Flush passes the requests made so far to the shard.
func (s *Session) Flush() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.flush()
}

// Await makes one request and waits for its outcome.
func (s *Session) Await(ctx context.Context, request func(Reply)) ([]byte, error) {
	done := make(chan Output, 1)
	request(Callback(func(answer []byte, err error) { done <- Output{Answer: answer, Err: err} }))
	s.Flush()
	select {
	case outcome := <-done:
		return outcome.Answer, outcome.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// ask submits a command that needs no bookkeeping until it succeeds.
func (s *Session) ask(command link.Command, reply Reply, succeeded func()) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.admit(reply) {
		s.hub.submit(request{command: command, session: s, reply: reply, then: func(failed bool) {
			if !failed && succeeded != nil {
				succeeded()
			}
		}})
	}
}

// Sync answers once all earlier requests have taken effect, apart from sends that flow control holds.
func (s *Session) Sync(reply Reply) { s.ask(&link.Sync{}, reply, nil) }

// Create adds a destination. A temporary one must be named after the connection: ID, a colon, and more.
func (s *Session) Create(d segment.Destination, reply Reply) {
	s.ask(&link.Create{Destination: d}, reply, func() {
		if d.Kind.IsTemporary() {
			s.temporary[d] = true
		}
	})
}

// Delete removes a destination that has no consumers.
func (s *Session) Delete(d segment.Destination, reply Reply) {
	s.ask(&link.Delete{Destination: d}, reply, func() {
		delete(s.temporary, d)
		if !d.Kind.IsTemporary() && !s.connect.Quiet { // the API writes its own line
			s.audit("delete", "destination="+d.String())
		}
	})
}

// RemoveDurable deletes an idle durable subscription of this client id.
func (s *Session) RemoveDurable(name string, reply Reply) {
	s.ask(&link.RemoveDurable{Name: name}, reply, nil)
}

// RemoveShared is RemoveDurable for a subscription that may be global.
func (s *Session) RemoveShared(name string, global bool, reply Reply) {
	s.ask(&link.RemoveDurable{Name: name, Global: global}, reply, nil)
}

// FindDurable answers with a link.FoundDurable in JSON.
func (s *Session) FindDurable(name string, global bool, reply Reply) {
	s.ask(&link.FindDurable{Name: name, Global: global}, reply, nil)
}

// Operate passes an operator's request to the shard. The answer is JSON.
func (s *Session) Operate(request []byte, reply Reply) {
	s.ask(&link.Operate{Request: request}, reply, nil)
}

// Close rolls back what is open, gives the consumers' messages back and ends
// the session. The reply, if any, is the last output: it follows those of all
// earlier requests. Close may be called again, and flushes by itself.
func (s *Session) Close(reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	// Held sends outlive their connection, unless that would let the dead fill the memory.
	s.close(reply, reply == nil && s.hub.unconfirmed >= s.hub.options.Memory)
	s.hub.flush()
}

// Closed reports whether the session was closed, by its protocol or by the broker.
func (s *Session) Closed() bool {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return s.closed
}

// Leave is Close, except that the reply does not wait for sends that flow control holds.
func (s *Session) Leave(reply Reply) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.admit(reply) {
		s.hub.submit(request{command: &link.Sync{}, session: s, reply: reply})
	}
	s.close(nil, false)
	s.hub.flush()
}

var errClosed = link.Errorf(link.Unavailable, "the connection is closed")

func (s *Session) close(reply Reply, abandon bool) {
	if s.closed {
		if callback, ok := reply.(Callback); ok {
			callback(nil, errClosed)
		}
		return
	}
	s.closed = true
	s.room.Broadcast()
	if s.connect == nil {
		s.end(reply)
		return
	}
	for tx := range s.transactions {
		tx.abandon()
	}
	surely := AllSeen
	if s.farewell != nil {
		surely = 0 // no message is to blame
	}
	for _, id := range slices.Sorted(maps.Keys(s.consumers)) {
		s.consumers[id].close(surely, AllSeen, nil)
	}
	s.hub.submit(request{command: &link.Disconnect{Abandon: abandon}, session: s, then: func(bool) { s.end(reply) }})
}

func (s *Session) evict(reason *link.Error) {
	if !s.closed {
		s.farewell = reason
		s.close(nil, true)
	}
}

func (s *Session) end(reply Reply) {
	if s.farewell != nil {
		s.output(Output{Err: s.farewell, Fatal: true})
	}
	s.answer(reply, nil, nil)
	s.ended = true
	s.rouse()
	for id := range s.consumers {
		delete(s.hub.consumers, id)
	}
	delete(s.hub.sessions, s.id)
	s.hub.noteEmpty()
}
