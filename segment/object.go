// Package segment defines the message, and the immutable object that carries
// messages in a bucket:
//
//	object   "WMQS" | version (1) | header parts | body parts | tail part | trailer
//	part     codec (1) | bytes, as they are (0) or as an S2 block (1)
//	tail     note length | note | index
//	trailer  size of the tail part (4) | version (1) | CRC-32C (4) | "WMQS"
//
// Messages that are read together form blocks. A block is two parts, one
// with its headers and one with its bodies, so that a selector can scan a
// backlog without the bodies. The note is the writer's own. The index says
// which numbers each block has and where its parts are, so a reader needs only
// the end of an object to fetch any part by range:
//
//	index    count | block...
//	block    length | numbers | memory size | earliest expiry | header extent | body extent
//	extent   offset | size | CRC-32C of the part
//	numbers  runs: 2*gap, or 2*gap+1 and how many more numbers follow on
//
// A header is
//
//	flags | encoding | priority | kinds of destination, original and reply-to (1 each) |
//	trace and span id (24, if flagged) | sequence | timestamp | expiration |
//	group sequence | body size | nine lengths | nine texts
//
// and the texts are producer, destination, original, reply-to, correlation id,
// type, group, user and properties. Integers with a size are big-endian, and
// the others are uvarints. The trailer's checksum covers the tail part and the
// two fields before it. Decoding yields what was written or an error.
package segment

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

const (
	magic       = "WMQS"
	version     = 1
	trailerSize = 4 + 1 + 4 + len(magic)

	// blockSize is how many bytes of messages end a block.
	blockSize = 256 << 10
	// Groups share a block until it has sharedBlockSize bytes, or a
	// thousand quiet queues would cost a thousand blocks that barely compress.
	sharedBlockSize = 16 << 10
	// typicalHeader stands for the fixed part of a header when blocks are cut.
	typicalHeader = 64
)

// ErrNewerFormat says that an object is sound, but written by a later release.
var ErrNewerFormat = errors.New("newer storage format")

var (
	errNoTrailer = errors.New("it does not end as a segment does, so it was cut short or overwritten")
	errChecksum  = errors.New("a checksum does not match")
	errMalformed = errors.New("its contents are malformed")
)

// Encode returns the object that carries a note and messages, and its index.
// The entries may come in any order, but each number only once.
func Encode(note []byte, entries []Entry) (object []byte, index Index) {
	return EncodeGroups(note, groupByDestination(entries))
}

// EncodeGroups is Encode for a writer that knows which messages will be read
// together. It lays the groups out in their order, and only small ones share a block.
func EncodeGroups(note []byte, groups [][]Entry) (object []byte, index Index) {
	out, raw := objects.Get().(*[]byte), borrow()
	defer objects.Put(out)
	defer giveBack(raw)

	blocks := cutBlocks(groups)
	index = make(Index, len(blocks))
	object = append(append((*out)[:0], magic...), version)
	rest := mostPart(len(note) + 2*binary.MaxVarintLen64 + trailerSize)
	for i, members := range blocks {
		index[i], *raw = describe(members), (*raw)[:0]
		bodies := 0
		for _, e := range members {
			*raw, bodies = appendHeader(*raw, e.Message), bodies+len(e.Message.Body)
		}
		object, index[i].Headers = appendPart(object, *raw)
		rest += mostPart(bodies) + mostPart(len(index[i].runs)+9*binary.MaxVarintLen64)
	}
	// With room for all the rest, a huge object is never copied.
	if cap(object)-len(object) < rest {
		// slices.Grow would touch the room that compression leaves unused. The next object may be a little larger.
		object = append(make([]byte, 0, len(object)+rest+min(rest/2, 1<<20)), object...)
	}
	for i, members := range blocks {
		joined := members[0].Message.Body
		if len(members) > 1 {
			*raw = (*raw)[:0]
			for _, e := range members {
				*raw = append(*raw, e.Message.Body...)
			}
			joined = *raw
		}
		object, index[i].Bodies = appendPart(object, joined)
	}
	*raw = append(binary.AppendUvarint((*raw)[:0], uint64(len(note))), note...)
	*raw = AppendIndex(*raw, index)
	if object = appendTail(object, *raw); cap(object) > maxPooled {
		return object, index
	}
	*out = object
	return slices.Clone(object), index
}

func byNumber(a, b Entry) int { return cmp.Compare(a.Number, b.Number) }

// groupByDestination returns each destination's entries, ascending.
func groupByDestination(entries []Entry) [][]Entry {
	if !slices.IsSortedFunc(entries, byNumber) {
		entries = slices.SortedFunc(slices.Values(entries), byNumber)
	}
	groups := map[Destination]int{}
	groupOf := make([]int, len(entries))
	var sizes []int
	for i, e := range entries {
		group, known := groups[e.Message.Destination]
		if !known {
			group, sizes = len(sizes), append(sizes, 0)
			groups[e.Message.Destination] = group
		}
		groupOf[i] = group
		sizes[group]++
	}
	grouped, room := make([][]Entry, len(sizes)), make([]Entry, len(entries))
	for group, size := range sizes {
		grouped[group], room = room[:0], room[size:]
	}
	for i, group := range groupOf {
		grouped[group] = append(grouped[group], entries[i])
	}
	return grouped
}

// cutBlocks returns the members of each block, ascending. A large message gets
// a block of its own, so that its neighbours never pin or fetch it.
func cutBlocks(groups [][]Entry) (blocks [][]Entry) {
	rest, count, total := slices.Concat(groups...), 0, 0
	cut := func() {
		slices.SortFunc(rest[:count], byNumber)
		blocks, rest, count, total = append(blocks, rest[:count]), rest[count:], 0, 0
	}
	for _, group := range groups {
		for _, e := range group {
			size := typicalHeader + len(e.Message.Properties) + len(e.Message.Body)
			if count > 0 && total+size > blockSize {
				cut()
			}
			count, total = count+1, total+size
		}
		if total >= sharedBlockSize {
			cut()
		}
	}
	if count > 0 {
		cut()
	}
	return blocks
}

func appendTail(b, tail []byte) []byte {
	b, part := appendPart(b, tail)
	b = append(binary.BigEndian.AppendUint32(b, part.Size), version)
	b = binary.BigEndian.AppendUint32(b, crc32.Checksum(b[part.Offset:], castagnoli))
	return append(b, magic...)
}

// TailSize says, given some bytes from the end of an object, how many of them [DecodeTail] needs.
func TailSize(end []byte) (int64, error) {
	if len(end) < trailerSize || string(end[len(end)-len(magic):]) != magic {
		return 0, errNoTrailer
	}
	return int64(binary.BigEndian.Uint32(end[len(end)-trailerSize:])) + int64(trailerSize), nil
}

// DecodeTail returns the note and the index, given the end of an object or all of it.
func DecodeTail(end []byte) (note []byte, index Index, err error) {
	size, err := TailSize(end)
	if err != nil || size > int64(len(end)) {
		return nil, nil, errNoTrailer
	}
	tail := end[int64(len(end))-size:]
	part, trailer := tail[:len(tail)-trailerSize], tail[len(tail)-trailerSize:]
	if crc32.Checksum(tail[:len(part)+5], castagnoli) != binary.BigEndian.Uint32(trailer[5:]) {
		return nil, nil, errChecksum
	}
	if trailer[4] > version {
		return nil, nil, fmt.Errorf("%w: it has format %d, and this release reads format %d", ErrNewerFormat, trailer[4], version)
	}
	raw, err := expand(nil, part)
	if err != nil {
		return nil, nil, err
	}
	r := reader{rest: raw}
	note = r.bytes()
	if index, r.rest, err = ReadIndex(r.rest); err != nil || r.failed || len(r.rest) > 0 {
		return nil, nil, errMalformed
	}
	return note, index, nil
}
