package wire

import (
	"context"
	"net"
)

// Protocol is a way of talking to clients. It plugs into listeners, auto connectors and WebSocket alike.
type Protocol struct {
	Name string
	// Converse reads what a client says until the connection is to end.
	Converse func(*Conn)
	// Recognizes reports whether a client that begins with these OpeningSize bytes speaks the protocol.
	Recognizes func(opening []byte) bool
	// Subprotocols are its names for WebSocket, the preferred first. Text says that it goes in text messages where it can.
	Subprotocols []string
	Text         bool
	// Refusal, if set, returns what turns a client away before it has said anything.
	Refusal func(reason string) string
}

// OpeningSize is how much every client says before it waits for an answer.
const OpeningSize = 8

// Serve serves one connection until it or the context ends, and closes it. None of its outputs is handled after that.
func (p *Protocol) Serve(ctx context.Context, socket net.Conn, options Options) {
	c := newConn(ctx, socket, options)
	defer c.awaitPump()
	defer c.Abort()
	defer c.survive()
	p.Converse(c)
	c.leave()
}

// Auto returns a protocol that tells others apart by how their clients begin. The first serves a client that none recognizes.
func Auto(protocols []*Protocol) *Protocol {
	return &Protocol{Name: "auto", Converse: func(c *Conn) {
		opening, err := c.In.Peek(OpeningSize)
		if err != nil {
			return
		}
		chosen := protocols[0]
		for _, p := range protocols {
			if p.Recognizes(opening) {
				chosen = p
			}
		}
		chosen.Converse(c)
	}}
}
