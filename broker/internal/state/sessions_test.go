package state

import (
	"reflect"
	"testing"
)

func TestSessionsAndRetainedTopicsSurviveStorageAndCloning(t *testing.T) {
	session := Session{ClientID: "c", User: "u", Groups: []string{"g"}, Connection: "ID:1", LeftAt: 5, Expiry: 6, Resumed: true, Will: []byte{7}, WillDelay: 8}
	note := Note{ClientID: "c", Subject: Subject{"a/+", 9, true}, Options: 10, Ref: Ref{11, 12}}
	erased := Subject{Packet: 1}
	records := []Record{
		session, note, Note{ClientID: "c", Subject: erased}, Note{ClientID: "c", Subject: erased, Erase: true},
		Session{ClientID: "gone"}, EndSession{"gone"}, Note{ClientID: "gone"},
		Retain{"a", 1}, Retain{"b", 2}, Retain{"a", 3}, Retain{"b", 0},
	}
	d := NewDecoder(AppendRecords(nil, records))
	original := replay(d.Records()...)
	d = NewDecoder(stored(original))
	copies := map[string]*State{"stored": d.State(), "cloned": original.Clone()}
	if err := d.Close(); err != nil {
		t.Fatal(err)
	}
	original.Apply(Note{ClientID: "c", Subject: note.Subject, Erase: true})
	original.Apply(Retain{"a", 4})

	want := map[string]*Client{"c": {session, map[Subject]*Note{note.Subject: &note}}}
	for how, s := range copies {
		if !reflect.DeepEqual(s.Clients, want) || s.Retained.Len() != 1 || s.Retained.Get("a") != 3 {
			t.Errorf("%s: the state is %+v", how, s)
		}
	}
}
