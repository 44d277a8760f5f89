package broker

import (
	"context"

	"github.com/weirmq/weirmq/broker/internal/migrate"
	"github.com/weirmq/weirmq/broker/internal/operate"
)

type (
	// MigrationEnd is how to reach a broker's OpenWire port: a URL, a User, a Password and, for ssl://, a TLS configuration.
	MigrationEnd = migrate.Broker
	// MigrationItem is a queue, a durable subscription or anything else that keeps messages, with its counts and why it stays, if it does.
	MigrationItem = migrate.Item
)

// MigrationOptions describes a move of messages from a running ActiveMQ to a running WeirMQ, or back.
type MigrationOptions struct {
	ActiveMQ, WeirMQ MigrationEnd
	Back             bool
	// Destinations, unless empty, are the names or patterns of what is to move, such as orders.> or topic://news.
	Destinations []string
}

// Migration is a plan. No other can be made for its brokers until it is closed.
type Migration struct{ plan *migrate.Migration }

// PlanMigration looks at both brokers, checks the user's rights, and moves nothing. The end of the context breaks the migration off.
func PlanMigration(ctx context.Context, o MigrationOptions) (*Migration, error) {
	options := migrate.Options{ActiveMQ: o.ActiveMQ, WeirMQ: o.WeirMQ, Back: o.Back}
	for _, name := range o.Destinations {
		options.Only = append(options.Only, operate.ParseDestination(name).Parts()...)
	}
	plan, err := migrate.Plan(ctx, options)
	if err != nil {
		return nil, err
	}
	return &Migration{plan}, nil
}

// Items returns the plan and, once Run has returned, the outcome.
func (m *Migration) Items() []MigrationItem { return m.plan.Items() }

// Run moves what the plan does not leave. However it ends, another run loses nothing and doubles nothing.
func (m *Migration) Run(ctx context.Context) error { return m.plan.Run(ctx) }

// Moved returns how many messages have moved so far. It may be called while Run runs.
func (m *Migration) Moved() int64 { return m.plan.Moved() }

// Close logs out of both brokers.
func (m *Migration) Close() { m.plan.Close() }
