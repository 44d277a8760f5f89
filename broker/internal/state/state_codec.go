package state

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// AppendState appends the stored form of a state: each holder's description
// and bitmaps, then the records that rebuild the rest.
func AppendState(b []byte, s *State) []byte {
	var rest []Record
	b = AppendUints(b, uint64(len(s.Holders)))
	for _, id := range slices.Sorted(maps.Keys(s.Holders)) {
		h := s.Holders[id]
		b = appendLanes(appendLanes(appendDeclare(b, h.Declare), &h.Kept), &h.Paged)
		rest = h.appendDetails(rest)
	}
	for progress := range s.InstancesByAge() {
		rest = append(rest, progress)
	}
	for produced := range s.ProducersByAge() {
		rest = append(rest, produced)
	}
	if !s.Unchronicled.IsZero() {
		rest = append(rest, s.Unchronicled)
	}
	for _, lost := range s.LostTails {
		rest = append(rest, lost)
	}
	if s.HandedOver {
		rest = append(rest, HandOver{})
	}
	return AppendRecords(slices.Grow(b, int(s.Retained.Bytes())), s.appendClients(rest))
}

func (h *Holder) appendDetails(records []Record) []Record {
	if h.Dispatched > 0 {
		records = append(records, Dispatched{h.Holder, h.Dispatched})
	}
	byCount := map[uint32][]uint64{}
	for number := range roaring64.Values(h.Counts.numbers()) {
		count := h.Counts.Get(number)
		byCount[count] = append(byCount[count], number)
	}
	for _, count := range slices.Sorted(maps.Keys(byCount)) {
		records = append(records, Redelivered{h.Holder, count, byCount[count]})
	}
	for _, number := range slices.Sorted(maps.Keys(h.Jobs)) {
		records = append(records, h.Jobs[number])
	}
	return records
}

// appendLanes writes a mask of the lanes in use, and their bitmaps in Roaring's portable format.
func appendLanes(b []byte, lanes *[Lanes]*roaring64.Bitmap) []byte {
	var used uint64
	for lane, numbers := range lanes {
		used |= bit(numbers != nil) << lane
	}
	b = AppendUints(b, used)
	for _, numbers := range lanes {
		if numbers != nil {
			numbers.RunOptimize()
			data, _ := numbers.ToBytes() // writing to memory cannot fail
			b = AppendBytes(b, data)
		}
	}
	return b
}

// State reads what [AppendState] wrote.
func (d *Decoder) State() *State {
	s := New()
	for n := d.Count(); n > 0 && !d.failed; n-- {
		h := &Holder{Declare: d.declare(), Kept: d.lanes(), Paged: d.lanes()}
		s.Holders[h.Holder] = h
	}
	for _, record := range d.Records() {
		if leaf, is := record.(retainedLeaf); is && !s.Retained.extend(string(leaf)) {
			d.Fail()
			break
		}
		s.Apply(record)
	}
	return s
}

func (d *Decoder) lanes() (lanes [Lanes]*roaring64.Bitmap) {
	used := d.Uint()
	for lane := range lanes {
		if used&(1<<lane) == 0 {
			continue
		}
		if lanes[lane] = readBitmap(d.Bytes()); lanes[lane] == nil {
			d.Fail()
		}
	}
	return lanes
}

func readBitmap(data []byte) *roaring64.Bitmap {
	// The library allocates whatever its first field says.
	if len(data) < 8 || binary.LittleEndian.Uint64(data) > uint64(len(data)) {
		return nil
	}
	numbers := roaring64.New()
	if numbers.UnmarshalBinary(data) != nil || numbers.Validate() != nil || numbers.IsEmpty() {
		return nil
	}
	return numbers
}
