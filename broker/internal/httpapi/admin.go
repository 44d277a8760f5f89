package httpapi

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/audit"
	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/build"
	"github.com/weirmq/weirmq/broker/internal/operate"
)

// action is among a route's parameters to name its change in the audit log, in place of the end of its path.
const action = " +action="

// change returns the name of the operator's change that a route makes, or "". A route
// that is no GET makes one unless it says otherwise, so that a new one cannot be overlooked.
func (route route) change() string {
	method, routePath, _ := strings.Cut(route.pattern, " ")
	if method == http.MethodGet || strings.Contains(route.parameters, everyday) || strings.Contains(route.parameters, onlyReads) {
		return ""
	}
	if _, name, named := strings.Cut(route.parameters, action); named {
		return strings.Fields(name)[0]
	}
	return path.Base(routePath)
}

// administer runs a change if its user may make one, and writes the audit log's line. A dry run leaves none.
func (r *request) administer(name string, handle func(*request) error) error {
	err := r.mayChange()
	if err == nil {
		if err = handle(r); r.query.Get("dryRun") == "true" {
			return err
		}
	}
	target, _ := url.QueryUnescape(r.URL.RawQuery) // the guard has parsed it
	audit.Entry{
		Action: name, User: r.access.User, Remote: r.RemoteAddr, Protocol: "http",
		Target: target, Count: r.touched, Err: err,
	}.Write(r.api.Audit)
	return err
}

// tally adds to how many messages or connections the audit log says that a change has touched.
func (r *request) tally(n int) {
	if r.touched == nil {
		r.touched = new(0)
	}
	*r.touched += n
}

func (r *request) mayChange() error {
	groups := r.api.AdminGroups
	if len(groups) == 0 || r.access.InAny(groups) {
		return nil
	}
	return failure(http.StatusForbidden, "user %q is not in the group %s, to which --admin-group limits changes", r.access.User, strings.Join(groups, " or "))
}

// caller is who has made a request, and what they may do.
type caller struct {
	User   string   `json:"user,omitempty"`
	Groups []string `json:"groups"`
	// MayChange is false if --admin-group shuts the user out, and WhyNot then says so.
	MayChange  bool       `json:"mayChange"`
	WhyNot     string     `json:"whyNot,omitempty"`
	Everywhere rights     `json:"everywhere"`
	Somewhere  rights     `json:"somewhere"`
	Here       *rights    `json:"here,omitempty"`
	Instance   string     `json:"instance"`
	Release    build.Info `json:"release"`
}

type rights struct {
	Read  bool `json:"read"`
	Write bool `json:"write"`
	Admin bool `json:"admin"`
}

func rightsBy(has func(auth.Right) bool) rights {
	return rights{has(auth.Read), has(auth.Write), has(auth.Admin)}
}

func (a *API) describeCaller(r *request) error {
	refusal := r.mayChange()
	c := caller{
		User: r.access.User, Groups: append([]string{}, r.access.Groups...), MayChange: refusal == nil, WhyNot: textOf(refusal),
		Everywhere: rightsBy(r.access.Everywhere), Instance: a.Hub.Instance(), Release: build.Current(),
		Somewhere: rightsBy(func(right auth.Right) bool { return r.access.Config.Rights.AllowsSomewhere(r.access.Identity, right) }),
	}
	if d := operate.ParseDestination(r.query.Get("destination")); !d.IsZero() {
		c.Here = new(rightsBy(func(right auth.Right) bool { return r.access.Has(right, d) }))
	}
	return r.answer(c)
}
