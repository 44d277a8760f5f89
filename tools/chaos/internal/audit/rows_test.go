package audit

import "testing"

func TestCheckRows(t *testing.T) {
	id := ID{Producer: 1, Seq: 1}
	accepted := func(message string, holders ...string) Row {
		return Row{Event: "accepted", MessageID: message, Holders: holders, ID: id, Intact: true}
	}
	fate := func(event, at string, onward ...string) Row {
		return Row{Event: event, MessageID: "m", At: at, Holders: onward}
	}
	came, left := accepted("m", "q"), fate("acknowledged", "q")
	for name, tc := range map[string]struct {
		outcome Outcome
		rows    []Row
		want    Rule
	}{
		"consumed":           {Confirmed, []Row{came, fate("redelivered", "q"), left}, ""},
		"dead-lettered":      {Confirmed, []Row{came, fate("dead-lettered", "q", "dlq"), fate("acknowledged", "dlq")}, ""},
		"in doubt":           {InDoubt, nil, ""},
		"missing":            {Confirmed, nil, NoRow},
		"twice":              {Confirmed, []Row{came, left, accepted("other")}, RepeatedRow},
		"rolled back":        {Aborted, []Row{came, left}, InventedRow},
		"damaged":            {InDoubt, []Row{{Event: "accepted"}}, InventedRow},
		"held by nobody":     {Confirmed, []Row{accepted("m")}, WrongHolders},
		"no fate":            {Confirmed, []Row{came}, NotOneFate},
		"two fates":          {Confirmed, []Row{came, left, left}, NotOneFate},
		"a stranger's fate":  {Confirmed, []Row{came, left, fate("purged", "r")}, NotOneFate},
		"no fate further on": {Confirmed, []Row{came, fate("moved", "q", "r")}, NotOneFate},
	} {
		h := &History{Holders: []*Holder{{Destination: "q"}}, Work: []*Work{{Sends: []Send{{ID: id, Destination: "q"}}, Outcome: tc.outcome}}}
		if got := CheckRows(h, tc.rows); len(got) != min(1, len(tc.want)) || len(got[tc.want]) != len(got) {
			t.Errorf("%s: %q, want %q", name, got, tc.want)
		}
	}
}
