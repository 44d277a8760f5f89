package shard

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

// destinations makes and ends queues and topics.
type destinations struct {
	*turn
	advisor       *advisor
	attachments   *attachments
	directory     *directory
	holdings      *holdings
	ledger        *ledger.Ledger
	memory        *memory
	retained      *retainedIndex
	subscriptions *subscriptions

	passing   passing
	crowdedAt time.Time // when idle topics were last removed to make room
}

// spareDestinations is how far beyond the limit the broker may go to keep a message that it has accepted.
const spareDestinations = 10_000

// makeRoom enforces a limit, after removing the topics that have nothing to lose.
func (ds *destinations) makeRoom(limit int) *link.Error {
	if ds.counted() >= MaxDestinations && ds.now.Sub(ds.crowdedAt) >= time.Second {
		ds.crowdedAt = ds.now
		for _, h := range inOrder(ds.holdings.byID) {
			if d := h.destination; d != nil && d.name.Kind == segment.Topic && d.lastUsed.Before(ds.now) && d.recent.Size() == 0 && d.isIdle() {
				ds.remove(d)
			}
		}
	}
	if ds.counted() >= limit {
		return link.Errorf(link.OverLimit, "over the limit of %d destinations", MaxDestinations)
	}
	return nil
}

func (ds *destinations) configure(d *destination) { d.direct = ds.config.Routes.IsDirect(d.name) }

// open checks a right to each part of a destination, and creates the parts that are missing.
func (ds *destinations) open(conn *connection, right auth.Right, parts []segment.Destination) *link.Error {
	var missing []segment.Destination
	for _, part := range parts {
		if err := ds.authorize(conn, right, part); err != nil {
			return err
		}
		if ds.directory.byName[part] != nil || isAdvisory(part) || dispatch.IsPattern(part.Name) && !ds.needsOwnQueue(conn, right, part) {
			continue
		}
		if part.Kind.IsTemporary() {
			return link.Errorf(link.BadDestination, "temporary destination %s does not exist", part)
		}
		if err := ds.authorize(conn, auth.Admin, part); err != nil && !ds.wasSweptAway(part) {
			return err
		}
		if ds.config.Routes.IsStanding(part) && !ds.mayMakeQueues(conn, part) {
			return link.Errorf(link.Forbidden, "user %q may not read the virtual topics of %s, and no queue matches it", conn.User, part)
		}
		missing = append(missing, part)
	}
	for _, part := range missing {
		if _, err := ds.ensureFor(conn, part); err != nil {
			return err
		}
	}
	return nil
}

// needsOwnQueue reports whether a pattern is to exist as a queue of that very name.
func (ds *destinations) needsOwnQueue(conn *connection, right auth.Right, pattern segment.Destination) bool {
	if right != auth.Write {
		return ds.mayMakeQueues(conn, pattern)
	}
	// It keeps what is sent to it while nothing matches.
	return pattern.Kind == segment.Queue && len(ds.directory.index.Find(pattern)) == 0
}

// mayMakeQueues reports whether a connection's pattern is to create the queues of virtual topics from now on.
func (ds *destinations) mayMakeQueues(conn *connection, pattern segment.Destination) bool {
	topics, _, _ := ds.config.Routes.Source(pattern)
	return ds.config.Routes.IsStanding(pattern) && ds.authorize(conn, auth.Admin, pattern) == nil && ds.authorize(conn, auth.Read, topics) == nil
}

func (ds *destinations) openForSending(conn *connection, list segment.Destination) *link.Error {
	if ds.directory.byName[list] != nil {
		return ds.authorize(conn, auth.Write, list)
	}
	parts, err := split(list)
	if err != nil {
		return err
	}
	return ds.open(conn, auth.Write, parts)
}

// ensure returns a lasting destination, which it creates if need be.
func (ds *destinations) ensure(name segment.Destination) (*destination, *link.Error) {
	return ds.ensureWithin(MaxDestinations, name)
}

// target is ensure for a message whose sender cannot be refused, such as a dead letter. It reports a failure, and returns nil.
func (ds *destinations) target(m *segment.Message, name segment.Destination) *destination {
	d, err := ds.ensureWithin(MaxDestinations+spareDestinations, name)
	if err != nil {
		ds.noticeAbout(m, slog.LevelWarn, "a target gets no copy of a message", "destination", name, "error", err)
	}
	return d
}

func (ds *destinations) ensureWithin(limit int, name segment.Destination) (*destination, *link.Error) {
	if d := ds.directory.byName[name]; d != nil {
		return d, nil
	}
	if name.Kind.IsTemporary() || dispatch.IsPattern(name.Name) && name.Kind != segment.Queue {
		return nil, link.Errorf(link.BadDestination, "destination %s does not exist", name)
	}
	if err := ds.makeRoom(limit); err != nil {
		return nil, err
	}
	name.Name = strings.Clone(name.Name)
	h := ds.holdings.create(state.Declare{Kind: state.Destination, Destination: name})
	ds.ledger.DeclareLazily(h.Holder)
	return ds.add(h), nil
}

func (ds *destinations) add(h *holder) *destination {
	d := &destination{name: h.Destination, holder: h, lastUsed: ds.now}
	h.destination = d
	ds.configure(d)
	ds.directory.byName[d.name] = d
	ds.directory.indexFor(d).Add(d.name, d)
	for _, c := range ds.directory.queuePatterns.Find(d.name) {
		if !dispatch.IsPattern(d.name.Name) || slices.Contains(c.parts, d.name) {
			ds.attachments.attachToQueue(c, d)
		}
	}
	for _, subscription := range ds.directory.topicPatterns.Find(d.name) {
		subscription.join(d)
	}
	ds.advisor.destination(d, false)
	return d
}

// remove ends a destination with its messages. Consumers that remain wait for it to exist again.
func (ds *destinations) remove(d *destination) {
	for _, a := range slices.Clone(d.holder.consumers.Members()) {
		ds.attachments.detach(a)
	}
	for _, h := range d.subscribers.Members() {
		if delete(h.topics, d); len(h.topics) == 0 {
			h.topics, h.lastTopic = nil, nil
		}
	}
	if d.owner != nil {
		delete(d.owner.temporary, d.name.String())
	}
	ds.memory.recentBytes -= d.recent.Size()
	ds.holdings.drop(d.holder)
	delete(ds.directory.byName, d.name)
	ds.directory.indexFor(d).Remove(d.name, d)
	ds.advisor.destination(d, true)
}

func (ds *destinations) create(conn *connection, list segment.Destination) *link.Error {
	parts, err := split(list)
	if err != nil {
		return err
	}
	if !list.Kind.IsTemporary() {
		if err := ds.open(conn, auth.Admin, parts); err != nil {
			return err
		}
		ds.declareQueues(parts)
		return nil
	}
	if err := ds.authorize(conn, auth.Admin, list); err != nil {
		return err
	}
	d := ds.directory.byName[list]
	if !conn.mayName(list.Name) || parts[0] != list || d != nil && d.holder.Owner != conn.ID {
		return link.Errorf(link.Forbidden, "temporary destination %s is not named after this connection", list)
	}
	if d == nil {
		if err := ds.makeRoom(MaxDestinations); err != nil {
			return err
		}
	}
	ds.ownTemporary(conn, list)
	return nil
}

// declareReaders makes the existence of virtual topics' queues durable, since only those that exist are fed.
func (ds *destinations) declareReaders(names []segment.Destination) {
	for _, name := range names {
		if _, _, reads := ds.config.Routes.Source(name); reads {
			ds.declareQueues([]segment.Destination{name})
		}
	}
}

// declareQueues makes the existence of queues durable.
func (ds *destinations) declareQueues(names []segment.Destination) {
	for _, name := range names {
		if d := ds.directory.byName[name]; d != nil && name.Kind == segment.Queue && !ds.ledger.IsDeclared(d.holder.Holder) {
			ds.ledger.Declare(d.holder.Declare)
		}
	}
}

func (ds *destinations) delete(conn *connection, list segment.Destination) *link.Error {
	parts, err := split(list)
	if err != nil {
		return err
	}
	var doomed []*destination
	for _, part := range parts {
		if err := ds.authorize(conn, auth.Admin, part); err != nil {
			return err
		}
		for _, maker := range ds.directory.queueMakers.Find(part) { // or it would bring the queues back
			if !maker.hasOwnConsumers() && (maker.holder.depth() == 0 || dispatch.Matches(part, maker.name)) && ds.authorize(conn, auth.Admin, maker.name) == nil {
				doomed = append(doomed, maker)
			}
		}
		for _, d := range ds.directory.index.Find(part) {
			if d.name.Kind.IsTemporary() && d.owner != conn {
				return link.Errorf(link.Forbidden, "temporary destination %s belongs to another connection", d.name)
			}
			if d.hasOwnConsumers() {
				return link.Errorf(link.Invalid, "destination %s still has an active consumer", d.name)
			}
			// Only an operator may delete what an absent subscriber is owed.
			if conn.Protocol != "http" && slices.ContainsFunc(d.subscribers.Members(), (*holder).isTiedToTopic) {
				return link.Errorf(link.Invalid, "destination %s still has a durable subscription", d.name)
			}
			doomed = append(doomed, d)
		}
	}
	for _, d := range doomed {
		ds.destroy(d)
	}
	for _, part := range parts {
		ds.retained.forget(part)
	}
	return nil
}

// destroy removes a destination together with the idle durable subscriptions that name it.
func (ds *destinations) destroy(d *destination) {
	if d.holder.dropped {
		return
	}
	for _, h := range slices.Clone(d.subscribers.Members()) {
		if h.isTiedToTopic() {
			ds.subscriptions.drop(h)
		}
	}
	ds.remove(d)
}

func (h *holder) isTiedToTopic() bool { return h.Kind == state.Durable && !h.wide }

func (ds *destinations) ownTemporary(conn *connection, name segment.Destination) {
	d := ds.directory.byName[name]
	if d == nil {
		h := ds.holdings.create(state.Declare{Kind: state.Destination, Destination: name, Owner: conn.ID})
		h.bridgedFrom = conn.Peer
		d = ds.add(h)
	}
	d.owner, conn.temporary[name.String()] = conn, d
}
