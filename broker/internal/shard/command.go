package shard

import (
	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
)

// interpreter passes each command to the part that serves it.
type interpreter struct {
	*turn
	agenda        *agenda
	branches      *branches
	calls         *calls
	connections   *connections
	consumers     *consumers
	destinations  *destinations
	devices       *devices
	flow          *flowControl
	ledger        *ledger.Ledger
	notes         *deviceNotes
	operator      *operator
	roster        *roster
	settler       *settler
	subscriptions *subscriptions
}

func (ip *interpreter) execute(in *instance, command link.Command) {
	head := command.Head()
	conn := in.connections[head.Conn]
	if head.Seq == 0 {
		if ip.survive(func() { ip.adjust(in, conn, command) }) != nil && conn != nil {
			ip.agenda.evict(conn, errBug)
		}
		return
	}
	connect, isLogin := command.(*link.Connect)
	known := conn != nil
	if isLogin {
		conn = newConnection(in, connect)
	} else if !known {
		conn = newConnection(in, &link.Connect{Header: link.Header{Conn: head.Conn}})
	}
	c := call{ip.ledger.Begin(conn.caller, head.Seq), conn}
	ip.calls.guard(c, func() {
		switch {
		case isLogin:
			ip.connections.logIn(c)
		case known:
			ip.run(c, command)
		default:
			ip.refuseStranger(c, command)
		}
	})
}

func (ip *interpreter) run(c call, command link.Command) {
	conn, in := c.conn, c.conn.instance
	ip.acting = conn
	defer func() { ip.acting = nil }()
	if c.Repeated && happensOnce(command) {
		ip.calls.finishDurably(c) // the original may not have committed yet
		return
	}
	switch command := command.(type) {
	case *link.Send:
		ip.roster.countSent(conn, ip.now, command.Message)
		ip.flow.admit(c, command.Producer, command)
	case *link.Commit:
		ip.roster.countSent(conn, ip.now, command.Messages...)
		ip.flow.admit(c, command.Producer, command)
	case *link.Ack:
		ip.settler.acknowledge(c, command)
	case *link.Subscribe:
		ip.consumers.subscribe(c, command)
	case *link.Unsubscribe:
		ip.consumers.unsubscribe(in.consumers[command.Consumer], command.Seen, command.Keep)
		ip.calls.sync(c)
	case *link.Sync:
		ip.branches.sync(c, command)
	case *link.Disconnect:
		ip.connections.disconnect(c, command.Abandon)
	case *link.Announce:
		ip.calls.finish(c, ip.connections.announce(conn, command))
	case *link.Create:
		ip.calls.finish(c, ip.destinations.create(conn, command.Destination))
	case *link.Delete:
		ip.calls.finish(c, ip.destinations.delete(conn, command.Destination))
	case *link.RemoveDurable:
		ip.calls.finish(c, ip.subscriptions.removeDurable(conn, command))
	case *link.FindDurable:
		if found, err := ip.subscriptions.describeDurable(conn, command); err != nil {
			ip.calls.finish(c, err)
		} else {
			ip.calls.reply(c, found)
		}
	case *link.Resubscribe:
		ip.consumers.resubscribe(c, command)
	case *link.Note:
		if err := ip.notes.note(conn, command); err == nil && command.Lazy {
			ip.ledger.FinishLazily(c.Call)
		} else if err == nil {
			ip.calls.sync(c)
		} else {
			ip.calls.finish(c, err)
		}
	case *link.Part:
		ip.devices.part(command)
		ip.calls.finish(c, nil)
	case *link.Decide:
		ip.branches.decide(c, command)
	case *link.Recover:
		ip.branches.list(c)
	case *link.Operate:
		ip.operator.operate(c, command.Request)
	default:
		ip.calls.finish(c, link.Errorf(link.Invalid, "the owner does not know the command %T", command))
	}
}

// happensOnce reports whether a command must not run again when it is sent
// again. The others rebuild what a connection has, or change nothing twice.
func happensOnce(command link.Command) bool {
	switch command := command.(type) {
	case *link.Send, *link.Commit, *link.Decide, *link.RemoveDurable:
		return true
	case *link.Delete:
		return !command.Destination.Kind.IsTemporary()
	}
	return false
}

// refuseStranger answers a connection that was refused or evicted.
func (ip *interpreter) refuseStranger(c call, command link.Command) {
	var harmless bool
	switch command := command.(type) {
	case *link.Disconnect, *link.Unsubscribe:
		harmless = true
	case *link.Ack:
		harmless = !command.Awaited || c.Repeated // its messages have gone back, so a receipt would be untrue
	}
	switch {
	case harmless:
		ip.calls.finish(c, nil)
	case c.Repeated && happensOnce(command):
		ip.calls.finishDurably(c)
	default:
		ip.calls.finish(c, link.Errorf(link.Unavailable, "the connection is closed"))
	}
}

// adjust takes the commands that have no number and get no answer.
func (ip *interpreter) adjust(in *instance, conn *connection, command link.Command) {
	switch command := command.(type) {
	case *link.Forget:
		in.books.Forget(command.Failed)
	case *link.Flushed:
		if conn != nil {
			ip.consumers.flushed(conn, command.Bytes)
		}
	case *link.Credit:
		if c := in.consumers[command.Consumer]; c != nil {
			c.charged, c.acknowledgedAt = c.charged-command.Count, ip.now
			ip.agenda.feed(c)
		}
	case *link.Resize:
		if c := in.consumers[command.Consumer]; c != nil {
			c.prefetch = command.Prefetch
			ip.agenda.feed(c)
		}
	case *link.Drain:
		if c := in.consumers[command.Consumer]; c != nil {
			ip.consumers.drain(c, command.Serial)
		}
	case *link.Pull:
		if c := in.consumers[command.Consumer]; c != nil {
			ip.consumers.pull(c, command.Timeout)
		}
	}
}
