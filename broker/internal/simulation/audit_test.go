package simulation

import (
	"slices"
)

// checkProgress is for a cluster that has had time to recover, and nothing new to do.
func (a *applications) checkProgress() {
	for _, in := range a.machines {
		err := in.node.Ready()
		a.expect(err == nil, stuck, "%s is not ready: %v", in.name, err)
	}
	for _, c := range a.clients {
		a.expect(c.admitted, stuck, "%s has no answer to its login", c.name)
		for _, w := range c.open {
			a.expect(false, stuck, "%s has no answer to %s", c.name, w.name)
		}
		for _, r := range c.readers {
			for _, e := range a.entries {
				if e.place == r.place && r.hasRoom() && (r.colour == "" || r.colour == e.colour) && a.mustBeWaiting(e) {
					a.expect(false, lost, "%v does not come, though %s has room for it", e, r.name)
				}
			}
		}
	}
}

func (m *model) mustBeWaiting(e *entry) bool {
	return e.work.state == confirmed && e.expiration == 0 && !m.mayVanish(e) &&
		!slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.end != nil || !d.reader.closed })
}

// checkDrainOrder judges what one reader has got from a place that nobody else touched meanwhile.
func (m *model) checkDrainOrder(r *reader) {
	type line struct {
		producer string
		priority uint8
	}
	last := map[line]int{}
	for i, d := range r.prefetched {
		in := line{producer: d.producer}
		if r.place == ranked {
			in.priority = d.priority
			m.expect(i == 0 || r.prefetched[i-1].priority >= d.priority, disordered, "%v came after one of lower priority", d.entry)
		}
		m.expect(d.id >= last[in] || !d.isOrdered(), disordered, "%v came after message %d", d.entry, last[in])
		m.expect(d.expiration == 0, invented, "%v came after it had expired", d.entry)
		if d.isOrdered() {
			last[in] = d.id
		}
	}
}

// isOrdered leaves out what later sends may overtake: a branch, and a send that its client gave up.
func (m *message) isOrdered() bool { return m.work.state == confirmed && m.work.branch == nil }

// audit judges the whole history, once every place has been drained.
func (m *model) audit() {
	effective := m.effectiveWorks()
	for _, e := range m.entries {
		var consumers []string
		gone := e.drained || e.dead || e.expiredSomewhere || e.expiration != 0 && (!e.persistent || e.subscriber != nil)
		for _, d := range e.deliveries {
			switch w := d.end; {
			case w == nil:
			case !w.transacted:
				gone = gone || !w.rejects || !e.persistent
			case effective[w] && !m.mayBeVoid(w):
				gone, consumers = true, append(consumers, w.name)
			default:
				gone = gone || w.state != failed && m.mayHaveCommitted(w)
			}
		}
		if e.drained || e.dead {
			consumers = append(consumers, "the last reader")
		}
		m.expect(len(consumers) < 2 || m.mayBeSentTwice(e.message), doubled, "%v was consumed by %q", e, consumers)
		m.expect(gone || !effective[e.work] || m.mayVanish(e), lost, "%v of %s is nowhere", e, e.work.name)
		m.expect(e.work.state != failed || len(e.deliveries) == 0 && !e.dead, invented, "%v is of %s, which failed", e, e.work.name)
	}
	m.checkSubscribersOrder()
}

// effectiveWorks returns those that were confirmed, and those in doubt of which a message has shown up.
func (m *model) effectiveWorks() map[*work]bool {
	effective := map[*work]bool{}
	for _, w := range m.works {
		effective[w] = w.state == confirmed
	}
	for _, e := range m.entries {
		if e.work.state == inDoubt && (len(e.deliveries) > 0 || e.dead) {
			effective[e.work] = true
		}
	}
	return effective
}

// mayHaveCommitted reports whether a transaction of which no message has shown up may still have committed.
func (m *model) mayHaveCommitted(w *work) bool {
	for _, sent := range w.adds {
		if slices.ContainsFunc(sent.entries, func(e *entry) bool { return e.expiration == 0 && !m.mayVanish(e) }) {
			return false
		}
	}
	return !slices.ContainsFunc(w.ends, func(d *delivery) bool { return d.drained && !m.mayBeVoid(w) })
}

// mayBeVoid reports whether a transaction had nothing durable in it, and may have been lost with an owner.
func (m *model) mayBeVoid(w *work) bool {
	return (m.crashedSince(w) || w.instance.troubledUntil.After(w.asked)) &&
		!slices.ContainsFunc(w.adds, func(sent *message) bool { return sent.persistent }) &&
		!slices.ContainsFunc(w.ends, func(d *delivery) bool { return d.persistent && d.subscriber == nil })
}

// checkSubscribersOrder wants each producer's order kept, and one order for all subscribers of a topic.
func (m *model) checkSubscribersOrder() {
	for i, r := range m.subscribers {
		last := map[string]int{}
		for _, sent := range r.order {
			if sent.isOrdered() {
				m.expect(sent.id >= last[sent.producer], disordered, "%s got message %d after %d", r.name, sent.id, last[sent.producer])
				last[sent.producer] = sent.id
			}
		}
		for _, other := range m.subscribers[:i] {
			m.expect(slices.Equal(shared(r.order, other.order), shared(other.order, r.order)), disordered, "%s and %s saw different orders", r.name, other.name)
		}
	}
}

func shared(order, other []*message) []*message {
	return slices.DeleteFunc(slices.Clone(order), func(sent *message) bool { return !slices.Contains(other, sent) })
}
