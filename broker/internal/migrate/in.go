package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/openwire"
	"github.com/weirmq/weirmq/broker/internal/operate"
	"github.com/weirmq/weirmq/segment"
)

// moveIn goes in an order in which nothing arrives where it has been already: jobs fire into
// queues and topics, and what has expired in those goes to the dead letters as they are read.
func (m *Migration) moveIn(ctx context.Context) error {
	if err := begin(m.weirMQ); err != nil {
		return m.atWeirMQ(err)
	}
	if err := m.declare(slices.Concat(m.movable(Queue), m.movable(Subscription))); err != nil {
		return err
	}
	for _, it := range m.movable(Schedule) {
		if err := m.moveSchedule(it); err != nil {
			return err
		}
	}
	live := slices.DeleteFunc(m.movable(Queue), isDeadLetters)
	if err := m.drainAll(ctx, slices.Concat(live, m.movable(Subscription))); err != nil {
		return err
	}
	if err := m.moveDeadLetters(ctx); err != nil {
		return err
	}
	return m.countAtWeirMQ()
}

func isDeadLetters(it *item) bool { return strings.Contains(it.source.Destination.Name, "DLQ") }

// moveDeadLetters also takes those whose queue has only now come to be.
func (m *Migration) moveDeadLetters(ctx context.Context) error {
	a, err := m.watch()
	if err != nil {
		return err
	}
	queues, err := m.listQueues(a)
	if err != nil {
		return err
	}
	planned := len(m.items)
	for _, d := range queues {
		if isDeadLetters(queueItem(d)) && !slices.ContainsFunc(m.items, func(it *item) bool { return it.source.Destination == d }) {
			if err := m.planQueue(d, a); err != nil {
				return err
			}
		}
	}
	for _, it := range m.items[planned:] {
		it.Left = it.Found
	}
	return m.drainAll(ctx, slices.DeleteFunc(m.movable(Queue), func(it *item) bool { return !isDeadLetters(it) }))
}

// declare makes queues and subscriptions at WeirMQ, the empty ones too: they must take what is sent from now on.
func (m *Migration) declare(items []*item) error {
	p := newPipeline(m.weirMQ)
	for _, it := range items {
		s := it.source
		line := operate.Line{Destination: s.Destination}
		if it.Kind == Subscription {
			line = operate.Line{Subscription: &operate.Subscription{ClientID: s.ClientID, Name: s.Durable, Destination: s.Destination, Selector: s.Selector, NoLocal: s.NoLocal}}
		}
		q := m.weirMQ.Run(openwire.Errand{Operation: &operate.Request{Op: operate.Import, Lines: []operate.Line{line}}})
		if err := p.add(q, func(refusal error) { it.noteRefusal("WeirMQ", refusal) }); err != nil {
			return m.atWeirMQ(err)
		}
	}
	return m.atWeirMQ(p.waitUntil(0))
}

func (it *item) noteRefusal(product string, refusal error) {
	if refusal != nil && it.Stays == "" {
		it.Stays = fmt.Sprintf("%s refuses: %v", product, refusal)
	}
}

// drainAll takes one holder at a time. So what is at both brokers after a kill is what WeirMQ
// has got last and, in the next run, gets first: no other holder's messages make it forget those.
func (m *Migration) drainAll(ctx context.Context, items []*item) (err error) {
	for _, it := range items {
		if it.Kind == Queue {
			err = m.moveQueue(it)
		} else {
			err = m.moveSubscription(ctx, it)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Migration) moveQueue(it *item) (err error) {
	s, from := it.source, m.activeMQ
	if it.Found == (Count{}) { // and most likely it still is
		if it.Left, err = countQueue(from, s.Destination); err != nil || it.Left == (Count{}) {
			return m.atActiveMQ(err)
		}
	}
	s.For = m.weirMQ.BrokerID
	if err := (&drain{Migration: m, item: it, from: from}).run(s); err != nil {
		return err
	}
	if it.Left, err = countQueue(from, s.Destination); it.Left != (Count{}) {
		it.Stays = cmp.Or(it.Stays, withheld)
	}
	return m.atActiveMQ(err)
}

// moveSubscription ends by deleting it at ActiveMQ, where it would go on collecting messages and drawing them over bridges.
func (m *Migration) moveSubscription(ctx context.Context, it *item) error {
	from, err := m.connect(ctx, m.ActiveMQ, it.ClientID)
	if openwire.IsClientIDInUse(err) {
		it.Stays = clientConnected
		return nil
	} else if err != nil {
		return m.atActiveMQ(err)
	}
	defer from.Close()
	d := &drain{Migration: m, item: it, from: from, place: link.Place{ClientID: it.ClientID, Subscription: it.Name}}
	if err := d.run(it.source); err != nil {
		return err
	}
	if it.Left, err = countSubscription(from, it.source); err != nil {
		return m.atActiveMQ(err)
	}
	if d.sawFresh || it.Left != (Count{}) {
		it.keep = stillPublished
	}
	if it.Stays = cmp.Or(it.Stays, it.keep); it.Stays == "" {
		e, err := from.Await(from.Unsubscribe(it.source), nil)
		if it.noteRefusal("its backlog has moved, but to delete it ActiveMQ", e.Refusal); e.Refusal == nil {
			return m.atActiveMQ(err)
		}
	}
	return nil
}

func (m *Migration) countAtWeirMQ() error {
	queues, queuesErr := list[holding](m, operate.Request{Op: operate.Destinations, Kind: segment.Queue.String()})
	subscriptions, subscriptionsErr := list[operate.Subscription](m, operate.Request{Op: operate.Subscriptions})
	var t totals
	if err := cmp.Or(queuesErr, subscriptionsErr, m.ask(operate.Request{Op: operate.Totals}, &t)); err != nil {
		return err
	}
	type key struct{ kind, destination, clientID, name string }
	depths := map[key]int{{kind: Schedule}: t.Scheduled}
	for _, q := range queues {
		depths[key{kind: Queue, destination: q.Destination.String()}] = q.Waiting + q.InFlight
	}
	for _, s := range subscriptions {
		depths[key{kind: Subscription, clientID: s.ClientID, name: s.Name}] = s.Waiting + s.InFlight
	}
	for _, it := range m.items {
		k := key{kind: it.Kind, clientID: it.ClientID, name: it.Name}
		if it.Kind == Queue {
			k.destination = it.Destination
		}
		if depth, known := depths[k]; known {
			it.Target = Count{Messages: depth}
		}
	}
	return nil
}
