package session

import (
	"maps"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/link"
)

// Client says who is behind a session.
type Client struct {
	ID, ClientID, User, Protocol, Remote string
	Groups                               []string
}

// Kick closes this instance's sessions that match, tells their clients the reason, and returns them.
// Their messages go back. The function runs under the hub's lock.
func (h *Hub) Kick(match func(Client) bool, reason string) (kicked []Client) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(h.sessions)) {
		s := h.sessions[id]
		c := s.connect
		if client := (Client{c.ID, c.ClientID, c.User, c.Protocol, c.Remote, c.Groups}); !s.closed && match(client) {
			s.evict(link.Errorf(link.Unavailable, "%s", reason))
			kicked = append(kicked, client)
		}
	}
	h.flush()
	return kicked
}
