package mqtt

import (
	"strings"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/broker/internal/state"
	"github.com/weirmq/weirmq/segment"
)

const (
	maxAliases    = 256
	maxNameLength = 1024 // as of any destination
	// onlyProducer has all of a client's publishes, since they must be acknowledged in order.
	onlyProducer = 1
)

// publisher is what reading a PUBLISH needs of those before it.
type publisher struct {
	lastID  segment.MessageID
	last    target
	aliases map[uint32]target
}

// target is a topic name with where it leads.
type target struct {
	name        string
	destination segment.Destination
	refused     *packet.Error
}

// answer is the reply to a packet that is owed a PUBACK, PUBREC, PUBREL or PUBCOMP.
type answer packet.Ack

// declined is the reply to a PUBLISH that never reached the shard.
type declined struct {
	answer
	cause *packet.Error
}

func (d declined) Size() int { return len(d.cause.Text) }

// repeated is the reply to a QoS 2 PUBLISH whose identifier is in use.
type repeated uint16

func (c *connection) publish(h packet.Header, body []byte) error {
	p, err := packet.DecodePublish(h, body, c.version)
	if err != nil {
		return err
	}
	to, err := c.target(&p)
	if err != nil {
		return err
	}
	owed := answer{Type: [...]packet.Type{0, packet.PUBACK, packet.PUBREC}[p.QoS], ID: p.ID}
	if to.refused != nil {
		c.session.Sync(declined{owed, to.refused})
		return nil
	}
	m := c.names.message(&p, to.destination, isLarge(h))
	c.publisher.lastID.Sequence++
	m.ID = c.publisher.lastID
	switch isNew := p.QoS == 2 && c.exchanges.receive(p.ID); {
	case p.QoS == 0:
		c.session.Send(m, onlyProducer, nil)
	case p.QoS == 2 && c.kept:
		c.session.SendOnce(m, p.ID, onlyProducer, owed)
	case p.QoS == 2 && !isNew:
		c.session.Sync(repeated(p.ID))
	default:
		c.session.Send(m, onlyProducer, owed)
	}
	return nil
}

func (c *connection) target(p *packet.Publish) (target, error) {
	w, alias := &c.publisher, p.Properties.Number(packet.Alias, 0)
	if alias > maxAliases {
		return target{}, packet.Errorf(packet.BadAlias, "over the limit of %d topic aliases", maxAliases)
	}
	if len(p.Topic) == 0 {
		to, known := w.aliases[alias]
		if !known {
			return to, packet.Errorf(packet.ProtocolError, "topic alias %d has no topic", alias)
		}
		return to, nil
	}
	if string(p.Topic) != w.last.name {
		w.last.name = string(p.Topic[:min(len(p.Topic), maxNameLength+1)])
		w.last.destination, w.last.refused = c.destination(w.last.name)
	}
	if alias != 0 {
		if w.aliases == nil {
			w.aliases = map[uint32]target{}
		}
		w.aliases[alias] = w.last
	}
	return w.last, nil
}

// destination returns where a publish or a will goes, or why it goes nowhere.
func (c *connection) destination(name string) (segment.Destination, *packet.Error) {
	if len(name) > maxNameLength {
		return segment.Destination{}, packet.Errorf(packet.BadTopic, "over the limit of %d bytes in a topic name", maxNameLength)
	}
	d := c.names.destination(name)
	if strings.HasPrefix(name, "$") && !c.Connector.MQTT.DollarTopics && d == c.names.topic(name) {
		return d, packet.Errorf(packet.NotAuthorized, "topic %q starts with $, which needs the connector's publishDollarTopics", name)
	}
	return d, nil
}

// release answers a PUBREL. The client may then use the identifier again, so the shard must have forgotten it for good.
func (c *connection) release(id uint16) {
	owed := answer{Type: packet.PUBCOMP, ID: id}
	used, confirmed := c.exchanges.release(id)
	if !used {
		owed.Reason = packet.NoSuchID
	}
	switch {
	case c.kept:
		c.session.Note(link.Note{Subject: state.Subject{Packet: id}, Erase: true}, nil, owed)
	case used && !confirmed: // the client has not waited for its PUBREC
		c.session.Sync(owed)
	default:
		c.session.Emit(owed)
	}
}

// appendAnswer appends an acknowledgement. A failure that the packet cannot express ends the connection.
func (c *connection) appendAnswer(b []byte, a answer, err error) []byte {
	if a.Type == packet.PUBREC {
		c.exchanges.settleReceived(a.ID, err == nil)
	}
	if err == nil {
		return c.version.AppendAck(b, packet.Ack(a), nil)
	}
	fault := refusal(err)
	switch {
	case a.Type == 0:
		c.warnOnce("a request of an MQTT client failed, and has no answer that could say so", fault)
		return b
	case c.version < packet.V5 || a.Type > packet.PUBREC || fault.Reason == packet.Unavailable || fault.Reason == packet.TakenOver:
		return c.appendFarewell(b, fault)
	}
	var why []byte
	if a.Reason = fault.Reason; c.explains {
		why = c.explanation(fault)
	}
	return c.version.AppendAck(b, packet.Ack(a), why)
}

func (c *connection) warnOnce(text string, cause error) {
	if !c.warned {
		c.warned = true
		c.Logger.Warn(text, "client", c.clientID, "remote", c.Remote, "reason", cause.Error())
	}
}
