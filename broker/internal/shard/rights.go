package shard

import (
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

var rightVerbs = map[auth.Right]string{auth.Read: "read from", auth.Write: "write to", auth.Admin: "create or remove"}

func (t *turn) authorize(conn *connection, right auth.Right, d segment.Destination) *link.Error {
	if t.config.Rights.Allows(auth.Identity{User: conn.User, Groups: conn.Groups}, right, d) {
		return nil
	}
	return link.Errorf(link.Forbidden, "user %q is not authorized to %s %s", conn.User, rightVerbs[right], d)
}

// authorizeSource keeps a virtual topic's queue from being a way round the right to read the topic.
func (t *turn) authorizeSource(conn *connection, queue segment.Destination) *link.Error {
	if t.config.Rights != nil && !dispatch.IsPattern(queue.Name) {
		if topic, _, ok := t.config.Routes.Source(queue); ok {
			return t.authorize(conn, auth.Read, topic)
		}
	}
	return nil
}

func (t *turn) accessOf(conn *connection) operate.Access {
	return operate.Access{Config: t.config, Identity: auth.Identity{User: conn.User, Groups: conn.Groups}}
}
