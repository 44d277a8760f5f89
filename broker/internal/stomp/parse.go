package stomp

import (
	"bytes"
	"context"
	"errors"
	"strconv"

	"github.com/weirmq/weirmq/broker/internal/wire"
)

// Scratch space that has grown past these sizes is not kept for the next frame.
const (
	keptHeaders = 32
	keptBytes   = 1 << 10
)

// parser reads frames. One that lies whole in the buffer is parsed there, and only its body is copied.
type parser struct {
	in      *wire.Reader
	budget  *wire.Budget
	version version

	limit     int // on a frame's bytes
	limitName string
	consumed  int // bytes so far

	frame frame
	head  []byte // a copy, for a frame that takes more than one read
}

// next returns the next frame. With an error, the frame has its headers if they could be read.
func (p *parser) next(ctx context.Context) (*frame, error) {
	f := &p.frame
	p.forget()
	if err := p.skipHeartBeats(); err != nil {
		return f, err
	}
	head, err := p.readHead()
	if err != nil {
		f.headers = nil
		return f, err
	}
	length, err := p.declaredLength()
	if err == nil && len(head)+max(length, 0) > p.limit {
		err = p.tooLong()
	}
	if err == nil && !p.takeBody(length, p.limit-len(head)) {
		// Reading on overwrites the buffer that the headers point into.
		p.head = append(p.head[:0], head...)
		head = p.head
		if _, err = f.split(head); err == nil {
			f.body, err = p.awaitBody(ctx, length, p.limit-len(head))
		}
	}
	f.decode(p.version, bytes.IndexByte(head, '\\') >= 0)
	p.consumed += len(head) + len(f.body) + 1
	return f, err
}

// forget lets go of the last frame, so that an idle connection pins no large buffer.
func (p *parser) forget() {
	f := &p.frame
	clear(f.headers)
	f.command, f.headers, f.body = nil, f.headers[:0], nil
	if cap(f.headers) > keptHeaders {
		f.headers = nil
	}
	if cap(p.head) > keptBytes {
		p.head = nil
	}
}

func (p *parser) tooLong() error { return overLimit(p.limitName, p.limit) }

func (p *parser) skipHeartBeats() error {
	for {
		for i, b := range p.in.Buffered() {
			if b != '\n' && b != '\r' && b != 0 && b != ' ' {
				p.in.Discard(i)
				return nil
			}
		}
		p.in.Discard(len(p.in.Buffered()))
		if err := p.in.Fill(); err != nil {
			return err
		}
	}
}

func (p *parser) readHead() ([]byte, error) {
	data := p.in.Buffered()
	n, err := p.frame.split(data)
	if n > 0 || err != nil {
		p.in.Discard(n)
		return data[:n], err
	}
	if err := p.gatherHead(); err != nil {
		return nil, err
	}
	_, err = p.frame.split(p.head)
	return p.head, err
}

// gatherHead copies a head as it arrives, looking at each byte once.
func (p *parser) gatherHead() error {
	p.head = p.head[:0]
	for lines, lineStart := 0, 0; ; {
		if _, err := p.in.Peek(1); err != nil {
			return err
		}
		part := p.in.Buffered()
		end := bytes.IndexByte(part, '\n')
		if end >= 0 {
			part = part[:end+1]
		}
		switch size := len(p.head) + len(part); {
		case bytes.IndexByte(part, 0) >= 0:
			return errEarlyNUL
		case size-lineStart > maxHeaderLine+len("\r\n"):
			return errLongLine
		case size > p.limit:
			return p.tooLong()
		case size > maxHead:
			return errLongHead
		}
		p.head = append(p.head, part...)
		p.in.Discard(len(part))
		if end < 0 {
			continue
		}
		if len(trimCR(p.head[lineStart:len(p.head)-1])) == 0 {
			return nil
		}
		if lines++; lines > maxHeaders+1 {
			return errManyHeaders
		}
		lineStart = len(p.head)
	}
}

// declaredLength returns the content-length, or -1 if there is none. A frame that never has a body may state
// one: some libraries build an ACK from the headers of its MESSAGE.
func (p *parser) declaredLength() (int, error) {
	text, ok := p.frame.get("content-length")
	switch string(p.frame.command) {
	case "ACK", "NACK", "SUBSCRIBE", "UNSUBSCRIBE", "BEGIN", "COMMIT", "ABORT", "DISCONNECT":
		ok = false
	}
	if !ok {
		return -1, nil
	}
	n, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	switch {
	case n > p.limit:
		return 0, p.tooLong()
	case err != nil || n < 0:
		return 0, malformed("content-length must be a number of bytes")
	}
	return n, nil
}

// takeBody consumes the body and the final NUL, if they are in the buffer and in order.
func (p *parser) takeBody(length, limit int) bool {
	data := p.in.Buffered()
	if length < 0 {
		length = bytes.IndexByte(data, 0)
	}
	if length < 0 || length > limit || length >= len(data) || data[length] != 0 {
		return false
	}
	if length > 0 {
		p.frame.body = bytes.Clone(data[:length])
	}
	p.in.Discard(length + 1)
	return true
}

func (p *parser) awaitBody(ctx context.Context, length, limit int) (body []byte, err error) {
	switch {
	case length < 0:
		body, err = p.awaitText(ctx, limit)
	case length > wire.BufferSize:
		body, err = p.budget.Read(ctx, p.in.Socket(), p.in, length)
	default:
		body, err = p.in.Peek(length)
		body = bytes.Clone(body)
		p.in.Discard(len(body))
	}
	if err != nil {
		return nil, err
	}
	end, err := p.in.Peek(1)
	if err != nil {
		return nil, err
	}
	if end[0] != 0 {
		return nil, malformed("no NUL byte follows the content-length bytes of the body; the length counts bytes, not characters")
	}
	p.in.Discard(1)
	return body, nil
}

// awaitText reads a body that ends at the first NUL.
func (p *parser) awaitText(ctx context.Context, limit int) ([]byte, error) {
	for searched := 0; searched < wire.BufferSize; {
		data := p.in.Buffered()
		end := bytes.IndexByte(data[searched:], 0)
		if end >= 0 {
			data = data[:searched+end]
		}
		if searched = len(data); searched > limit {
			return nil, p.tooLong()
		}
		if end >= 0 {
			p.in.Discard(len(data))
			return bytes.Clone(data), nil
		}
		if searched < wire.BufferSize {
			if err := p.in.Fill(); err != nil {
				return nil, err
			}
		}
	}
	body, err := p.budget.ReadUntil(ctx, p.in, 0, limit)
	if errors.Is(err, wire.ErrTooLong) {
		err = p.tooLong()
	}
	return body, err
}
