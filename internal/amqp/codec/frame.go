package codec

import "fmt"

// What each side says first, and again after SASL.
const (
	ProtocolHeader = "AMQP\x00\x01\x00\x00"
	SASLHeader     = "AMQP\x03\x01\x00\x00"
)

// A frame is
//
//	size (4) | where the performative starts, in words (1) | 1 for SASL (1) | channel (2) | performative | payload
//
// and one without a performative only keeps the connection alive.
const (
	FrameHeaderSize = 8
	EmptyFrame      = "\x00\x00\x00\x08\x02\x00\x00\x00"
	// LeastMaxFrameSize is what every peer must be able to take.
	LeastMaxFrameSize = 512
)

// Frame is a frame that has been read.
type Frame struct {
	SASL         bool
	Channel      uint16
	Performative Value
	Payload      []byte
}

// FramingError is a fault in a frame's header.
type FramingError string

func (e FramingError) Error() string { return string(e) }

// FrameSize returns the size of the frame that has this header, and checks it against the limit.
func FrameSize(header []byte, limit int) (int, error) {
	switch size, offset := int64(bigEndian.Uint32(header)), 4*int64(header[4]); {
	case offset < FrameHeaderSize || offset > size || header[5] > 1:
		return 0, FramingError(fmt.Sprintf("% x is no frame header", header[:FrameHeaderSize]))
	case size > int64(limit):
		return 0, FramingError(fmt.Sprintf("a frame of %d bytes is over the limit of %d", size, limit))
	default:
		return int(size), nil
	}
}

// ReadFrame reads a whole frame whose size FrameSize has given.
func ReadFrame(b []byte) (f Frame, err error) {
	f.SASL, f.Channel = b[5] == 1, bigEndian.Uint16(b[6:])
	if body := b[4*int(b[4]):]; len(body) > 0 {
		f.Performative, f.Payload, err = Cut(body)
	}
	return f, err
}

// AppendFrame appends a frame up to its payload, which has that size.
func AppendFrame(b []byte, channel uint16, performative Composite, payload int) []byte {
	start := len(b)
	var kind byte
	if performative.Descriptor() >= IsSASLMechanisms {
		kind = 1
	}
	b = Append(bigEndian.AppendUint16(append(b, 0, 0, 0, 0, FrameHeaderSize/4, kind), channel), performative)
	bigEndian.PutUint32(b[start:], uint32(len(b)-start+payload))
	return b
}
