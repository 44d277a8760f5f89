package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

const (
	// everything is a prefetch that no replay of advisories or browse of the schedule fills.
	everything = 1 << 30
	// mostCounted is where ActiveMQ ends a browse by default. Counting on would load a whole backlog into its memory.
	mostCounted = 400
)

// activity is who uses ActiveMQ, as its advisories tell.
type activity struct {
	told      bool // advisorySupport is on
	clientIDs map[string]bool
	lingerers bool // connections of an earlier migration
	consumers []segment.Destination
	producers []segment.Destination
}

func advisoryTopic(name string) openwire.Source {
	return openwire.Source{Destination: segment.Destination{Kind: segment.Topic, Name: link.AdvisoryPrefix + name}}
}

// replay gives take what ActiveMQ tells a new listener to an advisory topic.
func (m *Migration) replay(topic string, take func(link.Advisory)) error {
	r := m.activeMQ
	c, opened := r.Consume(advisoryTopic(topic), everything)
	_, err := r.Await(opened, func(e openwire.Event) {
		if e.Consumer == c.ID && e.Parcel != nil {
			take(e.Parcel.News())
		}
	})
	if err == nil {
		_, err = r.Await(c.Close(), nil)
	}
	return m.atActiveMQ(err)
}

func (m *Migration) watch() (activity, error) {
	a := activity{clientIDs: map[string]bool{}}
	take := func(news link.Advisory) {
		switch {
		case news.Connection != nil:
			id := news.Connection.ID
			a.told, a.clientIDs[news.Connection.ClientID] = true, true
			a.lingerers = a.lingerers || strings.HasPrefix(id, namePrefix) && !strings.HasPrefix(id, m.name)
		case news.Consumer != nil && !news.Consumer.Browser:
			a.consumers = append(a.consumers, news.Consumer.Destination)
		case news.Producer != nil:
			a.producers = append(a.producers, news.Producer.Destination)
		}
	}
	for _, topic := range []string{"Connection", "Consumer.Queue.>", "Producer.Topic.>"} {
		if err := m.replay(topic, take); err != nil {
			return a, err
		}
	}
	return a, nil
}

// overlapping counts the destinations, which may be lists and patterns, that have anything in common with one.
func overlapping(all []segment.Destination, d segment.Destination) (n int) {
	for _, other := range all {
		if slices.ContainsFunc(other.Parts(), func(a segment.Destination) bool {
			return slices.ContainsFunc(d.Parts(), func(b segment.Destination) bool { return dispatch.Matches(a, b) || dispatch.Matches(b, a) })
		}) {
			n++
		}
	}
	return n
}

func (m *Migration) planIn(ctx context.Context) (err error) {
	var a activity
	gone := outwait(ctx, func() bool {
		a, err = m.watch()
		return err != nil || !a.lingerers
	})
	if err = cmp.Or(err, gone); err != nil {
		return err
	}
	queues, err := m.listQueues(a)
	if err != nil {
		return err
	}
	for _, d := range queues {
		if err := m.planQueue(d, a); err != nil {
			return err
		}
	}
	if err := m.planSubscriptions(ctx, a); err != nil {
		return err
	}
	if err := m.planSchedule(); err != nil {
		return err
	}
	return m.atActiveMQ(m.noteBranches(m.activeMQ))
}

func (m *Migration) listQueues(a activity) (queues []segment.Destination, err error) {
	if !a.told {
		if len(m.Only) == 0 || slices.ContainsFunc(m.Only, func(d segment.Destination) bool { return d.Kind == segment.Queue && dispatch.IsPattern(d.Name) }) {
			return nil, m.atActiveMQ(errors.New("advisorySupport is off, so it does not list its queues; name each with --destination"))
		}
		return slices.DeleteFunc(slices.Clone(m.Only), func(d segment.Destination) bool { return d.Kind != segment.Queue }), nil
	}
	err = m.replay("Queue", func(news link.Advisory) {
		if d := news.Destination; d != nil && !d.Removed && d.Destination.Kind == segment.Queue && m.wants(d.Destination) {
			queues = append(queues, d.Destination)
		}
	})
	slices.SortFunc(queues, func(a, b segment.Destination) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(queues), err
}

func (m *Migration) planQueue(d segment.Destination, a activity) (err error) {
	it := queueItem(d)
	if it.Found, err = countQueue(m.activeMQ, d); err != nil {
		return m.atActiveMQ(err)
	}
	switch consumers := overlapping(a.consumers, d); {
	case dispatch.IsPattern(d.Name) && it.Found == Count{}:
		return nil // a wildcard consumer has left it behind
	case dispatch.IsPattern(d.Name):
		it.Stays = namedLikePattern
	case consumers > 0 && it.Found != Count{}:
		it.Stays = inUse(consumers)
	default:
		err = m.needRights(d, auth.Admin, auth.Write)
	}
	m.items = append(m.items, it)
	return err
}

// countQueue browses one of ActiveMQ's queues.
func countQueue(r *openwire.Remote, d segment.Destination) (Count, error) {
	return count(r, openwire.Source{Destination: d, Browser: true}, func(*openwire.Consumer) {})
}

// countSubscription has a subscription's first messages dispatched, and gives them back unseen.
func countSubscription(r *openwire.Remote, s openwire.Source) (Count, error) {
	return count(r, s, func(c *openwire.Consumer) {
		c.Resize(0)
		c.Pull(0)
	})
}

// count takes deliveries until there are no more. It calls askForEnd once the consumer is open.
func count(r *openwire.Remote, s openwire.Source, askForEnd func(*openwire.Consumer)) (n Count, err error) {
	c, opened := r.Consume(s, mostCounted+1)
	all, ended := 0, false
	take := func(e openwire.Event) {
		if e.Consumer != c.ID {
			return
		}
		if ended = ended || e.Parcel == nil; e.Parcel != nil {
			if all++; !s.Browser || e.Parcel.From == s.Destination {
				n.Messages++
			}
		}
	}
	if _, err = r.Await(opened, take); err != nil {
		return n, err
	}
	if before := all; !s.Browser && before > 0 {
		// ActiveMQ ends a pull only for a consumer that holds nothing, and has dispatched what its memory allows.
		ended = true
	} else {
		askForEnd(c)
	}
	for !ended && all < mostCounted && (s.Browser || all == 0) {
		e, err := r.Next()
		if err != nil {
			return n, err
		}
		take(e)
	}
	n = Count{Messages: min(n.Messages, mostCounted), AtLeast: n.Messages > 0 && (all >= mostCounted || !ended)}
	_, err = r.Await(c.Close(), nil)
	return n, err
}

func (m *Migration) listSubscriptions(ctx context.Context) (all []openwire.Source, err error) {
	r, err := m.connect(ctx, m.ActiveMQ, "")
	if err != nil {
		return nil, err
	}
	defer r.Close()
	_, err = r.Await(r.AskForDurables(), func(e openwire.Event) {
		if e.Durables != nil {
			all = e.Durables
		}
	})
	slices.SortFunc(all, func(a, b openwire.Source) int {
		return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.Durable, b.Durable))
	})
	return all, err
}

func (m *Migration) planSubscriptions(ctx context.Context, a activity) error {
	if len(m.Only) > 0 && !slices.ContainsFunc(m.Only, func(d segment.Destination) bool { return d.Kind == segment.Topic }) {
		return nil
	}
	all, err := m.listSubscriptions(ctx)
	if err != nil {
		return m.atActiveMQ(err)
	}
	if all == nil {
		m.items = append(m.items, &item{Item: Item{Kind: Subscription, Found: unknown, Stays: "ActiveMQ lists its durable subscriptions only from release 5.14 on"}})
	}
	for _, s := range all {
		if m.wants(s.Destination) {
			if err := m.planSubscription(ctx, s, a); err != nil {
				return err
			}
		}
	}
	return nil
}

const clientConnected = "it is in use: its client is connected"

func (m *Migration) planSubscription(ctx context.Context, s openwire.Source, a activity) error {
	it := subscriptionItem(s)
	if it.Found, it.Stays = unknown, clientConnected; !a.clientIDs[s.ClientID] {
		r, err := m.connect(ctx, m.ActiveMQ, s.ClientID)
		if err == nil {
			it.Stays = ""
			it.Found, err = countSubscription(r, s)
			r.Close()
		}
		if err != nil && !openwire.IsClientIDInUse(err) {
			return m.atActiveMQ(fmt.Errorf("%s: %w", it, err))
		}
	}
	switch _, invalid := selector.Compile(s.Selector); {
	case network.IsBridgesSubscription(s.Durable) && it.Found.Messages == 0:
		return nil
	case network.IsBridgesSubscription(s.Durable):
		it.Stays = "it is a bridge's; open that bridge, and its messages cross"
	case it.Stays != "":
	case invalid != nil:
		it.Stays = fmt.Sprintf("WeirMQ cannot read its selector: %v", invalid)
	default:
		if overlapping(a.producers, s.Destination) > 0 {
			it.keep = stillPublished
		}
		if err := m.needRights(s.Destination, auth.Admin, auth.Read, auth.Write); err != nil {
			return err
		}
	}
	m.items = append(m.items, it)
	return nil
}

const stillPublished = "its backlog has moved, but the topic still has a producer there; stop that, and migrate again"
