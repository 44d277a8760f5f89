package auth

import (
	"slices"

	"github.com/weirmq/weirmq/segment"
)

// Identities returns everybody who can log in, in no order. For nil that is somebody without a name or a group.
func (u *Users) Identities() []Identity {
	if u == nil {
		return []Identity{{}}
	}
	var all []Identity
	for name, a := range u.accounts {
		all = append(all, Identity{name, a.groups})
	}
	for _, s := range u.subjects {
		all = append(all, s.identity)
	}
	if u.anonymous != nil {
		all = append(all, *u.anonymous)
	}
	return all
}

// Keeps reports whether a client that logged in under other users may stay: its user is still there, in all its groups.
// A new password closes nothing, so that one can be changed without an outage.
func (u *Users) Keeps(id Identity, admittedBy *Users) bool {
	if u == nil || u == admittedBy {
		return true
	}
	covers := func(now Identity) bool {
		return now.User == id.User && !slices.ContainsFunc(id.Groups, func(group string) bool { return !slices.Contains(now.Groups, group) })
	}
	a, known := u.accounts[id.User]
	return admittedBy != nil && (known && covers(Identity{id.User, a.groups}) || u.anonymous != nil && covers(*u.anonymous) ||
		slices.ContainsFunc(u.subjects, func(s subject) bool { return covers(s.identity) }))
}

// InAny reports whether the user is in one of some groups.
func (id Identity) InAny(groups []string) bool {
	return slices.ContainsFunc(id.Groups, func(group string) bool { return slices.Contains(groups, group) })
}

// AdministersAQueue reports whether a user has the admin right on any lasting queue.
func (r *Rights) AdministersAQueue(id Identity) bool {
	return r == nil || slices.ContainsFunc(append([]string{everybody}, id.Groups...), func(group string) bool {
		return slices.ContainsFunc(r.patterns[Admin][group], func(pattern segment.Destination) bool { return pattern.Kind == segment.Queue })
	})
}
