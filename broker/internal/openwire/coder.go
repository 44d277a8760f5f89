package openwire

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/jmsbody"
)

const (
	maxNesting = 16 // of objects in a command
	// largeField is the size from which bytes go to the socket from where they are, without a copy.
	largeField = 64 << 10
)

var (
	errTruncated = errors.New("a field reaches past the end of its frame")
	errTooDeep   = fmt.Errorf("over the limit of %d levels of nesting in a command", maxNesting)
)

// format is what the two sides have agreed on.
type format struct {
	version int32
	// Tight encoding gathers a frame's flags into bits at its start, and shortens longs.
	tight     bool
	cacheSize int // 0 without the cache
}

// object is anything that has a type number and fields.
type object interface {
	code() byte
	// fields passes each field to the coder, in wire order, to be read or written.
	fields(c *coder)
}

// coder reads or writes the frames of one direction of a connection. A reading
// coder keeps its first error, and leaves fields alone from then on.
type coder struct {
	format
	jakarta bool // exceptions are written with the names of that API
	reading bool
	buf     []byte // what is left to read, or what has been written
	flags   []byte
	flagAt  int
	depth   int
	err     error
	cache   cache

	// large, if set, belongs into the output at largeAt.
	large   []byte
	largeAt int
}

// decode reads the fields of a frame, which has lost its size and type. Fields of bytes point into the frame.
func (c *coder) decode(frame []byte, into object) error {
	c.buf, c.flagAt = frame, 0
	if c.tight {
		size := c.read(1)
		switch size {
		case 0xC0:
			size = c.read(1)
		case 0x80:
			size = c.read(2)
		}
		c.flags = c.take(size)
	}
	into.fields(c)
	c.buf, c.flags = nil, nil
	return c.err
}

// encode adds a frame to the output, which must be taken before the next if large is set.
func (c *coder) encode(o object) {
	start := len(c.buf)
	c.buf = append(c.buf, 0, 0, 0, 0, o.code())
	// The flags come first and are known last. The three bytes before them are for their length.
	c.flags, c.flagAt = append(c.flags[:0], 0x80, 0, 0), 3*8
	o.fields(c)
	if c.tight {
		binary.BigEndian.PutUint16(c.flags[1:], uint16(len(c.flags)-3))
		stream := c.flags
		if len(stream)-3 < 64 {
			stream = stream[2:]
		}
		c.buf = slices.Insert(c.buf, start+5, stream...)
		c.largeAt += len(stream)
	}
	binary.BigEndian.PutUint32(c.buf[start:], uint32(len(c.buf)-start-4+len(c.large)))
}

func (c *coder) fail(err error) {
	if c.buf, c.flags = nil, nil; c.err == nil {
		c.err = err
	}
}

func (c *coder) take(n uint64) (b []byte) {
	if n > uint64(len(c.buf)) {
		c.fail(errTruncated)
		return nil
	}
	b, c.buf = c.buf[:n:n], c.buf[n:]
	return b
}

func (c *coder) read(width uint64) (n uint64) {
	for _, b := range c.take(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

// number writes n, or reads a number, and returns whichever it was. So does flag.
func (c *coder) number(width int, n uint64) uint64 {
	if c.reading {
		return c.read(uint64(width))
	}
	c.buf = binary.BigEndian.AppendUint64(c.buf, n<<(64-8*width))[:len(c.buf)+width]
	return n
}

func (c *coder) flag(set bool) bool {
	var bit byte
	if set {
		bit = 1
	}
	if !c.tight {
		return c.number(1, uint64(bit)) != 0
	}
	at, shift := c.flagAt>>3, c.flagAt&7
	c.flagAt++
	switch {
	case !c.reading && shift == 0:
		c.flags = append(c.flags, bit)
	case !c.reading:
		c.flags[at] |= bit << shift
	case at >= len(c.flags):
		c.fail(errTruncated)
		return false
	}
	return c.flags[at]>>shift&1 != 0
}

func (c *coder) bool(v *bool) { *v = c.flag(*v) }
func (c *coder) i8(v *byte)   { *v = byte(c.number(1, uint64(*v))) }
func (c *coder) i32(v *int32) { *v = int32(c.number(4, uint64(*v))) }

func (c *coder) long(v *int64) {
	n, width := uint64(*v), 8
	if c.tight {
		wide := c.flag(n > math.MaxUint16)
		wider := c.flag(n > math.MaxUint32 || n > 0 && n <= math.MaxUint16)
		switch {
		case !wide && !wider:
			width = 0
		case !wide:
			width = 2
		case !wider:
			width = 4
		}
	}
	*v = int64(c.number(width, n))
}

// str takes a null string and an empty one to be the same.
func (c *coder) str(v *string) {
	if !c.flag(*v != "") {
		return
	}
	if c.reading {
		if c.tight {
			c.flag(false)
		}
		text, err := jmsbody.DecodeText(c.take(c.read(2)))
		if *v = string(text); err != nil {
			c.fail(err)
		}
		return
	}
	start := len(c.buf) + 2
	c.buf = jmsbody.AppendShortText(c.buf, *v)
	if text := c.buf[start:]; c.tight {
		// The flag allows the client a short cut, on which it takes the length to be signed.
		c.flag(len(text) < math.MaxInt16 && !slices.ContainsFunc(text, func(b byte) bool { return b >= 0x80 }))
	}
}

func (c *coder) bytes(v *[]byte) {
	if !c.flag(len(*v) > 0) {
		return
	}
	size := c.number(4, uint64(len(*v)))
	switch {
	case c.reading:
		*v = c.take(size)
	case size >= largeField && c.large == nil:
		c.large, c.largeAt = *v, len(c.buf)
	default:
		c.buf = append(c.buf, *v...)
	}
}

// begin starts a nested object of the given type, 0 being null, and returns the type.
func (c *coder) begin(code byte) byte {
	if !c.flag(code != 0) {
		return 0
	}
	if c.i8(&code); code == 0 {
		c.fail(errors.New("an object has no type"))
	}
	if c.tight && isMessage(code) && c.flag(false) {
		c.fail(errors.New("a nested message is in a form that no client uses"))
	}
	return code
}

// object codes a nested object of any type.
func (c *coder) object(v *object) {
	var code byte
	if *v != nil {
		code = (*v).code()
	}
	if code = c.begin(code); code == 0 {
		return
	}
	if c.reading {
		if *v = newObject(code); *v == nil {
			c.fail(fmt.Errorf("unknown object type %d", code))
			return
		}
		if c.depth >= maxNesting {
			c.fail(errTooDeep)
			return
		}
	}
	c.depth++
	(*v).fields(c)
	c.depth--
}

func (c *coder) refs(list *[]ref)       { array(c, list, (*coder).ref) }
func (c *coder) objects(list *[]object) { array(c, list, (*coder).object) }

// array tells a null list from an empty one.
func array[T any](c *coder, list *[]T, member func(*coder, *T)) {
	if !c.flag(*list != nil) {
		return
	}
	count := int(c.number(2, uint64(len(*list))))
	if c.reading {
		*list = []T{}
	}
	for i := 0; i < count && c.err == nil; i++ {
		if c.reading {
			*list = append(*list, *new(T))
		}
		member(c, &(*list)[i])
	}
}

// exception is a Java Throwable. The broker turns stack traces down, so it has none.
type exception struct{ class, text string }

func (e exception) Error() string { return cmp.Or(e.text, e.class) }

func (c *coder) exception(v *exception) {
	if rest, isJMS := strings.CutPrefix(v.class, "javax.jms."); isJMS && c.jakarta {
		v.class = "jakarta.jms." + rest
	}
	if c.flag(v.class != "") {
		c.str(&v.class)
		c.str(&v.text)
	}
}

// These stand for fields that mean nothing to the broker. They are written as zero or null.

func (c *coder) skipFlags(n int) {
	for range n {
		c.flag(false)
	}
}
func (c *coder) skipI32()    { c.number(4, 0) }
func (c *coder) skipLong()   { c.long(new(int64)) }
func (c *coder) skipStr()    { c.str(new(string)) }
func (c *coder) skipRefs()   { c.refs(new([]ref)) }
func (c *coder) skipCached() { c.cached(&ref{}) }
