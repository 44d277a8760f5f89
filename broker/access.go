package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/metric"

	"github.com/weirmq/weirmq/broker/internal/audit"
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/session"
)

func (o *Options) adminGroups() []string {
	return auth.SplitNames(strings.Join(o.AdminGroups, ","), ",")
}

func (o *Options) auditLogger() *slog.Logger { return cmp.Or(o.AuditLogger, o.Logger, slog.Default()) }

// warnOfAccess says so if everybody, or nobody, can make changes through the API.
func (b *Broker) warnOfAccess(settings *config.Config) {
	serves := func(e endpoint) bool { return e.Protocol == httpProtocol }
	exposed := func(e endpoint) bool { return serves(e) && !e.bind.IP.IsLoopback() }
	users, groups := settings.Users.Identities(), b.options.adminGroups()
	isAdmin := func(id auth.Identity) bool { return len(groups) == 0 || id.InAny(groups) }
	switch {
	case len(users) == 0 || !slices.ContainsFunc(b.endpoints, serves):
	case !slices.ContainsFunc(users, isAdmin):
		b.log.Warn("no user is in the --admin-group, so nobody can purge, kick or make any other change through the API", "groups", groups)
	case len(groups) > 0 || settings.Users == nil && !slices.ContainsFunc(b.endpoints, exposed): // a choice, or a developer's own machine
	case !slices.ContainsFunc(users, func(id auth.Identity) bool { return !settings.Rights.AdministersAQueue(id) }):
		b.log.Warn("every user can purge and delete queues through the API; --admin-group limits that to a group")
	}
}

// dismiss closes the connections of users whom a reload has removed, or taken out of a group.
func (b *Broker) dismiss(old, now *auth.Users) {
	closed := map[string]int{}
	for _, c := range b.hub.Kick(func(c session.Client) bool {
		return !now.Keeps(auth.Identity{User: c.User, Groups: c.Groups}, old)
	}, session.UserGone) {
		closed[c.User]++
	}
	for _, user := range slices.Sorted(maps.Keys(closed)) {
		audit.Entry{Action: "revoke", Target: "user=" + user, Count: new(closed[user])}.Write(b.options.auditLogger())
	}
}

var errBadCredentials = errors.New("the user name or its password is invalid")

// watchLogins returns the function that logs and counts a failed login.
func (b *Broker) watchLogins() (func(session.Login), error) {
	failures, err := b.telemetry.Meter().Int64Counter("weirmq.logins.failed", metric.WithUnit("{login}"),
		metric.WithDescription("Logins that this instance has refused."))
	if err != nil {
		return nil, err
	}
	failures.Add(context.Background(), 0) // or the first failures would be no increase
	return func(login session.Login) {
		failures.Add(context.Background(), 1)
		audit.Entry{Action: "login", User: login.User, Remote: login.Remote, Protocol: login.Protocol, Err: errBadCredentials}.Write(b.options.auditLogger())
	}, nil
}
