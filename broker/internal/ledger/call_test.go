package ledger_test

import (
	"fmt"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/ledger"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/state"
)

var refusal = link.Result{Err: link.Errorf(link.Forbidden, "no")}

// store runs a command that has an outcome.
func (b *books) store(caller *ledger.Caller, seq uint64) {
	call := b.Begin(caller, seq)
	b.Gain(queue, seq, 0)
	b.Finish(call, link.Result{})
}

func answered(in *ledger.Instance) (seqs []uint64) {
	for _, result := range in.TakeAnswers() {
		seqs = append(seqs, result.Seq)
	}
	return seqs
}

// resend starts a new link that lists these commands, and returns those that have taken effect before.
func (b *books) resend(in *ledger.Instance, high uint64, seqs ...uint64) (repeated []uint64) {
	first := link.Commands{Resume: &link.Resume{High: high}}
	for _, seq := range seqs {
		first.List = append(first.List, &link.Sync{Header: link.Header{Seq: seq}})
	}
	in.Relink(first)
	for _, seq := range seqs {
		if b.Begin(in.NewCaller(), seq).Repeated {
			repeated = append(repeated, seq)
		}
	}
	return repeated
}

func TestACallersAnswersKeepTheirOrderAndHoldUpNobodyElse(t *testing.T) {
	b := open(t)
	in := b.Admit("a")
	caller, other := in.NewCaller(), in.NewCaller()
	b.store(caller, 1)
	b.Finish(b.Begin(caller, 2), refusal)
	b.Finish(b.Begin(other, 3), link.Result{})
	b.RefuseAtOnce(b.Begin(caller, 4), refusal.Err)
	b.want("urgent", b.seal().Urgent, true)
	b.store(caller, 5)
	b.seal()

	b.want("before any commit", answered(in), "[3 4]")
	b.confirm(1)
	b.want("after the first", answered(in), "[1 2]")
	b.confirm(2)
	b.want("after the second", answered(in), "[5]")
}

func TestALazyCallHoldsUpOnlyThoseThatAskForIt(t *testing.T) {
	b := open(t)
	in := b.Admit("a")
	caller := in.NewCaller()
	call := b.Begin(caller, 1)
	b.Lose(queue, 1)
	b.FinishLazily(call)
	b.Finish(b.Begin(caller, 2), link.Result{})
	b.want("urgent", b.seal().Urgent, false)
	b.want("at once", answered(in), "[2]")

	caller.WaitForOwn()
	b.Finish(b.Begin(caller, 3), link.Result{})
	b.want("urgent, once somebody waits", b.seal().Urgent, true)
	b.want("before the commit", answered(in), "[]")
	b.confirm(1)
	b.want("after it", answered(in), "[1 3]")
}

func TestARepeatIsNotAnsweredBeforeItsOriginalIsConfirmed(t *testing.T) {
	b := open(t)
	in := b.Admit("a")
	original := b.Begin(in.NewCaller(), 1)
	b.Lose(queue, 1)
	b.FinishLazily(original)
	b.seal()

	b.want("repeated", b.resend(in, 1, 1), "[1]")
	b.want("the original is stale", original.IsStale(), true)
	b.FinishLazily(b.Begin(b.ResumeCaller(in), 1))
	b.want("before the commit", answered(in), "[]")
	b.confirm(1)
	b.want("after it, on the new link alone", answered(in), "[1]")
}

func TestTheNextOwnerKnowsWhichCommandsTookEffect(t *testing.T) {
	b := open(t)
	in := b.Admit("a")
	caller := in.NewCaller()
	b.store(caller, 1)
	b.Begin(caller, 2).Postpone()
	b.Finish(b.Begin(caller, 3), refusal)
	b.store(caller, 4)
	b.seal()
	b.store(caller, 5)

	b = b.crash()
	b.want("repeated", b.resend(b.Admit("a"), 5, 1, 2, 3, 4, 5), "[1 4]")
	b.want("of another instance", b.resend(b.Admit("b"), 1, 1), "[]")
}

func TestAPostponedCallHasOnlyItsOwnOutcomes(t *testing.T) {
	b := open(t)
	in := b.Admit("a")
	call := b.Begin(in.NewCaller(), 1)
	call.Postpone()
	b.store(in.NewCaller(), 2)

	call = b.Continue(call)
	b.want("outcome", b.HasOutcome(call), false)
	b.Finish(call, link.Result{})
	b.want("answered", answered(in), "[1]")
	b.want("repeated", b.resend(in, 2, 1, 2), "[1 2]")
}

func TestAFailureThatWasHeardIsNotKept(t *testing.T) {
	b := open(t)
	in := b.Admit("a")
	for seq := range uint64(2) {
		b.Finish(b.Begin(in.NewCaller(), 1+seq), refusal)
	}
	in.Forget(1)
	b.LogProgress(in, true)
	b.want("progress", b.seal().Records, []state.Record{state.Progress{Instance: "a", High: 2, Holes: []uint64{2}, Present: true}})
}

func TestANewOwnerExpectsTheInstancesThatWerePresent(t *testing.T) {
	b := open(t)
	for _, name := range []string{"stays", "slow", "left"} {
		in := b.Admit(name)
		b.SetPresent(in, true)
		b.store(in.NewCaller(), 1)
		if b.seal(); name == "left" {
			b.Dismiss(in)
			b.seal()
		}
	}
	b = b.crash()
	b.want("expected", b.Expected(), "[stays slow]")
	b.Admit("stays")
	b.StopExpecting()
	b.seal()

	b = b.crash()
	b.want("expected by the next", b.Expected(), "[stays]")
	b.want("repeated by one that was given up", b.resend(b.Admit("left"), 2, 1, 2), "[1]")
}

func TestOnlyTheLatestAbsentInstancesAreRemembered(t *testing.T) {
	b := open(t)
	for i := range state.MaxInstances + 1 {
		in := b.Admit(fmt.Sprint(i))
		b.store(in.NewCaller(), 1)
		b.Dismiss(in)
	}
	b.want("repeated by the oldest", b.resend(b.Admit("0"), 1, 1), "[]")
	b.want("repeated by the next", b.resend(b.Admit("1"), 1, 1), "[1]")
}
