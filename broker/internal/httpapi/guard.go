package httpapi

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// maxScans is how many requests may be going through messages at once.
const maxScans = 32

// guard lets a request through to its route once it is known to be a user's, and well formed.
func (a *API) guard(route route) http.Handler {
	parameters, change := strings.Fields(route.parameters), route.change()
	has := func(word string) bool { return slices.Contains(parameters, strings.TrimSpace(word)) }
	serve := func(r *request) (err error) {
		if err := a.checkSite(r.Request, r.Method); err != nil && !has(onlyReads) {
			return err
		}
		if err := r.logIn(); err != nil {
			return err
		}
		if r.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
			return invalid("the query is malformed: %v", err)
		}
		for name, values := range r.query {
			switch {
			case has(anyParameters):
			case !has(name) || name[0] == '+':
				return invalid("this route has no parameter %.100q", name)
			case len(values) > 1:
				return invalid("the parameter %s is given twice", name)
			case strings.TrimSpace(values[0]) == "" && r.Method != http.MethodGet:
				return invalid("the parameter %s is empty", name) // as from an unset variable, and it must not mean all
			}
		}
		if r.ContentLength != 0 && !has(takesBody) {
			return invalid("this route takes no body; its parameters go in the query")
		}
		if has(scans) {
			select {
			case a.scans <- struct{}{}:
				defer func() { <-a.scans }()
			default:
				return failure(http.StatusTooManyRequests, "over the limit of %d requests that go through messages at once", maxScans)
			}
		}
		defer r.closeSession()
		if change != "" {
			return r.administer(change, route.handle)
		}
		return route.handle(r)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served := &request{Request: r, w: w, api: a, client: clientOf(r)}
		err := serve(served)
		if err != nil {
			refuse(w, err)
		}
		// The server would send it only after the handler, when Drain has returned and the socket may be closed.
		if err != nil || served.answered {
			_ = http.NewResponseController(w).Flush() // nobody is left to tell
		}
	})
}

// logIn admits whoever could log in over STOMP, by basic authentication or a certificate.
func (r *request) logIn() error {
	hub := r.api.Hub
	r.login = session.Login{Protocol: "http", Remote: r.RemoteAddr, Certificate: r.client.Wire.Certificate, Quiet: true}
	var given bool
	if r.login.User, r.login.Password, given = r.BasicAuth(); !given && r.login.Certificate == nil && !hub.AdmitsAnybody() {
		// A browser's first request is like this, and must not count as a guess.
		return link.Errorf(link.Unauthenticated, "a user name and password are needed")
	}
	identity, err := hub.Authenticate(r.Context(), r.login)
	r.access = operate.Access{Config: r.api.Config(), Identity: identity}
	return err
}

// checkHost keeps a web page from reaching an open loopback listener by pointing its own name at it.
func (a *API) checkHost(r *http.Request) error {
	if !clientOf(r).Loopback || !a.Hub.AdmitsAnybody() {
		return nil
	}
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if address, err := netip.ParseAddr(host); err == nil && (address.IsLoopback() || address.IsUnspecified()) {
		return nil
	}
	if host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return nil
	}
	return failure(http.StatusForbidden, "this listener has no users, so it answers only to localhost, and not to %.100q; add users with --user", r.Host)
}

// checkSite refuses a request from another site's page, if the method is one that changes state.
func (a *API) checkSite(r *http.Request, method string) error {
	judged := *r
	judged.Method = method
	if a.crossOrigin.Check(&judged) != nil {
		return failure(http.StatusForbidden, "a request from another site's page cannot change anything")
	}
	return nil
}

// checkReceive is checkSite for the one GET that changes state.
func (a *API) checkReceive(r *http.Request) error {
	if r.Method == http.MethodHead {
		return failure(http.StatusMethodNotAllowed, "HEAD would consume a message without showing it")
	}
	// Over plain HTTP beyond localhost, a browser does not say which page has caused a GET.
	fromBrowser := strings.HasPrefix(r.UserAgent(), "Mozilla/") && r.Header.Get("Accept-Language") != ""
	if r.Method == http.MethodGet && fromBrowser && r.Header.Get("Sec-Fetch-Site") == "" {
		return failure(http.StatusForbidden, "this GET could come from another site's page; receive with DELETE")
	}
	return a.checkSite(r, http.MethodDelete)
}

// ParseOrigin returns an origin as a browser sends it.
func ParseOrigin(text string) (string, error) {
	u, err := url.Parse(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/"))
	if err != nil || u.Scheme == "" || u.Host == "" || strings.Contains(u.Host, "*") || u.String() != u.Scheme+"://"+u.Host {
		return "", fmt.Errorf("%q is not an origin such as https://app.example.com", text)
	}
	usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return strings.TrimSuffix(u.String(), usualPort), nil
}
