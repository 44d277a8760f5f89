package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/mqtt/packet"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// logIn answers the CONNECT, and reports whether the client is in.
func (c *connection) logIn() bool {
	connect, err := c.readConnect()
	c.version, c.maxPacket = connect.Version, connect.Properties.Number(packet.MaxPacketSize, math.MaxUint32)
	if _, atFault := errors.AsType[*packet.Error](err); err != nil && !atFault {
		return false
	}
	var recalled link.Recollection
	if err == nil {
		recalled, err = c.admit(&connect)
	}
	if err == nil {
		err = c.resume(recalled)
	}
	if err != nil {
		c.turnAway(refusal(err))
		return false
	}
	c.silence = c.allowedSilence(connect.KeepAlive)
	c.In.SetIdleTimeout(c.silence)
	c.Write(func(b []byte) []byte {
		b = c.version.AppendConnack(b, packet.Success, recalled.Present, c.offer(&connect))
		for _, id := range c.exchanges.recall(recalled.Notes) {
			b = c.version.AppendAck(b, packet.Ack{Type: packet.PUBREL, ID: id}, nil)
		}
		return b
	})
	return true
}

func (c *connection) readConnect() (packet.Connect, error) {
	if limit := c.Connector.MQTT.ConnectTimeout; limit > 0 {
		defer time.AfterFunc(limit, c.Abort).Stop()
	}
	if first, err := c.In.Peek(1); err != nil {
		return packet.Connect{}, err
	} else if packet.Type(first[0]>>4) != packet.CONNECT {
		return packet.Connect{}, packet.Errorf(packet.ProtocolError, "the first packet must be CONNECT")
	}
	_, body, err := c.next(min(wire.MaxLoginBytes, c.FrameLimit()))
	if err != nil {
		return packet.Connect{}, err
	}
	return packet.DecodeConnect(body)
}

// admit settles the terms, and takes the session over.
func (c *connection) admit(connect *packet.Connect) (link.Recollection, error) {
	c.clientID, c.hasWill = connect.ClientID, connect.Will != nil
	c.expiry = connect.Properties.Number(packet.SessionExpiry, 0)
	c.explains = connect.Properties.Number(packet.RequestProblems, 1) == 1
	c.exchanges.quota = int(min(connect.Properties.Number(packet.ReceiveMaximum, maxInFlight), maxInFlight))
	if c.version < packet.V5 && !connect.Clean {
		c.expiry = link.Forever
	}
	var err error
	switch {
	case connect.Properties.Has(packet.AuthMethod):
		err = packet.Errorf(packet.BadAuthMethod, "the broker authenticates by password or certificate")
	case len(c.clientID) > session.MaxNameLength:
		err = packet.Errorf(packet.BadClientID, "over the limit of %d bytes in a client id", session.MaxNameLength)
	case c.clientID == link.GlobalClientID: // its clean start would delete everybody's shared subscriptions
		err = packet.Errorf(packet.BadClientID, "the client id %s is reserved", c.clientID)
	case c.clientID != "":
	case c.version == packet.V31 || c.version == packet.V311 && !connect.Clean:
		err = packet.Errorf(packet.BadClientID, "the session needs a client id")
	default:
		c.clientID = "auto-" + rand.Text()
	}
	device := &link.Device{Clean: connect.Clean, Steals: !c.Connector.MQTT.NoStealing, Expiry: c.expiry}
	if will := connect.Will; will != nil && err == nil {
		device.WillDelay = will.Properties.Number(packet.WillDelay, 0)
		if to, refused := c.destination(string(will.Topic)); refused != nil {
			err = refused
		} else {
			device.Will = c.names.message(will, to, false)
		}
	}
	if err == nil {
		err = c.Admit(session.Login{Protocol: "mqtt", User: connect.User, Password: connect.Password, ClientID: c.clientID, Device: device})
	}
	if err != nil {
		return link.Recollection{}, err
	}
	c.publisher.lastID.Producer = c.session.ID() + signature(c.clientID)
	c.renderer.signature = c.publisher.lastID.Producer[len(c.session.ID()):]
	recalled, err := c.session.Recollection()
	c.kept = c.expiry > 0 || recalled.Present
	return recalled, err
}

// resume takes up a session's subscriptions, so that the client misses nothing that is sent after its CONNACK.
func (c *connection) resume(recalled link.Recollection) error {
	for _, note := range recalled.Notes {
		if note.Filter != "" {
			c.resumeSubscription(note)
		}
	}
	if len(c.subscriptions) == 0 {
		return nil
	}
	waiting, cancel := context.WithTimeout(c.Context(), wire.LoginTimeout)
	defer cancel()
	if _, err := c.session.Await(waiting, c.session.Sync); err != nil {
		return packet.Errorf(packet.Unavailable, "the session could not be resumed: %v", err)
	}
	return nil
}

func (c *connection) turnAway(fault *packet.Error) {
	c.Logger.Warn("refusing an MQTT connection", "client", c.clientID[:min(len(c.clientID), 200)], "remote", c.Remote, "reason", fault.Text)
	reason := fault.Reason
	if reason == packet.TakenOver {
		reason = packet.BadClientID
	}
	c.Write(func(b []byte) []byte { return c.version.AppendConnack(b, reason, false, c.explanation(fault)) })
}

func (c *connection) allowedSilence(keepAlive uint16) time.Duration {
	period := cmp.Or(time.Duration(keepAlive)*time.Second, c.Connector.MQTT.DefaultKeepAlive)
	if c.version == packet.V5 {
		period = (period + time.Second - 1).Truncate(time.Second) // as the client is told
	}
	return time.Duration(float64(period) * max(1.5, c.HeartBeatGrace))
}

// offer returns the properties of a CONNACK.
func (c *connection) offer(connect *packet.Connect) []byte {
	b := packet.AppendNumber(nil, packet.AliasMaximum, maxAliases)
	b = packet.AppendNumber(b, packet.MaxPacketSize, uint32(min(c.FrameLimit(), packet.MaxSize)))
	if connect.ClientID == "" {
		b = packet.AppendText(b, packet.AssignedClientID, c.clientID)
	}
	if period := c.Connector.MQTT.DefaultKeepAlive; connect.KeepAlive == 0 && period > 0 {
		b = packet.AppendNumber(b, packet.ServerKeepAlive, uint32(min((period+time.Second-1)/time.Second, math.MaxUint16)))
	}
	return b
}
