package journal

import (
	"fmt"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// change is what a log segment does, apart from carrying its own messages.
type change struct {
	records []state.Record
	added   []*object  // packed objects that are now complete
	retired []objectID // objects whose needed messages are in those
	// lastBatch is the ticket up to which the log has the epoch's batches. It is 0, and
	// left out as in format 1, until the epoch has had a standby.
	lastBatch uint64
}

func (c *change) isEmpty() bool { return len(c.records)+len(c.added)+len(c.retired) == 0 }

func (c *change) encode() []byte {
	return appendLastBatch(appendIDs(appendObjects(state.AppendRecords(nil, c.records), c.added), c.retired), c.lastBatch)
}

func appendLastBatch(b []byte, ticket uint64) []byte {
	if ticket == 0 {
		return b
	}
	return state.AppendUints(b, ticket)
}

func readLastBatch(d *state.Decoder) uint64 {
	if !d.More() {
		return 0
	}
	return d.Uint()
}

func decodeChange(data []byte) (change, error) {
	d := state.NewDecoder(data)
	c := change{records: d.Records(), added: readObjects(d), retired: readIDs(d), lastBatch: readLastBatch(d)}
	return c, d.Close()
}

// note is what the journal writes into a log segment.
type note struct {
	id        objectID
	seal      bool
	confirmed uint64 // the segments of the epoch below this had been confirmed
	claim     []byte // in segment 0 only, whose bytes would otherwise be the same from any writer
	change    []byte
	echo      []byte // the change of the segment before
}

func (n note) encode() []byte {
	b := state.AppendUints(nil, n.id.epoch, n.id.n, bit(n.seal), n.confirmed)
	return state.AppendBytes(state.AppendBytes(state.AppendBytes(b, n.claim), n.change), n.echo)
}

// logSegment is a segment as recovery sees it, without its messages.
type logSegment struct {
	note
	object *object
}

// decodeSegment reads the end of a log segment whose whole size is given.
func decodeSegment(id objectID, size int64, end []byte) (*logSegment, error) {
	data, index, err := segment.DecodeTail(end)
	if err != nil {
		return nil, unreadable(id.key(), err)
	}
	d := state.NewDecoder(data)
	n := note{
		id: objectID{epoch: d.Uint(), n: d.Uint()}, seal: d.Uint() != 0, confirmed: d.Uint(),
		claim: d.Bytes(), change: d.Bytes(), echo: d.Bytes(),
	}
	if err := d.Close(); err != nil {
		return nil, unreadable(id.key(), err)
	}
	if n.id != id {
		return nil, unreadable(id.key(), fmt.Errorf("it is a copy of %q", n.id.key()))
	}
	return &logSegment{n, newObject(id, size, index)}, nil
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func appendID(b []byte, id objectID) []byte {
	return state.AppendUints(b, bit(id.packed), id.epoch, id.n)
}

func readID(d *state.Decoder) objectID {
	return objectID{packed: d.Uint() != 0, epoch: d.Uint(), n: d.Uint()}
}

func appendIDs(b []byte, ids []objectID) []byte {
	b = state.AppendUints(b, uint64(len(ids)))
	for _, id := range ids {
		b = appendID(b, id)
	}
	return b
}

func readIDs(d *state.Decoder) (ids []objectID) {
	for range d.Count() {
		ids = append(ids, readID(d))
	}
	return ids
}

func appendObjects(b []byte, objects []*object) []byte {
	b = state.AppendUints(b, uint64(len(objects)))
	var index []byte
	for _, o := range objects {
		index = segment.AppendIndex(index[:0], o.index)
		b = state.AppendBytes(state.AppendUints(appendID(b, o.id), uint64(o.size)), index)
	}
	return b
}

func readObjects(d *state.Decoder) (objects []*object) {
	for range d.Count() {
		id, size := readID(d), int64(d.Uint())
		index, rest, err := segment.ReadIndex(d.Bytes())
		if err != nil || len(rest) > 0 {
			d.Fail()
			return nil
		}
		objects = append(objects, newObject(id, size, index))
	}
	return objects
}
