// Package wire is what a client protocol plugs into: a connection with its login
// deadline, write pump and hang-up, buffers that cost little while idle, and the
// instance's allowance for large frames that are still arriving.
package wire

import (
	"crypto/x509"
	"fmt"
	"log/slog"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// Limits on every connection.
const (
	DefaultMaxFrameSize = 64 << 20
	// LoginTimeout and MaxLoginBytes bound what a client may cost before it has logged in.
	LoginTimeout  = 30 * time.Second
	MaxLoginBytes = 64 << 10
)

// ErrLoginTimeout is what reading fails with when the client has taken too long to log in.
var ErrLoginTimeout = fmt.Errorf("over the limit of %v before a login", LoginTimeout)

// Options is what a protocol needs in order to serve one connection.
type Options struct {
	Hub                 *session.Hub
	Network             *network.Network // nil refuses other brokers
	Logger              *slog.Logger
	BrokerName, Version string
	MaxFrameSize        int64 // 0 means DefaultMaxFrameSize
	// HeartBeatGrace multiplies the time that a client may stay silent. 0 means the protocol's default.
	HeartBeatGrace float64
	Budget         *Budget
	Certificate    *x509.Certificate // the client's, verified, or nil
	Remote         string
	// Connector has the settings that are particular to a protocol.
	Connector config.Connector
	// Framed says that each write is a message, as over WebSocket.
	Framed bool
}

// FrameLimit returns the size of the largest frame that a client may send.
func (o *Options) FrameLimit() int {
	if o.MaxFrameSize <= 0 {
		return DefaultMaxFrameSize
	}
	return int(o.MaxFrameSize)
}
