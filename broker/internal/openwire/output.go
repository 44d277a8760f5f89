package openwire

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/broker/internal/jmsbody"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// outputs turns a session's outputs into frames, in structs that it uses over and over.
type outputs struct {
	connection *connection
	client     *client
	stopped    bool

	dispatch messageDispatch
	outgoing outgoing
	credit   producerAck // gathers those of one producer in a row
}

func (w *outputs) write(batch []session.Output) {
	if w.stopped {
		return
	}
	c := w.connection
	now := time.Now().UnixMilli()
	c.writeBatch(func() {
		for i := 0; i < len(batch) && !w.stopped; i++ {
			if o := &batch[i]; o.Consumer != nil {
				w.deliver(o, now)
			} else {
				w.report(o)
			}
		}
		w.giveCredit()
	})
	w.outgoing.release()
	if w.stopped {
		c.HangUp()
		w.client.session.Close(nil)
	}
}

func (w *outputs) deliver(o *session.Output, now int64) {
	d := &w.dispatch
	*d = messageDispatch{consumer: o.Consumer.Owner.(*consumer).id}
	if o.Message != nil {
		m := w.outgoing.from(convert.ToJMS(o.Message))
		m.destination, m.original = destinationRef(o.Destination), destinationRef(o.Original())
		m.messageID.tag, m.redeliveries, m.firstOfGroupHere, m.leftBroker = int64(o.Tag), int32(o.Deliveries), o.GroupFirst, now
		m.enteredBroker = min(m.enteredBroker, now)
		if o.Message.Encoding == segment.Advisory {
			m.subject = advisorySubject(o.Message.Body)
		}
		d.message, d.destination, d.redeliveries = m, m.destination, m.redeliveries
	}
	w.connection.add(d)
}

func (w *outputs) report(o *session.Output) {
	if w.client.faultTolerant && link.CodeOf(o.Err) == link.Unavailable {
		// An error would reach the application. Without one, the client reconnects and repeats the request.
		w.stopped = true
		return
	}
	w.stopped = o.Fatal
	if credit, ok := o.Reply.(*producerCredit); ok {
		if w.credit.producer != credit.producer.id || w.credit.size > math.MaxInt32-credit.size {
			w.giveCredit()
		}
		w.credit.producer = credit.producer.id
		w.credit.size += credit.size
	}
	r, ok := o.Reply.(*reply)
	if !ok && o.Err == nil {
		return
	} else if !ok {
		r = &reply{}
	}
	if answer := r.command(o.Answer, o.Err); answer != nil {
		w.connection.add(answer)
	}
	if r.then != nil && o.Err == nil {
		w.connection.add(r.then)
	}
}

func (w *outputs) giveCredit() {
	if w.credit.size > 0 {
		w.connection.add(&w.credit)
		w.credit.size = 0
	}
}

// outgoing makes the wire form of stored messages, one at a time.
type outgoing struct {
	message message
	scratch []byte // for the properties, and a body that is converted
}

// maxScratch is how much memory a connection keeps between batches.
const maxScratch = 16 << 10

func (g *outgoing) release() {
	if g.message = (message{}); cap(g.scratch) > maxScratch {
		g.scratch = nil
	}
}

func (g *outgoing) from(stored *segment.Message) *message {
	producer := parseNumberedID(codeProducerID, stored.ID.Producer)
	m := &g.message
	*m = message{
		producer: producer, messageID: messageID{producer: producer, sequence: stored.ID.Sequence},
		destination: destinationRef(stored.Destination), original: destinationRef(stored.Original), replyTo: destinationRef(stored.ReplyTo),
		groupID: stored.GroupID, groupSequence: stored.GroupSequence,
		correlationID: stored.CorrelationID, jmsType: stored.Type, userID: stored.UserID,
		expiration: stored.Expiration, timestamp: stored.Timestamp, priority: stored.Priority,
		persistent: stored.Persistent, compressed: stored.Compressed, content: stored.Body,
	}
	if _, hasOwn := stored.Properties.Get(segment.OwnIDProperty); hasOwn || producer.value == unnumbered {
		m.messageID.text = stored.JMSMessageID()
	}
	stamps, properties := stored.Properties.Stamps()
	if stamps.Path != "" {
		m.path = brokerRefs(link.PathOf(stored))
	}
	if m.enteredBroker = cmp.Or(stamps.Arrived, stored.Timestamp); stamps.Transaction != 0 {
		m.transaction = ref{kind: codeLocalTx, text: producer.text, value: stamps.Transaction}
	}
	if g.scratch = g.scratch[:0]; properties != "" {
		g.scratch = jmsbody.AppendProperties(g.scratch, properties)
		m.properties = g.scratch
	}
	m.kind = codeEmptyMessage + byte(max(0, slices.Index(encodings, stored.Encoding)))
	switch stored.Encoding {
	case segment.Text:
		g.scratch = jmsbody.AppendLongText(g.scratch, stored.Body)
		m.kind, m.content = codeTextMessage, g.scratch[len(m.properties):]
	case segment.Bytes:
		m.kind = codeBytesMessage
	case segment.Advisory:
		m.content = nil
	case segment.JMSBlob:
		m.blob.fields(&coder{reading: true, buf: stored.Body})
		m.content = nil
	}
	return m
}
