package packet

import "encoding/binary"

// Property identifies an MQTT 5 property.
type Property uint8

// The properties that a client may send, and those that the broker does.
const (
	PayloadFormat    Property = 0x01
	MessageExpiry    Property = 0x02
	ContentType      Property = 0x03
	ResponseTopic    Property = 0x08
	CorrelationData  Property = 0x09
	SubscriptionID   Property = 0x0B
	SessionExpiry    Property = 0x11
	AssignedClientID Property = 0x12
	ServerKeepAlive  Property = 0x13
	AuthMethod       Property = 0x15
	AuthData         Property = 0x16
	RequestProblems  Property = 0x17
	WillDelay        Property = 0x18
	RequestResponse  Property = 0x19
	ServerReference  Property = 0x1C
	ReasonText       Property = 0x1F
	ReceiveMaximum   Property = 0x21
	AliasMaximum     Property = 0x22
	Alias            Property = 0x23
	UserProperty     Property = 0x26
	MaxPacketSize    Property = 0x27
)

// The properties that each packet from a client may have.
const (
	ofMessage    = 1<<PayloadFormat | 1<<ContentType | 1<<ResponseTopic | 1<<CorrelationData | 1<<UserProperty
	ofPublish    = ofMessage | 1<<MessageExpiry | 1<<Alias
	ofWill       = ofMessage | 1<<MessageExpiry | 1<<WillDelay
	ofAck        = 1<<ReasonText | 1<<UserProperty
	ofSubscribe  = 1<<SubscriptionID | 1<<UserProperty
	ofDisconnect = ofAck | 1<<SessionExpiry | 1<<ServerReference
	ofConnect    = 1<<SessionExpiry | 1<<ReceiveMaximum | 1<<MaxPacketSize | 1<<AliasMaximum | 1<<RequestResponse |
		1<<RequestProblems | 1<<UserProperty | 1<<AuthMethod | 1<<AuthData
)

// Properties is a packet's properties, checked but still encoded. The zero value is none.
type Properties struct {
	present uint64
	encoded []byte
}

// Value is one property: a number, or bytes, which for a user property have a name.
type Value struct {
	Property    Property
	Number      uint32
	Name, Bytes []byte
}

// Has reports whether a property is present.
func (p Properties) Has(property Property) bool { return p.present&(1<<property) != 0 }

// All yields the properties in the order in which they were sent.
func (p Properties) All(yield func(Value) bool) {
	for r := (reader{rest: p.encoded}); len(r.rest) > 0 && yield(r.property()); {
	}
}

// Number returns a numeric property, or the fallback if it is absent.
func (p Properties) Number(property Property, fallback uint32) uint32 {
	if p.Has(property) {
		for v := range p.All {
			if v.Property == property {
				return v.Number
			}
		}
	}
	return fallback
}

// TravelsWithMessage reports whether subscribers get the property just as it was sent.
func (p Property) TravelsWithMessage() bool { return ofMessage&(uint64(1)<<p) != 0 }

// AreOfMessage reports whether some bytes are well-formed properties that all travel with a message.
func AreOfMessage(encoded []byte) bool {
	r := reader{rest: encoded}
	r.check(ofMessage)
	return r.err == nil
}

func (r *reader) properties(v Version, allowed uint64) Properties {
	if v < V5 {
		return Properties{}
	}
	encoded := r.take(int(r.varint()))
	list := reader{rest: encoded}
	present := list.check(allowed)
	if list.err != nil {
		r.rest, r.err = nil, list.err
		return Properties{}
	}
	return Properties{present, encoded}
}

// check reads all the properties, and returns which there are.
func (r *reader) check(allowed uint64) (present uint64) {
	for len(r.rest) > 0 {
		v := r.property()
		bit := uint64(1) << v.Property
		switch p := v.Property; {
		case p == SubscriptionID && allowed == ofPublish:
			r.fail(ProtocolError, "a client's PUBLISH cannot have a subscription identifier")
		case allowed&bit == 0:
			r.fail(Malformed, "property %#x does not belong in this packet", p)
		case present&bit != 0 && p != UserProperty:
			r.fail(ProtocolError, "property %#x is repeated", p)
		case v.Number == 0 && p == Alias:
			r.fail(BadAlias, "a topic alias is 0")
		case v.Number == 0 && (p == ReceiveMaximum || p == MaxPacketSize || p == SubscriptionID),
			v.Number > 1 && (p == PayloadFormat || p == RequestProblems || p == RequestResponse):
			r.fail(ProtocolError, "property %#x cannot be %d", p, v.Number)
		case p == ResponseTopic && !IsTopic(string(v.Bytes)):
			r.fail(ProtocolError, "response topic %.200q is empty or contains a wildcard", v.Bytes)
		}
		present |= bit
	}
	return present
}

func (r *reader) property() Value {
	v := Value{Property: Property(r.uint8())}
	switch v.Property {
	case PayloadFormat, RequestProblems, RequestResponse:
		v.Number = uint32(r.uint8())
	case ServerKeepAlive, ReceiveMaximum, AliasMaximum, Alias:
		v.Number = uint32(r.uint16())
	case MessageExpiry, SessionExpiry, WillDelay, MaxPacketSize:
		v.Number = r.uint32()
	case SubscriptionID:
		v.Number = r.varint()
	case CorrelationData, AuthData:
		v.Bytes = r.binary()
	case UserProperty:
		v.Name, v.Bytes = r.text(), r.text()
	case ContentType, ResponseTopic, AssignedClientID, AuthMethod, ServerReference, ReasonText:
		v.Bytes = r.text()
	default:
		r.fail(Malformed, "property %#x does not belong in this packet", v.Property)
	}
	return v
}

// AppendNumber appends a numeric property.
func AppendNumber(b []byte, p Property, n uint32) []byte {
	b = append(b, byte(p))
	switch p {
	case PayloadFormat, RequestProblems, RequestResponse:
		return append(b, byte(n))
	case ServerKeepAlive, ReceiveMaximum, AliasMaximum, Alias:
		return binary.BigEndian.AppendUint16(b, uint16(n))
	case SubscriptionID:
		return binary.AppendUvarint(b, uint64(n))
	}
	return binary.BigEndian.AppendUint32(b, n)
}

// AppendText appends a property of at most MaxText bytes.
func AppendText[T string | []byte](b []byte, p Property, text T) []byte {
	return appendCounted(append(b, byte(p)), text)
}

// AppendUser appends a user property.
func AppendUser[T string | []byte](b []byte, name, value T) []byte {
	return appendCounted(AppendText(b, UserProperty, name), value)
}

// Append appends the property as it was read.
func (v Value) Append(b []byte) []byte {
	switch {
	case v.Property == UserProperty:
		return AppendUser(b, v.Name, v.Bytes)
	case v.Bytes != nil:
		return AppendText(b, v.Property, v.Bytes)
	}
	return AppendNumber(b, v.Property, v.Number)
}
