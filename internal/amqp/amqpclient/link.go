package amqpclient

import (
	"encoding/binary"
	"strconv"

	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// Link is a sender or a receiver.
type Link struct {
	Handle uint32

	conn         *Conn
	receives     bool
	count, limit uint32 // deliveries so far, and how many the credit allows
}

// Attach asks for a link, and gives it a handle and, if it has none, a name.
func (c *Conn) Attach(attach codec.Attach) *Link {
	l := &Link{Handle: uint32(len(c.links)), conn: c, receives: attach.Receiver}
	c.links, attach.Handle = append(c.links, l), l.Handle
	if attach.Name == "" {
		attach.Name = "link" + strconv.Itoa(len(c.links))
	}
	if !attach.Receiver {
		attach.InitialDeliveryCount = codec.Some(0)
	}
	c.Post(&attach)
	return l
}

// To returns the attach of a sender.
func To(address string) codec.Attach {
	return codec.Attach{Source: codec.Encode(&codec.Source{}), Target: codec.Encode(&codec.Target{Terminus: codec.Terminus{Address: address}})}
}

// From returns the attach of a receiver.
func From(source codec.Source) codec.Attach {
	return codec.Attach{Receiver: true, Source: codec.Encode(&source), Target: codec.Encode(&codec.Target{})}
}

// Source returns a source with an address and, unless that is empty, a selector.
func Source(address, selector string) codec.Source {
	source := codec.Source{Terminus: codec.Terminus{Address: address}}
	if selector != "" {
		b := codec.AppendDescriptor(codec.AppendText(nil, codec.Symbol, "selector"), codec.IsSelectorFilter)
		source.Filters = codec.Enclose(codec.AppendText(b, codec.String, selector), codec.Map, 0)
	}
	return source
}

// Coordinator returns the attach of a link for transactions.
func Coordinator() codec.Attach {
	return codec.Attach{Source: codec.Encode(&codec.Source{}), Target: codec.Encode(&codec.Coordinator{})}
}

// Request returns the message that asks a coordinator to declare or discharge.
func Request(request codec.Composite) []byte {
	return codec.Append(codec.AppendDescriptor(nil, codec.IsValue), request)
}

// AppendData appends a data section.
func AppendData(b, data []byte) []byte {
	return codec.AppendText(codec.AppendDescriptor(b, codec.IsData), codec.Binary, data)
}

func (l *Link) note(flow *codec.Flow) {
	if l.receives && flow.Drain {
		l.count = flow.DeliveryCount.N
	} else if !l.receives {
		l.limit = flow.DeliveryCount.N + flow.LinkCredit.N
	}
}

// Credit returns how many more messages may go over the link.
func (l *Link) Credit() int { return int(int32(l.limit - l.count)) }

// Flow gives a receiver this much credit, in place of what it has.
func (l *Link) Flow(credit uint32, drain bool) {
	c := l.conn
	l.limit = l.count + credit
	c.Post(&codec.Flow{NextIncomingID: codec.Some(c.received), IncomingWindow: window, NextOutgoingID: c.sent, OutgoingWindow: window,
		Handle: codec.Some(l.Handle), DeliveryCount: codec.Some(l.count), LinkCredit: codec.Some(credit), Drain: drain})
}

// Send posts an encoded message, with or without credit, and returns its delivery id.
// Of the transfer, only the state and the flags are the caller's.
func (l *Link) Send(message []byte, t codec.Transfer) uint32 {
	c, more := l.conn, t.More
	id := c.nextDelivery
	c.nextDelivery, l.count = id+1, l.count+1
	t.Handle, t.DeliveryID, t.Tag = l.Handle, codec.Some(id), binary.BigEndian.AppendUint32(nil, id)
	for first := true; first || len(message) > 0; first = false {
		n := min(len(message), FrameSize-256)
		t.More = more || n < len(message)
		c.Post(&t, message[:n]...)
		message = message[n:]
	}
	return id
}
