package codec

import (
	"fmt"
	"sync"
)

// Composite is a described list whose fields the specification names.
type Composite interface {
	Descriptor() Descriptor
	fields(*coder)
}

// Optional is a number whose absence means something else than 0.
type Optional struct {
	N   uint32
	Set bool
}

// Some returns a number that is set.
func Some(n uint32) Optional { return Optional{n, true} }

// Or returns the number, or the fallback if it is absent.
func (o Optional) Or(fallback uint32) uint32 {
	if o.Set {
		return o.N
	}
	return fallback
}

// coder moves the fields of a composite to or from bytes, so that each layout is
// written down once for both directions. A zero value and null stand for each other.
type coder struct {
	reading bool
	b       []byte // written so far, or left to read
	field   int    // how many have been passed
	wrong   int    // the first that is missing or of another type, from 1

	kept, end int // the fields up to the last that is not null, and where that ends
}

// A coder escapes through the interface, and frames must not allocate.
var coders = sync.Pool{New: func() any { return new(coder) }}

func (c *coder) release() {
	*c = coder{}
	coders.Put(c)
}

// Append appends a composite.
func Append(b []byte, from Composite) []byte {
	c := coders.Get().(*coder)
	defer c.release()
	c.b = AppendDescriptor(b, from.Descriptor())
	start := len(c.b)
	c.end = start
	from.fields(c)
	return enclose(c.b[:c.end], codeList, start, c.kept)
}

// Encode returns a composite as a value.
func Encode(from Composite) Value { return Append(nil, from) }

// Decode sets every field of a composite from the value.
func (v Value) Decode(into Composite) error {
	descriptor, list := v.Described()
	if descriptor != into.Descriptor() || list.Type() != List {
		return fmt.Errorf("something else stands where %v belongs", into.Descriptor())
	}
	c := coders.Get().(*coder)
	defer c.release()
	c.reading, c.b = true, list.contents()
	if into.fields(c); c.wrong > 0 {
		return fmt.Errorf("field %d of %v is missing or has the wrong type", c.wrong, descriptor)
	}
	return nil
}

// take reads a field whose type is from first to last, or else null.
func (c *coder) take(first, last Type) (v Value) {
	c.field++
	v, c.b = next(c.b)
	if t := v.Type(); t == Null {
		return nil
	} else if t < first || t > last {
		c.fail()
		return nil
	}
	return v
}

func (c *coder) fail() {
	if c.wrong == 0 {
		c.wrong = c.field
	}
}

// put ends a field that has been appended.
func (c *coder) put(b []byte) {
	c.field++
	c.b, c.kept, c.end = b, c.field, len(b)
}

// skip passes a field that has no use here.
func (c *coder) skip() {
	if c.reading {
		c.take(Null, Described)
	} else {
		c.field++
		c.b = AppendNull(c.b)
	}
}

// mandatory is followed by a field that must not be null.
func (c *coder) mandatory() *coder {
	if c.reading && Value(c.b).Type() == Null && c.wrong == 0 {
		c.wrong = c.field + 1
	}
	return c
}

// unsigned moves a number, which is written even if it is 0. Any unsigned type that can hold it is read.
func unsigned[T uint8 | uint16 | uint32 | uint64](c *coder, t Type, n *T) (present bool) {
	if !c.reading {
		c.put(AppendUint(c.b, t, uint64(*n)))
		return true
	}
	v := c.take(Ubyte, Ulong)
	if *n = T(v.Uint()); uint64(*n) != v.Uint() {
		c.fail()
	}
	return v != nil
}

func (c *coder) uint(n *uint32) { unsigned(c, Uint, n) }

func (c *coder) optional(t Type, o *Optional) {
	if c.reading || o.Set {
		o.Set = unsigned(c, t, &o.N)
	} else {
		c.skip()
	}
}

// flag moves a boolean that is written even if it is false.
func (c *coder) flag(v *bool) {
	if c.reading {
		*v = c.take(Bool, Bool).Uint() != 0
	} else {
		c.put(AppendBool(c.b, *v))
	}
}

func (c *coder) bool(v *bool) {
	if c.reading || *v {
		c.flag(v)
	} else {
		c.skip()
	}
}

func (c *coder) timestamp(n *int64) {
	switch {
	case c.reading:
		*n = c.take(Timestamp, Timestamp).Int()
	case *n != 0:
		c.put(AppendInt(c.b, Timestamp, *n))
	default:
		c.skip()
	}
}

// name moves a string that is written even if it is empty.
func (c *coder) name(s *string) {
	if c.reading {
		*s = string(c.take(String, Symbol).Bytes())
	} else {
		c.put(AppendText(c.b, String, *s))
	}
}

func (c *coder) text(t Type, s *string) {
	switch {
	case c.reading:
		c.name(s)
	case *s != "":
		c.put(AppendText(c.b, t, *s))
	default:
		c.skip()
	}
}

// bytes moves a field that is nil if it is null.
func (c *coder) bytes(t Type, b *[]byte) {
	switch {
	case c.reading:
		*b = c.take(Binary, Symbol).Bytes()
	case *b != nil:
		c.put(AppendText(c.b, t, *b))
	default:
		c.skip()
	}
}

func (c *coder) symbols(names *[]string) {
	switch {
	case c.reading:
		v := c.take(String, Array)
		var ok bool
		if *names, ok = v.symbols(); !ok && v != nil {
			c.fail()
		}
	case len(*names) > 0:
		c.put(appendSymbols(c.b, *names))
	default:
		c.skip()
	}
}

// value moves a field that stays encoded, and whose type is from first to last.
func (c *coder) value(first, last Type, v *Value) {
	switch {
	case c.reading:
		*v = c.take(first, last)
	case v.Type() != Null:
		c.put(append(c.b, *v...))
	default:
		c.skip()
	}
}

func (c *coder) described(v *Value) { c.value(Described, Described, v) }

func (c *coder) entries(v *Value) { c.value(Map, Map, v) }
