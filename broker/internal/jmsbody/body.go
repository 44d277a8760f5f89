// Package jmsbody reads and writes what Java clients put inside a message:
// modified UTF-8 text, property maps and compressed content. An object body is
// never deserialised.
package jmsbody

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/weirmq/weirmq/segment"
)

// MaxDecompressed is the most bytes that a compressed body may unfold to.
const MaxDecompressed = 64 << 20

// Plain returns a body in a JMS encoding as a STOMP or HTTP consumer sees it: text as
// UTF-8, and bytes as they are. A map, stream, object or blob shows as empty text. The
// result may share memory with the message, and must not be changed.
func Plain(m *segment.Message) (body []byte, text bool, err error) {
	switch m.Encoding {
	case segment.Text, segment.Advisory:
		return m.Body, true, nil
	case segment.Bytes:
		return m.Body, false, nil
	case segment.JMSBytes:
		body, err = Content(m)
		return body, false, err
	case segment.JMSText:
		if body, err = Content(m); err == nil {
			body, err = plainText(body)
		}
	}
	return body, true, err
}

func plainText(content []byte) ([]byte, error) {
	r := reader{rest: content}
	if peek := r; peek.count() <= 0 {
		return nil, nil
	}
	text := r.text(4)
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("?")) // as Java shows a lone surrogate
	}
	return text, r.err
}

// Map returns the entries of a map message.
func Map(m *segment.Message) (segment.Properties, error) {
	if m.Encoding != segment.JMSMap {
		return "", errors.New("not a map message")
	}
	body, err := Content(m)
	if err != nil {
		return "", err
	}
	return DecodeProperties(body)
}

// Content returns a body without its compression.
func Content(m *segment.Message) ([]byte, error) {
	stream := m.Body
	if !m.Compressed || len(stream) == 0 {
		return stream, nil
	}
	length := int64(MaxDecompressed)
	if m.Encoding == segment.JMSBytes && len(stream) >= 4 {
		// The Java client compresses its whole buffer, so zeros may follow the bytes that it counts.
		length, stream = int64(binary.BigEndian.Uint32(stream)), stream[4:]
	}
	// Measuring first means that a body past the limit costs no memory.
	size, err := decompress(io.Discard, stream)
	if err != nil {
		return nil, fmt.Errorf("compressed body: %w", err)
	}
	if size > MaxDecompressed {
		return nil, fmt.Errorf("over the limit of %d bytes in a decompressed body", MaxDecompressed)
	}
	body := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = decompress(body, stream)
	return body.Bytes()[:min(int64(body.Len()), length)], err
}

func decompress(to io.Writer, stream []byte) (int64, error) {
	r, err := zlib.NewReader(bytes.NewReader(stream))
	if err != nil {
		return 0, err
	}
	return io.Copy(to, io.LimitReader(r, MaxDecompressed+1))
}
