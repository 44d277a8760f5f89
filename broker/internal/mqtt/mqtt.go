// Package mqtt speaks MQTT 3.1, 3.1.1 and 5, and maps it to topics and messages as ActiveMQ does.
//
// One goroutine reads packets and turns each into a session call, without waiting
// for the outcome. The other writes outcomes and deliveries. What must outlive a
// connection is noted in the shard before the client is told anything that relies on it.
package mqtt

import (
	"bytes"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// Protocol is MQTT, for listeners.
var Protocol = &wire.Protocol{
	Name:         "mqtt",
	Converse:     converse,
	Recognizes:   recognizes,
	Subprotocols: []string{"mqttv3.1", "mqtt", "mqttv3.1.1"},
}

func recognizes(opening []byte) bool {
	return packet.Type(opening[0]>>4) == packet.CONNECT && bytes.Contains(opening, []byte("MQ"))
}

// connection is one client.
type connection struct {
	*wire.Conn
	session *session.Session
	terms
	names naming

	// The reading goroutine's.
	publisher     publisher
	subscriptions map[string]*subscription
	// The writing goroutine's.
	renderer renderer
	warned   bool

	exchanges exchanges
	silenced  atomic.Bool // the broker has said its last word
}

// terms is what is settled at the login.
type terms struct {
	version  packet.Version
	clientID string
	expiry   uint32 // of the session, in seconds
	hasWill  bool
	// kept says that the shard keeps the session's subscriptions and QoS 2 exchanges.
	kept      bool
	silence   time.Duration // that the keep-alive allows
	maxPacket uint32        // for the client
	explains  bool          // a refused publish may say why
}

func converse(conn *wire.Conn) {
	c := &connection{Conn: conn, session: conn.Open(), names: naming{virtual: conn.Connector.MQTT.VirtualTopics}}
	c.session.NeverBlock()
	if !c.logIn() {
		return
	}
	c.Pump(c.write)
	fault := c.explain(c.read())
	c.exchanges.close(c.kept)
	if c.Finish(fault != nil); fault != nil {
		c.Write(func(b []byte) []byte { return c.appendFarewell(b, fault) })
	}
}

// read acts on packets until one ends the connection.
func (c *connection) read() error {
	for {
		c.session.AwaitRoom()
		h, body, err := c.next(c.FrameLimit())
		if err != nil {
			return err
		}
		switch h.Type {
		case packet.PUBLISH:
			err = c.publish(h, body)
		case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
			err = c.acknowledge(h, body)
		case packet.SUBSCRIBE:
			err = c.subscribe(body)
		case packet.UNSUBSCRIBE:
			err = c.unsubscribe(body)
		case packet.PINGREQ:
			c.session.Emit(pong{})
		case packet.DISCONNECT:
			return c.disconnect(body)
		default:
			err = packet.Errorf(packet.ProtocolError, "the client is connected already")
		}
		if err != nil {
			return err
		}
	}
}

// next returns a packet of at most so many bytes. Unless it is large, its body is only valid until the next call.
func (c *connection) next(limit int) (h packet.Header, body []byte, err error) {
	for h, err = packet.ParseHeader(c.In.Buffered()); err == nil && h.Length == 0; h, err = packet.ParseHeader(c.In.Buffered()) {
		if err := c.In.Fill(); err != nil {
			return h, nil, err
		}
	}
	if err == nil {
		err = packet.CheckHeader(h, c.version)
	}
	switch {
	case err != nil:
		return h, nil, err
	case h.Length+h.Size > limit:
		return h, nil, packet.Errorf(packet.TooLarge, "over the limit of %d bytes in a packet", limit)
	}
	if c.In.Discard(h.Length); isLarge(h) {
		body, err = c.ReadLarge(h.Size)
	} else if body, err = c.In.Peek(h.Size); err == nil {
		c.In.Discard(h.Size)
	}
	return h, body, err
}

func isLarge(h packet.Header) bool { return h.Size > wire.BufferSize }

func (c *connection) disconnect(body []byte) error {
	d, err := packet.DecodeDisconnect(body, c.version)
	if err != nil {
		return err
	}
	expiry := d.Properties.Number(packet.SessionExpiry, c.expiry)
	if c.expiry == 0 && expiry > 0 {
		return packet.Errorf(packet.ProtocolError, "a session that was to end with its connection cannot be given an expiry")
	}
	if c.hasWill || expiry != c.expiry {
		c.session.Part(expiry, d.Reason != packet.Success)
	}
	return nil
}

// explain returns what to tell a client whose reading ended with this error, if anything.
func (c *connection) explain(err error) *packet.Error {
	switch fault, is := errors.AsType[*packet.Error](err); {
	case is:
		return fault
	case errors.Is(err, wire.ErrStalled):
		return packet.Errorf(packet.OverQuota, "%v", err)
	case errors.Is(err, os.ErrDeadlineExceeded) && c.silence > 0:
		return packet.Errorf(packet.KeepAliveTimeout, "no packet came for %v", c.silence)
	}
	return nil
}

var reasons = map[link.Code]packet.Reason{
	link.Unauthenticated: packet.BadCredentials, link.Forbidden: packet.NotAuthorized, link.ClientIDInUse: packet.TakenOver,
	link.BadDestination: packet.BadTopic, link.NoSpace: packet.OverQuota, link.OverLimit: packet.OverQuota, link.Unavailable: packet.Unavailable,
}

// refusal returns any failure in MQTT's terms.
func refusal(err error) *packet.Error {
	if fault, is := errors.AsType[*packet.Error](err); is {
		return fault
	}
	if failure, is := errors.AsType[*link.Error](err); is && reasons[failure.Code] != 0 {
		return &packet.Error{Reason: reasons[failure.Code], Text: failure.Text}
	}
	return &packet.Error{Reason: packet.Failed, Text: err.Error()}
}

// explanation returns the property that says why, if the client has room for it.
func (t *terms) explanation(fault *packet.Error) []byte {
	const rest = 16 // of any packet that has one
	if !packet.IsText(fault.Text) || len(fault.Text)+rest > int(t.maxPacket) {
		return nil
	}
	return packet.AppendText(nil, packet.ReasonText, fault.Text)
}

// appendFarewell says why the broker ends the connection. Nothing is written after it.
func (c *connection) appendFarewell(b []byte, fault *packet.Error) []byte {
	if c.silenced.Swap(true) {
		return b
	}
	reason := fault.Reason
	if reason == packet.Unavailable {
		reason = packet.ShuttingDown
	} else {
		c.Logger.Warn("closing an MQTT connection", "client", c.clientID, "remote", c.Remote, "reason", fault.Text)
	}
	return c.version.AppendDisconnect(b, reason, c.explanation(fault))
}
