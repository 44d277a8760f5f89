package amqp

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/internal/amqp/codec"
	"github.com/weirmq/weirmq/segment"
)

// transferRoom is what a transfer frame needs besides its payload, at most.
const transferRoom = 48

// outbound is a link on which the client receives.
type outbound struct {
	linkBase
	consumer            *session.Consumer // nil while its subscription is being looked up
	nodes               []segment.Destination
	presettled, browses bool
	maxSize             uint64 // of a message; 0 for any
	byDefault           verdict

	durable    string // the name of its subscription
	global     bool
	unwanted   bool  // the client closed it before it was known to have the subscription
	notRemoved error // why the subscription is still there

	backlog     cursors.List[waiting]
	first, last uint64 // the backlog is what lies after first
	listed      bool   // in the connection's receivers
	rest        [3][]byte
	unsettled   int
	sent        session.Tag // the last delivery that has been begun

	done      int64 // deliveries that have been sent or returned
	returning int   // of those, the ones that the shard has yet to take back
	draining  bool
	drain     session.Tag // that ends the drain
	browsed   bool
}

// waiting is a delivery that has yet to be written. Without a message it marks a place.
type waiting struct {
	tag        session.Tag
	message    *segment.Message
	from       segment.Destination
	deliveries uint32
	returned   bool // no more will come on credit that has been taken back
}

func (l *outbound) started() {
	if !l.stopped {
		l.ask()
	} else if l.unwanted {
		l.removeSubscription()
	}
}

func (l *outbound) flow(flow *codec.Flow) {
	if flow.Properties.Get("txn-id") != nil {
		fail(l, faultf(notImplemented, "messages cannot be acquired in a transaction; accept them in one"))
		return
	}
	if flow.LinkCredit.Set {
		l.credit = left(flow.LinkCredit.N, flow.DeliveryCount.N, l.count)
	}
	if l.draining = flow.Drain; flow.Echo && !flow.Drain {
		l.sayFlow(false)
	}
	l.ask()
}

// ask passes the client's credit, and its wish to drain, to the shard.
func (l *outbound) ask() {
	if l.drain = 0; !l.attached {
		return
	}
	if l.returning > 0 {
		l.consumer.Allow(l.done)
		return
	}
	if l.draining && (l.credit == 0 || l.browsed) {
		l.count, l.credit, l.draining = l.count+l.credit, 0, false
		l.sayFlow(true)
	}
	if l.consumer.Allow(l.done + int64(l.credit)); l.draining && !l.browses {
		l.drain = l.consumer.Drain()
	}
}

// closeConsumer returns the link's messages. If it is lost, each that was sent has failed once more.
func (l *outbound) closeConsumer(how ending) {
	for l.backlog.Len() > 0 {
		l.pop()
	}
	if l.rest = [3][]byte{}; l.ch.sending == l {
		l.ch.sending = nil
	}
	if l.consumer != nil && how == lost {
		l.consumer.Close(l.sent, nil)
	} else if l.consumer != nil {
		l.consumer.Close(0, nil)
	}
}

func (l *outbound) release(how ending) {
	c := l.c
	l.closeConsumer(how)
	l.ch.forget(l)
	for _, node := range l.nodes {
		if c.nodeReaders[node] = slices.DeleteFunc(c.nodeReaders[node], func(other *outbound) bool { return other == l }); len(c.nodeReaders[node]) == 0 {
			delete(c.nodeReaders, node)
		}
	}
	if l.durable == "" {
		return
	}
	delete(c.durables, l.name.name)
	if l.unwanted = how == closed; l.unwanted && l.attached {
		l.removeSubscription()
	}
}

// Aborted implements session.Abortable.
func (l *outbound) Aborted() session.Reply {
	return then(func(*session.Output) {
		fail(l, faultf(resourceLimit, "the receiver is too slow for its destination's policy"))
	})
}

func (l *outbound) removeSubscription() {
	l.c.session.RemoveShared(l.durable, l.global, then(func(o *session.Output) { l.notRemoved = inUse(o.Err) }))
}

func (l *outbound) enqueue(w waiting) {
	if l.stopped {
		return
	}
	l.last++
	if l.backlog.Add(l.last, w); w.message != nil {
		l.c.backlog += w.message.Size()
	}
	if !l.listed {
		l.listed, l.c.receivers = true, append(l.c.receivers, l)
	}
}

func (l *outbound) pop() waiting {
	l.first++
	w, _ := l.backlog.Remove(l.first)
	if w.message != nil {
		l.c.backlog -= w.message.Size()
	}
	return w
}

// mayTransmit reports whether the first of the backlog can be dealt with now.
func (l *outbound) mayTransmit() bool {
	w, ch := l.backlog.Get(l.first+1), l.ch
	switch {
	case w == nil || !l.attached || l.c.out.closed:
		return false
	case ch.sending == l:
		return ch.window > 0
	case w.message == nil:
		return true
	case l.credit == 0 || l.returning > 0:
		return !l.browses // a copy cannot be returned
	}
	return ch.window > 0 && ch.sending == nil
}

func (l *outbound) transmit() {
	for !l.c.out.full() && l.mayTransmit() {
		switch w := l.backlog.Get(l.first + 1); {
		case l.ch.sending == l:
			l.sendFrame(codec.Transfer{})
		case w.message == nil:
			l.reach(l.pop())
		case l.credit == 0 || l.returning > 0:
			l.giveBack(l.pop().tag)
		case w.message.Expiration != 0 && w.message.Expired(time.Now().UnixMilli()):
			l.expire(l.pop().tag)
		default:
			l.send(w)
		}
	}
}

func (l *outbound) reach(mark waiting) {
	switch {
	case mark.returned:
		l.returning--
	case l.browses:
		l.browsed = true
	case l.draining && mark.tag == l.drain:
		l.count, l.credit = l.count+l.credit, 0
	default:
		return
	}
	l.ask()
}

// giveBack returns a message that came on credit which the client has since taken back. So
// that none overtakes it, those that follow are returned too, until the shard has confirmed.
func (l *outbound) giveBack(tag session.Tag) {
	l.done++
	l.returning++
	l.ask()
	l.consumer.Ack(session.Ack{First: tag, Last: tag, Outcome: link.Released}, then(func(*session.Output) { l.enqueue(waiting{returned: true}) }))
}

// expire passes over a message whose time ran out while the session's window was shut. It takes no credit.
func (l *outbound) expire(tag session.Tag) {
	ack := session.Ack{First: tag, Last: tag}
	if !l.browses {
		ack.Outcome = link.Expired
	}
	l.consumer.Ack(ack, nil)
	l.done++
	l.ask()
}

func (l *outbound) send(w *waiting) {
	c, ch := l.c, l.ch
	l.rest = c.mapper.toClient(w)
	if size := len(l.rest[0]) + len(l.rest[1]) + len(l.rest[2]); l.maxSize > 0 && uint64(size) > l.maxSize {
		fail(l, faultf(messageTooLarge, "the next message has %d bytes, and the link takes only %d", size, l.maxSize))
		return
	}
	if !l.presettled && !l.browses {
		ch.unsettled.Add(ch.nextDelivery, unsettled{link: l, tag: w.tag})
		l.unsettled++
	}
	id := uint32(ch.nextDelivery)
	ch.nextDelivery, l.sent = ch.nextDelivery+1, w.tag
	l.count, l.credit, l.done, ch.sending = l.count+1, l.credit-1, l.done+1, l
	l.sendFrame(codec.Transfer{DeliveryID: codec.Some(id), Format: codec.Some(0), Tag: binary.BigEndian.AppendUint32(c.out.tag[:0], id), Settled: l.presettled})
	if ch.sending == l {
		l.rest[0] = slices.Clone(l.rest[0]) // the mapper will use that memory again
	}
}

// sendFrame sends as much of the message under way as a frame holds.
func (l *outbound) sendFrame(t codec.Transfer) {
	c, ch := l.c, l.ch
	remaining := len(l.rest[0]) + len(l.rest[1]) + len(l.rest[2])
	size := min(remaining, c.frameSize-transferRoom)
	t.Handle, t.More = l.handle, size < remaining
	c.out.transfer = t
	open := c.out.postWith(ch, &c.out.transfer, size)
	for i, part := range l.rest {
		n := min(size, len(part))
		if size, l.rest[i] = size-n, part[n:]; open {
			c.out.frames = append(c.out.frames, part[:n]...)
		}
	}
	ch.window--
	ch.nextOutgoing++
	if t.More {
		return
	}
	l.rest, ch.sending = [3][]byte{}, nil
	if tag := l.pop().tag; l.presettled || l.browses {
		l.consumer.Ack(session.Ack{First: tag, Last: tag}, nil)
	}
	if l.draining && l.credit == 0 {
		l.ask()
	}
}
