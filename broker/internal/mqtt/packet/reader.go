package packet

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// reader takes a body apart. After a failure it yields zeros, so one check at the end is enough.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(reason Reason, format string, args ...any) {
	if r.rest = nil; r.err == nil {
		r.err = Errorf(reason, format, args...)
	}
}

// close reports the first failure, or that bytes are left over.
func (r *reader) close() error {
	if len(r.rest) > 0 {
		r.fail(Malformed, "a packet has %d bytes too many", len(r.rest))
	}
	return r.err
}

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(Malformed, "a packet ends in the middle of a field")
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) uint8() uint8 {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) uint16() uint16 {
	if b := r.take(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (r *reader) uint32() uint32 { return uint32(r.uint16())<<16 | uint32(r.uint16()) }

func (r *reader) varint() uint32 {
	n, width := binary.Uvarint(r.rest[:min(len(r.rest), 4)])
	if width <= 0 {
		r.fail(Malformed, "a variable-length number does not end within four bytes")
		return 0
	}
	r.rest = r.rest[width:]
	return uint32(n)
}

func (r *reader) binary() []byte { return r.take(int(r.uint16())) }

func (r *reader) text() []byte {
	b := r.binary()
	if !utf8.Valid(b) || bytes.IndexByte(b, 0) >= 0 {
		r.fail(Malformed, "a text is not UTF-8, or contains NUL")
		return nil
	}
	return b
}

func (r *reader) id() uint16 {
	id := r.uint16()
	if id == 0 {
		r.fail(Malformed, "a packet identifier is 0")
	}
	return id
}

func (r *reader) topic() []byte {
	name := r.text()
	if bytes.IndexByte(name, '+') >= 0 || bytes.IndexByte(name, '#') >= 0 {
		r.fail(BadTopic, "topic name %.200q contains a wildcard", name)
	}
	return name
}
