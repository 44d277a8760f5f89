package session

import (
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// arrivalSlack is how far a message's timestamp may be from the broker's clock, and still stand for its arrival.
const arrivalSlack = time.Second

// stamp applies the plugins that change what is sent, and notes when and in which transaction a message came.
// The shard could not force a delivery mode, since that decides what a session sends again after a crash.
func stamp(settings *config.Config, m *segment.Message, transaction uint64) {
	now := time.Now()
	settings.Intercept(m, now)
	stamps := segment.Stamps{Transaction: int64(transaction)}
	if now.Sub(time.UnixMilli(m.Timestamp)).Abs() > arrivalSlack {
		stamps.Arrived = now.UnixMilli()
	}
	m.Properties = m.Properties.WithStamps(stamps)
}

func (h *Hub) policyOf(s *link.Subscribe) *config.Policy {
	first := s.Destination
	if parts := first.Parts(); len(parts) > 0 {
		first = parts[0]
	}
	return h.options.Config().PolicyFor(first)
}

// MustPull reports whether a policy gives the consumer a prefetch of 0. A protocol that can tell
// its client so subscribes with that. Any other gets a prefetch of 1.
func (s *Session) MustPull(subscribe *link.Subscribe) bool {
	return subscribe.DefaultPrefetch &&
		s.hub.policyOf(subscribe).Prefetch(subscribe.Destination.Kind.IsQueue(), subscribe.Browser, subscribe.Durable != "") == config.PullOnly
}

// Abortable is a consumer's Owner if its protocol can end one consumer. Otherwise a slow consumer costs its connection.
type Abortable interface {
	// Aborted returns what tells the client, or nil. It runs under the hub's lock.
	Aborted() Reply
}

func (s *Session) obey(eviction link.Eviction) {
	c := s.consumers[eviction.Consumer]
	if eviction.Consumer != 0 && (c == nil || c.closed) {
		return
	}
	if c != nil {
		if owner, ok := c.Owner.(Abortable); ok {
			c.close(AllSeen, AllSeen, owner.Aborted())
			return
		}
	}
	s.evict(eviction.Err)
}

// checkUncommitted applies maxUncommittedCount.
func (tx *Tx) checkUncommitted(limit int) *link.Error {
	if limit > 0 && len(tx.messages) >= limit && !tx.finished {
		tx.doomed = overLimit("messages in a transaction (maxUncommittedCount)", limit)
		return tx.doomed
	}
	return nil
}
