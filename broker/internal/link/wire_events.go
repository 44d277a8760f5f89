package link

// The tags of events on the wire.
const (
	doneEvent byte = iota
	resultEvent
	deliveryEvent
	evictionEvent
	handedOverEvent
	forfeitEvent
)

func (r *Reader) readEvents() *Events {
	c, batch := &r.coder, new(Events)
	unsigned(c, &batch.Epoch)
	for len(c.b) > 0 {
		tag := c.b[0]
		switch c.b = c.b[1:]; tag {
		case doneEvent:
			unsigned(c, &extend(&r.results).Seq)
		case resultEvent:
			c.result(extend(&r.results))
		case deliveryEvent:
			c.delivery(extend(&r.deliveries))
		case evictionEvent:
			c.eviction(extend(&batch.Evictions))
		case forfeitEvent:
			c.forfeit(extend(&batch.Forfeits))
		case handedOverEvent:
			batch.HandedOver = true
		default:
			c.fail()
		}
	}
	if len(r.results) > 0 {
		batch.Results = drain(NewResults(), &r.results)
	}
	if len(r.deliveries) > 0 {
		batch.Deliveries = drain(NewDeliveries(), &r.deliveries)
	}
	return batch
}

// isBare reports whether the command succeeded with nothing more to say.
func (r *Result) isBare() bool { return r.Err == nil && r.Answer == nil }

func (c *coder) result(r *Result) {
	unsigned(c, &r.Seq)
	c.refusal(&r.Err)
	c.bytes(&r.Answer)
}

func (c *coder) forfeit(f *Forfeit) {
	unsigned(c, &f.Consumer)
	list(c, &f.Refs, (*coder).ref)
}

func (c *coder) eviction(e *Eviction) {
	unsigned(c, &e.Conn)
	c.refusal(&e.Err)
	if c.agreed.Has(ConsumerEviction) {
		unsigned(c, &e.Consumer)
	}
}

func (c *coder) refusal(err **Error) {
	present := *err != nil
	if c.flags(&present); present {
		e := filled(c, err)
		unsigned(c, &e.Code)
		c.text(&e.Text)
	}
}

func (c *coder) delivery(d *Delivery) {
	carries, sameSource := d.Message != nil, d.Destination == c.source
	c.flags(&carries, &sameSource, &d.GroupFirst)
	unsigned(c, &d.Consumer)
	c.ref(&d.Ref)
	unsigned(c, &d.Deliveries)
	if !sameSource {
		c.destination(&d.Destination)
		c.source = d.Destination
	} else if c.reading {
		d.Destination = c.source
	}
	if carries {
		c.sharedMessage(&d.Message)
	}
}
