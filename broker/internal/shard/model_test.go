package shard_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/objstore"
	"github.com/weirmq/weirmq/segment"
)

var seeds = flag.Int("seeds", 6, "how many seeds the model test runs")

// The model's places. What is sent to "fan" goes to both queues, and what is sent to the topic to its subscription.
const (
	topic       = "topic://news"
	deadLetters = "ActiveMQ.DLQ"
)

var (
	places  = []string{"a", "b", topic}
	fanOut  = map[string][]string{"a": {"a"}, "b": {"b"}, "fan": {"a", "b"}, topic: {topic}}
	colours = []string{"red", "green", "blue"}
)

var modelXML = policies(`
	<policyEntry queue="a" expireMessagesPeriod="300"/>
	<policyEntry queue="b" memoryLimit="64kb" expireMessagesPeriod="300"/>
	<policyEntry topic="news" expireMessagesPeriod="300"/>`) +
	routes(`<compositeQueue name="fan"><forwardTo><queue physicalName="a"/><queue physicalName="b"/></forwardTo></compositeQueue>`)

// entry is one copy of a message, as the model has it.
type entry struct {
	place      string
	id         int
	colour     string
	persistent bool
	expires    time.Time
	unsure     bool // a crash may or may not have taken it
	seen       bool
	with       *reader
	settling   bool
}

type key struct {
	place string
	id    int
}

type reader struct {
	*consumer
	place, colour string
	prefetch      int
	held          []session.Output
}

// change is a request under way: the entries that it adds and those that it ends.
type change struct {
	*outcome
	adds, ends []*entry
	rejects    bool
}

// model is a broker at its simplest: a set of messages. It is compared with the real one at every delivery.
type model struct {
	*world
	random   *rand.Rand
	entries  map[key]*entry
	dead     map[key]bool // true if the dead letter must exist, false if it may
	changes  []change
	readers  []*reader
	producer *client
	durable  *client
	lastID   int
	written  int64
}

// TestAgainstModel drives sessions, shard and journal with random sends,
// acknowledgements, transactions, expiry, paging, compaction and crashes.
func TestAgainstModel(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			scenario(t, modelXML, func(w *world) {
				w.memory = 512 << 10
				w.crashOwner()
				m := &model{world: w, random: rand.New(rand.NewPCG(seed, 0)), entries: map[key]*entry{}, dead: map[key]bool{}}
				if faults := rand.New(rand.NewPCG(seed, 1)); seed%2 == 1 {
					w.setFault(func(objstore.Op) objstore.Fault { return flaky(faults) })
				}
				m.connectAll()
				m.durable.subscribe(topic, link.Subscribe{Durable: "d"}).close()
				for range 500 {
					m.step()
					m.observe()
				}
				w.setFault(nil)
				m.finish()
			})
		})
	}
}

func flaky(random *rand.Rand) objstore.Fault {
	fault := objstore.Fault{DelayBefore: time.Duration(random.IntN(5000)) * time.Microsecond, DelayAfter: time.Millisecond}
	switch random.IntN(30) {
	case 0:
		fault.FailBefore = errors.New("injected")
	case 1:
		fault.FailAfter = errors.New("injected")
	}
	return fault
}

func (m *model) connectAll() { m.producer, m.durable, m.readers = m.connect(), m.connect("d"), nil }

func (m *model) step() {
	switch n := m.random.IntN(200); {
	case n < 60:
		for range 1 + m.random.IntN(12) {
			message, entries := m.newMessage(m.producer)
			m.expectChange(m.producer, change{adds: entries}, func(r session.Reply) { m.producer.Send(message, 1, r) })
		}
	case n < 100:
		m.acknowledge()
	case n < 120:
		m.transact()
	case n < 134:
		m.addReader()
	case n < 142:
		m.removeReader()
	case n < 184:
		m.run(time.Duration(m.random.IntN(12)) * time.Millisecond)
	case n < 187:
		m.run(12 * time.Second) // checkpoints, collection and compaction
		m.observe()
		m.checkNobodyStarves()
	case n < 191:
		m.relink()
	case n < 194:
		m.handOver()
	case n < 198:
		m.loseTransient()
		m.crashOwner()
	default:
		m.crashEverything()
	}
}

func (m *model) newMessage(from *client) (*segment.Message, []*entry) {
	m.lastID++
	to := []string{"a", "b", "fan", topic}[m.random.IntN(4)]
	template := entry{id: m.lastID, colour: colours[m.random.IntN(3)], persistent: m.random.IntN(4) > 0}
	message := from.message(to, strconv.Itoa(m.lastID), with("colour", template.colour), with("noise", m.noise()))
	if message.Persistent = template.persistent; m.random.IntN(10) == 0 {
		template.expires = time.Now().Add(time.Duration(m.random.IntN(3000)) * time.Millisecond).Truncate(time.Millisecond)
		message.Expiration = template.expires.UnixMilli()
	}
	var entries []*entry
	for _, place := range fanOut[to] {
		e := template
		e.place = place
		entries = append(entries, &e)
	}
	return message, entries
}

// noise is text that does not compress, so that the store's size says what it keeps.
func (m *model) noise() string {
	noise := make([]byte, m.random.IntN(2000))
	for i := range noise {
		noise[i] = byte(m.random.Uint32())
	}
	m.written += int64(len(noise))
	return string(noise)
}

func (m *model) expectChange(c *client, pending change, request func(session.Reply)) {
	for _, e := range pending.adds {
		m.entries[key{e.place, e.id}] = e
	}
	for _, e := range pending.ends {
		e.settling = true
	}
	pending.outcome = c.start(request)
	m.changes = append(m.changes, pending)
}

func (m *model) anyReader() *reader {
	if len(m.readers) == 0 {
		return nil
	}
	return m.readers[m.random.IntN(len(m.readers))]
}

func (m *model) entryOf(r *reader, o session.Output) *entry {
	id, _ := strconv.Atoi(text(o))
	return m.entries[key{r.place, id}]
}

func (m *model) acknowledge() {
	r := m.anyReader()
	if r == nil || len(r.held) == 0 {
		return
	}
	first := m.random.IntN(len(r.held))
	last := first + m.random.IntN(len(r.held)-first)
	ack, pending := session.Ack{First: r.held[first].Tag, Last: r.held[last].Tag}, change{rejects: m.random.IntN(8) == 0}
	if pending.rejects {
		ack.Outcome = link.Rejected
	}
	for _, o := range r.held[first : last+1] {
		pending.ends = append(pending.ends, m.entryOf(r, o))
	}
	r.held = slices.Delete(r.held, first, last+1)
	m.expectChange(r.client, pending, func(reply session.Reply) { r.Ack(ack, reply) })
}

// transact consumes what a reader has and sends more, in one transaction that may be rolled back.
func (m *model) transact() {
	r := m.anyReader()
	if r == nil {
		return
	}
	tx, err := r.client.Begin()
	m.must(err)
	var pending change
	if len(r.held) > 0 {
		r.Ack(session.Ack{First: r.held[0].Tag, Last: r.held[len(r.held)-1].Tag, Tx: tx}, nil)
	}
	for range m.random.IntN(5) {
		message, entries := m.newMessage(r.client)
		r.client.SendIn(tx, message, nil)
		pending.adds = append(pending.adds, entries...)
	}
	if m.random.IntN(4) == 0 {
		r.client.Rollback(tx, nil)
		return
	}
	for _, o := range r.held {
		pending.ends = append(pending.ends, m.entryOf(r, o))
	}
	r.held = nil
	m.expectChange(r.client, pending, func(reply session.Reply) { r.client.Commit(tx, 2, reply) })
}

func (m *model) addReader() {
	r := &reader{place: places[m.random.IntN(len(places))], prefetch: 1 + m.random.IntN(30)}
	subscribe, c := link.Subscribe{Prefetch: r.prefetch}, m.durable
	if r.place == topic {
		if slices.ContainsFunc(m.readers, func(r *reader) bool { return r.place == topic }) {
			return
		}
		subscribe.Durable = "d"
	} else if c = m.connect(); m.random.IntN(2) == 0 {
		r.colour = colours[m.random.IntN(3)]
		subscribe.Selector = "colour = '" + r.colour + "'"
	}
	r.consumer = c.subscribe(r.place, subscribe)
	m.readers = append(m.readers, r)
}

func (m *model) removeReader() {
	r := m.anyReader()
	if r == nil {
		return
	}
	m.readers = slices.DeleteFunc(m.readers, func(other *reader) bool { return other == r })
	seen := session.Tag(0)
	for _, o := range r.held {
		m.entryOf(r, o).with, seen = nil, o.Tag
	}
	r.client.start(func(reply session.Reply) { r.Close(seen, reply) })
}

func (m *model) loseTransient() {
	for _, e := range m.entries {
		e.unsure = e.unsure || !e.persistent
	}
}

func (m *model) crashEverything() {
	m.observe()
	m.loseTransient()
	for _, pending := range m.changes {
		for _, e := range slices.Concat(pending.adds, pending.ends) {
			e.unsure, e.settling = true, false
		}
		for _, e := range pending.ends {
			if pending.rejects {
				m.dead[key{e.place, e.id}] = false
			}
		}
	}
	for _, e := range m.entries {
		e.with = nil
	}
	m.changes = nil
	m.crashAll()
	m.connectAll()
}

// observe takes in the answers and deliveries that have come.
func (m *model) observe() {
	m.changes = slices.DeleteFunc(m.changes, func(pending change) bool {
		done, err := pending.result()
		if err != nil {
			m.Fatalf("a request failed: %v", err)
		}
		for _, e := range pending.ends {
			if done {
				delete(m.entries, key{e.place, e.id})
				if delete(m.dead, key{e.place, e.id}); pending.rejects && e.persistent {
					m.dead[key{e.place, e.id}] = true
				}
			}
		}
		return done
	})
	for _, r := range m.readers {
		for _, o := range r.take() {
			m.checkDelivery(r, o)
			r.held = append(r.held, o)
		}
		if len(r.held) > r.prefetch {
			m.Fatalf("a consumer holds %d messages with a prefetch of %d", len(r.held), r.prefetch)
		}
	}
}

func (m *model) checkDelivery(r *reader, o session.Output) {
	switch e := m.entryOf(r, o); {
	case e == nil:
		m.Fatalf("%s delivered %s, which it should not have", r.place, text(o))
	case e.with != nil || e.settling:
		m.Fatalf("%s delivered %s while another delivery of it was open", r.place, text(o))
	case r.colour != "" && r.colour != e.colour:
		m.Fatalf("%s is %s, and went to a consumer of %s", text(o), e.colour, r.colour)
	case e.seen && o.Deliveries == 0:
		m.Fatalf("%s delivered %s again without saying so", r.place, text(o))
	default:
		e.with, e.seen, e.unsure = r, true, e.unsure && !e.persistent
	}
}

func (m *model) checkNobodyStarves() {
	if len(m.changes) > 0 {
		m.Fatalf("%d requests are still unanswered", len(m.changes))
	}
	for _, r := range m.readers {
		for _, e := range m.entries {
			if len(r.held) < r.prefetch && e.place == r.place && e.with == nil && !e.unsure && e.expires.IsZero() && (r.colour == "" || r.colour == e.colour) {
				m.Fatalf("%d waits in %s though a consumer has room for it", e.id, e.place)
			}
		}
	}
}

// finish drains everything, and compares what comes out with what the model has.
func (m *model) finish() {
	for len(m.readers) > 0 {
		m.removeReader()
	}
	m.run(15 * time.Second)
	m.observe()
	for _, place := range places {
		subscribe := link.Subscribe{}
		if place == topic {
			subscribe.Durable = "d"
		}
		r := &reader{consumer: m.durable.subscribe(place, subscribe), place: place}
		m.run(5 * time.Second)
		lastOf := map[string]int64{}
		for _, o := range r.take() {
			m.checkDelivery(r, o)
			if id := o.Message.ID; !m.entryOf(r, o).expires.IsZero() || id.Sequence < lastOf[id.Producer] {
				m.Fatalf("%s delivered %s stale or out of order", place, text(o))
			}
			lastOf[o.Message.ID.Producer] = o.Message.ID.Sequence
			delete(m.dead, key{place, m.entryOf(r, o).id})
			delete(m.entries, key{place, m.entryOf(r, o).id})
		}
		r.ackAll()
	}
	for k, e := range m.entries {
		if e.expires.IsZero() && !e.unsure {
			m.Fatalf("%s lost %d", e.place, e.id)
		}
		if !e.expires.IsZero() && e.persistent {
			m.dead[k] = !e.unsure
		}
	}
	m.checkDeadLetters()
	m.run(30 * time.Second)
	if used := m.shard.Figures().MemoryUsed; used != 0 {
		m.Errorf("%d bytes of memory are in use with no message left", used)
	}
	if stored := m.storedBytes(); stored > m.written/20 {
		m.Errorf("the store keeps %d of %d bytes with no message left", stored, m.written)
	}
}

func (m *model) checkDeadLetters() {
	sub := m.connect().subscribe(deadLetters)
	m.run(5 * time.Second)
	for _, o := range sub.take() {
		id, _ := strconv.Atoi(text(o))
		k := key{o.Original().Name, id}
		if o.Original().Kind == segment.Topic {
			k.place = topic
		}
		if _, expected := m.dead[k]; !expected {
			m.Fatalf("%v is a dead letter, or is one twice", k)
		}
		delete(m.dead, k)
	}
	sub.ackAll()
	maps.DeleteFunc(m.dead, func(_ key, required bool) bool { return !required })
	if len(m.dead) > 0 {
		m.Fatalf("dead letters are missing: %v", m.dead)
	}
}
