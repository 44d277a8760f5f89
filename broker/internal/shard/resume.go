package shard

import (
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

// suspend takes a connection apart without telling anybody, and leaves what only it could use for it to take up again.
func (cn *connections) suspend(conn *connection) {
	cn.flow.forgetHeld(conn)
	for _, c := range inOrder(conn.consumers) {
		cn.consumers.detach(c)
		if h := c.subscription; h != nil && h.Kind == state.Subscriber && h.consumer() == nil {
			cn.subscriptions.orphans[h.Owner], c.subscription = h, nil
		}
		cn.consumers.remove(c, unseen) // its instance will say what it has
	}
	for _, p := range conn.producers {
		cn.directory.countProducer(p, -1)
	}
	for _, d := range conn.temporary {
		d.owner = nil
	}
	cn.unregister(conn)
}

func (cn *connections) resume(in *instance, r link.ResumedConnection) {
	conn := newConnection(in, r.Connect)
	if rival := cn.roster.connections[conn.ID]; rival != nil || cn.roster.clientIDs[conn.ClientID] != nil || cn.devices.isSuperseded(conn) {
		reason := link.Errorf(link.ClientIDInUse, "client id %q was taken while this instance was out of reach", conn.ClientID)
		conn.tellEvicted(reason)
		cn.consumers.abandon(r.Consumers)
		return
	}
	conn.unflushed, conn.caller = r.Unflushed, cn.ledger.ResumeCaller(in.books)
	if r.Age > 0 {
		conn.since = cn.now.Add(-r.Age)
	}
	cn.register(conn)
	for _, name := range r.Temporary {
		cn.destinations.ownTemporary(conn, name)
	}
	for _, p := range r.Producers {
		cn.addProducer(conn, p)
	}
	for i, resumed := range r.Consumers {
		err := errBug
		_ = cn.survive(func() { err = cn.consumers.resume(conn, resumed) })
		if err != nil {
			cn.evict(conn, err)
			cn.consumers.abandon(r.Consumers[i:])
			return
		}
	}
}

func (co *consumers) resume(conn *connection, r link.ResumedConsumer) *link.Error {
	c, err := co.create(conn, r.Subscribe)
	if err != nil {
		return err
	}
	c.charged, c.admitted, c.stopped = r.Charged, true, r.Stopped
	switch {
	case c.Browser:
		if !c.stopped && len(r.Unsettled) > 0 {
			co.browsers.start(c, r.Unsettled[0])
		}
		return nil
	case c.stopped:
	default:
		if err := co.attach(c); err != nil {
			return err
		}
	}
	co.retakeAll(c, r.Unsettled)
	co.contest(c, r.Unsettled)
	for _, group := range r.Groups {
		if a := c.attachments[group.Holder]; a != nil && !c.stopped {
			a.takeGroup(group.ID)
		}
	}
	for _, a := range c.attachments {
		a.watch(co.now.Add(-r.Silence))
		if r.Active && !c.stopped && a.isExclusive() && !a.holder.exclusive.outranks(a) {
			a.holder.exclusive = a
		}
	}
	return nil
}

// retakeAll takes the messages that a consumer already has out of their holders, unless they have gone to somebody else.
func (co *consumers) retakeAll(c *consumer, refs []link.Ref) {
	for _, ref := range refs {
		if h := co.holdings.byID[ref.Holder]; h != nil {
			if slot, ok := h.cursor.Take(ref.Number); ok {
				c.attachmentTo(h).flights.Add(slot.Number, slot)
				h.inFlight++
			}
		}
	}
}

// contest deals with the messages that a resumed consumer names and that were not waiting.
func (co *consumers) contest(c *consumer, refs []link.Ref) {
	in, forfeit := c.conn.instance, link.Forfeit{Consumer: c.Consumer}
	for _, ref := range refs {
		if c.flight(ref) == nil && !co.takeFromLeaver(c, ref) && co.settler.wentElsewhere(in, ref) {
			forfeit.Refs = append(forfeit.Refs, ref)
		}
	}
	if len(forfeit.Refs) > 0 {
		in.events.Forfeits = append(in.events.Forfeits, forfeit)
	}
}

// takeFromLeaver prefers the word of the consumer that is less far gone. The instance of
// one that has closed names its messages until it hears that they have been given back.
func (co *consumers) takeFromLeaver(c *consumer, ref link.Ref) bool {
	h := co.holdings.byID[ref.Holder]
	if h == nil || c.conn.instance.linkedLate {
		return false
	}
	for _, leaver := range h.leavers {
		if other := leaver.consumer; other.stopped && (!c.stopped || other.conn.isParting() && !c.conn.isParting()) {
			if slot, ok := leaver.flights.Remove(ref.Number); ok {
				c.attachmentTo(h).flights.Add(slot.Number, slot)
				return true
			}
		}
	}
	return false
}

// isParting reports whether the connection was resumed without its names, only to finish.
func (conn *connection) isParting() bool { return conn.ID == "" }

// abandon marks what the consumers of a connection that cannot be resumed have had.
func (co *consumers) abandon(resumed []link.ResumedConsumer) {
	for _, r := range resumed {
		c := &consumer{Subscribe: r.Subscribe, attachments: map[state.HolderID]*attachment{}}
		if !c.Browser {
			co.retakeAll(c, r.Unsettled)
			co.giveAllBack(c, maybeSeen)
		}
	}
}
