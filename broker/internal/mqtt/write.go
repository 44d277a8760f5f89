package mqtt

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// Replies that carry nothing.
type (
	pong    struct{}
	proceed struct{} // the client has room for more deliveries
	noted   struct{} // the oldest delivery that waited for its identifier to be noted may go
)

// delivery is a message on its way to the client.
type delivery struct {
	packet.Delivery
	from     *subscription
	tag      session.Tag
	ref      state.Ref
	message  *segment.Message
	isText   bool
	unwanted bool // it is acknowledged and not sent
	noting   bool // the shard has been asked to note its identifier
}

// renderer is what writing a delivery needs of those before it.
type renderer struct {
	signature string // of the client's own messages
	lastFrom  segment.Destination
	lastName  string

	queue []delivery // that could not go at once, in order
	begun int        // how many of them have an identifier
	noted int        // how many of those that wait for their note have it
	held  int        // their bytes

	running []*subscription // that have a run to acknowledge
}

// run is some deliveries in a row of one subscription that need no answer from the client.
type run struct{ first, last session.Tag }

func (c *connection) write(batch []session.Output) {
	r := &c.renderer
	heldBefore := r.held
	mergeSubscriptions(batch)
	c.Write(func(b []byte) []byte {
		for i := 0; i < len(batch) && !c.silenced.Load(); i++ {
			if o := &batch[i]; o.Consumer != nil {
				b = c.offerDelivery(b, o)
			} else {
				b = c.appendOutcome(b, o)
			}
		}
		return c.appendQueued(b)
	})
	for _, s := range r.running {
		s.settleRun()
	}
	clear(r.running)
	if r.running = r.running[:0]; r.held != heldBefore {
		c.session.Withhold(r.held)
	}
	if c.silenced.Load() {
		c.session.Close(nil)
		c.HangUp()
	}
}

// mergeSubscriptions puts the deliveries that follow each other in the order of their publishing. The shard serves one
// subscription after another, as the specification allows, but clients expect "config" before the "start" that followed it.
func mergeSubscriptions(batch []session.Output) {
	published := func(a, b session.Output) int {
		return cmp.Or(cmp.Compare(a.Ref.Number, b.Ref.Number), cmp.Compare(a.Tag, b.Tag))
	}
	for len(batch) > 0 {
		n, sorted := 0, true
		for ; n < len(batch) && batch[n].Consumer != nil; n++ {
			sorted = sorted && (n == 0 || batch[n-1].Ref.Number <= batch[n].Ref.Number)
		}
		if !sorted && eachIsInOrder(batch[:n]) {
			slices.SortFunc(batch[:n], published)
		}
		batch = batch[min(n+1, len(batch)):]
	}
}

// eachIsInOrder reports whether no subscription has an order of its own to keep, as by priority.
func eachIsInOrder(deliveries []session.Output) bool {
	latest := map[*session.Consumer]uint64{}
	for i := range deliveries {
		o := &deliveries[i]
		if o.Ref.Number < latest[o.Consumer] {
			return false
		}
		latest[o.Consumer] = o.Ref.Number
	}
	return true
}

func (c *connection) appendOutcome(b []byte, o *session.Output) []byte {
	if o.Fatal {
		return c.appendFarewell(b, refusal(o.Err))
	}
	switch reply := o.Reply.(type) {
	case answer:
		return c.appendAnswer(b, reply, o.Err)
	case declined:
		return c.appendAnswer(b, reply.answer, reply.cause)
	case repeated:
		if c.exchanges.isConfirmed(uint16(reply)) { // or else the original's answer will do for both
			return c.appendAnswer(b, answer{Type: packet.PUBREC, ID: uint16(reply)}, o.Err)
		}
	case verdict:
		return c.appendVerdict(b, reply, o.Err)
	case *verdicts:
		return c.appendVerdict(b, verdict{reply, -1}, o.Err)
	case pong:
		return packet.AppendPong(b)
	case noted:
		if o.Err != nil {
			return c.appendFarewell(b, refusal(o.Err))
		}
		c.renderer.noted++
	case resumed:
		if o.Err != nil {
			c.warnOnce("a subscription of an MQTT session cannot be resumed", o.Err)
		}
	case nil:
		return c.appendAnswer(b, answer{}, o.Err)
	}
	return b
}

// offerDelivery writes a delivery, or queues it if it or one before it has to wait.
func (c *connection) offerDelivery(b []byte, o *session.Output) []byte {
	r, d := &c.renderer, c.render(o)
	if len(r.queue) == 0 && c.begin(&d) {
		if !d.noting {
			return c.appendDelivery(b, &d)
		}
		r.begun++
	}
	r.queue, r.held = append(r.queue, d), r.held+d.message.Size()
	return b
}

func (c *connection) appendQueued(b []byte) []byte {
	r := &c.renderer
	if len(r.queue) == 0 || c.silenced.Load() {
		return b
	}
	for r.begun < len(r.queue) && c.begin(c.aged(&r.queue[r.begun])) {
		r.begun++
	}
	for ; r.begun > 0 && (!r.queue[0].noting || r.noted > 0); r.begun-- {
		d := &r.queue[0]
		if d.noting {
			r.noted--
		}
		b, r.held = c.appendDelivery(b, d), r.held-d.message.Size()
		*d, r.queue = delivery{}, r.queue[1:]
	}
	if len(r.queue) == 0 {
		r.queue = nil
	}
	return b
}

// aged brings the expiry of a delivery that has waited up to date. One that the client may have had before still goes.
func (c *connection) aged(d *delivery) *delivery {
	switch {
	case d.unwanted || d.message.Expiration == 0:
	case !d.Dup && d.message.Expired(time.Now().UnixMilli()):
		d.from.consumer.Ack(session.Ack{First: d.tag, Last: d.tag, Outcome: link.Expired}, nil)
		d.unwanted = true
	default:
		c.describe(d)
	}
	return d
}

// begin reports whether the client has room for a delivery, and then gives that its identifier.
func (c *connection) begin(d *delivery) bool {
	if d.unwanted = d.unwanted || d.from.ended.Load(); d.unwanted {
		return true
	}
	begun, recalled := c.exchanges.begin(d)
	if d.noting = begun && !recalled && d.QoS == 2 && c.kept; d.noting {
		subject := state.Subject{Packet: d.ID, Outbound: true}
		c.session.Note(link.Note{Subject: subject, Ref: link.Ref{Holder: d.ref.Holder, Number: d.ref.Number}}, nil, noted{})
	}
	return begun
}

func (c *connection) appendDelivery(b []byte, d *delivery) []byte {
	switch s := d.from; {
	case d.ID != 0:
		s.settleRun()
	case d.unwanted && s.ended.Load(): // its group may still want it
	case s.run.first == 0:
		s.run, c.renderer.running = run{d.tag, d.tag}, append(c.renderer.running, s)
	default:
		s.run.last = d.tag
	}
	if d.unwanted {
		return b
	}
	return c.AppendBody(c.version.AppendDeliveryHead(b, &d.Delivery), d.Payload)
}

func (s *subscription) settleRun() {
	if s.run.first != 0 {
		s.consumer.Ack(session.Ack{First: s.run.first, Last: s.run.last}, nil)
		s.run = run{}
	}
}

func (c *connection) render(o *session.Output) delivery {
	r, m, s := &c.renderer, o.Message, o.Consumer.Owner.(*subscription)
	options, marks := wish(s.wish.Load()).options(), marksOf(m)
	if o.Destination != r.lastFrom {
		r.lastFrom, r.lastName = o.Destination, c.names.name(o.Destination)
	}
	d := delivery{from: s, message: m, tag: o.Tag, ref: state.Ref{Holder: o.Ref.Holder, Number: o.Ref.Number}}
	d.Topic, d.QoS, d.Dup = r.lastName, min(marks.qos, options.QoS()), o.Deliveries > 0
	d.Retain = marks.retained || marks.retain && options&packet.RetainAsPublished != 0
	if d.unwanted = d.Topic == "" || s.broad && (d.Topic[0] == '$' || strings.HasPrefix(o.Destination.Name, link.AdvisoryPrefix)) ||
		s.sifts && !c.session.MayRead(o.Destination) ||
		options&packet.NoLocal != 0 && strings.HasSuffix(m.ID.Producer, r.signature); d.unwanted {
		return d
	}
	d.Payload, d.isText = payloadOf(m)
	c.describe(&d)
	return d
}

// describe gives a delivery its properties, and passes it over if it is then too large for the client.
func (c *connection) describe(d *delivery) {
	if d.Properties = nil; c.version == packet.V5 {
		if id := wish(d.from.wish.Load()).id(); id != 0 {
			d.Properties = packet.AppendNumber(nil, packet.SubscriptionID, id)
		}
		d.Properties = c.names.appendProperties(d.Properties, d.message, d.isText && utf8.Valid(d.Payload))
	}
	if d.unwanted = !c.version.Fits(&d.Delivery, c.maxPacket); d.unwanted {
		c.warnOnce("dropping a message that is too large for an MQTT client", packet.Errorf(packet.TooLarge, "it takes packets of %d bytes", c.maxPacket))
	}
}
