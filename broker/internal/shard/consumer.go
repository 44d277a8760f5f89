package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// consumer is a client's subscription to queues, topics or both.
type consumer struct {
	*link.Subscribe
	conn     *connection
	parts    []segment.Destination
	selector *selector.Selector

	attachments  map[state.HolderID]*attachment
	subscription *holder  // keeps its share of the topics
	browse       *browser // in place of attachments

	admitted bool // its Subscribe has been answered
	stopped  bool
	prefetch int
	charged  int // how much of the prefetch is used
	pulling  bool
	pullEnds timer

	starved   []*attachment // that had messages when it had no room
	hungry    bool          // it has room again and is due to be fed
	throttled bool          // it waits for its connection's window
}

// attachment is a consumer's place in one holder.
type attachment struct {
	consumer *consumer
	holder   *holder
	turn     uint64 // when it joined or was last served; 0 if it only keeps flights
	groups   int    // how many it owns
	flights  cursors.List[cursors.Slot]
	// Invariant: no waiting message below a lane's position is for this
	// consumer, so each is judged once however deep the backlog. Whatever could
	// change a verdict rewinds the position.
	positions [state.Lanes]uint64
	unwanted  *roaring64.Bitmap // cold messages ahead that a scan of their headers ruled out
	taking    bool              // during a sweep
	starved   bool
}

func (s *Shard) subscribe(call call, command *link.Subscribe) {
	c, err := s.newConsumer(call.conn, command)
	if err != nil {
		s.finish(call, err)
		return
	}
	if err = s.authorizeConsumer(c); err == nil && c.Browser {
		s.startBrowsing(c, link.Ref{})
	} else if err == nil {
		err = s.attachConsumer(c)
	}
	if err != nil {
		s.detachConsumer(c)
		s.removeConsumer(c)
		s.finish(call, err)
		return
	}
	s.declareQueues(c.parts)
	s.replay(c)
	s.adviseConsumer(c, false)
	s.finish(call, nil)
	s.log.whenCommitted(call.conn.awaited, func() {
		c.admitted = true
		s.feed(c)
	})
}

func (s *Shard) newConsumer(conn *connection, command *link.Subscribe) (*consumer, *link.Error) {
	parts, err := split(command.Destination)
	if err != nil {
		return nil, err
	}
	compiled, invalid := selector.Compile(command.Selector)
	if invalid != nil {
		return nil, link.Errorf(link.BadSelector, "%v", invalid)
	}
	c := &consumer{Subscribe: command, conn: conn, parts: parts, selector: compiled,
		prefetch: command.Prefetch, attachments: map[state.HolderID]*attachment{}}
	if command.DefaultPrefetch {
		c.prefetch = cmp.Or(s.policyPrefetch(c), c.prefetch)
	}
	conn.consumers[c.Consumer], conn.instance.consumers[c.Consumer] = c, c
	return c, nil
}

func (s *Shard) policyPrefetch(c *consumer) int {
	switch p := s.config.PolicyFor(c.parts[0]); {
	case c.Browser:
		return p.BrowserPrefetch
	case c.parts[0].Kind.IsQueue():
		return p.QueuePrefetch
	case c.Durable != "":
		return p.DurablePrefetch
	default:
		return p.TopicPrefetch
	}
}

func (s *Shard) authorizeConsumer(c *consumer) *link.Error {
	for _, part := range c.parts {
		if d := s.destinations[part]; d != nil && part.Kind.IsTemporary() && d.owner != c.conn {
			return link.Errorf(link.Forbidden, "temporary destination %s belongs to another connection", part)
		}
		if err := s.authorizeSource(c.conn, part); err != nil {
			return err
		}
		if c.Durable != "" && part.Kind != segment.Topic {
			return link.Errorf(link.BadDestination, "a durable subscription needs a topic, and %s is none", part)
		}
	}
	return s.open(c.conn, auth.Read, c.parts)
}

// authorizeSource keeps a virtual topic's queue from being a way round the right to read the topic.
func (s *Shard) authorizeSource(conn *connection, queue segment.Destination) *link.Error {
	if s.config.Rights != nil && !dispatch.IsPattern(queue.Name) {
		if topic, _, ok := s.config.Routes.Source(queue); ok {
			return s.authorize(conn, auth.Read, topic)
		}
	}
	return nil
}

func (s *Shard) attachConsumer(c *consumer) *link.Error {
	var topics []segment.Destination
	for _, part := range c.parts {
		if !dispatch.IsPattern(part.Name) && !isAdvisory(part) {
			_, _ = s.ensureDestination(part) // after a crash; should it fail, the consumer waits for it to exist
		}
		if !part.Kind.IsQueue() {
			topics = append(topics, part)
			continue
		}
		s.queuePatterns.Add(part, c)
		for _, d := range s.directory.Find(part) {
			s.attachToQueue(c, d)
		}
		if standing := s.destinations[part]; standing != nil {
			s.attachToQueue(c, standing)
		}
	}
	if len(topics) == 0 {
		return nil
	}
	h, err := s.openSubscription(c, topics)
	if err == nil {
		if c.subscription = h; h.NoLocal {
			h.local = c.conn
		}
		s.attach(c, h)
	}
	return err
}

func (s *Shard) attachToQueue(c *consumer, d *destination) {
	if c.attachments[d.holder.Holder] == nil && s.authorizeSource(c.conn, d.name) == nil {
		s.attach(c, d.holder)
		s.rememberSelector(d, c.selector)
		d.lastUsed = s.now
	}
}

func (s *Shard) attach(c *consumer, h *holder) {
	h.lastTurn++
	a := &attachment{consumer: c, holder: h, turn: h.lastTurn}
	c.attachments[h.Holder] = a
	if h.Kind == state.Destination {
		h.consumers.Add(a, c.selector)
	} else {
		h.consumers.Add(a, nil) // a subscription has already applied it
	}
	s.rankConsumers(h)
	s.wake(h)
}

// attachmentTo returns the consumer's attachment to a holder, or makes one that only keeps flights.
func (c *consumer) attachmentTo(h *holder) *attachment {
	if c.attachments[h.Holder] == nil {
		c.attachments[h.Holder] = &attachment{consumer: c, holder: h}
		h.keepers = append(h.keepers, c.attachments[h.Holder])
	}
	return c.attachments[h.Holder]
}

// detach takes an attachment out of dispatch. It keeps its flights.
func (s *Shard) detach(a *attachment) {
	h := a.holder
	if a.turn == 0 {
		return
	}
	h.consumers.Remove(a)
	h.keepers, a.turn = append(h.keepers, a), 0
	if h.groups.Leave(a) {
		for lane := range uint8(state.Lanes) {
			h.rewind(lane, 0)
		}
	}
	if h.exclusive == a {
		h.exclusive = nil
	}
	if h.destination != nil {
		h.destination.lastUsed = s.now
	}
	s.rankConsumers(h)
	s.wake(h)
}

func (s *Shard) detachConsumer(c *consumer) {
	c.stopped, c.pulling, c.browse, c.starved = true, false, nil, nil
	s.timers.stop(&c.pullEnds)
	for _, part := range c.parts {
		s.queuePatterns.Remove(part, c)
	}
	for _, a := range inOrder(c.attachments) {
		s.detach(a)
	}
}

// stopConsumer ends a consumer's deliveries, and with them its subscription unless that is durable.
func (s *Shard) stopConsumer(c *consumer) {
	if c.stopped {
		return
	}
	s.detachConsumer(c)
	if c.subscription != nil {
		s.closeSubscription(c.subscription)
	}
	s.adviseConsumer(c, true)
}

// removeConsumer forgets a stopped consumer. What it still has returns as seen.
func (s *Shard) removeConsumer(c *consumer) {
	for _, a := range inOrder(c.attachments) {
		s.giveBack(a, func(uint64) (bool, bool) { return true, true })
		a.holder.keepers = slices.DeleteFunc(a.holder.keepers, func(k *attachment) bool { return k == a })
	}
	c.attachments = nil
	delete(c.conn.consumers, c.Consumer)
	delete(c.conn.instance.consumers, c.Consumer)
}

func (s *Shard) unsubscribe(c *consumer, seen, keep []link.Ref) {
	if c == nil {
		return
	}
	s.stopConsumer(c)
	wasSeen, isKept := refSet(seen), refSet(keep)
	for _, a := range inOrder(c.attachments) {
		s.giveBack(a, func(number uint64) (bool, bool) {
			ref := state.Ref{Holder: a.holder.Holder, Number: number}
			return !isKept[ref], wasSeen[ref]
		})
	}
	if len(keep) == 0 {
		s.removeConsumer(c)
	}
}

func refSet(refs []link.Ref) map[state.Ref]bool {
	set := make(map[state.Ref]bool, len(refs))
	for _, ref := range refs {
		set[state.Ref{Holder: ref.Holder, Number: ref.Number}] = true
	}
	return set
}

// hasRoom reports whether the consumer can be given a message now.
func (c *consumer) hasRoom() bool {
	return c.admitted && c.conn.instance.linked && (c.charged < c.prefetch || c.pulling) && c.conn.unflushed < link.Window
}

// A pull whose time is up is given pullPatience more for a message that is on its way from the store.
const (
	pullPatience = 2 * time.Second
	pullRecheck  = 5 * time.Millisecond
)

func (s *Shard) pull(c *consumer, timeout time.Duration) {
	if c.stopped {
		return
	}
	c.pulling = true
	s.feed(c)
	s.timers.stop(&c.pullEnds)
	if timeout != 0 && !c.Browser {
		deadline := s.now.Add(max(timeout, 0))
		s.timers.set(&c.pullEnds, deadline, func() { s.endPull(c, deadline.Add(pullPatience)) })
	}
}

func (s *Shard) endPull(c *consumer, latest time.Time) {
	expecting := !c.admitted
	for _, a := range c.attachments {
		h := a.holder
		expecting = expecting || h.reading || h.awake || h.horizon.promised > h.horizon.committed
	}
	if expecting && s.now.Before(latest) || !c.admitted {
		s.timers.set(&c.pullEnds, s.now.Add(pullRecheck), func() { s.endPull(c, latest) })
		return
	}
	s.send(c, link.Delivery{})
}

// send puts a delivery on the consumer's link.
func (s *Shard) send(c *consumer, d link.Delivery) {
	if c.pulling {
		c.pulling = false
		s.timers.stop(&c.pullEnds)
	}
	if d.Consumer = c.Consumer; d.Message != nil {
		c.charged++
		c.conn.unflushed += d.Message.Size()
	}
	in := c.conn.instance
	if in.events.Deliveries == nil {
		in.events.Deliveries = make([]link.Delivery, 0, in.lastDeliveries+in.lastDeliveries/4+1)
	}
	in.events.Deliveries = append(in.events.Deliveries, d)
}
