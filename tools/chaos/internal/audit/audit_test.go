package audit

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	queue      = &Holder{Name: "queue", Destination: "/queue/q", Ordered: true}
	shared     = &Holder{Name: "shared", Destination: "/queue/shared"}
	transacted = &Holder{Name: "transacted", Destination: "/queue/in", Transacted: true}
	volatile   = &Holder{Name: "volatile", Destination: "/queue/v", Volatile: true}
	grouped    = &Holder{Name: "grouped", Destination: "/queue/g", Grouped: true}
	scheduled  = &Holder{Name: "scheduled", Destination: "/queue/s", Delay: 2 * time.Second}
	first      = &Holder{Name: "first", Destination: "/topic/t"}
	second     = &Holder{Name: "second", Destination: "/topic/t"}
)

// story writes a history in which every step takes a second.
type story struct {
	History
	now  time.Time
	conn *Connection
}

func (s *story) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

func (s *story) connect() *Connection {
	s.conn = &Connection{Opened: s.tick()}
	return s.conn
}

func (s *story) send(outcome Outcome, to *Holder, seqs ...uint32) *Work {
	w := &Work{Connection: s.conn, Began: s.tick(), Outcome: outcome}
	for _, seq := range seqs {
		w.Sends = append(w.Sends, Send{ID: ID{Seq: seq}, Destination: to.Destination})
	}
	s.Work = append(s.Work, w)
	return w
}

// forward consumes message 1 of the transacted queue, and sends these.
func (s *story) forward(outcome Outcome, seqs ...uint32) {
	s.send(outcome, queue, seqs...).Consumes = []Copy{{transacted, ID{Seq: 1}}}
}

func (s *story) get(from *Holder, seqs ...uint32) *Delivery {
	for _, seq := range seqs {
		s.Deliveries = append(s.Deliveries, Delivery{Copy: Copy{from, ID{Seq: seq}}, Connection: s.conn, At: s.tick()})
	}
	return &s.Deliveries[len(s.Deliveries)-1]
}

func (s *story) getMarked(from *Holder, seq uint32) { s.get(from, seq).Redelivered = true }

func (s *story) bury(seq uint32, wornOut bool) {
	s.DeadLetters = append(s.DeadLetters, DeadLetter{ID: ID{Seq: seq}, At: s.tick(), WornOut: wornOut})
}

// offer puts message 1 into the hands of a transacted consumer.
func (s *story) offer() {
	s.send(Confirmed, transacted, 1)
	s.get(transacted, 1)
}

func tell(steps func(*story)) Report {
	s := &story{History: History{Holders: []*Holder{queue, shared, transacted, volatile, grouped, scheduled, first, second}}}
	s.connect()
	steps(s)
	return Check(&s.History)
}

func TestRules(t *testing.T) {
	const clean Rule = ""
	for _, tc := range []struct {
		name  string
		want  Rule
		steps func(*story)
	}{
		{"sent and received", clean, func(s *story) { s.send(Confirmed, queue, 1, 2); s.get(queue, 1, 2) }},
		{"confirmed and missing", Lost, func(s *story) { s.send(Confirmed, queue, 1) }},
		{"in doubt and missing", clean, func(s *story) { s.send(InDoubt, queue, 1) }},
		{"in doubt and received", clean, func(s *story) { s.send(InDoubt, queue, 1); s.get(queue, 1) }},
		{"one subscriber missed it", Lost, func(s *story) { s.send(Confirmed, first, 1); s.get(first, 1) }},
		{"non-persistent, before a crash", clean, func(s *story) { s.send(Confirmed, volatile, 1); s.CalmSince = s.tick() }},
		{"non-persistent, after the last crash", Lost, func(s *story) { s.CalmSince = s.tick(); s.send(Confirmed, volatile, 1) }},
		{"persistent, before a crash", Lost, func(s *story) { s.send(Confirmed, queue, 1); s.CalmSince = s.tick() }},

		{"never sent", Invented, func(s *story) { s.get(queue, 1) }},
		{"sent elsewhere", Invented, func(s *story) { s.send(InDoubt, shared, 1); s.get(queue, 1) }},
		{"damaged", Invented, func(s *story) { s.send(InDoubt, queue, 1); s.get(queue, 1).Damaged = true }},

		{"swapped", OutOfOrder, func(s *story) { s.send(Confirmed, queue, 1, 2); s.get(queue, 2, 1) }},
		{"swapped between competing consumers", clean, func(s *story) { s.send(Confirmed, shared, 1, 2); s.get(shared, 2, 1) }},
		{"swapped in doubt", OutOfOrder, func(s *story) { s.send(InDoubt, queue, 1); s.send(InDoubt, queue, 2); s.get(queue, 2, 1) }},
		{"confirmed, behind the next connection's", OutOfOrder, func(s *story) {
			s.send(Confirmed, queue, 1)
			s.connect()
			s.send(Confirmed, queue, 2)
			s.get(queue, 2, 1)
		}},
		{"in doubt, behind the next connection's", clean, func(s *story) {
			s.send(InDoubt, queue, 1)
			s.connect()
			s.send(Confirmed, queue, 2)
			s.get(queue, 2, 1)
		}},

		{"swapped within a group", OutOfOrder, func(s *story) { s.send(Confirmed, grouped, 1, 2); s.get(grouped, 2, 1) }},
		{"swapped between groups", clean, func(s *story) { s.send(Confirmed, grouped, 1, 2).Sends[0].Group = "other"; s.get(grouped, 2, 1) }},

		{"scheduled and on time", clean, func(s *story) { s.send(Confirmed, scheduled, 1); s.tick(); s.get(scheduled, 1) }},
		{"scheduled and early", Early, func(s *story) { s.send(Confirmed, scheduled, 1); s.get(scheduled, 1) }},

		{"worn out by rollbacks", clean, func(s *story) { s.offer(); s.forward(Aborted); s.bury(1, true) }},
		{"worn out in a prefetch", DeadUnseen, func(s *story) { s.send(Confirmed, queue, 1); s.bury(1, true) }},
		{"rejected as a duplicate", DeadConsumed, func(s *story) { s.send(Confirmed, queue, 1); s.get(queue, 1); s.bury(1, false) }},
		{"committed and dead", DeadConsumed, func(s *story) { s.offer(); s.forward(Confirmed); s.bury(1, true) }},
		{"dead and never sent", Invented, func(s *story) { s.bury(1, true) }},

		{"aborted and received", NotAtomic, func(s *story) { s.send(Aborted, queue, 1); s.get(queue, 1) }},
		{"refused and received", NotAtomic, func(s *story) { s.send(Refused, queue, 1); s.get(queue, 1) }},
		{"half a transaction", NotAtomic, func(s *story) { s.send(InDoubt, queue, 1, 2); s.get(queue, 1) }},
		{"half a fan-out", NotAtomic, func(s *story) { s.send(InDoubt, first, 1); s.get(second, 1) }},

		{"forwarded after an abort", clean, func(s *story) { s.offer(); s.forward(Aborted, 2); s.forward(Confirmed, 3); s.get(queue, 3) }},
		{"forwarded after a doubt", clean, func(s *story) { s.offer(); s.forward(InDoubt, 2); s.forward(Confirmed, 3); s.get(queue, 3) }},
		{"consumed in doubt", clean, func(s *story) { s.offer(); s.forward(InDoubt) }},
		{"taken and not forwarded", Lost, func(s *story) { s.offer(); s.forward(InDoubt, 2) }},
		{"taken by an abort", Lost, func(s *story) { s.offer(); s.forward(Aborted) }},
		{"committed twice", ConsumedTwice, func(s *story) { s.offer(); s.forward(Confirmed); s.forward(Confirmed) }},
		{"forwarded and not taken", ConsumedTwice, func(s *story) { s.offer(); s.forward(InDoubt, 2); s.forward(Confirmed, 3); s.get(queue, 2, 3) }},

		{"a marked repeat", clean, func(s *story) { s.send(Confirmed, queue, 1, 2); s.get(queue, 1, 2); s.getMarked(queue, 1) }},
		{"an unmarked repeat", Unmarked, func(s *story) { s.send(Confirmed, queue, 1); s.get(queue, 1, 1) }},
		{"unmarked on two connections", Unmarked, func(s *story) {
			other := s.conn
			s.connect()
			s.send(Confirmed, queue, 1)
			s.get(queue, 1)
			s.get(queue, 1).Connection = other
		}},
		{"marked, then unmarked", Unmarked, func(s *story) { s.send(Confirmed, queue, 1); s.getMarked(queue, 1); s.get(queue, 1) }},
		{"marked, then unmarked on a later connection", Unmarked, func(s *story) {
			s.send(Confirmed, queue, 1)
			s.getMarked(queue, 1)
			s.connect()
			s.get(queue, 1)
		}},
		{"the first delivery comes late from a frozen instance", clean, func(s *story) {
			frozen := s.conn
			s.send(Confirmed, queue, 1)
			s.connect()
			s.getMarked(queue, 1)
			s.get(queue, 1).Connection = frozen
		}},
	} {
		report := tell(tc.steps)
		var want []Rule
		if tc.want != clean {
			want = []Rule{tc.want}
		}
		if got := slices.Collect(maps.Keys(report.Findings)); !slices.Equal(got, want) || (report.Err() == nil) != (tc.want == clean) {
			t.Errorf("%s: found %q, want %q\n%v", tc.name, got, want, report.Err())
		}
	}
}

func TestReportCountsAndNames(t *testing.T) {
	r := tell(func(s *story) {
		s.send(Confirmed, queue, 1, 2)
		s.send(Confirmed, volatile, 3)
		s.send(InDoubt, queue, 4)
		s.send(Refused, queue, 5)
		s.CalmSince = s.tick()
		s.get(queue, 1)
		s.getMarked(queue, 1)
	})
	got := []int{r.Confirmed, r.InDoubt, r.Refused, r.Deliveries, r.Repeats, r.VolatileLost}
	if want := []int{3, 1, 1, 2, 1, 1}; !slices.Equal(got, want) {
		t.Errorf("figures = %v, want %v", got, want)
	}
	if err := r.Err(); err == nil || !strings.Contains(err.Error(), "message 2 of client 0 in queue") {
		t.Errorf("the error does not name the lost message: %v", err)
	}
}
