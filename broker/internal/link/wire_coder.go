package link

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/weirmq/weirmq/broker/internal/standby"
	"github.com/weirmq/weirmq/segment"
)

var errMalformed = errors.New("malformed")

// coder moves values to or from bytes, so that each type's layout is written
// down once for both directions. Integers are varints; texts and lists follow
// their length. Writing never changes a value, which may be shared.
type coder struct {
	reading bool
	b       []byte // written so far, or left to read
	err     error
	agreed  Features // a field that is not among them is neither written nor read
	recent  recent
	// source is where the last delivery was taken from.
	source segment.Destination
}

// fail leaves a reader with nothing but zero values to read.
func (c *coder) fail() {
	if c.err = errMalformed; c.reading {
		c.b = nil
	}
}

func unsigned[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, v *T) {
	if !c.reading {
		c.b = binary.AppendUvarint(c.b, uint64(*v))
		return
	}
	x, n := binary.Uvarint(c.b)
	if n <= 0 || uint64(T(x)) != x {
		c.fail()
		return
	}
	*v, c.b = T(x), c.b[n:]
}

func signed[T ~int | ~int64](c *coder, v *T) {
	if !c.reading {
		c.b = binary.AppendVarint(c.b, int64(*v))
		return
	}
	x, n := binary.Varint(c.b)
	if n <= 0 || int64(T(x)) != x {
		c.fail()
		return
	}
	*v, c.b = T(x), c.b[n:]
}

// flags packs up to eight booleans into a byte.
func (c *coder) flags(flags ...*bool) {
	var bits uint8
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	if unsigned(c, &bits); c.reading {
		for i, flag := range flags {
			*flag = bits&(1<<i) != 0
		}
	}
}

// length writes n, or reads a count of things that each take a byte or more.
func (c *coder) length(n int) int {
	count := uint64(n)
	if unsigned(c, &count); c.reading && count > uint64(len(c.b)) {
		c.fail()
		return 0
	}
	return int(count)
}

func (c *coder) text(s *string) {
	if n := c.length(len(*s)); c.reading {
		*s, c.b = string(c.b[:n]), c.b[n:]
	} else {
		c.b = append(c.b, *s...)
	}
}

func (c *coder) bytes(b *[]byte) {
	if n := c.length(len(*b)); !c.reading {
		c.b = append(c.b, *b...)
	} else if n > 0 {
		*b, c.b = bytes.Clone(c.b[:n]), c.b[n:]
	}
}

func list[T any](c *coder, items *[]T, each func(*coder, *T)) {
	n := c.length(len(*items))
	for i := 0; i < n && c.err == nil; i++ {
		if c.reading {
			extend(items)
		}
		each(c, &(*items)[i])
	}
}

// extend appends a zero value, and returns its address.
func extend[T any](items *[]T) *T {
	var zero T
	*items = append(*items, zero)
	return &(*items)[len(*items)-1]
}

// filled returns what a pointer that is never nil points to.
func filled[T any](c *coder, p **T) *T {
	if c.reading {
		*p = new(T)
	}
	return *p
}

func (c *coder) destination(d *segment.Destination) {
	unsigned(c, &d.Kind)
	c.text(&d.Name)
}

func (c *coder) message(m **segment.Message) {
	if !c.reading {
		c.b = segment.AppendMessage(c.b, *m)
		return
	}
	var err error
	if *m, c.b, err = segment.ReadMessage(c.b); err != nil {
		c.fail()
	}
}

// sharedMessage sends a message in full only if it has not crossed lately.
func (c *coder) sharedMessage(m **segment.Message) {
	var age uint64
	if !c.reading {
		age = c.recent.age(*m)
	}
	switch unsigned(c, &age); {
	case age == 0:
		if c.message(m); c.err == nil {
			c.recent.add(*m, !c.reading)
		}
	case age > uint64(len(c.recent.messages)):
		c.fail()
	case c.reading:
		*m = c.recent.messages[len(c.recent.messages)-int(age)]
	}
}

// recentBytes spans the subscribers of a topic even when one is a whole Window behind another.
const recentBytes = 2 * Window

// recent is the messages that were delivered last. Both ends of a link add and
// drop the same ones, so a message can be named by its age. The latest stays
// whatever its size.
type recent struct {
	messages []*segment.Message // oldest first
	bytes    int
	added    uint64
	numbers  map[*segment.Message]uint64 // at the writing end: what added was before each
}

// age is 1 for the latest message, and 0 for one that is not there.
func (r *recent) age(m *segment.Message) uint64 {
	if number, ok := r.numbers[m]; ok {
		return r.added - number
	}
	return 0
}

func (r *recent) add(m *segment.Message, indexed bool) {
	for r.bytes += m.Size(); r.bytes > recentBytes && len(r.messages) > 0; r.messages = r.messages[1:] {
		r.bytes -= r.messages[0].Size()
		delete(r.numbers, r.messages[0])
		r.messages[0] = nil
	}
	r.messages = append(r.messages, m)
	if indexed {
		if r.numbers == nil {
			r.numbers = map[*segment.Message]uint64{}
		}
		r.numbers[m] = r.added
	}
	r.added++
}

func (c *coder) shipment(s *standby.Shipment) {
	unsigned(c, &s.Stored)
	unsigned(c, &s.First)
	unsigned(c, &s.Last)
}
