package stomp

import "github.com/weirmq/weirmq/broker/internal/session"

// receipt is the reply to a frame that asked for one.
type receipt struct {
	id     []byte
	inline [40]byte // saves the usual id an allocation
}

func (r *receipt) Size() int { return len(r.id) }

// receiptFor returns a *receipt, or nil if the frame asks for none.
func receiptFor(f *frame) session.Reply {
	id, ok := f.get("receipt")
	if !ok {
		return nil
	}
	r := new(receipt)
	r.id = append(r.inline[:0], id...)
	return r
}

// refusal is an ERROR frame. As a reply, it answers a frame that never reached the session.
type refusal struct {
	receipt session.Reply
	err     error
}

func (r *refusal) Size() int { return session.SizeOf(r.receipt) + len(r.err.Error()) }

func refuse(f *frame, err error) *refusal { return &refusal{receiptFor(f), err} }

func (c *connection) writeRefusal(r *refusal) {
	c.Write(func(b []byte) []byte { return c.encoder.appendRefusal(b, r) })
}

func (c *connection) write(batch []session.Output) {
	c.Write(func(b []byte) []byte {
		for i := range batch {
			b = c.EndFrame(c.appendOutput(b, &batch[i]))
		}
		return b
	})
}

func (c *connection) appendOutput(b []byte, o *session.Output) []byte {
	if o.Consumer != nil {
		return c.appendDelivery(b, o.Consumer.Owner.(*subscription), o)
	}
	reply := o.Reply
	switch r := reply.(type) {
	case *refusal:
		return c.encoder.appendRefusal(b, r)
	case subscribing:
		if reply = r.receipt; o.Err != nil {
			c.subscriptions.remove(r.subscription)
		}
	case creating:
		if reply = nil; o.Err != nil {
			c.temporaries.remove(r.destination)
		}
	}
	if o.Err != nil {
		return c.encoder.appendRefusal(b, &refusal{reply, o.Err})
	}
	if r, ok := reply.(*receipt); ok {
		return c.encoder.appendReceipt(b, r)
	}
	return b
}

func (c *connection) appendDelivery(b []byte, s *subscription, o *session.Output) []byte {
	if o.Message == nil {
		return c.encoder.appendBrowseEnd(b, s)
	}
	b, body := c.encoder.appendMessageHead(b, s, o)
	return append(c.AppendBody(b, body), frameEnd...)
}
