package packet

import (
	"bytes"
	"errors"
	"testing"
)

func framed(first byte, body string) []byte {
	return append(appendHeader(nil, Type(first>>4), first&0xf, len(body)), body...)
}

// decode reads a whole packet of any type.
func decode(b []byte, v Version) (any, error) {
	h, err := ParseHeader(b)
	if err != nil || h.Length == 0 || len(b) < h.Length+h.Size {
		return nil, err
	}
	if err := CheckHeader(h, v); err != nil {
		return nil, err
	}
	switch body := b[h.Length : h.Length+h.Size]; h.Type {
	case CONNECT:
		return DecodeConnect(body)
	case PUBLISH:
		return DecodePublish(h, body, v)
	case SUBSCRIBE:
		return DecodeSubscribe(body, v)
	case UNSUBSCRIBE:
		return DecodeUnsubscribe(body, v)
	case DISCONNECT:
		return DecodeDisconnect(body, v)
	case PINGREQ:
		return h, nil
	default:
		return DecodeAck(h, body, v)
	}
}

var verdicts = []struct {
	name    string
	version Version
	packet  []byte
	want    Reason
}{
	{"3.1 whose flags promise more", V31, framed(0x10, "\x00\x06MQIsdp\x03\xc2\x00\x00\x00\x01c"), Success},
	{"a will with properties", V5, framed(0x10, "\x00\x04MQTT\x05\x0e\x00\x00\x00\x00\x01c\x05\x18\x00\x00\x00\x09\x00\x01t\x00\x01p"), Success},
	{"level 9", V311, framed(0x10, "\x00\x04MQTT\x09\x02\x00\x00\x00\x00"), UnsupportedVersion},
	{"the reserved flag", V311, framed(0x10, "\x00\x04MQTT\x04\x03\x00\x00\x00\x00"), Malformed},
	{"a password without a user", V311, framed(0x10, "\x00\x04MQTT\x04\x42\x00\x00\x00\x00\x00\x00"), Malformed},
	{"a wildcard in a will", V311, framed(0x10, "\x00\x04MQTT\x04\x06\x00\x00\x00\x00\x00\x01#\x00\x00"), BadTopic},
	{"receive maximum 0", V5, framed(0x10, "\x00\x04MQTT\x05\x02\x00\x00\x03\x21\x00\x00\x00\x00"), ProtocolError},
	{"a length of five bytes", V311, []byte("\x30\xff\xff\xff\xff\x01"), Malformed},
	{"message properties", V5, framed(0x32, "\x00\x01t\x00\x01\x0c\x01\x01\x09\x00\x00\x26\x00\x01k\x00\x01vbody"), Success},
	{"QoS 3", V311, framed(0x36, "\x00\x01t\x00\x01"), Malformed},
	{"identifier 0", V311, framed(0x32, "\x00\x01t\x00\x00"), Malformed},
	{"NUL in a topic", V311, framed(0x30, "\x00\x01\x00"), Malformed},
	{"a surrogate in a topic", V311, framed(0x30, "\x00\x03\xed\xa0\x80"), Malformed},
	{"no topic", V5, framed(0x30, "\x00\x00\x00"), ProtocolError},
	{"alias 0", V5, framed(0x30, "\x00\x01t\x03\x23\x00\x00"), BadAlias},
	{"a repeated property", V5, framed(0x30, "\x00\x01t\x04\x01\x00\x01\x00"), ProtocolError},
	{"a stray property", V5, framed(0x30, "\x00\x01t\x03\x21\x00\x01"), Malformed},
	{"properties past the end", V5, framed(0x30, "\x00\x01t\x7f"), Malformed},
	{"a wildcard to respond to", V5, framed(0x30, "\x00\x01t\x04\x08\x00\x01+"), ProtocolError},
	{"a short PUBACK", V5, framed(0x40, "\x00\x01\x10"), Success},
	{"a long PUBACK", V311, framed(0x40, "\x00\x01\x10"), Malformed},
	{"PUBREL without its flag", V311, framed(0x60, "\x00\x01"), Malformed},
	{"a repeated PUBREL in 3.1", V31, framed(0x6a, "\x00\x01"), Success},
	{"no filter", V311, framed(0x82, "\x00\x01"), ProtocolError},
	{"options before version 5", V311, framed(0x82, "\x00\x01\x00\x01t\x04"), Malformed},
	{"a level after #", V311, framed(0x82, "\x00\x01\x00\x03#/a\x00"), Malformed},
	{"a group without a filter", V5, framed(0x82, "\x00\x01\x00\x00\x08$share/g\x00"), Malformed},
	{"No Local for a group", V5, framed(0x82, "\x00\x01\x00\x00\x0a$share/g/t\x04"), ProtocolError},
	{"an UNSUBSCRIBE", V5, framed(0xa2, "\x00\x01\x00\x00\x03+/#"), Success},
	{"a new session expiry", V5, framed(0xe0, "\x04\x05\x11\x00\x00\x00\x01"), Success},
	{"a SUBACK", V311, framed(0x90, "\x00\x01\x00"), ProtocolError},
}

func TestVerdicts(t *testing.T) {
	for _, tc := range verdicts {
		got := Success
		decoded, err := decode(tc.packet, tc.version)
		if refusal, ok := errors.AsType[*Error](err); ok {
			got = refusal.Reason
		} else if decoded == nil {
			t.Errorf("%s: the packet is incomplete", tc.name)
		}
		if got != tc.want {
			t.Errorf("%s: got reason %#x (%v), want %#x", tc.name, got, err, tc.want)
		}
	}
}

// FuzzDecode checks that nothing panics, and that a PUBLISH that is accepted reads the same once written again.
func FuzzDecode(f *testing.F) {
	for _, tc := range verdicts {
		f.Add(tc.packet, uint8(tc.version))
	}
	f.Fuzz(func(t *testing.T, b []byte, level uint8) {
		v := V31 + Version(level%3)
		decoded, err := decode(b, v)
		p, isPublish := decoded.(Publish)
		if err != nil || !isPublish {
			return
		}
		d := Delivery{Topic: string(p.Topic), ID: p.ID, QoS: p.QoS, Retain: p.Retain, Dup: p.Dup, Payload: p.Payload}
		for value := range p.Properties.All {
			d.Properties = value.Append(d.Properties)
		}
		written := append(v.AppendDeliveryHead(nil, &d), d.Payload...)
		if !v.Fits(&d, uint32(len(written))) || v.Fits(&d, uint32(len(written)-1)) {
			t.Fatalf("the size of %x is misjudged", written)
		}
		decoded, err = decode(written, v)
		again, _ := decoded.(Publish)
		if err != nil || !bytes.Equal(again.Topic, p.Topic) || again.ID != p.ID || !bytes.Equal(again.Payload, p.Payload) ||
			!bytes.Equal(again.Properties.encoded, p.Properties.encoded) {
			t.Fatalf("%x came back as %+v, %v", b, again, err)
		}
	})
}
