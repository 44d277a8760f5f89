package session

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/internal/pause"
)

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

func (s *Session) identity() auth.Identity {
	return auth.Identity{User: s.connect.User, Groups: s.connect.Groups}
}
