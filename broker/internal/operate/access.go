package operate

import (
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// Access says what one user may see and change. It is safe for concurrent use.
type Access struct {
	Config *config.Config
	auth.Identity
}

// Everywhere reports whether the user has a right on all queues and topics.
func (a Access) Everywhere(right auth.Right) bool {
	return a.Has(right, segment.Destination{Kind: segment.Queue, Name: ">"}) && a.Has(right, segment.Destination{Kind: segment.Topic, Name: ">"})
}

// Has is Rights.Allows with the ways round it closed: a temporary destination
// is its connection's secret, and a virtual topic's queue shows the topic's messages.
func (a Access) Has(right auth.Right, d segment.Destination) bool {
	rights := a.Config.Rights
	if rights == nil {
		return true
	}
	if !rights.Allows(a.Identity, right, d) {
		return false
	}
	for _, part := range d.Parts() {
		if part.Kind.IsTemporary() && right != auth.Write && !a.Everywhere(right) {
			return false
		}
		if right == auth.Read && !dispatch.IsPattern(part.Name) {
			if topic, _, fed := a.Config.Routes.Source(part); fed && !rights.Allows(a.Identity, right, topic) {
				return false
			}
		}
	}
	return true
}

// Reads reports whether the user may know of a destination and its messages.
func (a Access) Reads(d segment.Destination) bool { return a.Has(auth.Read, d) }

// ReadsSubscription reports the same of a durable subscription that belongs to a user.
func (a Access) ReadsSubscription(topic segment.Destination, owner string) bool {
	return a.Reads(topic) && (owner == "" || owner == a.User || a.Has(auth.Admin, topic))
}
