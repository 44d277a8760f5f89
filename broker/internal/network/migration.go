package network

import (
	"context"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/audit"
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
)

// BeginMigration admits a connection of weirmq migrate, which is an operator's change like those of the HTTP API.
func (n *Network) BeginMigration(ctx context.Context, who auth.Identity, remote string) (err error) {
	if len(n.AdminGroups) > 0 && !slices.ContainsFunc(who.Groups, func(group string) bool { return slices.Contains(n.AdminGroups, group) }) {
		err = link.Errorf(link.Forbidden, "user %q may not migrate: that takes the group %s (--admin-group)", who.User, strings.Join(n.AdminGroups, " or "))
	} else {
		err = n.Hub.RequireFormat(ctx, 2, "a migration")
	}
	audit.Entry{Action: "migrate", User: who.User, Remote: remote, Protocol: "openwire", Err: err}.Write(n.Audit)
	return err
}
