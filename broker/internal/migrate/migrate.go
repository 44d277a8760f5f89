// Package migrate moves messages between ActiveMQ and WeirMQ, as a client of both. It keeps no state of its own.
//
// On the way in, a message is acknowledged at ActiveMQ once WeirMQ has confirmed it, and WeirMQ recognises one that
// comes again. ActiveMQ cannot do that, so on the way back each batch is one XA transaction of both brokers.
package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// Options describes a migration.
type Options struct {
	ActiveMQ, WeirMQ Broker
	Back             bool
	// Only, unless empty, has the patterns of the queues and topics to move.
	Only []segment.Destination
}

// The kinds of item.
const (
	Queue        = "queue"
	Subscription = "subscription"
	Schedule     = "schedule"
	Branch       = "transaction"
	Retained     = "retained"
)

// Item is something that keeps messages at the source.
type Item struct {
	// Kind is "queue", "subscription", "schedule", "transaction" or "retained".
	Kind        string `json:"kind"`
	Destination string `json:"destination,omitempty"`
	ClientID    string `json:"clientId,omitempty"`
	// Name is that of a subscription or a prepared transaction.
	Name     string `json:"name,omitempty"`
	Selector string `json:"selector,omitempty"`

	// Found is how many messages the source had at first, and Left how many it has at the end. Target is how many the target has then.
	Found  Count `json:"found"`
	Moved  int   `json:"moved"`
	Left   Count `json:"left"`
	Target Count `json:"target"`
	// Stays is why the item, or a part of it, is not moved. It is empty if all is.
	Stays string `json:"stays,omitempty"`
}

// Count is a number of messages. ActiveMQ tells only of the first few hundred.
type Count struct {
	Messages int  `json:"messages"`
	AtLeast  bool `json:"atLeast,omitempty"`
}

// unknown is the count of what cannot be looked into.
var unknown = Count{AtLeast: true}

func (c Count) String() string {
	switch {
	case c == unknown:
		return "?"
	case c.AtLeast:
		return fmt.Sprintf("%d+", c.Messages)
	}
	return fmt.Sprint(c.Messages)
}

// item is an Item with what it takes to move it.
type item struct {
	Item
	source openwire.Source
	// keep is why a subscription stays at ActiveMQ although its backlog moves.
	keep string
}

func queueItem(d segment.Destination) *item {
	return &item{Item: Item{Kind: Queue, Destination: d.String()}, source: openwire.Source{Destination: d}}
}

func subscriptionItem(s openwire.Source) *item {
	return &item{Item: Item{Kind: Subscription, Destination: s.Destination.String(), ClientID: s.ClientID, Name: s.Durable,
		Selector: strings.TrimPrefix(s.Selector, selector.ConvertStrings)}, source: s}
}

func (it *item) String() string {
	switch it.Kind {
	case Subscription:
		return fmt.Sprintf("subscription %q of client %q", it.Name, it.ClientID)
	case Queue:
		return it.Destination
	}
	return "the " + it.Kind
}

// Migration is a plan, and the connections that keep any other migration out until it is closed.
type Migration struct {
	Options
	name             string // starts the ids of its connections
	connections      atomic.Int64
	activeMQ, weirMQ *openwire.Remote
	scheduler        *scheduler // ActiveMQ's, if the plan has had to do with it
	hiddenJobs       int
	items            []*item
	moved            atomic.Int64
}

// Plan looks at both brokers and moves nothing. The context must last until the migration is closed.
func Plan(ctx context.Context, o Options) (*Migration, error) {
	m := &Migration{Options: o, name: newName()}
	err := m.connectBoth(ctx)
	switch {
	case err != nil:
	case o.Back:
		err = m.planBack()
	default:
		err = m.planIn(ctx)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	for _, it := range m.items {
		it.Left, it.Target = it.Found, unknown
	}
	return m, nil
}

// Run moves all that the plan does not leave. After an error, Items still tells how far it came.
func (m *Migration) Run(ctx context.Context) error {
	if m.Back {
		return m.moveBack()
	}
	return m.moveIn(ctx)
}

// Items returns the plan and, after Run, the outcome. It must not be called while Run runs.
func (m *Migration) Items() []Item {
	items := make([]Item, len(m.items))
	for i, it := range m.items {
		items[i] = it.Item
	}
	return items
}

// Moved returns how many messages have moved so far. It is safe to call while Run runs.
func (m *Migration) Moved() int64 { return m.moved.Load() }

// Close logs out of both brokers.
func (m *Migration) Close() {
	for _, r := range []*openwire.Remote{m.activeMQ, m.weirMQ} {
		if r != nil {
			r.Close()
		}
	}
}

func (m *Migration) credit(it *item, messages int) {
	it.Moved, it.Left = it.Moved+messages, unknown
	m.moved.Add(int64(messages))
}

// wants reports whether a destination, or any part of a list, is to move.
func (m *Migration) wants(d segment.Destination) bool {
	return len(m.Only) == 0 || slices.ContainsFunc(d.Parts(), func(part segment.Destination) bool {
		return slices.ContainsFunc(m.Only, func(pattern segment.Destination) bool { return dispatch.Matches(pattern, part) })
	})
}

// movable returns the items of a kind that the plan does not leave.
func (m *Migration) movable(kind string) []*item {
	return slices.DeleteFunc(slices.Clone(m.items), func(it *item) bool { return it.Kind != kind || it.Stays != "" })
}

// noteBranches adds the prepared transactions at the source, but for those of an earlier migration.
func (m *Migration) noteBranches(source *openwire.Remote) error {
	e, err := source.Await(source.Recover(), nil)
	slices.Sort(e.Branches)
	for _, xid := range e.Branches {
		if !m.isOwnBranch(xid) {
			m.items = append(m.items, &item{Item: Item{Kind: Branch, Name: xid, Found: unknown,
				Stays: "it is a prepared XA branch; let its transaction manager decide it, and migrate again"}})
		} else if !m.Back {
			m.items = append(m.items, &item{Item: Item{Kind: Branch, Name: xid, Found: unknown,
				Stays: "it is left of a migration with --back that was cut short; finish that"}})
		}
	}
	return err
}

// inUse is why a queue with consumers stays: two readers would break its order, and a bridge would bring its messages back.
func inUse(consumers int) string {
	return fmt.Sprintf("it is in use (consumers and bridges: %d); let them empty it, or stop them", consumers)
}

const (
	namedLikePattern = "its name is a pattern, so a consumer would get other queues' messages too"
	withheld         = "the broker did not hand them all over; the queue may be paused, or have new messages or a new consumer"
)
