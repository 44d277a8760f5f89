package state

import (
	"encoding/binary"
	"errors"

	"github.com/weirmq/weirmq/segment"
)

var errMalformed = errors.New("its records are malformed")

// AppendUints appends each number as a uvarint.
func AppendUints(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// AppendBytes appends data after its length.
func AppendBytes[T string | []byte](b []byte, data T) []byte {
	return append(AppendUints(b, uint64(len(data))), data...)
}

// appendNumbers stores differences, which are short and compress to almost nothing.
func appendNumbers(b []byte, numbers []uint64) []byte {
	b = AppendUints(b, uint64(len(numbers)))
	var previous uint64
	for _, n := range numbers {
		b, previous = binary.AppendVarint(b, int64(n-previous)), n
	}
	return b
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// Decoder reads what the Append functions wrote. After a failure it yields
// zeros, so that one call of Close is check enough.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder returns a decoder of b.
func NewDecoder(b []byte) *Decoder { return &Decoder{rest: b} }

// Close reports whether anything was malformed or is left over.
func (d *Decoder) Close() error {
	if d.failed || len(d.rest) > 0 {
		return errMalformed
	}
	return nil
}

// More reports whether anything is left to read.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Message reads what [segment.AppendMessage] wrote.
func (d *Decoder) Message() *segment.Message {
	m, rest, err := segment.ReadMessage(d.rest)
	if d.rest = rest; err != nil {
		d.Fail()
	}
	return m
}

// Fail marks the input as malformed.
func (d *Decoder) Fail() { *d = Decoder{failed: true} }

// Uint reads one number.
func (d *Decoder) Uint() uint64 {
	n, width := binary.Uvarint(d.rest)
	if width <= 0 {
		d.Fail()
		return 0
	}
	d.rest = d.rest[width:]
	return n
}

// Count reads the length of a list, which cannot exceed the bytes that are left.
func (d *Decoder) Count() int {
	n := d.Uint()
	if n > uint64(len(d.rest)) {
		d.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what [AppendBytes] wrote. The result is part of the input.
func (d *Decoder) Bytes() []byte {
	n := d.Count()
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *Decoder) text() string { return string(d.Bytes()) }

func (d *Decoder) holder() HolderID { return HolderID(d.Uint()) }

func (d *Decoder) numbers() []uint64 {
	count := d.Count()
	if count == 0 {
		return nil
	}
	numbers := make([]uint64, count)
	var previous uint64
	for i := range numbers {
		previous += unzigzag(d.Uint())
		numbers[i] = previous
	}
	return numbers
}
