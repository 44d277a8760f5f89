package openwire

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/network"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

const (
	oldestBridgeVersion = 10
	// loginNumber is the command id of a bridge's login at the other broker. Transfers have those above 0.
	loginNumber = -1
	// newsPrefetch is how many advisories the other broker may send ahead.
	newsPrefetch = 1000
)

// bridge is a connection whose other end is a broker. The one that dials acts as a client:
//
//	BrokerInfo, ConnectionInfo, SessionInfo, ProducerInfo   who it is, and the connector's settings
//	ConsumerInfo                                            for the advisories about consumers
//	messages                                                each with its path, and each answered
//
// In duplex the other does the same back, and advisories come as plain messages, not dispatched.
type bridge struct {
	*connection
	*network.Bridge // nil before the login here
	terms           network.Terms
	session         *session.Session

	own         ref // the id of this end's connection at the other broker
	listener    ref // the other broker's consumer of advisories; the pump reads it after Listen
	producerIDs producerIDs
	heard       bool // anything that shows the login over there to have worked
}

// Bridge runs a bridge over a socket that this broker has dialled, and returns why it ended.
func Bridge(ctx context.Context, socket net.Conn, options wire.Options, settings *config.Bridge) (err error) {
	err = errors.New("the bridge met a bug")
	(&wire.Protocol{Converse: func(conn *wire.Conn) {
		c := newConnection(conn)
		c.bridge = &bridge{connection: c, producerIDs: producerIDs{}, terms: network.Terms{Settings: settings, Dialled: true, Address: conn.Remote}}
		switch err = c.read(); {
		case errors.Is(err, errNotOpenWire):
			err = fmt.Errorf("%s does not speak OpenWire; is it another port, or does it need ssl://?", conn.Remote)
		case errors.Is(err, errEnded) && !c.bridge.heard && settings.Duplex:
			err = errors.New("the other broker hung up; its log may say why, such as a wrong userName or password")
		}
		c.bridge.close()
	}}).Serve(ctx, socket, options)
	return err
}

// acceptBridge takes a client's word that it is a broker. It still has to log in.
func (c *connection) acceptBridge(info *brokerInfo) error {
	if c.Network == nil || c.client != nil || c.former != nil || !info.network {
		return errors.New("a broker that is no network bridge tried to connect")
	}
	settings, err := readBridgeSettings(info)
	if err != nil {
		return err
	}
	c.bridge = &bridge{connection: c, producerIDs: producerIDs{}, terms: network.Terms{Settings: settings, Address: c.Remote}}
	return c.bridge.meet(info)
}

func (b *bridge) meet(info *brokerInfo) error {
	b.terms.PeerID, b.terms.PeerName = info.broker.text, info.name
	switch {
	case b.decoder.version < oldestBridgeVersion:
		return fmt.Errorf("a bridge needs OpenWire %d or later, which came with ActiveMQ 5.9", oldestBridgeVersion)
	case info.broker.text == "":
		return errors.New("the other broker has no id")
	case info.broker.text == b.Network.ID:
		return errors.New("the bridge leads back to this same cluster")
	}
	return nil
}

func (b *bridge) close() {
	if b != nil && b.Bridge != nil {
		b.Close()
	}
}

// open logs in here, and asks the other broker for its consumers.
func (b *bridge) open(user, password string) error {
	// Advisories are lost with an owner, so the brokers start afresh.
	ctx, unlinked := b.Hub.WhileLinked(b.Context())
	context.AfterFunc(ctx, func() { unlinked(); b.Abort() })
	login := b.Network.Login(b.terms, user, password)
	b.session = b.Open()
	if err := b.Admit(login); err != nil {
		return fmt.Errorf("logging the bridge in at this broker: %w", err)
	}
	opened, err := b.Network.Open(ctx, b.terms, b.session, login.ClientID)
	if err != nil {
		return err
	}
	b.Bridge, b.own = opened, ref{kind: codeConnectionID, text: "ID:" + b.Hub.Instance() + "-" + rand.Text()}
	if b.Dialled {
		b.introduce()
	}
	if b.Forwards() && !b.Settings.StaticOnly {
		b.session.Emit(&consumerInfo{consumer: b.member(codeConsumerID), destination: destinationRef(b.WantedNews()), prefetch: newsPrefetch, async: true})
	}
	b.Pump((&bridgeOutputs{bridge: b}).write)
	return nil
}

// member returns the id of this end's one session, producer or consumer.
func (b *bridge) member(kind byte) ref {
	if kind == codeSessionID {
		return ref{kind: kind, text: b.own.text, session: 1}
	}
	return ref{kind: kind, text: b.own.text, session: 1, value: 1}
}

func (b *bridge) introduce() {
	s := b.Settings
	user, password := s.User, s.Password
	if s.RemoteUser != "" {
		user, password = s.RemoteUser, s.RemotePassword
	}
	b.session.Emit(&brokerInfo{broker: brokerRef(b.Network.ID), name: b.BrokerName, network: true, duplex: s.Duplex,
		settings: writeBridgeSettings(s, user, password)})
	// The client id is new each time, since the other broker may take long to notice the end of the last.
	b.session.Emit(&connectionInfo{header: header{loginNumber, true}, connection: b.own, user: user, password: password,
		clientID: s.Name + "_" + b.BrokerName + "_outbound-" + b.own.text})
	b.session.Emit(&sessionInfo{session: b.member(codeSessionID)})
	b.session.Emit(&producerInfo{producer: b.member(codeProducerID)})
}

func (b *bridge) handle(cmd command, frameSize int) error {
	switch cmd := cmd.(type) {
	case *shutdownInfo:
		return errEnded
	case *connectionError:
		return fmt.Errorf("the other broker says: %w", cmd.exception)
	case *keepAliveInfo:
		if cmd.wantsResponse && b.Bridge != nil {
			b.session.Emit(&keepAliveInfo{})
		}
		return nil
	}
	if b.Bridge == nil {
		return b.await(cmd)
	}
	switch cmd := cmd.(type) {
	case *message:
		b.receive(cmd, frameSize)
		return nil
	case *messageDispatch:
		if m, ok := cmd.message.(*message); ok {
			b.hear(m)
		}
	case *response:
		return b.answered(cmd)
	case *durableList:
		b.HearAllDurables(cmd.advisories())
	case *consumerInfo:
		b.heard = true
		if err := b.listen(cmd); err != nil {
			return err
		}
	}
	// The rest tells of the other end's one session and producer, or acknowledges advisories.
	if cmd.head().wantsResponse {
		b.session.Emit(&reply{header: cmd.head()})
	}
	return nil
}

// await takes what comes before the bridge is open.
func (b *bridge) await(cmd command) error {
	switch cmd := cmd.(type) {
	case *brokerInfo:
		if b.terms.Dialled {
			if err := b.meet(cmd); err != nil {
				return err
			}
			return b.open(b.terms.Settings.User, b.terms.Settings.Password)
		}
	case *connectionInfo:
		if !b.terms.Dialled {
			if err := b.open(cmd.user, cmd.password); err != nil {
				return err
			}
			b.session.Emit(&reply{header: cmd.header})
		}
	}
	return nil
}

func (b *bridge) listen(info *consumerInfo) error {
	if b.listener.kind == 0 {
		b.listener = info.consumer
	}
	return b.Listen(info.destination.destination())
}

func (b *bridge) answered(r *response) error {
	var refusal error
	if r.kind == codeExceptionResponse {
		refusal = r.exception
	}
	if r.to == loginNumber && refusal != nil {
		return fmt.Errorf("logging the bridge in at the other broker: %w", refusal)
	}
	b.heard = true
	b.Admitted()
	b.Confirm(r.to, refusal)
	return nil
}

func (b *bridge) hear(advisory *message) {
	b.session.AwaitRoom()
	b.Hear(newsOf(advisory.subject))
	b.session.Emit(&messageAck{destination: advisory.destination, consumer: b.member(codeConsumerID),
		ackType: ackStandard, last: advisory.messageID, count: 1})
}

func (b *bridge) receive(sent *message, frameSize int) {
	if b.Settings.Duplex && network.IsNews(sent.destination.destination()) {
		b.hear(sent)
		return
	}
	m, err := crossedMessage(sent, frameSize, b.producerIDs)
	switch {
	case err == nil && !b.Receives():
		err = link.Errorf(link.Forbidden, "this bridge is not duplex")
	case err == nil && len(sent.path) > 2*config.MaxTTL:
		err = link.Errorf(link.OverLimit, "over the limit of %d brokers in a message's path", 2*config.MaxTTL)
	}
	if err != nil {
		b.session.AwaitRoom()
		b.session.Emit(&reply{header: sent.header, err: err})
		return
	}
	b.Receive(m, brokerIDs(sent.path), crossingOf(sent, m, len(sent.path)), replyTo(sent.header))
}

// bridgeOutputs turns the outputs of a bridge's session into frames.
type bridgeOutputs struct {
	*bridge
	outgoing outgoing
}

func (w *bridgeOutputs) write(batch []session.Output) {
	var failure error
	w.writeBatch(func() {
		for i := 0; i < len(batch) && failure == nil; i++ {
			o := &batch[i]
			switch transfer, forWire := w.Take(o); {
			case transfer != nil:
				w.transfer(o, transfer)
			case forWire:
				failure = w.report(o)
			}
		}
	})
	if w.outgoing.release(); failure != nil {
		w.Logger.Warn("closing a bridge", "bridge", w.Settings.Name, "reason", failure.Error())
		w.HangUp()
	}
}

func (w *bridgeOutputs) transfer(o *session.Output, t *network.Transfer) {
	m := w.outgoing.passOn(o, w.member(codeProducerID))
	m.path = brokerRefs(t.Path)
	switch tooLarge := w.theirFrameLimit.check(m); {
	case t.News == nil && tooLarge != nil:
		w.Confirm(t.Number, tooLarge)
	case t.News == nil:
		m.header = header{t.Number, true}
		w.add(m)
	case w.Settings.Duplex:
		m.subject = subjectOf(t.News)
		w.add(m)
	default:
		m.subject = subjectOf(t.News)
		w.add(&messageDispatch{consumer: w.listener, destination: m.destination, message: m})
	}
}

// report writes a command or an answer. It returns a failure that nobody waits for, after which the bridge would only seem to work.
func (w *bridgeOutputs) report(o *session.Output) error {
	switch r := o.Reply.(type) {
	case *reply:
		if answer := r.command(o.Answer, o.Err); answer != nil && r.wantsResponse {
			w.add(answer)
		}
	case object:
		w.add(r)
	case nil:
		if o.Err != nil {
			w.add((&reply{}).command(nil, o.Err))
		}
		return o.Err
	}
	return nil
}
