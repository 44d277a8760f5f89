package amqp

import (
	"fmt"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// anyLink is an *inbound or an *outbound.
type anyLink interface {
	base() *linkBase
	// start acts on the client's attach. Unless it fails, it sees to the answer.
	start(asked *codec.Attach, size int) error
	// started follows an answer that grants the link.
	started()
	flow(*codec.Flow)
	release(ending)
}

type linkName struct {
	name     string
	outbound bool
}

// linkBase is what links have in common, whichever way their messages go.
type linkBase struct {
	c      *connection
	ch     *channel
	name   linkName
	handle uint32
	node   segment.Destination // the temporary one that it made

	count, credit uint32 // AMQP's delivery-count and link-credit

	attached bool // the broker has granted it
	stopped  bool // it does no more work
	detached bool // the broker has said so
}

func (l *linkBase) base() *linkBase { return l }

// ending is how a link ends.
type ending uint8

const (
	detached ending = iota // in good order
	closed                 // and with it its durable subscription
	lost                   // with no word on what the client has seen
)

func (ch *channel) attach(v codec.Value) error {
	c, asked := ch.c, new(codec.Attach)
	switch err := decode(v, asked); {
	case err != nil:
		return err
	case ch.links[asked.Handle] != nil:
		return faultf(handleInUse, "the handle %d is in use", asked.Handle)
	case c.links >= maxLinks:
		return faultf(resourceLimit, "over the limit of %d links on a connection", maxLinks)
	case len(asked.Name) > maxLinkName:
		return faultf(resourceLimit, "over the limit of %d bytes in a link's name", maxLinkName)
	}
	base := linkBase{c: c, ch: ch, name: linkName{asked.Name, asked.Receiver}, handle: asked.Handle}
	var l anyLink = &inbound{linkBase: base}
	if asked.Receiver {
		l = &outbound{linkBase: base}
	}
	if former := ch.names[base.name]; former != nil {
		fail(former, errStolen)
	}
	ch.links[asked.Handle], ch.names[base.name] = l, l
	c.links++
	if err := l.start(asked, len(v)); err != nil {
		stop(l, detached)
		c.inTurn(len(v), func() { answerAttach(l, asked, nil, err) })
	}
	return nil
}

var errStolen = faultf(stolen, "another link has been attached under this name")

// answerAttach grants a link with the broker's terminus, or refuses it.
func answerAttach(l anyLink, asked *codec.Attach, terminus codec.Composite, err error) {
	b, answer := l.base(), *asked
	answer.Receiver, answer.Desired, answer.Offered = !asked.Receiver, nil, nil
	ours := &answer.Target
	if asked.Receiver {
		ours, answer.InitialDeliveryCount, answer.MaxMessageSize, answer.Offered = &answer.Source, codec.Some(0), 0, []string{sharedCapability}
	} else {
		answer.InitialDeliveryCount, answer.MaxMessageSize = codec.Optional{}, uint64(b.c.FrameLimit())
	}
	if *ours = nil; err == nil {
		*ours = codec.Encode(terminus)
	}
	b.ch.post(&answer)
	if b.attached = err == nil; b.attached {
		l.started()
		return
	}
	stop(l, detached)
	b.sayDetach(true, err)
}

func (ch *channel) detach(v codec.Value) error {
	var detach codec.Detach
	if err := decode(v, &detach); err != nil {
		return err
	}
	l, err := ch.find(detach.Handle)
	if err != nil {
		return err
	}
	c, b := ch.c, l.base()
	delete(ch.links, detach.Handle)
	c.links--
	switch {
	case b.detached:
		return nil
	case detach.Error != nil:
		stop(l, lost)
	case detach.Closed:
		stop(l, closed)
	default:
		stop(l, detached)
	}
	c.session.Sync(c.newTurn(0, func(error) {
		var refusal error
		if out, ok := l.(*outbound); ok {
			refusal = out.notRemoved
		}
		b.sayDetach(detach.Closed, refusal)
	}))
	return nil
}

// fail closes a link on the broker's own account.
func fail(l anyLink, err error) {
	if b := l.base(); !b.stopped {
		stop(l, lost)
		b.c.inTurn(0, func() { b.sayDetach(true, err) })
	}
}

func stop(l anyLink, how ending) {
	b := l.base()
	if b.stopped {
		return
	}
	b.stopped = true
	delete(b.ch.names, b.name)
	l.release(how)
	if !b.node.IsZero() {
		b.c.deleteNode(b.node)
	}
}

func (l *linkBase) sayDetach(closing bool, err error) {
	if !l.detached {
		l.detached = true
		l.ch.post(&codec.Detach{Handle: l.handle, Closed: closing, Error: encodeFault(faultFor(err))})
	}
}

// sayFlow tells the client the link's state, if it is attached.
func (l *linkBase) sayFlow(drain bool) {
	if l.attached && !l.detached {
		state := l.ch.state()
		state.Handle, state.DeliveryCount, state.LinkCredit, state.Drain = codec.Some(l.handle), codec.Some(l.count), codec.Some(l.credit), drain
		l.ch.post(state)
	}
}

// createNode gives a dynamic terminus a temporary destination, which ends with the link. Why that failed, if it does, is put in *failure.
func (l *linkBase) createNode(t *codec.Terminus, failure *error) segment.Destination {
	kind := segment.TempQueue
	if slices.Contains(t.Capabilities, "temporary-topic") {
		kind = segment.TempTopic
	}
	l.node = segment.Destination{Kind: kind, Name: fmt.Sprintf("%s:%d", l.c.session.ID(), l.c.newNumber())}
	l.c.session.Create(l.node, then(func(o *session.Output) { *failure = o.Err }))
	t.Address = l.node.String()
	return l.node
}

// deleteNode first closes the node's consumers, which can only be this connection's.
func (c *connection) deleteNode(node segment.Destination) {
	for _, l := range slices.Clone(c.nodeReaders[node]) {
		fail(l, faultf(resourceDeleted, "%s has ended with the link that made it", node))
	}
	c.session.Delete(node, nil)
}
