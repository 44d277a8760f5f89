package httpapi

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/weirmq/weirmq/broker/internal/wire"
)

// serveWebSocket speaks the protocol that the client asks for, or else the first. Each has its own login.
func (a *API) serveWebSocket(w http.ResponseWriter, r *http.Request, protocols ...*wire.Protocol) {
	if origin := strings.ToLower(r.Header.Get("Origin")); origin != "" && !slices.Contains(a.Origins, origin) {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			refuse(w, failure(http.StatusForbidden, "pages of %.200q may not open a WebSocket; name their origin with --allow-origin", origin))
			return
		}
	}
	var names []string
	for _, p := range protocols {
		names = append(names, p.Subprotocols...)
	}
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols:       names,
		InsecureSkipVerify: true, // of the origin, which is checked above
	})
	if err != nil {
		return // Accept has answered
	}
	ws.SetReadLimit(-1) // messages are read as a stream, and the protocol limits each frame
	client := clientOf(r)
	client.Wire.Framed = true
	chosen := protocols[max(0, slices.IndexFunc(protocols, func(p *wire.Protocol) bool {
		return slices.Contains(p.Subprotocols, strings.ToLower(ws.Subprotocol()))
	}))]
	conn := &socket{Conn: client.Conn, ws: ws, text: chosen.Text}
	defer conn.Close()
	if conn.SetDeadline(time.Time{}) == nil {
		chosen.Serve(r.Context(), conn, client.Wire)
	}
}

// socket is a WebSocket as a stream. Unlike websocket.NetConn it takes text and
// binary messages alike, and a deadline ends only the read, so the client can be told why.
type socket struct {
	net.Conn
	ws      *websocket.Conn
	text    bool // it may write text messages
	message io.Reader
}

func (s *socket) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if s.message == nil {
			if _, s.message, err = s.ws.Reader(context.Background()); websocket.CloseStatus(err) >= 0 {
				return 0, io.EOF
			}
		} else if n, err = s.message.Read(p); errors.Is(err, io.EOF) {
			s.message, err = nil, nil
		}
	}
	return n, err
}

// Write sends one message, as text if it can be: a browser drops the connection at text that is not UTF-8.
func (s *socket) Write(p []byte) (int, error) {
	kind := websocket.MessageBinary
	if s.text && utf8.Valid(p) {
		kind = websocket.MessageText
	}
	if err := s.ws.Write(context.Background(), kind, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite starts the closing handshake, which Close cuts short.
func (s *socket) CloseWrite() error {
	go s.ws.Close(websocket.StatusNormalClosure, "")
	return nil
}

func (s *socket) Close() error {
	defer func() { _ = s.ws.CloseNow() }() // it only frees what the library holds
	return s.Conn.Close()
}
