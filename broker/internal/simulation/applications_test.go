package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

// The places that keep messages are three queues, the durable subscription to news, and each other subscriber.
const (
	ranked      = "ranked"
	news        = "topic://news"
	live        = "topic://live"
	deadLetters = "ActiveMQ.DLQ"
	durableID   = "subscriber"
)

const brokerXML = `<broker>
	<destinationPolicy><policyMap><policyEntries>
		<policyEntry queue="plain" expireMessagesPeriod="300"/>
		<policyEntry queue="small" memoryLimit="%s" expireMessagesPeriod="300"/>
		<policyEntry queue="ranked" prioritizedMessages="true" expireMessagesPeriod="300"/>
		<policyEntry topic="news" expireMessagesPeriod="300"/>
	</policyEntries></policyMap></destinationPolicy>
	<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
		<compositeQueue name="both"><forwardTo><queue physicalName="plain"/><queue physicalName="small"/></forwardTo></compositeQueue>
	</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
</broker>`

var (
	queues       = []string{"plain", "small", ranked}
	destinations = []string{"plain", "small", ranked, "both", news, live}
	fanOut       = map[string][]string{"plain": {"plain"}, "small": {"small"}, ranked: {ranked}, "both": {"plain", "small"}, news: {news}}
	colours      = []string{"red", "green", "blue"}
)

// applications is what the clients do. Each act tells the model what may come of it.
type applications struct {
	*model
	clients     []*client
	failingOver []*client // gone, and yet to connect again
	undecided   []*branch
	names       int
	written     int64

	mu sync.Mutex // guards the clients' answers
}

func (a *applications) act() {
	c := a.anyClient()
	if c == nil || len(a.clients) < 6 && a.random.IntN(8) == 0 {
		a.addClient()
		return
	}
	var r *reader
	if len(c.readers) > 0 {
		r = pick(a.random, c.readers...)
		a.see(r, a.random.IntN(1+len(r.prefetched)))
	}
	switch n := a.random.IntN(100); {
	case n < 30:
		for range 1 + a.random.IntN(12) {
			w := a.newWork(c, "send")
			a.send(c, w, a.newMessage(c, w))
		}
	case n < 32:
		a.hangUp(c)
	case n < 35:
		a.sync(c)
	case n < 38:
		a.decide(c)
	case n < 45 && len(c.readers) < 3 || r == nil:
		a.addReader(c)
	case n < 50:
		a.closeReader(r)
	case n < 80:
		a.acknowledge(r)
	default:
		a.transact(r)
	}
	c.Flush()
}

func (a *applications) anyClient() *client {
	able := slices.DeleteFunc(slices.Clone(a.clients), func(c *client) bool { return !c.admitted || c.instance.isFrozen() })
	if len(able) == 0 {
		return nil
	}
	return pick(a.random, able...)
}

func (a *applications) addClient() {
	switch {
	case len(a.failingOver) > 0:
		a.failOver(a.failingOver[0])
	case len(a.clients) >= 8:
	case !slices.ContainsFunc(a.clients, func(c *client) bool { return c.login.ClientID == durableID }):
		a.connect(session.Login{ClientID: durableID})
	default:
		a.connect(session.Login{FaultTolerant: a.random.IntN(2) == 0})
	}
}

// failOver does as the JMS client's failover transport: it repeats the persistent sends that were not confirmed.
func (a *applications) failOver(former *client) {
	login := former.login
	login.Reconnected = true
	c := a.connect(login)
	if c == nil {
		return
	}
	if time.Since(former.goneAt) < 10*time.Millisecond {
		a.quickReturn = time.Now()
	}
	a.failingOver, c.sequence = a.failingOver[1:], former.sequence
	for _, w := range former.open {
		if w.repeatable != nil {
			w.repeated = true
			a.send(c, w, w.repeatable)
		}
	}
	c.Flush()
}

func (a *applications) newWork(c *client, kind string) *work {
	w := &work{name: fmt.Sprintf("%s %d", kind, len(a.works)), instance: c.instance, asked: time.Now(), epoch: c.instance.epoch.Load()}
	a.works = append(a.works, w)
	return w
}

func (a *applications) send(c *client, w *work, m *segment.Message) {
	if m.Persistent {
		w.repeatable = new(*m)
	}
	a.note("%s asks for %s", c.name, w.name)
	c.Send(m, 1, a.ask(c, w))
}

func (a *applications) newMessage(c *client, w *work) *segment.Message {
	m := &message{id: len(a.messages), work: w, to: pick(a.random, destinations...), colour: pick(a.random, colours...),
		persistent: a.random.IntN(4) > 0, priority: pick[uint8](a.random, 1, 4, 4, 9), producer: c.login.ConnectionID + ":1:1"}
	if w.transacted {
		m.producer = c.login.ConnectionID + ":2:1"
	}
	// Noise does not compress, so the store's size says what it keeps.
	m.body = make([]byte, a.random.IntN(2000))
	for i := range m.body {
		m.body[i] = byte(a.random.Uint32())
	}
	a.written += int64(len(m.body))
	if m.to != live && a.random.IntN(10) == 0 {
		m.expiration = time.Now().Add(between(a.random, 0, 3*time.Second)).UnixMilli()
	}
	a.add(m)
	c.sequence++
	sent := &segment.Message{ID: segment.MessageID{Producer: m.producer, Sequence: c.sequence}, Destination: named(m.to),
		CorrelationID: strconv.Itoa(m.id), Body: slices.Clone(m.body), Persistent: m.persistent, Priority: m.priority,
		Timestamp: time.Now().UnixMilli(), Expiration: m.expiration}
	sent.Properties = sent.Properties.With("colour", segment.StringValue(m.colour))
	return sent
}

func named(name string) segment.Destination { return segment.ParseDestination(name, segment.Queue) }

func (a *applications) addReader(c *client) {
	r := &reader{place: pick(a.random, queues...), prefetch: 1 + a.random.IntN(30)}
	switch n := a.random.IntN(6); {
	case c.login.ClientID == durableID && !slices.ContainsFunc(c.readers, func(r *reader) bool { return r.place == news }):
		r.place = news
	case n < 2:
		r.topic = pick(a.random, news, live)
	case n < 4:
		r.colour = pick(a.random, colours...)
	}
	a.subscribe(c, r)
}

func (a *applications) subscribe(c *client, r *reader) *reader {
	a.names++
	r.client, r.name = c, fmt.Sprintf("reader%d of %s", a.names, c.name)
	command := link.Subscribe{Destination: named(r.place), Prefetch: r.prefetch}
	switch {
	case r.topic != "":
		r.place, command.Destination = r.name, named(r.topic)
		a.subscribers = append(a.subscribers, r)
	case r.place == news:
		command.Durable = "all"
	case r.colour != "":
		command.Selector = "colour = '" + r.colour + "'"
	}
	a.note("%s subscribes to %s %s with a prefetch of %d", r.name, command.Destination, command.Selector, r.prefetch)
	c.readers = append(c.readers, r)
	r.Consumer = c.Subscribe(command, false, r, a.reply(c, func(err error) {
		r.subscribed = err == nil
		a.expect(err == nil || isRefusal(err, link.Unavailable), refused, "%s cannot subscribe: %v", r.name, err)
	}))
	c.Flush()
	return r
}

func (a *applications) closeReader(r *reader) {
	var seen session.Tag
	for _, d := range r.held {
		seen, d.told = d.tag, true
	}
	a.note("%s closes", r.name)
	r.closed = true
	r.client.readers = slices.DeleteFunc(r.client.readers, func(other *reader) bool { return other == r })
	r.Close(seen, a.ask(r.client, a.newWork(r.client, "close")))
}

func (a *applications) acknowledge(r *reader) {
	if len(r.held) == 0 {
		return
	}
	c, first := r.client, a.random.IntN(len(r.held))
	last := first + a.random.IntN(len(r.held)-first)
	ack, w := session.Ack{First: r.held[first].tag, Last: r.held[last].tag}, a.newWork(c, "acknowledgement")
	if w.rejects = r.topic == "" && a.random.IntN(8) == 0; w.rejects {
		ack.Outcome = link.Rejected
	}
	a.end(w, r.held[first:last+1])
	r.held = slices.Delete(r.held, first, last+1)
	if a.random.IntN(2) == 0 {
		r.Ack(ack, a.ask(c, w))
		return
	}
	c.lazy = append(c.lazy, w)
	r.Ack(ack, nil)
}

// sync has the acknowledgements confirmed that did not ask for it.
func (a *applications) sync(c *client) {
	lazy, w := c.lazy, a.newWork(c, "sync")
	c.lazy, c.open = nil, append(c.open, w)
	c.Sync(a.reply(c, func(err error) {
		for _, w := range append(lazy, w) {
			a.answered(c, w, err)
		}
	}))
	c.Flush()
}

// transact consumes what a reader has seen and sends more, in one transaction that may be rolled back.
func (a *applications) transact(r *reader) {
	c := r.client
	w, twoPhases := a.newWork(c, "transaction"), a.random.IntN(4) == 0
	w.transacted = true
	begin := c.Begin
	if twoPhases {
		begin = func() (*session.Tx, error) { return c.Branch(w.name, true) }
	}
	tx, err := begin()
	if !a.expect(err == nil, refused, "%s cannot begin: %v", c.name, err) {
		return
	}
	if len(r.held) > 0 {
		r.Ack(session.Ack{First: r.held[0].tag, Last: r.held[len(r.held)-1].tag, Tx: tx}, nil)
	}
	for range a.random.IntN(5) {
		c.SendIn(tx, a.newMessage(c, w), nil)
	}
	if a.random.IntN(4) == 0 {
		w.state = failed
		c.Rollback(tx, nil)
		return
	}
	a.end(w, r.held)
	r.held = nil
	a.note("%s asks for %s", c.name, w.name)
	if twoPhases {
		a.prepare(c, tx, w)
	} else {
		c.Commit(tx, 2, a.ask(c, w))
	}
}
