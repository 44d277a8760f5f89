// Package standby has the rules by which a second instance's memory confirms
// batches before the bucket has them. The owner keeps a Mirror and the standby
// a Tail. Neither does I/O or reads a clock.
package standby

import (
	"fmt"

	"github.com/klauspost/compress/s2"

	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

// Shipment is a run of batches on its way to the standby, with news of the bucket.
//
// Its packed form is an S2 block of the batches, each as
//
//	records | count | (number | message)...
type Shipment struct {
	Stored      uint64 // the batches up to this are in the bucket
	First, Last uint64 // tickets; both 0 if it brings only news

	// The owner sets Batches. The standby gets Packed, which it opens only if it takes over.
	Batches []*state.Batch
	Packed  []byte
}

// Packer packs shipments in buffers that it uses over and over.
type Packer struct{ plain, packed []byte }

// keptBuffer is the largest buffer that is used again.
const keptBuffer = 1 << 20

// Pack returns the packed form of a shipment's batches, which is valid until the next call.
// Page-outs are left behind, since they do not outlive a crash.
func (p *Packer) Pack(s *Shipment) []byte {
	if len(s.Batches) == 0 {
		return s.Packed
	}
	plain := p.plain[:0]
	for _, batch := range s.Batches {
		plain = state.AppendUints(state.AppendRecords(plain, batch.Records), uint64(len(batch.Messages)))
		for _, e := range batch.Messages {
			plain = segment.AppendMessage(state.AppendUints(plain, e.Number), e.Message)
		}
	}
	packed := s2.Encode(p.packed[:cap(p.packed)], plain)
	if cap(plain) <= keptBuffer {
		p.plain, p.packed = plain, packed
	}
	return packed
}

// Unpack returns the batches of a shipment that has crossed the link.
func (s *Shipment) Unpack() ([]*state.Batch, error) {
	if size, err := s2.DecodedLen(s.Packed); err != nil || size > 2*MaxTailBytes || s.Last < s.First {
		return nil, fmt.Errorf("batches %d to %d are malformed", s.First, s.Last)
	}
	plain, err := s2.Decode(nil, s.Packed)
	d := state.NewDecoder(plain)
	var batches []*state.Batch
	for ticket := s.First; ticket <= s.Last && d.More(); ticket++ {
		batch := &state.Batch{Ticket: ticket, Records: d.Records()}
		for n := d.Count(); n > 0 && d.More(); n-- {
			batch.Messages = append(batch.Messages, segment.Entry{Number: d.Uint(), Message: d.Message()})
		}
		batches = append(batches, batch)
	}
	if err != nil || d.Close() != nil || uint64(len(batches)) != s.Last-s.First+1 {
		return nil, fmt.Errorf("batches %d to %d are malformed", s.First, s.Last)
	}
	return batches, nil
}
