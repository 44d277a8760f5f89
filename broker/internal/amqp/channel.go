package amqp

import (
	"bytes"
	"math"

	"github.com/weirmq/weirmq/cursors"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// openWindow is the broker's session window. Link credit is what slows a sender.
const openWindow = math.MaxInt32

// channel is an AMQP session. The broker uses the client's numbers for channels and handles.
type channel struct {
	c      *connection
	number uint16
	ended  bool // the broker has said so

	links map[uint32]anyLink // by handle, until the client detaches
	names map[linkName]anyLink

	nextIncoming, nextOutgoing uint32 // transfer frames
	window                     uint32 // how many more the client takes

	nextDelivery uint64                  // its low half is on the wire
	unsettled    cursors.List[unsettled] // by delivery
	sending      *outbound               // that is in the middle of a message
}

func (c *connection) begin(f codec.Frame) error {
	var begin codec.Begin
	switch err := decode(f.Performative, &begin); {
	case err != nil:
		return err
	case f.Channel > maxChannel:
		return faultf(framingError, "channel %d is over the limit of %d", f.Channel, maxChannel)
	case c.channels[f.Channel] != nil || begin.RemoteChannel.Set:
		return faultf(illegalState, "a session cannot begin on channel %d", f.Channel)
	}
	ch := &channel{c: c, number: f.Channel, links: map[uint32]anyLink{}, names: map[linkName]anyLink{},
		nextIncoming: begin.NextOutgoingID, window: begin.IncomingWindow, nextDelivery: 1 << 32}
	c.channels[f.Channel] = ch
	c.inTurn(0, func() {
		ch.post(&codec.Begin{RemoteChannel: codec.Some(uint32(ch.number)), IncomingWindow: openWindow, OutgoingWindow: openWindow})
	})
	return nil
}

func (ch *channel) post(p codec.Composite) { ch.c.out.post(ch, p) }

func (ch *channel) handle(kind codec.Descriptor, f codec.Frame) error {
	switch kind {
	case codec.IsTransfer:
		return ch.transfer(f)
	case codec.IsDisposition:
		return ch.disposition(f.Performative)
	case codec.IsFlow:
		return ch.flow(f.Performative)
	case codec.IsAttach:
		return ch.attach(bytes.Clone(f.Performative))
	case codec.IsDetach:
		return ch.detach(f.Performative)
	}
	ch.end()
	return nil
}

func (ch *channel) end() {
	c := ch.c
	ch.unsettled = cursors.List[unsettled]{} // saves each link a search
	for _, l := range ch.links {
		stop(l, lost)
	}
	c.links -= len(ch.links)
	delete(c.channels, ch.number)
	c.session.Sync(c.newTurn(0, func(error) {
		ch.post(&codec.End{})
		ch.ended = true
	}))
}

func (ch *channel) find(handle uint32) (anyLink, error) {
	if l := ch.links[handle]; l != nil {
		return l, nil
	}
	return nil, faultf(unattachedHandle, "no link has the handle %d", handle)
}

func (ch *channel) flow(v codec.Value) error {
	c, flow := ch.c, &ch.c.received.flow
	if err := decode(v, flow); err != nil {
		return err
	}
	ch.window = left(flow.IncomingWindow, flow.NextIncomingID.N, ch.nextOutgoing)
	if flow.Handle.Set {
		l, err := ch.find(flow.Handle.N)
		if err != nil {
			return err
		}
		if !l.base().stopped {
			l.flow(flow)
		}
	} else if flow.Echo {
		c.inTurn(0, func() { ch.post(ch.state()) })
	}
	if len(c.receivers) > 0 {
		c.session.Emit(nudge(0))
	}
	return nil
}

// left returns what remains of an allowance that the client made when it had counted fewer than the broker has.
func left(allowance, theirs, ours uint32) uint32 {
	return allowance - min(allowance, uint32(max(0, int32(ours-theirs))))
}

func (ch *channel) state() *codec.Flow {
	return &codec.Flow{NextIncomingID: codec.Some(ch.nextIncoming), IncomingWindow: openWindow, NextOutgoingID: ch.nextOutgoing, OutgoingWindow: openWindow}
}

func (ch *channel) transfer(f codec.Frame) error {
	transfer := &ch.c.received.transfer
	if err := decode(f.Performative, transfer); err != nil {
		return err
	}
	ch.nextIncoming++
	l, err := ch.find(transfer.Handle)
	if err != nil {
		return err
	}
	in, ok := l.(*inbound)
	if !ok {
		return faultf(illegalState, "a transfer came on a link that the client receives from")
	}
	return in.transfer(transfer, f.Payload)
}
