package state

import (
	"fmt"

	"github.com/weirmq/weirmq/segment"
)

// A stored record is its tag and then its fields. The tags are part of the storage format.
const (
	tagDeclare = iota + 1
	tagDrop
	tagGain
	tagLose
	tagRedelivered
	tagDispatched
	tagJob
	tagProgress
	tagProduced
	tagHandOver
	tagSession
	tagEndSession
	tagNote
	tagRetain
	tagRetainedLeaf
	tagLostTail
	tagEvent
	tagChronicled
	tagUnchronicled
)

// AppendRecords appends the stored form of a list of records.
func AppendRecords(b []byte, records []Record) []byte {
	b = AppendUints(b, uint64(len(records)))
	for _, record := range records {
		b = appendRecord(b, record)
	}
	return b
}

func appendRecord(b []byte, record Record) []byte {
	switch r := record.(type) {
	case Declare:
		return appendDeclare(AppendUints(b, tagDeclare), r)
	case Drop:
		return AppendUints(b, tagDrop, uint64(r.Holder))
	case Gain:
		return appendNumbers(AppendUints(b, tagGain, uint64(r.Holder), uint64(r.Lane), bit(r.Paged)), r.Numbers)
	case Lose:
		return appendNumbers(AppendUints(b, tagLose, uint64(r.Holder)), r.Numbers)
	case Redelivered:
		return appendNumbers(AppendUints(b, tagRedelivered, uint64(r.Holder), uint64(r.Count)), r.Numbers)
	case Dispatched:
		return AppendUints(b, tagDispatched, uint64(r.Holder), r.Through)
	case Job:
		return AppendUints(b, tagJob, uint64(r.Holder), r.Number, uint64(r.Due), uint64(r.Repeats))
	case Progress:
		b = AppendBytes(AppendUints(b, tagProgress), r.Instance)
		return appendNumbers(AppendUints(b, r.High, bit(r.Present)), r.Holes)
	case Produced:
		return AppendUints(AppendBytes(AppendUints(b, tagProduced), r.Producer), uint64(r.Sequence))
	case Event:
		return appendEvent(b, r)
	case Chronicled:
		return appendPosition(AppendUints(b, tagChronicled), r.Next)
	case Unchronicled:
		return appendPosition(appendPosition(AppendUints(b, tagUnchronicled), r.From), r.Last)
	case LostTail:
		return appendLostTail(b, r)
	case HandOver:
		return AppendUints(b, tagHandOver)
	case Session:
		return appendSession(AppendUints(b, tagSession), r)
	case EndSession:
		return AppendBytes(AppendUints(b, tagEndSession), r.ClientID)
	case Note:
		return appendNote(AppendUints(b, tagNote), r)
	case Retain:
		return AppendUints(AppendBytes(AppendUints(b, tagRetain), r.Topic), r.Number)
	case retainedLeaf:
		return AppendBytes(AppendUints(b, tagRetainedLeaf), string(r))
	}
	panic(fmt.Sprintf("state: %T has no stored form", record))
}

// The flags of a stored Declare.
const (
	noLocalFlag = 1 << iota
	pausedFlag
)

func appendDeclare(b []byte, r Declare) []byte {
	b = AppendUints(b, uint64(r.Holder), uint64(r.Kind), uint64(r.Destination.Kind), bit(r.NoLocal)*noLocalFlag|bit(r.PausedSince != 0)*pausedFlag, uint64(r.OfflineSince))
	if r.PausedSince != 0 {
		b = AppendUints(b, uint64(r.PausedSince))
	}
	for _, text := range [...]string{r.Destination.Name, r.ClientID, r.Name, r.Selector, r.User, r.Owner} {
		b = AppendBytes(b, text)
	}
	b = AppendUints(b, uint64(len(r.Selectors)))
	for _, selector := range r.Selectors {
		b = AppendBytes(b, selector)
	}
	b = AppendUints(b, uint64(len(r.Locked)))
	for _, ref := range r.Locked {
		b = AppendUints(b, uint64(ref.Holder), ref.Number)
	}
	return b
}

// Records reads what [AppendRecords] wrote.
func (d *Decoder) Records() []Record {
	var records []Record
	for n := d.Count(); n > 0 && !d.failed; n-- {
		records = append(records, d.record())
	}
	if d.failed {
		return nil
	}
	return records
}

func (d *Decoder) record() Record {
	switch d.Uint() {
	case tagDeclare:
		return d.declare()
	case tagDrop:
		return Drop{Holder: d.holder()}
	case tagGain:
		return Gain{Holder: d.holder(), Lane: uint8(d.Uint()), Paged: d.Uint() != 0, Numbers: d.numbers()}
	case tagLose:
		return Lose{Holder: d.holder(), Numbers: d.numbers()}
	case tagRedelivered:
		return Redelivered{Holder: d.holder(), Count: uint32(d.Uint()), Numbers: d.numbers()}
	case tagDispatched:
		return Dispatched{Holder: d.holder(), Through: d.Uint()}
	case tagJob:
		return Job{Holder: d.holder(), Number: d.Uint(), Due: int64(d.Uint()), Repeats: int64(d.Uint())}
	case tagProgress:
		return Progress{Instance: d.text(), High: d.Uint(), Present: d.Uint() != 0, Holes: d.numbers()}
	case tagProduced:
		return Produced{Producer: d.text(), Sequence: int64(d.Uint())}
	case tagEvent:
		return d.event()
	case tagChronicled:
		return Chronicled{d.position()}
	case tagUnchronicled:
		return Unchronicled{d.position(), d.position()}
	case tagLostTail:
		return d.lostTail()
	case tagHandOver:
		return HandOver{}
	case tagSession:
		return d.session()
	case tagEndSession:
		return EndSession{d.text()}
	case tagNote:
		return d.note()
	case tagRetain:
		return Retain{d.text(), d.Uint()}
	case tagRetainedLeaf:
		return retainedLeaf(d.text())
	}
	d.Fail()
	return nil
}

func (d *Decoder) declare() Declare {
	r := Declare{Holder: d.holder(), Kind: HolderKind(d.Uint())}
	kind, flags := segment.Kind(d.Uint()), d.Uint()
	r.Destination.Kind, r.NoLocal, r.OfflineSince = kind, flags&noLocalFlag != 0, int64(d.Uint())
	if flags&pausedFlag != 0 {
		r.PausedSince = int64(d.Uint())
	}
	for _, text := range [...]*string{&r.Destination.Name, &r.ClientID, &r.Name, &r.Selector, &r.User, &r.Owner} {
		*text = d.text()
	}
	for range d.Count() {
		r.Selectors = append(r.Selectors, d.text())
	}
	for range d.Count() {
		r.Locked = append(r.Locked, Ref{Holder: d.holder(), Number: d.Uint()})
	}
	return r
}
