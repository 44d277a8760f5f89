package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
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
)

// Report is the verdict on a history.
type Report struct {
	Findings map[Rule][]string

	Confirmed, InDoubt int // messages
	Refused            int // sends and transactions
	Deliveries         int
	Repeats            int // deliveries of a message beyond its first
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
	work        *Work
	destination string
}

type auditor struct {
	*History
	Report
	origins map[ID]origin
	seen    map[Copy][]Delivery
	applied map[*Work]bool // confirmed, or given away by a delivery
}

// Check audits a history whose consumers have taken all that there was.
func Check(h *History) Report {
	a := auditor{
		History: h, Report: Report{Findings: map[Rule][]string{}, Deliveries: len(h.Deliveries)},
		origins: map[ID]origin{}, seen: map[Copy][]Delivery{}, applied: map[*Work]bool{},
	}
	a.indexWork()
	a.checkDeliveries()
	a.checkArrival(a.checkConsumption())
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
			a.origins[s.ID] = origin{w, s.Destination}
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
	}
	latest := map[lane]ID{}
	for _, d := range a.History.Deliveries {
		from, sent := a.origins[d.ID]
		if d.Damaged || !sent || from.destination != d.Holder.Destination {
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

		// A send left in doubt on an old connection may land behind those of the next.
		l := lane{d.Holder, d.ID.Producer}
		if ahead := latest[l]; ahead.Seq <= d.ID.Seq {
			latest[l] = d.ID
		} else if d.Holder.Ordered && (from.work.Outcome == Confirmed || from.work.Connection == a.origins[ahead].work.Connection) {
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

// checkConsumption returns the messages that a transaction has taken, or may have.
func (a *auditor) checkConsumption() map[Copy]bool {
	takenBy, taken := map[Copy]*Work{}, map[Copy]bool{}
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
	return taken
}

func (a *auditor) checkArrival(taken map[Copy]bool) {
	holders := map[string][]*Holder{}
	for _, h := range a.Holders {
		holders[h.Destination] = append(holders[h.Destination], h)
	}
	for _, w := range a.Work {
		if !a.applied[w] {
			continue
		}
		for _, s := range w.Sends {
			for _, h := range holders[s.Destination] {
				c := Copy{h, s.ID}
				switch arrived := len(a.seen[c]) > 0; {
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
