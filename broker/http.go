package broker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
)

// newHTTPServer serves every HTTP listener, and the WebSocket connectors of the file.
func (b *Broker) newHTTPServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := b.Ready(); why != nil {
			http.Error(w, "not ready: "+why.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", b.requireUser(b.telemetry.Metrics()))
	return &http.Server{
		Handler:           mux,
		BaseContext:       func(net.Listener) context.Context { return b.life },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(b.log.Handler(), slog.LevelWarn),
	}
}

// requireUser admits whoever could log in over STOMP, by basic authentication or a certificate.
func (b *Broker) requireUser(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login := session.Login{Protocol: httpProtocol, Remote: r.RemoteAddr}
		login.User, login.Password, _ = r.BasicAuth()
		if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
			login.Certificate = r.TLS.VerifiedChains[0][0]
		}
		if _, err := b.hub.Authenticate(r.Context(), login); err != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="WeirMQ", charset="UTF-8"`)
			http.Error(w, "a valid user name and password are needed", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
