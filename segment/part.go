package segment

import (
	"hash/crc32"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// The codecs. Their numbers are part of the storage format.
const (
	codecNone = iota
	codecS2
)

// maxPooled keeps the buffer of one huge message from staying around.
const maxPooled = 12 << 20

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Extent is where a part lies in its object.
type Extent struct {
	Offset   int64
	Size     uint32
	checksum uint32
}

// mostPart returns the room that appendPart needs for so many bytes.
func mostPart(raw int) int { return 1 + s2.MaxEncodedLen(raw) }

// appendPart stores raw as it is unless compression saves a sixteenth. S2
// skips ahead in data without matches, so the attempt costs little.
func appendPart(b, raw []byte) ([]byte, Extent) {
	start := len(b)
	b = slices.Grow(b, mostPart(len(raw)))
	if packed := s2.Encode(b[start+1:cap(b)], raw); len(packed) < len(raw)-len(raw)/16 {
		b = append(b, codecS2)[:start+1+len(packed)]
	} else {
		b = append(append(b, codecNone), raw...)
	}
	return b, Extent{int64(start), uint32(len(b) - start), crc32.Checksum(b[start:], castagnoli)}
}

// open checks a part and returns its contents, in buffer if they fit.
func (e Extent) open(buffer, part []byte) ([]byte, error) {
	if len(part) != int(e.Size) || crc32.Checksum(part, castagnoli) != e.checksum {
		return nil, errChecksum
	}
	return expand(buffer, part)
}

func expand(buffer, part []byte) ([]byte, error) {
	switch {
	case len(part) > 0 && part[0] == codecNone:
		return append(buffer[:0], part[1:]...), nil
	case len(part) > 0 && part[0] == codecS2:
		if raw, err := s2.Decode(buffer[:cap(buffer)], part[1:]); err == nil {
			return raw, nil
		}
	}
	return nil, errMalformed
}

// Whole objects have a pool of their own, or every buffer would grow to their size.
var (
	buffers = sync.Pool{New: func() any { return new([]byte) }}
	objects = sync.Pool{New: func() any { return new([]byte) }}
)

func borrow() *[]byte {
	buffer, _ := buffers.Get().(*[]byte)
	*buffer = (*buffer)[:0]
	return buffer
}

func giveBack(borrowed ...*[]byte) {
	for _, buffer := range borrowed {
		if cap(*buffer) <= maxPooled {
			buffers.Put(buffer)
		}
	}
}
