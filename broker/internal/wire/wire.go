// Package wire is what the client protocols share: their options, a buffered
// reader and writer that cost little while idle, and the instance's allowance
// for large frames that are still arriving.
package wire

import (
	"crypto/x509"
	"log/slog"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
)

// Limits on every connection.
const (
	DefaultMaxFrameSize = 64 << 20
	// LoginTimeout and MaxLoginBytes bound what a client may cost before it has logged in.
	LoginTimeout  = 30 * time.Second
	MaxLoginBytes = 64 << 10
)

// Options is what a protocol needs in order to serve one connection.
type Options struct {
	Hub                 *session.Hub
	Logger              *slog.Logger
	BrokerName, Version string
	MaxFrameSize        int64 // 0 means DefaultMaxFrameSize
	// HeartBeatGrace multiplies the time that a client may stay silent. 0 means the protocol's default.
	HeartBeatGrace float64
	Budget         *Budget
	Certificate    *x509.Certificate // the client's, verified, or nil
	Remote         string
}

// FrameLimit returns the size of the largest frame that a client may send.
func (o *Options) FrameLimit() int {
	if o.MaxFrameSize <= 0 {
		return DefaultMaxFrameSize
	}
	return int(o.MaxFrameSize)
}
