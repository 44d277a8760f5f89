package openwire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
	"github.com/weirmq/weirmq/broker/internal/wire"
)

// client is one login. A socket may carry several in turn, as in an application server's pool.
type client struct {
	session                    *session.Session
	ctx                        context.Context // the socket's
	id                         ref
	clientID                   string
	faultTolerant, reconnected bool
	authenticated              bool            // the broker lets nobody in unchecked
	finished                   <-chan struct{} // closed after the last output

	consumers    registry[consumer]
	producers    registry[producer]
	transactions map[ref]*session.Tx // local ones
	replay       replay
	producerIDs  producerIDs
	lastFlow     uint64
	migrates     bool
	sentAsync    bool // the answer to its logout is all that confirms some sends
}

func newClient(s *session.Session, info *connectionInfo) *client {
	return &client{
		session: s, id: info.connection, clientID: info.clientID,
		faultTolerant: info.faultTolerant, reconnected: info.reconnected,
		transactions: map[ref]*session.Tx{},
		replay:       replay{restoring: info.reconnected, begun: map[ref]*replayed{}},
		producerIDs:  producerIDs{},
	}
}

func (c *connection) logIn(info *connectionInfo) error {
	r := &reply{header: info.header}
	switch {
	case c.client != nil && c.client.id == info.connection: // failover both restores and repeats an unanswered request
	case c.client != nil:
		r.err = link.Errorf(link.Invalid, "the connection has already logged in")
	case info.connection.kind != codeConnectionID || info.connection.text == "":
		r.err = link.Errorf(link.Invalid, "a login needs a connection id")
	default:
		r.err = c.connect(info)
	}
	refusal, refused := errors.AsType[*link.Error](r.err)
	if r.err != nil && !refused || refused && refusal.Code == link.Unavailable && info.faultTolerant {
		return errEnded // a failover client takes silence as a reason to try elsewhere
	}
	if refused {
		c.Logger.Warn("refused an OpenWire login", "remote", c.Remote, "reason", refusal.Text)
	}
	c.respond(r)
	if refused && (info.reconnected || refusal.Code == link.Unauthenticated) {
		return errEnded // a client that is restoring its state does not heed the answer
	}
	return nil
}

func (c *connection) connect(info *connectionInfo) error {
	ctx := c.Context()
	if c.former != nil {
		select {
		case <-c.former.finished:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s := c.Open()
	err := c.Connect(ctx, session.Login{
		Protocol: "openwire", User: info.user, Password: info.password,
		ConnectionID: info.connection.text, ClientID: info.clientID,
		FaultTolerant: info.faultTolerant, Reconnected: info.reconnected,
	})
	if err != nil {
		s.Close(nil)
		return err
	}
	c.loginBytes = wire.MaxLoginBytes
	c.client, c.former = newClient(s, info), nil
	c.client.ctx, c.client.authenticated = ctx, !c.Hub.AdmitsAnybody()
	if c.Network != nil {
		// XA takes connections with one broker id to share their open branches, which holds only within an instance,
		// and not for a failover client, which would repeat its part of a branch apart from the others'.
		id := "ID:" + c.Hub.Instance()
		if info.faultTolerant {
			id += "-" + info.connection.text
		}
		c.write(&brokerInfo{broker: brokerRef(id), name: c.BrokerName})
	}
	c.client.finished = c.Pump((&outputs{connection: c, client: c.client}).write)
	return nil
}

// handle acts on a command that needs a login. The size is that of its frame.
func (k *client) handle(cmd command, size int) error {
	if k.reconnected {
		k.replay.note(cmd)
	}
	switch cmd := cmd.(type) {
	case *message:
		k.send(cmd, size)
	case *placement:
		k.place(cmd, size)
	case *messageAck:
		k.acknowledge(cmd)
	case *transactionInfo:
		k.transact(cmd)
	case *messagePull:
		k.pull(cmd)
	case *sessionInfo:
		k.answer(cmd.header, nil)
	case *producerInfo:
		k.addProducer(cmd)
	case *consumerInfo:
		k.addConsumer(cmd)
	case *consumerControl:
		k.resize(cmd)
	case *destinationInfo:
		k.changeDestination(cmd)
	case *removeSubscriptionInfo:
		k.removeDurable(cmd)
	default:
		return fmt.Errorf("a client may not send a command of type %d", cmd.code())
	}
	return nil
}

// answer reports the outcome of a command that does not go to the shard.
func (k *client) answer(to header, err error) {
	if to.wantsResponse || err != nil {
		k.session.Emit(&reply{header: to, err: err})
	}
}

func (k *client) changeDestination(info *destinationInfo) {
	switch d := info.destination.destination(); {
	case d.IsZero():
		k.answer(info.header, errNoDestination)
	case info.operation == destinationAdd:
		k.session.Create(d, replyTo(info.header))
	case info.operation == destinationRemove:
		k.session.Delete(d, replyTo(info.header))
	default:
		k.answer(info.header, link.Errorf(link.Invalid, "unknown operation %d on a destination", info.operation))
	}
}

var errNoDestination = link.Errorf(link.BadDestination, "a destination is required")

// remove ends a consumer, producer, session or login, with all that it contains. To end one twice is no error.
func (c *connection) remove(info *removeInfo) {
	k, target := c.client, info.target
	if k == nil {
		c.respond(&reply{header: info.header})
		return
	}
	k.replay.note(info)
	k.closeConsumers(target, info.lastDelivered)
	for _, producer := range k.producers.takeWithin(target) {
		k.session.RemoveProducer(producer.id.numberedID(), nil)
	}
	switch {
	case target == k.id && k.sentAsync:
		k.session.Close(&reply{header: info.header})
		c.client, c.former = nil, k
	case target == k.id: // any send that is held has an answer or credit of its own, on which the client has given up
		k.session.Leave(replyTo(info.header))
		c.client, c.former = nil, k
	case info.wantsResponse:
		k.session.Sync(replyTo(info.header))
	}
}

// registry holds consumers or producers by id. It has a lock because the writing goroutine takes out those that were refused.
type registry[T any] struct {
	mu      sync.Mutex
	members map[ref]*T
}

func (r *registry[T]) get(id ref) *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members[id]
}

func (r *registry[T]) any(holds func(*T) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, member := range r.members {
		if holds(member) {
			return true
		}
	}
	return false
}

// add returns the function that takes the member out again.
func (r *registry[T]) add(id ref, member *T) (undo func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members == nil {
		r.members = map[ref]*T{}
	}
	r.members[id] = member
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.members[id] == member {
			delete(r.members, id)
		}
	}
}

// takeWithin takes out the member with that id, or those of that session or connection.
func (r *registry[T]) takeWithin(scope ref) (taken []*T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if member := r.members[scope]; member != nil {
		delete(r.members, scope)
		return []*T{member}
	}
	if scope.kind == codeConnectionID || scope.kind == codeSessionID {
		maps.DeleteFunc(r.members, func(id ref, member *T) bool {
			within := id.text == scope.text && (scope.kind == codeConnectionID || id.session == scope.session)
			if within {
				taken = append(taken, member)
			}
			return within
		})
	}
	return taken
}
