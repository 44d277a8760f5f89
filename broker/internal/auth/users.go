// Package auth says who a client is and what it may do: users and passwords,
// certificates, rights on destinations, and a brake on guessing.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Identity is who a client has proved to be. Callers must not change Groups.
type Identity struct {
	User   string
	Groups []string
}

// Users is who may log in. The zero value admits nobody, and nil anybody.
// Once filled, it is safe for concurrent use.
type Users struct {
	accounts  map[string]account
	subjects  []subject
	anonymous *Identity
}

// An account keeps a hash, so that a comparison does not reveal the password's length.
type account struct {
	password [sha256.Size]byte
	groups   []string
}

// Add admits a user, in place of any other of that name.
func (u *Users) Add(name, password string, groups []string) {
	if u.accounts == nil {
		u.accounts = map[string]account{}
	}
	u.accounts[name] = account{sha256.Sum256([]byte(password)), groups}
}

// AllowAnonymous admits, as id, clients that give neither name nor password.
func (u *Users) AllowAnonymous(id Identity) { u.anonymous = &id }

// Anonymous reports whether a client can get in without proving anything.
func (u *Users) Anonymous() bool { return u == nil || u.anonymous != nil }

// Authenticate checks a password, and takes as long for an unknown user as for a known one.
func (u *Users) Authenticate(user, password string) (Identity, bool) {
	switch {
	case u == nil:
		return Identity{User: user}, true
	case u.anonymous != nil && user == "" && password == "":
		return *u.anonymous, true
	}
	known, exists := u.accounts[user]
	given := sha256.Sum256([]byte(password))
	if subtle.ConstantTimeCompare(given[:], known.password[:]) != 1 || !exists {
		return Identity{}, false
	}
	return Identity{user, known.groups}, true
}

// Merge returns the users of both, and changes neither. Where a name is in
// both, other wins. Here nil means no users, so the result is nil only if both are.
func (u *Users) Merge(other *Users) *Users {
	if u == nil {
		return other
	}
	if other == nil {
		return u
	}
	merged := &Users{accounts: map[string]account{}, subjects: slices.Concat(other.subjects, u.subjects), anonymous: u.anonymous}
	maps.Copy(merged.accounts, u.accounts)
	maps.Copy(merged.accounts, other.accounts)
	if other.anonymous != nil {
		merged.anonymous = other.anonymous
	}
	return merged
}

// String describes the users in a fixed order, without their passwords.
func (u *Users) String() string {
	if u == nil {
		return "anybody"
	}
	var users []string
	for name, a := range u.accounts {
		users = append(users, fmt.Sprint(name, slices.Sorted(slices.Values(a.groups))))
	}
	for _, s := range u.subjects {
		users = append(users, fmt.Sprint("certificate ", s.name, s.pattern, s.identity))
	}
	if u.anonymous != nil {
		users = append(users, fmt.Sprint("anonymous ", *u.anonymous))
	}
	slices.Sort(users)
	return strings.Join(users, ", ")
}

// ParseUsers reads entries of the form name:password[:group+group], and
// returns nil if there are none. The groups follow the last colon, so a
// password that contains one needs another at the end.
func ParseUsers(entries []string) (*Users, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	users := &Users{}
	for i, entry := range entries {
		name, password, _ := strings.Cut(entry, ":")
		var groups []string
		if last := strings.LastIndex(password, ":"); last >= 0 {
			password, groups = password[:last], SplitNames(password[last+1:], "+")
		}
		// An entry is named by its position, since any part of a malformed one may be the password.
		if name = strings.TrimSpace(name); name == "" || password == "" {
			return nil, fmt.Errorf("user %d is not of the form name:password[:group+group]", i+1)
		}
		if _, twice := users.accounts[name]; twice {
			return nil, fmt.Errorf("user %d has the same name as an earlier one", i+1)
		}
		users.Add(name, password, groups)
	}
	return users, nil
}

// SplitNames splits a list, and drops the space around each name and the empty ones.
func SplitNames(list, separator string) []string {
	var names []string
	for name := range strings.SplitSeq(list, separator) {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}
