package segment

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
)

// Block describes messages that are stored, and fetched, together.
type Block struct {
	First, Last uint64 // the lowest and highest of its numbers
	Count       int
	Size        int64 // the sum of [Message.Size]
	Expiry      int64 // the earliest expiration; 0 if none has one

	Headers, Bodies Extent

	runs string
}

// Index lists the blocks of an object.
type Index []Block

// describe returns the block of entries that ascend, without its extents.
func describe(entries []Entry) Block {
	block := Block{First: entries[0].Number, Last: entries[len(entries)-1].Number, Count: len(entries)}
	for _, e := range entries {
		block.Size += int64(e.Message.Size())
		if at := e.Message.Expiration; at > 0 && (block.Expiry == 0 || at < block.Expiry) {
			block.Expiry = at
		}
	}
	// The first number is apart from the runs, as it may need all 64 bits.
	runs := binary.AppendUvarint(nil, block.First)
	for previous := block.First; len(entries) > 0; {
		first, more := entries[0].Number, 0
		for more+1 < len(entries) && entries[more+1].Number == first+uint64(more)+1 {
			more++
		}
		runs = binary.AppendUvarint(runs, (first-previous)<<1|uint64(min(more, 1)))
		if more > 0 {
			runs = binary.AppendUvarint(runs, uint64(more))
		}
		previous, entries = first+uint64(more), entries[more+1:]
	}
	block.runs = string(runs)
	return block
}

// Runs yields the first and last of each stretch of consecutive numbers, ascending.
func (b *Block) Runs() iter.Seq2[uint64, uint64] {
	return func(yield func(first, last uint64) bool) {
		last, rest, _ := cutUvarint(b.runs)
		for rest != "" {
			var gap, more uint64
			if gap, rest, _ = cutUvarint(rest); gap&1 != 0 {
				more, rest, _ = cutUvarint(rest)
			}
			first := last + gap>>1
			if last = first + more; !yield(first, last) {
				return
			}
		}
	}
}

// Numbers yields the numbers of the block's messages, ascending.
func (b *Block) Numbers() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for first, last := range b.Runs() {
			for i := range last - first + 1 {
				if !yield(first + i) {
					return
				}
			}
		}
	}
}

// Decode returns, ascending, the messages whose numbers are wanted, given the
// bytes at the block's extents. If bodies is nil, they come without bodies.
// The messages share no memory with the parts or with each other.
func (b *Block) Decode(headers, bodies []byte, wanted func(number uint64) bool) ([]Entry, error) {
	headerBuffer, bodyBuffer := borrow(), borrow()
	defer giveBack(headerBuffer, bodyBuffer)
	withBodies, alone := bodies != nil, b.Count == 1

	headers, err := b.Headers.open(*headerBuffer, headers)
	if err != nil {
		return nil, err
	}
	*headerBuffer = headers
	if withBodies && alone {
		bodies, err = b.Bodies.open(nil, bodies) // it may be huge, so spare it a copy
	} else if withBodies {
		bodies, err = b.Bodies.open(*bodyBuffer, bodies)
		*bodyBuffer = bodies
	}
	if err != nil {
		return nil, err
	}

	var entries []Entry
	var unwanted Message
	for number := range b.Numbers() {
		m, keep := &unwanted, wanted(number)
		if keep {
			m = new(Message)
			entries = append(entries, Entry{number, m})
		}
		var size uint64
		if size, headers, err = readHeader(headers, m, keep); err != nil || withBodies && size > uint64(len(bodies)) {
			return nil, errMalformed
		}
		if !withBodies || size == 0 {
			continue
		}
		if m.Body, bodies = bodies[:size], bodies[size:]; keep && !alone {
			m.Body = bytes.Clone(m.Body)
		}
	}
	if len(headers)+len(bodies) > 0 {
		return nil, errMalformed
	}
	return entries, nil
}

// AppendIndex appends the stored form of an index.
func AppendIndex(b []byte, index Index) []byte {
	b = binary.AppendUvarint(b, uint64(len(index)))
	for i := range index {
		block := &index[i]
		b = append(binary.AppendUvarint(b, uint64(len(block.runs))), block.runs...)
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(block.Size)), uint64(block.Expiry))
		for _, e := range [...]Extent{block.Headers, block.Bodies} {
			for _, n := range [...]uint64{uint64(e.Offset), uint64(e.Size), uint64(e.checksum)} {
				b = binary.AppendUvarint(b, n)
			}
		}
	}
	return b
}

// ReadIndex reads what [AppendIndex] wrote. The index shares no memory with b.
func ReadIndex(b []byte) (index Index, rest []byte, err error) {
	const smallestBlock = 11
	r := reader{rest: b}
	index = make(Index, r.upTo(uint64(len(b)/smallestBlock)))
	for i := range index {
		block := &index[i]
		block.runs = string(r.bytes())
		block.Size, block.Expiry = int64(r.upTo(math.MaxInt64)), int64(r.upTo(math.MaxInt64))
		for _, e := range [...]*Extent{&block.Headers, &block.Bodies} {
			*e = Extent{int64(r.upTo(1 << 62)), uint32(r.upTo(math.MaxUint32)), uint32(r.upTo(math.MaxUint32))}
		}
		if !block.summarize() || block.Headers.Size == 0 || block.Bodies.Size == 0 {
			return nil, nil, errMalformed
		}
	}
	if r.failed {
		return nil, nil, errMalformed
	}
	return index, r.rest, nil
}

// summarize derives First, Last and Count from the runs, and reports whether those are sound.
func (b *Block) summarize() bool {
	for first, last := range b.Runs() {
		if b.Count == 0 {
			b.First = first
		} else if first <= b.Last {
			return false
		}
		if last < first || last-first >= blockSize || b.Count > blockSize {
			return false
		}
		b.Last, b.Count = last, b.Count+int(last-first)+1
	}
	return b.Count > 0
}

// reader yields zeros after its first failure, so that one check at the end is enough.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) upTo(limit uint64) uint64 {
	n, width := binary.Uvarint(r.rest)
	if width <= 0 || n > limit {
		*r = reader{failed: true}
		return 0
	}
	r.rest = r.rest[width:]
	return n
}

func (r *reader) bytes() []byte {
	n := r.upTo(math.MaxUint64)
	if n > uint64(len(r.rest)) {
		*r = reader{failed: true}
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}
