package state

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/weirmq/weirmq/segment"
)

// everyRecord has each kind of record, with every field set.
var everyRecord = []Record{
	Declare{
		Holder: 1, Kind: Durable, Destination: segment.Destination{Kind: segment.Topic, Name: "news"},
		ClientID: "c", Name: "n", Selector: "a = 1", User: "u", NoLocal: true, PausedSince: 9, OfflineSince: 5,
		Owner: "o", Selectors: []string{"x", ""}, Locked: []Ref{{2, 3}},
	},
	Gain{Holder: 1, Lane: 9, Paged: true, Numbers: []uint64{7, 5, 6, math.MaxUint64}},
	Lose{Holder: 1, Numbers: []uint64{6}},
	Redelivered{Holder: 1, Count: 3, Numbers: []uint64{5}},
	Dispatched{Holder: 1, Through: 7},
	Job{Holder: 1, Number: 7, Due: 1_700_000_000_000, Repeats: -1},
	Progress{Instance: "a", High: 9, Holes: []uint64{2, 4}, Present: true},
	Produced{Producer: "p", Sequence: 4},
	Event{
		Time: 1_700_000_000_000_000, Kind: Moved, Holder: 1, Destination: segment.Destination{Kind: segment.Queue, Name: "q"},
		Actor: "u", Reason: "r", Takers: []HolderID{3, 2}, Bodiless: true, Items: []Item{
			{Number: 9, ID: segment.MessageID{Producer: "p", Sequence: 7}, Copies: []uint64{11, 10}},
			{Number: 5, ID: segment.MessageID{Producer: "p", Sequence: -1}}, {Number: math.MaxUint64},
		},
	},
	Unchronicled{From: Position{1, 2, 3}, Last: Position{4, 5, 0}},
	Chronicled{Next: Position{2, 3, 4}},
	Drop{Holder: 2},
	HandOver{},
}

func replay(records ...Record) *State {
	s := New()
	for _, record := range records {
		s.Apply(record)
	}
	return s
}

func stored(s *State) []byte { return AppendState(nil, s) }

func TestEveryFieldOfEveryRecordIsStored(t *testing.T) {
	for _, record := range everyRecord {
		for field, value := range reflect.ValueOf(record).Fields() {
			if value.IsZero() {
				t.Errorf("the test leaves %T.%s unset", record, field.Name)
			}
		}
	}
	data := AppendRecords(nil, everyRecord)
	d := NewDecoder(data)
	if got := d.Records(); d.Close() != nil || !reflect.DeepEqual(got, everyRecord) {
		t.Errorf("got %+v, error %v", got, d.Close())
	}
	for n := range data {
		d := NewDecoder(data[:n])
		if d.Records(); d.Close() == nil {
			t.Errorf("the first %d bytes passed for the records", n)
		}
	}
}

func TestAStateSurvivesStorageAndCloning(t *testing.T) {
	original := replay(everyRecord...)
	d := NewDecoder(stored(original))
	copies := map[string]*State{"stored": d.State(), "cloned": original.Clone()}
	if err := d.Close(); err != nil {
		t.Fatal(err)
	}
	original.Holders[1].Selectors[0], original.Instances["a"].Holes[0] = "changed", 1
	original.Apply(Lose{Holder: 1, Numbers: []uint64{5, 7}})

	for how, s := range copies {
		h := s.Holders[1]
		if !reflect.DeepEqual(Record(h.Declare), everyRecord[0]) || !slices.Equal(h.Paged[9].ToArray(), []uint64{5, 7, math.MaxUint64}) ||
			h.Counts.Get(5) != 3 || h.Dispatched != 7 || h.Jobs[7].Repeats != -1 {
			t.Errorf("%s: the holder is %+v", how, h)
		}
		if !reflect.DeepEqual(Record(s.Instances["a"]), everyRecord[6]) || s.Producers["p"] != 4 || !s.HandedOver {
			t.Errorf("%s: the state is %+v", how, s)
		}
	}
}

func TestRecordsThatCancelOut(t *testing.T) {
	start := []Record{Declare{Holder: 1}, Gain{Holder: 1, Numbers: []uint64{1}}, Produced{"p", 5}}
	two := []uint64{2}
	for name, records := range map[string][]Record{
		"an unknown holder": {Gain{Holder: 9, Numbers: two}, Lose{9, two}, Redelivered{9, 1, two}, Dispatched{9, 1}, Job{Holder: 9}, Drop{9}},
		"an unknown number": {Lose{1, two}, Redelivered{1, 1, two}, Job{Holder: 1, Number: 2}},
		"an empty gain":     {Gain{Holder: 1, Lane: 3}},
		"a new declaration": {Declare{Holder: 1, Name: "other"}, Declare{Holder: 1}},
		"a lower sequence":  {Produced{"p", 4}},
		"a count of zero":   {Redelivered{1, 2, []uint64{1}}, Redelivered{1, 0, []uint64{1}}},
		"a drop":            {Declare{Holder: 2}, Gain{Holder: 2, Numbers: two}, Drop{2}},
		"a loss": {
			Gain{Holder: 1, Lane: 4, Numbers: two}, Gain{Holder: 1, Paged: true, Numbers: two},
			Redelivered{1, 2, two}, Job{Holder: 1, Number: 2}, Lose{1, two},
		},
	} {
		if !bytes.Equal(stored(replay(slices.Concat(start, records)...)), stored(replay(start...))) {
			t.Errorf("%s left a trace", name)
		}
	}
}

func TestPagedMessagesOutliveOneHandOver(t *testing.T) {
	durable := []Record{Declare{Holder: 1, Kind: Schedule}, Gain{Holder: 1, Numbers: []uint64{1}}, Redelivered{1, 2, []uint64{1}}}
	all := append(slices.Clone(durable),
		Gain{Holder: 1, Paged: true, Numbers: []uint64{2}}, Redelivered{1, 2, []uint64{2}}, Job{Holder: 1, Number: 2},
		Declare{Holder: 2, Kind: Subscriber})
	s := replay(all...)
	s.Apply(HandOver{})
	if s.BeginEpoch(); !bytes.Equal(stored(s), stored(replay(all...))) {
		t.Errorf("after a hand-over: %+v", s)
	}
	if s.BeginEpoch(); !bytes.Equal(stored(s), stored(replay(durable...))) {
		t.Errorf("after a crash: %+v", s)
	}
}

func TestTheLeastRecentlyWrittenAreForgotten(t *testing.T) {
	s := New()
	for i := range MaxProducers {
		s.Apply(Produced{fmt.Sprint(i), 1})
	}
	for i := range MaxInstances {
		s.Apply(Progress{Instance: fmt.Sprint(i)})
	}
	s.Apply(Produced{"0", 2})
	s.Apply(Progress{Instance: "0"})
	for how, s := range map[string]*State{"stored": NewDecoder(stored(s)).State(), "cloned": s.Clone()} {
		s.Apply(Produced{"new", 1})
		s.Apply(Progress{Instance: "new"})
		if len(s.Producers) != MaxProducers || s.Producers["0"] != 2 || s.Producers["1"] != 0 {
			t.Errorf("%s: the wrong producer was forgotten", how)
		}
		if len(s.Instances) != MaxInstances || s.Instances["0"].Instance != "0" || s.Instances["1"].Instance != "" {
			t.Errorf("%s: the wrong instance was forgotten", how)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(AppendRecords(nil, everyRecord))
	f.Add(AppendRecords(nil, []Record{Retain{Topic: "", Number: 1}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		d := NewDecoder(data)
		records := d.Records()
		if d.Close() != nil {
			return
		}
		if again := NewDecoder(AppendRecords(nil, records)).Records(); !reflect.DeepEqual(again, records) {
			t.Fatalf("%+v came back as %+v", records, again)
		}
		want := stored(replay(records...))
		d = NewDecoder(want)
		if got := stored(d.State()); d.Close() != nil || !bytes.Equal(got, want) {
			t.Fatalf("the state after %+v does not survive storage: %v", records, d.Close())
		}
	})
}
