package openwire

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// reply says how to report the outcome of a command.
type reply struct {
	header           // of the command
	kind      byte   // of the response, unless it is a plain one
	err       error  // an outcome that is known without the shard
	undo      func() // called if the outcome is a failure
	then      object // follows the answer, if the outcome is a success
	keepAlive bool   // the answer is a keep-alive

	xa        bool
	vote      int32
	rollsBack bool // a failure means that the branch is rolled back
	// To prepare a branch twice succeeds. If its sends were repeated too, the
	// shard refuses them. If not, the branch is looked up among the prepared.
	repeated      bool
	mayBePrepared string
}

func (r *reply) Size() int {
	if r.err != nil {
		return len(r.mayBePrepared) + len(r.err.Error())
	}
	return len(r.mayBePrepared)
}

// producerCredit is the reply to a send for which the client has charged a producer's window.
type producerCredit struct {
	producer *producer
	size     int32
}

// replyTo is nil for a command that only wants to hear of a failure.
func replyTo(h header) session.Reply {
	if !h.wantsResponse {
		return nil
	}
	return &reply{header: h}
}

// command returns what tells the client of an outcome, or nil if there is nothing to say.
func (r *reply) command(answer []byte, err error) object {
	if r.kind == codeErrandAnswer && err == nil {
		return &errandAnswer{to: r.id, text: answer}
	}
	var prepared []string
	if err == nil && len(answer) > 0 {
		err = json.Unmarshal(answer, &prepared)
	}
	switch {
	case r.repeated && link.CodeOf(err) == link.BranchState:
		err = nil
	case slices.Contains(prepared, r.mayBePrepared):
		r.vote = voteCommit
	case err == nil:
		err = r.err
	}
	if err != nil && r.undo != nil {
		r.undo()
	}
	switch {
	case r.keepAlive:
		return &keepAliveInfo{}
	case err != nil && r.wantsResponse:
		return &response{kind: codeExceptionResponse, to: r.id, exception: r.exception(err)}
	case err != nil:
		return &connectionError{exception: r.exception(err)}
	case !r.wantsResponse:
		return nil
	}
	success := &response{kind: max(r.kind, codeResponse), to: r.id, number: r.vote}
	if r.kind == codeDataArrayResponse {
		success.list = []ref{}
		for _, xid := range prepared[:min(len(prepared), math.MaxInt16)] {
			success.list = append(success.list, ref{kind: codeXID, text: xid})
		}
	}
	return success
}

// The codes of XAException.
const (
	xaRolledBack    = 100
	xaError         = -3
	xaUnknownBranch = -4
	xaWrongState    = -6
	xaUnavailable   = -7
)

// exception uses javax names, which clients of the jakarta API translate, or else the coder does.
func (r *reply) exception(err error) exception {
	switch code := link.CodeOf(err); {
	case code == link.UnknownBranch:
		return xaException(err, xaUnknownBranch)
	case code == link.BranchState:
		return xaException(err, xaWrongState)
	case r.xa && code == link.Unavailable:
		return xaException(err, xaUnavailable)
	case r.rollsBack:
		return xaException(err, xaRolledBack)
	case r.xa:
		return xaException(err, xaError)
	case exceptionClasses[code] != "":
		return exception{exceptionClasses[code], err.Error()}
	}
	return exception{"javax.jms.JMSException", err.Error()}
}

var exceptionClasses = map[link.Code]string{
	link.Unauthenticated: "java.lang.SecurityException",
	link.Forbidden:       "java.lang.SecurityException",
	link.ClientIDInUse:   "javax.jms.InvalidClientIDException",
	link.BadDestination:  "javax.jms.InvalidDestinationException",
	link.BadSelector:     "javax.jms.InvalidSelectorException",
	link.NoSpace:         "javax.jms.ResourceAllocationException",
	link.OverLimit:       "javax.jms.ResourceAllocationException",
	link.RolledBack:      "javax.jms.TransactionRolledBackException",
}

// xaException puts the code at the end of the text, where the client looks for it.
func xaException(err error, code int) exception {
	return exception{"javax.transaction.xa.XAException", fmt.Sprintf("%.4096s; xaErrorCode:%d", err, code)}
}
