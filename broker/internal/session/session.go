package session

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/internal/pause"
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

// Login is what a client says and shows of itself.
type Login struct {
	Protocol, Remote string
	User, Password   string
	Certificate      *x509.Certificate // verified, or nil
	// ConnectionID is the client's own, if its protocol has one.
	ConnectionID, ClientID string

	FaultTolerant, Reconnected, Quiet bool         // as in link.Connect
	Device                            *link.Device // likewise
	Peer                              string       // likewise
}

// UserGone is what a client is told when a reload ends its login.
const UserGone = "the broker's users have changed, and this login no longer holds"

// Connect authenticates the client and waits for the shard to admit it. Errors
// are *link.Error or the context's. After a failure the session can only be closed.
func (s *Session) Connect(ctx context.Context, login Login) error {
	if max(len(login.ClientID), len(login.ConnectionID), len(login.User)) > MaxNameLength {
		return overLimit("bytes in a client id or user name", MaxNameLength)
	}
	users := s.hub.options.Config().Users
	identity, err := s.hub.Authenticate(ctx, login)
	if err != nil {
		return err
	}
	if login.Device != nil {
		if err := s.hub.RequireFormat(ctx, 2, "MQTT"); err != nil {
			return err
		}
	}
	connect := &link.Connect{
		ID: login.ConnectionID, ClientID: login.ClientID, User: identity.User, Groups: identity.Groups,
		Protocol: login.Protocol, Remote: login.Remote, Peer: login.Peer,
		FaultTolerant: login.FaultTolerant, Reconnected: login.Reconnected, Quiet: login.Quiet, Device: login.Device,
	}
	if connect.ID == "" {
		connect.ID = fmt.Sprintf("ID:%s-%d", s.hub.options.Instance, s.id)
	}
	s.recollection, err = s.Await(ctx, func(reply Reply) {
		s.hub.mu.Lock()
		defer s.hub.mu.Unlock()
		switch {
		case s.hub.draining || s.closed:
			s.answer(reply, nil, errStopping)
		case !s.hub.options.Config().Users.Keeps(identity, users): // too late for the reload to close it
			s.answer(reply, nil, link.Errorf(link.Unavailable, UserGone))
		case s.connect != nil:
			s.answer(reply, nil, link.Errorf(link.Invalid, "the connection has already logged in"))
		default:
			s.connect, s.hub.sessions[s.id] = connect, s
			s.hub.submit(request{command: connect, session: s, reply: reply, then: func(failed bool) { s.admitted = !failed }})
		}
	})
	return err
}

// Authenticate checks credentials without opening a session, and slows a host that keeps failing.
func (h *Hub) Authenticate(ctx context.Context, login Login) (auth.Identity, error) {
	users := h.options.Config().Users
	if login.Certificate != nil {
		if identity, ok := users.ByCertificate(login.Certificate); ok {
			return identity, nil
		}
	}
	host, _, _ := net.SplitHostPort(login.Remote)
	if err := pause.For(ctx, h.logins.Wait(host, time.Now())); err != nil {
		return auth.Identity{}, err
	}
	identity, ok := users.Authenticate(login.User, login.Password)
	if ok {
		return identity, nil
	}
	if h.options.LoginFailed != nil {
		h.options.LoginFailed(login)
	}
	if err := pause.For(ctx, h.logins.Failed(host, time.Now())); err != nil {
		return auth.Identity{}, err
	}
	return auth.Identity{}, link.Errorf(link.Unauthenticated, "user name %q or its password is invalid", login.User)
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
