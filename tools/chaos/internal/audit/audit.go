package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Rule is a promise, named by how it is broken.
type Rule string

// The rules.
const (
	Lost          Rule = "lost"
	Invented      Rule = "invented"
	OutOfOrder    Rule = "out of order"
	NotAtomic     Rule = "not atomic"
	ConsumedTwice Rule = "consumed twice"
	Unmarked      Rule = "repeated without a mark"
	Early         Rule = "delivered before its time"
	DeadUnseen    Rule = "dead-lettered unseen"
	DeadConsumed  Rule = "dead-lettered although consumed"
)

// Report is the verdict on a history.
type Report struct {
	Findings map[Rule][]string

	Confirmed, InDoubt int // messages
	Refused            int // sends and transactions
	Deliveries         int
	Repeats            int // deliveries of a message beyond its first
	DeadLetters        int
	VolatileLost       int // non-persistent messages that a crash was allowed to take
}

// Err describes the first findings under each rule. It is nil for a clean history.
func (r Report) Err() error {
	var errs []error
	for _, rule := range slices.Sorted(maps.Keys(r.Findings)) {
		found := r.Findings[rule]
		errs = append(errs, fmt.Errorf("%s: %d", rule, len(found)))
		for _, finding := range found[:min(len(found), 5)] {
			errs = append(errs, errors.New("  "+finding))
		}
	}
	return errors.Join(errs...)
}

type origin struct {
	Send
	work *Work
}

type auditor struct {
	*History
	Report
	holders map[string][]*Holder // by destination
	origins map[ID]origin
	seen    map[Copy][]Delivery
	applied map[*Work]bool // confirmed, or given away by a delivery
}

// Check audits a history whose consumers have taken all that there was.
func Check(h *History) Report {
	a := auditor{
		History: h, Report: Report{Findings: map[Rule][]string{}, Deliveries: len(h.Deliveries), DeadLetters: len(h.DeadLetters)},
		holders: map[string][]*Holder{}, origins: map[ID]origin{}, seen: map[Copy][]Delivery{}, applied: map[*Work]bool{},
	}
	for _, holder := range h.Holders {
		a.holders[holder.Destination] = append(a.holders[holder.Destination], holder)
	}
	a.indexWork()
	a.checkDeliveries()
	takenBy, taken := a.checkConsumption()
	a.checkArrival(taken, a.checkDeadLetters(takenBy))
	return a.Report
}

func (a *auditor) find(rule Rule, c Copy, format string, args ...any) {
	a.Findings[rule] = append(a.Findings[rule], fmt.Sprintf("%v in %s ", c.ID, c.Holder.Name)+fmt.Sprintf(format, args...))
}

// clock matches the times in the brokers' logs.
const clock = "15:04:05.000"

func (a *auditor) indexWork() {
	for _, w := range a.Work {
		for _, s := range w.Sends {
			a.origins[s.ID] = origin{s, w}
		}
		switch w.Outcome {
		case Confirmed:
			a.applied[w] = true
			a.Confirmed += len(w.Sends)
		case InDoubt:
			a.InDoubt += len(w.Sends)
		case Refused:
			a.Refused++
		}
	}
}

func (a *auditor) checkDeliveries() {
	type lane struct {
		holder   *Holder
		producer uint32
		group    string
	}
	latest := map[lane]ID{}
	for _, d := range a.History.Deliveries {
		from, sent := a.origins[d.ID]
		if d.Damaged || !sent || from.Destination != d.Holder.Destination {
			a.find(Invented, d.Copy, "arrived at %s, damaged or never sent there", d.At.Format(clock))
			continue
		}
		earlier := a.seen[d.Copy]
		a.seen[d.Copy] = append(earlier, d)
		if len(earlier) > 0 {
			a.checkRepeat(d, earlier)
			continue
		}
		if outcome := from.work.Outcome; outcome == Aborted || outcome == Refused {
			a.find(NotAtomic, d.Copy, "arrived at %s although it was rolled back or refused", d.At.Format(clock))
			continue
		}
		a.applied[from.work] = true
		// Brokers count time in whole milliseconds.
		if due := from.work.Began.Add(d.Holder.Delay); d.At.Before(due.Truncate(time.Millisecond)) {
			a.find(Early, d.Copy, "arrived at %s and was due at %s", d.At.Format(clock), due.Format(clock))
		}

		// A send left in doubt on an old connection may land behind those of the next.
		l := lane{d.Holder, d.ID.Producer, from.Group}
		if ahead := latest[l]; ahead.Seq <= d.ID.Seq {
			latest[l] = d.ID
		} else if (d.Holder.Ordered || d.Holder.Grouped) && (from.work.Outcome == Confirmed || from.work.Connection == a.origins[ahead].work.Connection) {
			a.find(OutOfOrder, d.Copy, "arrived at %s, behind message %d", d.At.Format(clock), ahead.Seq)
		}
	}
}

// checkRepeat allows for one thing: an instance that was frozen may hand out
// the first delivery after another instance has handed out the marked second.
func (a *auditor) checkRepeat(d Delivery, earlier []Delivery) {
	a.Repeats++
	if d.Redelivered {
		return
	}
	for _, e := range earlier {
		if !e.Redelivered || e.Connection == d.Connection || e.At.Before(d.Connection.Opened) {
			a.find(Unmarked, d.Copy, "arrived at %s and again at %s", e.At.Format(clock), d.At.Format(clock))
			return
		}
	}
}

// checkConsumption returns the messages that a transaction has taken, and with them those that one may have.
func (a *auditor) checkConsumption() (takenBy map[Copy]*Work, taken map[Copy]bool) {
	takenBy, taken = map[Copy]*Work{}, map[Copy]bool{}
	for _, w := range a.Work {
		for _, c := range w.Consumes {
			// Only its sends can show whether a transaction in doubt took effect.
			if a.applied[w] || w.Outcome == InDoubt && len(w.Sends) == 0 {
				taken[c] = true
			}
			if !a.applied[w] {
				continue
			}
			if first := takenBy[c]; first != nil {
				a.find(ConsumedTwice, c, "by the transactions of %s and %s", first.Began.Format(clock), w.Began.Format(clock))
			}
			takenBy[c] = w
		}
	}
	return takenBy, taken
}

// checkDeadLetters allows for one kind: a message that an application saw, did not consume, and got too often.
func (a *auditor) checkDeadLetters(takenBy map[Copy]*Work) (dead map[ID]bool) {
	dead = map[ID]bool{}
	for _, letter := range a.History.DeadLetters {
		dead[letter.ID] = true
		from, sent := a.origins[letter.ID]
		if !sent {
			a.find(Invented, Copy{&Holder{Name: "the dead letter queue"}, letter.ID}, "was never sent")
		}
		for _, h := range a.holders[from.Destination] {
			switch c := (Copy{h, letter.ID}); {
			case len(a.seen[c]) == 0:
				a.find(DeadUnseen, c, "was dead at %s: %s", letter.At.Format(clock), letter.Cause)
			case !letter.WornOut || takenBy[c] != nil:
				a.find(DeadConsumed, c, "arrived at %s and was dead at %s: %s", a.seen[c][0].At.Format(clock), letter.At.Format(clock), letter.Cause)
			}
		}
	}
	return dead
}

func (a *auditor) checkArrival(taken map[Copy]bool, dead map[ID]bool) {
	for _, w := range a.Work {
		if !a.applied[w] {
			continue
		}
		for _, s := range w.Sends {
			for _, h := range a.holders[s.Destination] {
				c := Copy{h, s.ID}
				switch arrived := len(a.seen[c]) > 0; {
				case dead[s.ID]:
				case arrived && h.Transacted && !taken[c]:
					a.find(Lost, c, "arrived at %s, and did not return when no transaction took it", a.seen[c][0].At.Format(clock))
				case arrived:
				case h.Volatile && w.Began.Before(a.CalmSince):
					a.VolatileLost++
				case w.Outcome == Confirmed:
					a.find(Lost, c, "was sent at %s and confirmed", w.Began.Format(clock))
				default:
					a.find(NotAtomic, c, "is missing, although the rest of its work of %s arrived", w.Began.Format(clock))
				}
			}
		}
	}
}
