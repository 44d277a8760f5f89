package link

import (
	"errors"
	"fmt"
)

// Code is the kind of a refusal. Each protocol turns it into what its clients expect.
type Code uint8

// The codes.
const (
	Invalid         Code = iota + 1 // the request makes no sense, or not now
	Unauthenticated                 // wrong or missing credentials
	Forbidden                       // the user lacks a right
	ClientIDInUse
	BadDestination // malformed or missing, as is an unknown durable subscription
	BadSelector
	NoSpace       // flow control is set to fail
	OverLimit     // a stated limit of the broker
	RolledBack    // a transaction could not commit
	UnknownBranch // of an XA transaction
	BranchState   // the XA branch is not in a state that allows this
	Damaged       // the store lacks something that it should have
	Unavailable   // the instance is stopping, or gave the connection up
)

// Error is a refusal that a client can be shown.
type Error struct {
	Code Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// CodeOf returns the code of a refusal, and 0 for any other error.
func CodeOf(err error) Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return 0
}

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}
