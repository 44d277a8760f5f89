package network

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/segment"
)

const (
	// Protocol is what operators see as a bridge's.
	Protocol = "bridge"
	// advisoryPrefetch only paces advisories: they are acknowledged as they are taken.
	advisoryPrefetch = 1000
)

// Terms is what two brokers have said to each other before a bridge opens.
type Terms struct {
	Settings         *config.Bridge // of the broker that dialled
	Dialled          bool           // by this broker
	PeerID, PeerName string
	Address          string
}

// Forwards reports whether messages go to the other broker.
func (t Terms) Forwards() bool { return t.Dialled || t.Settings.Duplex }

// Receives reports whether messages come from the other broker.
func (t Terms) Receives() bool { return !t.Dialled || t.Settings.Duplex }

func (t Terms) isWeirMQ() bool { return strings.HasPrefix(t.PeerID, IDPrefix) }

func (t Terms) direction() string {
	switch {
	case t.Settings.Duplex:
		return "both"
	case t.Dialled:
		return "out"
	}
	return "in"
}

// Bridge is an open connection to another broker. Its methods are safe for concurrent use, and only Receive waits.
type Bridge struct {
	Terms
	network  *Network
	session  *session.Session
	log      *slog.Logger
	counts   counts
	since    time.Time
	admitted sync.Once

	mu        sync.Mutex
	forwarder *forwarder // nil unless it forwards
	listening bool
	flows     map[segment.Destination]*flow
}

// Login returns how a bridge logs in here. Its names are the same each time, so that
// it replaces a connection that is left of it, and finds its durable subscriptions again.
func (n *Network) Login(t Terms, user, password string) session.Login {
	role := "inbound" // ActiveMQ's word for the connection that consumes
	if !t.Forwards() {
		role = "outbound"
	}
	clientID := strings.Join([]string{t.Settings.Name, t.PeerName, role, n.Config().BrokerName}, "_")
	return session.Login{Protocol: Protocol, Peer: t.PeerID, User: user, Password: password, ClientID: clientID, ConnectionID: "bridge:" + clientID}
}

// Open starts a bridge on a session that has used Login. It must be closed.
func (n *Network) Open(ctx context.Context, t Terms, s *session.Session, clientID string) (*Bridge, error) {
	if err := n.Hub.RequireFormat(ctx, 2, "a bridge"); err != nil {
		return nil, err
	}
	s.NeverBlock()
	b := &Bridge{Terms: t, network: n, session: s, since: time.Now(), log: n.Logger.With("bridge", t.Settings.Name, "broker", t.PeerName),
		flows: map[segment.Destination]*flow{}}
	if t.Forwards() {
		b.mu.Lock()
		b.forwarder = newForwarder(b, clientID)
		b.mu.Unlock()
	}
	// In duplex, ActiveMQ does not answer a login. It hangs up on a wrong one.
	if !t.Dialled || t.Settings.Duplex && !t.isWeirMQ() {
		b.Admitted()
	}
	return b, nil
}

// Admitted takes the other broker's word that the bridge has logged in there. Only from then on do operators see it as open.
func (b *Bridge) Admitted() {
	b.admitted.Do(func() {
		b.network.change(func() { b.network.open[b] = true })
		b.log.Info("a bridge is open", "address", b.Address, "direction", b.direction())
	})
}

// Close gives back what the other broker has not confirmed.
func (b *Bridge) Close() {
	b.network.change(func() { delete(b.network.open, b) })
	b.forwarding((*forwarder).close)
	b.session.Close(nil)
}

func (b *Bridge) forwarding(do func(*forwarder)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.forwarder != nil {
		do(b.forwarder)
	}
}

// Hear takes the other broker's news of a consumer, a durable subscription or a temporary destination.
func (b *Bridge) Hear(news link.Advisory) { b.forwarding(func(f *forwarder) { f.hear(news) }) }

// HearAllDurables takes the whole list of the other broker's durable subscriptions.
func (b *Bridge) HearAllDurables(all []link.ConsumerAdvisory) {
	b.forwarding(func(f *forwarder) { f.hearAllDurables(all) })
}

// Confirm takes the other broker's answer to a transfer.
func (b *Bridge) Confirm(number int32, refusal error) {
	b.forwarding(func(f *forwarder) { f.confirm(number, refusal) })
}

// listener marks the consumer of the advisories that the other broker has asked for.
type listener struct{}

// Listen makes the advisories of some topics go to the other broker.
func (b *Bridge) Listen(topics segment.Destination) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listening || !b.Receives() || slices.ContainsFunc(topics.Parts(), func(d segment.Destination) bool { return !IsNews(d) }) {
		return link.Errorf(link.Invalid, "a bridge may consume only the advisories of consumers and temporary destinations, and only once")
	}
	b.listening = true
	b.session.Subscribe(link.Subscribe{Destination: topics, Prefetch: advisoryPrefetch}, true, listener{}, nil)
	return nil
}

// The topics that bridges listen to.
const (
	consumerNews  = link.AdvisoryPrefix + "Consumer."
	temporaryNews = link.AdvisoryPrefix + "TempQueue," + link.AdvisoryPrefix + "TempTopic"
)

// IsNews reports whether a topic's advisories are for bridges.
func IsNews(d segment.Destination) bool {
	name, isAdvisory := strings.CutPrefix(d.Name, link.AdvisoryPrefix)
	return d.Kind == segment.Topic && isAdvisory &&
		(name == "TempQueue" || name == "TempTopic" || strings.HasPrefix(name, "Consumer.") || strings.HasPrefix(name, "VirtualDestination.Consumer."))
}

// WantedNews returns the advisory topics to consume at the other broker.
func (b *Bridge) WantedNews() segment.Destination {
	topics := segment.Destination{Kind: segment.Topic, Name: consumerNews + ">"}
	if b.Settings.Temporary {
		topics.Name += "," + temporaryNews
	}
	return topics
}

// maxFlows bounds the destinations that are counted, and held back by flow control, each on its own.
const maxFlows = 4096

// flow is a destination's share of a bridge.
type flow struct {
	number uint64
	counts
}

// flowOf needs the lock. Temporary destinations and those over the limit share the flow of the zero destination.
func (b *Bridge) flowOf(d segment.Destination) *flow {
	if b.flows[d] == nil && (d.Kind.IsTemporary() || len(b.flows) >= maxFlows || len(d.Name) > session.MaxNameLength) {
		d = segment.Destination{}
	}
	if b.flows[d] == nil {
		d.Name = strings.Clone(d.Name) // or it would keep a message alive
		b.flows[d] = &flow{number: uint64(len(b.flows) + 1)}
	}
	return b.flows[d]
}

// arrival is the reply to a message from the other broker.
type arrival struct {
	reply session.Reply
	flow  *flow // nil if the message was passed over
}

// Receive sends a message that has come through some brokers, of which the other is the last.
func (b *Bridge) Receive(m *segment.Message, path []string, crossing *link.Crossing, reply session.Reply) {
	b.session.AwaitRoom()
	if !m.Destination.Kind.IsQueue() && slices.Contains(path, b.network.ID) { // its subscribers here have had it
		b.session.Emit(&arrival{reply: reply})
		return
	}
	if len(path) == 0 {
		path = []string{b.PeerID}
	}
	m.Properties = m.Properties.WithStamps(segment.Stamps{Path: link.PathText(path...)})
	b.mu.Lock()
	defer b.mu.Unlock()
	flow := b.flowOf(m.Destination)
	b.session.Bring(m, crossing, flow.number, &arrival{reply, flow})
}

// Transfer is a message for the other broker.
type Transfer struct {
	Number int32    // for Confirm; 0 for news, which is not confirmed
	Path   []string // of the message, with this broker at its end
	// News is set for an advisory that the other broker listens to.
	News *link.Advisory
}

// Take acts on an output of the session. If that is a message to pass on, it returns the transfer.
// If not and the output is the wire's own business, it reports so; the reply may then have been changed.
func (b *Bridge) Take(o *session.Output) (t *Transfer, forWire bool) {
	if a, ok := o.Reply.(*arrival); ok {
		if o.Reply = a.reply; o.Err == nil && a.flow != nil {
			a.flow.received.Add(1)
			b.counts.received.Add(1)
			b.network.counts.received.Add(1)
		} else if o.Err != nil && a.reply == nil {
			b.log.Debug("a message from the other broker was refused", "reason", o.Err.Error())
		}
		return nil, a.reply != nil
	}
	if o.Consumer != nil && o.Consumer.Owner == (listener{}) {
		return b.passOn(o.Message), false
	}
	taken := false
	b.forwarding(func(f *forwarder) { t, taken = f.take(o) })
	return t, !taken && o.Consumer == nil
}

// passOn returns an advisory as news, unless the other broker is where that came from.
func (b *Bridge) passOn(m *segment.Message) *Transfer {
	news, ok := readAdvisory(m)
	switch {
	case !ok:
		return nil
	// A durable subscription is told of once, whether it is in use or not. A bridge's own has a path only while it is in use.
	case news.Subscription != nil && !IsBridgesSubscription(news.Subscription.Durable):
		news = link.Advisory{Consumer: news.Subscription}
	case news.Subscription != nil, news.Consumer != nil && news.Consumer.Durable != "" && !IsBridgesSubscription(news.Consumer.Durable):
		return nil
	}
	if news.Consumer != nil && slices.Contains(news.Consumer.Path, b.PeerID) || news.Destination != nil && slices.Contains(news.Destination.Path, b.PeerID) {
		return nil
	}
	return &Transfer{News: &news}
}

// readAdvisory reports false for what a client has sent to an advisory topic.
func readAdvisory(m *segment.Message) (a link.Advisory, ok bool) {
	ok = m != nil && m.Encoding == segment.Advisory && json.Unmarshal(m.Body, &a) == nil
	return a, ok
}
