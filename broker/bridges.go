package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// prepareNetwork readies the instance for bridges to other brokers.
func (b *Broker) prepareNetwork() error {
	b.network = network.New(network.Options{
		ID: network.IDPrefix + b.node.StoreID(), Hub: b.hub, Config: b.settings.Load, Logger: b.log,
		AdminGroups: b.options.adminGroups(), Audit: b.options.auditLogger(),
		AwaitOwnership: b.node.AwaitOwnership, TLS: b.dialTLS,
		Speak: func(ctx context.Context, socket net.Conn, settings *config.Bridge) error {
			return openwire.Bridge(ctx, socket, b.wireOptions(socket), settings)
		},
	})
	return b.network.Measure(b.telemetry.Meter())
}

func (b *Broker) dialTLS() (*tls.Config, error) {
	stores := cmp.Or(b.settings.Load().KeyStores, &config.KeyStores{})
	return auth.Files{
		KeyStore: stores.KeyStore, KeyStorePassword: stores.KeyStorePassword, KeyPassword: stores.KeyPassword,
		TrustStore: stores.TrustStore, TrustStorePassword: stores.TrustStorePassword,
	}.DialConfig()
}

// wireOptions returns what all sockets have in common.
func (b *Broker) wireOptions(socket net.Conn) wire.Options {
	return wire.Options{
		Hub: b.hub, Network: b.network, Logger: b.log, BrokerName: b.settings.Load().BrokerName, Version: Version(),
		Budget: b.budget, Remote: socket.RemoteAddr().String(),
	}
}
