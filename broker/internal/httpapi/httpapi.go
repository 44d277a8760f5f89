// Package httpapi is all that an instance serves over HTTP: the probes, metrics,
// /api/v1, ActiveMQ's REST interface, WebSockets and the console.
//
// A request that needs the shard is a short session of its user, so rights are
// judged where they are for any client. openapi.yaml describes every route.
package httpapi

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/cluster"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/console"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/segment"
)

//go:embed openapi.yaml
var openAPI []byte

// Options is what the API needs of its instance.
type Options struct {
	Version   string
	Config    func() *config.Config
	Ready     func() error
	Hub       *session.Hub
	Node      *cluster.Node
	Network   *network.Network
	Telemetry *telemetry.Telemetry
	Store     *telemetry.Store
	// AdminGroups, unless empty, are the groups whose users may make changes. Audit is told of each.
	AdminGroups []string
	Audit       *slog.Logger
	// Origins, as SCHEME://HOST[:PORT], may open WebSockets from their pages.
	Origins []string
	// WebSockets are the protocols that can be spoken over one. The first serves a client that names none.
	WebSockets []*wire.Protocol
}

// API is the handler for all of an instance's HTTP listeners.
type API struct {
	Options
	mux          *http.ServeMux
	crossOrigin  http.CrossOriginProtection
	started      time.Time
	leases       leases
	changes      runningChanges
	stocks       stocks
	backups      *semaphore.Weighted
	rates        storeRates
	scans        chan struct{} // a place for each request that is going through messages
	historyReads chan struct{} // likewise for the history
	requests     sync.RWMutex  // each holds it for reading
}

// Client is what the listener knows of a connection.
type Client struct {
	Conn net.Conn
	Wire wire.Options
	// Loopback says that the listener can only be reached from this machine.
	Loopback bool
	// WebSocketOnly marks a ws:// connector, which takes WebSockets on any path and has no API.
	WebSocketOnly bool
}

type clientKey struct{}

// WithClient makes the context that a connection's requests must have.
func WithClient(ctx context.Context, c Client) context.Context {
	return context.WithValue(ctx, clientKey{}, c)
}

func clientOf(r *http.Request) Client { return r.Context().Value(clientKey{}).(Client) }

// New returns the API, and registers the metrics of the shard and the hub.
func New(options Options) (*API, error) {
	a := &API{Options: options, started: time.Now(), mux: http.NewServeMux(), scans: make(chan struct{}, maxScans),
		historyReads: make(chan struct{}, maxHistoryReads)}
	a.backups = semaphore.NewWeighted(backupMemory)
	a.rates.note(a.billedUse(), time.Now())
	for _, p := range a.WebSockets {
		a.mux.HandleFunc("GET /"+p.Name, func(w http.ResponseWriter, r *http.Request) { a.serveWebSocket(w, r, p) })
	}
	for _, r := range a.routes() {
		a.mux.Handle(r.pattern, a.guard(r))
	}
	return a, a.measure()
}

// route is one method of one path.
type route struct {
	pattern string
	// parameters are all that the query may have: a purge must not overlook a misspelt selector.
	parameters string
	handle     func(*request) error
}

const (
	anyParameters = "*"
	takesBody     = " +body"
	scans         = " +scans"    // it counts against maxScans
	onlyReads     = " +reads"    // whatever its method, so any Origin will do
	everyday      = " +everyday" // a client's work, and no operator's change

	paging = " offset limit"
	holder = " destination clientId subscription"
	sieve  = " selector id entry"
	steps  = " dryRun through change" + scans
	period = "destination since until event selector"
	browse = " after limit maxBody" + scans
)

func (a *API) routes() []route {
	const receiving = "type destination readTimeout lease selector clientId oneShot"
	return []route{
		{"GET /", anyParameters, a.serveConsole},
		{"GET /metrics", anyParameters, a.serveMetrics},
		{"GET /api/v1/openapi.yaml", "", func(r *request) error { return r.write(http.StatusOK, "text/plain; charset=utf-8", openAPI) }},
		{"GET /api/v1/me", "destination", a.describeCaller},
		{"GET /api/v1/overview", "", a.overview},
		{"GET /api/v1/destinations", "destination search kind sort" + paging, list(operate.Destinations)},
		{"POST /api/v1/destinations", "destination" + action + "create", createDestination},
		{"DELETE /api/v1/destinations", "destination dryRun" + action + "delete", deleteDestination},
		{"POST /api/v1/destinations/pause", "destination", pauseQueue},
		{"POST /api/v1/destinations/resume", "destination", resumeQueue},
		{"GET /api/v1/connections", "id clientId user protocol instance destination search sort" + paging, listConnections},
		{"DELETE /api/v1/connections", "id clientId user dryRun" + action + "kick", kick},
		{"GET /api/v1/consumers", "destination" + paging, list(operate.Consumers)},
		{"GET /api/v1/routes", paging, list(operate.Routes)},
		{"GET /api/v1/bridges", "", a.bridges},
		{"GET /api/v1/subscriptions", holder + " search sort" + paging, list(operate.Subscriptions)},
		{"DELETE /api/v1/subscriptions", "clientId subscription dryRun" + action + "unsubscribe", deleteSubscription},
		{"GET /api/v1/mqtt/sessions", "search" + paging, list(operate.MQTTSessions)},
		{"GET /api/v1/instances", "", a.instances},
		{"GET /api/v1/usage", paging, a.usage},
		{"GET /api/v1/messages", holder + sieve + browse, browseMessages},
		{"POST /api/v1/messages", takesBody + everyday, sendJSON},
		{"DELETE /api/v1/messages", holder + " id entry all" + steps + action + "delete-message", deleteMessage},
		{"POST /api/v1/messages/purge", holder + " selector" + steps, change(operate.Purge)},
		{"POST /api/v1/messages/move", holder + sieve + " to all" + steps, change(operate.Move)},
		{"POST /api/v1/messages/retry", "destination all" + sieve + steps, change(operate.Retry)},
		{"GET /api/v1/schedule", "destination" + sieve + browse, browseSchedule},
		{"DELETE /api/v1/schedule", "destination all" + sieve + steps + action + "unschedule", removeScheduled},
		{"GET /api/v1/changes", "", a.listChanges},
		{"DELETE /api/v1/changes", "id" + action + "cancel", a.cancelChange},
		{"POST /api/v1/explain", takesBody + everyday, explain},
		{"GET /api/v1/why", "destination" + scans, why},
		{"GET /api/v1/traces", "id of destination limit", a.recentTraces},
		{"GET /api/v1/traces/{id...}", "", a.findTrace},
		{"GET /api/v1/history", period + " order after limit maxBody", a.searchHistory},
		{"POST /api/v1/history/replay", period + " to again dryRun", a.replay},
		{"GET /api/v1/export", "destination" + scans, export},
		{"POST /api/v1/import", "firstLine destination run duplicates" + takesBody + scans, importLines},
		{"GET /api/v1/store/objects", "prefix" + scans, a.listObjects},
		{"GET /api/v1/store/object", "key offset length", a.readObject},
		{"POST /api/message/{name...}", anyParameters + takesBody + everyday, sendREST},
		{"GET /api/message/{name...}", receiving, a.receive},
		{"DELETE /api/message/{name...}", receiving + everyday, a.receive},
		{"POST /api/v1/leases/{lease}/{verdict}", everyday, a.endLease},
		{"GET /api/jolokia/{request...}", anyParameters, jolokiaGet},
		{"POST /api/jolokia/{request...}", anyParameters + takesBody + onlyReads, jolokiaPost},
		{"GET /admin/xml/queues.jsp", anyParameters, destinationsPage(segment.Queue)},
		{"GET /admin/xml/topics.jsp", anyParameters, destinationsPage(segment.Topic)},
		{"GET /admin/xml/subscribers.jsp", anyParameters, subscribersPage},
	}
}

// ServeHTTP implements http.Handler.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	allowWriting(w, 0)
	header := w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTime)) // a broken connection fails its read anyway
	}
	switch r.URL.Path {
	case "/healthz":
		fmt.Fprintln(w, "ok")
		return
	case "/readyz":
		if why := a.Ready(); why != nil {
			http.Error(w, "not ready: "+why.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ready")
		}
		return
	case "/api/message", "/api/jolokia":
		r.URL.Path += "/" // a redirect would lose the body
	}
	if !a.requests.TryRLock() {
		refuse(w, cluster.ErrStopping)
		return
	}
	defer a.requests.RUnlock()
	if err := a.checkHost(r); err != nil {
		refuse(w, err)
	} else if clientOf(r).WebSocketOnly {
		a.serveWebSocket(w, r, a.WebSockets...)
	} else {
		a.mux.ServeHTTP(w, r)
	}
}

// Run keeps the samples for the store's rates until the context ends, and then ends the leases.
func (a *API) Run(ctx context.Context) {
	defer a.leases.releaseAll()
	for warm, ticks := time.After(warmUp), time.Tick(sampleInterval); ; {
		select {
		case now := <-warm:
			a.rates.restart(a.billedUse(), now)
		case now := <-ticks:
			a.rates.note(a.billedUse(), now)
		case <-ctx.Done():
			return
		}
	}
}

// Drain refuses further requests but the probes, and waits for those under way, WebSockets included.
func (a *API) Drain() { a.requests.Lock() }

func (a *API) serveConsole(r *request) error {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		return failure(http.StatusNotFound, "there is no route GET %.200s; /api/v1/openapi.yaml lists them", r.URL.Path)
	}
	console.Handler().ServeHTTP(r.w, r.Request)
	return nil
}

func (a *API) serveMetrics(r *request) error {
	if !r.access.Everywhere(auth.Read) {
		return failure(http.StatusForbidden, "metrics name every destination, so they need the read right on all queues and topics")
	}
	a.Telemetry.Metrics().ServeHTTP(r.w, r.Request)
	return nil
}
