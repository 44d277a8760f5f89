// Package network joins this cluster, as one broker, to other brokers.
//
// A bridge is a client of its own cluster. It hears from the other broker who consumes there,
// subscribes here in their place, and acknowledges each message once the other broker has
// confirmed it. The other way round it passes on the local advisories, and sends what arrives.
// Bridges know nothing of the wire; package openwire does the talking.
package network

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/internal/pause"
)

// IDPrefix starts the id of every WeirMQ cluster.
const IDPrefix = "ID:weirmq-"

const (
	dialLimit = 10 * time.Second
	// steadyAfter is how long a bridge must have lasted for its end not to count as a failed try.
	steadyAfter = 5 * time.Second
)

// Options is what a Network needs of its instance.
type Options struct {
	// ID names the cluster to other brokers, and never changes.
	ID     string
	Hub    *session.Hub
	Config func() *config.Config
	Logger *slog.Logger
	// AdminGroups, unless empty, are the groups whose users may migrate. Audit is told of each try.
	AdminGroups []string
	Audit       *slog.Logger
	// AwaitOwnership returns once this instance owns the shard, or false if the context ends first.
	AwaitOwnership func(context.Context) bool
	// TLS returns how to dial an ssl:// address.
	TLS func() (*tls.Config, error)
	// Speak runs a bridge over a socket that was dialled, and returns why it ended.
	Speak func(context.Context, net.Conn, *config.Bridge) error
}

// Network is an instance's bridges.
type Network struct {
	Options
	counts counts

	mu      sync.Mutex
	open    map[*Bridge]bool
	down    map[*config.Bridge]error // those to dial, with why they are not open
	restart context.CancelFunc
}

// New returns a network that accepts bridges. Run makes it dial too.
func New(o Options) *Network {
	return &Network{Options: o, open: map[*Bridge]bool{}, down: map[*config.Bridge]error{}, restart: func() {}}
}

// Run keeps the configured bridges open whenever this instance owns the shard.
func (n *Network) Run(ctx context.Context) {
	for {
		tenure, end := n.Hub.WhileLinked(ctx)
		n.change(func() { n.restart = end })
		var dialling sync.WaitGroup
		if n.AwaitOwnership(tenure) {
			for _, settings := range n.Config().Bridges {
				dialling.Go(func() { n.keepOpen(tenure, &settings) })
			}
		}
		<-tenure.Done()
		end()
		if dialling.Wait(); ctx.Err() != nil {
			return
		}
	}
}

// Redial closes the bridges that were dialled, and starts those of the current configuration.
func (n *Network) Redial() { n.change(func() { n.restart() }) }

func (n *Network) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
}

func (n *Network) keepOpen(ctx context.Context, settings *config.Bridge) {
	n.change(func() { n.down[settings] = errors.New("it is being dialled") })
	defer n.change(func() { delete(n.down, settings) })
	wait, logged := settings.FirstPause, ""
	for {
		lasted, err := n.try(ctx, settings)
		if ctx.Err() != nil {
			return
		}
		if lasted > steadyAfter {
			wait, logged = settings.FirstPause, ""
		}
		if n.change(func() { n.down[settings] = err }); err.Error() != logged {
			n.Logger.Warn("a bridge is down, and will be dialled again", "bridge", settings.Name, "reason", err.Error())
			logged = err.Error()
		}
		if pause.For(ctx, wait) != nil {
			return
		}
		wait = min(2*wait, settings.LongestPause)
	}
}

// try goes through the addresses until a bridge lasts. A standby behind a balancer answers too, and then hangs up.
func (n *Network) try(ctx context.Context, settings *config.Bridge) (lasted time.Duration, _ error) {
	var reasons []string
	for _, to := range settings.Addresses {
		socket, err := Dial(ctx, to, n.TLS)
		if err == nil {
			began := time.Now()
			if err = n.Speak(ctx, socket, settings); time.Since(began) > steadyAfter || ctx.Err() != nil {
				return time.Since(began), err
			}
		}
		reasons = append(reasons, err.Error())
	}
	return 0, errors.New(strings.Join(reasons, "; "))
}

// Dial connects to another broker.
func Dial(ctx context.Context, to config.BridgeAddress, secure func() (*tls.Config, error)) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialLimit}
	if !to.TLS {
		return dialer.DialContext(ctx, "tcp", to.Address)
	}
	settings, err := secure()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: dialer, Config: settings}).DialContext(ctx, "tcp", to.Address)
}
