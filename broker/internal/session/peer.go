package session

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// Bring is Send for a message from another broker, which needs format 2.
// The message keeps its times and its path stamp.
func (s *Session) Bring(m *segment.Message, crossing *link.Crossing, producer uint64, reply Reply) {
	s.send(&link.Send{Producer: producer, Message: m, Crossing: crossing}, reply)
}

func (s *Session) acceptCrossing(m *segment.Message, crossing *link.Crossing) trace.Span {
	settings := s.hub.options.Config()
	given, _ := m.Properties.Stamps()
	if sent, expires := m.Timestamp, m.Expiration; crossing.Place == nil {
		stamp(settings, m, 0)
		m.Timestamp, m.Expiration = sent, expires
	} else {
		m.Persistent = m.Persistent && !settings.NonPersistent
	}
	m.Properties = m.Properties.Without("JMSXUserID").WithStamps(segment.Stamps{Arrived: time.Now().UnixMilli(), Path: given.Path})
	// Any user can claim to be a broker, so only an administrator's word on the sender counts.
	if m.UserID != "" && !s.Access().Everywhere(auth.Admin) {
		m.UserID = ""
	}
	if m.UserID == "" && settings.PopulateUserID && crossing.Place == nil {
		m.UserID = s.connect.User
	}
	return s.trace(m)
}

// Access returns what the session's user may do now. It is valid after Connect.
func (s *Session) Access() operate.Access {
	return operate.Access{Config: s.hub.options.Config(), Identity: auth.Identity{User: s.connect.User, Groups: s.connect.Groups}}
}

// WhileLinked returns a context that also ends when the link to the owner next changes. With
// that, advisories may have been lost. The cancel function must be called.
func (h *Hub) WhileLinked(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	stop := context.AfterFunc(h.linked, cancel)
	return ctx, func() { stop(); cancel() }
}
