package packet

// CheckHeader refuses a type that no client sends, and reserved flags that are wrong.
func CheckHeader(h Header, v Version) error {
	var want uint8
	switch h.Type {
	case PUBLISH:
		return nil
	case PUBREL, SUBSCRIBE, UNSUBSCRIBE:
		if want = 2; v == V31 {
			want |= h.Flags & 8 // 3.1 marks their repeats
		}
	case CONNECT, PUBACK, PUBREC, PUBCOMP, PINGREQ, DISCONNECT:
	default:
		return Errorf(ProtocolError, "a client may not send a packet of type %d here", h.Type)
	}
	if h.Flags != want || h.Type == PINGREQ && h.Size > 0 {
		return Errorf(Malformed, "a packet of type %d has the flags %04b and %d bytes", h.Type, h.Flags, h.Size)
	}
	return nil
}

// The flags of a CONNECT.
const (
	reservedFlag   = 1 << 0
	cleanFlag      = 1 << 1
	willFlag       = 1 << 2
	willQoSFlags   = 3 << 3
	willRetainFlag = 1 << 5
	passwordFlag   = 1 << 6
	userFlag       = 1 << 7
)

// DecodeConnect reads a CONNECT. Even with an error it has the version to answer in, if there is one.
func DecodeConnect(body []byte) (Connect, error) {
	r := reader{rest: body}
	var c Connect
	switch name, v := string(r.binary()), Version(r.uint8()); {
	case name == "MQIsdp" && v == V31, name == "MQTT" && (v == V311 || v == V5):
		c.Version = v
	case name == "MQIsdp" || name == "MQTT":
		return Connect{Version: V311}, Errorf(UnsupportedVersion, "the broker speaks MQTT 3.1, 3.1.1 and 5, not level %d of %s", v, name)
	default:
		return c, Errorf(Malformed, "the protocol is called %.20q, not MQTT", name)
	}
	flags := r.uint8()
	if flags&reservedFlag != 0 || flags&willQoSFlags == willQoSFlags ||
		c.Version > V31 && flags&willFlag == 0 && flags&(willQoSFlags|willRetainFlag) != 0 ||
		c.Version == V311 && flags&(passwordFlag|userFlag) == passwordFlag {
		r.fail(Malformed, "a CONNECT cannot have the flags %08b", flags)
	}
	c.Clean, c.KeepAlive = flags&cleanFlag != 0, r.uint16()
	c.Properties, c.ClientID = r.properties(c.Version, ofConnect), string(r.text())
	if c.Properties.Has(AuthData) && !c.Properties.Has(AuthMethod) {
		r.fail(ProtocolError, "there is authentication data without a method")
	}
	if flags&willFlag != 0 {
		c.Will = &Publish{QoS: flags & willQoSFlags >> 3, Retain: flags&willRetainFlag != 0,
			Properties: r.properties(c.Version, ofWill), Topic: r.topic(), Payload: r.binary()}
		if len(c.Will.Topic) == 0 {
			r.fail(BadTopic, "the will has no topic")
		}
	}
	// In 3.1 the end of the packet overrules these two flags.
	if flags&userFlag != 0 && (c.Version > V31 || len(r.rest) > 0) {
		c.User = string(r.text())
	}
	if flags&passwordFlag != 0 && (c.Version > V31 || len(r.rest) > 0) {
		c.Password = string(r.binary())
	}
	return c, r.close()
}

// DecodePublish reads a PUBLISH.
func DecodePublish(h Header, body []byte, v Version) (Publish, error) {
	r := reader{rest: body}
	p := Publish{QoS: h.Flags >> 1 & 3, Retain: h.Flags&1 != 0, Dup: h.Flags&8 != 0}
	if p.QoS == 3 || p.QoS == 0 && p.Dup && v > V31 {
		r.fail(Malformed, "a PUBLISH cannot have the flags %04b", h.Flags)
	}
	if p.Topic = r.topic(); p.QoS > 0 {
		p.ID = r.id()
	}
	if p.Properties = r.properties(v, ofPublish); len(p.Topic) == 0 && !p.Properties.Has(Alias) {
		r.fail(ProtocolError, "a PUBLISH has no topic")
	}
	p.Payload = r.rest
	return p, r.err
}

// DecodeAck reads a PUBACK, PUBREC, PUBREL or PUBCOMP.
func DecodeAck(h Header, body []byte, v Version) (Ack, error) {
	r := reader{rest: body}
	a := Ack{Type: h.Type, ID: r.id()}
	a.Reason, _ = r.ending(v, ofAck)
	return a, r.close()
}

// DecodeDisconnect reads a DISCONNECT.
func DecodeDisconnect(body []byte, v Version) (d Disconnect, err error) {
	r := reader{rest: body}
	d.Reason, d.Properties = r.ending(v, ofDisconnect)
	return d, r.close()
}

// ending reads a reason and properties, which MQTT 5 may leave out.
func (r *reader) ending(v Version, allowed uint64) (reason Reason, properties Properties) {
	if v == V5 && len(r.rest) > 0 {
		if reason = Reason(r.uint8()); len(r.rest) > 0 {
			properties = r.properties(v, allowed)
		}
	}
	return reason, properties
}

// MaxFilters is how many filters one packet may list.
const MaxFilters = 4096

// DecodeSubscribe reads a SUBSCRIBE.
func DecodeSubscribe(body []byte, v Version) (Subscribe, error) {
	r := reader{rest: body}
	s := Subscribe{ID: r.id(), SubscriptionID: r.properties(v, ofSubscribe).Number(SubscriptionID, 0)}
	for r.hasFilter(len(s.Filters)) {
		f := Filter{r.filter(), Options(r.uint8())}
		switch group, _ := SplitShared(f.Name); {
		case f.Options > 0x3f || v < V5 && f.Options > 2:
			r.fail(Malformed, "a subscription cannot have the options %08b", f.Options)
		case f.Options.QoS() == 3 || f.Options&RetainedIfNew != 0 && f.Options&NoRetained != 0:
			r.fail(ProtocolError, "a subscription cannot have the options %08b", f.Options)
		case group != "" && f.Options&NoLocal != 0:
			r.fail(ProtocolError, "a shared subscription cannot have No Local")
		}
		s.Filters = append(s.Filters, f)
	}
	return s, r.err
}

// DecodeUnsubscribe reads an UNSUBSCRIBE.
func DecodeUnsubscribe(body []byte, v Version) (Unsubscribe, error) {
	r := reader{rest: body}
	u := Unsubscribe{ID: r.id()}
	r.properties(v, 1<<UserProperty)
	for r.hasFilter(len(u.Filters)) {
		u.Filters = append(u.Filters, r.filter())
	}
	return u, r.err
}

// hasFilter reports whether another filter follows those that were read.
func (r *reader) hasFilter(read int) bool {
	if len(r.rest) == 0 && read == 0 {
		r.fail(ProtocolError, "a packet that should list filters has none")
	} else if len(r.rest) > 0 && read == MaxFilters {
		r.fail(OverQuota, "over the limit of %d filters in a packet", MaxFilters)
	}
	return len(r.rest) > 0
}

func (r *reader) filter() string {
	filter := string(r.text())
	if !IsFilter(filter) {
		r.fail(Malformed, "%.200q is not a topic filter", filter)
	}
	return filter
}
