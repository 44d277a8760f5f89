package packet

import "encoding/binary"

func appendHeader(b []byte, t Type, flags uint8, size int) []byte {
	return binary.AppendUvarint(append(b, byte(t)<<4|flags), uint64(size))
}

func appendCounted[T string | []byte](b []byte, data T) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(data))), data...)
}

func varintSize(n int) int {
	size := 1
	for ; n >= 0x80; n >>= 7 {
		size++
	}
	return size
}

// propertiesSize returns the room that encoded properties take, which is none before version 5.
func (v Version) propertiesSize(properties []byte) int {
	if v < V5 {
		return 0
	}
	return varintSize(len(properties)) + len(properties)
}

func (v Version) appendProperties(b, properties []byte) []byte {
	if v < V5 {
		return b
	}
	return append(binary.AppendUvarint(b, uint64(len(properties))), properties...)
}

// returnCodes is what the older versions call the reasons for refusing a connection.
var returnCodes = map[Reason]uint8{
	Success: 0, UnsupportedVersion: 1, BadClientID: 2, Unavailable: 3, OverQuota: 3, BadCredentials: 4, NotAuthorized: 5,
}

// AppendConnack appends a CONNACK, or nothing if the version has no code for the reason.
func (v Version) AppendConnack(b []byte, reason Reason, sessionPresent bool, properties []byte) []byte {
	code, flags := uint8(reason), uint8(0)
	if v < V5 {
		var known bool
		if code, known = returnCodes[reason]; !known {
			return b
		}
	}
	if sessionPresent && v > V31 {
		flags = 1
	}
	return v.appendProperties(append(appendHeader(b, CONNACK, 0, 2+v.propertiesSize(properties)), flags, code), properties)
}

// Delivery is a PUBLISH for a client.
type Delivery struct {
	Topic       string
	ID          uint16
	QoS         uint8
	Retain, Dup bool
	Properties  []byte // encoded
	Payload     []byte
}

func (v Version) bodySize(d *Delivery) int {
	return 2 + len(d.Topic) + 2*int(min(d.QoS, 1)) + v.propertiesSize(d.Properties) + len(d.Payload)
}

// Fits reports whether a delivery's packet can be encoded, and has no more bytes than the limit.
func (v Version) Fits(d *Delivery, limit uint32) bool {
	size := v.bodySize(d)
	return size <= MaxSize && uint32(1+varintSize(size)+size) <= limit
}

// AppendDeliveryHead appends all of a PUBLISH but its payload.
func (v Version) AppendDeliveryHead(b []byte, d *Delivery) []byte {
	flags := d.QoS << 1
	if d.Retain {
		flags |= 1
	}
	if d.Dup && d.QoS > 0 {
		flags |= 8
	}
	if b = appendCounted(appendHeader(b, PUBLISH, flags, v.bodySize(d)), d.Topic); d.QoS > 0 {
		b = binary.BigEndian.AppendUint16(b, d.ID)
	}
	return v.appendProperties(b, d.Properties)
}

// AppendAck appends a PUBACK, PUBREC, PUBREL or PUBCOMP. Only version 5 shows its reason and properties.
func (v Version) AppendAck(b []byte, a Ack, properties []byte) []byte {
	var flags uint8
	if a.Type == PUBREL {
		flags = 2
	}
	if v < V5 || a.Reason == Success {
		return binary.BigEndian.AppendUint16(appendHeader(b, a.Type, flags, 2), a.ID)
	}
	b = binary.BigEndian.AppendUint16(appendHeader(b, a.Type, flags, 3+v.propertiesSize(properties)), a.ID)
	return v.appendProperties(append(b, byte(a.Reason)), properties)
}

// AppendVerdicts appends a SUBACK or UNSUBACK, with a reason for each filter. A granted QoS counts as one.
func (v Version) AppendVerdicts(b []byte, t Type, id uint16, reasons []Reason) []byte {
	if v < V5 && t == UNSUBACK {
		reasons = nil
	}
	b = binary.BigEndian.AppendUint16(appendHeader(b, t, 0, 2+v.propertiesSize(nil)+len(reasons)), id)
	b = v.appendProperties(b, nil)
	for _, reason := range reasons {
		if v < V5 {
			reason = min(reason, Failed)
		}
		b = append(b, byte(reason))
	}
	return b
}

// AppendPong appends a PINGRESP.
func AppendPong(b []byte) []byte { return appendHeader(b, PINGRESP, 0, 0) }

// AppendDisconnect appends a DISCONNECT, which only version 5 lets a broker send.
func (v Version) AppendDisconnect(b []byte, reason Reason, properties []byte) []byte {
	if v < V5 {
		return b
	}
	return v.appendProperties(append(appendHeader(b, DISCONNECT, 0, 1+v.propertiesSize(properties)), byte(reason)), properties)
}
