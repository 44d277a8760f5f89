package ledger

import "github.com/weirmq/weirmq/broker/internal/link"

// Caller is one client connection. Its answers go out in order, each once
// the outcomes that the client has waited for so far are confirmed.
type Caller struct {
	instance *Instance
	// The latest tickets with an outcome of this caller's, and with one that its answers wait for.
	written, awaited uint64
}

// NewCaller returns a caller that has had no outcome yet.
func (in *Instance) NewCaller() *Caller { return &Caller{instance: in} }

// ResumeCaller returns a caller whose outcomes may be in any batch so far.
func (l *Ledger) ResumeCaller(in *Instance) *Caller {
	return &Caller{instance: in, written: l.Latest()}
}

// Awaited returns the ticket that the caller's answers wait for.
func (c *Caller) Awaited() uint64 { return c.awaited }

// WaitForOwn makes the caller's next answers wait for its lazily finished calls too.
func (c *Caller) WaitForOwn() { c.awaited = max(c.awaited, c.written) }

// WaitForAll makes a caller's next answers wait for everything logged so far.
func (l *Ledger) WaitForAll(c *Caller) { c.awaited = l.Latest() }

// Call is a numbered command that is owed an answer.
type Call struct {
	Repeated bool // it has taken effect before

	caller     *Caller
	seq        uint64
	generation uint64
	writes     uint64 // the ledger's count when its work began
}

// Begin starts the work on a command. What is logged until it is finished or postponed counts as its outcome.
func (l *Ledger) Begin(caller *Caller, seq uint64) Call {
	in := caller.instance
	return Call{Repeated: in.hasApplied(seq), caller: caller, seq: seq, generation: in.generation, writes: l.writes}
}

// Postpone notes that a call will be finished in a later turn, which must first Continue it.
func (c Call) Postpone() { c.caller.instance.mark(c.seq, false) }

// Continue takes up the work on a postponed call.
func (l *Ledger) Continue(c Call) Call {
	c.writes = l.writes
	return c
}

// HasOutcome reports whether anything has been logged since the work on a call began.
func (l *Ledger) HasOutcome(c Call) bool { return l.writes > c.writes }

// ProveOwner gives the call under way an outcome, so that an owner that has been replaced without knowing it cannot answer.
func (l *Ledger) ProveOwner() { l.writes++ }

// IsStale reports whether the call's link has been replaced, so that nobody would hear its answer.
func (c Call) IsStale() bool { return c.generation != c.caller.instance.generation }

// Finish answers a call once its outcomes, and those that its caller has waited for before, are confirmed.
func (l *Ledger) Finish(c Call, result link.Result) {
	caller := c.caller
	caller.instance.mark(c.seq, result.Err == nil)
	if l.HasOutcome(c) {
		caller.written, caller.awaited = l.ticket, l.ticket
		l.noteProgress(caller.instance)
	}
	l.Await(caller.awaited)
	l.answerAfter(caller.awaited, c, result)
}

// FinishLazily ends a call that nobody waits for, and that changes nothing if it is repeated.
// Its outcomes ride along with the next commit, and its answer holds up no later one.
func (l *Ledger) FinishLazily(c Call) {
	c.caller.instance.mark(c.seq, true)
	if l.HasOutcome(c) {
		c.caller.written = l.ticket
	}
	// A repeat has no outcome, and must still not be confirmed before the original is.
	l.answerAfter(c.caller.written, c, link.Result{})
}

// RefuseAtOnce fails a call that had no outcome, ahead of the answers that wait.
func (l *Ledger) RefuseAtOnce(c Call, err *link.Error) {
	c.caller.instance.mark(c.seq, false)
	l.answerAfter(0, c, link.Result{Err: err})
}

// answer is a call's result on its way back.
type answer struct {
	to         *Instance
	generation uint64
	link.Result
}

func (l *Ledger) answerAfter(ticket uint64, c Call, result link.Result) {
	result.Seq = c.seq
	a := answer{c.caller.instance, c.generation, result}
	if l.IsConfirmed(ticket) {
		a.give()
		return
	}
	waiting := place(&l.unconfirmed, ticket-l.confirmed)
	waiting.answers = append(waiting.answers, a)
}

func (a answer) give() {
	if a.generation == a.to.generation {
		if a.to.answers == nil {
			a.to.answers = link.NewResults()
		}
		a.to.answers = append(a.to.answers, a.Result)
	}
}
