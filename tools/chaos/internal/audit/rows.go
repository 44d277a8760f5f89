package audit

import (
	"fmt"
	"slices"
)

// The rules for the broker's own history.
const (
	NoRow        Rule = "no accepted row"
	RepeatedRow  Rule = "several accepted rows"
	InventedRow  Rule = "an accepted row without cause"
	WrongHolders Rule = "accepted by the wrong number of holders"
	NotOneFate   Rule = "not one fate"
)

// Row is a row of the broker's history. Holders have the broker's names.
type Row struct {
	Event, MessageID string
	At               string   // the holder that lost the message
	Holders          []string // those that gained it
	// ID is from the body, unless that is not intact.
	ID     ID
	Intact bool
}

// CheckRows audits the broker's history against what clients did, once they have taken all that there was.
func CheckRows(h *History, rows []Row) map[Rule][]string {
	findings := map[Rule][]string{}
	find := func(rule Rule, format string, args ...any) {
		findings[rule] = append(findings[rule], fmt.Sprintf(format, args...))
	}
	type holding struct{ message, holder string }
	gains, fates, arrivals := map[holding]int{}, map[holding][]string{}, map[ID][]Row{}
	for _, r := range rows {
		for _, holder := range r.Holders {
			gains[holding{r.MessageID, holder}]++
		}
		switch at := (holding{r.MessageID, r.At}); {
		case r.Event == "redelivered":
		case r.Event != "accepted":
			fates[at] = append(fates[at], r.Event)
		case r.Intact:
			arrivals[r.ID] = append(arrivals[r.ID], r)
		default:
			find(InventedRow, "%s has a body that nobody sent", r.MessageID)
		}
	}
	for at, left := range fates {
		if gains[at] == 0 {
			find(NotOneFate, "%s came to %s 0 times, and left by %q", at.message, at.holder, left)
		}
	}
	for at, gained := range gains {
		if gained != 1 || len(fates[at]) != 1 {
			find(NotOneFate, "%s came to %s %d times, and left by %q", at.message, at.holder, gained, fates[at])
		}
	}

	holders, delivered := map[string][]*Holder{}, map[ID]bool{}
	for _, holder := range h.Holders {
		holders[holder.Destination] = append(holders[holder.Destination], holder)
	}
	for _, d := range h.Deliveries {
		delivered[d.ID] = true
	}
	for _, w := range h.Work {
		for _, s := range w.Sends {
			volatile := slices.ContainsFunc(holders[s.Destination], func(h *Holder) bool { return h.Volatile })
			switch found := arrivals[s.ID]; {
			case len(found) == 0:
				if !volatile && (w.Outcome == Confirmed || delivered[s.ID]) {
					find(NoRow, "%v was sent to %s at %s", s.ID, s.Destination, w.Began.Format(clock))
				}
			case volatile || w.Outcome == Aborted || w.Outcome == Refused:
				find(InventedRow, "%v was not persistent, or rolled back or refused", s.ID)
			case len(found) > 1:
				find(RepeatedRow, "%v is both %s and %s", s.ID, found[0].MessageID, found[1].MessageID)
			case len(found[0].Holders) != len(holders[s.Destination]):
				find(WrongHolders, "%v was sent to %s, and came to %q", s.ID, s.Destination, found[0].Holders)
			}
		}
	}
	return findings
}
