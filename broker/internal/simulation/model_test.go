package simulation

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// rule names a promise by the way in which it is broken.
type rule string

const (
	lost       rule = "lost"
	invented   rule = "invented"
	unmarked   rule = "repeated without a mark"
	miscounted rule = "miscounted"
	doubled    rule = "consumed twice"
	torn       rule = "torn"
	disordered rule = "out of order"
	overfed    rule = "over the prefetch"
	stuck      rule = "stuck"
	refused    rule = "refused"
	leaked     rule = "leaked"
	alarmed    rule = "error in the log"
)

type violation struct {
	rule rule
	at   time.Duration
	text string
}

func (v violation) String() string {
	return fmt.Sprintf("%s, at %.6f s: %s", v.rule, v.at.Seconds(), v.text)
}

// model is a broker at its simplest: which places have which messages, and what clients were told of them.
type model struct {
	*world
	messages    []*message // by id
	entries     []*entry
	works       []*work
	subscribers []*reader // that are not durable
	violations  []violation
	quickReturn time.Time // when a client last failed over so soon that its login may overtake its close

	tailAtRisk    bool // owner and standby were taken together
	announcements []string
	missing       int // confirmed messages that went with the tail
}

type message struct {
	id           int
	work         *work
	to, producer string
	colour       string
	priority     uint8
	persistent   bool
	expiration   int64
	body         []byte
	found        bool // in the queue for a tail that was passed over
	entries      []*entry
}

// entry is a message in one place.
type entry struct {
	*message
	place            string
	subscriber       *reader // if that is the place
	optional         bool    // the send and the subscription were under way together
	deliveries       []*delivery
	drained          bool // it was still there at the end
	dead             bool
	expiredSomewhere bool
}

func (e *entry) String() string { return fmt.Sprintf("message %d in %s", e.id, e.place) }

type delivery struct {
	*entry
	reader *reader
	at     time.Time
	tag    session.Tag
	count  uint32
	seen   bool  // by the application
	told   bool  // its reader has said so as it closed
	blamed bool  // it was the oldest that its reader had when the client hung up
	unsure bool  // its client went without saying
	end    *work // that settles it
}

// work is a request that takes effect whole or not at all.
type work struct {
	name     string
	instance *instance
	epoch    uint64 // to which that was last linked
	asked    time.Time
	answered time.Time
	state    workState
	promised bool // it was confirmed when a blow took owner and standby

	transacted, rejects, repeated bool
	branch                        *branch // if it has two phases
	adds                          []*message
	ends                          []*delivery
	repeatable                    *segment.Message // by a client that fails over
}

type workState int

const (
	inDoubt workState = iota
	confirmed
	failed
)

func (m *model) expect(holds bool, broken rule, format string, args ...any) bool {
	if !holds {
		m.violations = append(m.violations, violation{broken, time.Since(m.began), fmt.Sprintf(format, args...)})
	}
	return holds
}

func (m *model) add(sent *message) {
	m.note("%s has message %d to %s; persistent: %t, expires: %t", sent.work.name, sent.id, sent.to, sent.persistent, sent.expiration != 0)
	m.messages, sent.work.adds = append(m.messages, sent), append(sent.work.adds, sent)
	for _, place := range fanOut[sent.to] {
		m.enter(&entry{message: sent, place: place})
	}
	for _, r := range m.subscribers {
		if r.topic == sent.to && r.subscribed && !r.closed {
			m.enter(&entry{message: sent, place: r.place, subscriber: r})
		}
	}
}

func (m *model) enter(e *entry) *entry {
	m.entries, e.entries = append(m.entries, e), append(e.entries, e)
	return e
}

func (m *model) end(w *work, deliveries []*delivery) {
	for _, d := range deliveries {
		m.note("%s settles %v; rejects: %t", w.name, d.entry, w.rejects)
		d.end, w.ends = w, append(w.ends, d)
	}
}

// mayBeStale reports whether an owner may have given the reader up, and the message to another.
func (d *delivery) mayBeStale() bool { return d.reader.client.instance.troubledUntil.After(d.at) }

// mayHaveLost reports whether a delivery's message may no longer be the reader's to settle.
func (m *model) mayHaveLost(d *delivery) bool { return d.mayBeStale() || m.mayVanish(d.entry) }

// mayVanish reports whether no promise keeps an entry.
func (m *model) mayVanish(e *entry) bool {
	w := e.work
	if r := e.subscriber; r != nil && (e.optional || r.closed || r.client.instance.troubledUntil.After(w.asked)) {
		return true
	}
	volatile := !e.persistent || e.subscriber != nil
	return volatile && (m.crashedSince(w) || w.instance.troubledUntil.After(w.asked))
}

func (m *model) crashedSince(w *work) bool { return m.bucket.crashed >= max(1, w.epoch) }

// mayBeSentTwice reports whether a client has repeated a send that no log keeps, and a crashed owner may have delivered.
// A tail that is lost also takes with it the memory of what an instance sends again.
func (m *model) mayBeSentTwice(sent *message) bool {
	return sent.to == live && sent.work.repeated && m.crashedSince(sent.work) || m.tailAtRisk && !sent.work.promised
}

// find returns the entry that a delivery is of, or nil if there should be none.
func (m *model) find(o session.Output, place string, subscriber *reader) *entry {
	id, err := strconv.Atoi(o.Message.CorrelationID)
	if err != nil || id >= len(m.messages) || !bytes.Equal(o.Message.Body, m.messages[id].body) {
		return nil
	}
	sent := m.messages[id]
	if i := slices.IndexFunc(sent.entries, func(e *entry) bool { return e.place == place }); i >= 0 {
		return sent.entries[i]
	}
	if subscriber != nil && subscriber.topic == sent.to {
		return m.enter(&entry{message: sent, place: place, subscriber: subscriber, optional: true})
	}
	return nil
}

// receive judges a delivery as it reaches a client.
func (m *model) receive(r *reader, o session.Output) {
	m.note("%s gets message %s with count %d", r.name, o.Message.CorrelationID, o.Deliveries)
	switch r.place {
	case deadLetters:
		m.receiveDeadLetter(o)
		return
	case state.LostAndFound:
		id, _ := strconv.Atoi(o.Message.CorrelationID)
		m.messages[id].found = true
		return
	}
	e := m.find(o, r.place, r)
	if !m.expect(e != nil && (r.colour == "" || r.colour == e.colour), invented, "%s got message %s", r.name, o.Message.CorrelationID) {
		return
	}
	m.expect(e.work.branch == nil || e.work.branch.isCommitting(), invented, "%s got %v before its branch was committed", r.name, e)
	m.expect(r.hasRoom(), overfed, "%s got %v with a prefetch of %d", r.name, e, r.prefetch)
	d := &delivery{entry: e, reader: r, at: time.Now(), tag: o.Tag, count: o.Deliveries}
	for _, before := range e.deliveries {
		m.checkRepeat(before, d)
	}
	m.checkCount(d)
	if e.subscriber != nil && len(e.deliveries) == 0 && !m.mayBeSentTwice(e.message) {
		r.order = append(r.order, e.message)
	}
	e.deliveries, r.prefetched = append(e.deliveries, d), append(r.prefetched, d)
}

// checkCount wants every delivery counted that was seen. That one may have been is worth one more, however often it happens.
func (m *model) checkCount(d *delivery) {
	faults := !m.isCalmSince(d.work.asked) || m.crashedSince(d.work)
	var least, most uint32
	unsure := faults || m.mayHaveEvictedSince(d.work.asked)
	for _, before := range d.deliveries {
		if before.told && !faults {
			least++
		}
		if before.seen || before.blamed {
			most++
		}
		unsure = unsure || before.unsure || !before.reader.closed // the news that it was evicted is on its way
	}
	if unsure {
		most++
	}
	m.expect(least <= d.count && d.count <= most, miscounted, "%v has count %d, and should have %d to %d", d.entry, d.count, least, most)
}

// mayHaveEvictedSince reports whether a commit or a new login may have ended a connection, with deliveries on their way.
func (m *model) mayHaveEvictedSince(t time.Time) bool {
	return m.quickReturn.After(t) || slices.ContainsFunc(m.works, func(w *work) bool {
		return w.transacted && w.state != confirmed && !w.asked.Add(recovery).Before(t) && slices.ContainsFunc(w.ends, (*delivery).mayBeStale)
	})
}

func (m *model) checkRepeat(before, d *delivery) {
	if m.mayBeSentTwice(d.message) {
		return
	}
	m.checkMark(before, d)
	if m.tailAtRisk || d.mayBeStale() || before.mayBeStale() {
		return // what transactions make of it is left to the audit
	}
	r := before.reader
	switch settled := before.end; {
	case settled != nil && settled.branch.isRollingBack():
	case settled != nil && (settled.state == confirmed || settled.branch != nil && settled.branch.prepared):
		m.expect(false, doubled, "%s got %v after %s was confirmed", d.reader.name, d.entry, settled.name)
	case !r.closed && (settled == nil || settled.state == inDoubt):
		m.after(recovery, d.String(), never, func() { // the news that its connection was closed may be on its way
			m.expect(r.client.isGone() || before.mayBeStale(), doubled, "%s got %v while %s had it", d.reader.name, d.entry, r.name)
		})
	}
}

// checkMark lets only an instance that was out of touch hand out the first delivery after its marked repeat.
func (m *model) checkMark(other, d *delivery) {
	m.expect(!other.seen || d.count > 0 || other.count > 0 && d.mayBeStale(), unmarked, "%s got %v, which %s has seen", d.reader.name, d.entry, other.reader.name)
}

// see has a reader's application take so many messages.
func (m *model) see(r *reader, count int) {
	for _, d := range r.prefetched[:count] {
		m.note("%s sees %v", r.name, d.entry)
		for _, other := range d.deliveries {
			if !m.mayBeSentTwice(d.message) {
				m.checkMark(other, d)
			}
		}
		d.seen = true
	}
	r.held, r.prefetched = append(r.held, r.prefetched[:count]...), r.prefetched[count:]
}

func (m *model) receiveDeadLetter(o session.Output) {
	place := o.Original().Name
	if !o.Original().Kind.IsQueue() {
		place = news
	}
	e := m.find(o, place, nil)
	if !m.expect(e != nil, invented, "message %s from %s is a dead letter", o.Message.CorrelationID, place) {
		return
	}
	if place == news && e.expiration != 0 { // it may have expired for any subscriber
		e.expiredSomewhere = true
		return
	}
	rejected := slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.end != nil && d.end.rejects })
	m.expect(e.persistent && (rejected || e.expiration != 0), invented, "%v is a dead letter for no reason", e)
	m.expect(!e.dead && !e.drained, doubled, "%v is a dead letter twice, or is also still in its place", e)
	e.dead = true
}
