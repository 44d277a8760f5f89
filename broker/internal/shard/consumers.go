package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
	"github.com/weirmq/weirmq/selector"
)

// consumers starts, resumes and ends consumers.
type consumers struct {
	*turn
	advisor       *advisor
	agenda        *agenda
	attachments   *attachments
	browsers      *browsers
	calls         *calls
	destinations  *destinations
	directory     *directory
	recents       *recents
	holdings      *holdings
	ledger        *ledger.Ledger
	marks         *marks
	settler       *settler
	subscriptions *subscriptions
}

// A pull whose time is up is given pullPatience more for a message that is on its way from the store.
const (
	pullPatience = 2 * time.Second
	pullRecheck  = 5 * time.Millisecond
)

func (co *consumers) flushed(conn *connection, bytes int) {
	if conn.unflushed -= bytes; conn.unflushed < link.Window {
		for _, c := range conn.throttled {
			c.throttled = false
			co.agenda.feed(c)
		}
		conn.throttled = nil
	}
}

func (co *consumers) subscribe(call call, command *link.Subscribe) {
	c, err := co.create(call.conn, command)
	if err != nil {
		co.calls.finish(call, err)
		return
	}
	if err = co.authorizeAll(c); err == nil && c.Browser {
		co.browsers.start(c, link.Ref{})
	} else if err == nil {
		err = co.attach(c)
	}
	if err != nil {
		co.detach(c)
		co.remove(c, unseen)
		co.calls.finish(call, err)
		return
	}
	co.destinations.declareReaders(c.parts)
	h := c.subscription
	if h == nil || !h.fresh {
		co.advisor.consumer(c, false)
		co.admit(call, c)
		return
	}
	h.fresh = false
	co.advisor.replay(h, c.parts)
	call.Postpone()
	waited := false
	co.recents.replay(c, func() {
		if waited {
			call = co.calls.resume(call)
			co.ledger.WaitForAll(call.conn.caller)
		}
		co.admit(call, c)
	})
	waited = true
	co.advisor.consumer(c, false)
}

// admit confirms a subscription, and only then lets deliveries follow.
func (co *consumers) admit(call call, c *consumer) {
	co.calls.finish(call, nil)
	co.ledger.WhenConfirmed(call.conn.caller.Awaited(), func() {
		c.admitted = true
		co.agenda.feed(c)
	})
}

func (co *consumers) create(conn *connection, command *link.Subscribe) (*consumer, *link.Error) {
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
		given := co.config.PolicyFor(parts[0]).Prefetch(parts[0].Kind.IsQueue(), c.Browser, c.Durable != "")
		if given == config.PullOnly {
			given = 1 // its protocol cannot pull
		}
		c.prefetch = cmp.Or(given, c.prefetch)
	}
	conn.consumers[c.Consumer], conn.instance.consumers[c.Consumer] = c, c
	return c, nil
}

func (co *consumers) authorizeAll(c *consumer) *link.Error {
	if c.Shared != "" && c.NoLocal {
		return link.Errorf(link.Invalid, "a shared subscription cannot be no-local")
	}
	for _, part := range c.parts {
		if d := co.directory.byName[part]; d != nil && part.Kind.IsTemporary() && d.owner != c.conn && !d.holder.policy.SharedTemporary {
			return link.Errorf(link.Forbidden, "temporary destination %s belongs to another connection", part)
		}
		if err := co.authorizeSource(c.conn, part); err != nil {
			return err
		}
		if (c.Durable != "" || c.Shared != "") && part.Kind != segment.Topic {
			return link.Errorf(link.BadDestination, "a durable or shared subscription needs a topic, and %s is none", part)
		}
	}
	if c.Sifts && co.config.Rights.AllowsPartOf(co.accessOf(c.conn).Identity, auth.Read, c.Destination) {
		return nil
	}
	return co.destinations.open(c.conn, auth.Read, c.parts)
}

func (co *consumers) attach(c *consumer) *link.Error {
	var topics []segment.Destination
	for _, part := range c.parts {
		if !dispatch.IsPattern(part.Name) && !isAdvisory(part) {
			_, _ = co.destinations.ensureFor(c.conn, part) // after a crash; should it fail, the consumer waits for it to exist
		}
		if !part.Kind.IsQueue() {
			topics = append(topics, part)
			continue
		}
		co.directory.queuePatterns.Add(part, c)
		for _, d := range co.directory.index.Find(part) {
			co.attachments.attachToQueue(c, d)
		}
		if maker := co.directory.byName[part]; maker != nil {
			co.attachments.attachToQueue(c, maker)
		}
	}
	if len(topics) == 0 {
		return nil
	}
	h, err := co.subscriptions.open(c, topics)
	if err == nil {
		if c.subscription = h; h.NoLocal {
			h.local = c.conn
		}
		co.attachments.attach(c, h)
	}
	return err
}

func (co *consumers) detach(c *consumer) {
	c.stopped, c.pulling, c.browse, c.starved = true, false, nil, nil
	c.pullEnds.stop()
	for _, part := range c.parts {
		co.directory.queuePatterns.Remove(part, c)
	}
	for _, a := range inOrder(c.attachments) {
		co.attachments.detach(a)
		co.marks.left(a.holder)
	}
}

// stop ends a consumer's deliveries, and with them its subscription unless that is durable or has others.
func (co *consumers) stop(c *consumer) {
	if c.stopped {
		return
	}
	co.detach(c)
	if c.subscription != nil {
		co.subscriptions.close(c.subscription)
	}
	co.advisor.consumer(c, true)
}

// remove forgets a stopped consumer. What it still has returns.
func (co *consumers) remove(c *consumer, as sighting) {
	co.giveAllBack(c, as)
	c.attachments = nil
	delete(c.conn.consumers, c.Consumer)
	delete(c.conn.instance.consumers, c.Consumer)
}

func (co *consumers) giveAllBack(c *consumer, as sighting) {
	for _, a := range inOrder(c.attachments) {
		co.settler.giveBack(a, func(uint64) sighting { return as })
		a.holder.leavers = slices.DeleteFunc(a.holder.leavers, func(k *attachment) bool { return k == a })
	}
}

func (co *consumers) unsubscribe(c *consumer, saw, keep []link.Ref) {
	if c == nil {
		return
	}
	co.stop(c)
	// A link that was mended while this was on its way has given those back already, as unseen.
	var returned []link.Ref
	for _, ref := range saw {
		if c.flight(ref) == nil {
			returned = append(returned, ref)
		}
	}
	co.retakeAll(c, returned)
	wasSeen, isKept, wasReturned := setOf(saw), setOf(keep), setOf(returned)
	for _, a := range inOrder(c.attachments) {
		co.settler.giveBack(a, func(number uint64) sighting {
			switch {
			case isKept.has(a.holder, number):
				return stays
			case wasReturned.has(a.holder, number):
				return maybeSeen
			case wasSeen.has(a.holder, number):
				return seen
			}
			return unseen
		})
	}
	if len(keep) == 0 {
		co.remove(c, unseen)
	}
}

// refSet is some messages, by holder. There may be a million.
type refSet map[state.HolderID]*roaring64.Bitmap

func setOf(refs []link.Ref) refSet {
	set := refSet{}
	for _, ref := range refs {
		if set[ref.Holder] == nil {
			set[ref.Holder] = roaring64.New()
		}
		set[ref.Holder].Add(ref.Number)
	}
	return set
}

func (s refSet) has(h *holder, number uint64) bool {
	return s[h.Holder] != nil && s[h.Holder].Contains(number)
}

func (co *consumers) pull(c *consumer, timeout time.Duration) {
	if c.stopped {
		return
	}
	c.pulling = true
	co.agenda.feed(c)
	c.pullEnds.stop()
	if timeout != 0 && !c.Browser {
		deadline := co.now.Add(max(timeout, 0))
		co.timers.set(&c.pullEnds, deadline, func() { co.endPull(c, deadline.Add(pullPatience)) })
	}
}

func (co *consumers) endPull(c *consumer, latest time.Time) {
	expecting := !c.admitted || len(c.pages.waiting) > 0
	for _, a := range c.attachments {
		h := a.holder
		expecting = expecting || h.reading || h.awake || h.marking.unconfirmed > 0
	}
	if expecting && co.now.Before(latest) || !c.admitted {
		co.timers.set(&c.pullEnds, co.now.Add(pullRecheck), func() { co.endPull(c, latest) })
		return
	}
	c.send(link.Delivery{})
}
