package amqp

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
	"github.com/weirmq/weirmq/internal/amqp/codec"
)

// fastestBeat is the least interval between empty frames that the broker agrees to.
const fastestBeat = 25 * time.Millisecond

const sharedCapability = "SHARED-SUBS"

var capabilities = []string{"ANONYMOUS-RELAY", "DELAYED_DELIVERY", sharedCapability, "sole-connection-for-container"}

// logIn takes a client through SASL and open, and reports whether it was let in.
func (c *connection) logIn() bool {
	login := session.Login{Protocol: "amqp", Remote: c.Remote, Certificate: c.Certificate}
	header, err := c.readHeader()
	known := c.Hub.AdmitsAnybody() || c.Hub.Knows(c.Certificate)
	switch {
	case err != nil:
		return false
	case header == codec.SASLHeader:
		if err := c.authenticate(&login, known); err != nil {
			return c.refused(err)
		}
		if header, err = c.readHeader(); err != nil {
			return false
		}
	case header != codec.ProtocolHeader:
		c.say(codec.SASLHeader)
		return c.refused(faultf(framingError, "the client does not speak AMQP 1.0"))
	case !known || c.Connector.AMQP.RequireSASL:
		c.say(codec.SASLHeader)
		return c.refused(faultf(unauthorized, "the client must log in with SASL"))
	}
	if c.say(codec.ProtocolHeader); header != codec.ProtocolHeader {
		return c.refused(faultf(framingError, "the client does not speak AMQP 1.0"))
	}
	if err := c.open(login); err != nil {
		if fault := c.faultOf(err); fault != nil {
			c.say("", c.opening(true), &codec.Close{Error: encodeFault(fault)})
		}
		return c.refused(err)
	}
	return true
}

func (c *connection) refused(err error) bool {
	if fault := c.faultOf(err); fault != nil {
		c.Logger.Warn("refused an AMQP login", "remote", c.Remote, "reason", fault.Description)
	}
	return false
}

func (c *connection) readHeader() (string, error) {
	header, err := c.In.Peek(len(codec.ProtocolHeader))
	c.In.Discard(len(header))
	return string(header), err
}

func (c *connection) say(header string, performatives ...codec.Composite) {
	c.Write(func(b []byte) []byte {
		b = append(b, header...)
		for _, p := range performatives {
			b = codec.AppendFrame(c.EndFrame(b), 0, p, 0)
		}
		return b
	})
}

func (c *connection) expect(p codec.Composite) error {
	f, err := c.nextFrame(wire.MaxLoginBytes, p.Descriptor() != codec.IsOpen)
	if err != nil {
		return err
	}
	return decode(f.Performative, p)
}

// authenticate runs SASL. A client that is known needs no password.
func (c *connection) authenticate(login *session.Login, known bool) error {
	offer := []string{"PLAIN", "ANONYMOUS"}
	if known && c.Certificate != nil {
		offer = slices.Insert(offer, 0, "EXTERNAL")
	}
	c.say(codec.SASLHeader, &codec.SASLMechanisms{Names: offer})
	var choice codec.SASLInit
	err := c.expect(&choice)
	switch {
	case err != nil:
	case !slices.Contains(offer, choice.Mechanism):
		err = faultf(unauthorized, "the SASL mechanism %.40q is not on offer", choice.Mechanism)
	case choice.Mechanism == "PLAIN":
		err = c.readPassword(login, choice.Response)
	}
	if err == nil {
		if _, refusal := c.Hub.Authenticate(c.Context(), *login); refusal != nil {
			err = faultFor(refusal)
		}
	}
	outcome := codec.SASLOutcome{Code: codec.SASLPassed}
	if err != nil {
		outcome.Code = codec.SASLFailed
	}
	c.say("", &outcome)
	return err
}

func (c *connection) readPassword(login *session.Login, response []byte) error {
	if len(response) == 0 {
		c.say("", &codec.SASLChallenge{Challenge: []byte{}})
		var answer codec.SASLResponse
		if err := c.expect(&answer); err != nil {
			return err
		}
		response = answer.Response
	}
	parts := bytes.SplitN(response, []byte{0}, 3)
	if len(parts) != 3 {
		return faultf(unauthorized, "the response to SASL PLAIN is malformed")
	}
	login.User, login.Password = string(parts[1]), string(parts[2])
	return nil
}

func (c *connection) open(login session.Login) error {
	var open codec.Open
	if err := c.expect(&open); err != nil {
		return err
	}
	if c.frameSize = int(min(open.MaxFrameSize.Or(math.MaxUint32), maxBatch)); c.frameSize < codec.LeastMaxFrameSize {
		return faultf(invalidField, "max-frame-size must be at least %d", codec.LeastMaxFrameSize)
	}
	if login.ClientID = open.ContainerID; login.ClientID == "" {
		return badContainer("the container id is the JMS client id, and must not be empty")
	}
	waiting, cancel := context.WithTimeout(c.Context(), wire.LoginTimeout)
	defer cancel()
	err := c.Hub.RequireFormat(waiting, 2, "AMQP")
	if errors.Is(err, context.DeadlineExceeded) {
		return faultf(forced, "the broker could not admit the connection within %v; connect again", wire.LoginTimeout)
	} else if err == nil {
		err = c.Admit(login)
	}
	if refusal, ok := errors.AsType[*link.Error](err); ok && refusal.Code == link.ClientIDInUse {
		return badContainer(refusal.Text)
	} else if err != nil {
		return faultFor(err)
	}
	c.user = c.session.VerifiedUser()
	c.say("", c.opening(false))
	c.In.SetIdleTimeout(c.idleTimeout())
	if wanted := time.Duration(open.IdleTimeout.N) * time.Millisecond; wanted > 0 {
		c.KeepAlive(max(wanted/2, fastestBeat), []byte(codec.EmptyFrame))
	}
	return nil
}

// badContainer is what Qpid JMS takes for an InvalidClientIDException.
func badContainer(reason string) error {
	fault := faultf(invalidField, "%s", reason)
	fault.Info = codec.Enclose(symbol(symbol(nil, "invalid-field"), "container-id"), codec.Map, 0)
	return fault
}

func symbol(b []byte, name string) []byte { return codec.AppendText(b, codec.Symbol, name) }

func (c *connection) opening(failed bool) *codec.Open {
	var properties []byte
	for _, p := range [][2]string{{"queue-prefix", "queue://"}, {"topic-prefix", "topic://"}, {"product", "WeirMQ"}, {"version", c.Version}, {"platform", "Go"}} {
		properties = codec.AppendText(symbol(properties, p[0]), codec.String, p[1])
	}
	if failed {
		properties = codec.AppendBool(symbol(properties, "amqp:connection-establishment-failed"), true)
	}
	open := &codec.Open{
		ContainerID: c.BrokerName, MaxFrameSize: codec.Some(uint32(c.frameLimit())), ChannelMax: codec.Some(maxChannel),
		Offered: capabilities, Properties: codec.Enclose(properties, codec.Map, 0),
	}
	if timeout := c.idleTimeout(); timeout > 0 {
		open.IdleTimeout = codec.Some(uint32(min(max(1, timeout.Milliseconds()/2), math.MaxInt32)))
	}
	return open
}
