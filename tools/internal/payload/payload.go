// Package payload makes message bodies that say who sent them, and that a
// receiver can check byte for byte. A body is a JSON order, as varied as real
// ones so that compression is not flattered:
//
//	{"id":"hex of: run (4) | producer (4) | seq (4) | sent (8) | CRC-32C (4)","items":[…],"note":"…"}
package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	opening   = `{"id":"`
	idSize    = 24
	stampSize = len(opening) + 2*idSize

	// MinSize is the smallest body that has room for its identity.
	MinSize = 80

	// poolBytes is far more than a compression window holds.
	poolBytes = 16 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ID is the identity of a message.
type ID struct {
	Run, Producer, Seq uint32
	Sent               time.Duration // since a moment of the sender's choice
}

// Pool holds ready-made bodies of one size. It is safe for concurrent use, and
// pools of the same size are equal.
type Pool struct {
	tails [][]byte // what follows the stamp
}

// NewPool makes bodies of size bytes, which must be at least MinSize.
func NewPool(size int) *Pool {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	p := &Pool{tails: make([][]byte, max(1, poolBytes/size))}
	for i := range p.tails {
		p.tails[i] = order(random, size-stampSize)
	}
	return p
}

// Append appends the body of a message to dst.
func (p *Pool) Append(dst []byte, id ID) []byte {
	// The checksum is taken in dst, because crc32 makes its argument escape.
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(dst, id.Run)
	dst = binary.BigEndian.AppendUint32(dst, id.Producer)
	dst = binary.BigEndian.AppendUint32(dst, id.Seq)
	dst = binary.BigEndian.AppendUint64(dst, uint64(id.Sent))
	dst = binary.BigEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli))
	raw := [idSize]byte(dst[start:])
	dst = hex.AppendEncode(append(dst[:start], opening...), raw[:])
	return append(dst, p.tail(id)...)
}

// Checker checks bodies for one goroutine.
type Checker struct {
	pool *Pool
	raw  [idSize]byte
}

// Checker returns a checker of this pool's bodies.
func (p *Pool) Checker() *Checker { return &Checker{pool: p} }

// Check returns the identity of a body, and false if the body is damaged.
func (c *Checker) Check(body []byte) (ID, bool) {
	if len(body) < stampSize || string(body[:len(opening)]) != opening {
		return ID{}, false
	}
	raw := c.raw[:]
	_, err := hex.Decode(raw, body[len(opening):stampSize])
	if err != nil || crc32.Checksum(raw[:20], castagnoli) != binary.BigEndian.Uint32(raw[20:]) {
		return ID{}, false
	}
	id := ID{
		Run:      binary.BigEndian.Uint32(raw),
		Producer: binary.BigEndian.Uint32(raw[4:]),
		Seq:      binary.BigEndian.Uint32(raw[8:]),
		Sent:     time.Duration(binary.BigEndian.Uint64(raw[12:])),
	}
	return id, bytes.Equal(body[stampSize:], c.pool.tail(id))
}

// tail starts each producer at a place of its own in the pool.
func (p *Pool) tail(id ID) []byte {
	return p.tails[(uint64(id.Producer)*7919+uint64(id.Seq))%uint64(len(p.tails))]
}

var (
	states = strings.Fields("created reserved paid packed shipped delivered returned cancelled")
	cities = strings.Fields("Lisbon Oslo Nairobi Osaka Lima Denver Perth Krakow Pune Quebec Accra Hanoi Turin Leeds Busan Cusco")
	words  = strings.Fields(`steel oak linen copper glass wool ceramic bamboo compact folding heavy spare classic outdoor
		lamp chair kettle cable shelf jacket bottle drill basket mirror router blanket ladder filter hinge speaker
		please leave with neighbour before noon call gate code fragile gift wrap invoice back door weekend only urgent`)
)

// order returns the size bytes that follow a stamp.
func order(r *rand.Rand, size int) []byte {
	const closing = `"}`
	pick := func(from []string) string { return from[r.IntN(len(from))] }
	b := append(make([]byte, 0, size+256), '"')
	// add keeps a part only if the document can still be closed after it.
	add := func(format string, args ...any) bool {
		longer := fmt.Appendf(b, format, args...)
		if len(longer)+len(`,"items":[],"note":"`+closing) > size {
			return false
		}
		b = longer
		return true
	}
	add(`,"state":"%s"`, pick(states))
	add(`,"at":"%s"`, time.Unix(1_790_000_000+r.Int64N(1e7), 0).UTC().Format(time.RFC3339))
	add(`,"customer":{"id":"%016x","email":"%s.%s%d@example.com","city":"%s","zip":"%05d"}`,
		r.Uint64(), pick(words), pick(words), r.IntN(1000), pick(cities), r.IntN(1e5))
	b = append(b, `,"items":[`...)
	for comma := ""; add(`%s{"sku":"%08X","name":"%s %s","quantity":%d,"price":%d.%02d,"warehouse":"%s"}`,
		comma, r.Uint32(), pick(words), pick(words), 1+r.IntN(9), r.IntN(500), r.IntN(100), pick(cities)); {
		comma = ","
	}
	b = append(b, `],"note":"`...)
	for len(b) < size {
		b = append(append(b, pick(words)...), ' ')
	}
	return append(b[:size-len(closing)], closing...)
}
