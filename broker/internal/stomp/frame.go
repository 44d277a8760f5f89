package stomp

import (
	"bytes"
	"fmt"
	"slices"
)

// version is a STOMP version that a connection speaks.
type version uint8

const (
	v10 version = iota
	v11
	v12
)

var versionNames = [...]string{v10: "1.0", v11: "1.1", v12: "1.2"}

// Limits on a frame's head. The first two are ActiveMQ's.
const (
	maxHeaders    = 1000
	maxHeaderLine = 10 << 10
	maxHead       = 128 << 10
)

// malformed is input after which the next frame cannot be found. It never
// quotes a header, which could hold a password.
type malformed string

func (m malformed) Error() string { return string(m) }

func overLimit(what string, limit int) malformed {
	return malformed(fmt.Sprintf("over the limit of %d %s", limit, what))
}

var (
	errManyHeaders = overLimit("headers in a frame", maxHeaders)
	errLongLine    = overLimit("bytes in a command or header line", maxHeaderLine)
	errLongHead    = overLimit("bytes in a frame's headers", maxHead)
	errEarlyNUL    = malformed("a NUL byte came before the empty line that ends the headers")
)

type header struct{ name, value []byte }

// frame is a client's frame. All but its body is only valid until the next is read.
type frame struct {
	command []byte
	headers []header
	body    []byte
}

func (f *frame) get(name string) ([]byte, bool) {
	for i := range f.headers {
		if string(f.headers[i].name) == name {
			return f.headers[i].value, true
		}
	}
	return nil, false
}

func (f *frame) text(name string) string {
	value, _ := f.get(name)
	return string(value)
}

// split points the frame at the head that data starts with, and returns the
// head's length, or 0 if it is not all there.
func (f *frame) split(data []byte) (int, error) {
	f.headers = f.headers[:0]
	for start := 0; ; {
		n := bytes.IndexByte(data[start:], '\n')
		if n < 0 {
			return 0, nil
		}
		line, first := trimCR(data[start:start+n]), start == 0
		start += n + 1
		switch {
		case len(line) > maxHeaderLine:
			return 0, errLongLine
		case first:
			f.command = bytes.TrimSpace(line)
		case len(line) == 0 && bytes.IndexByte(data[:start], 0) >= 0:
			return 0, errEarlyNUL
		case len(line) == 0:
			return start, nil
		case len(f.headers) == maxHeaders:
			return 0, errManyHeaders
		default:
			// As in ActiveMQ, a line without a colon is a name with an empty value.
			if colon := bytes.IndexByte(line, ':'); colon >= 0 {
				f.headers = append(f.headers, header{line[:colon], line[colon+1:]})
			} else if bytes.IndexByte(line, 0) < 0 {
				f.headers = append(f.headers, header{line, nil})
			} else {
				return 0, errEarlyNUL
			}
		}
	}
}

func trimCR(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		return line[:n-1]
	}
	return line
}

// decode gives the headers their meaning, in place. Like ActiveMQ it undoes
// escapes in every version, and trims values in 1.0.
func (f *frame) decode(v version, escaped bool) {
	if escaped || v == v10 {
		for i := range f.headers {
			h := &f.headers[i]
			if v == v10 {
				h.value = bytes.TrimSpace(h.value)
			}
			h.name, h.value = unescape(h.name, v), unescape(h.value, v)
		}
	}
}

// unescape keeps an unknown escape as it is.
func unescape(text []byte, v version) []byte {
	start := bytes.IndexByte(text, '\\')
	if start < 0 {
		return text
	}
	plain := text[:start]
	for i := start; i < len(text); i++ {
		b := text[i]
		if b == '\\' && i+1 < len(text) {
			switch i++; {
			case text[i] == 'n':
				b = '\n'
			case text[i] == 'c':
				b = ':'
			case text[i] == 'r' && v == v12:
				b = '\r'
			case text[i] != '\\':
				i--
			}
		}
		plain = append(plain, b)
	}
	return plain
}

// dropRepeats keeps the first header of each name.
func (f *frame) dropRepeats() {
	const few = 24 // above this, a map is quicker than comparing all pairs
	if len(f.headers) > few {
		seen := make(map[string]bool, len(f.headers))
		f.headers = slices.DeleteFunc(f.headers, func(h header) bool {
			repeat := seen[string(h.name)]
			seen[string(h.name)] = true
			return repeat
		})
		return
	}
	for i := len(f.headers) - 1; i > 0; i-- {
		for j := range i {
			if bytes.Equal(f.headers[j].name, f.headers[i].name) {
				f.headers = slices.Delete(f.headers, i, i+1)
				break
			}
		}
	}
}
