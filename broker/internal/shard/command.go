package shard

import (
	"encoding/json"

	"github.com/weirmq/weirmq/broker/internal/link"
)

// call is a numbered command that is owed an answer.
type call struct {
	conn       *connection
	seq        uint64
	generation uint64
	repeated   bool   // it has taken effect before
	writes     uint64 // the log's count when its work began
}

// answer is a call's result on its way back.
type answer struct {
	to         *instance
	generation uint64
	link.Result
}

func (a answer) give() {
	switch events := &a.to.events; {
	case a.generation != a.to.generation:
	case a.Err == nil && a.Answer == nil:
		events.Done = append(events.Done, a.Seq)
	default:
		events.Results = append(events.Results, a.Result)
	}
}

func (s *Shard) execute(in *instance, command link.Command) {
	head := command.Head()
	conn := in.connections[head.Conn]
	if head.Seq == 0 {
		s.adjust(in, conn, command)
		return
	}
	c := call{conn: conn, seq: head.Seq, generation: in.generation, repeated: in.hasApplied(head.Seq), writes: s.log.writes}
	if connect, ok := command.(*link.Connect); ok {
		c.conn = newConnection(in, connect)
		s.finish(c, s.connect(c.conn))
		return
	}
	if conn == nil {
		c.conn = newConnection(in, &link.Connect{})
		s.refuseStranger(c, command)
		return
	}
	if c.repeated && happensOnce(command) {
		s.finishDurably(c) // the original may not have committed yet
		return
	}
	switch command := command.(type) {
	case *link.Send:
		s.admit(c, command.Producer, command)
	case *link.Commit:
		s.admit(c, command.Producer, command)
	case *link.Ack:
		s.acknowledge(c, command)
	case *link.Subscribe:
		s.subscribe(c, command)
	case *link.Unsubscribe:
		s.unsubscribe(in.consumers[command.Consumer], command.Seen, command.Keep)
		s.sync(c)
	case *link.Sync:
		s.sync(c)
	case *link.Disconnect:
		s.disconnect(c, command.Abandon)
	case *link.Announce:
		s.finish(c, s.announce(conn, command))
	case *link.Create:
		s.finish(c, s.create(conn, command.Destination))
	case *link.Delete:
		s.finish(c, s.delete(conn, command.Destination))
	case *link.RemoveDurable:
		s.finish(c, s.removeDurable(conn, command.Name))
	case *link.Decide:
		s.decide(c, command)
	case *link.Recover:
		s.reply(c, s.branchesFor(conn))
	case *link.Operate:
		s.operate(c, command.Request)
	default:
		s.finish(c, link.Errorf(link.Invalid, "the owner does not know the command %T", command))
	}
}

// happensOnce reports whether a command must not run again when it is sent
// again. The others rebuild what a connection holds, or change nothing twice.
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
func (s *Shard) refuseStranger(c call, command link.Command) {
	switch command.(type) {
	case *link.Disconnect, *link.Unsubscribe, *link.Ack:
		s.finish(c, nil)
	default:
		if c.repeated && happensOnce(command) {
			s.finishDurably(c)
		} else {
			s.finish(c, link.Errorf(link.Unavailable, "the connection is closed"))
		}
	}
}

// adjust takes the commands that have no number and get no answer.
func (s *Shard) adjust(in *instance, conn *connection, command link.Command) {
	switch command := command.(type) {
	case *link.Forget:
		in.holes.Remove(command.Failed)
	case *link.Flushed:
		if conn != nil {
			s.flushed(conn, command.Bytes)
		}
	case *link.Credit:
		if c := in.consumers[command.Consumer]; c != nil {
			c.charged -= command.Count
			s.feed(c)
		}
	case *link.Resize:
		if c := in.consumers[command.Consumer]; c != nil {
			c.prefetch = command.Prefetch
			s.feed(c)
		}
	case *link.Pull:
		if c := in.consumers[command.Consumer]; c != nil {
			s.pull(c, command.Timeout)
		}
	}
}

// finish answers a call once its outcomes, and those of the connection's earlier awaited calls, have committed.
func (s *Shard) finish(c call, err *link.Error) { s.conclude(c, link.Result{Err: err}) }

// reply is finish for a call that has an answer.
func (s *Shard) reply(c call, value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		s.finish(c, link.Errorf(link.Invalid, "cannot encode the answer: %v", err))
		return
	}
	s.conclude(c, link.Result{Answer: encoded})
}

func (s *Shard) conclude(c call, result link.Result) {
	conn := c.conn
	conn.instance.mark(c.seq, result.Err == nil)
	if s.log.writes > c.writes {
		conn.written, conn.awaited = s.log.ticket, s.log.ticket
		s.noteProgress(conn.instance)
	}
	if result.Err != nil && result.Err.Code == link.NoSpace && s.trouble != nil {
		s.answerAfter(0, c, result) // it cannot keep its place behind answers that wait for the store
		return
	}
	s.log.await(conn.awaited)
	s.answerAfter(conn.awaited, c, result)
}

// sync is finish that also waits for the acknowledgements that nobody awaited.
func (s *Shard) sync(c call) {
	if !s.finishAfterMoves(c) {
		c.conn.awaited = max(c.conn.awaited, c.conn.written)
		s.finish(c, nil)
	}
}

// finishDurably is finish that waits for everything logged so far.
func (s *Shard) finishDurably(c call) {
	c.conn.awaited = s.log.latest()
	s.finish(c, nil)
}

func (s *Shard) answerAfter(ticket uint64, c call, result link.Result) {
	result.Seq = c.seq
	a := answer{c.conn.instance, c.generation, result}
	if ticket <= s.log.committed {
		a.give()
		return
	}
	after := s.log.after(ticket)
	after.answers = append(after.answers, a)
}

// postpone notes that a call will be finished in a later turn. That turn must first resume it.
func (s *Shard) postpone(c call) { c.conn.instance.mark(c.seq, false) }

func (s *Shard) resumed(c call) call {
	c.writes = s.log.writes
	return c
}
