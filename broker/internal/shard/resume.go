package shard

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// resume starts an instance's new link. Whatever the shard believed of its
// connections is replaced by what the instance itself says, so a new owner and
// a mended link are the same case.
func (s *Shard) resume(name string, batch link.Commands) {
	in := s.findInstance(name)
	s.timers.stop(&in.grace)
	in.generation++
	in.linked, in.events, in.backlog = true, link.Events{}, nil

	var holes roaring64.Bitmap
	for _, command := range batch.List {
		if seq := command.Head().Seq; seq != 0 && !in.hasApplied(seq) {
			holes.Add(seq)
		}
	}
	in.high, in.holes = batch.Resume.High, holes
	s.setPresent(in, name != s.options.Instance)

	for _, conn := range inOrder(in.connections) {
		s.suspend(conn)
	}
	clear(in.connections)
	for _, r := range batch.Resume.Connections {
		s.resumeConnection(in, r)
	}
	if s.gathering == nil {
		s.dropOrphansLater()
	}
}

func (s *Shard) findInstance(name string) *instance {
	if s.instances[name] == nil {
		known := state.Progress{Instance: name}
		if i := slices.IndexFunc(s.absent, func(p state.Progress) bool { return p.Instance == name }); i >= 0 {
			known = s.absent[i]
			s.absent = slices.Delete(s.absent, i, i+1)
		}
		s.instances[name] = newInstance(known)
	}
	return s.instances[name]
}

// suspend takes a connection apart without telling anybody, and leaves what only it could use for it to claim again.
func (s *Shard) suspend(conn *connection) {
	s.forgetHeld(conn)
	for _, c := range inOrder(conn.consumers) {
		s.detachConsumer(c)
		if h := c.subscription; h != nil && h.Kind == state.Subscriber {
			s.orphans[h.Owner], c.subscription = h, nil
		}
		s.removeConsumer(c)
	}
	for _, p := range conn.producers {
		s.countProducer(p, -1)
	}
	for _, d := range conn.temporary {
		d.owner = nil
	}
	s.unregister(conn)
}

func (s *Shard) resumeConnection(in *instance, r link.ResumedConnection) {
	conn := newConnection(in, r.Connect)
	if rival := s.connections[conn.ID]; rival != nil || s.clientIDs[conn.ClientID] != nil {
		reason := link.Errorf(link.ClientIDInUse, "client id %q was taken while this instance was out of reach", conn.ClientID)
		in.events.Evictions = append(in.events.Evictions, link.Eviction{Conn: conn.Conn, Err: reason})
		return
	}
	conn.unflushed, conn.written = r.Unflushed, s.log.latest()
	s.register(conn)
	for _, name := range r.Temporary {
		s.claimTemporary(conn, name)
	}
	for _, p := range r.Producers {
		s.addProducer(conn, p)
	}
	for _, resumed := range r.Consumers {
		if err := s.resumeConsumer(conn, resumed); err != nil {
			s.evict(conn, err)
			return
		}
	}
}

func (s *Shard) claimTemporary(conn *connection, name segment.Destination) {
	d := s.destinations[name]
	if d == nil {
		d = s.addDestination(s.newHolder(state.Declare{Kind: state.Destination, Destination: name, Owner: conn.ID}))
	}
	d.owner, conn.temporary[name.String()] = conn, d
}

func (s *Shard) resumeConsumer(conn *connection, r link.ResumedConsumer) *link.Error {
	c, err := s.newConsumer(conn, r.Subscribe)
	if err != nil {
		return err
	}
	c.charged, c.admitted, c.stopped = r.Charged, true, r.Stopped
	switch {
	case c.Browser:
		if !c.stopped && len(r.Held) > 0 {
			s.startBrowsing(c, r.Held[0])
		}
		return nil
	case c.stopped:
	default:
		if err := s.attachConsumer(c); err != nil {
			return err
		}
	}
	for _, ref := range r.Held {
		s.claim(c, ref)
	}
	for _, group := range r.Groups {
		if a := c.attachments[group.Holder]; a != nil && !c.stopped {
			a.takeGroup(group.ID)
		}
	}
	for _, a := range c.attachments {
		if r.Active && !c.stopped && a.isExclusive() && !a.holder.exclusive.outranks(a) {
			a.holder.exclusive = a
		}
	}
	return nil
}

// claim takes a message that a consumer already has out of its holder, unless it has gone to somebody else.
func (s *Shard) claim(c *consumer, ref link.Ref) {
	h := s.holders[ref.Holder]
	if h == nil {
		return
	}
	if slot, ok := h.cursor.Take(ref.Number); ok {
		c.attachmentTo(h).flights.Add(slot.Number, slot)
		h.inFlight++
	}
}
