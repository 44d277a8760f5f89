package openwire

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"github.com/weirmq/weirmq/broker/internal/convert"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/segment"
)

// Source is what a consumer reads. With a Durable name, it is that subscription of the client id,
// which loses its backlog if it is opened with another destination, selector or NoLocal.
type Source struct {
	Destination       segment.Destination
	ClientID, Durable string
	Selector          string
	NoLocal           bool

	Browser bool
	// For, if set, is the id of the broker that gets the messages. Bridges then take the consumer for
	// no demand of theirs, and ActiveMQ does not take those messages for duplicates if they come back.
	For string
}

func (l *durableList) sources() []Source {
	all := []Source{}
	for _, o := range l.consumers {
		if c, ok := o.(*consumerInfo); ok && c.durable != "" {
			all = append(all, Source{Destination: c.destination.destination(), ClientID: c.clientID, Durable: c.durable,
				Selector: c.selector, NoLocal: c.noLocal})
		}
	}
	return all
}

// AskForDurables poses as a bridge, for which ActiveMQ 5.14 and later list the durable subscriptions before they answer.
func (r *Remote) AskForDurables() Request {
	return r.ask(&brokerInfo{broker: brokerRef(r.id.text), name: "weirmq-migrate", network: true,
		settings: "name=weirmq-migrate\nsyncDurableSubs=true\nconsumerTTL=-1\ndynamicallyIncludedDestinations=[topic://>]\n"})
}

// ConsumerID tells a Remote's consumers apart, and is above 0.
type ConsumerID int64

// Consumer is an open Source.
type Consumer struct {
	ID     ConsumerID
	remote *Remote
	from   ref
}

// Consume opens a consumer. What a broker can dispatch at once comes before the answer.
func (r *Remote) Consume(s Source, prefetch int) (*Consumer, Request) {
	r.lastConsumer++
	c := &Consumer{ID: ConsumerID(r.lastConsumer), remote: r, from: destinationRef(s.Destination)}
	info := &consumerInfo{consumer: c.ref(), destination: c.from, prefetch: int32(prefetch), browser: s.Browser,
		clientID: s.ClientID, durable: s.Durable, selector: s.Selector, noLocal: s.NoLocal}
	if s.For != "" {
		info.path = []ref{brokerRef(s.For)}
	}
	return c, r.ask(info)
}

func (c *Consumer) ref() ref {
	return ref{kind: codeConsumerID, text: c.remote.id.text, session: 1, value: int64(c.ID)}
}

// Resize changes the prefetch.
func (c *Consumer) Resize(prefetch int) {
	c.remote.add(&consumerControl{destination: c.from, consumer: c.ref(), prefetch: int32(prefetch)})
}

// Pull has a consumer with a prefetch of 0 get one more message, or else an event without a parcel after a wait.
func (c *Consumer) Pull(wait time.Duration) {
	c.remote.add(&messagePull{consumer: c.ref(), destination: c.from, timeout: cmp.Or(wait.Milliseconds(), -1)})
}

// Close gives back, as not seen, what has not been acknowledged.
func (c *Consumer) Close() Request {
	return c.remote.ask(&removeInfo{target: c.ref(), lastDelivered: -1})
}

// Receipt is what it takes to acknowledge a parcel.
type Receipt struct {
	id   messageID
	from segment.Destination
}

// Receipt outlives the parcel without keeping its memory.
func (p *Parcel) Receipt() Receipt { return Receipt{p.message.messageID, p.From} }

// Acknowledge consumes parcels that were delivered one after another.
func (c *Consumer) Acknowledge(in Transaction, run []Receipt) {
	for len(run) > 0 {
		n := 1
		for n < len(run) && run[n].from == run[0].from { // a subscription can have several topics
			n++
		}
		c.remote.add(&messageAck{destination: destinationRef(run[0].from), transaction: in.ref, consumer: c.ref(),
			ackType: ackStandard, first: run[0].id, last: run[n-1].id, count: int32(n)})
		run = run[n:]
	}
}

// Unsubscribe deletes a durable subscription of the connection's client id.
func (r *Remote) Unsubscribe(s Source) Request {
	return r.ask(&removeSubscriptionInfo{connection: r.id, clientID: s.ClientID, name: s.Durable})
}

// Transaction is a local transaction or an XA branch. The zero value is none.
type Transaction struct{ ref ref }

// Branch returns the XA branch with an id of the form "format:global:branch", the last two in hexadecimal.
func Branch(xid string) Transaction { return Transaction{ref{kind: codeXID, text: xid}} }

// Begin starts a local transaction.
func (r *Remote) Begin() Transaction {
	r.lastTransaction++
	return r.Join(Transaction{ref{kind: codeLocalTx, text: r.id.text, value: r.lastTransaction}})
}

// Join starts work in a branch.
func (r *Remote) Join(t Transaction) Transaction {
	r.add(&transactionInfo{connection: r.id, transaction: t.ref, operation: txBegin})
	return t
}

func (r *Remote) transact(t Transaction, operation byte) Request {
	return r.ask(&transactionInfo{connection: r.id, transaction: t.ref, operation: operation})
}

// Prepare prepares a branch.
func (r *Remote) Prepare(t Transaction) Request { return r.transact(t, txPrepare) }

// Commit commits a local transaction, or a branch that is prepared.
func (r *Remote) Commit(t Transaction) Request {
	if t.ref.kind == codeXID {
		return r.transact(t, txCommitTwoPhase)
	}
	return r.transact(t, txCommitOnePhase)
}

// Rollback undoes a transaction.
func (r *Remote) Rollback(t Transaction) Request { return r.transact(t, txRollback) }

// Recover is answered with the prepared branches.
func (r *Remote) Recover() Request { return r.transact(Transaction{}, txRecover) }

// CreateTemporaryTopic makes a topic that lasts as long as the connection.
func (r *Remote) CreateTemporaryTopic() (segment.Destination, Request) {
	d := segment.Destination{Kind: segment.TempTopic, Name: r.id.text + ":" + strconv.Itoa(int(r.lastRequest))}
	return d, r.ask(&destinationInfo{connection: r.id, destination: destinationRef(d)})
}

// CheckSending returns the broker's refusal if the user may not send to a destination.
func (r *Remote) CheckSending(d segment.Destination) error {
	id := ref{kind: codeProducerID, text: r.id.text, session: 1, value: 2 + int64(r.lastRequest)}
	_, err := r.Await(r.ask(&producerInfo{producer: id, destination: destinationRef(d)}), nil)
	if err == nil {
		r.add(&removeInfo{target: id})
	}
	return err
}

// NewID returns the id for a message of the connection's own.
func (r *Remote) NewID() segment.MessageID {
	r.lastSend++
	return segment.MessageID{Producer: r.producer().numberedID(), Sequence: r.lastSend}
}

// Send sends a parcel on to where it is From, with its id and times. It fails at once if the broker would hang up on it.
func (r *Remote) Send(p *Parcel, in Transaction) (Request, error) {
	if err := r.frameLimit.check(p.message); err != nil {
		return 0, err
	}
	m := p.message
	m.producer, m.destination, m.transaction = r.producer(), destinationRef(p.From), in.ref
	// WeirMQ tells by the arrival that a message which comes back to it is no repeat.
	m.path, m.arrival, m.firstOfGroupHere = nil, m.enteredBroker, false
	return r.ask(m), nil
}

// Place has WeirMQ put a parcel straight into a holder of where it is From. It fails at once as Send does.
func (r *Remote) Place(p *Parcel, place link.Place) (Request, error) {
	if err := r.frameLimit.check(p.message); err != nil {
		return 0, err
	}
	p.message.destination, p.message.transaction = destinationRef(p.From), ref{}
	return r.ask(&placement{place: place, message: p.message}), nil
}

// Run runs an errand at WeirMQ.
func (r *Remote) Run(e Errand) Request {
	text, _ := json.Marshal(e) // it has only plain fields
	return r.ask(&errand{text: text})
}

// Wrap makes a parcel for a message's destination, as if it had entered its broker at some time.
func Wrap(m *segment.Message, entered time.Time) *Parcel {
	p := &Parcel{From: m.Destination, message: new(outgoing).from(convert.ToJMS(m))}
	p.message.enteredBroker = entered.UnixMilli()
	return p
}

// Rewrap is Wrap for a changed copy of the parcel's message, which has come the same way.
func (p *Parcel) Rewrap(m *segment.Message) *Parcel {
	changed := Wrap(m, time.UnixMilli(m.Timestamp))
	changed.message.path, changed.message.arrival, changed.message.redeliveries = p.message.path, p.message.arrival, p.message.redeliveries
	return changed
}

// Open returns the parcel's message.
func (p *Parcel) Open() (*segment.Message, error) { return crossedMessage(p.message, 0, producerIDs{}) }

// Size is about the bytes of the parcel.
func (p *Parcel) Size() int { return p.message.size() }

// Times returns when the message entered and left the broker that has delivered it, by that one's clock.
func (p *Parcel) Times() (entered, left time.Time) {
	return time.UnixMilli(p.message.enteredBroker), time.UnixMilli(p.message.leftBroker)
}

// SentBack returns when WeirMQ's Send said that the message had entered it, in milliseconds, or 0.
func (p *Parcel) SentBack() int64 { return p.message.arrival }

// News returns what an advisory tells of.
func (p *Parcel) News() link.Advisory {
	switch s := p.message.subject.(type) {
	case *connectionInfo:
		return link.Advisory{Connection: &link.ConnectionAdvisory{ID: s.connection.text, ClientID: s.clientID}}
	case *producerInfo:
		return link.Advisory{Producer: &link.ProducerAdvisory{ID: s.producer.numberedID(), Destination: s.destination.destination()}}
	}
	return newsOf(p.message.subject)
}
