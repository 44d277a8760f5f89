// Package storeproxy stands between a broker and an S3 server on loopback. It
// counts requests as S3 would bill them, and makes the store slow or faulty.
package storeproxy

import (
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"time"
)

// Faults says how the store misbehaves. The zero value is a healthy store.
type Faults struct {
	Latency time.Duration // added to every request

	SlowPutEvery int           // every so many PUTs…
	SlowPut      time.Duration // …one waits this long in place of Latency

	FailBefore float64 // the share of requests that get a 500 and never reach the store
	FailAfter  float64 // the share that take effect and get a 500 all the same

	Blackout bool // every request has its connection cut, unanswered

	Lie bool // writes and deletes are confirmed and never reach the store, which no broker can survive
}

// Traffic is the total of one kind of request.
type Traffic struct {
	Requests int64
	Up, Down int64 // body bytes to and from the store
}

// Counts is traffic by kind: PUT, GET, HEAD, LIST or DELETE.
type Counts map[string]Traffic

// HistoryPut counts once more those PUTs that write the history.
const HistoryPut = "history PUT"

// Since returns what was added after an earlier reading.
func (c Counts) Since(earlier Counts) Counts {
	added := Counts{}
	for kind, now := range c {
		then := earlier[kind]
		added[kind] = Traffic{now.Requests - then.Requests, now.Up - then.Up, now.Down - then.Down}
	}
	return added
}

// Proxy is a running proxy.
type Proxy struct {
	addr      string
	server    *http.Server
	transport *http.Transport
	forward   http.Handler

	mu     sync.Mutex
	faults Faults
	random *rand.Rand
	counts Counts
}

// Start serves on a free loopback port, for the plain HTTP store at host:port.
// The seed decides which requests fail.
func Start(store string, seed uint64) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		addr:      listener.Addr().String(),
		transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
		random:    rand.New(rand.NewPCG(seed, 0)),
		counts:    Counts{},
	}
	p.forward = &httputil.ReverseProxy{
		// The Host header stays ours, because the request's signature covers it.
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", store },
		Transport: p.transport,
		ErrorLog:  log.New(io.Discard, "", 0), // hedged and killed clients hang up all the time
	}
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve)}
	go func() { _ = p.server.Serve(listener) }() // ends with Close
	return p, nil
}

// Addr returns the host:port that stands in for the store's.
func (p *Proxy) Addr() string { return p.addr }

// Close stops the proxy and cuts its connections.
func (p *Proxy) Close() {
	p.server.Close()
	p.transport.CloseIdleConnections()
}

// SetFaults applies to the requests that arrive from now on.
func (p *Proxy) SetFaults(f Faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = f
}

// Counts returns the traffic so far, failed requests included.
func (p *Proxy) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts)
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	kind := kindOf(r)
	total := p.count(kind, Traffic{Requests: 1, Up: max(0, r.ContentLength)})
	if kind == "PUT" && strings.Contains(r.URL.Path, "/history/") {
		p.count(HistoryPut, Traffic{Requests: 1, Up: max(0, r.ContentLength)})
	}
	p.mu.Lock()
	faults, luck := p.faults, p.random.Float64()
	p.mu.Unlock()

	if faults.Blackout {
		panic(http.ErrAbortHandler)
	}
	delay := faults.Latency
	if kind == "PUT" && faults.SlowPutEvery > 0 && total.Requests%int64(faults.SlowPutEvery) == 0 {
		delay = faults.SlowPut
	}
	// The wait comes first, since MinIO locks a key while a PUT of it is under way.
	time.Sleep(delay)

	switch {
	case faults.Lie && (kind == "PUT" || kind == "DELETE"):
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("ETag", `"dropped"`)
		if kind == "DELETE" {
			_, _ = io.WriteString(w, "<DeleteResult/>")
		}
	case luck < faults.FailBefore:
		_, _ = io.Copy(io.Discard, r.Body) // or the client sees a reset in place of the 500
		fail(w)
	case luck < faults.FailBefore+faults.FailAfter:
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		fail(w)
	default:
		p.forward.ServeHTTP(countingWriter{w, p, kind}, r)
	}
}

func (p *Proxy) count(kind string, add Traffic) Traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.counts[kind]
	p.counts[kind] = Traffic{t.Requests + add.Requests, t.Up + add.Up, t.Down + add.Down}
	return p.counts[kind]
}

func kindOf(r *http.Request) string {
	switch query := r.URL.Query(); {
	case query.Has("list-type"):
		return "LIST"
	case query.Has("delete"):
		return "DELETE"
	case r.Method == http.MethodPost: // S3 bills it as a PUT
		return "PUT"
	default:
		return r.Method
	}
}

func fail(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(http.StatusInternalServerError)
	_, _ = io.WriteString(w, "<Error><Code>InternalError</Code><Message>injected fault</Message></Error>")
}

type countingWriter struct {
	http.ResponseWriter
	proxy *Proxy
	kind  string
}

func (w countingWriter) Write(b []byte) (int, error) {
	w.proxy.count(w.kind, Traffic{Down: int64(len(b))})
	return w.ResponseWriter.Write(b)
}
