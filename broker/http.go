package broker

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/httpapi"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// prepareHTTP makes the server for every HTTP listener, and for the WebSocket connectors of the file.
func (b *Broker) prepareHTTP() error {
	origins, err := b.options.origins()
	if err != nil {
		return err
	}
	api, err := httpapi.New(httpapi.Options{
		Version: Version(), Config: b.settings.Load, Ready: b.Ready, Origins: origins,
		Hub: b.hub, Node: b.node, Network: b.network, Telemetry: b.telemetry, Store: b.store,
		AdminGroups: b.options.adminGroups(), Audit: b.options.auditLogger(),
		WebSockets: slices.DeleteFunc(protocolsNamed("all"), func(p *wire.Protocol) bool { return p.Subprotocols == nil }),
	})
	if err != nil {
		return err
	}
	b.api.Store(api)
	b.tasks.Go(func() { api.Run(b.life) })
	b.http = &http.Server{
		Handler:     api,
		BaseContext: func(net.Listener) context.Context { return b.life },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return httpapi.WithClient(ctx, lentUnder(conn).client)
		},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(b.log.Handler(), slog.LevelWarn),
	}
	return nil
}

func httpRefusal(reason string) string {
	return fmt.Sprintf("HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(reason), reason)
}

func lentUnder(conn net.Conn) *lentConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*lentConn)
}

// answerPeer is this instance's part in what another gathers for its API.
func (b *Broker) answerPeer(ctx context.Context, question []byte) []byte {
	if api := b.api.Load(); api != nil {
		return api.Answer(ctx, question)
	}
	return nil
}

func (o *Options) origins() ([]string, error) {
	origins := make([]string, len(o.AllowOrigins))
	for i, text := range o.AllowOrigins {
		var err error
		if origins[i], err = httpapi.ParseOrigin(text); err != nil {
			return nil, fmt.Errorf("--allow-origin: %w", err)
		}
	}
	return origins, nil
}
